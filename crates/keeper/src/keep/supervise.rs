//! The keeper's loop, from the creation of the task's process until nothing of the task is left.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use linux::process::{Child, Signals};
use model::{Signal, Uptime};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, WaitStatus, wait};

use super::container::Progress;
use super::failure::{StartError, reason_for};
use super::leash::{Due, Leash};
use super::main_process::{MainProcess, killed};
use super::peers::Peers;
use super::recorder::Recorder;
use super::sweep::{self, Sweep};
use super::task::{Start, Task, exit_of, number_of};
use crate::crash::{self, Point};
use crate::protocol::{ExecRequest, Request};
use crate::record::Entry;
use crate::{Ending, Event, Launch, Outcome, Phase, State};

/// How long to rest when the host is out of memory or descriptors, so as not to spin.
const REST: Duration = Duration::from_millis(20);

pub(super) struct Supervisor<'a, 'b> {
    launch: &'a Launch,
    task: Task<'a>,
    recorder: &'a mut Recorder<'b>,
    peers: &'a mut Peers,
    state: State,
    /// Set until it is known whether the main process reached its program.
    start: Option<Start>,
    /// A container has none until its program runs.
    main: Option<MainProcess>,
    /// Set when the main process is known to be finished, even if not yet reaped.
    outcome: Option<Outcome>,
    has_children: bool,
    oom_kills_at_stop: u64,
    sweep: Option<Sweep>,
}

/// What woke the loop.
#[derive(Clone, Copy)]
enum Source {
    Report,
    Mounts,
    Log(usize),
    Peer(usize),
    Listener,
    Signals,
}

impl<'a, 'b> Supervisor<'a, 'b> {
    pub fn new(
        task: Task<'a>,
        start: Start,
        recorder: &'a mut Recorder<'b>,
        peers: &'a mut Peers,
    ) -> Self {
        Self {
            launch: task.setting.launch,
            task,
            recorder,
            peers,
            state: State::new(Phase::Starting),
            main: match &start {
                Start::Program(child) => Some(MainProcess::of_program(child.pid)),
                Start::Container(_) => None,
            },
            start: Some(start),
            outcome: None,
            has_children: true,
            oom_kills_at_stop: 0,
            sweep: None,
        }
    }

    /// Returns how the task ended, and the deadline of its stop if one was asked for.
    pub fn run(mut self, signals: &Signals) -> (Outcome, Option<Uptime>) {
        let outcome = loop {
            for source in self.wait(signals) {
                match source {
                    Source::Report => self.read_report(),
                    Source::Mounts => self.check_volumes(),
                    Source::Log(index) => _ = self.task.logs.copy(index),
                    Source::Peer(index) => self.serve(index),
                    Source::Listener => self.accept(),
                    Source::Signals => {
                        if signals.take() {
                            self.stop_as_launched();
                        }
                        self.reap();
                    }
                }
            }
            self.keep_to_lease();
            self.advance_container();
            let now = linux::uptime();
            self.main.iter_mut().for_each(|main| main.deliver(now));
            self.task.logs.narrow(now);
            self.peers.drop_closed();
            if let Some(outcome) = self.finish_or_kill() {
                break outcome;
            }
        };
        crash::reach(Point::Emptied);
        self.task.logs.drain();
        crash::reach(Point::LogsDrained);
        (outcome, self.state.stop_deadline)
    }

    fn wait(&self, signals: &Signals) -> Vec<Source> {
        let input =
            |source, descriptor| (source, PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
        let report = match &self.start {
            Some(Start::Program(child)) => Some(input(Source::Report, child.as_fd())),
            _ => None,
        };
        let mounts = self.task.mount_changes().map(|changes| (Source::Mounts, changes));
        // Until a container's program runs, what comes on its streams is the runtime's.
        let logs = self.task.logs.pipes().filter(|_| !self.is_creating());
        let logs = logs.map(|(index, pipe)| input(Source::Log(index), pipe));
        let peers = self.peers.watches().enumerate().map(|(index, fd)| (Source::Peer(index), fd));
        let rest = [
            input(Source::Listener, self.peers.listener()),
            input(Source::Signals, signals.as_fd()),
        ];
        let (sources, mut watches): (Vec<_>, Vec<_>) =
            report.into_iter().chain(mounts).chain(logs).chain(peers).chain(rest).unzip();

        let now = linux::uptime();
        let timeout = self.next_deadline(now).and_then(|at| Timespec::try_from(at.since(now)).ok());
        if poll(&mut watches, timeout.as_ref()).is_err() {
            std::thread::sleep(REST);
        }
        let woken = sources.into_iter().zip(watches).filter(|(_, fd)| !fd.revents().is_empty());
        woken.map(|(source, _)| source).collect()
    }

    fn next_deadline(&self, now: Uptime) -> Option<Uptime> {
        let kill = self.sweep.as_ref().map(Sweep::next_round).or(self.state.stop_deadline);
        let look = match &self.start {
            Some(Start::Container(starting)) => starting.next_look(now),
            _ => self.main.as_ref().and_then(MainProcess::next_look),
        };
        let expiry =
            self.lease_due().map(|due| if let Due::LookAgain(at) = due { at } else { now });
        [kill, look, expiry, self.task.logs.next_look()].into_iter().flatten().min()
    }

    /// `None` once the lease has nothing more to ask.
    fn lease_due(&self) -> Option<Due> {
        let due = self.task.setting.leash.filter(|_| self.outcome.is_none())?.due();
        match (&due, self.state.stop_deadline) {
            (Due::Kill(at), Some(deadline)) if deadline <= *at => None,
            _ => Some(due),
        }
    }

    /// Its end also cuts short a stop that had longer.
    fn keep_to_lease(&mut self) {
        let Some(Due::Kill(deadline)) = self.lease_due() else { return };
        if self.state.stop_deadline.is_none() {
            self.begin_stop(self.launch.kill_signal, deadline);
        } else {
            self.set_deadline(deadline);
        }
    }

    fn accept(&mut self) {
        if self.peers.accept(&Event::State(self.state.clone())).is_err() {
            std::thread::sleep(REST);
        }
    }

    fn read_report(&mut self) {
        let start = self.start.take_if(|start| matches!(start, Start::Program(_)));
        if let Some(Start::Program(child)) = start {
            self.program_reported(child);
        }
    }

    fn program_reported(&mut self, mut child: Child) {
        if let Some(error) = child.failure() {
            return self.conclude(StartError::from(error).into_ending(&self.launch.home));
        }
        match child.take_namespace() {
            Ok(namespace) => self.task.namespace = namespace,
            // Its volumes cannot be watched, so it must not run.
            Err(_) => self.interrupt(),
        }
        self.announce(child.pid);
    }

    fn is_creating(&self) -> bool {
        matches!(self.start, Some(Start::Container(_)))
    }

    fn advance_container(&mut self) {
        let start = self.start.take_if(|start| matches!(start, Start::Container(_)));
        let Some(Start::Container(starting)) = start else { return };
        match starting.advance(&self.task.setting, &mut self.task.logs) {
            Ok(Progress::Waiting(starting)) => {
                return self.start = Some(Start::Container(starting));
            }
            Ok(Progress::Running(pid, container)) => {
                self.task.container = Some(container);
                self.main = Some(MainProcess::of_container(pid));
                self.state.has_own_terminals = true;
                self.restore_limits();
                self.announce(pid);
                // Its specification took more than all else that a keeper holds.
                linux::process::release_free_memory();
            }
            Err(error) => {
                self.task.logs.discard();
                self.conclude(error.into_ending(&self.launch.home));
            }
        }
        self.reap();
    }

    /// Takes back what a container's runtime was lent, once no run of it is left.
    fn restore_limits(&mut self) {
        if let (Some(container), Some(main)) = (&mut self.task.container, &mut self.main)
            && self.peers.entering() == 0
            && container.room.give_back().is_err()
        {
            main.kill_for_memory();
        }
    }

    fn announce(&mut self, pid: Pid) {
        self.check_volumes();
        let pid = number_of(pid);
        let _ = self.recorder.token.append(&Entry::Running { pid });
        crash::reach(Point::RunningRecorded);
        self.state.phase = Phase::Running { pid, started_at: self.recorder.started_at };
        self.peers.tell_all(&Event::State(self.state.clone()));
        crash::reach(Point::RunningTold);
    }

    /// With a volume gone from its place, the task's next write there would go to the host's disk.
    fn check_volumes(&mut self) {
        if self.task.has_lost_a_bind() {
            self.interrupt();
        }
    }

    /// A stop with no time to shut down, which also cuts short one that has begun.
    fn interrupt(&mut self) {
        if self.outcome.is_some() || self.sweep.is_some() {
            return;
        }
        let now = linux::uptime();
        self.set_deadline(now);
        self.sweep.insert(Sweep::begin(now)).continue_if_due(self.launch.cgroup.as_ref(), now);
    }

    fn set_deadline(&mut self, deadline: Uptime) {
        self.state.stop_deadline = Some(deadline);
        self.oom_kills_at_stop = self.task.oom_kills();
        // Whatever fails from here on, the deadline still ends the task.
        let _ = self.recorder.token.append(&Entry::Stopping { deadline });
    }

    fn reap(&mut self) {
        if self.is_creating() {
            return;
        }
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => match self.main.take_if(|main| main.pid == pid) {
                    Some(main) => self.main_exited(main, status),
                    None => self.peers.child_exited(&self.task, pid, exit_of(status)),
                },
                Ok(None) => break,
                Err(_) => return self.has_children = false,
            }
        }
        self.restore_limits();
        if self.sweep.is_some() {
            // The children of those just reaped are now ours.
            sweep::kill_children();
        }
    }

    fn main_exited(&mut self, main: MainProcess, status: WaitStatus) {
        crash::reach(Point::Reaped);
        self.read_report();
        let mut exit = main.into_exit(status);
        exit.oom_killed |= !exit.is_success() && self.task.oom_kills() > self.oom_kills_at_stop;
        self.conclude(Ending::Exited(exit));
    }

    /// The first ending stands, and is recorded before anything that may take time.
    fn conclude(&mut self, ending: Ending) {
        let stop_asked = self.state.stop_deadline.is_some();
        // A keeper that was held up may find an overdue lease beside a task that had ended by itself.
        let is_its_own = matches!(&ending, Ending::Exited(exit) if *exit != killed());
        let is_cause = |leash: &Leash| leash.has_run_out() && (leash.is_signalled() || !is_its_own);
        let lease_ran_out = self.task.setting.leash.is_some_and(is_cause);
        self.outcome.get_or_insert_with(|| self.recorder.record(ending, stop_asked, lease_ran_out));
    }

    /// Returns the outcome once nothing is left, and until then kills what is due to be killed.
    fn finish_or_kill(&mut self) -> Option<Outcome> {
        let cgroup = self.launch.cgroup.as_ref();
        let now = linux::uptime();
        if self.outcome.is_some() {
            let emptied = !self.has_children && cgroup.is_none_or(sweep::is_empty);
            // What cannot be killed stays in the cgroup for the agent to see, and need not hold up
            // the outcome. With no cgroup, only this process knows of it.
            let stuck = self.sweep.as_ref().is_some_and(|sweep| sweep.is_stuck(now));
            if emptied || (stuck && cgroup.is_some()) {
                return self.outcome.take();
            }
        }
        if self.outcome.is_some() || self.state.stop_deadline.is_some_and(|at| at <= now) {
            self.sweep.get_or_insert_with(|| Sweep::begin(now)).continue_if_due(cgroup, now);
        }
        if let Some(outcome) = &self.outcome
            && self.sweep.as_ref().is_some_and(|sweep| sweep.is_slow(now))
        {
            self.recorder.save_early(outcome);
        }
        None
    }

    fn serve(&mut self, peer: usize) {
        let Some(packet) = self.peers.receive(peer) else { return };
        let answer = match packet.parse() {
            Some(Request::Signal { signal }) => {
                self.signal(signal).map(|()| Some(Event::Signalled))
            }
            Some(Request::Stop) => Ok(self.stop_as_launched()),
            Some(Request::StopWith { signal, timeout }) => Ok(self.stop(signal, timeout)),
            Some(Request::Exec(request)) => {
                self.exec(peer, &request, &packet.descriptors).map(|()| None)
            }
            None => Ok(Some(Event::Unsupported)),
        };
        if let Some(event) = answer.unwrap_or_else(|reason| Some(Event::Refused { reason })) {
            self.peers.tell(peer, &event);
        }
    }

    fn signal(&mut self, signal: Signal) -> Result<(), String> {
        if self.outcome.is_some() {
            return Err("the task has ended".to_owned());
        }
        let main = self.main.as_mut().ok_or("the task is still starting")?;
        main.signal(signal).map_err(|cause| format!("cannot send {signal}: {cause}"))
    }

    fn stop_as_launched(&mut self) -> Option<Event> {
        self.stop(self.launch.kill_signal, self.launch.kill_timeout)
    }

    /// Returns the answer for the peer that asked, unless all peers have just been told.
    fn stop(&mut self, signal: Signal, timeout: Duration) -> Option<Event> {
        if self.state.stop_deadline.is_some() || self.outcome.is_some() {
            return Some(Event::State(self.state.clone()));
        }
        self.begin_stop(signal, linux::uptime() + timeout);
        None
    }

    fn begin_stop(&mut self, signal: Signal, deadline: Uptime) {
        crash::reach(Point::StopReceived);
        self.set_deadline(deadline);
        crash::reach(Point::StopRecorded);
        if self.is_creating() {
            // There is no program yet that could use the time.
            self.start = None;
            self.conclude(Ending::Exited(killed()));
            self.reap();
        }
        if self.task.setting.leash.is_none_or(Leash::take_signal) {
            let _ = self.signal(signal);
        }
        crash::reach(Point::StopSignalled);
        // A frozen task could not use its time to shut down.
        if let Some(cgroup) = &self.launch.cgroup {
            let _ = cgroup.thaw();
        }
        self.peers.tell_all(&Event::State(self.state.clone()));
    }

    fn exec(
        &mut self,
        peer: usize,
        request: &ExecRequest,
        descriptors: &[OwnedFd],
    ) -> Result<(), String> {
        if self.start.is_some() || self.outcome.is_some() || self.sweep.is_some() {
            return Err("the task is not running".to_owned());
        }
        if self.peers.exec_of(peer).is_some() {
            return Err("this connection is already running a command".to_owned());
        }
        let exec = self.task.exec(request, descriptors, self.peers.entering());
        let started = exec.map(|exec| *self.peers.exec_of(peer) = Some(exec));
        self.restore_limits();
        started.map_err(|error| reason_for(&error))
    }
}
