//! The model, as Nomad's clients expect to read it. Each function takes all that it shows.

mod acl;
mod allocation;
mod cluster;
mod config;
mod deployment;
mod evaluation;
mod event;
mod host;
mod identity;
mod insight;
mod job;
mod launcher;
mod maintenance;
mod network;
mod plugin;
mod profile;
mod rejoin;
mod scaling;
mod service;
pub(crate) mod template;
#[cfg(test)]
mod tests;
mod variable;
mod volume;
mod volume_request;
#[cfg(test)]
mod volume_tests;
mod why;

use std::collections::BTreeMap;

pub use acl::{acl_policy, acl_policy_stub, acl_role, acl_token, anonymous_acl_token};
pub use allocation::{allocated_resources, allocation, allocation_stub, bare_allocation};
pub use cluster::{namespace, node, node_pool, node_stub};
pub use deployment::deployment;
pub(crate) use deployment::update;
pub use evaluation::{evaluation, failures};
pub use event::task_event;
pub use host::{alloc_usage, file_info, host_stats};
pub(crate) use identity::identities;
pub use insight::{chain_link, node_start};
pub use job::{job, job_spec, job_stub, job_summary, submission};
pub use launcher::{next_launch, why_launcher};
pub use maintenance::scheduler_configuration;
pub use plugin::{plugin, plugin_stub, plugin_totals};
pub use profile::profile_set;
pub use rejoin::{unknown_allocs, why_unknown};
pub use scaling::{scaling_event, scaling_policies, version_tag};
pub use service::{check_results, service_registration};
pub use variable::{variable, variable_name, variable_stub};
pub use volume::*;
pub use why::{audit, why_allocation, why_job, why_node, why_on_node, why_volume};

use crate::Time;

pub fn time(at: model::Timestamp) -> Time {
    jiff::Timestamp::from_nanosecond(at.0.into()).ok()
}

/// An absent id is an empty string.
pub fn id(id: Option<impl ToString>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

fn by_name<'a, K: ToString + 'a, V: 'a, W>(
    map: impl IntoIterator<Item = (&'a K, &'a V)>,
    view: impl Fn(&V) -> W,
) -> BTreeMap<String, W> {
    map.into_iter().map(|(name, value)| (name.to_string(), view(value))).collect()
}

fn memory_max_mb(max: model::MemoryMax) -> i64 {
    match max {
        model::MemoryMax::AsReserved => 0,
        model::MemoryMax::Mb(mb) => mb.into(),
        model::MemoryMax::Unlimited => -1,
    }
}
