//! Drains, eligibility, holds, and the scheduler's settings.

use std::time::Duration;

use api::{
    AllocHold, NodeDrainRequest, NodeEligibilityRequest, PlanAnnotations, PreemptionConfig,
    SchedulerConfiguration, SchedulerConfigurationResponse, SchedulerSetConfigurationResponse,
    view,
};
use axum::response::Response;
use model::acl::SecretHash;
use model::{Algorithm, DrainSpec, Index, Preemption, SchedulerConfig, SchedulerRecord};
use server::{Command, CommandError, DrainNote, Handle, Maintenance, Plan, Rejection, State};

use super::{Order, allocations, nodes};
use crate::blocking;
use crate::error::{Error, Result};
use crate::request::Request;

pub async fn drain(server: Handle, request: Request) -> Result<Response> {
    let NodeDrainRequest { node_id, drain_spec, mark_eligible, meta } = request.decode()?;
    request.agreed("NodeID", &node_id)?;
    let (node, state) = (request.id()?, server.state());
    let token = request.secret().and_then(|secret| state.acl_token_with(SecretHash::of(secret)));
    let note = DrainNote { accessor: token.map(|token| token.accessor), meta };
    let command = match drain_spec {
        Some(spec) => Maintenance::Drain { node, spec: terms(&spec), note },
        None => Maintenance::CancelDrain { node, mark_eligible, note },
    };
    let reply = server.command(command.into()).await.map_err(failure)?;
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

/// Counts all that a plan would preempt, and lists those that the sender may read.
pub fn annotate(annotations: &mut PlanAnnotations, plan: &Plan, state: &State, request: &Request) {
    for (group, victim) in &plan.preempted {
        annotations.desired_tg_updates.entry(group.to_string()).or_default().preemptions += 1;
        let stub = allocations::stub(state, victim.id);
        annotations
            .preempted_allocs
            .extend(stub.filter(|_| allocations::may_read(request, victim)));
    }
}

pub fn scheduler_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(settings(state)?.stamps.modify_index)
}

pub fn scheduler(state: &State, request: &Request) -> Result<Response> {
    let record = settings(state)?;
    request.json(&SchedulerConfigurationResponse {
        scheduler_config: view::scheduler_configuration(record),
        index: record.stamps.modify_index.0,
        known_leader: true,
        last_contact: 0,
    })
}

/// As in Nomad, a `cas` that is out of date is no error.
pub async fn configure_scheduler(server: Handle, request: Request) -> Result<Response> {
    let config = admit(request.decode()?)?;
    let expected = request.query.number("cas")?.map(Index);
    let command = Maintenance::ConfigureScheduler { config, expected };
    let (updated, index) = match server.command(command.into()).await {
        Ok(reply) => (true, reply.index),
        Err(CommandError::Rejected(Rejection::StaleConfiguration { actual, .. })) => {
            (false, actual)
        }
        Err(error) => return Err(failure(error)),
    };
    let answer = SchedulerSetConfigurationResponse { updated, index: index.0 };
    Ok(blocking::stamp(request.json(&answer)?, index))
}

fn admit(body: SchedulerConfiguration) -> Result<SchedulerConfig> {
    #[rustfmt::skip]
    let SchedulerConfiguration {
        scheduler_algorithm, reject_job_registration, pause_eval_broker, preemption_config,
        // `memory_max` is always honoured, and the others are the server's to set.
        memory_oversubscription_enabled: _, create_index: _, modify_index: _,
    } = body;
    if reject_job_registration {
        return Err(Error::unsupported("RejectJobRegistration"));
    } else if pause_eval_broker {
        return Err(Error::unsupported("PauseEvalBroker"));
    }
    let algorithm = match scheduler_algorithm.as_str() {
        "" => Algorithm::default(),
        name => Algorithm::named(name)
            .ok_or_else(|| Error::invalid(r#"SchedulerAlgorithm must be "binpack" or "spread""#))?,
    };
    let PreemptionConfig { system, sysbatch, batch, service } = preemption_config;
    Ok(SchedulerConfig { algorithm, preemption: Preemption { service, batch, system, sysbatch } })
}

fn settings(state: &State) -> Result<SchedulerRecord> {
    state.scheduler_record().ok_or_else(|| Error::unavailable("No cluster leader"))
}

fn failure(error: CommandError) -> Error {
    match error {
        CommandError::Rejected(rejection) => rejection.into(),
        other => Error::unavailable(other),
    }
}
