//! The parameters that routes take, apart from those in their paths.

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    pub name: &'static str,
    pub about: &'static str,
    pub place: Place,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// In the query, as is the next.
    Optional,
    Required,
    Header,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Flag,
    Number,
    Text,
    /// It may be given several times.
    Texts,
    Word(&'static [&'static str]),
}

macro_rules! parameters {
    ($($constant:ident: $place:ident $kind:ident $(($words:expr))?, $name:expr, $about:literal;)*) => {$(
        pub const $constant: Parameter = Parameter {
            name: $name,
            about: $about,
            place: Place::$place,
            kind: Kind::$kind $(($words))?,
        };
    )*};
}

parameters! {
    // What follows from a route's need, handler or answer.
    REGION: Optional Text, "region", "The cluster's region. Any other is refused.";
    PRETTY: Optional Flag, "pretty", "Indent the answer.";
    NAMESPACE: Optional Text, "namespace",
        "The namespace, `default` if not given. A list takes `*` for all.";
    INDEX: Optional Number, "index", "Wait until the answer's `X-Nomad-Index` is above this.";
    WAIT: Optional Text, "wait",
        "How long to wait on `index`, such as `30s`: 5m by default, and 10m at most.";
    STALE: Optional Flag, "stale", "Let a server that does not lead answer from its own copy.";
    FILTER: Optional Text, "filter", "An expression that an entry must meet.";
    PER_PAGE: Optional Number, "per_page", "The most entries to give.";
    NEXT_TOKEN: Optional Text, "next_token", "Where to go on, as the page before said.";
    REVERSE: Optional Flag, "reverse", "List in the opposite order.";
    NODE_ID: Optional Text, "node_id", "The node to ask, if it is not this agent's.";

    // Lists.
    PREFIX: Optional Text, "prefix", "Only those whose id or name starts with this.";
    JOB: Optional Text, "job", "Only those of this job.";
    STATUS: Optional Text, "status", "Only those with this status.";
    SEARCH: Optional Text, "search",
        "Only allocations whose id starts with this, or whose name holds it in either case.";
    WITH_ALLOCATIONS: Optional Flag, "allocations", "Include `Allocations`. On by default.";
    META: Optional Flag, "meta", "Include each job's `Meta`.";
    RESOURCES: Optional Flag, "resources", "Include each entry's resources.";
    TASK_STATES: Optional Flag, "task_states", "Include the states of tasks. On by default.";
    OS: Optional Flag, "os", "Include each node's operating system.";
    ALLOCATED: Optional Flag, "allocated", "Include what allocations hold on each node.";
    MOST_ITEMS: Optional Number, "limit", "The most items to give: 100 by default, 1000 at most.";
    OF_NAMESPACE: Optional Text, "namespace", "Only this namespace's jobs and volumes.";
    ABOUT_JOB: Optional Text, "job", "Only the items of the job with this id, and no totals.";
    ABOUT_NODE: Optional Text, "node_id", "Only the items of this node, and no totals.";
    GLOBAL: Optional Flag, "global", "Only global tokens.";

    // Jobs and services.
    ALL_RUNS: Optional Flag, "all", "Include those of an earlier job with the same id.";
    VERSION: Required Number, "version", "The job's version.";
    DIFFS: Optional Flag, "diffs", "Include how each version differs from the one before.";
    DIFF_VERSION: Optional Number, "diff_version", "Compare each version with this one instead.";
    DIFF_TAG: Optional Text, "diff_tag", "Compare each version with the one of this tag instead.";
    IDEMPOTENCY_TOKEN: Optional Text, "idempotency_token",
        "Launch nothing if a child already has this token.";
    PURGE: Optional Flag, "purge", "Also forget the job.";
    NO_SHUTDOWN_DELAY: Optional Flag, "no_shutdown_delay", "Skip `shutdown_delay`.";
    EVAL_PRIORITY: Optional Number, "eval_priority",
        "The evaluation's priority, in place of the job's.";
    POLICY_TYPE: Optional Text, "type", "Only policies of this type.";
    RELATED: Optional Flag, "related",
        "Include the evaluations that led to it, or follow from it.";
    ALL_INSTANCES: Optional Flag, "all", "Include instances that are not serving.";
    CHOOSE: Optional Text, "choose",
        "`COUNT|KEY`: that many instances, and the same ones for the same key.";

    // Tasks and their files.
    TASK: Required Text, "task", "The task's name.";
    ONLY_TASK: Optional Text, "task", "Only this task.";
    COMMAND: Required Text, "command", "The program and its arguments, as a JSON list.";
    TTY: Optional Flag, "tty", "Give the command a terminal.";
    WS_HANDSHAKE: Optional Flag, "ws_handshake",
        "Take the token from the first message's `auth_token`.";
    PATH: Optional Text, "path", "A path in the allocation's directory, `/` if not given.";
    LOG_TYPE: Required Word(&["stdout", "stderr"]), "type", "Which log.";
    METRICS_FORMAT: Optional Word(&["json", "prometheus"]), "format",
        "Without it, the `Accept` header decides, and then JSON is the default.";
    ORIGIN: Optional Word(&["start", "end"]), "origin", "Where `offset` counts from.";
    OFFSET: Optional Number, "offset", "Where to begin, in bytes.";
    LIMIT: Optional Number, "limit", "The most bytes to give.";
    FOLLOW_FILE: Optional Flag, "follow", "Go on as the file grows. On by default.";
    FOLLOW_LOG: Optional Flag, "follow", "Go on as the log grows.";
    PLAIN: Optional Flag, "plain", "Give the bare bytes, with no frames.";

    // Storage.
    VOLUME_TYPE: Optional Word(&["csi", "host"]), "type",
        "Which volumes. Without it, the list is empty.";
    PLUGIN_TYPE: Optional Word(&["csi"]), "type", "Without it, the list is empty.";
    PLUGIN_ID: Required Text, "plugin_id", "The plugin to ask.";
    OF_PLUGIN: Optional Text, "plugin_id", "Only those of this plugin.";
    ON_NODE: Optional Text, "node_id", "Only those on a node whose id starts with this.";
    NODE_POOL: Optional Text, "node_pool", "Only host volumes in this node pool.";
    PROFILE: Optional Text, "profile", "Only the pools of this profile.";
    ALL_POOLS: Optional Flag, "all", "Include the pools that have no space on offer.";
    CLAIMS: Optional Flag, "claims", "Include the claims on each volume that the token may read.";
    NODE: Required Text, "node", "The node's id.";
    SNAPSHOT_ID: Required Text, "snapshot_id", "The plugin's id of the snapshot.";
    FORCE_DEREGISTER: Optional Flag, "force", "Forget it even if it is not yet released.";
    FORCE_DELETE: Optional Flag, "force",
        "If its node is out of reach, forget it and leave its data.";
    FILENAME: Optional Text, "filename", "What errors call the body.";
    PATIENCE: Optional Text, "wait",
        "How long to wait for the plugin: 45s by default and at most. After that the status is \
         504, and the operation goes on.";

    // Variables, events and tokens.
    CAS: Optional Number, "cas",
        "Act only if `ModifyIndex` is this. 0 stands for an object that does not exist.";
    LOCK_ACQUIRE: Optional Flag, "lock-acquire", "Take the variable's lock.";
    LOCK_RENEW: Optional Flag, "lock-renew", "Renew the lock whose id the body has.";
    LOCK_RELEASE: Optional Flag, "lock-release", "Give up the lock whose id the body has.";
    TOPIC: Optional Texts, "topic", "`TOPIC` or `TOPIC:KEY`, where either may be `*`.";
    FIRST_INDEX: Optional Number, "index", "The first index to tell of.";
    PAYLOADS: Optional Flag, "payloads", "Include each event's `Payload`. On by default.";
    ALLOC: Optional Text, "alloc", "Also say whose this allocation is.";

    SECRETS: Header Text, api::SECRETS_HEADER, "Secrets for the plugin, as `key=value,key=value`.";
}
