//! The agent, or the `local` plugin, dies in the midst of a call, and the volume's life must go on
//! as if it had not.

use std::fs;

use testkit::wait_until;
use testplugin::{Fault, Method};

use super::backend::Kind;
use super::life::{Act, Life};
use super::stage::{Stage, at_length, is_chosen};
use super::witness::Witness;
use crate::harness::{host, write_file};

const DOCKER_CALLS: [(Method, Act); 4] = [
    (Method::Create, Act::Create),
    (Method::Publish, Act::Mount),
    (Method::Unpublish, Act::Release),
    (Method::Delete, Act::Delete),
];
const CALLS_OF_CSI_ALONE: [(Method, Act); 6] = [
    (Method::Attach, Act::Mount),
    (Method::Stage, Act::Mount),
    (Method::Expand, Act::Grow),
    (Method::Grow, Act::Grow),
    (Method::Unstage, Act::Release),
    (Method::Detach, Act::Release),
];
/// The points of `localdisk::pause` that a volume's life reaches.
const PAUSES_OF_LOCAL: [(&str, Act); 6] = [
    ("reserved", Act::Create),
    ("filled", Act::Create),
    ("ready", Act::Create),
    ("attached", Act::Mount),
    ("mounted", Act::Mount),
    ("expansion-reserved", Act::Grow),
];

#[test]
fn the_agent_dies_during_each_csi_call() {
    at_length(|| die_during(Kind::Csi, &[&DOCKER_CALLS[..], &CALLS_OF_CSI_ALONE].concat()));
}

#[test]
fn the_agent_dies_during_each_docker_call() {
    at_length(|| die_during(Kind::Docker, &DOCKER_CALLS));
}

/// The plugin holds the dead agent's call until the next agent has made one, so the two meet.
fn die_during(kind: Kind, calls: &[(Method, Act)]) {
    let Some(mut stage) = Stage::with(kind) else { return };
    for &(method, act) in calls {
        let faults = [("before", Fault::hang_before(method)), ("after", Fault::hang_after(method))];
        for (side, fault) in faults {
            if !is_chosen(&format!("call:{method:?}:{side}")) {
                continue;
            }
            let witness = Witness::new();
            let hang = stage.backend.strict().inject(fault.on(&witness.id).once());
            let calls_so_far = |stage: &Stage| {
                stage.backend.strict().calls().iter().filter(|it| it.volume == witness.id).count()
            };
            play(&mut stage, &witness, act, |stage| {
                hang.wait_until_hit();
                let before = calls_so_far(stage);
                stage.replace_agent("");
                wait_until("the next agent calls the plugin", || calls_so_far(stage) > before);
                hang.release();
            });
        }
    }
}

#[test]
fn local_dies_in_the_midst_of_its_work_alone_and_with_its_agent() {
    at_length(|| {
        let Some(mut stage) = Stage::with(Kind::Local) else { return };
        stage.node.set_env("LOCALDISK_PAUSES", testkit::scratch().to_str().unwrap());
        stage.replace_agent("");
        for (point, act) in PAUSES_OF_LOCAL {
            for (who, takes_agent) in [("alone", false), ("with-agent", true)] {
                if !is_chosen(&format!("local:{point}:{who}")) {
                    continue;
                }
                let pause = write_file(point, "");
                let reached = pause.with_extension("reached");
                play(&mut stage, &Witness::new(), act, |stage| {
                    wait_until("the plugin reaches the point", || reached.exists());
                    let plugin = stage.node.local_plugin();
                    // Stopped, it gets no further, and its successor finds no pause.
                    host::stop(plugin);
                    [&pause, &reached].iter().for_each(|file| fs::remove_file(file).unwrap());
                    if takes_agent {
                        stage.node.kill();
                    }
                    host::kill(plugin);
                    if takes_agent {
                        stage.replace_agent("");
                    }
                });
            }
        }
    });
}

fn play(stage: &mut Stage, witness: &Witness, when: Act, strike: impl Fn(&mut Stage)) {
    let mut strikes = 0;
    let mut meddler = |act, stage: &mut Stage| {
        if act == when {
            strike(stage);
            strikes += 1;
        }
    };
    Life::new(stage, witness, &mut meddler).live();
    assert_eq!(strikes, 1);
    stage.collect(witness);
}
