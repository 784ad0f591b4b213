//! The checks that a set of storage profiles must pass before any of it is stored.

use std::sync::Arc;

use model::{AttachmentMode, MountOptions, Profile, Profiles};

use crate::admit_volume::{
    MAX_CSI_STRING_BYTES, check_map, check_mount_options, check_text, invalid,
};
use crate::limits::{self, MAX_KNOWN_PROFILES, MAX_PROFILES_BYTES};
use crate::{Rejection, State, admit};

pub(crate) fn check_set(state: &State, profiles: Vec<Profile>) -> Result<Profiles, Rejection> {
    let whole = "the set of storage profiles";
    if profiles.len() > Profile::MAX_PER_SET {
        let reason = format!("has {}, and the limit is {}", profiles.len(), Profile::MAX_PER_SET);
        return Err(invalid(whole, reason));
    }
    limits::check(whole, limits::size(&profiles), MAX_PROFILES_BYTES)?;
    let mut set = Profiles::new();
    for profile in profiles {
        let name = profile.name.clone();
        admit::check_name("storage profile", &name, "-_.")?;
        let place = format!("storage profile {name:?}");
        check_profile(&profile).map_err(|why| invalid(&place, why.to_string()))?;
        if let Some(field) = state.meaning_of(&name).and_then(|old| old.difference(&profile)) {
            return Err(Rejection::ProfileChanged { name, field });
        }
        if set.insert(name, Arc::new(profile)).is_some() {
            return Err(invalid(&place, "is defined twice"));
        }
    }
    let known = state.profiles().chain(state.vanished_profiles());
    if set.len() + known.filter(|it| !set.contains_key(&it.name)).count() > MAX_KNOWN_PROFILES {
        let reason = format!("would make more than {MAX_KNOWN_PROFILES} names that were ever used");
        return Err(invalid(whole, reason));
    }
    Ok(set)
}

fn check_profile(profile: &Profile) -> Result<(), Rejection> {
    if profile.selector.plugins().next().is_none() {
        return Err(invalid("selector", "must name a plugin"));
    }
    let mut plugins = profile.selector.plugins();
    plugins
        .try_for_each(|plugin| check_text("the selector's plugin", plugin, MAX_CSI_STRING_BYTES))?;
    if profile.capability.attachment == AttachmentMode::BlockDevice
        && profile.mount_options != MountOptions::default()
    {
        return Err(invalid("mount_options", "a block device has none"));
    }
    check_mount_options(&profile.mount_options)?;
    check_map("create_parameters", &profile.parameters)
}
