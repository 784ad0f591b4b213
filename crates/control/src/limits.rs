//! Bounds on the size of each stored object, which together keep every step within a batch.
//!
//! The largest ordinary step is a replacement: two allocations, each with a grant, a status and a
//! history of reschedules, the new one's claims, and an evaluation that has no failures yet.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use model::{
    AllocId, AllocStatus, Grant, GroupName, MemoryMax, NodePlugin, PlacementFailure, PluginId,
    Port, StrayVolumes, TaskGrant, VolumeGrant, VolumeKey,
};
use serde::Serialize;

use crate::Rejection;

/// Of a job or a submission. The rest of a batch is for the records that go with it.
pub const MAX_JOB_BYTES: usize = 1000 << 10;
/// Of an id or a name that is repeated in many records.
pub const MAX_NAME_BYTES: usize = 1024;
/// Of what a group's allocations are granted: some hundreds of tasks and ports.
pub const MAX_GRANT_BYTES: usize = 64 << 10;
/// Of a node's description of itself, or a namespace's or pool's.
pub const MAX_DESCRIPTION_BYTES: usize = 128 << 10;
/// Of an ACL policy: its text, and its rules with every capability spelled out.
pub const MAX_POLICY_BYTES: usize = 512 << 10;
/// Of the name of a token, and the description of a policy or a role.
pub const MAX_ACL_TEXT_BYTES: usize = 256;
/// Of a token's policies, a token's roles, and a role's policies.
pub const MAX_ACL_LINKS: usize = 256;
/// Of a drain's metadata, and of a hold's message.
pub const MAX_NOTE_BYTES: usize = 8 << 10;
/// Of a volume's spec, and of each thing that its plugin says of it.
pub const MAX_VOLUME_BYTES: usize = 64 << 10;
/// Of an allocation's claims, with their attachments and pins.
pub const MAX_CLAIMS_BYTES: usize = 128 << 10;
/// Of the snapshots and expansions of one volume. All end in one step if the volume goes.
pub const MAX_PENDING_OPERATIONS: usize = 16;
/// Of the set of storage profiles, which is one record so that it changes all at once.
pub const MAX_PROFILES_BYTES: usize = 256 << 10;
/// The meaning of each is kept for ever.
pub const MAX_KNOWN_PROFILES: usize = 4096;
/// Of a provider's pre-existing volumes: about a thousand.
pub const MAX_LISTING_BYTES: usize = 192 << 10;
/// Of one provider.
pub const MAX_RESERVATIONS: usize = 128;
/// Of the allocations that a node of another cluster is shown with.
pub const MAX_FOREIGN_WORK: usize = 4096;
/// A provider's record can have two for each profile.
const MAX_POOL_MESSAGE_BYTES: usize = 256;
const MAX_PLUGINS_BYTES: usize = 96 << 10;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_FOLDED_VOLUMES_BYTES: usize = 32 << 10;
const MAX_STRAY_VOLUMES_BYTES: usize = 96 << 10;
const MAX_STATUS_BYTES: usize = 128 << 10;
const MAX_FAILURES_BYTES: usize = 256 << 10;
/// Of the strays that are listed one by one: about two thousand.
const MAX_STRAYS_BYTES: usize = 300 << 10;
/// As many ports as take about as much again.
const MAX_FOLDED_PORTS: usize = 3000;

/// As it would be stored.
pub fn size(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

pub fn check(what: impl Into<String>, bytes: usize, limit: usize) -> Result<(), Rejection> {
    if bytes > limit {
        Err(Rejection::TooLarge { what: what.into(), bytes, limit })
    } else {
        Ok(())
    }
}

/// Sheds events, then all detail of tasks, and then services, until a status fits. Its phase always
/// gets through.
pub fn fit_status(mut status: Arc<AllocStatus>) -> Arc<AllocStatus> {
    if size(&status) > MAX_STATUS_BYTES {
        let status = Arc::make_mut(&mut status);
        status.tasks.values_mut().for_each(|task| task.events.clear());
        if size(status) > MAX_STATUS_BYTES {
            status.tasks.clear();
        }
        if size(status) > MAX_STATUS_BYTES {
            status.services.clear();
        }
    }
    status
}

/// Keeps the failures of as many groups as fit.
pub fn fit_failures(failures: &mut BTreeMap<GroupName, PlacementFailure>) {
    split_off_excess(failures, MAX_FAILURES_BYTES);
}

pub fn fit_plugins(plugins: &mut BTreeMap<PluginId, NodePlugin>) {
    split_off_excess(plugins, MAX_PLUGINS_BYTES);
}

pub fn fit_stray_volumes(volumes: &mut StrayVolumes) {
    split_off_excess(volumes, MAX_STRAY_VOLUMES_BYTES);
}

pub fn fit_message(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message
}

pub fn fit_pool_message(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MAX_POOL_MESSAGE_BYTES));
    message
}

/// Folds the strays that cannot be listed into one, so that they still count as used.
pub fn fit_strays(strays: &mut BTreeMap<AllocId, Arc<Grant>>) {
    let excess = split_off_excess(strays, MAX_STRAYS_BYTES);
    let Some(&id) = excess.keys().next() else { return };
    let grants = || excess.values();
    let sum = |amount: fn(&Grant) -> u64| {
        u32::try_from(grants().map(|grant| amount(grant)).sum::<u64>()).unwrap_or(u32::MAX)
    };
    // Linux supports no more processors than this.
    let cores = grants().flat_map(|grant| grant.cores()).filter(|core| *core < 8192).collect();
    let (cpu_mhz, memory_mb) = (sum(Grant::cpu_mhz), sum(Grant::memory_mb));
    let task = TaskGrant { cpu_mhz, cores, memory_mb, memory_max: MemoryMax::AsReserved };
    let mut seen = BTreeSet::new();
    let ports = grants()
        .flat_map(|grant| &grant.ports)
        .filter(|port| seen.insert((port.address, port.number)));
    let ports = ports.take(MAX_FOLDED_PORTS).map(|port| Port { label: String::new(), ..*port });
    let claimed: BTreeSet<_> = grants().flat_map(|grant| grant.claims()).map(|it| it.1).collect();
    let label = |(number, key): (usize, &VolumeKey)| {
        (number.to_string().into(), VolumeGrant::Claimed(key.clone()))
    };
    let mut volumes = claimed.into_iter().enumerate().map(label).collect();
    split_off_excess(&mut volumes, MAX_FOLDED_VOLUMES_BYTES);
    let folded = Grant {
        tasks: [("others".into(), task)].into(),
        disk_mb: sum(|grant| grant.disk_mb.into()),
        ports: ports.collect(),
        volumes,
        ..Grant::default()
    };
    strays.insert(id, Arc::new(folded));
}

fn split_off_excess<K, V>(map: &mut BTreeMap<K, V>, limit: usize) -> BTreeMap<K, V>
where
    K: Ord + Clone + Serialize,
    V: Serialize,
{
    let mut bytes = 0;
    let first_excess = map.iter().find(|entry| {
        bytes += size(entry);
        bytes > limit
    });
    let first_excess = first_excess.map(|(key, _)| key.clone());
    first_excess.map(|key| map.split_off(&key)).unwrap_or_default()
}
