//! A task's `identity` blocks.

use model::{ChangeMode, Identity};

use crate::duration::nanoseconds;
use crate::job::WorkloadIdentity;

/// The default one, and the others.
pub(crate) fn identities(all: &[Identity]) -> (Option<WorkloadIdentity>, Vec<WorkloadIdentity>) {
    let default = all.iter().find(|it| it.is_default()).map(identity);
    (default, all.iter().filter(|it| !it.is_default()).map(identity).collect())
}

fn identity(identity: &Identity) -> WorkloadIdentity {
    let (change_mode, change_signal) = match identity.on_renewal {
        ChangeMode::Restart => ("restart", ""),
        ChangeMode::Signal(signal) => ("signal", signal.name()),
        ChangeMode::Noop | ChangeMode::Script(_) => ("", ""),
    };
    WorkloadIdentity {
        name: identity.name.clone(),
        audience: identity.audience.clone(),
        change_mode: change_mode.into(),
        change_signal: change_signal.into(),
        env: identity.in_env,
        file: identity.in_file,
        filepath: identity.filepath.clone().unwrap_or_default(),
        service_name: String::new(),
        ttl: identity.ttl.map_or(0, nanoseconds),
    }
}
