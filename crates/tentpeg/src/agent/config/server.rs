//! The `server` block.

use std::path::PathBuf;
use std::time::Duration;

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use server::{CoreConfig, EtcdConfig, ProfileWatch};

use super::reading::{NO_MEANING, NOT_YET, Unhonoured, merge, parsed, set};
use super::settings::UNPROTECTED;
use super::{profiles, store, value};

/// They tune Nomad's Raft, gossip, workers and licence.
const MEANINGLESS: &[&str] = &[
    "authoritative_region",
    "enabled_schedulers",
    "encrypt",
    "failover_heartbeat_ttl",
    "license_path",
    "max_heartbeats_per_second",
    "non_voting_server",
    "num_schedulers",
    "plan_rejection_tracker",
    "raft_boltdb",
    "raft_multiplier",
    "raft_protocol",
    "raft_snapshot_interval",
    "raft_snapshot_threshold",
    "raft_trailing_logs",
    "redundancy_zone",
    "rejoin_after_leave",
    "retry_interval",
    "retry_max",
    "start_timeout",
    "upgrade_version",
];

const UNBUILT: &[&str] = &[
    "csi_plugin_gc_threshold",
    "csi_volume_claim_gc_interval",
    "csi_volume_claim_gc_threshold",
    "job_default_priority",
    "job_max_priority",
    "job_max_source_size",
    "job_tracked_versions",
    "oidc_issuer",
    "root_key_gc_interval",
    "root_key_gc_threshold",
    "root_key_rotation_threshold",
    "search",
];

const JOINS: &[&str] = &["retry_join", "start_join"];

/// Ignoring a join would quietly make a second cluster.
const NONE_TO_JOIN: &str =
    "without store \"etcd\", Tentpeg runs one server, so it has none to join";
pub(super) const ONE_SERVER: &str =
    "Tentpeg runs one server without store \"etcd\", so this must be 1";
const FOUND_IN_ETCD: &str = "servers find each other in etcd, and any number of them will do";

/// A timer that is set much shorter than this does nothing but keep a processor busy.
pub(super) const SHORTEST_PERIOD: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(super) struct ServerSettings {
    pub enabled: bool,
    pub core: CoreConfig,
    pub has_event_broker: Option<bool>,
    pub profiles: Option<ProfileWatch>,
    pub etcd: Option<EtcdConfig>,
    pub key_file: Option<PathBuf>,
    pub unhonoured: Unhonoured,
    /// What is said of other servers is judged by the store, which a later file may name.
    pub if_alone: Unhonoured,
    pub if_on_etcd: Unhonoured,
}

impl ServerSettings {
    pub fn core_config(&self) -> CoreConfig {
        match self.has_event_broker {
            Some(false) => CoreConfig { event_buffer_size: 0, ..self.core.clone() },
            _ => self.core.clone(),
        }
    }

    pub fn unhonoured_of_peers(&self) -> &Unhonoured {
        if self.etcd.is_some() { &self.if_on_etcd } else { &self.if_alone }
    }

    pub fn read(&mut self, mut body: Body) -> Result<(), Diagnostics> {
        merge(&mut self.enabled, body.bool("enabled")?);
        let core = &mut self.core;
        merge(&mut core.job_max_count, body.integer::<u32>("job_max_count")?);
        merge(&mut core.event_buffer_size, body.integer::<usize>("event_buffer_size")?);
        set::<bool>(&mut self.has_event_broker, body.bool("enable_event_broker")?);
        for (key, setting) in [
            ("heartbeat_grace", &mut core.heartbeat_grace),
            ("job_gc_threshold", &mut core.gc.job_threshold),
            ("eval_gc_threshold", &mut core.gc.eval_threshold),
            ("batch_eval_gc_threshold", &mut core.gc.batch_eval_threshold),
            ("deployment_gc_threshold", &mut core.gc.deployment_threshold),
            ("node_gc_threshold", &mut core.gc.node_threshold),
            ("acl_token_gc_threshold", &mut core.acl.token_gc_threshold),
        ] {
            merge(setting, body.duration(key)?);
        }
        for (key, setting) in [
            ("min_heartbeat_ttl", &mut core.heartbeat_interval),
            ("job_gc_interval", &mut core.gc.interval),
            ("storage_overdue_after", &mut core.pools.overdue_after),
        ] {
            merge(setting, body.duration(key)?);
            if *setting < SHORTEST_PERIOD {
                return Err(body
                    .error(key, format!("must be at least {SHORTEST_PERIOD:?}"))
                    .into());
            }
        }
        // Zero counts here, and turns the periodic rounds off.
        let key = "storage_round_interval";
        set(&mut core.pools.round_interval, body.duration(key)?);
        if (Duration::from_nanos(1)..SHORTEST_PERIOD).contains(&core.pools.round_interval) {
            return Err(body
                .error(key, format!("must be 0, or at least {SHORTEST_PERIOD:?}"))
                .into());
        }
        if let Some(block) = body.block("default_scheduler_config")? {
            self.core.scheduler = super::scheduler::read(block, &mut self.unhonoured)?;
        }
        if let Some(block) = body.block("storage_profiles")? {
            self.profiles = Some(profiles::read(block)?);
        }
        set::<EtcdConfig>(&mut self.etcd, store::read(&mut body)?);
        set::<PathBuf>(&mut self.key_file, parsed(&mut body, "key_file", value::absolute_path)?);
        self.read_peers(&mut body)?;
        self.read_unhonoured(&mut body)?;
        body.finish()
    }

    fn read_peers(&mut self, body: &mut Body) -> Result<(), Diagnostics> {
        let key = "bootstrap_expect";
        if body.integer::<u32>(key)?.is_some_and(|count| count > 1) {
            self.if_alone.refuse_with(body.error(key, ONE_SERVER));
            self.if_on_etcd.ignore_path(body.path_of(key), FOUND_IN_ETCD);
        }
        self.read_joins(body);
        if let Some(mut join) = body.block("server_join")? {
            self.read_joins(&mut join);
            self.unhonoured.ignore_rest(&join, NO_MEANING);
        }
        Ok(())
    }

    fn read_joins(&mut self, body: &mut Body) {
        self.if_alone.refuse(body, JOINS, NONE_TO_JOIN);
        self.if_on_etcd.ignore(body, JOINS, FOUND_IN_ETCD);
    }

    fn read_unhonoured(&mut self, body: &mut Body) -> Result<(), Diagnostics> {
        let unhonoured = &mut self.unhonoured;
        unhonoured.ignore(body, MEANINGLESS, NO_MEANING);
        unhonoured.ignore(body, UNBUILT, NOT_YET);
        unhonoured.refuse_moved(body, "data_dir", "server")?;
        if let Some(mut introduction) = body.block("client_introduction")? {
            if introduction.string("enforcement")?.is_some_and(|level| level == "strict") {
                unhonoured.refuse_with(introduction.error("enforcement", UNPROTECTED));
            }
            unhonoured.ignore_path(body.path_of("client_introduction"), NOT_YET);
        }
        Ok(())
    }
}
