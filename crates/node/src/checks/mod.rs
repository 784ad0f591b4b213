//! Makes the planner's inspections of services. Each is a task of its own, and a check takes no
//! thread except to look up a name, so one that hangs holds up nothing.

mod dial;
mod grpc;
mod http;
mod script;

use std::io;

use model::{AttemptId, CheckKind, Health};
use reconcile::{Aim, Event, Inspection, OfferError, Reading};
use rustix::io::Errno;

use crate::Handle;

/// Of what a service or a script says, which is kept in memory and shown to people.
const MAX_OUTPUT_BYTES: usize = 4 << 10;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("TLS: {0}")]
    Tls(io::Error),
    /// Its text is left out, since a header may hold a secret.
    #[error("its {0} is not valid in HTTP")]
    Request(&'static str),
    #[error("no whole answer: {0}")]
    Exchange(#[from] hyper::Error),
    #[error("{0}")]
    Answer(String),
    #[error("the node could not make the check: {0}")]
    NotMade(String),
}

impl Error {
    fn is_the_nodes(&self) -> bool {
        match self {
            Self::Connect { cause, .. } => Errno::from_io_error(cause).is_some_and(|errno| {
                [Errno::MFILE, Errno::NFILE, Errno::NOBUFS, Errno::NOMEM].contains(&errno)
            }),
            other => matches!(other, Self::NotMade(_)),
        }
    }
}

pub(crate) async fn inspect(node: Handle, inspection: Inspection) -> Event {
    match inspection {
        Inspection::Describe(alloc, work) => {
            let count = work.group().map_or(0, |group| group.all_services().count());
            let host = node.host().clone();
            host.templates.revise(alloc, &work);
            let describe = move || host.describe_services(alloc, &work);
            let offers = node.host().lanes.run(describe).await;
            let failed = |panic| vec![Err(OfferError::Reference(format!("{panic}"))); count];
            Event::Described(alloc, offers.unwrap_or_else(failed))
        }
        Inspection::Check { run, aim, attempt } => {
            let reading = tokio::spawn(async move { check(&node, &aim, attempt).await }).await;
            let failed = |panic| reading_of(&Error::NotMade(format!("{panic}")));
            Event::Checked(run, reading.unwrap_or_else(failed))
        }
    }
}

async fn check(node: &Handle, aim: &Aim, attempt: Option<AttemptId>) -> Reading {
    let made = async {
        match &aim.check.kind {
            CheckKind::Tcp => dial::tcp(aim).await.map(|_| passing("nomad: tcp ok")),
            CheckKind::Http(request) => http::check(aim, request).await,
            CheckKind::Grpc { service, tls } => grpc::check(aim, service, tls.as_ref()).await,
            CheckKind::Script { command, args } => {
                script::check(node, attempt, command, args).await
            }
        }
    };
    let timeout = aim.check.timeout;
    let late = |_| Err(Error::Answer(format!("no answer within its timeout of {timeout:?}")));
    let result = tokio::time::timeout(timeout, made).await.unwrap_or_else(late);
    result.unwrap_or_else(|error| reading_of(&error))
}

fn passing(output: &str) -> Reading {
    reading(Health::Passing, output.as_bytes())
}

fn reading(health: Health, output: &[u8]) -> Reading {
    let output = String::from_utf8_lossy(&output[..output.len().min(MAX_OUTPUT_BYTES)]);
    Reading { health: Some(health), output: output.into_owned(), status_code: None }
}

fn reading_of(error: &Error) -> Reading {
    let health = (!error.is_the_nodes()).then_some(Health::Critical);
    Reading { health, ..reading(Health::Critical, error.to_string().as_bytes()) }
}
