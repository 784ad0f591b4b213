//! `tentpeg job plan`.

use std::process::ExitCode;

use api::client::routes;
use api::{DesiredUpdates, JobPlanRequest, JobPlanResponse};

use super::diff;
use super::file::FileArgs;
use crate::cli::flags::Switch;
use crate::cli::options::Connection;
use crate::cli::{self, Outcome, format, output, placement};

/// The exit code when allocations would be created or destroyed.
const WOULD_CHANGE: u8 = 1;

/// The exit code of an error, since 1 has another meaning.
const NO_PLAN: u8 = 255;

const HELP: &str = "\
Changes nothing. Exits 0 if no allocation would be created or destroyed, 1 if some would, and 255
on an error.

Example:
  tentpeg job plan -var version=1.4 web.nomad.hcl";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Show how the file differs from the job that the server has
    #[arg(long, default_value = "true", switch())]
    diff: bool,
    /// Show the fields of what is added or deleted too
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        Ok(self.plan().unwrap_or_else(|error| cli::report(&error, NO_PLAN.into())))
    }

    fn plan(self) -> Outcome {
        let file = self.file.load()?;
        let client = file.client(self.connection.settings()?)?;
        let request = JobPlanRequest { job: Some(file.job().clone()), diff: self.diff };
        let plan = client
            .put(&routes::plan_job(file.id()), &request)
            .map_err(|error| file.explain(error))?;
        if let Some(diff) = plan.diff.as_ref().filter(|_| self.diff) {
            output::say(diff::render(diff, self.verbose) + "\n")?;
        }
        output::say(format!("Scheduler dry-run:\n{}\n", dry_run(&plan)))?;
        if let Some(at) =
            plan.next_periodic_launch.filter(|_| file.job().parameterized_job.is_none())
        {
            let at = super::children::from_now(at);
            output::say(format!("If submitted now, next periodic launch would be at {at}.\n"))?;
        }
        preemptions(&plan).map(output::say).transpose()?;
        output::warnings("Job", &plan.warnings);

        let index = plan.job_modify_index;
        let namespace =
            client.namespace().map(|name| format::shell_word(format!("-namespace={name}")) + " ");
        output::say(format!(
            "Job Modify Index: {index}\n\
             To run the job only if nobody has changed it since this plan:\n\n\
             tentpeg job run -check-index {index} {}{}",
            namespace.unwrap_or_default(),
            self.file.retyped(),
        ))?;
        let changes = plan.annotations.desired_tg_updates.values().any(creates_or_destroys);
        Ok(if changes { WOULD_CHANGE.into() } else { ExitCode::SUCCESS })
    }
}

fn dry_run(plan: &JobPlanResponse) -> String {
    match plan.failed_tg_allocs.as_ref().filter(|groups| !groups.is_empty()) {
        Some(groups) => {
            let causes = format::indent(2, &placement::failures(groups));
            format!("- WARNING: Failed to place all allocations.\n{causes}")
        }
        None => "- All tasks successfully allocated.".to_owned(),
    }
}

fn preemptions(plan: &JobPlanResponse) -> Option<String> {
    let victims = &plan.annotations.preempted_allocs;
    let rows = victims.iter().map(|it| format::row![it.id, it.job_id, it.task_group]);
    let table = format::table("Alloc ID|Job ID|Task Group", rows);
    (!victims.is_empty()).then(|| format!("Preemptions:\n\n{table}\n"))
}

fn creates_or_destroys(updates: &DesiredUpdates) -> bool {
    [updates.place, updates.stop, updates.migrate, updates.destructive_update, updates.canary]
        != [0; 5]
}
