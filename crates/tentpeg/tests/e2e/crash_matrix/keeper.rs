//! A keeper dies at each point of each phase of its task's life. Its task's outcome may then be
//! unknown, but no second copy runs, and a launch that ran nothing costs no restart.

use std::fs::{self, File};
use std::path::PathBuf;

use keeper::RunDir;
use keeper::crash::{Point, marker};
use rustix::process::Signal;
use testkit::{Isolation, isolated};

use super::container;
use super::stage::{Stage, is_chosen};
use super::witness::{UNKNOWN, Witness, exit_codes};
use crate::harness::host;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Launch,
    /// The task exits and leaves its daemon, and the next attempt is launched.
    Restart,
    /// The task ignores its kill signal.
    Stop,
}

/// The moment at which one keeper dies.
struct Case {
    point: Point,
    phase: Phase,
    /// No keeper dies while this file exists, and one that dies makes it.
    marker: PathBuf,
}

#[test]
fn a_keeper_dies_at_every_point() {
    isolated(|| die_at(|point| point != Point::Frozen));
}

/// Only a kill differs on such a host.
#[test]
fn a_keeper_dies_at_every_point_of_a_kill_on_v1_alone() {
    let is_of_a_kill = |point| is_within(point, Point::KillBegun, Point::Thawed);
    Isolation::default().cgroup_v1_only().run(|| die_at(is_of_a_kill));
}

/// A container outlives its keeper, and so may the runtime. The agent must kill both, and start the
/// task again on the same pin and network.
#[test]
fn a_keeper_dies_at_every_point_of_a_containers_start() {
    isolated(|| {
        let Some(mut stage) = Stage::for_containers() else { return };
        for point in [&[Point::Spawned], Point::OF_CONTAINERS, &[Point::RunningRecorded]].concat() {
            let order = format!("keeper:{}", point.name());
            if is_chosen(&format!("{order}:Container")) {
                stage.replace_agent(&order);
                let witness = Witness::new();
                let task = container::live(&mut stage, &witness, 1);
                assert_eq!(exit_codes(&task), [UNKNOWN, 3], "{task:#}");
                stage.collect(&witness);
            }
        }
    });
}

fn is_within(point: Point, first: Point, last: Point) -> bool {
    (first as u8..=last as u8).contains(&(point as u8))
}

fn phases_that_reach(point: Point) -> &'static [Phase] {
    match point {
        _ if is_within(point, Point::Forked, Point::RunningTold) => {
            &[Phase::Launch, Phase::Restart]
        }
        _ if is_within(point, Point::StopReceived, Point::StopSignalled) => &[Phase::Stop],
        _ => &[Phase::Restart, Phase::Stop],
    }
}

fn die_at(is_included: impl Fn(Point) -> bool) {
    let mut stage = Stage::new();
    for &point in Point::ALL.iter().filter(|point| is_included(**point)) {
        let order = format!("keeper:{}", point.name());
        stage.replace_agent(&order);
        for &phase in phases_that_reach(point) {
            if is_chosen(&format!("{order}:{phase:?}")) {
                let marker = marker(&RunDir::new(stage.run_dir()), point);
                Case { point, phase, marker }.play(&mut stage);
            }
        }
    }
}

impl Case {
    fn play(&self, stage: &mut Stage) {
        File::create(&self.marker).unwrap();
        let witness = Witness::new();
        let mut restarts = self.restarts_lost_in(Phase::Launch);
        let job = witness.stubborn_service(restarts + 1 + self.restarts_lost_in(Phase::Restart));
        self.begin(Phase::Launch, stage, |stage| drop(stage.server.submit(&job)));
        let (run, task) = stage.wait_until_up(&witness, restarts);
        assert_eq!(exit_codes(&task), vec![UNKNOWN; restarts as usize], "{task:#}");

        let mut codes = [exit_codes(&task), vec![self.exit_code_in(Phase::Restart, 7)]].concat();
        codes.extend((0..self.restarts_lost_in(Phase::Restart)).map(|_| UNKNOWN));
        restarts += 1 + self.restarts_lost_in(Phase::Restart);
        self.begin(Phase::Restart, stage, |_| host::signal(run.main, Signal::USR1));
        let (_, task) = stage.wait_until_up(&witness, restarts);
        assert_eq!(exit_codes(&task), codes, "{task:#}");

        let runs = witness.runs();
        assert!((2..=restarts as usize + 1).contains(&runs), "{runs} runs: {task:#}");
        self.begin(Phase::Stop, stage, |stage| stage.server.stop_job(&witness.id));
        let task = stage.wait_until_complete(&witness);
        let code = self.exit_code_in(Phase::Stop, 128 + 9);
        assert_eq!(exit_codes(&task).last(), Some(&code), "{task:#}");
        stage.collect(&witness);
        assert_eq!(witness.runs(), runs, "it ran again after its stop");
    }

    /// Begins a phase, and if it is this case's, waits until a keeper has died in it.
    fn begin(&self, phase: Phase, stage: &mut Stage, cause: impl FnOnce(&Stage)) {
        if phase == self.phase {
            testkit::wait_until("no point of an earlier phase is still ahead", keepers_are_at_rest);
            fs::remove_file(&self.marker).unwrap();
        }
        cause(stage);
        testkit::wait_until("a keeper dies at the point", || self.marker.exists());
    }

    /// A launch costs a restart only if its task may have begun to run.
    fn restarts_lost_in(&self, phase: Phase) -> u32 {
        let may_have_run = is_within(self.point, Point::StartRecorded, Point::RunningTold);
        u32::from(phase == self.phase && may_have_run)
    }

    /// An exit code is lost only with a keeper that had yet to record it.
    fn exit_code_in(&self, phase: Phase, code: i64) -> i64 {
        // A task that exits by itself is reaped before the kill of what it leaves.
        let first = if phase == Phase::Stop { Point::StopReceived } else { Point::Reaped };
        let is_unrecorded = is_within(self.point, first, Point::Reaped);
        if phase == self.phase && is_unrecorded { UNKNOWN } else { code }
    }
}

/// Whether every keeper has gone, but for one that is waiting on its task.
fn keepers_are_at_rest() -> bool {
    let mut keepers = testkit::processes();
    keepers.retain(|process| keeper::attempt_kept_by(process.pid).unwrap().is_some());
    let status = |pid| fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    keepers.len() <= 1 && keepers.iter().all(|keeper| status(keeper.pid).contains("(sleeping)"))
}
