//! Steps, their results and the server's storage, each in a line.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use control::State;
use model::controller::{Answer, Call};
use reconcile::KeeperSeen::{Ended, Running, Starting};
use reconcile::{Step, StepResult, VolumeAction};

pub(crate) struct Brief<'a, T>(pub &'a T);

impl Display for Brief<'_, Step> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.0.kind().name();
        match self.0 {
            Step::Attempt(attempt, _) => write!(f, "{kind} {attempt:?}"),
            Step::Fixture(id, _) => write!(f, "{kind} {:?} of {:?}", id.fixture, id.alloc),
            Step::Probe(endpoint) => write!(f, "{kind} {endpoint} {:?}", endpoint.task),
            Step::Volume(
                handle,
                VolumeAction::Publish { claim, .. } | VolumeAction::Unpublish { claim, .. },
            ) => write!(f, "{kind} {} for {:?}.{}", handle.id, claim.alloc, claim.label),
            Step::Volume(handle, _) => write!(f, "{kind} {}", handle.id),
            Step::Errand(id, _, call) => match &**call {
                Call::Create { name, .. } => write!(f, "{kind} {id:?} Create {name}"),
                Call::Attach { volume, node, .. } => {
                    write!(f, "{kind} {id:?} Attach {volume} to {node}")
                }
                Call::Capacity { shape, .. } => {
                    write!(f, "{kind} {id:?} Capacity {:?}", shape.parameters)
                }
                other => write!(f, "{kind} {id:?} {other:?}"),
            },
            other => write!(f, "{other:?}"),
        }
    }
}

impl Display for Brief<'_, StepResult> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen = match self.0 {
            StepResult::Seen(seen) => seen,
            StepResult::Probed(facts) => return write!(f, "version {}", facts.version),
            StepResult::Faulted(fault) => return write!(f, "{:?} ({fault})", fault.code),
            StepResult::Answered(Answer::Volumes { entries, .. }) => {
                let ids = entries.iter().map(|it| &it.backing.external_id);
                return write!(f, "{:?}", Vec::from_iter(ids));
            }
            StepResult::VolumeSeen(seen) => {
                let claims = seen.claims.iter().map(|(id, (level, _))| (id.alloc, level));
                return write!(f, "{:?}, {:?}", seen.stage, Vec::from_iter(claims));
            }
            other => return write!(f, "{other:?}"),
        };
        match &seen.keeper {
            Starting => f.write_str("Starting"),
            Running(running) => f.write_str(if running.stopping { "Stopping" } else { "Running" }),
            Ended(ending) => write!(f, "{:?}, interrupted: {}", ending.outcome, ending.interrupted),
            other => write!(f, "{other:?}"),
        }?;
        write!(f, ", {:?}{}", seen.cgroup, if seen.directory_lost { ", no directory" } else { "" })
    }
}

pub(crate) fn storage_story(state: &State) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for volume in state.volumes(..) {
        let (key, id) = (&volume.spec.key, &volume.spec.key.id);
        let backing = volume.backing.as_ref().map(|it| (&it.external_id, it.bytes));
        let fate = if volume.is_being_deleted { ", being deleted" } else { "" };
        facts.insert(format!("volume {id}: {backing:?}{fate}"));
        facts.extend(state.volume_claims(key).map(|claim| {
            let (alloc, node, status) = (claim.id.alloc, claim.node, &claim.status);
            let grant = if claim.is_granted { "granted" } else { "withheld" };
            format!(
                "claim {alloc:?} of {id} on {node:?}: {grant}, {:?}, {:?}",
                status.phase, status.trouble
            )
        }));
        let attachments = state.volume_attachments(key);
        facts.extend(attachments.map(|it| format!("{id} on {:?}: {:?}", it.node, it.stage)));
        facts.extend(state.pending_operations(key).map(|it| {
            format!(
                "{} {:?} of {id} by {:?}: {:?}",
                it.kind.name(),
                it.id,
                it.controller,
                it.status
            )
        }));
    }
    for provider in state.providers() {
        let node = provider.record.key.node;
        let pools = provider.pools().map(|it| (it.profile, it.free_bytes >> 20));
        facts.insert(format!("MiB on offer on {node:?}: {:?}", Vec::from_iter(pools)));
        let listed = provider.preexisting().map(|it| &it.external_id);
        facts.insert(format!("pre-existing on {node:?}: {:?}", Vec::from_iter(listed)));
    }
    facts
}

pub(crate) fn maintenance_story(state: &State) -> impl Iterator<Item = String> {
    let nodes = state.nodes(..).filter(|node| node.is_ineligible).map(|node| {
        format!("{:?} is ineligible, with drain {:?}", node.info.id, node.drain.map(|it| it.spec))
    });
    nodes.chain(state.deployments(..).map(|it| {
        let groups = it.groups.values().map(|group| (group.placed, group.healthy, group.desired));
        let (job, counts) = (&it.job.id, Vec::from_iter(groups));
        format!("deployment of {job} v{}: {}, {counts:?}", it.job_version, it.description())
    }))
}

pub(crate) fn part_in_rollout(alloc: &model::Allocation) -> String {
    let marks = [
        (alloc.is_canary(), ", canary"),
        (alloc.hold.is_some(), ", held"),
        (alloc.verdict().is_some_and(|it| it.is_healthy), ", healthy"),
        (alloc.verdict().is_some_and(|it| !it.is_healthy), ", unhealthy"),
    ];
    marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark).collect()
}
