//! A job's versions: listing them, going back to one, vouching for one and naming one.

use api::{JobRevertRequest, JobStabilityRequest, JobTagRequest, JobVersionsResponse, view};
use axum::response::Response;
use model::{Job, JobKey};
use server::{Command, Handle, JobCommand, JobView, State};

use super::submit;
use crate::error::{Error, Result};
use crate::handlers::{Order, jobs};
use crate::request::Request;
use crate::{access, blocking, query};

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let found = jobs::find(state, request)?;
    let base = match (request.query.number("diff_version")?, request.query.text("diff_tag")) {
        (None, None) => None,
        (Some(number), None) => Some(jobs::version(found, number)?),
        (None, Some(name)) => Some(tagged(state, found, name)?),
        _ => return Err(Error::parameter("diff_tag", "cannot be given along with diff_version")),
    };
    let diffs = request.query.flag("diffs")?.then(|| match base {
        Some(base) => found.versions().map(|new| jobs::difference(Some(base), new, true)).collect(),
        None => {
            let pairs = found.versions().zip(found.versions().skip(1));
            pairs.map(|(new, old)| jobs::difference(Some(old), new, true)).collect::<Vec<_>>()
        }
    });
    let status = found.status().name();
    let shown = found.versions().map(|job| annotate(state, job, view::job(job, status, job.index)));
    request.json(&JobVersionsResponse {
        versions: shown.collect(),
        diffs: diffs.filter(|diffs| !diffs.is_empty()),
        index: jobs::changed(state, request)?.0,
    })
}

/// Adds to the view of a version what is kept apart from it.
pub(super) fn annotate(state: &State, job: &Job, mut shown: api::Job) -> api::Job {
    let blocks = shown.task_groups.iter_mut().filter_map(|group| group.scaling.as_mut());
    for (block, policy) in blocks.zip(view::scaling_policies(job)) {
        // The block stays as it was written, so that starting a stopped job enables it again.
        *block = api::job::ScalingPolicy { enabled: block.enabled, ..policy };
    }
    let (stable, version_tag) = (state.is_stable(job.index), state.tag_of(job));
    api::Job { stable: Some(stable), version_tag: version_tag.map(view::version_tag), ..shown }
}

/// It takes all that it would take to submit that version.
pub async fn revert(server: Handle, request: Request) -> Result<Response> {
    let state = server.state();
    let (order, request) = request.off_thread(move |it| decide_revert(&state, it)).await?;
    let reply = server.command(order.command).await?;
    Ok(blocking::stamp(submit::acknowledge(&reply, &request)?, reply.index))
}

fn decide_revert(state: &State, request: &Request) -> Result<Order> {
    let body: JobRevertRequest = request.decode()?;
    request.agreed("JobID", &body.job_id)?;
    let found = jobs::find(state, request)?;
    let old = match (body.job_version, body.tagged_version.as_str()) {
        (number, "") => jobs::version(found, number)?,
        (0, name) => tagged(state, found, name)?,
        _ => return Err(Error::invalid("TaggedVersion: cannot be set along with JobVersion")),
    };
    access::job::judge(&request.permissions, &old.spec)?;
    let enforce_version = body.enforce_prior_version;
    order(request, JobCommand::Revert { to: old.index, enforce_version })
}

pub fn set_stable(request: &Request) -> Result<Order> {
    let JobStabilityRequest { job_id, job_version, stable } = request.decode()?;
    request.agreed("JobID", &job_id)?;
    order(request, JobCommand::SetStable { version: job_version, is_stable: stable })
}

pub async fn tag(server: Handle, request: Request) -> Result<Response> {
    let (key, name) = tag_in_path(&request)?;
    let (body, request) = request.off_thread(Request::decode).await?;
    let JobTagRequest { version, description } = body;
    let command = JobCommand::Tag { name: name.clone(), description, version };
    let reply = server.command(Command::OnJob(key.clone(), Box::new(command))).await?;
    let state = server.state();
    let tag = state.tags(&key).iter().find(|tag| tag.name == name).map(view::version_tag);
    Ok(blocking::stamp(request.json(&tag.unwrap_or_default())?, reply.index))
}

pub fn untag(request: &Request) -> Result<Order> {
    let (key, name) = tag_in_path(request)?;
    Ok(Command::OnJob(key, Box::new(JobCommand::Untag { name })).into())
}

pub(super) fn order(request: &Request, command: JobCommand) -> Result<Order> {
    Ok(Command::OnJob(request.job_key()?, Box::new(command)).into())
}

/// The path is split before it is decoded, as either name may hold an escaped slash.
fn tag_in_path(request: &Request) -> Result<(JobKey, String)> {
    let names = || {
        let inner = request.head.uri.path().strip_prefix("/v1/job/")?.strip_suffix("/tag")?;
        let (id, name) = inner.rsplit_once("/versions/").filter(|(_, name)| !name.is_empty())?;
        query::decode(id).zip(query::decode(name))
    };
    let expected = || Error::invalid("the path must be /v1/job/ID/versions/TAG/tag");
    let (id, name) = names().ok_or_else(expected)?;
    Ok((JobKey { namespace: request.namespace()?, id: id.into() }, name))
}

fn tagged<'a>(state: &State, found: JobView<'a>, name: &str) -> Result<&'a Job> {
    let tag = state.tags(&found.job.spec.key).iter().find(|tag| tag.name == name);
    jobs::version(found, tag.ok_or_else(|| Error::not_found(&format!("tag {name:?}")))?.version)
}
