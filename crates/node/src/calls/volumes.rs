//! The planner's account of volumes, in words for people, and queries to a plugin's controller.

use std::sync::Arc;

use model::PluginId;
use model::call::{Failure, FailureKind};
use model::controller::{Answer, Call, Code};
use reconcile::{ClaimView, Level, VolumeView};

use super::{Handle, internal};
use crate::storage;

impl Handle {
    /// Any other call must be the server's own, which it records before it is made.
    pub(super) async fn query(&self, plugin: &PluginId, call: Call) -> Result<Answer, Failure> {
        use Call::{Capacity, ListSnapshots, ListVolumes};
        if !matches!(call, ListVolumes { .. } | ListSnapshots { .. } | Capacity { .. }) {
            return Err(Failure::new(FailureKind::Forbidden, "a query cannot change a volume"));
        }
        let answer = async {
            let controller = self.planner().read(|core| core.controller(plugin))?;
            self.host().storage.call(&controller, Arc::new(call)).await
        };
        answer.await.map_err(|error| match error {
            storage::Error::Fault(fault) => Failure::new(kind_of(fault.code), fault),
            error => internal(error),
        })
    }
}

fn kind_of(code: Code) -> FailureKind {
    match code {
        Code::NotSent | Code::Unavailable | Code::TimedOut | Code::Exhausted => {
            FailureKind::Unavailable
        }
        // CSI's answer to a page token that is no longer good.
        Code::Aborted => FailureKind::Invalid,
        Code::Invalid | Code::OutOfRange | Code::Unimplemented => FailureKind::Invalid,
        Code::NotFound => FailureKind::NotFound,
        Code::Denied => FailureKind::Forbidden,
        Code::Internal | Code::FailedPrecondition | Code::AlreadyExists => FailureKind::Internal,
    }
}

pub(crate) fn claim_standing(claim: &ClaimView) -> String {
    let state = match claim.level {
        _ if claim.is_over => "being released",
        Level::Down => "not mounted",
        Level::Rising => "being mounted",
        Level::Up => "mounted",
        Level::Falling => "to be unmounted",
    };
    with_wait(format!("volume {:?} is {state}", claim.volume.id), claim.wait.as_ref())
}

pub(crate) fn stage_standing(volume: &VolumeView) -> String {
    let state = match volume.stage {
        Level::Down => "not staged",
        Level::Rising => "being staged",
        Level::Up => "staged",
        Level::Falling => "to be unstaged",
    };
    let name = match volume.claims.first() {
        Some(claim) => format!("volume {:?}", claim.volume.id),
        None => volume.handle.to_string(),
    };
    with_wait(format!("{name} is {state}"), volume.wait.as_ref())
}

fn with_wait(state: String, wait: Option<&reconcile::VolumeWait>) -> String {
    match wait {
        Some(wait) => format!("{state}: {wait}"),
        None => state,
    }
}

/// What a cleanup has yet to release of a volume, each with its reason.
pub(crate) fn leftovers(volume: &VolumeView) -> Vec<String> {
    let held = volume.claims.iter().filter(|claim| claim.level != Level::Down);
    let claims = held.map(|claim| format!("{}: {}", claim.id, claim_standing(claim)));
    let has_stage = volume.stage != Level::Down || volume.wait.is_some();
    claims.chain(has_stage.then(|| stage_standing(volume))).collect()
}
