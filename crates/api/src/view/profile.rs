//! Storage profiles, in Mesos's words. No mount flag gets past here.

use model::{AttachmentMode, Profile, Selector};

use super::id;
use super::volume::redacted;
use crate::{
    ACCESS_MODES, PluginSelector, ProfileAccess, ProfileBlock, ProfileCapability, ProfileManifest,
    ProfileMount, ProfileSet, ProfileStatus, ProviderSelector, SelectedProvider,
};

pub fn profile_set<'a>(
    profiles: impl IntoIterator<Item = &'a Profile>,
    status: ProfileStatus,
) -> ProfileSet {
    let entries = profiles.into_iter().map(|profile| (profile.name.to_string(), manifest(profile)));
    ProfileSet { profile_matrix: entries.collect(), status }
}

fn manifest(profile: &Profile) -> ProfileManifest {
    let (plugin_selector, provider_selector) = match &profile.selector {
        Selector::Plugin(plugin) => {
            (Some(PluginSelector { plugin_type: plugin.to_string() }), None)
        }
        Selector::Providers(named) => {
            let providers = named.iter().map(|provider| SelectedProvider {
                r#type: provider.kind.clone(),
                name: provider.plugin.to_string(),
            });
            (None, Some(ProviderSelector { providers: providers.collect() }))
        }
    };
    let is_block = profile.capability.attachment == AttachmentMode::BlockDevice;
    let mode = ACCESS_MODES.iter().find(|(_, mode)| *mode == profile.capability.access);
    let capability = ProfileCapability {
        mount: (!is_block).then(|| ProfileMount {
            fs_type: id(profile.mount_options.fs_type.as_ref()),
            mount_flags: redacted(&profile.mount_options),
        }),
        block: is_block.then_some(ProfileBlock {}),
        access_mode: ProfileAccess { mode: id(mode.map(|(name, _)| name)) },
    };
    ProfileManifest {
        plugin_selector,
        provider_selector,
        capability,
        parameters: profile.parameters.clone(),
    }
}
