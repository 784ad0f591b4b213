//! The stored form of a [`State`]: one JSON value for each object, under a key that names it.

mod loader;
mod replica;

use std::collections::BTreeSet;
use std::sync::Arc;

use model::acl::{AccessorId, Policy, PolicyName, Role, RoleId, Token};
use model::{
    AllocId, Allocation, Attachment, Claim, ClaimId, ClusterId, Deployment, DeploymentId, Epoch,
    EvalId, Evaluation, Index, Job, JobKey, Namespace, NamespaceName, Node, NodeId, NodePool,
    Operation, OperationId, PoolName, Profile, ProfileName, Profiles, Provider, ProviderKey,
    Rejoin, Slot, Stamps, Submission, Variable, VariableKey, Volume, VolumeKey,
};
use serde::{Deserialize, Serialize};

pub use self::loader::Loader;
pub use self::replica::Replica;
use crate::State;

/// What etcd takes in one transaction, with a margin. Every store is held to it.
pub const MAX_BATCH_KEYS: usize = 120;
/// Of keys and values together.
pub const MAX_BATCH_BYTES: usize = 1 << 20;

/// What each value of a batch leaves free, for a shell that encrypts it.
pub const SEAL_BYTES: usize = 48;

const USUAL_ALLOCATION_BYTES: usize = 2048;

const FORMAT: u32 = 4;
const HEADER_KEY: &str = "cluster";

/// Changes that are committed together. The store holds a valid state after any batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub index: Index,
    /// Each key appears once. `None` deletes it.
    pub changes: Vec<(String, Option<Vec<u8>>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("key {key:?} says format {found}, and this release reads {FORMAT}: upgrade Tentpeg")]
    Newer { key: String, found: u32 },
    #[error("key {key:?} is damaged: {source}")]
    Damaged { key: String, source: serde_json::Error },
    #[error("key {key:?} is unknown, or holds the value of another key")]
    Misplaced { key: String },
    #[error("key {key:?} needs key {missing:?}, which is missing")]
    Dangling { key: String, missing: String },
}

/// Written with every batch.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    cluster: Option<ClusterId>,
    epoch: Epoch,
    index: Index,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restored_at: Option<Index>,
}

/// Where a job stands: the part of it that is not a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub key: JobKey,
    /// `None` from a purge until all of the job's allocations have been told to stop.
    pub current: Option<Index>,
    /// The first version since the job was last stopped. What older ones did no longer counts.
    pub run_index: Index,
    /// As the last stop asked.
    pub skip_shutdown_delay: bool,
    /// The indexes of the versions that were deployed in full, or that an operator vouches for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stable: BTreeSet<Index>,
    /// Of a periodic job: each launch up to this time has been made or skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launched_through: Option<model::Timestamp>,
    pub stamps: Stamps,
}

/// An operator's word that a down node is powered off. It holds until the node registers again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Fence {
    pub node: NodeId,
}

/// A node that may hold anything, as it has neither reported nor been fenced since a restore, or
/// since it came from another cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unheard {
    pub node: NodeId,
}

/// The host volume that a sticky instance gets for a name. It goes only with the volume.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub slot: Slot,
    pub name: String,
    pub volume: VolumeKey,
}

/// When ACLs were last bootstrapped. It outlasts the token that was made then.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Bootstrap {
    pub index: Index,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Record {
    Namespace(Arc<Namespace>),
    Pool(Arc<NodePool>),
    Scheduler(model::SchedulerRecord),
    Bootstrap(Bootstrap),
    Policy(Arc<Policy>),
    Role(Arc<Role>),
    Token(Arc<Token>),
    Variable(Arc<Variable>),
    Node(Arc<Node>),
    Version(Arc<Job>),
    Submission(#[serde(skip)] Index, Arc<Submission>),
    Standing(Standing),
    Annals(Arc<model::Annals>),
    Deployment(Arc<Deployment>),
    Evaluation(Arc<Evaluation>),
    Allocation(Arc<Allocation>),
    Fence(Fence),
    Unheard(Unheard),
    Rejoin(Arc<Rejoin>),
    Volume(Arc<Volume>),
    Attachment(Arc<Attachment>),
    Claim(Arc<Claim>),
    Pin(Pin),
    Operation(Arc<Operation>),
    /// The set that an operator has applied.
    Profiles(Arc<Profiles>),
    /// A profile as it was when it left the set, or when the built-in one was first used.
    Meaning(Arc<Profile>),
    Provider(Arc<Provider>),
}

/// Ordered so that a record comes after those that it needs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Namespace(NamespaceName),
    Pool(PoolName),
    Scheduler,
    Bootstrap,
    Policy(PolicyName),
    Role(RoleId),
    Token(AccessorId),
    Variable(VariableKey),
    Node(NodeId),
    Version(Index),
    Submission(Index),
    Standing(JobKey),
    Annals(JobKey),
    Deployment(DeploymentId),
    Evaluation(EvalId),
    Allocation(AllocId),
    Fence(NodeId),
    Unheard(NodeId),
    Rejoin(NodeId),
    Volume(VolumeKey),
    Attachment(VolumeKey, NodeId),
    Claim(ClaimId),
    Pin(Slot, String),
    Operation(OperationId),
    Profiles,
    Meaning(ProfileName),
    Provider(ProviderKey),
}

impl Key {
    pub fn text(&self) -> String {
        match self {
            Self::Namespace(name) => format!("namespace/{name}"),
            Self::Pool(name) => format!("pool/{name}"),
            Self::Scheduler => "scheduler/configuration".into(),
            Self::Bootstrap => "acl/bootstrap".into(),
            Self::Policy(name) => format!("policy/{name}"),
            Self::Role(id) => format!("role/{id}"),
            Self::Token(accessor) => format!("token/{accessor}"),
            Self::Variable(key) => format!("variable/{}/{}", key.namespace, key.path),
            Self::Node(id) => format!("node/{id}"),
            Self::Version(index) => format!("version/{index}"),
            Self::Submission(index) => format!("submission/{index}"),
            Self::Standing(job) => format!("job/{}/{}", job.namespace, job.id),
            Self::Deployment(id) => format!("deployment/{id}"),
            Self::Annals(job) => format!("annals/{}/{}", job.namespace, job.id),
            Self::Evaluation(id) => format!("evaluation/{id}"),
            Self::Allocation(id) => format!("allocation/{id}"),
            Self::Fence(node) => format!("fence/{node}"),
            Self::Unheard(node) => format!("unheard/{node}"),
            Self::Rejoin(node) => format!("rejoin/{node}"),
            Self::Volume(key) => format!("volume/{}/{}", key.namespace, key.id),
            Self::Attachment(key, node) => {
                format!("attachment/{node}/{}/{}", key.namespace, key.id)
            }
            Self::Claim(id) => format!("claim/{id}"),
            // Names may hold slashes, so their lengths tell them apart.
            Self::Pin(Slot { job: JobKey { namespace, id }, group, index }, name) => {
                format!("pin/{namespace}/{}/{id}/{}/{group}/{index}/{name}", id.len(), group.len())
            }
            Self::Operation(id) => format!("operation/{id}"),
            Self::Profiles => "profiles/applied".into(),
            Self::Meaning(name) => format!("meaning/{name}"),
            Self::Provider(key) => format!("provider/{}/{}", key.node, key.plugin),
        }
    }
}

impl Record {
    pub fn key(&self) -> Key {
        match self {
            Self::Namespace(namespace) => Key::Namespace(namespace.name.clone()),
            Self::Pool(pool) => Key::Pool(pool.name.clone()),
            Self::Scheduler(_) => Key::Scheduler,
            Self::Bootstrap(_) => Key::Bootstrap,
            Self::Policy(policy) => Key::Policy(policy.name.clone()),
            Self::Role(role) => Key::Role(role.id),
            Self::Token(token) => Key::Token(token.accessor),
            Self::Variable(variable) => Key::Variable(variable.key.clone()),
            Self::Node(node) => Key::Node(node.info.id),
            Self::Version(job) => Key::Version(job.index),
            Self::Submission(index, _) => Key::Submission(*index),
            Self::Standing(standing) => Key::Standing(standing.key.clone()),
            Self::Deployment(deployment) => Key::Deployment(deployment.id),
            Self::Annals(annals) => Key::Annals(annals.job.clone()),
            Self::Evaluation(eval) => Key::Evaluation(eval.id),
            Self::Allocation(alloc) => Key::Allocation(alloc.id),
            Self::Fence(fence) => Key::Fence(fence.node),
            Self::Unheard(unheard) => Key::Unheard(unheard.node),
            Self::Rejoin(rejoin) => Key::Rejoin(rejoin.node),
            Self::Volume(volume) => Key::Volume(volume.spec.key.clone()),
            Self::Attachment(it) => Key::Attachment(it.volume.clone(), it.node),
            Self::Claim(claim) => Key::Claim(claim.id.clone()),
            Self::Pin(pin) => Key::Pin(pin.slot.clone(), pin.name.clone()),
            Self::Operation(operation) => Key::Operation(operation.id),
            Self::Profiles(_) => Key::Profiles,
            Self::Meaning(profile) => Key::Meaning(profile.name.clone()),
            Self::Provider(provider) => Key::Provider(provider.key.clone()),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Submission(_, submission) => encode(submission),
            Self::Allocation(alloc) => {
                encode_into(Vec::with_capacity(USUAL_ALLOCATION_BYTES), alloc)
            }
            record => encode(record),
        }
    }

    fn decode(key: &str, value: &[u8]) -> Result<Self, LoadError> {
        let misplaced = || LoadError::Misplaced { key: key.into() };
        let record = match key.split_once('/').ok_or_else(misplaced)? {
            ("namespace", _) => Self::Namespace(decode(key, value)?),
            ("pool", _) => Self::Pool(decode(key, value)?),
            ("scheduler", _) => Self::Scheduler(decode(key, value)?),
            ("acl", _) => Self::Bootstrap(decode(key, value)?),
            ("policy", _) => Self::Policy(decode(key, value)?),
            ("role", _) => Self::Role(decode(key, value)?),
            ("token", _) => Self::Token(decode(key, value)?),
            ("variable", _) => Self::Variable(decode(key, value)?),
            ("node", _) => Self::Node(decode(key, value)?),
            ("version", _) => Self::Version(decode(key, value)?),
            ("submission", index) => {
                let index = Index(index.parse().map_err(|_| misplaced())?);
                Self::Submission(index, decode(key, value)?)
            }
            ("job", _) => Self::Standing(decode(key, value)?),
            ("deployment", _) => Self::Deployment(decode(key, value)?),
            ("annals", _) => Self::Annals(decode(key, value)?),
            ("evaluation", _) => Self::Evaluation(decode(key, value)?),
            ("allocation", _) => Self::Allocation(decode(key, value)?),
            ("fence", _) => Self::Fence(decode(key, value)?),
            ("unheard", _) => Self::Unheard(decode(key, value)?),
            ("rejoin", _) => Self::Rejoin(decode(key, value)?),
            ("volume", _) => Self::Volume(decode(key, value)?),
            ("attachment", _) => Self::Attachment(decode(key, value)?),
            ("claim", _) => Self::Claim(decode(key, value)?),
            ("pin", _) => Self::Pin(decode(key, value)?),
            ("operation", _) => Self::Operation(decode(key, value)?),
            ("profiles", _) => Self::Profiles(decode(key, value)?),
            ("meaning", _) => Self::Meaning(decode(key, value)?),
            ("provider", _) => Self::Provider(decode(key, value)?),
            _ => return Err(misplaced()),
        };
        if record.key().text() == key { Ok(record) } else { Err(misplaced()) }
    }

    /// A record that this one needs, and that `state` lacks.
    fn missing_from(&self, state: &State) -> Option<Key> {
        let version = |index| state.version(index).is_none().then_some(Key::Version(index));
        let node = |id| state.node(id).is_none().then_some(Key::Node(id));
        let volume = |key| state.volume(key).is_none().then(|| Key::Volume(VolumeKey::clone(key)));
        match self {
            Self::Submission(index, _) => version(*index),
            Self::Standing(standing) => version(standing.current?),
            Self::Allocation(alloc) => version(alloc.job_index).or_else(|| {
                let homeless = alloc.holds_resources() && state.node(alloc.node).is_none();
                homeless.then_some(Key::Node(alloc.node))
            }),
            Self::Fence(fence) => node(fence.node),
            Self::Unheard(unheard) => node(unheard.node),
            Self::Rejoin(rejoin) => node(rejoin.node),
            Self::Provider(provider) => node(provider.key.node),
            Self::Attachment(it) => volume(&it.volume).or_else(|| node(it.node)),
            Self::Claim(claim) => (state.attachment(&claim.volume, claim.node).is_none())
                .then(|| Key::Attachment(claim.volume.clone(), claim.node)),
            Self::Pin(pin) => volume(&pin.volume),
            Self::Operation(it) if !it.status.has_ended() => volume(it.volume.as_ref()?),
            _ => None,
        }
    }
}

/// Whether a key's value can hold a variable, a volume's secrets or mount flags, or a job.
pub fn may_hold_secrets(key: &str) -> bool {
    const KINDS: &[&str] = &[
        "attachment",
        "claim",
        "meaning",
        "operation",
        "profiles",
        "submission",
        "variable",
        "version",
        "volume",
    ];
    key.split_once('/').is_some_and(|(kind, _)| KINDS.contains(&kind))
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_into(Vec::with_capacity(128), value)
}

fn encode_into(mut json: Vec<u8>, value: &impl Serialize) -> Vec<u8> {
    let written = serde_json::to_writer(&mut json, value);
    written.expect("the model's maps have text keys, so it always encodes");
    json
}

fn decode<'a, T: Deserialize<'a>>(key: &str, value: &'a [u8]) -> Result<T, LoadError> {
    serde_json::from_slice(value).map_err(|source| LoadError::Damaged { key: key.into(), source })
}

impl Header {
    fn apply(&self, state: &mut State) {
        (state.cluster, state.epoch, state.index) = (self.cluster, self.epoch, self.index);
        state.restored_at = self.restored_at;
    }

    fn decode(value: &[u8]) -> Result<Self, LoadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match decode::<Versioned>(HEADER_KEY, value)?.format {
            ..=FORMAT => decode(HEADER_KEY, value),
            found => Err(LoadError::Newer { key: HEADER_KEY.into(), found }),
        }
    }
}

impl State {
    /// Rebuilds a state from all of a store's pairs, in any order.
    pub fn load<K, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Result<Self, LoadError>
    where
        K: AsRef<str>,
        V: AsRef<[u8]>,
    {
        Loader::of(pairs).finish()
    }

    pub(crate) fn header(&self) -> (String, Option<Vec<u8>>) {
        let Self { cluster, epoch, index, restored_at, .. } = *self;
        let header = Header { format: FORMAT, cluster, epoch, index, restored_at };
        (HEADER_KEY.into(), Some(encode(&header)))
    }

    /// All that a store holds of this state. [`Self::load`] is the way back.
    pub fn pairs(&self) -> Vec<(String, Vec<u8>)> {
        self.each_pair().collect()
    }

    /// As [`Self::pairs`], but each is encoded only when its turn comes.
    pub fn each_pair(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let (key, header) = self.header();
        let records = self.records().into_iter().map(|it| (it.key().text(), it.encode()));
        header.map(|header| (key, header)).into_iter().chain(records)
    }
}
