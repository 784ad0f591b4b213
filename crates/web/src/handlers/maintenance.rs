//! Drains, eligibility and holds.

use std::time::Duration;

use api::{AllocHold, NodeDrainRequest, NodeEligibilityRequest};
use axum::response::Response;
use model::DrainSpec;
use model::acl::SecretHash;
use server::{Command, DrainNote, Handle, Maintenance};

use super::{Order, nodes};
use crate::blocking;
use crate::error::{Error, Result};
use crate::request::Request;

pub async fn drain(server: Handle, request: Request) -> Result<Response> {
    let (body, request) = request.off_thread(Request::decode).await?;
    let NodeDrainRequest { node_id, drain_spec, mark_eligible, meta } = body;
    request.agreed("NodeID", &node_id)?;
    let (node, state) = (request.id()?, server.state());
    let token = request.secret().and_then(|secret| state.acl_token_with(SecretHash::of(secret)));
    let note = DrainNote { accessor: token.map(|token| token.accessor), meta };
    let command = match drain_spec {
        Some(spec) => Maintenance::Drain { node, spec: terms(&spec), note },
        None => Maintenance::CancelDrain { node, mark_eligible, note },
    };
    let reply = server.command(command.into()).await?;
    Ok(blocking::stamp(nodes::acknowledge(&reply, &request)?, reply.index))
}

fn terms(spec: &api::DrainSpec) -> DrainSpec {
    let deadline = Duration::from_nanos(spec.deadline.try_into().unwrap_or(0));
    let deadline = (spec.deadline != 0).then_some(deadline);
    DrainSpec { deadline, ignore_system_jobs: spec.ignore_system_jobs }
}

pub fn eligibility(request: &Request) -> Result<Order> {
    let NodeEligibilityRequest { node_id, eligibility } = request.decode()?;
    request.agreed("NodeID", &node_id)?;
    let is_eligible = match eligibility.as_str() {
        "eligible" => true,
        "ineligible" => false,
        _ => return Err(Error::invalid(r#"Eligibility must be "eligible" or "ineligible""#)),
    };
    Ok(Command::from(Maintenance::SetEligibility { node: request.id()?, is_eligible }).into())
}

pub fn hold(request: &Request) -> Result<Order> {
    let AllocHold { message, since: _ } = request.decode()?;
    Ok(Command::from(Maintenance::Hold { alloc: request.id()?, message }).into())
}

pub fn release(request: &Request) -> Result<Order> {
    Ok(Command::from(Maintenance::Release { alloc: request.id()? }).into())
}
