//! Takes a gRPC call through the gate, and its verdict back.

use std::sync::Arc;

use model::controller::Code;
use model::{Feature, Properties};
use tonic::{Response, Status};
use volume::csi::wire::{AccessType, VolumeCapability};

use crate::Method;
use crate::gate::{Arrival, Instance, Refusal, Verdict, fail, forbid};
use crate::state::State;

pub(super) type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Services(pub Arc<Instance>);

/// What is read from a request before its effect sees it.
pub(super) struct Head {
    arrival: Arrival,
    /// `None` if the method has none.
    secrets: Option<Properties>,
}

impl Head {
    pub fn of(method: Method, volume: &str) -> Self {
        let (place, confidences) = Default::default();
        Self {
            arrival: Arrival { method, volume: volume.into(), place, confidences },
            secrets: None,
        }
    }

    pub fn at(mut self, place: &str) -> Self {
        self.arrival.place = place.into();
        self
    }

    /// Takes them out of the request, since a repeat may have new ones.
    pub fn secrets(mut self, secrets: &mut Properties) -> Self {
        self.arrival.confidences += &format!("{secrets:?}");
        Self { secrets: Some(std::mem::take(secrets)), ..self }
    }

    pub fn flags<'a>(mut self, of: impl IntoIterator<Item = &'a VolumeCapability>) -> Self {
        for capability in of {
            if let Some(AccessType::Mount(mount)) = &capability.access_type {
                self.arrival.confidences += &format!(" -o {}", mount.mount_flags.join(","));
            }
        }
        self
    }
}

impl Services {
    pub async fn serve<Q: Send + 'static, A: Send + 'static>(
        &self,
        Head { arrival, secrets }: Head,
        request: Q,
        effect: fn(&Instance, &mut State, Q) -> Verdict<A>,
    ) -> Reply<A> {
        let method = arrival.method;
        let checked = move |instance: &Instance, state: &mut State| {
            let is_served = match method {
                Method::Probe => true,
                _ if method.is_for_node() => instance.role.serves_node(),
                _ => instance.role.serves_controller() && state.settings.has(Feature::Controller),
            };
            forbid(!is_served, "this instance does not have that service")?;
            if secrets.is_some_and(|secrets| !state.has_secrets(&secrets)) {
                return fail(Code::Denied, "wrong credentials");
            }
            effect(instance, state, request)
        };
        match self.0.serve(arrival, checked).await {
            Ok(answer) => Ok(Response::new(answer)),
            Err(Refusal::Violation(rule)) => Err(Status::failed_precondition(rule)),
            Err(Refusal::Failure(code, reason)) => Err(Status::new(grpc_code(code), reason)),
        }
    }

    pub fn advertise<K, C: From<K>>(&self, all: impl IntoIterator<Item = (Feature, K)>) -> Vec<C> {
        let settings = self.0.store.read().settings;
        all.into_iter().filter(|(it, _)| settings.has(*it)).map(|(_, kind)| kind.into()).collect()
    }
}

fn grpc_code(code: Code) -> tonic::Code {
    match code {
        Code::NotSent | Code::Unavailable => tonic::Code::Unavailable,
        Code::TimedOut => tonic::Code::DeadlineExceeded,
        Code::Aborted => tonic::Code::Aborted,
        Code::Internal => tonic::Code::Internal,
        Code::NotFound => tonic::Code::NotFound,
        Code::FailedPrecondition => tonic::Code::FailedPrecondition,
        Code::Exhausted => tonic::Code::ResourceExhausted,
        Code::Invalid => tonic::Code::InvalidArgument,
        Code::AlreadyExists => tonic::Code::AlreadyExists,
        Code::OutOfRange => tonic::Code::OutOfRange,
        Code::Denied => tonic::Code::PermissionDenied,
        Code::Unimplemented => tonic::Code::Unimplemented,
    }
}
