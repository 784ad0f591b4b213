//! Why a command was refused.

use std::sync::Arc;

use model::{
    AllocId, DeploymentId, Index, JobKey, JobKind, NamespaceName, NodeId, PluginId, PoolName,
    ProfileName, RoleId, VariableKey, VolumeKey,
};

/// A command that is refused has changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("job {:?} not found in namespace {:?}", job.id, job.namespace)]
    JobNotFound { job: JobKey },
    #[error("{what} of job {:?} not found", job.id)]
    VersionNotFound { job: JobKey, what: String },
    #[error("alloc {alloc} not found")]
    AllocationNotFound { alloc: AllocId },
    #[error("deployment {deployment} not found")]
    DeploymentNotFound { deployment: DeploymentId },
    #[error("node {node} not found")]
    NodeNotFound { node: NodeId },
    #[error("namespace {name:?} not found")]
    NamespaceNotFound { name: NamespaceName },
    #[error("node pool {name:?} not found")]
    PoolNotFound { name: PoolName },
    #[error("volume not found: {:?} in namespace {:?}", volume.id, volume.namespace)]
    VolumeNotFound { volume: VolumeKey },
    /// A storage profile, a pool, a reservation or a pre-existing volume.
    #[error("{what} not found")]
    StorageNotFound { what: String },
    #[error("service registration not found")]
    ServiceNotFound,
    #[error("ACL role {role} not found")]
    RoleNotFound { role: RoleId },
    #[error("{key} not found")]
    VariableNotFound { key: VariableKey },
    #[error("{key} does not have the modify index that was given")]
    VariableChanged { key: VariableKey, found: Option<Arc<model::Variable>> },
    #[error("{key} is locked, and not by this request")]
    VariableLocked { key: VariableKey },

    #[error("job {:?} is in nonexistent namespace {:?}", job.id, job.namespace)]
    UnknownNamespace { job: JobKey },
    #[error("job {:?} is in nonexistent node pool {pool:?}", job.id)]
    UnknownPool { job: JobKey, pool: PoolName },
    #[error("no node has plugin {plugin:?}: run its job or configure its socket first")]
    UnknownPlugin { plugin: PluginId },
    #[error("plugin {plugin:?} does not support {what}")]
    Unsupported { plugin: PluginId, what: &'static str },
    #[error("cannot change a job's type from {:?} to {:?}: purge it first", from.name(), to.name())]
    KindChanged { from: JobKind, to: JobKind },
    #[error(
        "storage profile {name:?}: its {field} cannot change, even after it was removed: use a new name"
    )]
    ProfileChanged { name: ProfileName, field: &'static str },
    #[error("{place}: {reason}")]
    Invalid { place: String, reason: String },
    #[error("{what} is too large: it takes {bytes} bytes to store, and the limit is {limit}")]
    TooLarge { what: String, bytes: usize, limit: usize },
    #[error("{what} is built in, and cannot be changed in that way")]
    BuiltIn { what: String },
    #[error("ACL bootstrap already done (reset index: {index})")]
    Bootstrapped { index: Index },
    #[error("Invalid bootstrap reset index (specified {given}, reset index: {index})")]
    WrongResetIndex { given: Index, index: Index },

    /// Nomad's CLI recognises this by the words before the colon.
    #[error("Enforcing job modify index {expected}: {}", describe_mismatch(*expected, *actual))]
    IndexMismatch { expected: Index, actual: Option<Index> },
    #[error("the scheduler's configuration was last changed at index {actual}, not {expected}")]
    StaleConfiguration { expected: Index, actual: Index },
    #[error("{what} is in use by {user}")]
    InUse { what: String, user: String },
    #[error("node {node} is not down: stop its agent first")]
    NodeNotDown { node: NodeId },
    /// It cannot be done as things stand.
    #[error("{what} {reason}")]
    Conflict { what: String, reason: String },
}

fn describe_mismatch(expected: Index, actual: Option<Index>) -> String {
    match actual {
        None => "job does not exist".into(),
        Some(_) if expected == Index(0) => "job already exists".into(),
        Some(actual) => format!("job exists with conflicting job modify index: {actual}"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RejectionKind {
    Invalid,
    NotFound,
    Conflict,
}

impl Rejection {
    pub(crate) fn invalid(place: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Invalid { place: place.into(), reason: reason.into() }
    }

    pub const fn kind(&self) -> RejectionKind {
        match self {
            Self::JobNotFound { .. }
            | Self::VersionNotFound { .. }
            | Self::AllocationNotFound { .. }
            | Self::DeploymentNotFound { .. }
            | Self::NodeNotFound { .. }
            | Self::NamespaceNotFound { .. }
            | Self::VolumeNotFound { .. }
            | Self::StorageNotFound { .. }
            | Self::ServiceNotFound
            | Self::RoleNotFound { .. }
            | Self::VariableNotFound { .. }
            | Self::PoolNotFound { .. } => RejectionKind::NotFound,
            Self::UnknownNamespace { .. }
            | Self::UnknownPool { .. }
            | Self::UnknownPlugin { .. }
            | Self::Unsupported { .. }
            | Self::KindChanged { .. }
            | Self::ProfileChanged { .. }
            | Self::Invalid { .. }
            | Self::TooLarge { .. }
            | Self::Bootstrapped { .. }
            | Self::WrongResetIndex { .. }
            | Self::BuiltIn { .. } => RejectionKind::Invalid,
            Self::IndexMismatch { .. }
            | Self::Conflict { .. }
            | Self::StaleConfiguration { .. }
            | Self::InUse { .. }
            | Self::VariableChanged { .. }
            | Self::VariableLocked { .. }
            | Self::NodeNotDown { .. } => RejectionKind::Conflict,
        }
    }
}
