//! Which volumes a seat would get on a node, or why it cannot have them there.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    AllocId, Allocation, Claim, Group, Index, JobKey, Owner, PluginFacts, PluginId, PluginInstance,
    Slot, Volume, VolumeGrant, VolumeId, VolumeKey, VolumeLabel, VolumeRequest, VolumeSource,
};

use crate::{Host, Position, Seat, Snapshot, Stock, Use, writes_to};

/// Nomad's words.
const NO_HOST_VOLUME: &str = "missing compatible host volumes";

/// The seats of a group that ask for one volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Askers {
    All,
    Instance(u32),
    /// It is this instance's pool volume, or would be.
    Owner(u32),
}

/// Who in the group asks for the CSI volume with this id.
pub fn askers(job: &JobKey, group: &Group, volume: &VolumeId) -> impl Iterator<Item = Askers> {
    group.volumes.iter().filter_map(move |request| match &request.source {
        VolumeSource::Csi { id, per_alloc: false } => (id == volume).then_some(Askers::All),
        VolumeSource::Csi { id, per_alloc: true } => {
            let index = volume.strip_prefix(id.as_str())?.strip_prefix('[')?.strip_suffix(']')?;
            index.parse().ok().map(Askers::Instance)
        }
        VolumeSource::Pool { .. } => {
            let index = volume.strip_prefix(&VolumeId::stem(job, &group.name, &request.label))?;
            index.parse().ok().map(Askers::Owner)
        }
        VolumeSource::Host { .. } => None,
    })
}

/// The id, name or profile that an instance asks for.
pub fn source_name(source: &VolumeSource, index: u32) -> String {
    let (name, per_alloc) = match source {
        VolumeSource::Csi { id, per_alloc } => (id.as_str(), per_alloc),
        VolumeSource::Host { name, per_alloc, .. } => (name.as_str(), per_alloc),
        VolumeSource::Pool { profile, .. } => (profile.as_str(), &false),
    };
    if *per_alloc { format!("{name}[{index}]") } else { name.to_owned() }
}

impl Snapshot<'_> {
    /// Whether its volumes or its version set the seat apart, so that where its siblings fit says
    /// nothing of it.
    pub fn is_particular(&self, seat: &Seat) -> bool {
        let group = self.job.and_then(|job| job.spec.group(&seat.group));
        let requests = group.map_or(&[][..], |group| &group.volumes);
        let is_its_own = |request: &VolumeRequest| match request.source {
            VolumeSource::Csi { per_alloc, .. } => per_alloc,
            VolumeSource::Host { per_alloc, sticky, .. } => per_alloc || sticky,
            VolumeSource::Pool { .. } => self.job.is_some_and(|job| {
                let owner = Owner { slot: seat.slot(&job.spec.key), label: request.label.clone() };
                let key = owner.volume_key();
                self.depot.stock(&key).is_some() || self.depot.strays(&key).next().is_some()
            }),
        };
        // Its predecessor's claims bar only the others.
        let inherits = || !requests.is_empty() && !self.roster.homes(seat).is_empty();
        match seat.position {
            Position::Instance(_) => {
                requests.iter().any(is_its_own)
                    || inherits()
                    || self.tether(seat).is_some()
                    || self.held_version(seat).is_some()
            }
            Position::Canary(_) => true,
            Position::Node(_) => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Found {
    pub grants: BTreeMap<VolumeLabel, VolumeGrant>,
    /// The pool volumes that have yet to be made, each with its plugin.
    pub draws: BTreeMap<VolumeLabel, PluginId>,
}

/// A cause for the placement's metrics.
pub(crate) enum Lack {
    Unsuitable(String),
    Room(String),
}

impl From<String> for Lack {
    fn from(cause: String) -> Self {
        Self::Unsuitable(cause)
    }
}

/// One seat's search for its volumes.
pub(crate) struct Seeker<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub group: &'a Group,
    pub slot: &'a Slot,
    pub lineage: Index,
    /// The job runs on every node, so its allocations on other nodes are in other seats.
    pub is_bound: bool,
}

impl<'a> Seeker<'a> {
    pub fn find(&self, host: &Host) -> Result<Found, Lack> {
        let (mut grants, mut missing) = (BTreeMap::new(), Vec::new());
        let mut taken: Vec<(&Volume, Use)> = Vec::new();
        for request in &self.group.volumes {
            let name = source_name(&request.source, self.slot.index);
            let stock = match request.source {
                VolumeSource::Csi { .. } => Some(self.csi_volume(&name, host, &taken)?),
                VolumeSource::Pool { .. } => {
                    let owner = Owner { slot: self.slot.clone(), label: request.label.clone() };
                    let key = owner.volume_key();
                    if !self.has_pool_volume(&key, &name)? {
                        missing.push(request);
                        grants.insert(request.label.clone(), VolumeGrant::Claimed(key));
                        continue;
                    }
                    Some(self.csi_volume(&key.id, host, &taken)?)
                }
                VolumeSource::Host { sticky, .. } => {
                    self.host_volume(request, &name, sticky, host)?
                }
            };
            let Some(stock) = stock else {
                grants.insert(request.label.clone(), VolumeGrant::Configured(name));
                continue;
            };
            let wanted = self.check_claim(stock, request, host)?;
            let spec = &stock.volume.spec;
            let clashes = |(other, used): &(&Volume, Use)| {
                other.spec.key == spec.key && wanted.conflicts_with(*used, &spec.kind)
            };
            if taken.iter().any(clashes) {
                return Err(format!("the group asks twice for {}", title(&stock.volume)).into());
            }
            taken.push((&stock.volume, wanted));
            grants.insert(request.label.clone(), VolumeGrant::Claimed(spec.key.clone()));
        }
        let others = || taken.iter().map(|(volume, _)| *volume);
        let draws = self.draw(&missing, host, |it| self.attachments_with(it, host, others()))?;
        Ok(Found { grants, draws })
    }

    /// One that was imported under its id and its profile counts, too.
    fn has_pool_volume(&self, key: &VolumeKey, profile: &str) -> Result<bool, String> {
        let (depot, id) = (self.snapshot.depot, &key.id);
        match depot.stock(key).map(|stock| stock.volume.profile()) {
            Some(Some(actual)) if actual.as_str() == profile => Ok(true),
            Some(_) => Err(format!("volume {id} exists, and is not of profile {profile:?}")),
            None => depot.strays(key).next().map_or(Ok(false), |(node, _)| {
                Err(format!("volume {id} is in use by a stray on node {}", node.short()))
            }),
        }
    }

    /// The instance's facts, if it can take on a volume.
    pub(crate) fn serving<'h>(
        &self,
        plugin: &PluginId,
        instance: Option<&'h PluginInstance>,
    ) -> Result<&'h PluginFacts, String> {
        let instance = instance.ok_or_else(|| format!("CSI plugin {plugin} is missing"))?;
        let facts = instance.facts_if_healthy();
        let facts = facts.ok_or_else(|| format!("CSI plugin {plugin} is unhealthy"))?;
        // It stops after its last user, which would never come if it kept getting new ones.
        let runner = instance.alloc.and_then(|id| self.snapshot.allocations.get(&id));
        if runner.is_some_and(|alloc| alloc.stop.is_some()) {
            return Err(format!("CSI plugin {plugin} is stopping"));
        }
        Ok(facts)
    }

    fn csi_volume(
        &self,
        id: &str,
        host: &Host,
        taken: &[(&Volume, Use)],
    ) -> Result<&'a Stock, String> {
        let key = VolumeKey { namespace: self.slot.job.namespace.clone(), id: id.into() };
        let stock = self.snapshot.depot.stock(&key).filter(|stock| stock.volume.host().is_none());
        let stock = stock.ok_or_else(|| format!("missing CSI Volume {id}"))?;
        if let Some(home) = stock.volume.confined_to().filter(|home| *home != host.id()) {
            return Err(format!("CSI volume {id} is on node {}", home.short()));
        }
        let plugin = &stock.volume.spec.plugin;
        let instance = host.node.plugins.get(plugin).and_then(|plugin| plugin.node.as_ref());
        let facts = self.serving(plugin, instance)?;
        if stock.volume.backing.as_ref().is_some_and(|it| !it.is_reachable_from(&facts.topology)) {
            return Err(format!("CSI volume {id} is outside the node's topology"));
        }
        let others = taken.iter().map(|(volume, _)| *volume);
        if facts.max_volumes > 0
            && stock.attachment(host.id()).is_none()
            && self.attachments_with(plugin, host, others.chain([&*stock.volume]))
                > facts.max_volumes
        {
            return Err(format!("CSI plugin {plugin} has the maximum number of volumes"));
        }
        Ok(stock)
    }

    /// How many volumes of the plugin the node would have with these.
    fn attachments_with<'v>(
        &self,
        plugin: &PluginId,
        host: &Host,
        volumes: impl Iterator<Item = &'v Volume>,
    ) -> u64 {
        let depot = self.snapshot.depot;
        let keys = volumes.filter(|it| it.spec.plugin == *plugin).map(|it| &it.spec.key);
        let is_attached = |key| depot.stock(key).and_then(|it| it.attachment(host.id())).is_some();
        let new: BTreeSet<_> = keys.filter(|key| !is_attached(key)).collect();
        (depot.attachment_count(plugin, host.id()) + new.len()) as u64
    }

    /// `None` for one of the node's configuration.
    fn host_volume(
        &self,
        request: &VolumeRequest,
        name: &str,
        sticky: bool,
        host: &Host,
    ) -> Result<Option<&'a Stock>, String> {
        let depot = self.snapshot.depot;
        let dynamic = depot.host_volume(host.id(), name);
        let dynamic = dynamic.filter(|it| it.volume.spec.key.namespace == self.slot.job.namespace);
        if sticky && !self.is_bound {
            self.check_pins(request, name, dynamic, host)?;
        }
        if dynamic.is_some() {
            return Ok(dynamic);
        }
        match host.node.info.host_volumes.get(name) {
            None => Err(format!("{NO_HOST_VOLUME}: no {name}")),
            Some(it) if it.read_only && writes_to(self.group, request) => {
                Err(format!("{NO_HOST_VOLUME}: {name} is read-only"))
            }
            Some(_) => Ok(None),
        }
    }

    fn check_pins(
        &self,
        request: &VolumeRequest,
        name: &str,
        found: Option<&Stock>,
        host: &Host,
    ) -> Result<(), String> {
        let (depot, spec) = (self.snapshot.depot, found.map(|stock| &stock.volume.spec));
        if let Some(kept) = depot.pin(self.slot, name) {
            let is_here = spec.is_some_and(|spec| spec.key == *kept);
            let elsewhere =
                || format!("sticky host volume {name} ({}) is on another node", kept.id);
            return if is_here { Ok(()) } else { Err(elsewhere()) };
        }
        // A sibling that is away for a moment must still be able to come back to its own.
        let wanted = Use::new(request.capability, request.read_only, host.id());
        let exclusive = spec.filter(|spec| wanted.conflicts_with(wanted, &spec.kind));
        let mut keepers = exclusive.into_iter().flat_map(|spec| depot.pins(&spec.key));
        match keepers
            .find(|(slot, _)| (&slot.job, &slot.group) == (&self.slot.job, &self.slot.group))
        {
            Some((sibling, _)) => Err(format!("host volume {name} is kept for {sibling}")),
            None => Ok(()),
        }
    }

    fn check_claim(
        &self,
        stock: &Stock,
        request: &VolumeRequest,
        host: &Host,
    ) -> Result<Use, String> {
        let (volume, is_own) = (&*stock.volume, request.of_pool().is_some());
        let capability = request.capability_of(volume);
        let refuse = |why: &str| Err(format!("{} {why}", title(volume)));
        if volume.is_being_deleted {
            return refuse("is being removed");
        } else if !(volume.is_ready() || (is_own && volume.backing.is_none())) {
            return refuse("is not ready yet");
        } else if !volume.spec.capabilities.contains(&capability) {
            let (access, attachment) = (capability.access.name(), capability.attachment.name());
            return refuse(&format!("has no capability {access} with {attachment}"));
        }
        let wanted = Use::new(capability, request.read_only, host.id());
        let holder = |alloc: AllocId| format!("is claimed by allocation {}", alloc.short());
        if let Some(claim) = stock.conflicting_claims(wanted).find(|it| !self.gives_way(it, host)) {
            let down = format!(" on node {}, which is down", claim.node.short());
            let down = if self.is_on_ready_node(claim) { "" } else { &down };
            return refuse(&format!("{} ({}){down}", holder(claim.id.alloc), claim.slot));
        }
        if let Some((node, stray)) = self.snapshot.depot.conflicting_stray(volume, wanted) {
            let (stray, node) = (holder(stray), node.short());
            return refuse(&format!("{stray}, a stray on node {node} (see `tentpeg node rejoin`)"));
        }
        if let Some(held) = self.kept_from(volume, wanted, host) {
            let (id, slot) = (held.id.short(), &held.slot);
            return refuse(&format!("is kept for allocation {id} ({slot}), which is on hold"));
        }
        Ok(wanted)
    }

    /// An allocation on hold that could not have the volume back if it were used like this.
    fn kept_from(&self, volume: &Volume, wanted: Use, host: &Host) -> Option<&'a Allocation> {
        let Snapshot { depot, allocations, versions, .. } = *self.snapshot;
        let is_shut_out = |held: &&Allocation| {
            let is_own = held.slot == *self.slot && (!self.is_bound || held.node == host.id());
            let group =
                versions.version(held.job_index).and_then(|it| it.spec.group(&held.slot.group));
            let labels = held.grant.claims().filter(|(_, key)| **key == volume.spec.key);
            let mut requests = labels.filter_map(|(label, _)| group?.volume(label));
            !is_own
                && requests.any(|request| {
                    let own = Use::new(request.capability_of(volume), request.read_only, held.node);
                    wanted.conflicts_with(own, &volume.spec.kind)
                })
        };
        let held = depot.kept.get(&volume.spec.key).filter_map(|id| allocations.get(id));
        held.map(|alloc| &**alloc).find(is_shut_out)
    }

    /// Whether the claim will be released with no more said, so that a new one can wait for it.
    fn gives_way(&self, claim: &Claim, host: &Host) -> bool {
        let holder = self.snapshot.allocations.get(&claim.id.alloc);
        let is_own = claim.slot == *self.slot
            && (!self.is_bound || claim.node == host.id())
            && holder.is_none_or(|alloc| alloc.grant.lineage == self.lineage);
        self.is_on_ready_node(claim) && (is_own || holder.is_none_or(|alloc| !alloc.is_wanted()))
    }

    fn is_on_ready_node(&self, claim: &Claim) -> bool {
        self.snapshot.fleet.host(claim.node).is_some_and(Host::is_ready)
    }
}

fn title(volume: &Volume) -> String {
    match volume.host() {
        Some(_) => format!("host volume {}", volume.spec.name),
        None => format!("CSI volume {}", volume.spec.key.id),
    }
}
