//! Launches by hand: a dispatch, and a periodic job's forced launch.

use api::{JobChildrenSummary, JobDispatchRequest, JobDispatchResponse};
use axum::response::Response;
use model::call::Data;
use model::{Dispatch, JobKey};
use server::{DispatchOrder, JobCommand, JobStatus, Reply, State};

use super::versions;
use crate::error::Result;
use crate::handlers::{Order, eval_id};
use crate::request::Request;

pub fn force(request: &Request) -> Result<Order> {
    versions::order(request, JobCommand::ForceLaunch)
}

pub fn dispatch(request: &Request) -> Result<Order> {
    order(request, request.decode()?)
}

/// The whole body is the payload.
pub fn dispatch_payload(request: &Request) -> Result<Order> {
    let payload = Data(request.body.to_vec());
    order(request, JobDispatchRequest { payload, ..Default::default() })
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    request.json(&JobDispatchResponse {
        dispatched_job_id: reply.child.as_ref().map(|it| it.id.to_string()).unwrap_or_default(),
        eval_id: eval_id(reply),
        eval_create_index: reply.eval.map_or(0, |_| reply.index.0),
        job_create_index: reply.job_index.unwrap_or_default().0,
        index: reply.index.0,
    })
}

pub(super) fn count_children(state: &State, parent: &JobKey) -> JobChildrenSummary {
    let mut summary = JobChildrenSummary::default();
    for child in state.children(parent) {
        *match child.status() {
            JobStatus::Pending => &mut summary.pending,
            JobStatus::Running => &mut summary.running,
            JobStatus::Dead => &mut summary.dead,
        } += 1;
    }
    summary
}

fn order(request: &Request, body: JobDispatchRequest) -> Result<Order> {
    let JobDispatchRequest { job_id, payload, meta, id_prefix_template, priority } = body;
    request.agreed("JobID", &job_id)?;
    let idempotency_token = request.query.text("idempotency_token").map(str::to_owned);
    let order = DispatchOrder {
        dispatch: Dispatch { payload, idempotency_token },
        meta,
        id_prefix: Some(id_prefix_template).filter(|prefix| !prefix.is_empty()),
        priority: Some(priority).filter(|priority| *priority > 0),
    };
    versions::order(request, JobCommand::Dispatch(order))
}
