//! Jobs that cannot be placed, allocations that are not well, and deployments that do not go on.

use std::collections::BTreeSet;
use std::time::Duration;

use model::chain::STUCK_AFTER;
use model::{
    Allocation, DeploymentStatus, EventKind, Health, Phase, PlacementMetrics, TaskName, TaskState,
    TaskStatus, Timestamp, counted,
};
use scheduler::{Swap, is_seated};

use super::{About, Cause, Concern, Severity, State, and_others, grouped};
use crate::JobView;
use crate::state::turns::absence;

/// How long an allocation may take to start.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// How long a task that failed must run to count as healed, so that a crash loop does not flicker.
const HEALED_AFTER: Duration = Duration::from_secs(30);

/// What is wrong with one allocation.
#[derive(Clone, Copy)]
enum Ailment<'a> {
    Unkilled(&'a TaskName, Timestamp),
    Unknown,
    Waiting,
    Failed,
    Failing(&'a TaskName, &'a TaskStatus, &'a EventKind),
    Unhealthy(&'a str),
}

impl Ailment<'_> {
    const fn cause(self) -> Cause {
        match self {
            Self::Unkilled(..) => Cause::StuckKill,
            Self::Unknown => Cause::AllocUnknown,
            Self::Waiting => Cause::AllocWaiting,
            Self::Failed => Cause::AllocFailed,
            Self::Failing(..) => Cause::TaskFailing,
            Self::Unhealthy(_) => Cause::ServiceUnhealthy,
        }
    }
}

impl State {
    /// Each new allocation is away until it runs, and so need not be listed twice.
    pub(in crate::state) fn count_suspects(&mut self, swap: Swap<&Allocation>) {
        let suspect = |it: &Allocation| (absence(it).is_none() && may_ail(it)).then_some(it.id);
        swap.moves(suspect).for_each(|(id, sign)| sign.apply(&mut self.suspects, id));
    }

    pub(super) fn job_concerns(&self, now: Timestamp) -> Vec<Concern> {
        let suspects = BTreeSet::from_iter(self.away().chain(self.suspects.iter().copied()));
        let ailing = suspects.into_iter().filter_map(|id| {
            let alloc = self.allocation(id)?;
            let ailment = self.ailment_of(alloc, now)?;
            Some(((&alloc.slot.job, ailment.cause()), (alloc, ailment)))
        });
        let ailing = grouped(ailing).map(|((alloc, it), count)| self.ailing(alloc, it, count));
        let live = self.jobs(..).filter(|view| !view.job.stopped);
        live.flat_map(|view| [unplaced(view), self.halted(view)]).flatten().chain(ailing).collect()
    }

    fn ailment_of<'a>(&self, alloc: &'a Allocation, now: Timestamp) -> Option<Ailment<'a>> {
        if !may_ail(alloc) {
            return None;
        } else if !alloc.holds_resources() {
            return self.has_seat(alloc).then_some(Ailment::Failed);
        }
        if alloc.silent {
            return (alloc.is_wanted() && alloc.next.is_none()).then_some(Ailment::Unknown);
        }
        let tasks = || alloc.status.tasks.iter();
        let unkilled = tasks().find_map(|(name, task)| self.overdue_kill(alloc, name, task, now));
        if unkilled.is_some() || !alloc.is_wanted() {
            return unkilled;
        }
        let failing = tasks()
            .find_map(|(name, task)| Some(Ailment::Failing(name, task, failure(task, now)?)));
        let is_waiting = tasks().any(|(_, task)| volume_wait(task, now).is_some())
            || (alloc.status.phase == Phase::Pending
                && now.since(alloc.stamps.created_at) >= START_PATIENCE);
        let unhealthy = alloc.status.services.iter().find(|it| it.health == Health::Critical);
        let unhealthy = unhealthy.map(|service| Ailment::Unhealthy(&service.name));
        is_waiting
            .then_some(Ailment::Waiting)
            .filter(|_| failing.is_none())
            .or(failing)
            .or(unhealthy)
    }

    /// The time counts from the last report, which is by this clock and not by the node's.
    fn overdue_kill<'a>(
        &self,
        alloc: &Allocation,
        name: &'a TaskName,
        task: &TaskStatus,
        now: Timestamp,
    ) -> Option<Ailment<'a>> {
        if task.state != TaskState::Running {
            return None;
        }
        let events = task.events.iter().rev();
        let (at, timeout) =
            events.take_while(|it| !is_start(&it.kind)).find_map(|event| match event.kind {
                EventKind::Killing { timeout } => Some((event.at, timeout)),
                // The event of the request stands for its kill too.
                EventKind::RestartRequested => {
                    let spec = self.group_of(alloc)?.task(name)?;
                    Some((event.at, spec.shutdown_delay.saturating_add(spec.kill_timeout)))
                }
                _ => None,
            })?;
        let is_overdue = now.since(alloc.stamps.modified_at + timeout) >= STUCK_AFTER;
        is_overdue.then_some(Ailment::Unkilled(name, at))
    }

    fn ailing(&self, alloc: &Allocation, ailment: Ailment, count: usize) -> Concern {
        let (what, since) = match ailment {
            Ailment::Unkilled(task, at) => {
                (format!("task {task:?} is still there, long after its kill timeout"), Some(at))
            }
            Ailment::Unknown => {
                let since = self.node(alloc.node).map(|node| node.status_changed_at);
                ("its node is silent, so nobody knows whether it runs".to_owned(), since)
            }
            Ailment::Waiting => (self.start_wait(alloc), Some(alloc.stamps.created_at)),
            Ailment::Failed => (self.failure_of(alloc), Some(alloc.stamps.modified_at)),
            Ailment::Failing(name, task, event) => {
                let restarts = counted(task.restarts, "restart");
                (
                    format!("task {name:?} is failing, with {restarts}: {event}"),
                    task.last_restart_at,
                )
            }
            Ailment::Unhealthy(service) => (format!("service {service:?} fails its checks"), None),
        };
        let (id, node) = (alloc.id.short(), self.name_node(alloc.node));
        let why = format!("allocation {id} on {node}: {what}{}", and_others(count, "allocation"));
        let is_critical = match ailment {
            Ailment::Unkilled(..) => true,
            _ => self.is_group_down(alloc, ailment, count),
        };
        let (severity, about) =
            (Severity::critical_if(is_critical), About::Job(alloc.slot.job.clone()));
        let concern = Concern::new(severity, ailment.cause(), about, why);
        Concern { count, example: Some(alloc.id), since, ..concern }
    }

    /// Whether it is of a service, and every instance of its group may be ailing.
    fn is_group_down(&self, alloc: &Allocation, ailment: Ailment, count: usize) -> bool {
        let Some(view) = self.job(&alloc.slot.job) else { return false };
        let running = view.summary().get(&alloc.slot.group).map_or(0, |it| it.running) as usize;
        let is_counted =
            !matches!(ailment, Ailment::Unknown) && alloc.status.phase == Phase::Running;
        !view.job.spec.kind.runs_to_completion() && running <= if is_counted { count } else { 0 }
    }

    /// The reasons of `why`, the most telling first.
    fn start_wait(&self, alloc: &Allocation) -> String {
        let of_claim = || {
            self.allocation_claims(alloc.id).find_map(|claim| {
                Some(format!("volume {:?}: {}", claim.volume.id, self.claim_wait(claim)?))
            })
        };
        let of_task = || {
            let pending = alloc.status.tasks.values().filter(|it| it.state == TaskState::Pending);
            let latest = pending.filter_map(|task| task.events.last()).max_by_key(|it| it.at);
            latest.map(|event| event.kind.to_string())
        };
        let wait = of_claim().or_else(|| self.maintenance_waits(alloc).into_iter().next());
        let wait = wait.or_else(of_task).unwrap_or_else(|| "its node has not reported it".into());
        format!("it cannot start yet: {wait}")
    }

    fn failure_of(&self, alloc: &Allocation) -> String {
        let mut failed = alloc.status.tasks.iter().filter(|(_, task)| task.failed);
        let cause = failed.find_map(|(name, task)| {
            let event = task.events.iter().map(|event| &event.kind).rfind(|it| is_failure(it))?;
            Some(format!("task {name:?} failed ({event})"))
        });
        let follow_up = alloc.follow_up.and_then(|id| self.evaluation(id));
        let next = match follow_up.is_some_and(|eval| !eval.status.has_ended()) {
            true => "it will be rescheduled",
            false => "nothing has replaced it",
        };
        format!("{}, and {next}", cause.as_deref().unwrap_or("it failed"))
    }

    fn halted(&self, view: JobView) -> Option<Concern> {
        let deployment = self.current_deployment(&view.job.spec.key)?;
        let (id, version) = (deployment.id.short(), deployment.job_version);
        let mut with_canaries = deployment.groups.values().filter(|it| it.awaits_promotion());
        let (severity, cause, what) = match deployment.status {
            DeploymentStatus::Failed { .. } => {
                let what = format!("has stopped: {}", deployment.description());
                (Severity::Warning, Cause::DeploymentFailed, what)
            }
            DeploymentStatus::Paused => {
                let what = format!("is paused (`tentpeg deployment resume {id}`)");
                (Severity::Notice, Cause::DeploymentPaused, what)
            }
            DeploymentStatus::Running
                if deployment.awaits_promotion()
                    && !deployment.promotes_itself()
                    && with_canaries.all(|group| group.healthy >= group.canaries) =>
            {
                let promote = format!("`tentpeg deployment promote {id}`");
                let what = format!("has healthy canaries, which wait for {promote}");
                (Severity::Notice, Cause::DeploymentPromotion, what)
            }
            _ => return None,
        };
        let about = About::Deployment(deployment.job.clone(), deployment.id);
        let why = format!("the deployment of version {version} {what}");
        let since = Some(deployment.stamps.modified_at);
        Some(Concern { since, ..Concern::new(severity, cause, about, why) })
    }
}

/// If not, it has no ailment at any time, until its record changes.
fn may_ail(alloc: &Allocation) -> bool {
    let status = &alloc.status;
    if !alloc.holds_resources() {
        return status.phase == Phase::Failed && is_seated(alloc) && alloc.hold.is_none();
    }
    let is_doubtful = |task: &TaskStatus| {
        let mut since_start = task.events.iter().rev().take_while(|it| !is_start(&it.kind));
        let is_trouble = |kind: &EventKind| {
            use EventKind::{Killing, RestartRequested, WaitingForVolume};
            matches!(kind, Killing { .. } | RestartRequested | WaitingForVolume { .. })
        };
        task.state != TaskState::Dead
            && (task.restarts > 0 || since_start.any(|event| is_trouble(&event.kind)))
    };
    alloc.silent
        || status.phase == Phase::Pending
        || status.tasks.values().any(is_doubtful)
        || status.services.iter().any(|service| service.health == Health::Critical)
}

fn unplaced(view: JobView) -> Option<Concern> {
    let blocked = view.blocked()?;
    let (group, failure) = blocked.failures.first_key_value()?;
    let count = blocked.failures.values().map(|it| it.unplaced as usize).sum();
    let summary = view.summary();
    let is_down =
        blocked.failures.keys().any(|it| summary.get(it).is_none_or(|it| it.running == 0));
    let severity = Severity::critical_if(is_down && !view.job.spec.kind.runs_to_completion());
    let why = format!(
        "no node takes {}; for group {group:?}, {}",
        counted(count, "instance"),
        obstacles(&failure.metrics)
    );
    let concern = Concern::new(severity, Cause::JobUnplaced, About::Job(blocked.job.clone()), why);
    Some(Concern { count, since: Some(blocked.stamps.created_at), ..concern })
}

fn obstacles(metrics: &PlacementMetrics) -> String {
    let nodes = |count: &u32| counted(count, "node");
    let exhausted =
        metrics.exhausted.iter().map(|(what, n)| format!("{what} is exhausted on {}", nodes(n)));
    let filtered = metrics.filtered.iter().map(|(by, n)| format!("{by} rules out {}", nodes(n)));
    let all: Vec<_> = exhausted.chain(filtered).take(3).collect();
    match all.is_empty() {
        true => "no node of its pool and datacenters is ready and eligible".to_owned(),
        false => all.join(", and "),
    }
}

/// Why the task was last restarted, if that was for a failure from which it has yet to heal.
fn failure(task: &TaskStatus, now: Timestamp) -> Option<&EventKind> {
    let is_running = match task.state {
        _ if task.restarts == 0 => return None,
        TaskState::Dead => return None,
        TaskState::Running if now.since(task.started_at?) >= HEALED_AFTER => return None,
        state => state == TaskState::Running,
    };
    let kinds: Vec<_> = task.events.iter().map(|event| &event.kind).collect();
    let between_runs = kinds.rsplit(|kind| is_start(kind)).nth(usize::from(is_running))?;
    let was_asked_for = |kind: &&EventKind| {
        use EventKind::{RestartRequested, TemplateRestart, TokenRestart};
        matches!(kind, RestartRequested | TemplateRestart | TokenRestart)
    };
    // One that waits for its volume fails no more, whatever it last did.
    if between_runs.iter().any(was_asked_for) || volume_wait(task, now).is_some() {
        return None;
    }
    let check = between_runs.iter().find(|it| matches!(it, EventKind::CheckFailed { .. }));
    check.or_else(|| between_runs.iter().rfind(|kind| is_failure(kind))).copied()
}

/// What has kept the task from its volume for more than a moment.
fn volume_wait(task: &TaskStatus, now: Timestamp) -> Option<&EventKind> {
    let last = task.events.last().filter(|_| task.state == TaskState::Pending)?;
    let is_lasting = now.since(last.at) >= STUCK_AFTER;
    (matches!(last.kind, EventKind::WaitingForVolume { .. }) && is_lasting).then_some(&last.kind)
}

const fn is_start(kind: &EventKind) -> bool {
    matches!(kind, EventKind::Started | EventKind::Adopted)
}

/// A service's task fails by any exit.
const fn is_failure(kind: &EventKind) -> bool {
    use EventKind::*;
    matches!(
        kind,
        Exited(_)
            | OutcomeUnknown { .. }
            | StartFailed { .. }
            | SetupFailed { .. }
            | FetchFailed { .. }
            | PluginUnhealthy { .. }
    )
}
