//! Deployments, as text.

use api::{Deployment, DeploymentState};

use crate::cli::format::{self, Detail, Fields, Page, Table, row};

pub fn page(deployment: &Deployment, detail: Detail) -> Page {
    let head = Fields::default()
        .and("ID", detail.id(&deployment.id))
        .and("Job ID", &deployment.job_id)
        .and("Job Version", deployment.job_version)
        .and("Status", &deployment.status)
        .and("Description", &deployment.status_description);
    let mut page = Page::new(head.render());
    page.section("Deployed", groups(deployment));
    page
}

/// For the page of its job.
pub fn add_latest(page: &mut Page, deployment: &Deployment, detail: Detail) {
    let head = Fields::default()
        .and("ID", detail.id(&deployment.id))
        .and("Status", &deployment.status)
        .and("Description", &deployment.status_description);
    page.section("Latest Deployment", head.render());
    page.section("Deployed", groups(deployment));
}

fn groups(deployment: &Deployment) -> String {
    let rows = deployment.task_groups.iter().map(|(name, group)| {
        let promoted =
            if group.desired_canaries > 0 { group.promoted.to_string() } else { "N/A".to_owned() };
        row![
            name,
            group.auto_revert,
            promoted,
            group.desired_total,
            group.desired_canaries,
            group.placed_allocs,
            group.healthy_allocs,
            group.unhealthy_allocs,
            group.require_progress_by.map_or("N/A".to_owned(), format::time)
        ]
    });
    let any = |holds: fn(&DeploymentState) -> bool| deployment.task_groups.values().any(holds);
    let header = "Task Group|Auto Revert|Promoted|Desired|Canaries|Placed|Healthy|Unhealthy|Progress Deadline";
    Table::new(header, rows)
        .show_if(any(|group| group.auto_revert), "Auto Revert")
        .show_if(any(|group| group.desired_canaries > 0), "Promoted|Canaries")
        .show_if(any(|group| group.progress_deadline > 0), "Progress Deadline")
        .render()
}
