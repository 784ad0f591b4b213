//! Scaling a group, and the policies that autoscalers read.

use api::job::ScalingPolicy;
use api::{GroupScaleStatus, JobScaleStatus, ScalingPolicyListStub, ScalingRequest, view};
use axum::response::Response;
use model::acl::NamespaceCapability::{self, ListScalingPolicies, ReadScalingPolicy};
use model::{ClientStatus, Index, ScalingNote};
use serde_json::Value;
use server::{JobCommand, ScaleOrder, State};

use super::versions;
use crate::access::Scope;
use crate::error::{Error, Result};
use crate::handlers::{Order, jobs};
use crate::listing;
use crate::request::Request;

pub fn scale(request: &Request) -> Result<Order> {
    let ScalingRequest { count, target, message, error, meta, enforce_index, job_modify_index } =
        request.decode()?;
    request.agreed("Target.Job", target.get("Job").map_or("", String::as_str))?;
    let group = target.get("Group").ok_or_else(|| Error::invalid("Target.Group: is required"))?;
    let out_of_range = |_| Error::invalid(format!("Count: must be from 0 to {}", u32::MAX));
    let count = count.map(u32::try_from).transpose().map_err(out_of_range)?;
    if error && count.is_some() {
        return Err(Error::invalid("Count: cannot be set along with Error"));
    }
    let meta = meta.map(|meta| Value::Object(meta).to_string());
    let order = ScaleOrder {
        group: group.as_str().into(),
        count,
        note: ScalingNote { message, is_error: error, meta },
        enforce_index: enforce_index.then_some(Index(job_modify_index)),
    };
    versions::order(request, JobCommand::Scale(order))
}

pub fn status(state: &State, request: &Request) -> Result<Response> {
    let job = jobs::find(state, request)?.job;
    let key = &job.spec.key;
    let mut status = JobScaleStatus {
        job_id: key.id.to_string(),
        namespace: key.namespace.to_string(),
        job_create_index: job.create_index.0,
        job_modify_index: job.index.0,
        job_stopped: job.stopped,
        ..Default::default()
    };
    for group in &job.spec.groups {
        let events = state.annals(key).into_iter().flat_map(|annals| &annals.scaling);
        let events = events.filter(|it| it.group == group.name).map(view::scaling_event).collect();
        let shown = GroupScaleStatus { desired: group.count, events, ..Default::default() };
        status.task_groups.insert(group.name.to_string(), shown);
    }
    for alloc in state.job_allocations(key).filter(|alloc| alloc.is_wanted()) {
        let Some(group) = status.task_groups.get_mut(alloc.slot.group.as_str()) else { continue };
        group.placed += 1;
        group.running += u32::from(alloc.client_status() == ClientStatus::Running);
        group.healthy += u32::from(alloc.is_healthy() == Some(true));
        group.unhealthy += u32::from(alloc.is_healthy() == Some(false));
    }
    request.json(&status)
}

pub fn policies(state: &State, request: &Request) -> Result<Response> {
    let (job, kind) = (request.query.text("job"), request.query.text("type"));
    let found: Vec<_> = matching(state, request, ListScalingPolicies, request.prefix())
        .filter(|policy| job.is_none() || policy.target.get("Job").map(String::as_str) == job)
        .filter(|policy| kind.is_none_or(|kind| policy.r#type == kind))
        .collect();

    let items = found.iter().map(|policy| (policy.id.clone(), policy));
    listing::respond(request, items, |policy| policy, stub)
}

pub fn policy(state: &State, request: &Request) -> Result<Response> {
    let mut found = matching(state, request, ReadScalingPolicy, &request.subject);
    let policy = found.find(|policy| policy.id == request.subject);
    request.json(&policy.ok_or_else(|| Error::not_found("policy"))?)
}

pub fn matching<'a>(
    state: &'a State,
    request: &Request,
    capability: NamespaceCapability,
    prefix: &'a str,
) -> impl Iterator<Item = ScalingPolicy> + use<'a> {
    let jobs = jobs::matching(state, Scope::of(request, capability), "");
    let all = jobs.flat_map(|found| view::scaling_policies(found.job));
    all.filter(move |policy| policy.id.starts_with(prefix))
}

fn stub(policy: &ScalingPolicy) -> ScalingPolicyListStub {
    ScalingPolicyListStub {
        id: policy.id.clone(),
        enabled: policy.enabled == Some(true),
        r#type: policy.r#type.clone(),
        target: policy.target.clone(),
        create_index: policy.create_index,
        modify_index: policy.modify_index,
    }
}
