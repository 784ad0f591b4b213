//! What an allocation holds on the node, link by link, and which link each wait is for.

use std::collections::BTreeMap;

use model::chain::{Chain, Link, LinkKind, LinkState};
use model::{AllocId, Fixture, TaskName, Uptime};

use super::Reconciler;
use crate::alloc::{Alloc, Removal};
use crate::attempt::{Attempt, Launch};
use crate::{CgroupSeen, ClaimView, KeeperSeen, Level, Refusal, StepKind, VolumeWait, Wait};

impl Reconciler {
    /// The group's links, and then each task's. Paths and pids are the host's to fill in.
    pub fn chain(&self, id: AllocId, now: Uptime) -> Result<Chain, Refusal> {
        let standing = self.standing(id)?.to_string();
        let alloc = self.allocs.get(&id).ok_or(Refusal::NoSuchAlloc)?;
        let mut links = Vec::new();
        for (claim, stage, stage_wait) in self.storage.claim_views(id) {
            links.extend(volume_links(&claim, stage, stage_wait));
        }
        links.extend(fixture_links(alloc, None));
        let mut waits: BTreeMap<_, _> = self.waits(id).into_iter().collect();
        for task in task_names(alloc) {
            let attempt = current_attempt(alloc, task);
            let is_overdue = attempt.is_some_and(|(_, it)| it.is_stuck(&self.settings, now));
            links.extend(task_links(alloc, task));
            if let Some(wait) = waits.remove(task) {
                attach(&mut links, task, &wait, is_overdue);
            }
        }
        Ok(Chain { standing, links })
    }
}

/// Those of its job in their order, and then any others that the host shows.
fn task_names(alloc: &Alloc) -> Vec<&TaskName> {
    let specs = alloc.known.iter().flat_map(|known| known.work.tasks());
    let mut names: Vec<_> = specs.map(|task| &task.name).collect();
    let pinned = alloc.fixtures.waits().filter_map(|(fixture, _)| fixture.task());
    for name in alloc.tasks.keys().chain(pinned) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The oldest that holds anything, since no later one starts beside it.
fn current_attempt<'a>(alloc: &'a Alloc, task: &TaskName) -> Option<(u32, &'a Attempt)> {
    let mut attempts = alloc.tasks.get(task)?.attempts.iter();
    attempts.find(|(_, attempt)| !attempt.is_released()).map(|(number, it)| (*number, it))
}

fn volume_links(claim: &ClaimView, stage: Level, stage_wait: Option<&VolumeWait>) -> [Link; 2] {
    let link = |kind, level| {
        let state = match level {
            _ if claim.is_released => LinkState::Absent,
            Level::Down => LinkState::Absent,
            Level::Rising => LinkState::Acquiring,
            Level::Up => LinkState::Held,
            Level::Falling => LinkState::Releasing,
        };
        let (name, detail) = (claim.id.label.to_string(), claim.volume.id.to_string());
        Link { name, detail, ..Link::new(kind, state) }
    };
    let mut links = [link(LinkKind::Stage, stage), link(LinkKind::Publish, claim.level)];
    let is_at_stage = claim.level == Level::Down && (claim.is_over || stage != Level::Up);
    let next = &mut links[usize::from(!is_at_stage)];
    if claim.is_over && next.state == LinkState::Held {
        next.state = LinkState::Releasing;
    }
    if let Some(wait) = claim.wait.as_ref().or(stage_wait) {
        next.wait_for(wait, wait.is_lasting());
    }
    links
}

/// Those of one task, or those of the group: what its job needs, and what the host has besides.
fn fixture_links(alloc: &Alloc, task: Option<&TaskName>) -> Vec<Link> {
    let group = alloc.known.as_ref().and_then(|known| known.work.group());
    let needed = group
        .into_iter()
        .flat_map(|group| group.tasks.iter().flat_map(move |it| Fixture::needed_by(group, it)));
    let mut fixtures: BTreeMap<_, _> = needed.map(|fixture| (fixture, None)).collect();
    fixtures.extend(alloc.fixtures.waits().map(|(fixture, wait)| (fixture.clone(), wait)));
    let own = fixtures.iter().filter(|(fixture, _)| fixture.task() == task);
    let mut links: Vec<_> =
        own.map(|(fixture, wait)| fixture_link(alloc, fixture, wait.as_ref())).collect();
    links.sort_by_key(|link| link.kind);
    links
}

fn fixture_link(alloc: &Alloc, fixture: &Fixture, wait: Option<&Wait>) -> Link {
    let (kind, name) = match fixture {
        Fixture::Image(_) => (LinkKind::Image, ""),
        Fixture::GroupNetwork | Fixture::TaskNetwork(_) => (LinkKind::Network, ""),
        Fixture::CarriedDisk => (LinkKind::Disk, ""),
        Fixture::Prepared(_, files) => (LinkKind::Files, files.name()),
    };
    // Files are not tracked once they are written: they go with the directory.
    let is_written = || {
        let tasks = alloc.record().into_iter().flat_map(|record| &record.status.tasks);
        let mut users = tasks.filter(|(name, _)| fixture.task().is_none_or(|it| it == *name));
        users.any(|(name, status)| match current_attempt(alloc, name) {
            Some((_, attempt)) => !attempt.lacks(fixture),
            None => status.started_at.is_some(),
        })
    };
    let state = match wait {
        Some(Wait::Step(step)) if *step == StepKind::to_acquire(fixture) => LinkState::Acquiring,
        Some(_) => LinkState::Releasing,
        None if alloc.fixtures.contains(fixture) => LinkState::Held,
        None if fixture.is_preparation() && is_written() => LinkState::Held,
        None => LinkState::Absent,
    };
    let mut link =
        Link { task: fixture.task().cloned(), name: name.into(), ..Link::new(kind, state) };
    if let Some(wait) = wait {
        link.wait_for(wait, has_failed(wait));
    }
    link
}

fn task_links(alloc: &Alloc, task: &TaskName) -> impl Iterator<Item = Link> {
    let (number, attempt) = current_attempt(alloc, task).unzip();
    let states = attempt.map_or([LinkState::Absent; 2], cgroup_and_process);
    let own = |link| Link { task: Some(task.clone()), ..link };
    let of_attempt = |kind, state| own(Link { attempt: number, ..Link::new(kind, state) });
    let last = [of_attempt(LinkKind::Cgroup, states[0]), of_attempt(LinkKind::Process, states[1])];
    let directory = own(directory_link(alloc, task, attempt));
    [directory].into_iter().chain(fixture_links(alloc, Some(task))).chain(last)
}

fn directory_link(alloc: &Alloc, task: &TaskName, attempt: Option<&Attempt>) -> Link {
    let status = alloc.record().map(|record| record.status.tasks.get(task));
    let was_made = status.is_none_or(|status| status.is_some_and(|it| it.attempt > 0));
    let state = match attempt {
        Some(it) if it.seen().is_some_and(|seen| seen.directory_lost) => LinkState::Absent,
        Some(it) if it.launch == Launch::Intended => LinkState::Acquiring,
        None if !was_made => LinkState::Absent,
        _ => LinkState::Held,
    };
    let step = StepKind::RemoveDirectory;
    let wait = match &alloc.removal {
        Removal::UnderWay => Wait::Step(step),
        Removal::Failed { error, .. } => Wait::Retry { step, error: error.clone() },
        _ => return Link::new(LinkKind::Directory, state),
    };
    let mut link = Link::new(LinkKind::Directory, LinkState::Releasing);
    link.wait_for(&wait, has_failed(&wait));
    link
}

fn cgroup_and_process(attempt: &Attempt) -> [LinkState; 2] {
    use LinkState::{Absent, Acquiring, Held, Releasing};
    let Some(seen) = attempt.seen() else { return [Held, Held] };
    let cgroup = if seen.cgroup == CgroupSeen::Absent { Absent } else { Held };
    let may_have_process = !matches!(seen.cgroup, CgroupSeen::Absent | CgroupSeen::Empty)
        || matches!(seen.keeper, KeeperSeen::Starting | KeeperSeen::Running(_))
        || attempt.launch == Launch::MayBeQueued;
    match attempt.letting_go_since {
        Some(_) if may_have_process => [cgroup, Releasing],
        Some(_) => [Releasing, Absent],
        None if attempt.running().is_some() => [cgroup, Held],
        None if attempt.launch >= Launch::CgroupMade => [cgroup, Acquiring],
        None if attempt.launch == Launch::DirectoryMade && attempt.awaited().next().is_none() => {
            [Acquiring, Absent]
        }
        None => [Absent, Absent],
    }
}

/// Puts a task's wait on the link that it is for, unless another link already tells of it.
fn attach(links: &mut [Link], task: &TaskName, wait: &Wait, is_overdue: bool) {
    let is_told = |kinds: &[LinkKind]| {
        let mut relevant = links.iter().filter(|it| it.task.as_ref().is_none_or(|it| it == task));
        relevant.any(|link| kinds.contains(&link.kind) && link.wait.is_some())
    };
    let kind = match wait {
        Wait::Running => return,
        Wait::Volume { .. } if is_told(&[LinkKind::Stage, LinkKind::Publish]) => return,
        Wait::Preparation(_) | Wait::Step(StepKind::PullImage | StepKind::MakeNetwork)
            if is_told(&[LinkKind::Network, LinkKind::Disk, LinkKind::Files, LinkKind::Image]) =>
        {
            return;
        }
        Wait::Step(step) | Wait::Retry { step, .. } => match step {
            StepKind::MakeDirectory => LinkKind::Directory,
            StepKind::MakeCgroup | StepKind::RemoveCgroup => LinkKind::Cgroup,
            _ => LinkKind::Process,
        },
        _ => LinkKind::Process,
    };
    let is_it = |link: &&mut Link| link.kind == kind && link.task.as_ref() == Some(task);
    if let Some(link) = links.iter_mut().find(is_it) {
        link.wait_for(wait, is_overdue || has_failed(wait));
    }
}

fn has_failed(wait: &Wait) -> bool {
    match wait {
        Wait::Volume { wait, .. } => wait.is_lasting(),
        _ => matches!(wait, Wait::Retry { .. } | Wait::LedgerFailing(_)),
    }
}
