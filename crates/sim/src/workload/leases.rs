//! The `disconnect` blocks of a run's jobs.

use fastrand::Rng;
use model::{Disconnect, JobSpec, Reconcile, VolumeSpec};

use super::{is_plugin, uses};
use crate::backend::Vendor;
use crate::clock::{between, one_in};

/// Most jobs get a lease. None with a Docker plugin's volume does, since no guard covers those.
pub(crate) fn add_leases(jobs: &mut [JobSpec], volumes: &[VolumeSpec], rng: &mut Rng) {
    for spec in jobs.iter_mut().filter(|spec| !is_plugin(spec)) {
        let mut block = Disconnect { replace: !one_in(rng, 8), ..Disconnect::default() };
        let can_lease = !spec.kind.runs_on_every_node() && !uses(spec, Vendor::Docker, volumes);
        if can_lease && !one_in(rng, 4) {
            block.stop_on_client_after = Some(between(rng, 2000, 12_000));
        } else {
            block.lost_after = Some(between(rng, 1000, 40_000));
            block.reconcile = Reconcile::ALL[rng.usize(..Reconcile::ALL.len())];
        }
        spec.groups[0].disconnect = block;
    }
}
