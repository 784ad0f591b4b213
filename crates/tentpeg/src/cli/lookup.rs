//! Finding the one job, allocation, node, volume or other thing that a prefix names.
//!
//! What is in a namespace comes with a client in that namespace.

use anyhow::{Context, Result, bail, ensure};
use api::client::{Client, Route, routes};
use api::{
    CsiPluginListStub, CsiVolumeListStub, HostVolumeStub, JobListStub, Namespace, NodeListStub,
    NodePool, StorageOperation,
};
use model::NodeId;
use serde::de::DeserializeOwned;

use super::format::{self, Detail, row};
use super::tables;

/// The jobs that a command chooses among.
#[derive(Clone, Copy)]
pub struct JobSort {
    pub name: &'static str,
    pub holds: fn(&JobListStub) -> bool,
}

impl JobSort {
    pub const ANY: Self = Self { name: "job", holds: |_| true };

    fn find(self, client: &Client, prefix: &str) -> Result<(JobListStub, Client)> {
        // A whole ID is listed first in its namespace, ahead of a launcher's many children.
        let mut jobs = by_name(client, routes::jobs().with("per_page", 1), prefix)?;
        let is_whole = jobs.iter().all(|job| job.id == prefix && (self.holds)(job));
        if !is_whole || client.namespace() == Some("*") {
            jobs = by_name(client, routes::jobs(), prefix)?;
            jobs.retain(self.holds);
        }
        let job = only(self.name, prefix, jobs, |job| &job.id, |jobs| tables::jobs(jobs, true))?;
        let client = client.in_namespace(&job.namespace);
        Ok((job, client))
    }
}

pub fn job(client: &Client, prefix: &str) -> Result<(JobListStub, Client)> {
    JobSort::ANY.find(client, prefix)
}

/// A token that may not list jobs can give a whole ID.
pub fn job_id(client: &Client, prefix: &str, sort: JobSort) -> Result<(String, Client)> {
    match sort.find(client, prefix) {
        Err(error) if error.downcast_ref().is_some_and(api::client::Error::is_denied) => {
            Ok((prefix.to_owned(), client.clone()))
        }
        found => found.map(|(job, client)| (job.id, client)),
    }
}

pub fn allocation_id(client: &Client, prefix: &str) -> Result<(String, Client)> {
    let found = by_uuid(client, routes::allocations().with("task_states", false), prefix)?;
    let list = |found: &[_]| tables::allocations(found, Detail::FULL);
    let allocation = only("allocation", prefix, found, |allocation| &allocation.id, list)?;
    Ok((allocation.id, client.in_namespace(&allocation.namespace)))
}

pub fn evaluation_id(client: &Client, prefix: &str) -> Result<(String, Client)> {
    let found = by_uuid(client, routes::evaluations(), prefix)?;
    let list = |found: &[_]| tables::evaluations(found, Detail::FULL);
    let evaluation = only("evaluation", prefix, found, |evaluation| &evaluation.id, list)?;
    Ok((evaluation.id, client.in_namespace(&evaluation.namespace)))
}

pub fn deployment(client: &Client, prefix: &str) -> Result<(api::Deployment, Client)> {
    let found = by_uuid(client, routes::deployments(), prefix)?;
    let list = |found: &[_]| tables::deployments(found, Detail::FULL);
    let deployment = only("deployment", prefix, found, |deployment| &deployment.id, list)?;
    let client = client.in_namespace(&deployment.namespace);
    Ok((deployment, client))
}

pub fn node(client: &Client, prefix: &str) -> Result<NodeListStub> {
    let found = by_uuid(client, routes::nodes(), prefix)?;
    let list = |found: &[_]| tables::nodes(found, Detail::FULL);
    only("node", prefix, found, |node| &node.id, list)
}

/// A whole ID needs no look-up.
pub fn node_id(client: &Client, prefix: &str) -> Result<String> {
    match prefix.parse::<NodeId>() {
        Ok(whole) => Ok(whole.to_string()),
        Err(_) => Ok(node(client, prefix)?.id),
    }
}

/// The id of the agent's own node, if it has one. This needs no server.
pub fn own_node(client: &Client) -> Result<Option<String>> {
    let mut stats = client.get(&routes::agent_self())?.stats;
    Ok(stats.get_mut("client").and_then(|client| client.remove("node_id")))
}

/// As [`own_node`], for a command that needs one.
pub fn required_own_node(client: &Client) -> Result<String> {
    own_node(client)?.context("this agent is a server only, and has no node")
}

pub fn namespace(client: &Client, prefix: &str) -> Result<Namespace> {
    let found = by_name(client, routes::namespaces(), prefix)?;
    only("namespace", prefix, found, |namespace| &namespace.name, tables::namespaces)
}

pub fn node_pool(client: &Client, prefix: &str) -> Result<NodePool> {
    let found = by_name(client, routes::node_pools(), prefix)?;
    only("node pool", prefix, found, |pool| &pool.name, tables::node_pools)
}

pub fn csi_volume(client: &Client, prefix: &str) -> Result<(CsiVolumeListStub, Client)> {
    let found = by_name(client, routes::csi_volumes(), prefix)?;
    let volume = only("volume", prefix, found, |volume| &volume.id, tables::csi_volumes)?;
    let client = client.in_namespace(&volume.namespace);
    Ok((volume, client))
}

pub fn host_volume_id(client: &Client, prefix: &str) -> Result<(String, Client)> {
    let list = |found: &[_]| tables::host_volumes(found, Detail::FULL);
    let volume = only("host volume", prefix, host_volumes(client, prefix)?, |it| &it.id, list)?;
    Ok((volume.id, client.in_namespace(&volume.namespace)))
}

/// A prefix of one character is no mistake here, as it may be meant for a CSI volume.
pub fn host_volumes(client: &Client, prefix: &str) -> Result<Vec<HostVolumeStub>> {
    ensure!(!prefix.is_empty(), "the name or ID is empty");
    let Some(bytes) = whole_bytes(prefix) else { return Ok(Vec::new()) };
    let mut found = client.get(&routes::host_volumes().with("prefix", bytes))?;
    found.retain(|volume| volume.id.starts_with(prefix));
    Ok(found)
}

pub fn plugin(client: &Client, prefix: &str) -> Result<CsiPluginListStub> {
    let found = by_name(client, routes::plugins(), prefix)?;
    only("plugin", prefix, found, |plugin| &plugin.id, tables::plugins)
}

pub fn storage_operation(client: &Client, prefix: &str) -> Result<StorageOperation> {
    let found = by_uuid(client, routes::storage_operations(), prefix)?;
    let list = |found: &[_]| tables::storage_operations(found, Detail::FULL);
    only("operation", prefix, found, |operation| &operation.id, list)
}

/// The one of some `(kind, id)`s that a prefix names. The first wins a tie of exact names.
pub fn one_of<'a>(
    kinds: &str,
    prefix: &str,
    mut found: Vec<(&'a str, &'a str)>,
) -> Result<(&'a str, &'a str)> {
    found.retain(|(_, id)| id.starts_with(prefix));
    match (found.iter().find(|(_, id)| *id == prefix), &found[..]) {
        (Some(&one), _) | (None, &[one]) => Ok(one),
        (None, []) => bail!("No {kinds} with prefix or ID {prefix:?} found"),
        (None, _) => {
            let list = format::table("ID|Kind", found.iter().map(|(kind, id)| row![id, kind]));
            bail!("Prefix {prefix:?} matched multiple objects\n\n{list}")
        }
    }
}

pub fn by_name<T: DeserializeOwned>(
    client: &Client,
    list: Route<Vec<T>>,
    prefix: &str,
) -> Result<Vec<T>> {
    // An unset variable in a script must not match whatever happens to be there.
    ensure!(!prefix.is_empty(), "the name or ID is empty");
    Ok(client.get(&list.with("prefix", prefix))?)
}

fn by_uuid<T: DeserializeOwned>(
    client: &Client,
    list: Route<Vec<T>>,
    prefix: &str,
) -> Result<Vec<T>> {
    ensure!(prefix.len() >= 2, "an ID must have at least two characters");
    match whole_bytes(prefix) {
        Some(prefix) => by_name(client, list, prefix),
        None => Ok(Vec::new()),
    }
}

/// The API takes a UUID's prefix only in whole bytes. `None` if no UUID can start with this.
fn whole_bytes(prefix: &str) -> Option<&str> {
    let is_uuid = prefix.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let odd_digit = prefix.bytes().filter(u8::is_ascii_hexdigit).count() % 2;
    is_uuid.then(|| &prefix[..prefix.len() - odd_digit])
}

/// An exact match wins over longer names.
pub fn only<T>(
    kind: &str,
    prefix: &str,
    mut found: Vec<T>,
    id: impl Fn(&T) -> &String,
    list: impl Fn(&[T]) -> String,
) -> Result<T> {
    let exact = found.iter().any(|item| id(item) == prefix);
    found.retain(|item| if exact { id(item) == prefix } else { id(item).starts_with(prefix) });
    match found.len() {
        0 => bail!("No {kind}(s) with prefix or ID {prefix:?} found"),
        1 => Ok(found.remove(0)),
        _ => bail!("Prefix {prefix:?} matched multiple {kind}s\n\n{}", list(&found)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(prefix: &str) -> Result<String> {
        let names = ["web", "webhook", "worker"].map(str::to_owned).to_vec();
        only("job", prefix, names, |name| name, |names| names.join(","))
    }

    #[test]
    fn a_prefix_must_name_one_thing() {
        assert_eq!(find("web").unwrap(), "web");
        assert_eq!(find("wo").unwrap(), "worker");
        assert!(find("we").unwrap_err().to_string().ends_with("multiple jobs\n\nweb,webhook"));
        assert!(find("x").unwrap_err().to_string().starts_with("No job(s)"));
    }

    #[test]
    fn a_uuid_prefix_is_cut_to_whole_bytes() {
        let cut = ["abc", "abcd", "01234567-8", "wé"].map(whole_bytes);
        assert_eq!(cut, [Some("ab"), Some("abcd"), Some("01234567-"), None]);
    }
}
