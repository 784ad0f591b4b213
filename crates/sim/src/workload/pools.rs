//! The profiles of a run with pools, and what its jobs ask of them.

use fastrand::Rng;
use model::{JobKind, JobSpec, Profile, Selector, VolumeRequest, VolumeSource, VolumeSpec};

use super::job;
use super::storage::{ask_for, volume};
use crate::backend::{Drive, Vendor};
use crate::clock::one_in;

pub(crate) const MIB: u64 = 1 << 20;
/// A volume of `local` that is from no pool, and takes its space all the same.
pub(crate) const PLAIN: &str = "plain";

/// Two share each drive.
pub(crate) fn all_profiles() -> Vec<Profile> {
    let on = |name: &str, drive: &str| Profile {
        name: name.into(),
        parameters: [(Drive::PARAMETER.to_owned(), drive.to_owned())].into(),
        ..Profile::built_in()
    };
    let [first, second] = Drive::NAMES;
    vec![Profile::built_in(), on("bulk", first), on("fast", second), on("safe", second)]
}

/// Some are left out, and some are for another plugin.
pub(crate) fn some_profiles(rng: &mut Rng) -> Vec<Profile> {
    let mut set = all_profiles();
    set.retain(|_| !one_in(rng, 4));
    for profile in set.iter_mut().filter(|_| one_in(rng, 10)) {
        profile.selector = Selector::Plugin(Vendor::Networked.id());
    }
    set
}

/// Gives the first job pool volumes, and most of the others. Together they may not fit.
pub(crate) fn add_pool_volumes(jobs: &mut [JobSpec], rng: &mut Rng) -> Vec<VolumeSpec> {
    let (profiles, capability) = (all_profiles(), Profile::built_in().capability);
    for (place, spec) in jobs.iter_mut().enumerate() {
        if place > 0 && one_in(rng, 4) {
            continue;
        }
        if spec.kind.runs_on_every_node() {
            spec.kind = JobKind::Service;
            spec.groups[0].reschedule = job("", spec.kind, 1, Vec::new()).groups[0].reschedule;
        }
        let wanted = if one_in(rng, 3) { 2 } else { 1 };
        for label in ["data", "logs"].into_iter().take(wanted) {
            let profile = profiles[rng.usize(..profiles.len())].name.clone();
            let request = VolumeRequest {
                label: label.into(),
                source: VolumeSource::Pool { profile, size_mb: rng.u64(2..=8) },
                read_only: false,
                capability,
                mount_options: Default::default(),
            };
            ask_for(spec, request, rng);
        }
    }
    vec![volume(PLAIN, Vendor::Local, vec![capability])]
}

/// Changes the size of one of the job's pool volumes.
pub(crate) fn resize(spec: &mut JobSpec, by_mb: i64, rng: &mut Rng) {
    let source = rng.choice(&mut spec.groups[0].volumes).map(|request| &mut request.source);
    if let Some(VolumeSource::Pool { size_mb, .. }) = source {
        *size_mb = size_mb.saturating_add_signed(by_mb);
    }
}
