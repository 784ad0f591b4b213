//! The checks that a set of storage profiles must pass, and a job that asks for volumes of them.

use std::sync::Arc;

use model::{
    AttachmentMode, JobSpec, MountOptions, OperationKind, Profile, Profiles, Volume, VolumeRequest,
};

use crate::admit::volume::{MAX_CSI_STRING_BYTES, check_map, check_mount_options, check_text};
use crate::limits::{self, MAX_KNOWN_PROFILES, MAX_PROFILES_BYTES};
use crate::{Rejection, State, admit};

pub(crate) fn check_set(state: &State, profiles: Vec<Profile>) -> Result<Profiles, Rejection> {
    let whole = "the set of storage profiles";
    if profiles.len() > Profile::MAX_PER_SET {
        let reason = format!("has {}, and the limit is {}", profiles.len(), Profile::MAX_PER_SET);
        return Err(Rejection::invalid(whole, reason));
    }
    limits::check(whole, limits::size(&profiles), MAX_PROFILES_BYTES)?;
    let mut set = Profiles::new();
    for profile in profiles {
        let name = profile.name.clone();
        admit::check_name("storage profile", &name, "-_.")?;
        let place = format!("storage profile {name:?}");
        check_profile(&profile).map_err(|why| Rejection::invalid(&place, why.to_string()))?;
        if let Some(field) = state.meaning_of(&name).and_then(|old| old.difference(&profile)) {
            return Err(Rejection::ProfileChanged { name, field });
        }
        if set.insert(name, Arc::new(profile)).is_some() {
            return Err(Rejection::invalid(&place, "is defined twice"));
        }
    }
    let known = state.profiles().chain(state.vanished_profiles());
    if set.len() + known.filter(|it| !set.contains_key(&it.name)).count() > MAX_KNOWN_PROFILES {
        let reason = format!("would make more than {MAX_KNOWN_PROFILES} names that were ever used");
        return Err(Rejection::invalid(whole, reason));
    }
    Ok(set)
}

fn check_profile(profile: &Profile) -> Result<(), Rejection> {
    if profile.selector.plugins().next().is_none() {
        return Err(Rejection::invalid("selector", "must name a plugin"));
    }
    let mut plugins = profile.selector.plugins();
    plugins
        .try_for_each(|plugin| check_text("the selector's plugin", plugin, MAX_CSI_STRING_BYTES))?;
    if profile.capability.attachment == AttachmentMode::BlockDevice
        && profile.mount_options != MountOptions::default()
    {
        return Err(Rejection::invalid("mount_options", "a block device has none"));
    }
    check_mount_options(&profile.mount_options)?;
    check_map("create_parameters", &profile.parameters)
}

/// A profile that does not exist is no error: the job waits for it.
pub(crate) fn check_requests(state: &State, spec: &JobSpec) -> Result<(), Rejection> {
    let place = |group: &str, label: &str| format!("group {group:?}, volume {label:?}");
    for group in &spec.groups {
        for request in &group.volumes {
            let Some((profile, bytes)) = request.of_pool() else { continue };
            let refuse = |why: String| Rejection::invalid(place(&group.name, &request.label), why);
            if spec.kind.runs_on_every_node() {
                let kind = spec.kind.name();
                return Err(refuse(format!(
                    "a pool volume belongs to an instance index, and a {kind} job has none: \
                     use a service job with distinct_hosts, or a host volume"
                )));
            }
            let name = admit::check_name("storage profile", profile, "-_.");
            name.map_err(|why| refuse(why.to_string()))?;
            if !(1..=VolumeRequest::MAX_SIZE_MB).contains(&(bytes >> 20)) {
                let most = VolumeRequest::MAX_SIZE_MB;
                return Err(refuse(format!("its size must be from 1 to {most} MiB")));
            }
        }
    }
    for volume in state.job_volumes(&spec.key).filter(|volume| !volume.is_being_deleted) {
        let Some(owner) = volume.owner() else { continue };
        let request = spec.group(&owner.slot.group).and_then(|group| group.volume(&owner.label));
        if let Some(why) = request.and_then(|request| objection(state, volume, request)) {
            return Err(Rejection::invalid(place(&owner.slot.group, &owner.label), why));
        }
    }
    Ok(())
}

/// Why an instance's volume cannot become what is now asked for.
fn objection(state: &State, volume: &Volume, request: &VolumeRequest) -> Option<String> {
    let ((profile, bytes), key) = (request.of_pool()?, &volume.spec.key);
    if let Some(actual) = volume.profile().filter(|actual| *actual != profile) {
        return Some(format!(
            "volume {:?} is of profile {actual:?}, and cannot change to {profile:?}",
            key.id
        ));
    }
    // A growth that waits for room can be called off.
    let under_way = state.pending_operations(key).filter_map(|operation| match operation.kind {
        OperationKind::Expand { size } if operation.charge.is_some() => Some(size.min),
        _ => None,
    });
    let asked = under_way.fold(volume.spec.size.min, u64::max);
    let (from, to) = (asked >> 20, bytes >> 20);
    (bytes < asked)
        .then(|| format!("volume {:?} cannot shrink from {from} MiB to {to} MiB", key.id))
}
