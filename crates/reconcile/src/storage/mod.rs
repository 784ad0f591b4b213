//! The node's volumes and plugins.
//!
//! A claim is learnt of from the server, from the ledger or from a mark on the host, and any one of
//! them is enough to release it. Allocations and volumes are planned apart: an allocation says what
//! it needs of its claims, and a volume says whether each is ready or released.

mod backoff;
mod claim;
mod drive;
mod errands;
mod holds;
mod named;
mod news;
mod plugins;
mod reads;
mod step;
mod tally;
#[cfg(test)]
mod tests;
mod volume;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

pub(crate) use claim::{Need, Presence, User};
use model::controller::Code;
use model::protocol::{Assignment, ClaimOrder, Permit};
use model::{
    AllocId, ClaimId, ClaimPhase, PluginId, PluginRole, TaskName, Uptime, VolumeHandle, VolumeLabel,
};
pub(crate) use named::mounts;
pub use named::{NamedClaim, Namer};
pub(crate) use plugins::Provider;
pub use reads::{ClaimView, VolumeView};
pub use step::{Endpoint, Level, Plugin, Tag, VolumeAction, VolumeSeen};
pub use wait::VolumeWait;

use self::claim::Claim;
use self::drive::Around;
use self::errands::Errands;
use self::holds::Holds;
use self::news::News;
use self::plugins::Plugins;
use self::volume::Volume;
use crate::journal::Journal;
use crate::ranking::Ranking;
use crate::{Debt, Step, StepResult};

#[derive(Debug, Default)]
pub(crate) struct Storage {
    volumes: BTreeMap<VolumeHandle, Volume>,
    /// Which volume each claim is on.
    claims: BTreeMap<ClaimId, VolumeHandle>,
    /// Those that the inventory found, until their marks have been read.
    unseen: BTreeSet<VolumeHandle>,
    /// The volumes to plan next.
    dirty: BTreeSet<VolumeHandle>,
    /// The allocations to plan next, since something about their claims has changed.
    pub touched: BTreeSet<AllocId>,
    wakes: Ranking<Uptime, VolumeHandle>,
    plugins: Plugins,
    errands: Errands,
    news: News,
    pub holds: Holds,
    /// The server has answered since the agent started.
    has_heard: bool,
}

impl Storage {
    pub fn new(debts: BTreeMap<ClaimId, Debt>) -> Self {
        let mut storage = Self::default();
        for (id, Debt { handle, tag }) in debts {
            let volume = storage.enter(&id, &handle, Claim { is_owed: true, ..Claim::new(tag) });
            volume.was_on_ledger = true;
            volume.suspect(&id);
        }
        storage
    }

    fn enter(&mut self, id: &ClaimId, handle: &VolumeHandle, claim: Claim) -> &mut Volume {
        self.claims.insert(id.clone(), handle.clone());
        self.touched.insert(id.alloc);
        self.dirty.insert(handle.clone());
        let volume = self.volumes.entry(handle.clone()).or_default();
        volume.claims.insert(id.clone(), claim);
        volume
    }

    fn change(&mut self, id: &ClaimId, change: impl FnOnce(&mut Claim)) {
        let Some(handle) = self.claims.get(id) else { return };
        if let Some(claim) = self.volumes.get_mut(handle).and_then(|it| it.claims.get_mut(id)) {
            change(claim);
            self.dirty.insert(handle.clone());
        }
    }

    pub fn take_inventory(&mut self, found: &BTreeSet<VolumeHandle>) {
        self.unseen.clone_from(found);
        for handle in found {
            self.volumes.entry(handle.clone()).or_default().is_unseen = true;
            self.dirty.insert(handle.clone());
        }
    }

    pub fn set_standing_plugins(&mut self, endpoints: BTreeSet<Endpoint>) {
        self.plugins.set_standing(endpoints);
    }

    pub fn set_providers(&mut self, alloc: AllocId, providers: Vec<Provider>, now: Uptime) {
        self.plugins.set_providers(alloc, providers, now);
    }

    pub fn obey(&mut self, assignment: &Assignment, journal: &mut Journal) {
        let is_whole = assignment.sequence == 0;
        if is_whole {
            self.news.start_over();
            self.dirty.extend(self.volumes.keys().cloned());
            for claim in self.volumes.values_mut().flat_map(|volume| volume.claims.values_mut()) {
                (claim.permit, claim.told) = (None, None);
            }
        }
        let is_first = !std::mem::replace(&mut self.has_heard, true);
        for order in &assignment.claims {
            self.take_order(order, is_first, journal);
        }
        self.errands.receive(&assignment.errands, is_whole);
    }

    fn take_order(&mut self, order: &ClaimOrder, is_first: bool, journal: &mut Journal) {
        let ClaimOrder { id, handle, .. } = order;
        let permit = Some(order.permit.clone());
        if !self.claims.contains_key(id) {
            let tag = Tag { volume: order.volume.clone(), sharing: order.sharing };
            let claim = Claim { permit: permit.clone(), wait: None, ..Claim::new(tag.clone()) };
            // An earlier agent may have mounted it. A reboot takes the marks, and a ledger can be
            // behind with nothing to show for it, so the grant alone must be enough.
            let is_owed = is_first && !matches!(order.permit, Permit::Withheld(_));
            let volume = self.enter(id, handle, Claim { is_owed, ..claim });
            if is_owed {
                volume.suspect(id);
                journal.debt_changed(id.clone(), Some(Debt { handle: handle.clone(), tag }));
            }
        }
        self.change(id, |claim| (claim.permit, claim.lease) = (permit, order.lease));
        self.touched.insert(id.alloc);
        if let Some(volume) = self.volumes.get_mut(handle) {
            volume.hurry();
        }
    }

    pub fn set_user(&mut self, alloc: AllocId, user: impl Fn(&VolumeLabel) -> User) {
        let changed = self.claims_of(alloc).filter_map(|(id, claim)| {
            let user = user(&id.label);
            (claim.user != user).then(|| (id.clone(), user))
        });
        for (id, user) in changed.collect::<Vec<_>>() {
            self.change(&id, |claim| claim.user = user);
        }
    }

    pub fn debt_written(&mut self, id: &ClaimId) {
        self.change(id, |_| ());
    }

    pub fn finished(&mut self, step: Step, result: StepResult, now: Uptime) {
        let found_nobody = matches!(&result, StepResult::Faulted(fault)
            if matches!(fault.code, Code::NotSent | Code::Unavailable | Code::TimedOut));
        if let Some(plugin) = step.plugin().filter(|_| found_nobody) {
            self.plugins.doubt(&plugin.endpoint);
        }
        match step {
            Step::Probe(endpoint) => self.plugins.probed(&endpoint, result, now),
            Step::Errand(id, plugin, call) => self.errand_finished(id, &plugin, &call, result),
            Step::Volume(handle, action) => {
                let Some(volume) = self.volumes.get_mut(&handle) else { return };
                let state = |it: &Claim| (it.level, it.user.need == Need::Mount && it.is_ready());
                let before: BTreeMap<_, _> =
                    volume.claims.iter().map(|(id, claim)| (id.clone(), state(claim))).collect();
                volume.finished(&action, result, now);
                if !volume.is_unseen {
                    self.unseen.remove(&handle);
                }
                for (id, claim) in &volume.claims {
                    if before.get(id) != Some(&state(claim)) {
                        self.claims.entry(id.clone()).or_insert_with(|| handle.clone());
                        self.touched.insert(id.alloc);
                    }
                }
                self.dirty.insert(handle);
            }
            _ => {}
        }
    }

    /// Plans the volumes that anything has touched. Their allocations must have been planned first.
    pub fn plan_volumes(&mut self, journal: &mut Journal, now: Uptime, steps: &mut Vec<Step>) {
        self.dirty.extend(self.wakes.take_up_to(&now));
        let changed = take(&mut self.plugins.changed);
        if !changed.is_empty() {
            self.news.set_plugins(self.plugins.describe());
        }
        for plugin in changed {
            let is_back = self.plugins.serving(&plugin, PluginRole::serves_node).is_ok();
            let volumes = self.volumes.range_mut(first_of(&plugin)..);
            for (handle, volume) in volumes.take_while(|(handle, _)| handle.plugin == plugin) {
                if is_back {
                    volume.hurry();
                }
                self.dirty.insert(handle.clone());
            }
        }
        for handle in take(&mut self.dirty) {
            self.plan_volume(&handle, journal, now, steps);
        }
    }

    fn plan_volume(
        &mut self,
        handle: &VolumeHandle,
        journal: &mut Journal,
        now: Uptime,
        steps: &mut Vec<Step>,
    ) {
        let Some(volume) = self.volumes.get_mut(handle) else { return };
        let plugin = self.plugins.serving(&handle.plugin, PluginRole::serves_node);
        for (id, claim) in &mut volume.claims {
            // A job may name a plugin that never comes, and a debt to that could never be paid.
            let is_rising = claim.user.need == Need::Mount
                && claim.terms().is_some()
                && (plugin.is_ok() || !claim.tag.is_named());
            if !claim.is_owed && (is_rising || claim.level != Level::Down) {
                claim.is_owed = true;
                let debt = Debt { handle: handle.clone(), tag: claim.tag.clone() };
                journal.debt_changed(id.clone(), Some(debt));
            }
        }
        volume.follow_revocation();
        let before: Vec<_> = volume.claims.values().map(|claim| claim.wait.clone()).collect();
        let plan = volume.plan(&Around {
            plugin,
            journal,
            has_errand: self.errands.is_about(handle),
            now,
        });
        steps.extend(plan.action.map(|action| Step::Volume(handle.clone(), action)));
        self.wakes.set(handle.clone(), plan.wake_at);

        let statuses: Vec<_> = volume.claims.values().map(|claim| volume.status(claim)).collect();
        for (((id, claim), wait), status) in volume.claims.iter_mut().zip(before).zip(statuses) {
            if claim.wait != wait {
                self.touched.insert(id.alloc);
            }
            if let Some(status) = status.filter(|status| claim.told.as_ref() != Some(status)) {
                if status.phase == ClaimPhase::Released && claim.is_unleased() {
                    volume.unleased_until = Some(now);
                }
                claim.told = Some(status.clone());
                self.news.claims.insert(id.clone(), status);
            }
            if claim.is_released && take(&mut claim.is_owed) {
                journal.debt_changed(id.clone(), None);
            }
        }
        // Until the server has answered, this is what keeps a release from being made again.
        let is_paid = |claim: &Claim| claim.is_released && claim.permit.is_none() && self.has_heard;
        for (id, _) in volume.claims.extract_if(.., |_, claim| is_paid(claim)) {
            self.claims.remove(&id);
            self.touched.insert(id.alloc);
        }
        self.holds.set(handle, volume.hold());
        if volume.claims.is_empty() && volume.holds_nothing() {
            self.volumes.remove(handle);
        }
    }

    /// The steps that are of no volume.
    pub fn plan_plugins(&mut self, has_inventory: bool, now: Uptime, steps: &mut Vec<Step>) {
        self.plugins.probe(now, steps);
        self.run_errands(has_inventory, steps);
    }

    pub fn take_overdue_plugins(&mut self, now: Uptime) -> Vec<(AllocId, TaskName, String)> {
        self.plugins.take_overdue(now)
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.wakes.first().copied().into_iter().chain(self.plugins.wake_at()).min()
    }
}

fn first_of(plugin: &PluginId) -> VolumeHandle {
    VolumeHandle { plugin: plugin.clone(), id: String::new() }
}
