//! The keeper's own process, from its fork to its exit. It has one thread, and wakes only for an
//! event, or for a deadline: while it starts, signals or stops the task, at a lease's expiry, or after
//! a flood of output.
//!
//! [`run`] claims the attempt's token, `task` starts its process, and `supervise` is the loop. That
//! leaves output to `logs`, requests to `peers`, the lease to `leash`, a kill to `sweep`, and the
//! outcome to `recorder`.

mod container;
mod delivery;
mod exec;
mod failure;
mod leash;
mod logs;
mod main_process;
mod peers;
mod recorder;
mod rotation;
mod supervise;
mod sweep;
mod task;

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use linux::process::{Forker, Signals, Title};
use model::AttemptId;
use rustix::process::{getpid, set_child_subreaper, setsid};

use self::leash::Leash;
use self::peers::Peers;
use self::recorder::Recorder;
use self::supervise::Supervisor;
use self::task::Task;
use crate::crash::{self, Point};
use crate::launch::Setup;
use crate::protocol::Declined;
use crate::record::Header;
use crate::token::HeldToken;
use crate::{Event, Launch, Phase, State, wire};

/// Asks a keeper for a stop on the terms of its launch, for when its socket is lost. It is one that
/// no program sends its parent, and that no shutdown sends to everyone.
pub const STOP_SIGNAL: model::Signal = model::Signal::Pwr;

const TITLE: &str = "tentpeg-keeper";
const INIT_TITLE: &str = "tentpeg-init";

/// The attempt that a process says it keeps. Believe it only of one in the keepers' cgroup.
pub fn attempt_kept_by(pid: u32) -> linux::Result<Option<AttemptId>> {
    attempt_after(TITLE, pid)
}

/// The same, of the init that a leased task runs under.
pub fn attempt_leased_by(pid: u32) -> linux::Result<Option<AttemptId>> {
    attempt_after(INIT_TITLE, pid)
}

fn attempt_after(name: &str, pid: u32) -> linux::Result<Option<AttemptId>> {
    let title = linux::files::read_of_process(pid, "cmdline")?.unwrap_or_default();
    let title = String::from_utf8_lossy(&title);
    Ok(title.strip_prefix(name).and_then(|rest| rest.trim_matches([' ', '\0']).parse().ok()))
}

/// `connection` leads to the agent, and `payload` holds the launch.
pub(crate) fn run(
    setup: &Setup,
    forker: &Forker,
    title: &Title,
    connection: OwnedFd,
    payload: OwnedFd,
) {
    crash::reach(Point::Forked);
    let started_at = linux::now();
    let prepared = prepare(title, payload);
    let prepared = prepared.map_err(|error| Declined::Failed { reason: error.to_string() });
    let claimed = prepared.and_then(|(mut launch, signals)| {
        let header = Header {
            boot_id: setup.boot_id,
            started_at,
            kill_signal: launch.kill_signal,
            kill_timeout: launch.kill_timeout,
            note: launch.note.take(),
        };
        let (token, listener) = HeldToken::claim(&setup.run_dir, &launch.attempt, &header)?;
        Ok((launch, signals, token, listener))
    });
    let (mut launch, signals, token, listener) = match claimed {
        Ok(claimed) => claimed,
        Err(declined) => return drop(wire::send(&connection, &declined, &[])),
    };
    crash::reach(Point::Claimed);

    let mut peers = Peers::new(listener, connection);
    let mut recorder = Recorder::new(token, started_at, &launch.attempt, setup);
    let mut leash = None;
    let leashed = launch.lease.as_ref().map_or(Ok(()), |lease| {
        Ok(leash.insert(Leash::open(lease, &launch)?).fasten(&launch, forker, title)?)
    });
    let (container, leash) = (launch.container.take(), leash.as_ref());
    let start = |()| Task::start(&launch, container, leash, (setup, forker), &mut recorder.token);
    let started = leashed.and_then(start);
    let (outcome, stop_deadline) = match started {
        Ok((task, start)) => Supervisor::new(task, start, &mut recorder, &mut peers).run(&signals),
        Err(error) => {
            let lease_ran_out = leash.is_some_and(Leash::has_run_out);
            (recorder.record(error.into_ending(&launch.home), false, lease_ran_out), None)
        }
    };
    recorder.finish(&outcome);
    let state = State { stop_deadline, ..State::new(Phase::Ended(outcome)) };
    peers.say_farewell(&Event::State(state));
    crash::reach(Point::EndTold);
}

/// Signals are already blocked, as they are in the spawner.
fn prepare(title: &Title, payload: OwnedFd) -> Result<(Launch, Signals), Box<dyn Error>> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let mut json = Vec::new();
    File::from(payload).read_to_end(&mut json)?;
    // A parser's message may quote its input, which holds secrets.
    let launch: Launch = serde_json::from_slice(&json).or(Err("the launch is unreadable"))?;
    title.set(TITLE, &launch.attempt.to_string());
    Ok((launch, Signals::new(STOP_SIGNAL)?))
}
