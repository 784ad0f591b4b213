//! What the built-in plugin is told for the guard of a shared volume's mount.

use model::protocol::MountTerms;
use model::{PluginId, VolumeHandle};
use volume::guard::{CGROUP_KEY, LEASE_KEY};

use super::{Error, Storage};

impl Storage {
    /// The terms of a stage or a publish, once its mark is written. They name paths of this host, so
    /// whatever a volume's own context says under the same keys is dropped.
    pub(super) async fn with_guard_terms(
        &self,
        handle: &VolumeHandle,
        terms: &MountTerms,
    ) -> Result<MountTerms, Error> {
        let mut terms = terms.clone();
        terms.context.retain(|key, _| key != LEASE_KEY && key != CGROUP_KEY);
        let mut disks = self.local.iter().flat_map(|local| local.disks().values());
        if handle.plugin.as_str() != PluginId::LOCAL || !disks.any(|disk| disk.is_shared) {
            return Ok(terms);
        }
        let (leases, own) = (self.leases.clone(), handle.clone());
        let page = self.blocking(move || leases.for_mount(&own)).await?;
        terms.context.insert(LEASE_KEY.to_owned(), page.display().to_string());
        let cgroup = self.guards_cgroup.as_ref().and_then(|it| serde_json::to_string(it).ok());
        terms.context.extend(cgroup.map(|json| (CGROUP_KEY.to_owned(), json)));
        Ok(terms)
    }
}
