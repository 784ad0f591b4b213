//! The agent dies at each point of a story, and the story must end as if it had not.
//!
//! A story is first rehearsed, with an agent that only logs the points that it reaches. Then it is
//! played once for each entry in that log.

use std::collections::{BTreeMap, BTreeSet};

use node::crash::{Effect, Point, REACHED, STRUCK};
use reconcile::StepKind::{self, *};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use testkit::{Isolation, isolated};

use super::backend::Kind;
use super::container::a_container_is_pulled_reached_and_stopped;
use super::life::{a_mounted_volume_is_adopted, a_volume_lives_and_dies};
use super::stage::{Stage, at_length, filter, is_chosen};
use super::witness::{UNKNOWN, Witness, exit_codes};
use crate::harness::host;

struct Story {
    /// Plays it up to the allocation's end. It gives the order to the agent that is to die.
    play: fn(&mut Stage, &Witness, order: &str),
    /// The story fails unless an agent died both before and after each of these.
    covers: &'static [StepKind],
    subject: Subject,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Task,
    Container,
    Volume(Kind),
}

impl Story {
    /// A story of a task leaves probes, which come on their own clock, to those of volumes. The
    /// other stories leave to it all steps but the ones that they cover.
    fn dies_at(&self, point: Point) -> bool {
        match point {
            Point::Before(Effect::Step(step)) | Point::After(Effect::Step(step)) => {
                self.covers.contains(&step) || (self.subject == Subject::Task && step != Probe)
            }
            _ => true,
        }
    }
}

const BATCH: Story = Story {
    play: a_batch_task_fails_and_then_succeeds,
    covers: &[Inventory, ReserveCores, MakeDirectory, Prepare, MakeCgroup, Launch, Observe],
    subject: Subject::Task,
};
const SERVICE: Story = Story {
    play: a_service_exits_restarts_and_is_stopped,
    covers: &[Launch, AskToStop, RemoveCgroup, Forget, RemoveDirectory],
    subject: Subject::Task,
};
const RESTART: Story = Story {
    play: a_service_is_told_to_restart,
    covers: &[AskToStop, Launch],
    subject: Subject::Task,
};
const DOUBT: Story =
    Story { play: an_agent_dies_about_to_launch, covers: &[Settle], subject: Subject::Task };
const ORPHAN: Story = Story {
    play: a_keeper_dies_and_leaves_a_daemon,
    covers: &[KillCgroup],
    subject: Subject::Task,
};
const ORPHAN_ON_V1: Story = Story { covers: &[Freeze, KillEach, Thaw], ..ORPHAN };
const CONTAINER: Story = Story {
    play: a_container_is_pulled_reached_and_stopped,
    covers: &[PullImage, MakeNetwork, Launch, RemoveNetwork, UnpinImage],
    subject: Subject::Container,
};
const CSI: Story = Story {
    play: a_volume_lives_and_dies,
    covers: &[Errand, StepKind::Stage, Publish, Launch, Grow, Unpublish, Unstage],
    subject: Subject::Volume(Kind::Csi),
};
const DOCKER: Story =
    Story { covers: &[Errand, Publish, Unpublish], subject: Subject::Volume(Kind::Docker), ..CSI };
const LOCAL: Story = Story {
    covers: &[Errand, StepKind::Stage, Publish, Grow, Unpublish, Unstage],
    subject: Subject::Volume(Kind::Local),
    ..CSI
};
const ADOPTION: Story =
    Story { play: a_mounted_volume_is_adopted, covers: &[Inventory, Probe, LookAtVolume], ..CSI };

/// At these the agent also gets SIGTERM, and so shuts down in the middle of a kill.
const STEPS_OF_A_KILL: [StepKind; 6] =
    [AskToStop, KillCgroup, Freeze, KillEach, Thaw, RemoveCgroup];

#[test]
fn every_step_is_covered_by_a_story() {
    let stories = [
        BATCH,
        SERVICE,
        RESTART,
        DOUBT,
        ORPHAN,
        ORPHAN_ON_V1,
        CONTAINER,
        CSI,
        DOCKER,
        LOCAL,
        ADOPTION,
    ];
    let is_covered = |step: &&StepKind| stories.iter().any(|story| story.covers.contains(step));
    let missed: Vec<_> = StepKind::ALL.iter().filter(|step| !is_covered(step)).collect();
    assert!(missed.is_empty(), "no story reaches {missed:?}");
}

#[test]
fn a_batch_task_runs_once_for_each_attempt() {
    isolated(|| die_at_every_point(&BATCH));
}

#[test]
fn a_service_is_launched_restarted_and_stopped() {
    isolated(|| die_at_every_point(&SERVICE));
}

#[test]
fn a_restart_that_was_acknowledged_happens() {
    isolated(|| die_at_every_point(&RESTART));
}

#[test]
fn a_doubtful_launch_is_settled_despite_a_second_crash() {
    isolated(|| die_at_every_point(&DOUBT));
}

#[test]
fn the_kill_of_a_dead_keepers_task_finishes() {
    isolated(|| die_at_every_point(&ORPHAN));
}

#[test]
fn the_kill_of_a_dead_keepers_task_finishes_on_v1_alone() {
    Isolation::default().cgroup_v1_only().run(|| die_at_every_point(&ORPHAN_ON_V1));
}

#[test]
fn a_container_leaves_no_pin_address_or_rule() {
    at_length(|| die_at_every_point(&CONTAINER));
}

#[test]
fn a_csi_volume_lives_its_life_with_no_violation() {
    at_length(|| die_at_every_point(&CSI));
}

#[test]
fn every_mount_of_a_docker_volume_gets_its_unmount() {
    at_length(|| die_at_every_point(&DOCKER));
}

#[test]
fn a_local_volume_keeps_its_data_and_leaves_no_loop_device() {
    at_length(|| die_at_every_point(&LOCAL));
}

#[test]
fn a_mounted_volume_is_adopted_despite_a_second_crash() {
    at_length(|| die_at_every_point(&ADOPTION));
}

fn a_batch_task_fails_and_then_succeeds(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.replace_agent(order);
    let job = witness.batch(1, "test -e failed || { : >failed; exit 7; }");
    stage.server.submit(&job.with_group(json!({ "EphemeralDisk": { "Sticky": true } })));
    let task = stage.wait_until_complete(witness);
    assert_eq!((witness.runs(), exit_codes(&task)), (2, vec![7, 0]), "{task:#}");
    assert_eq!(task["Restarts"], 1, "{task:#}");
}

fn a_service_exits_restarts_and_is_stopped(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.replace_agent(order);
    stage.server.submit(&witness.service(1));
    host::signal(stage.wait_until_up(witness, 0).0.main, Signal::USR1);
    stage.wait_until_up(witness, 1);
    stage.server.stop_job(&witness.id);
    let task = stage.wait_until_complete(witness);
    assert_eq!((witness.runs(), exit_codes(&task)), (2, vec![7, 3]), "{task:#}");
}

fn a_service_is_told_to_restart(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.server.submit(&witness.service(0));
    stage.wait_until_up(witness, 0);
    stage.replace_agent(order);
    let alloc = stage.alloc(witness).unwrap()["ID"].take();
    let path = |call| format!("client/allocation/{}/{call}", alloc.as_str().unwrap());
    stage.wait("the agent has found the task", |stage| stage.node.try_get(&path("stats")));
    // With no answer, the restart may happen or not.
    let answer = stage.node.request(Method::PUT, &path("restart")).json(&json!({})).send();
    if let Ok(response) = answer {
        response.error_for_status().unwrap();
        stage.wait_until_up(witness, 1);
        assert_eq!(witness.runs(), 2);
    }
    stage.server.stop_job(&witness.id);
    let task = stage.wait_until_complete(witness);
    assert!(witness.runs() <= 2 && !exit_codes(&task).contains(&UNKNOWN), "{task:#}");
}

fn an_agent_dies_about_to_launch(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.replace_agent("agent:before-launch:1:kill");
    stage.server.submit(&witness.batch(0, "true"));
    let _killed = stage.node.process.wait();
    stage.replace_agent(order);
    let task = stage.wait_until_complete(witness);
    assert_eq!((witness.runs(), exit_codes(&task)), (1, vec![0]), "{task:#}");
    assert_eq!(task["Restarts"], 0, "{task:#}");
}

fn a_keeper_dies_and_leaves_a_daemon(stage: &mut Stage, witness: &Witness, order: &str) {
    stage.server.submit(&witness.service(1));
    let (first, _) = stage.wait_until_up(witness, 0);
    stage.replace_agent(order);
    host::signal(first.keeper, Signal::KILL);
    stage.wait_until_up(witness, 1);
    stage.reprieve();
    stage.server.stop_job(&witness.id);
    let task = stage.wait_until_complete(witness);
    assert_eq!((witness.runs(), exit_codes(&task)), (2, vec![UNKNOWN, 3]), "{task:#}");
}

fn die_at_every_point(story: &Story) {
    let stage = match story.subject {
        Subject::Task => Some(Stage::new()),
        Subject::Container => Stage::for_containers(),
        Subject::Volume(kind) => Stage::with(kind),
    };
    let Some(mut stage) = stage else { return };
    let mut play = |order: &str| {
        let witness = Witness::new();
        (story.play)(&mut stage, &witness, order);
        stage.collect(&witness);
        stage.reprieve();
        stage.doomed_log.clone()
    };
    let rehearsal = points_in(&play("agent:rehearsal"), REACHED);
    let (mut occurrences, mut deaths) = (BTreeMap::new(), BTreeSet::new());
    for point in rehearsal.into_iter().filter(|point| story.dies_at(*point)) {
        let occurrence = *occurrences.entry(point).and_modify(|count| *count += 1).or_insert(1);
        for how in ways_to_die(point) {
            let order = format!("agent:{point}:{occurrence}:{how}");
            // Looks and writes are merged when they come close together, so a run may have fewer
            // than the rehearsal had. It is judged all the same, but does not count as a death.
            if is_chosen(&order) && points_in(&play(&order), STRUCK) == [point] {
                deaths.insert((point, occurrence, how));
            }
        }
    }
    println!("{} deaths", deaths.len());
    let effects = story.covers.iter().copied().map(Effect::Step).chain([Effect::LedgerWrite]);
    for point in effects.flat_map(Effect::points).filter(|_| filter().is_none()) {
        for how in ways_to_die(point) {
            assert!(deaths.contains(&(point, 1, how)), "no agent died by {how} at {point}");
        }
    }
}

fn ways_to_die(point: Point) -> &'static [&'static str] {
    let mut points = STEPS_OF_A_KILL.into_iter().flat_map(|step| Effect::Step(step).points());
    if points.any(|other| other == point) { &["kill", "term"] } else { &["kill"] }
}

/// The points that the log names after `phrase`, in order.
fn points_in(log: &str, phrase: &str) -> Vec<Point> {
    let named = |name| Effect::all().flat_map(Effect::points).find(|it| it.to_string() == name);
    log.lines().filter_map(|line| named(line.split_once(phrase)?.1)).collect()
}
