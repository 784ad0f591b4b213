//! A launch sits in a spawner's queue while its agent dies, and runs after the next agent has
//! looked and found nothing.

use std::fs;

use node::crash::STRUCK;
use rustix::process::Signal;
use testkit::{isolated, wait_for, wait_until};

use super::stage::Stage;
use super::witness::{Witness, exit_codes};
use crate::harness::{host, volume};

fn processes_but_local() -> impl Iterator<Item = testkit::Process> {
    testkit::processes().into_iter().filter(|process| !volume::is_local_plugin(process))
}

/// Returns the stopped spawner, whose agent is dead.
fn queue_a_launch(stage: &mut Stage, witness: &Witness) -> u32 {
    // A first launch shows that the agent has heard from its spawner.
    let first = Witness::new();
    stage.server.submit(&first.batch(0, "true"));
    stage.wait_until_complete(&first);
    let is_spawner = |process: &testkit::Process| {
        process.argv.first().is_some_and(|name| name.trim() == "tentpeg-spawner")
    };
    let agent = stage.node.process.pid();
    let spawner = processes_but_local().find(|it| it.parent == agent && is_spawner(it)).unwrap();

    host::signal(spawner.pid, Signal::STOP);
    stage.server.submit(&witness.service(0));
    wait_until("a launch, with its two descriptors, is in the spawner's socket", || {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", spawner.pid)).unwrap();
        let mut facts = descriptors.flat_map(|entry| fs::read_to_string(entry?.path()));
        facts.any(|facts| facts.contains("scm_fds: 2"))
    });
    stage.node.kill();
    spawner.pid
}

/// Lets the spawner fork its keeper and exit, and waits until only the one run's keeper is left.
fn release(spawner: u32, keepers_left: usize) {
    host::signal(spawner, Signal::CONT);
    wait_until("the old spawner exits", || !testkit::is_alive(spawner));
    // Besides keepers, there are the server, the agent and its spawner, and two processes to a run.
    wait_until("a late keeper gives up", || processes_but_local().count() == 3 + 3 * keepers_left);
}

fn stop_and_find_one_run(stage: &mut Stage, witness: &Witness) {
    stage.server.stop_job(&witness.id);
    let task = stage.wait_until_complete(witness);
    assert_eq!((witness.runs(), exit_codes(&task)), (1, vec![3]), "{task:#}");
    stage.collect(witness);
}

#[test]
fn it_runs_nothing_once_the_attempt_is_settled() {
    isolated(|| {
        let (mut stage, witness) = (Stage::new(), Witness::new());
        let spawner = queue_a_launch(&mut stage, &witness);
        stage.replace_agent("");
        let (run, _) = stage.wait_until_up(&witness, 0);
        release(spawner, 1);
        assert_eq!(witness.run(), Some(run));
        stop_and_find_one_run(&mut stage, &witness);
    });
}

#[test]
fn it_is_adopted_if_it_runs_between_the_look_and_the_settling() {
    isolated(|| {
        let (mut stage, witness) = (Stage::new(), Witness::new());
        let spawner = queue_a_launch(&mut stage, &witness);
        let go_on = testkit::scratch().join("go-on");
        stage.replace_agent(&format!("agent:before-settle:1:hold={}", go_on.display()));
        stage.node.process.wait_for_output(STRUCK);
        release(spawner, 1);
        let run = wait_for("the late launch runs", || witness.run());
        fs::write(go_on, "").unwrap();
        assert_eq!(stage.wait_until_up(&witness, 0).0, run);
        stop_and_find_one_run(&mut stage, &witness);
    });
}

#[test]
fn it_runs_nothing_once_the_allocation_is_collected() {
    isolated(|| {
        let (mut stage, witness) = (Stage::new(), Witness::new());
        let spawner = queue_a_launch(&mut stage, &witness);
        stage.replace_agent("");
        stage.wait_until_up(&witness, 0);
        stage.server.stop_job(&witness.id);
        stage.wait_until_complete(&witness);
        stage.wait_for_baseline();
        release(spawner, 0);
        stage.collect(&witness);
        assert_eq!(witness.runs(), 1);
    });
}
