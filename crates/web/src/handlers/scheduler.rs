//! The scheduler's settings.

use api::{
    PreemptionConfig, SchedulerConfiguration, SchedulerConfigurationResponse,
    SchedulerSetConfigurationResponse, view,
};
use axum::response::Response;
use model::{Algorithm, Index, Preemption, SchedulerConfig, SchedulerRecord};
use server::{CommandError, Handle, Maintenance, Rejection, State};

use crate::blocking;
use crate::error::{Error, Result};
use crate::request::Request;

pub fn changed(state: &State, _: &Request) -> Result<Index> {
    Ok(settings(state)?.stamps.modify_index)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let record = settings(state)?;
    request.json(&SchedulerConfigurationResponse {
        scheduler_config: view::scheduler_configuration(record),
        index: record.stamps.modify_index.0,
        known_leader: true,
        last_contact: 0,
    })
}

/// As in Nomad, a `cas` that is out of date is no error.
pub async fn configure(server: Handle, request: Request) -> Result<Response> {
    let (config, request) = request.off_thread(|request| admit(request.decode()?)).await?;
    let expected = request.query.number("cas")?.map(Index);
    let command = Maintenance::ConfigureScheduler { config, expected };
    let (updated, index) = match server.command(command.into()).await {
        Ok(reply) => (true, reply.index),
        Err(CommandError::Rejected(Rejection::StaleConfiguration { actual, .. })) => {
            (false, actual)
        }
        Err(error) => return Err(error.into()),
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
