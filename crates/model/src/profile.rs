//! The kinds of storage that an operator has named.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::controller::Shape;
use crate::{
    AccessMode, AttachmentMode, Capability, MountOptions, PluginId, ProfileName, Properties,
};

pub type Profiles = BTreeMap<ProfileName, Arc<Profile>>;

/// All but its selector is its meaning, which never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub name: ProfileName,
    pub selector: Selector,
    pub capability: Capability,
    pub mount_options: MountOptions,
    pub parameters: Properties,
}

impl Profile {
    pub const MAX_PER_SET: usize = 64;

    /// The whole set, until an operator first applies one.
    pub fn built_in() -> Self {
        Self {
            name: "default".into(),
            selector: Selector::Plugin(PluginId::LOCAL.into()),
            capability: Capability {
                access: AccessMode::SingleNodeWriter,
                attachment: AttachmentMode::FileSystem,
            },
            mount_options: MountOptions { fs_type: Some("ext4".into()), flags: Vec::new() },
            parameters: Properties::new(),
        }
    }

    pub fn shape(&self) -> Shape {
        Shape {
            capabilities: vec![self.capability],
            mount_options: self.mount_options.clone(),
            parameters: self.parameters.clone(),
        }
    }

    /// The first field in which the two mean different things.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let fields = [
            ("access_mode", self.capability.access == other.capability.access),
            ("attachment_mode", self.capability.attachment == other.capability.attachment),
            ("fs_type", self.mount_options.fs_type == other.mount_options.fs_type),
            ("mount_flags", self.mount_options.flags == other.mount_options.flags),
            ("create_parameters", self.parameters == other.parameters),
        ];
        fields.into_iter().find(|(_, is_same)| !is_same).map(|(field, _)| field)
    }
}

/// The plugins that a profile is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// Mesos's `csi_plugin_type_selector`.
    Plugin(PluginId),
    /// Mesos's `resource_provider_selector`.
    Providers(Vec<NamedProvider>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedProvider {
    /// Mesos's `type`. It selects nothing, and is kept so that a document reads back as it was.
    pub kind: String,
    pub plugin: PluginId,
}

impl Selector {
    pub fn plugins(&self) -> impl Iterator<Item = &PluginId> {
        let (one, many) = match self {
            Self::Plugin(plugin) => (Some(plugin), &[][..]),
            Self::Providers(providers) => (None, &providers[..]),
        };
        one.into_iter().chain(many.iter().map(|provider| &provider.plugin))
    }

    pub fn selects(&self, plugin: &PluginId) -> bool {
        self.plugins().any(|selected| selected == plugin)
    }
}
