//! Questions and requests that only an allocation's own node can answer.
//!
//! A call is a [`Request`], then any [`Input`] towards the node and [`Output`] from it. It is over
//! when the output ends. A caller that hangs up cancels it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::controller::{Answer, Call};
use crate::disk::{Bookmark, Heritage, Parcel};
use crate::{AllocId, Exit, NodeId, PluginId, Signal, Slot, TaskName, Timestamp, VolumeLabel};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Without a task, to every running one. Answered by [`Output::Done`].
    Signal { alloc: AllocId, task: Option<TaskName>, signal: Signal },
    /// Answered by [`Output::Done`].
    Restart { alloc: AllocId, scope: RestartScope },
    /// Removes the directory of an allocation that has ended, or of all such. Answered by
    /// [`Output::Done`].
    Collect { alloc: Option<AllocId> },
    /// Answered by [`Output::Listing`].
    List { alloc: AllocId, path: String },
    /// Answered by [`Output::Stat`].
    Stat { alloc: AllocId, path: String },
    /// Answered by [`Output::Opened`], then [`Output::Chunk`]s and [`Output::FileChanged`]s.
    Read { alloc: AllocId, path: String, start: Start, limit: Option<u64>, follow: bool },
    /// Answered as `Read` is, across the log's rotated files. Following ends with the allocation.
    Logs { alloc: AllocId, task: TaskName, stream: LogStream, start: Start, follow: bool },
    /// Answered by [`Output::Opened`], [`Output::Stdout`] and [`Output::Stderr`], and last
    /// [`Output::Exited`].
    Exec { alloc: AllocId, task: TaskName, command: Vec<String>, tty: bool },
    /// Answered by [`Output::AllocUsage`].
    AllocUsage { alloc: AllocId },
    /// Answered by [`Output::Checks`].
    Checks { alloc: AllocId },
    /// Answered by [`Output::HostUsage`].
    HostUsage,
    /// Answered by [`Output::Explanation`].
    Why,
    /// Answered by [`Output::Holdings`].
    Audit,
    /// Answered by [`Output::Chain`].
    Chain { alloc: AllocId },
    /// Answered by [`Output::Startup`].
    Startup,
    /// A call that changes nothing, to the node's controller. Answered by [`Output::Controller`].
    Controller { plugin: PluginId, call: Box<Call> },
    /// From an allocation's own node to the server, with the node's secret for a token. Answered by
    /// an [`Output::Heritage`] for each change, and, if the disk is elsewhere, as `SendDisk` is.
    Inherit { alloc: AllocId, resume: Option<Bookmark> },
    /// The ephemeral disk of an allocation that has ended. Answered by [`Output::Parcel`]s.
    SendDisk { alloc: AllocId, resume: Option<Bookmark> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartScope {
    Task(TaskName),
    RunningTasks,
    /// Tasks that have finished too, in the order of their lifecycles.
    AllTasks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    AfterBytes(u64),
    BytesBeforeEnd(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogStream {
    Stdout,
    Stderr,
}

impl LogStream {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Stdin(Data),
    CloseStdin,
    Resize { rows: u16, columns: u16 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Done,
    /// The request is good, and a stream follows.
    Opened,
    Listing(Vec<FileInfo>),
    Stat(FileInfo),
    Chunk {
        /// Relative to the allocation's directory.
        file: String,
        /// The position in the file after `data`.
        end_offset: u64,
        data: Data,
    },
    FileChanged {
        file: String,
        change: FileChange,
    },
    Stdout(Data),
    Stderr(Data),
    Exited(Exit),
    AllocUsage(BTreeMap<TaskName, TaskUsage>),
    Checks(Vec<CheckReport>),
    HostUsage(Box<HostUsage>),
    Explanation(Explanation),
    Holdings(Vec<Holding>),
    Chain(crate::chain::Chain),
    Startup(Box<crate::Startup>),
    Controller(Answer),
    Heritage(Heritage),
    Parcel(Parcel),
    /// Ends any call.
    Failed(Failure),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    NotFound,
    Forbidden,
    Invalid,
    /// It may work later.
    Unavailable,
    /// The node's release does not know the request.
    Unsupported,
    Internal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Truncated,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    pub name: String,
    /// As `stat` gives it, with the file's type.
    pub mode: u32,
    pub size: u64,
    pub modified_at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskUsage {
    pub at: Timestamp,
    /// Percentages are of one core.
    pub user_percent: f64,
    pub system_percent: f64,
    pub cpu_mhz: f64,
    pub throttled_periods: u64,
    pub throttled_time: Duration,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub rss_bytes: u64,
    pub cache_bytes: u64,
    pub swap_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostUsage {
    pub at: Timestamp,
    pub uptime: Duration,
    pub cores: Vec<CoreUsage>,
    pub cpu_mhz: f64,
    pub memory_total_bytes: u64,
    pub memory_available_bytes: u64,
    pub memory_free_bytes: u64,
    /// The file system that holds the allocations' directories.
    pub disk: DiskUsage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CoreUsage {
    pub name: String,
    pub user_percent: f64,
    pub system_percent: f64,
    pub idle_percent: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskUsage {
    pub path: String,
    pub size_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
    pub inodes_used_percent: f64,
}

/// The planner's own account of its node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    pub node: NodeId,
    /// What holds up the node as a whole.
    pub troubles: Vec<String>,
    pub allocs: BTreeMap<AllocId, AllocExplanation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocExplanation {
    /// `None` if neither a record nor a keeper says whose it is.
    pub slot: Option<Slot>,
    /// What the allocation is to its node.
    pub standing: String,
    /// What each task waits for, or how it ended.
    pub tasks: BTreeMap<TaskName, String>,
    /// How each claim stands, and what it waits for.
    #[serde(default)]
    pub volumes: BTreeMap<VolumeLabel, String>,
}

/// How one check stands, and what its latest run found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckReport {
    pub id: String,
    pub name: String,
    /// The allocation's name.
    pub group: String,
    /// `None` for a service of the group.
    pub task: Option<TaskName>,
    pub service: String,
    /// No probation waits for it.
    pub is_readiness: bool,
    pub health: crate::Health,
    /// `None` until it has run.
    pub at: Option<Timestamp>,
    pub output: String,
    pub status_code: Option<u16>,
}

/// One thing that Tentpeg has on a host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holding {
    /// `None` for what is the agent's own.
    pub alloc: Option<AllocId>,
    pub task: Option<TaskName>,
    /// The number of the task's attempt.
    pub attempt: Option<u32>,
    pub kind: HoldingKind,
    /// A path or a pid.
    pub name: String,
    /// Why it is there. `None` if nothing accounts for it: it has leaked.
    pub standing: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldingKind {
    Spawner,
    Directory,
    Cgroup,
    Keeper,
    Process,
    ExitRecord,
    /// The built-in plugin's process.
    Plugin,
    Mount,
    /// A volume's mark that has no mount beside it, or cannot be read.
    Mark,
    LoopDevice,
    /// A namespace, with its addresses and firewall rules.
    Network,
    /// A pin on an image.
    Image,
    /// The page with an allocation's deadlines.
    Lease,
    /// The process that a leased task runs under.
    Init,
    /// The process that guards a shared volume's mount.
    Guard,
    /// The memory that holds the `secrets/` of an allocation's tasks.
    Secrets,
}

impl HoldingKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Spawner => "spawner",
            Self::Directory => "directory",
            Self::Cgroup => "cgroup",
            Self::Keeper => "keeper",
            Self::Process => "process",
            Self::ExitRecord => "exit record",
            Self::Plugin => "plugin",
            Self::Mount => "mount",
            Self::Network => "network",
            Self::Image => "image",
            Self::Lease => "lease",
            Self::Init => "init",
            Self::Guard => "guard",
            Self::Secrets => "secrets",
            Self::Mark => "mark",
            Self::LoopDevice => "loop device",
        }
    }
}

/// Bytes, written as base64 and kept out of debug output.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Data(pub Vec<u8>);

impl std::fmt::Debug for Data {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Serialize for Data {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(&base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &self.0))
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
