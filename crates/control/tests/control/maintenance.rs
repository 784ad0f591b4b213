//! An operator's commands, and a node's answers, for the stories of drains, holds and preemption.

use std::sync::Arc;
use std::time::Duration;

use control::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

pub const FORCE: Option<Duration> = Some(Duration::ZERO);
pub const AN_HOUR: Option<Duration> = Some(Duration::from_hours(1));

pub fn drain_on(number: u128, deadline: Option<Duration>, ignore_system_jobs: bool) -> Command {
    let spec = DrainSpec { deadline, ignore_system_jobs };
    Maintenance::Drain { node: node_id(number), spec, note: DrainNote::default() }.into()
}

pub fn drain(number: u128, deadline: Option<Duration>) -> Command {
    drain_on(number, deadline, false)
}

pub fn cancel(number: u128, mark_eligible: bool) -> Command {
    let (node, note) = (node_id(number), DrainNote::default());
    Maintenance::CancelDrain { node, mark_eligible, note }.into()
}

pub fn eligible(number: u128, is_eligible: bool) -> Command {
    Maintenance::SetEligibility { node: node_id(number), is_eligible }.into()
}

pub fn hold(alloc: &Allocation) -> Command {
    Maintenance::Hold { alloc: alloc.id, message: "fsck".into() }.into()
}

pub fn release(alloc: &Allocation) -> Command {
    Maintenance::Release { alloc: alloc.id }.into()
}

pub fn let_all_preempt() -> Command {
    let preemption = Preemption { service: true, batch: true, system: true, sysbatch: true };
    let config = SchedulerConfig { preemption, ..Default::default() };
    Maintenance::ConfigureScheduler { config, expected: None }.into()
}

pub fn with_priority(spec: JobSpec, priority: u32) -> JobSpec {
    JobSpec { priority, ..spec }
}

impl Cluster {
    /// It runs, and passes any probation.
    pub fn thrive(&mut self, alloc: &Allocation) {
        match self.alloc(alloc.id).probation {
            Some(_) => self.judge(alloc, true),
            None => self.report(alloc, Phase::Running),
        }
    }

    /// Runs a job until all of it is well.
    pub fn bring_up(&mut self, spec: JobSpec) -> Vec<Arc<Allocation>> {
        let id = spec.key.id.clone();
        self.run(spec);
        self.answer_all();
        self.wanted(&id).iter().for_each(|alloc| self.thrive(alloc));
        self.wanted(&id)
    }

    /// Those that are told to stop, and have not ended.
    pub fn stopping(&self) -> Vec<Arc<Allocation>> {
        let all = self.state.allocations(..);
        all.filter(|alloc| alloc.stop.is_some() && alloc.holds_resources()).cloned().collect()
    }

    pub fn finish_stops(&mut self) {
        self.stopping().iter().for_each(|alloc| self.finish(alloc));
    }

    pub fn drain_status(&self, number: u128) -> DrainStatus {
        self.state.node(node_id(number)).unwrap().last_drain.as_ref().unwrap().status
    }

    pub fn events(&self, number: u128) -> Vec<&str> {
        self.state.node(node_id(number)).unwrap().events.iter().map(|it| &*it.message).collect()
    }

    pub fn waits(&self, alloc: &Allocation) -> String {
        self.state.maintenance_waits(self.alloc(alloc.id)).join("; ")
    }
}

#[test]
fn drains_holds_and_preemptions_are_read_from_the_fourth_format() {
    let lines = include_str!("store-v4-drain.txt").lines();
    let state = State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    assert!(state.scheduler_record().unwrap().config.preemption.service);
    let node = state.node(node_id(1)).unwrap();
    assert_eq!((node.is_ineligible, node.drain.unwrap().spec.deadline), (true, AN_HOUR));
    assert_eq!(node.last_drain.as_ref().unwrap().status, DrainStatus::Draining);
    let held = state.held(&key("high")).next().unwrap();
    assert_eq!(held.hold.as_ref().unwrap().message, "fsck");
    assert_eq!(state.allocation(held.preempted[0]).unwrap().preempted_by, Some(held.id));
    assert_eq!(state.version(held.job_index).unwrap().spec.groups[0].migrate.max_parallel, 2);
}
