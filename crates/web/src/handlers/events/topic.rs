//! What events can be about, and who may hear of each.

use std::fmt::Display;

use model::acl::NamespaceCapability::{CsiReadVolume, HostVolumeRead, ReadJob};
use model::acl::{Level, Permissions};
use model::{JobKey, NamespaceName};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    AclPolicy,
    AclRole,
    AclToken,
    Allocation,
    CsiPlugin,
    CsiVolume,
    Deployment,
    Evaluation,
    HostVolume,
    Job,
    Node,
    NodePool,
    Service,
}

impl Topic {
    const ALL: [Self; 13] = [
        Self::AclPolicy,
        Self::AclRole,
        Self::AclToken,
        Self::Allocation,
        Self::CsiPlugin,
        Self::CsiVolume,
        Self::Deployment,
        Self::Evaluation,
        Self::HostVolume,
        Self::Job,
        Self::Node,
        Self::NodePool,
        Self::Service,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::AclPolicy => "ACLPolicy",
            Self::AclRole => "ACLRole",
            Self::AclToken => "ACLToken",
            Self::Allocation => "Allocation",
            Self::CsiPlugin => "CSIPlugin",
            Self::CsiVolume => "CSIVolume",
            Self::Deployment => "Deployment",
            Self::Evaluation => "Evaluation",
            Self::HostVolume => "HostVolume",
            Self::Job => "Job",
            Self::Node => "Node",
            Self::NodePool => "NodePool",
            Self::Service => "Service",
        }
    }

    /// The key of an event's payload.
    pub const fn payload_key(self) -> &'static str {
        match self {
            Self::CsiPlugin => "Plugin",
            Self::CsiVolume | Self::HostVolume => "Volume",
            other => other.name(),
        }
    }

    /// With no `namespace`, whether it is open in some.
    pub fn is_open_to(self, may: &Permissions, namespace: Option<&NamespaceName>) -> bool {
        let has = |capability| match namespace {
            Some(namespace) => may.in_namespace(namespace, capability),
            None => may.in_some_namespace(capability),
        };
        match self {
            Self::AclPolicy | Self::AclRole | Self::AclToken | Self::NodePool => {
                may.is_management()
            }
            Self::Node => may.node(Level::Read),
            Self::CsiVolume => has(CsiReadVolume),
            Self::HostVolume => has(HostVolumeRead),
            Self::Allocation
            | Self::CsiPlugin
            | Self::Deployment
            | Self::Evaluation
            | Self::Job => has(ReadJob),
            Self::Service => may.is_workload() || has(ReadJob),
        }
    }
}

/// All of an event that decides who gets it.
pub struct About {
    pub topic: Topic,
    pub key: String,
    pub namespace: Option<NamespaceName>,
    /// Other keys that it answers to, such as its job's id.
    pub filter_keys: Vec<String>,
}

impl About {
    pub fn global(topic: Topic, key: impl Display) -> Self {
        Self { topic, key: key.to_string(), namespace: None, filter_keys: Vec::new() }
    }

    pub fn within(namespace: &NamespaceName, topic: Topic, key: impl Display) -> Self {
        Self { namespace: Some(namespace.clone()), ..Self::global(topic, key) }
    }

    pub fn of_job(topic: Topic, key: impl Display, job: &JobKey) -> Self {
        Self::within(&job.namespace, topic, key).or(&job.id)
    }

    pub fn or(mut self, filter_key: impl Display) -> Self {
        self.filter_keys.push(filter_key.to_string());
        self
    }
}
