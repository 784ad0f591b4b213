//! When each allocation may leave a draining node, and what a drain waits for.

use model::{
    Allocation, Drain, JobKind, Node, NodeId, NodeStatus, Stop, Volume, VolumeGrant, VolumeKey,
    VolumeRequest, VolumeSource,
};
use scheduler::{LocalVolume, local_volumes, source_name};

use super::State;

/// How an allocation leaves a draining node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// As its `migrate` block allows.
    Service,
    /// When it finishes, or else at the deadline.
    Batch,
    /// After those.
    System,
    /// Last, whatever its job's type, and only once the node's volumes are released.
    Plugin,
}

impl State {
    pub(crate) fn departure(&self, alloc: &Allocation) -> Departure {
        match self.kind_of(alloc) {
            _ if self.runs_plugin(alloc) => Departure::Plugin,
            JobKind::Service => Departure::Service,
            JobKind::Batch | JobKind::Sysbatch => Departure::Batch,
            JobKind::System => Departure::System,
        }
    }

    pub(crate) fn kind_of(&self, alloc: &Allocation) -> JobKind {
        self.version(alloc.job_index).map_or(JobKind::Service, |job| job.spec.kind)
    }

    /// Whether the drain leaves it running: a system job, or a plugin that one of those may need.
    pub(crate) fn outstays(&self, drain: &Drain, alloc: &Allocation) -> bool {
        let tasks = self.group_of(alloc).into_iter().flat_map(|group| &group.tasks);
        let serves_one = tasks.filter_map(|task| task.plugin.as_ref()).any(|plugin| {
            let stocks = self.depot().attached_by(&plugin.id, alloc.node);
            let claims = stocks.flat_map(|stock| stock.claims_on(alloc.node));
            let mut users = claims.filter_map(|claim| self.allocation(claim.id.alloc));
            users.any(|user| user.is_wanted() && self.kind_of(user) == JobKind::System)
        });
        drain.spec.ignore_system_jobs
            && alloc.is_wanted()
            && (self.kind_of(alloc) == JobKind::System || serves_one)
    }

    /// Whether nothing of it can be running. A silent node's word is never assumed.
    pub(crate) fn has_left(alloc: &Allocation) -> bool {
        !alloc.holds_resources() || alloc.stop.is_some_and(Stop::is_forfeit)
    }

    /// A volume of the allocation whose data no other node can have, in words for people.
    pub(crate) fn immovable_volume(&self, alloc: &Allocation) -> Option<String> {
        let group = self.group_of(alloc)?;
        let stays = |request: &VolumeRequest| match (
            &request.source,
            alloc.grant.volumes.get(&request.label)?,
        ) {
            (VolumeSource::Host { sticky, .. }, _) => {
                let name = source_name(&request.source, alloc.slot.index);
                sticky.then(|| LocalVolume::Host(name).to_string())
            }
            (_, VolumeGrant::Claimed(key)) => {
                let can_move = self.can_leave(self.volume(key)?, alloc.node);
                (!can_move).then(|| format!("volume {:?}", key.id))
            }
            (_, VolumeGrant::Configured(_)) => None,
        };
        let written = local_volumes(group, alloc.slot.index, self.node(alloc.node)?).next();
        written.map(|volume| volume.to_string()).or_else(|| group.volumes.iter().find_map(stays))
    }

    /// Whether another node that takes work has the volume's plugin, within its topology.
    fn can_leave(&self, volume: &Volume, home: NodeId) -> bool {
        let instances = self.plugin(&volume.spec.plugin).into_iter().flat_map(|it| it.nodes());
        let mut others = instances.filter(|it| it.node.info.id != home && takes_work(it.node));
        volume.confined_to().is_none()
            && others.any(|other| {
                let both = volume.backing.as_ref().zip(other.instance.facts.as_ref());
                both.is_some_and(|(backing, facts)| backing.is_reachable_from(&facts.topology))
            })
    }

    /// How many other instances of its group are down or on probation, anywhere and for any reason,
    /// and the group's `max_parallel`. `None` if its job no longer has the group.
    fn migration_load(&self, alloc: &Allocation) -> Option<(u32, u32)> {
        let slot = &alloc.slot;
        let job = self.job(&slot.job).map(|view| view.job).filter(|job| !job.stopped)?;
        let group = job.spec.group(&slot.group)?;
        let settled = self.maintenance.settled.get(&(slot.job.clone(), slot.group.clone()));
        let others = settled.saturating_sub(alloc.has_settled().into());
        Some((group.count.saturating_sub(1).saturating_sub(others), group.migrate.max_parallel))
    }

    /// One that has never started takes nothing down with it.
    pub(crate) fn may_migrate(&self, alloc: &Allocation) -> bool {
        self.migration_load(alloc)
            .is_some_and(|(down, most)| down < most || (most > 0 && !alloc.has_started()))
    }

    /// What the node has yet to let go of, apart from the volumes of allocations that are wanted.
    pub fn unreleased(&self, node: &Node, may_see: impl Fn(&VolumeKey) -> bool) -> Option<String> {
        let id = node.info.id;
        if self.is_unheard(id) {
            return Some(format!("waiting for {}", self.name_unheard(id)));
        }
        if let Some(stray) = node.stray_volumes.keys().next() {
            return Some(format!("waiting for {}", self.stray_release(id, *stray)));
        }
        self.depot().attached_to(id).find_map(|stock| {
            let is_wanted = |alloc| self.allocation(alloc).is_some_and(|it| it.is_wanted());
            let mut claims = stock.claims_on(id).peekable();
            let wait = match claims.peek() {
                None => self.attachment_wait(stock.attachment(id)?),
                Some(_) => self.claim_wait(claims.find(|claim| !is_wanted(claim.id.alloc))?),
            };
            let key = &stock.volume.spec.key;
            Some(match wait.filter(|_| may_see(key)) {
                Some(wait) => format!("volume {:?}: {wait}", key.id),
                None => "waiting for a volume to be released".into(),
            })
        })
    }

    /// What the drain of its node has to wait for, or do, on this allocation's account.
    pub(super) fn drain_wait(&self, alloc: &Allocation) -> Option<String> {
        let node = self.node(alloc.node).filter(|_| !Self::has_left(alloc))?;
        let drain = node.drain.as_ref().filter(|drain| !self.outstays(drain, alloc))?;
        if node.status == NodeStatus::Down {
            let fence = format!("tentpeg node fence {}", alloc.node.short());
            return Some(format!(
                "it may still be running, so the drain waits for its node to return or be fenced \
                 (`{fence}`)"
            ));
        }
        if alloc.stop.is_some() {
            let is_needed = self.needed_by(alloc).is_some();
            return is_needed.then(|| "its storage plugin stays for a volume that needs it".into());
        }
        let limit = match drain.force_at {
            Some(_) => "the deadline",
            None => "it is stopped or held, as the drain has no deadline",
        };
        Some(match (self.departure(alloc), self.immovable_volume(alloc)) {
            (Departure::Plugin, _) => {
                "it runs a storage plugin, and leaves last, once the node's volumes are released"
                    .into()
            }
            (Departure::System, _) => "it is of a system job, and leaves after the others".into(),
            (Departure::Batch, _) => format!("it runs until it finishes, or until {limit}"),
            (Departure::Service, Some(volume)) => {
                format!(
                    "it cannot move, as no other node can have {volume}, and runs until {limit}"
                )
            }
            (Departure::Service, None) => {
                let (down, most) = self.migration_load(alloc)?;
                format!(
                    "it waits for its turn to migrate: max_parallel is {most}, and other instances \
                     that are down or not yet healthy number {down}"
                )
            }
        })
    }
}

fn takes_work(node: &Node) -> bool {
    node.status == NodeStatus::Ready && !node.is_ineligible
}
