//! Reads of jobs.

use api::{JobListStub, JobSummary, JobVersionsResponse, TaskGroupSummary, diff, view};
use axum::response::Response;
use model::acl::NamespaceCapability::{ListJobs, ReadJob};
use model::{Index, Job};
use server::{GroupSummary, JobView, Kind, State};

use super::tenancy;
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
    let pool = &tenancy::find_pool(state, request)?.name;
    let jobs = matching(state, Scope::of(request, ReadJob), request.prefix());
    respond(state, request, jobs.filter(|found| found.job.spec.node_pool == *pool))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    request.json(&whole(find(state, request)?))
}

pub fn summary(state: &State, request: &Request) -> Result<Response> {
    request.json(&summarize(state, find(state, request)?))
}

pub fn versions(state: &State, request: &Request) -> Result<Response> {
    let found = find(state, request)?;
    if request.query.text("diff_tag").is_some() {
        return Err(Error::parameter("diff_tag", "versions have no tags"));
    }
    let base =
        request.query.number("diff_version")?.map(|base| version(found, base)).transpose()?;
    let diffs = request.query.flag("diffs")?.then(|| match base {
        Some(base) => found.versions().map(|new| difference(Some(base), new, true)).collect(),
        None => {
            let pairs = found.versions().zip(found.versions().skip(1));
            pairs.map(|(new, old)| difference(Some(old), new, true)).collect::<Vec<_>>()
        }
    });
    let status = found.status().name();
    request.json(&JobVersionsResponse {
        versions: found.versions().map(|job| view::job(job, status, job.index)).collect(),
        diffs: diffs.filter(|diffs| !diffs.is_empty()),
        index: changed(state, request)?.0,
    })
}

pub fn submission(state: &State, request: &Request) -> Result<Response> {
    let number = request.query.number("version")?;
    let number = number.ok_or_else(|| Error::parameter("version", "is required"))?;
    let job = version(find(state, request)?, number)?;
    let submission = state.submission(job.index).ok_or_else(|| Error::not_found("job source"))?;
    request.json(&view::submission(job, submission))
}

pub fn difference(old: Option<&Job>, new: &Job, contextual: bool) -> api::JobDiff {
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

fn whole(found: JobView<'_>) -> api::Job {
    view::job(found.job, found.status().name(), found.stamps.modify_index)
}

fn summarize(state: &State, found: JobView<'_>) -> JobSummary {
    let groups = found.summary().into_iter().map(|(name, group)| {
        let GroupSummary { queued, starting, running, complete, failed, lost, unknown } = group;
        let group = TaskGroupSummary { queued, starting, running, complete, failed, lost, unknown };
        (name.to_string(), group)
    });
    view::job_summary(found.job, groups.collect(), state.job_changed(&found.job.spec.key))
}

fn respond<'a>(
    state: &State,
    request: &Request,
    jobs: impl Iterator<Item = JobView<'a>>,
) -> Result<Response> {
    let with_meta = request.query.flag("meta")?;
    let items = jobs.map(|found| (found.job.spec.key.clone(), found));
    // A filter could otherwise spell out the tasks of a job that may only be listed.
    let filtered = |found: JobView<'_>| match request.may(&found.job.spec.key.namespace, ReadJob) {
        true => whole(found),
        false => api::Job { task_groups: Vec::new(), ..whole(found) },
    };
    listing::respond(request, items, filtered, |found| {
        let (status, summary) = (found.status().name(), summarize(state, found));
        JobListStub {
            meta: with_meta.then(|| found.job.spec.meta.clone()),
            ..view::job_stub(found.job, status, found.stamps.modify_index, summary)
        }
    })
}
