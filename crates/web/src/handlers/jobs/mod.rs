//! Reads of jobs. Writes are in the modules below.

pub mod launches;
pub mod scaling;
pub mod submit;
pub mod versions;

use api::{JobListStub, JobSummary, TaskGroupSummary, diff, view};
use axum::response::Response;
use model::acl::NamespaceCapability::{ListJobs, ReadJob};
use model::{Index, Job, JobKey};
use server::{GroupSummary, JobView, Kind, State};

use super::node_pools;
use crate::access::Scope;
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Jobs))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    Ok(state.job_changed(&request.job_key()?))
}

pub fn summary_changed(state: &State, request: &Request) -> Result<Index> {
    Ok(summary_index(state, &request.job_key()?))
}

pub fn matching<'a>(
    state: &'a State,
    scope: Scope,
    prefix: &str,
) -> impl Iterator<Item = JobView<'a>> {
    let names = state.namespaces().map(|namespace| &namespace.name);
    let asked = names.filter(move |name| scope.holds(name));
    asked.flat_map(move |name| state.jobs_in(name, prefix))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    respond(state, request, matching(state, Scope::of(request, ListJobs), request.prefix()))
}

pub fn of_pool(state: &State, request: &Request) -> Result<Response> {
    let pool = &node_pools::find(state, request)?.name;
    let jobs = matching(state, Scope::of(request, ReadJob), request.prefix());
    respond(state, request, jobs.filter(|found| found.job.spec.node_pool == *pool))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    request.json(&whole(state, find(state, request)?))
}

pub fn summary(state: &State, request: &Request) -> Result<Response> {
    request.json(&summarize(state, find(state, request)?))
}

pub fn submission(state: &State, request: &Request) -> Result<Response> {
    let number = request.query.number("version")?;
    let number = number.ok_or_else(|| Error::parameter("version", "is required"))?;
    let job = version(find(state, request)?, number)?;
    let submission = state.submission(job.index).ok_or_else(|| Error::not_found("job source"))?;
    request.json(&view::submission(job, submission))
}

fn difference(old: Option<&Job>, new: &Job, contextual: bool) -> api::JobDiff {
    let mut difference = diff::jobs(old.map(|old| &old.spec), Some(&new.spec), contextual);
    diff::note_stop(&mut difference, old.is_some_and(|old| old.stopped), new.stopped);
    difference
}

fn find<'a>(state: &'a State, request: &Request) -> Result<JobView<'a>> {
    state.job(&request.job_key()?).ok_or_else(|| Error::not_found("job"))
}

fn version(found: JobView<'_>, number: u64) -> Result<&Job> {
    let job = found.versions().find(|job| job.version == number);
    Ok(job.ok_or_else(|| Error::not_found(&format!("job version {number}")))?)
}

pub fn whole(state: &State, found: JobView<'_>) -> api::Job {
    let shown = view::job(found.job, found.status().name(), found.stamps.modify_index);
    versions::annotate(state, found.job, shown)
}

fn summarize(state: &State, found: JobView<'_>) -> JobSummary {
    let groups = found.summary().into_iter().map(|(name, group)| {
        let GroupSummary { queued, starting, running, complete, failed, lost, unknown } = group;
        let group = TaskGroupSummary { queued, starting, running, complete, failed, lost, unknown };
        (name.to_string(), group)
    });
    let key = &found.job.spec.key;
    let children = found.job.spec.launcher.as_ref().map(|_| launches::count_children(state, key));
    JobSummary {
        children: children.unwrap_or_default(),
        ..view::job_summary(found.job, groups.collect(), summary_index(state, key))
    }
}

/// A launcher's summary counts other jobs.
fn summary_index(state: &State, key: &JobKey) -> Index {
    match state.job(key).filter(|found| found.job.spec.launcher.is_some()) {
        Some(_) => state.changed(Kind::Jobs),
        None => state.job_changed(key),
    }
}

fn respond<'a>(
    state: &State,
    request: &Request,
    jobs: impl Iterator<Item = JobView<'a>>,
) -> Result<Response> {
    let with_meta = request.query.flag("meta")?;
    let items = jobs.map(|found| (found.job.spec.key.clone(), found));
    // A filter could otherwise spell out the tasks or the payload of a job that may only be listed.
    let filtered = |found: JobView<'_>| match request.may(&found.job.spec.key.namespace, ReadJob) {
        true => whole(state, found),
        false => api::Job {
            task_groups: Vec::new(),
            payload: None,
            dispatch_idempotency_token: None,
            ..whole(state, found)
        },
    };
    listing::respond(request, items, filtered, |found| {
        let (status, summary) = (found.status().name(), summarize(state, found));
        JobListStub {
            meta: with_meta.then(|| found.job.spec.meta.clone()),
            ..view::job_stub(found.job, status, found.stamps.modify_index, summary)
        }
    })
}
