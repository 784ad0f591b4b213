//! What is done to the cluster, and how it is undone.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use fastrand::Rng;
use rustix::process::Signal;
use testkit::is_alive;

use super::cast::{Cluster, Node, keepers_of, local_plugin_of, spawner_of};
use super::churn;
use super::residents::{self, Residents};
use crate::harness::{Agent, Program, host};

/// One that names no node is for the abused one, but for the kills of keepers and of the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillServer,
    KillAgent,
    WipeLedger,
    WipeDataDir,
    KillSpawner,
    KillLocalPlugin,
    KillResidentsKeeper(usize),
    KillChurnsKeepers,
    KillCsiPlugin(Node),
    PauseCsiPlugin(Node),
}

impl Fault {
    pub fn deck(rng: &mut Rng) -> Vec<Self> {
        let mut deck = vec![
            Self::KillAgent,
            Self::KillAgent,
            Self::WipeLedger,
            Self::WipeDataDir,
            Self::KillSpawner,
            Self::KillLocalPlugin,
            Self::KillResidentsKeeper(rng.usize(residents::MORTAL)),
            Self::KillChurnsKeepers,
        ];
        deck.extend(Node::BOTH.map(Self::KillCsiPlugin));
        deck.extend(Node::BOTH.map(Self::PauseCsiPlugin));
        deck
    }

    /// Returns whether its target was there to be struck.
    pub fn strike(self, cluster: &mut Cluster, residents: &mut Residents) -> bool {
        let abused = &mut cluster.nodes[Node::Abused as usize];
        match self {
            Self::KillServer => kill_agent(&mut cluster.server),
            Self::KillAgent => kill_agent(abused),
            Self::WipeLedger => {
                kill_agent(abused);
                wipe(&abused.data_dir.join("client"))
            }
            Self::WipeDataDir => {
                kill_agent(abused);
                residents.excuse_all_on(Node::Abused);
                wipe(&abused.data_dir)
            }
            Self::KillSpawner => kill_all(spawner_of(abused)),
            Self::KillLocalPlugin => kill_all(local_plugin_of(abused)),
            Self::KillResidentsKeeper(index) => residents.kill_keeper(index),
            Self::KillChurnsKeepers => kill_all(keepers_of(churn::MARKER)),
            Self::KillCsiPlugin(node) => {
                let instance = &mut cluster.instances[node as usize];
                let was_alive = is_alive(instance.pid());
                instance.kill();
                was_alive
            }
            Self::PauseCsiPlugin(node) => {
                let pid = Some(cluster.instances[node as usize].pid()).filter(|pid| is_alive(*pid));
                pid.map(host::stop).is_some()
            }
        }
    }
}

/// Brings back what only an operator would. The node is not waited for, so that the next fault may
/// find it still recovering.
pub fn heal(cluster: &mut Cluster) {
    // A paused instance may hold the lock that the other needs in order to start.
    for pid in cluster.instances.iter().map(|it| it.pid()).filter(|pid| is_alive(*pid)) {
        host::signal(pid, Signal::CONT);
    }
    for instance in cluster.instances.iter_mut().filter(|it| !is_alive(it.pid())) {
        instance.restart();
    }
    for agent in [&mut cluster.server, &mut cluster.nodes[Node::Abused as usize]] {
        if was_killed(agent) {
            agent.respawn();
            agent.forget_earlier_runs(4);
        }
    }
    cluster.server.wait_ready();
}

fn kill_agent(agent: &mut Agent) -> bool {
    let is_up = !was_killed(agent);
    if is_up {
        agent.kill();
    }
    is_up
}

/// An agent that has ended in any other way fails the run.
fn was_killed(agent: &mut Agent) -> bool {
    let is_dead = !is_alive(agent.process.pid());
    if is_dead {
        let status = agent.process.wait().status;
        assert_eq!(status.signal(), Some(Signal::KILL.as_raw()), "an agent ended with {status}");
    }
    is_dead
}

pub fn kill_all(pids: impl IntoIterator<Item = u32>) -> bool {
    pids.into_iter().map(host::kill).count() > 0
}

/// It may leave something, where a task or a keeper makes files as fast as they are removed.
fn wipe(directory: &Path) -> bool {
    let existed = directory.exists();
    let _ = Program::new("rm").run(&["-rf", "--one-file-system", directory.to_str().unwrap()]);
    existed
}
