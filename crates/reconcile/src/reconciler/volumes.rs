//! Where allocations and storage meet: what each needs of its claims, and the plugins that it runs.

use model::{AllocId, EventKind, Now, TaskName, VolumeLabel};

use super::{Contact, Reconciler};
use crate::alloc::lifecycle::Siblings;
use crate::alloc::{Alloc, Known, Wanted};
use crate::seen::mounts_at;
use crate::storage::{Namer, Need, Presence, Provider, User, mounts};
use crate::task::Watch;
use crate::{Endpoint, StopCause, Stopping, Wait};

impl Reconciler {
    /// Without one, no task waits for a named volume. It comes before the first plan.
    pub fn name_volumes_by(&mut self, namer: Namer) {
        self.namer = Some(namer);
        for id in self.allocs.keys().copied().collect::<Vec<_>>() {
            self.name_volumes(id);
        }
    }

    pub(super) fn name_volumes(&mut self, id: AllocId) {
        let known = self.allocs.get(&id).and_then(|alloc| alloc.known.as_ref());
        let known = known.filter(|known| !known.record.status.phase.has_ended());
        if let Some((namer, known)) = self.namer.as_ref().zip(known) {
            self.storage.grant_named(id, namer(id, &known.work));
        }
    }

    /// Who a plugin that is due to stop is still running for. A plugin stops after its last user.
    pub(super) fn lingers_for(&self, id: AllocId) -> Option<String> {
        let alloc = self.allocs.get(&id)?;
        let is_hurried = alloc.put_off_stop.map(|stop| stop.skip_shutdown_delay);
        let is_unwanted = self.is_unwanted(id);
        let is_stopping = (is_hurried == Some(false) || is_unwanted) && alloc.has_started();
        if !self.is_winding_down() && !is_stopping {
            return None;
        }
        providers(id, alloc).iter().find_map(|Provider { endpoint, .. }| {
            match self.is_winding_down() {
                true => self.storage.user_of(endpoint),
                // A successor of the same slot could never start while this one ran.
                false if self.has_successor(endpoint) => None,
                false if is_unwanted => self.storage.user_of(endpoint),
                false => self.storage.user_of(endpoint).or_else(|| alloc.needed_by.clone()),
            }
        })
    }

    fn has_successor(&self, leaving: &Endpoint) -> bool {
        self.storage.peers(leaving).filter_map(|id| self.allocs.get(&id)).any(Alloc::is_staying)
    }

    /// `is_winding_down` is whether a cleanup or a shutdown has reached this allocation.
    pub(super) fn tell_storage(&mut self, id: AllocId, is_winding_down: bool, now: Now) {
        let alloc = self.allocs.get(&id);
        let providers = alloc.map(|alloc| providers(id, alloc)).unwrap_or_default();
        self.storage.set_providers(id, providers, now.uptime);
        let is_giving_up = is_winding_down || self.is_disowned();
        let need = match alloc {
            None if self.contact == Contact::Made => Need::Nothing,
            None if is_giving_up => Need::Release,
            None => Need::Keep,
            Some(alloc) if alloc.is_collectable() && alloc.is_reported() => Need::Nothing,
            Some(alloc) if alloc.is_over() => Need::Release,
            Some(alloc) if is_giving_up && alloc.holds_nothing() => Need::Release,
            Some(_) => Need::Keep,
        };
        let need = |label: &_| match alloc {
            Some(alloc) if need == Need::Keep && is_awaited(alloc, label) => Need::Mount,
            _ => need,
        };
        let presence = |label: &_| alloc.map_or(Presence::Gone, |alloc| presence(alloc, label));
        self.storage.set_user(id, |label| User { need: need(label), presence: presence(label) });
    }

    /// With no ledger, and a server that will not have the node, nobody will ever order a release.
    pub(super) fn is_disowned(&self) -> bool {
        !self.had_ledger && self.contact != Contact::Made && self.objection.is_some()
    }

    pub(super) fn restart_overdue_plugins(&mut self, now: Now) {
        for (id, task, trouble) in self.storage.take_overdue_plugins(now.uptime) {
            self.amend(id, |record, work| {
                let reason = format!("No answer within its health_timeout: {trouble}");
                let delayed_until = work.has_service_of(&task).then_some(now.uptime);
                let stopping = Stopping { cause: StopCause::Restart, delayed_until };
                record.begin_stop(&task, stopping, EventKind::PluginUnhealthy { reason }, now.wall);
            });
        }
    }
}

impl Alloc {
    fn is_staying(&self) -> bool {
        self.wanted == Wanted::Assigned
            && self.put_off_stop.is_none()
            && self.record().is_some_and(|record| record.stop.is_none())
    }

    fn has_started(&self) -> bool {
        let known = self.known.as_ref();
        known.is_some_and(|it| {
            Siblings { tasks: it.work.tasks(), record: &it.record }.any_has_started()
        }) || !self.holds_nothing()
    }
}

fn is_awaited(alloc: &Alloc, label: &VolumeLabel) -> bool {
    let Some(Known { work, record }) = &alloc.known else { return false };
    let siblings = Siblings { tasks: work.tasks(), record };
    let waiting = alloc.tasks.iter().filter(|(_, it)| matches!(it.wait, Some(Wait::Volume { .. })));
    waiting.filter_map(|(name, _)| work.task(name)).any(|task| siblings.needs_volume(task, label))
}

fn presence(alloc: &Alloc, label: &VolumeLabel) -> Presence {
    let may_mount = |task: &TaskName| {
        let spec = alloc.known.as_ref().and_then(|known| known.work.task(task));
        spec.is_none_or(|spec| mounts(spec, label))
    };
    let users = || alloc.tasks.iter().filter(|(task, _)| may_mount(task)).map(|(_, watch)| watch);
    if users().flat_map(|watch| watch.attempts.values()).any(|it| it.running().is_some()) {
        Presence::Running
    } else if users().all(Watch::holds_nothing) {
        Presence::Gone
    } else {
        Presence::Possible
    }
}

/// With no record, a keeper's note says what its task is.
fn providers(id: AllocId, alloc: &Alloc) -> Vec<Provider> {
    let provider = |(task, watch): (&TaskName, &Watch)| {
        let running = watch.attempts.iter().rfind(|(_, it)| it.running().is_some());
        let is_adopted = running.is_some_and(|(_, attempt)| attempt.was_found);
        let on_record = alloc.known.as_ref().and_then(|known| known.work.task(task));
        let spec = on_record.and_then(|task| task.plugin.as_ref());
        let ((plugin, role), mounts_at) = match spec {
            Some(spec) => ((spec.id.clone(), spec.role), on_record.and_then(mounts_at)),
            None => {
                let note = running?.1.note()?;
                (note.plugin.clone()?, note.mounts_at.clone())
            }
        };
        Some(Provider {
            endpoint: Endpoint { plugin, role, task: Some((id, task.clone())) },
            attempt: running.map(|(number, _)| *number),
            placed_at: alloc.record().map(|record| record.create_index).unwrap_or_default(),
            health_timeout: spec.filter(|_| !is_adopted).map(|spec| spec.health_timeout),
            mounts_at,
        })
    };
    alloc.tasks.iter().filter(|_| !alloc.has_ended()).filter_map(provider).collect()
}
