//! The volumes that nodes have yet to unmount, or controllers to detach.

use api::{PendingRelease, view};
use axum::response::Response;
use server::{Release, State};

use super::volumes::Type;
use crate::access::Scope;
use crate::error::Result;
use crate::handlers::nodes;
use crate::request::Request;
use crate::{listing, paging};

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let scope = |r#type: Type| Scope::of(request, r#type.capability_to_read());
    let (csi, host) = (scope(Type::Csi), scope(Type::Host));
    let releases = state.releases().filter(|release| {
        let scope = if Type::of(release.volume) == Type::Csi { &csi } else { &host };
        scope.holds(&release.volume.spec.key.namespace)
    });
    let show = |release| show(state, &release);
    listing::respond(request, releases.map(|it| (position(&it), it)), show, show)
}

fn position(release: &Release) -> String {
    let (key, claim) = (&release.volume.spec.key, view::id(release.claim.map(|it| &it.id)));
    paging::escaped(&format!("{}.{}.{}.{claim}", key.namespace, key.id, release.node))
}

fn show(state: &State, release: &Release) -> PendingRelease {
    let key = &release.volume.spec.key;
    PendingRelease {
        volume_id: key.id.to_string(),
        volume_type: Type::of(release.volume).name().into(),
        namespace: key.namespace.to_string(),
        alloc_id: view::id(release.claim.map(|claim| claim.id.alloc)),
        job_id: view::id(release.claim.map(|claim| &claim.slot.job.id)),
        node_id: release.node.to_string(),
        node_name: nodes::name(state, release.node),
        step: if release.claim.is_some() { "unmount" } else { "detach" }.into(),
        waiting_for: state.release_wait(release).unwrap_or_default(),
        is_stuck: release.is_stuck,
        since: view::time(release.since),
    }
}
