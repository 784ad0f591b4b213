//! The agent's flags. They win over every configuration file.

use std::net::IpAddr;
use std::path::PathBuf;

use model::PoolName;
use tracing::level_filters::LevelFilter;

use super::config::value;
use crate::cli::flags::assignment;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) options: DevOptions,
    /// Run a throwaway server and node, with raw_exec on; stopping it stops its tasks
    #[arg(long)]
    pub(super) dev: bool,
    /// Run a server
    #[arg(long)]
    pub(super) server: bool,
    /// Run a node, which runs tasks
    #[arg(long)]
    pub(super) client: bool,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "IP", value_parser = value::ip_address)]
    pub(super) bind: Option<IpAddr>,
    /// The agent's name [default: the host's]
    #[arg(long, value_name = "NAME")]
    pub(super) node: Option<String>,
    /// The agent's datacenter [default: dc1]
    #[arg(long, value_name = "NAME", value_parser = value::datacenter)]
    pub(super) dc: Option<String>,
    /// The agent's region [default: global]
    #[arg(long, value_name = "NAME")]
    pub(super) region: Option<String>,
    /// The servers that a node dials, separated by commas
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = value::server)]
    pub(super) servers: Vec<String>,
    /// The node's class
    #[arg(long, value_name = "NAME")]
    pub(super) node_class: Option<String>,
    /// The node's pool [default: default]
    #[arg(long, value_name = "NAME", value_parser = value::pool)]
    pub(super) node_pool: Option<PoolName>,
    /// A piece of the node's metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(super) meta: Vec<(String, String)>,
    /// The interface whose address tasks' ports are on [default: that of the default route]
    #[arg(long, value_name = "NAME", value_parser = value::interface)]
    pub(super) network_interface: Option<String>,
    /// Log in JSON
    #[arg(long)]
    pub(super) log_json: bool,
    /// How many servers the cluster has, which must be 1 unless its store is etcd
    #[arg(long, value_name = "COUNT")]
    pub(super) bootstrap_expect: Option<u32>,
    /// What to do with the tasks that an earlier agent left
    #[arg(long, value_name = "MODE", value_enum, default_value_t)]
    pub(super) recover: Recover,
}

impl Args {
    /// No flag but `-config`.
    pub(super) fn reading(config: Vec<PathBuf>) -> Self {
        Self { options: DevOptions { config, ..DevOptions::default() }, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Recover {
    /// Carry on with them
    #[default]
    Reconnect,
    /// Stop them all, release what they hold, and exit; this needs no server
    Cleanup,
    /// Stop them in order for a host that is going down, and exit; the next agent starts them again
    Shutdown,
}

/// The flags that `tentpeg dev` shares with `tentpeg agent`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct DevOptions {
    /// An agent configuration file, or a directory of .hcl and .json files; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(super) config: Vec<PathBuf>,
    /// Where to keep state. The default disk's volumes go beside it, in PATH-volumes
    #[arg(long, value_name = "PATH")]
    pub(super) data_dir: Option<PathBuf>,
    /// What the agent logs: trace, debug, info, warn, error or off
    #[arg(long, value_name = "LEVEL", value_parser = value::log_level)]
    pub(super) log_level: Option<LevelFilter>,
}
