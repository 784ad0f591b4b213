//! Nomad's defaults for services, and what a check takes from its service.

use super::{SECOND, fill, keyword};
use crate::Job;
use crate::job::{CheckRestart, Service};

/// A longer name is refused whatever its references come to, so it is not made longer still.
pub(crate) const LONGEST_NAME: usize = 255;

pub(super) fn fill_services(job: &mut Job) {
    let job_name = keyword(job.name.as_deref().unwrap_or_default());
    for group in &mut job.task_groups {
        let group_name = keyword(group.name.as_deref().unwrap_or_default());
        for service in &mut group.services {
            fill_service(service, &[&job_name, &group_name]);
        }
        for task in &mut group.tasks {
            let task_name = keyword(&task.name);
            for service in &mut task.services {
                fill_service(service, &[&job_name, &group_name, &task_name]);
            }
        }
    }
}

/// `names` are those of its job, its group and any task.
fn fill_service(service: &mut Service, names: &[&str]) {
    fill(&mut service.name, "${BASE}");
    let base = names.join("-");
    let own = ["${JOB}", "${TASKGROUP}", "${TASK}"].into_iter().zip(names.iter().copied());
    for (reference, name) in own.chain([("${BASE}", base.as_str())]) {
        if service.name.len() <= LONGEST_NAME {
            service.name = service.name.replace(reference, name);
        }
    }
    fill(&mut service.provider, "consul");
    fill(&mut service.address_mode, "auto");
    fill(&mut service.on_update, "require_healthy");
    let name: String = service.name.chars().take(LONGEST_NAME).collect();
    for check in &mut service.checks {
        fill(&mut check.name, &format!("service: \"{name}\" check"));
        fill(&mut check.on_update, &keyword(&service.on_update));
        check.check_restart = merged(check.check_restart.take(), service.check_restart.clone());
    }
}

fn merged(own: Option<CheckRestart>, of_service: Option<CheckRestart>) -> Option<CheckRestart> {
    own.as_ref().or(of_service.as_ref())?;
    let (own, of_service) = (own.unwrap_or_default(), of_service.unwrap_or_default());
    Some(CheckRestart {
        limit: if own.limit == 0 { of_service.limit } else { own.limit },
        grace: own.grace.or(of_service.grace).or(Some(SECOND)),
        ignore_warnings: own.ignore_warnings || of_service.ignore_warnings,
    })
}
