//! What an operator can ask for, and the answers.

mod acl;
mod job;
mod maintenance;
mod rejection;
mod variable;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::{
    AllocId, Backing, Capability, DeploymentId, EvalId, Fate, GroupName, Index, JobKey, JobSpec,
    Meta, NamespaceName, NodeId, OperationId, PluginId, PoolName, Profile, ProfileName, Properties,
    ProviderKey, Secrets, Submission, VolumeKey, VolumeSpec,
};

pub use self::acl::*;
pub use self::job::*;
pub use self::maintenance::*;
pub use self::rejection::*;
pub use self::variable::*;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    RegisterJob(Box<Registration>),
    StopJob {
        job: JobKey,
        purge: bool,
        skip_shutdown_delay: bool,
        eval_priority: Option<u32>,
    },
    EvaluateJob {
        job: JobKey,
        force_reschedule: bool,
    },
    OnJob(JobKey, Box<JobCommand>),
    /// The allocation is replaced.
    StopAllocation {
        alloc: AllocId,
        skip_shutdown_delay: bool,
    },
    Deployment {
        id: DeploymentId,
        order: DeploymentOrder,
    },
    /// Takes one instance out of the catalog.
    DelistService {
        namespace: NamespaceName,
        name: String,
        id: String,
    },
    PutNamespace {
        name: NamespaceName,
        description: String,
        meta: Meta,
    },
    DeleteNamespace {
        name: NamespaceName,
    },
    PutNodePool {
        name: PoolName,
        description: String,
        meta: Meta,
    },
    DeleteNodePool {
        name: PoolName,
    },
    /// Forgets a down node, and the allocations on it that have not ended.
    PurgeNode {
        node: NodeId,
    },
    /// Settles the work on a node that the server never heard of: all that is listed now, or `only`
    /// some. A node of another cluster is also accepted into this one.
    RejoinNode {
        node: NodeId,
        fate: Fate,
        only: Option<BTreeSet<AllocId>>,
    },
    /// Collects all that can be collected, however recent.
    CollectGarbage,
    Acl(Box<AclCommand>),
    Maintenance(Box<Maintenance>),
    Variable(Box<VariableCommand>),

    /// For a volume that exists, this updates it, and a raised size expands it. A new host volume
    /// has an empty id, and is given one.
    CreateVolume(Box<VolumeSpec>),
    /// As [`Self::CreateVolume`], for one that its plugin already has. A host volume names its node
    /// in its kind, and its path as `external_id`.
    RegisterVolume {
        spec: Box<VolumeSpec>,
        backing: Backing,
    },
    /// Forgets a volume, and keeps its data. `force` first drops what it has on down nodes.
    DeregisterVolume {
        volume: VolumeKey,
        force: bool,
    },
    /// Any `secrets` are laid over the volume's own. A registered host volume is only forgotten.
    DeleteVolume {
        volume: VolumeKey,
        secrets: Secrets,
    },
    /// On a ready node, this retries a pending detach now. On a down one, it fences this volume.
    DetachVolume {
        volume: VolumeKey,
        node: NodeId,
    },
    /// An empty name is made up. Any `secrets` are laid over the volume's own.
    CreateSnapshot {
        volume: VolumeKey,
        name: String,
        parameters: Properties,
        secrets: Secrets,
    },
    DeleteSnapshot {
        plugin: PluginId,
        snapshot: String,
        secrets: Secrets,
    },
    /// Declares a down node powered off: its work is replaced, and its volumes are freed.
    FenceNode {
        node: NodeId,
    },

    /// Replaces the whole set of storage profiles. If that changes nothing, nothing is written.
    ApplyProfiles(Vec<Profile>),
    /// Adds to what is set aside for a namespace. Its volumes of that pool count toward it.
    Reserve {
        reservation: ReservationKey,
        bytes: u64,
    },
    /// `None` gives up all of it. This works whatever has become of the profile, plugin or node.
    Unreserve {
        reservation: ReservationKey,
        bytes: Option<u64>,
    },
    ImportVolume(Box<Import>),
}

/// For a deployment that is running or paused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeploymentOrder {
    /// `None` stands for all groups.
    Promote(Option<BTreeSet<GroupName>>),
    Pause,
    Resume,
    Fail,
    /// Whether each allocation is healthy. One that is not fails the deployment.
    SetHealth(BTreeMap<AllocId, bool>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReservationKey {
    pub provider: ProviderKey,
    pub profile: ProfileName,
    pub namespace: NamespaceName,
}

/// Makes a CSI volume of one of a provider's pre-existing volumes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    pub provider: ProviderKey,
    /// The plugin's id for it.
    pub external_id: String,
    pub volume: VolumeKey,
    pub terms: ImportTerms,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImportTerms {
    /// The plugin is asked whether the volume suits the profile. It can then be destroyed.
    Profile(ProfileName),
    /// It is used with this capability. Deleting it only lets it go.
    AsItIs(Capability),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Registration {
    pub spec: JobSpec,
    /// The version is kept, and nothing of it runs.
    pub stopped: bool,
    pub submission: Option<Submission>,
    /// Refuse unless this is the current version's index. Zero means that there must be no job.
    pub enforce_index: Option<Index>,
    /// Groups that the job already has keep their counts.
    pub preserve_counts: bool,
    pub eval_priority: Option<u32>,
}

impl From<JobSpec> for Registration {
    fn from(spec: JobSpec) -> Self {
        Self {
            spec,
            stopped: false,
            submission: None,
            enforce_index: None,
            preserve_counts: false,
            eval_priority: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reply {
    /// The commit that holds the last of the command's changes.
    pub index: Index,
    /// Made by every command that changes what a job or an allocation is to run.
    pub eval: Option<EvalId>,
    /// The index of the job's current version or, after a purge, of the purge.
    pub job_index: Option<Index>,
    /// The job that was launched. `job_index` is then its own.
    pub child: Option<JobKey>,
    /// Of a command on a volume.
    pub volume: Option<VolumeKey>,
    /// The command has taken effect once this has finished, or
    /// [its successor](crate::State::operation_or_successor). With none, it already has.
    pub operation: Option<OperationId>,
    /// As a command on it left it.
    pub variable: Option<Arc<model::Variable>>,
    /// The version that the failure of a deployment took its job back to.
    pub reverted_to: Option<u64>,
    pub warnings: Vec<String>,
}
