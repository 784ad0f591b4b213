//! Notes what comes of each thing that the agent found when it started. Nothing is planned by it.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    AllocId, Find, FindKind, Finds, Fixture, Slot, Startup, TaskName, TaskState, Timestamp,
    VolumeHandle, VolumeKey,
};

use super::Reconciler;
use crate::alloc::{Alloc, Wanted};
use crate::attempt::Attempt;
use crate::storage::Storage;
use crate::{
    CgroupSeen, ClaimView, Found, KeeperSeen, Ledger, Level, Outcome, Settings, Standing,
    VolumeView, Wait,
};

pub(super) struct Stocktaking {
    /// All but its troubles and what is waiting, which are worked out for whoever asks.
    pub report: Startup,
    allocs: BTreeMap<AllocId, Unsettled>,
    /// Each with its key, once a claim has given that.
    volumes: BTreeMap<VolumeHandle, Option<VolumeKey>>,
}

/// What was found of one allocation, and has no verdict yet.
#[derive(Default)]
struct Unsettled {
    /// Kept, since a keeper that says whose it is may be gone by the verdict.
    slot: Option<Slot>,
    attempts: BTreeMap<(TaskName, u32), Traces>,
    fixtures: BTreeSet<Fixture>,
}

#[derive(Default)]
struct Traces {
    /// The ledger had it running, or on its way there.
    was_open: bool,
    /// The ledger had it running, or a reboot has wiped what would show that it never did.
    may_have_run: bool,
    had_cgroup: bool,
    had_process: bool,
}

#[derive(Clone, Copy)]
enum Verdict {
    Adopted,
    Released,
    Ended,
    /// It was over and done with before this agent started, or had yet to begin.
    History,
}

impl Stocktaking {
    pub fn new(settings: &Settings, ledger: &Ledger, now: Timestamp) -> Self {
        let (mut allocs, mut has_rebooted) = (BTreeMap::<_, Unsettled>::new(), false);
        for (id, record) in &ledger.allocs {
            for (task, open) in &record.open {
                let is_of_past_boot = open.boot.is_some_and(|boot| boot != settings.boot);
                has_rebooted |= is_of_past_boot;
                let state = record.status.tasks.get(task).map(|status| status.state);
                let may_have_run = is_of_past_boot || state == Some(TaskState::Running);
                let traces = Traces { was_open: true, may_have_run, ..Traces::default() };
                allocs.entry(*id).or_default().attempts.insert((task.clone(), open.number), traces);
            }
        }
        let debts = ledger.debts.values();
        let volumes = debts.map(|it| (it.handle.clone(), Some(it.tag.volume.clone()))).collect();
        let report = Startup {
            node: settings.info.id,
            started_at: now,
            settled_at: None,
            has_rebooted,
            has_lost_ledger: ledger.position.is_none() && settings.traced_cluster.is_some(),
            troubles: Vec::new(),
            adopted: Finds::default(),
            released: Finds::default(),
            ended: Finds::default(),
            waiting: Finds::default(),
        };
        Self { report, allocs, volumes }
    }

    fn settle_volumes<'a>(
        &mut self,
        handles: impl Iterator<Item = &'a VolumeHandle>,
        storage: &Storage,
        allocs: &BTreeMap<AllocId, Alloc>,
    ) {
        let is_kept = |claim: &&ClaimView| {
            (claim.level == Level::Up && claim.is_granted && !claim.is_over)
                && allocs.get(&claim.id.alloc).is_some_and(is_wanted)
        };
        for handle in handles {
            let Some(key) = self.volumes.get_mut(handle) else { continue };
            let claims = storage.view(handle).map(|view| view.claims).unwrap_or_default();
            *key = claims.first().map(|claim| claim.volume.clone()).or(key.take());
            let user = claims.iter().find(is_kept);
            let (verdict, detail) = match user {
                Some(_) => (Verdict::Adopted, "mounted, and still claimed"),
                None if storage.holds(handle) => continue,
                None => (Verdict::Released, "no task had it in use, so it was unmounted"),
            };
            let alloc = user.or(claims.first()).map(|claim| claim.id.alloc);
            verdict.file(volume_find(handle, key.as_ref(), alloc, detail.into()), &mut self.report);
            self.volumes.remove(handle);
        }
    }
}

impl Verdict {
    fn file(self, find: Find, report: &mut Startup) {
        match self {
            Self::Adopted => report.adopted.push(find),
            Self::Released => report.released.push(find),
            Self::Ended => report.ended.push(find),
            Self::History => {}
        }
    }
}

impl Reconciler {
    pub(super) fn list_finds(&mut self, found: &Found) {
        let Stocktaking { report, allocs, volumes } = &mut self.stocktaking;
        for id in &found.attempts {
            let attempts = &mut allocs.entry(id.alloc).or_default().attempts;
            attempts.entry((id.task.clone(), id.number)).or_default();
        }
        for id in &found.fixtures {
            allocs.entry(id.alloc).or_default().fixtures.insert(id.fixture.clone());
        }
        for handle in &found.volumes {
            volumes.entry(handle.clone()).or_default();
        }
        let has_traces = !(allocs.is_empty() && volumes.is_empty());
        report.has_lost_ledger |= has_traces && !self.had_ledger;
    }

    /// It comes after each plan of the allocation, so that no attempt is forgotten unseen.
    pub(super) fn settle_finds_of(&mut self, id: AllocId) {
        self.stocktaking.settle_volumes(self.storage.volumes_of(id), &self.storage, &self.allocs);
        let Stocktaking { report, allocs, .. } = &mut self.stocktaking;
        let Some(Unsettled { slot, attempts, fixtures }) = allocs.get_mut(&id) else { return };
        let alloc = self.allocs.get(&id);
        if slot.is_none() {
            *slot = alloc.and_then(Alloc::slot).cloned();
        }
        attempts.retain(|(task, number), traces| {
            let attempt =
                alloc.and_then(|it| Some((it, it.tasks.get(task)?.attempts.get(number)?)));
            let Some((alloc, attempt)) = attempt else { return false };
            traces.note(attempt);
            let Some((verdict, detail)) = judge(alloc, task, attempt, traces) else { return true };
            verdict.file(find_of(id, slot.as_ref(), FindKind::Task, Some(task), detail), report);
            false
        });
        fixtures.retain(|fixture| {
            let (verdict, detail) = match alloc.filter(|it| it.fixtures.contains(fixture)) {
                None => (Verdict::Released, "no task used it any more"),
                Some(it) if is_wanted(it) && it.is_observed() && !it.is_over() => {
                    (Verdict::Adopted, "its allocation is still wanted")
                }
                Some(_) => return true,
            };
            let find = find_of(id, slot.as_ref(), kind_of(fixture), fixture.task(), detail.into());
            verdict.file(find, report);
            false
        });
        if attempts.is_empty() && fixtures.is_empty() {
            allocs.remove(&id);
        }
    }

    /// It comes before volumes are planned, so that one that is mounted anew is first seen gone.
    pub(super) fn settle_found_volumes(&mut self, now: Timestamp) {
        let changed = self.storage.changed_volumes();
        self.stocktaking.settle_volumes(changed, &self.storage, &self.allocs);
        let Stocktaking { report, allocs, volumes } = &mut self.stocktaking;
        if allocs.is_empty() && volumes.is_empty() {
            report.settled_at.get_or_insert(now);
        }
    }

    /// Whether all that the agent found has been adopted, released or seen to have ended.
    pub fn has_settled(&self) -> bool {
        self.stocktaking.report.settled_at.is_some()
    }

    pub fn startup(&self) -> Startup {
        let mut report = Startup { troubles: self.troubles(), ..self.stocktaking.report.clone() };
        self.unsettled().for_each(|(find, _)| report.waiting.push(find));
        report
    }

    /// Each with what it waits for, and whether it is an orphan on its way out.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = (Find, bool)> {
        let Stocktaking { allocs, volumes, .. } = &self.stocktaking;
        let of_allocs = allocs.iter().flat_map(|(id, left)| self.unsettled_of(*id, left));
        of_allocs.chain(volumes.iter().filter_map(|(handle, key)| {
            let view = self.storage.view(handle)?;
            let alloc = view.claims.first().map(|claim| claim.id.alloc);
            let find = volume_find(handle, key.as_ref(), alloc, volume_wait(&view));
            Some((find, view.is_unwanted()))
        }))
    }

    fn unsettled_of(&self, id: AllocId, left: &Unsettled) -> Vec<(Find, bool)> {
        let Ok(standing) = self.standing(id) else { return Vec::new() };
        let is_orphan = !matches!(
            standing,
            Standing::Wanted | Standing::AwaitingServer | Standing::UnknownToServer
        );
        let waits: BTreeMap<_, _> = self.waits(id).into_iter().collect();
        let tasks = left.attempts.keys().map(|(task, _)| {
            let wait = waits.get(task).filter(|wait| **wait != Wait::Running);
            let detail = wait.map_or_else(|| format!("running; {standing}"), Wait::to_string);
            find_of(id, left.slot.as_ref(), FindKind::Task, Some(task), detail)
        });
        let fixtures = left.fixtures.iter().map(|fixture| {
            find_of(id, left.slot.as_ref(), kind_of(fixture), fixture.task(), standing.to_string())
        });
        tasks.chain(fixtures).map(|find| (find, is_orphan)).collect()
    }
}

impl Traces {
    fn note(&mut self, attempt: &Attempt) {
        let Some(seen) = attempt.seen() else { return };
        self.had_cgroup |= seen.cgroup != CgroupSeen::Absent;
        self.had_process |= !matches!(seen.cgroup, CgroupSeen::Absent | CgroupSeen::Empty);
    }
}

fn is_wanted(alloc: &Alloc) -> bool {
    alloc.wanted == Wanted::Assigned && alloc.record().is_some_and(|record| record.stop.is_none())
}

/// `None` while it is too early to say.
fn judge(
    alloc: &Alloc,
    task: &TaskName,
    attempt: &Attempt,
    traces: &Traces,
) -> Option<(Verdict, String)> {
    if !attempt.is_released() {
        let is_kept =
            is_wanted(alloc) && attempt.running().is_some() && attempt.letting_go_since.is_none();
        return is_kept.then(|| (Verdict::Adopted, "running, and still wanted".into()));
    }
    let wait = alloc.tasks.get(task).and_then(|watch| watch.wait.as_ref());
    if alloc.wanted == Wanted::NotHeard && wait == Some(&Wait::Assignment) {
        return None;
    }
    let released = |detail: &str| Some((Verdict::Released, detail.to_owned()));
    let ended = |detail: String| Some((Verdict::Ended, detail));
    match (attempt.keeper()?, alloc.record().and_then(|record| record.stop)) {
        (_, Some(stop)) if attempt.asked_to_stop_at.is_some() => {
            released(&format!("stopped, because {}", stop.reason))
        }
        _ if attempt.asked_to_stop_at.is_some() => released("stopped, as it was not to run on"),
        (KeeperSeen::Died, _) if traces.had_process => released("killed, as its keeper had died"),
        (KeeperSeen::Ended(ending), _) if traces.was_open || traces.had_cgroup => {
            ended(match &ending.outcome {
                Outcome::Exited(exit) => exit.to_string(),
                Outcome::StartFailed(reason) | Outcome::LaunchFailed(reason) => reason.clone(),
            })
        }
        (keeper, _) if traces.may_have_run || (traces.was_open && *keeper == KeeperSeen::Died) => {
            ended("not running, and its outcome is unknown".into())
        }
        _ if traces.had_cgroup => released("only its cgroup was left"),
        _ => Some((Verdict::History, String::new())),
    }
}

fn kind_of(fixture: &Fixture) -> FindKind {
    if fixture.is_network() { FindKind::Network } else { FindKind::Image }
}

fn find_of(
    alloc: AllocId,
    slot: Option<&Slot>,
    kind: FindKind,
    task: Option<&TaskName>,
    detail: String,
) -> Find {
    let (namespace, job) = slot.map(|it| (it.job.namespace.clone(), it.job.id.clone())).unzip();
    let name = task.map(ToString::to_string).unwrap_or_default();
    Find { kind, alloc: Some(alloc), namespace, job, name, detail }
}

fn volume_find(
    handle: &VolumeHandle,
    key: Option<&VolumeKey>,
    alloc: Option<AllocId>,
    detail: String,
) -> Find {
    let name = key.map_or_else(|| handle.to_string(), |key| key.id.to_string());
    let namespace = key.map(|key| key.namespace.clone());
    Find { kind: FindKind::Volume, alloc, namespace, job: None, name, detail }
}

fn volume_wait(view: &VolumeView) -> String {
    let of_claim = view.claims.iter().find_map(|claim| claim.wait.as_ref());
    let wait = view.wait.as_ref().or(of_claim);
    wait.map_or_else(|| "left as it is until the server speaks of it".into(), ToString::to_string)
}
