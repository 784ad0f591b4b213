//! What holds up a turn to restart in, and what frees it.

use std::sync::Arc;

use control::State;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;

impl Cluster {
    fn say_of_turns(&mut self, alloc: &Allocation, phase: Phase, turns: Turns) {
        let old = AllocStatus::clone(&self.alloc(alloc.id).status);
        let status = AllocStatus { revision: old.revision + 1, phase, turns, ..old };
        self.report_from(alloc.node, [(alloc.id, status)], None);
    }

    fn ask_turn(&mut self, alloc: &Allocation) {
        let ended = self.alloc(alloc.id).status.turns.ended;
        self.say_of_turns(alloc, Phase::Running, Turns { is_asking: true, ended });
    }

    fn end_turn(&mut self, id: AllocId) {
        let (alloc, ended) = (self.alloc(id).clone(), self.assigned[&id].turn.unwrap());
        self.say_of_turns(&alloc, Phase::Running, Turns { is_asking: false, ended });
    }

    fn turn_holders(&self) -> Vec<AllocId> {
        self.wanted("web").iter().filter(|it| it.holds_turn()).map(|it| it.id).collect()
    }

    fn turn_wait(&self, alloc: &Allocation) -> String {
        self.state.turn_wait(self.alloc(alloc.id)).unwrap()
    }
}

/// Three instances that run, each on a node of its own. The first has a turn, and the second waits.
fn rolling_restart() -> (Cluster, [Arc<Allocation>; 3]) {
    let mut cluster = Cluster::with((1..=4).map(node));
    let large = |group: &mut Group| group.tasks[0].resources.memory_mb = 600;
    cluster.run(job("web", JobKind::Service, 3).group(large));
    let all = cluster.wanted("web");
    all.iter().for_each(|alloc| cluster.report(alloc, Phase::Running));
    all[..2].iter().for_each(|alloc| cluster.ask_turn(alloc));
    assert_eq!(cluster.turn_holders(), [all[0].id]);
    (cluster, all.try_into().unwrap())
}

#[test]
fn a_turn_outlasts_a_leader_and_the_next_waits_until_it_is_ended() {
    let (mut cluster, [first, second, _]) = rolling_restart();
    cluster.restart_and_rejoin();
    cluster.wait(seconds(3600));
    let wait = cluster.turn_wait(&second);
    assert!(wait.contains(&format!("{} has its turn", first.id.short())), "{wait}");
    cluster.end_turn(first.id);
    assert_eq!(cluster.turn_holders(), [second.id]);
}

#[test]
fn the_turn_of_an_instance_that_fails_passes_to_its_successor() {
    let (mut cluster, [first, second, _]) = rolling_restart();
    cluster.say_of_turns(&first, Phase::Failed, Turns::default());
    assert!(cluster.turn_wait(&second).contains("failed during its turn"));
    cluster.wait(seconds(6));
    let successor = cluster.alloc(cluster.alloc(first.id).next.unwrap()).clone();
    cluster.report(&successor, Phase::Running);
    assert_eq!(cluster.turn_holders(), [successor.id]);

    // It may not be rescheduled again, so the rest wait for an operator.
    cluster.say_of_turns(&successor, Phase::Failed, Turns::default());
    cluster.wait(seconds(60));
    assert_eq!(cluster.turn_holders(), []);
    cluster.command(stop("web", false));
    assert_eq!(cluster.state.turn_wait(cluster.alloc(second.id)), None);
}

#[test]
fn the_turn_of_an_instance_on_a_dead_node_passes_to_its_successor() {
    let (mut cluster, [first, second, _]) = rolling_restart();
    cluster.lose(first.node);
    let successor = cluster.alloc(first.id).next.unwrap();
    assert_eq!(cluster.turn_holders(), [successor]);
    cluster.end_turn(successor);
    assert_eq!(cluster.turn_holders(), [second.id]);
}

#[test]
fn an_instance_on_probation_holds_up_the_others_and_not_itself() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(rolling(job("web", JobKind::Service, 2), |_| {}));
    let [healthy, new] = &cluster.wanted("web")[..] else { panic!() };
    cluster.judge(healthy, true);
    cluster.ask_turn(healthy);
    cluster.ask_turn(new);
    assert_eq!(cluster.turn_holders(), [new.id]);
    cluster.end_turn(new.id);
    assert!(cluster.turn_wait(healthy).ends_with("is not yet healthy"));
    let ended = cluster.alloc(new.id).status.turns;
    cluster.judge(new, true);
    cluster.say_of_turns(new, Phase::Running, ended);
    assert_eq!(cluster.turn_holders(), [healthy.id]);
}

#[test]
fn a_deployment_takes_nothing_down_beside_a_turn_but_replaces_its_holder() {
    let mut cluster = Cluster::with([node(1)]);
    let spec = rolling(job("web", JobKind::Service, 2), |_| {});
    cluster.deploy(spec.clone());
    let [first, second] = &cluster.wanted("web")[..] else { panic!() };
    cluster.ask_turn(second);
    assert!(!cluster.alloc(second.id).has_settled(), "a drain would not wait for it");
    cluster.run(spec.group(|group| group.tasks[0].user = Some("other".into())));
    assert_eq!(
        (cluster.stop_reason(first), cluster.stop_reason(second)),
        (None, Some(StopReason::JobUpdated))
    );
}

#[test]
fn a_stored_template_and_its_turns_are_still_read() {
    let lines = include_str!("store-v4-templates.txt").lines();
    let state = State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    let standing = |it: &Arc<Allocation>| (it.holds_turn(), it.awaits_turn());
    assert_eq!(
        Vec::from_iter(state.job_allocations(&key("web")).map(standing)),
        [(true, false), (false, true)]
    );
    let task = &state.job(&key("web")).unwrap().job.spec.groups[0].tasks[0];
    assert_eq!(task.reaction(0), Some((&ChangeMode::Signal(Signal::Hup), seconds(5))));
    assert_eq!((task.resources.secrets_mb, task.restart.render_templates), (Some(2), true));
}
