//! The `client` block.

use std::path::PathBuf;

use jobspec::hcl1::Body;
use jobspec::{Diagnostic, Diagnostics};
use model::Container;

use super::reading::{NO_MEANING, NOT_YET, Unhonoured, merge, parsed, set};
use super::settings::UNPROTECTED;
use super::storage::StorageSettings;
use super::{drivers, networks, value};

const RAW_EXEC: &str = "raw_exec";

const MEANINGLESS: &[&str] = &[
    "alloc_mounts_dir",
    "cgroup_parent",
    "common_plugin_dir",
    "cpu_disable_dmidecode",
    "disk_free_mb",
    "gc_interval",
    "gc_parallel_destroys",
    "network_speed",
    "no_host_uuid",
];

/// Most serve job fields that are refused at submit, so no job can come to rely on them.
const UNBUILT: &[&str] = &[
    "drain_on_shutdown",
    "gc_disk_usage_threshold",
    "gc_inode_usage_threshold",
    "gc_volumes_on_node_gc",
    "host_volume_plugin_dir",
    "users",
];

#[derive(Debug)]
pub(super) struct ClientSettings {
    pub enabled: bool,
    pub servers: Vec<String>,
    /// Without what `drivers` says.
    pub node: node::Config,
    drivers: DriverOptions,
    pub storage: StorageSettings,
    pub unhonoured: Unhonoured,
}

/// What `client.options` says about drivers. It combines with the `plugin` blocks of any file.
#[derive(Debug, Default)]
struct DriverOptions {
    allowed: Vec<String>,
    denied: Vec<String>,
    enable_raw_exec: bool,
}

impl DriverOptions {
    fn permit(&self, driver: &str) -> bool {
        let lists_it = |list: &[String]| list.iter().any(|listed| listed == driver);
        (self.allowed.is_empty() || lists_it(&self.allowed)) && !lists_it(&self.denied)
    }
}

impl ClientSettings {
    pub fn new(dev: bool) -> Self {
        let mut node = node::Config::new(PathBuf::new());
        node.raw_exec.enabled = dev;
        node.network_interface = dev.then(|| "lo".to_owned());
        Self {
            enabled: dev,
            servers: Vec::new(),
            node,
            drivers: DriverOptions::default(),
            storage: StorageSettings::default(),
            unhonoured: Unhonoured::default(),
        }
    }

    pub fn node_config(&self) -> node::Config {
        let (mut node, drivers) = (self.node.clone(), &self.drivers);
        node.raw_exec.enabled =
            (node.raw_exec.enabled || drivers.enable_raw_exec) && drivers.permit(RAW_EXEC);
        let names = node::DriversConfig::NAMES.into_iter();
        node.drivers.disabled = names.filter(|name| !drivers.permit(name)).collect();
        // An operator who has only ever denied `docker` does not expect it under another name.
        if drivers.denied.iter().any(|name| name == Container::DOCKER)
            && node.drivers.podman.is_none()
        {
            node.drivers.disabled.insert(Container::PODMAN);
        }
        node
    }

    pub fn read(&mut self, mut body: Body) -> Result<(), Diagnostics> {
        merge(&mut self.enabled, body.bool("enabled")?);
        self.read_servers(&mut body, "servers")?;
        if let Some(mut join) = body.block("server_join")? {
            self.read_servers(&mut join, "retry_join")?;
            let reason = "a node dials its servers for as long as it runs";
            self.unhonoured.ignore(&mut join, &["retry_interval", "retry_max"], reason);
            join.finish()?;
        }

        let node = &mut self.node;
        merge(&mut node.class, body.string("node_class")?);
        set(&mut node.pool, parsed(&mut body, "node_pool", value::pool)?);
        node.meta.extend(body.map("meta")?);
        set(&mut node.network_interface, parsed(&mut body, "network_interface", value::interface)?);
        merge(&mut node.max_kill_timeout, body.duration("max_kill_timeout")?);
        merge(&mut node.gc_max_allocs, body.integer::<usize>("gc_max_allocs")?);
        // Zero is a choice here: restart at once.
        set(&mut node.restart_offline_after, body.duration("restart_offline_after")?);
        self.read_capacity(&mut body)?;
        self.storage.read(&mut body, &mut self.node)?;
        networks::read(&mut body, &mut self.node.networks)?;
        super::rendering::read(&mut body, &mut self.node.templates, &mut self.unhonoured)?;
        super::artifacts::read(&mut body, &mut self.node.artifacts, &mut self.unhonoured)?;
        drivers::read_chroot(&mut body, &mut self.node)?;
        if let Some(options) = body.block("options")? {
            self.read_options(options)?;
        }

        let unhonoured = &mut self.unhonoured;
        unhonoured.ignore(&mut body, MEANINGLESS, NO_MEANING);
        unhonoured.ignore(&mut body, UNBUILT, NOT_YET);
        unhonoured.refuse(&mut body, &["disable_remote_exec", "node_max_allocs"], UNPROTECTED);
        unhonoured.refuse_moved(&mut body, "alloc_dir", "alloc")?;
        unhonoured.refuse_moved(&mut body, "state_dir", "client")?;
        body.finish()
    }

    fn read_servers(&mut self, body: &mut Body, key: &str) -> Result<(), Diagnostic> {
        for address in body.list(key)?.unwrap_or_default() {
            match value::server(&address) {
                Ok(address) => self.servers.push(address),
                Err(mistake) => self.unhonoured.refuse_with(body.error(key, mistake)),
            }
        }
        Ok(())
    }

    fn read_capacity(&mut self, body: &mut Body) -> Result<(), Diagnostics> {
        let node::Config { overrides, reserved, dynamic_ports, .. } = &mut self.node;
        merge(&mut overrides.cpu_mhz, body.integer::<u64>("cpu_total_compute")?);
        merge(&mut overrides.memory_mb, body.integer::<u64>("memory_total_mb")?);
        merge(&mut overrides.disk_mb, body.integer::<u64>("disk_total_mb")?);
        set(&mut overrides.reservable_cores, parsed(body, "reservable_cores", value::numbers)?);

        let (mut lowest, mut highest) = dynamic_ports.clone().into_inner();
        merge(&mut lowest, body.integer::<u16>("min_dynamic_port")?);
        merge(&mut highest, body.integer::<u16>("max_dynamic_port")?);
        *dynamic_ports = lowest..=highest;

        let Some(mut block) = body.block("reserved")? else { return Ok(()) };
        merge(&mut reserved.cpu_mhz, block.integer::<u64>("cpu")?);
        merge(&mut reserved.memory_mb, block.integer::<u64>("memory")?);
        merge(&mut reserved.disk_mb, block.integer::<u64>("disk")?);
        set(&mut reserved.cores, parsed(&mut block, "cores", value::numbers)?);
        set(&mut reserved.ports, parsed(&mut block, "reserved_ports", value::numbers)?);
        block.finish()
    }

    fn read_options(&mut self, mut options: Body) -> Result<(), Diagnostic> {
        set(&mut self.drivers.enable_raw_exec, options.bool("driver.raw_exec.enable")?);
        let denied_users = &mut self.node.drivers.denied_users;
        // Nomad still reads the older names, and dropping one would lift a restriction.
        for (keys, setting) in [
            (["driver.whitelist", "driver.allowlist"], &mut self.drivers.allowed),
            (["driver.blacklist", "driver.denylist"], &mut self.drivers.denied),
            (["env.blacklist", "env.denylist"], &mut self.node.env_denylist),
            (["user.blacklist", "user.denylist"], &mut denied_users.names),
        ] {
            for key in keys {
                if let Some(list) = options.string(key)? {
                    *setting = value::items(&list).map(str::to_owned).collect();
                }
            }
        }
        if let Some(list) = options.string("user.checked_drivers")? {
            denied_users.drivers = value::items(&list).map(str::to_owned).collect();
        }
        if denied_users.drivers.iter().any(|driver| driver == RAW_EXEC) {
            let refusal = options.error("user.checked_drivers", UNPROTECTED);
            self.unhonoured.refuse_with(refusal.with_help("raw_exec has denied_host_uids"));
        }
        // Nomad takes any key here.
        self.unhonoured.ignore_rest(&options, NO_MEANING);
        Ok(())
    }

    pub fn read_plugin(&mut self, name: &str, body: Body) -> Result<(), Diagnostics> {
        drivers::read_plugin(name, body, &mut self.node, &mut self.unhonoured)
    }
}
