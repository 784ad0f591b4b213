//! The core thread: feeds events and the time to the core, and hands on what must be committed.
//!
//! It hands over only when the commit thread is free, and works on meanwhile. Each state that it
//! hands over makes it copy whatever it next changes, so the fewer of them, the less it copies.

use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use control::{Command, Config, Core, Reply, State};
use model::protocol::FromNode;
use model::{NodeId, SessionId, Uptime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use crate::commit::{Answers, Outcome, Work, refuse};
use crate::{CommandError, clock};

/// Events that may wait for the core. Beyond this, nodes and API clients wait their turn.
const INBOX: usize = 1024;

/// For how long the core works ahead of a commit before it waits. That is plenty to share a sync,
/// and it bounds the work that an answer, or a heartbeat's, is held behind.
const RUN_AHEAD: Duration = Duration::from_millis(50);

/// After it has waited for the store, the core only listens for this fraction of the wait. Heartbeats
/// have piled up meanwhile, more than one round takes, and a tick would take them for missed.
const CATCH_UP_DIVISOR: u32 = 10;

/// How soon a server whose commit failed tries again, if no command makes it try sooner.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) type Asker = oneshot::Sender<Result<Reply, CommandError>>;

pub(crate) enum Event {
    Command {
        command: Command,
        asker: Asker,
    },
    /// A command that changes nothing, and so is answered once the lead has been confirmed.
    Confirm(Asker),
    Restore {
        snapshot: Box<State>,
        asker: Asker,
    },
    Message(FromNode),
    Disconnected {
        node: NodeId,
        session: SessionId,
    },
    /// The commit thread has an outcome.
    Wake,
    Stop,
}

type Queued = (Event, Option<OwnedSemaphorePermit>);

/// The way to the core thread. The bound is kept apart from the channel, so that tasks can wait
/// for room without blocking, and the server's own events never wait at all.
#[derive(Clone)]
pub(crate) struct Inbox {
    events: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
}

impl Inbox {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Queued>) {
        let (events, receiver) = mpsc::channel();
        (Self { events, room: Arc::new(Semaphore::new(INBOX)) }, receiver)
    }

    /// Drops the event if the server has stopped.
    pub(crate) async fn send(&self, event: Event) {
        let place = Arc::clone(&self.room).acquire_owned().await.ok();
        let _ = self.events.send((event, place));
    }

    pub(crate) fn wake(&self) {
        let _ = self.events.send((Event::Wake, None));
    }

    pub(crate) fn stop(&self) {
        let _ = self.events.send((Event::Stop, None));
    }
}

pub(crate) struct CoreLoop {
    config: Config,
    durable: watch::Receiver<State>,
    phase: Phase,
    answers: Answers,
    /// The core began from a snapshot, and none of its work has been taken yet.
    is_restored: bool,
    /// While work is being committed: for how long the core has worked since it was taken.
    ahead_by: Option<Duration>,
    /// There is no tick before this.
    listens_until: Uptime,
}

enum Phase {
    Leading(Box<Core>),
    /// A commit failed. Nodes go unanswered meanwhile, which they take as an absent server.
    Resting {
        until: Uptime,
    },
}

impl CoreLoop {
    pub(crate) fn new(config: Config, durable: watch::Receiver<State>) -> Self {
        let phase = Phase::Leading(new_core(&config, &durable));
        let (answers, is_restored, ahead_by, listens_until) = Default::default();
        Self { config, durable, phase, answers, is_restored, ahead_by, listens_until }
    }

    pub(crate) fn run(
        mut self,
        events: &mpsc::Receiver<Queued>,
        commits: &mpsc::Sender<Work>,
        outcomes: &mpsc::Receiver<Outcome>,
    ) {
        let mut stopping = false;
        while !stopping {
            let pause = self.next_wake().map(|wake| wake.since(clock::now().uptime));
            let first = match events.recv_timeout(pause.unwrap_or(Duration::MAX)) {
                Ok(queued) => Some(queued),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let began_at = Instant::now();
            // Events come first, so that a heartbeat that waited here is not taken for a missed one.
            for (event, _place) in first.into_iter().chain(events.try_iter().take(INBOX)) {
                stopping |= matches!(event, Event::Stop);
                // A command that follows a failure must not be lost with it.
                if matches!(event, Event::Wake) {
                    outcomes.try_iter().for_each(|outcome| self.conclude(outcome));
                }
                self.handle(event);
            }
            // A tick before the commit lets a job and its first placements share one sync.
            self.tick();
            if let Some(ahead_by) = &mut self.ahead_by {
                *ahead_by += began_at.elapsed();
                let must_wait = stopping || *ahead_by >= RUN_AHEAD;
                match if must_wait { self.wait_for(outcomes) } else { outcomes.try_recv() } {
                    Ok(outcome) => self.conclude(outcome),
                    Err(TryRecvError::Empty) => continue,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            if self.take_work().is_some_and(|work| commits.send(work).is_err()) {
                return;
            }
        }
    }

    pub(crate) fn take_work(&mut self) -> Option<Work> {
        let Phase::Leading(core) = &mut self.phase else { return None };
        let (output, answers) = (core.take_output(), mem::take(&mut self.answers));
        if output.batches.is_empty() && output.messages.is_empty() && answers.is_empty() {
            return None;
        }
        self.ahead_by = Some(Duration::ZERO);
        Some(Work { output, answers, replaces: mem::take(&mut self.is_restored) })
    }

    fn wait_for(&mut self, outcomes: &mpsc::Receiver<Outcome>) -> Result<Outcome, TryRecvError> {
        let (began_at, outcome) = (clock::now().uptime, outcomes.recv()?);
        self.listen_after_wait(began_at, clock::now().uptime);
        Ok(outcome)
    }

    /// Catching up makes work, and so further waits, which must not cut it short. Nothing is placed
    /// meanwhile, so it lasts no longer than a heartbeat's grace, however long the wait was.
    fn listen_after_wait(&mut self, began_at: Uptime, now: Uptime) {
        let (left, due) =
            (self.listens_until.since(began_at), now.since(began_at) / CATCH_UP_DIVISOR);
        self.listens_until = now + left.max(due).min(self.config.heartbeat_grace);
    }

    /// What the core has done since a commit that failed was built on what is lost, and goes too.
    fn conclude(&mut self, outcome: Outcome) {
        self.ahead_by = None;
        if let Err(cause) = outcome {
            refuse(mem::take(&mut self.answers), &cause);
            self.is_restored = false;
            self.phase = Phase::Resting { until: clock::now().uptime + RETRY_PAUSE };
        }
    }

    fn next_wake(&self) -> Option<Uptime> {
        match &self.phase {
            Phase::Leading(core) => core.next_wake().map(|wake| wake.max(self.listens_until)),
            Phase::Resting { until } => Some(*until),
        }
    }

    fn handle(&mut self, event: Event) {
        match (event, &mut self.phase) {
            (Event::Command { command, asker }, Phase::Leading(core)) => {
                self.answers.push((asker, core.command(command, clock::now())));
            }
            (command @ Event::Command { .. }, Phase::Resting { .. }) => {
                self.lead();
                self.handle(command);
            }
            (Event::Confirm(asker), _) => self.answers.push((asker, Ok(Reply::default()))),
            (Event::Restore { snapshot, asker }, _) => self.restore(*snapshot, asker),
            (Event::Message(message), Phase::Leading(core)) => core.receive(message, clock::now()),
            (Event::Disconnected { node, session }, Phase::Leading(core)) => {
                core.disconnected(node, session);
            }
            (Event::Message(_) | Event::Disconnected { .. }, Phase::Resting { .. })
            | (Event::Wake | Event::Stop, _) => {}
        }
    }

    fn tick(&mut self) {
        let now = clock::now();
        if self.next_wake().is_some_and(|wake| wake <= now.uptime) {
            match &mut self.phase {
                Phase::Leading(core) => core.tick(now),
                Phase::Resting { .. } => self.lead(),
            }
        }
    }

    /// What the old core did in this round counts as done just before, and is replaced with the rest.
    fn restore(&mut self, snapshot: State, asker: Asker) {
        let replaced = match &mut self.phase {
            Phase::Leading(core) => core.take_output().state,
            Phase::Resting { .. } => self.durable.borrow().clone(),
        };
        let now = clock::now();
        let state = snapshot.restored(&replaced, now.wall);
        self.answers.push((asker, Ok(Reply { index: state.index(), ..Reply::default() })));
        let core = Core::new(state, self.config.clone(), clock::fresh_seed(), now);
        (self.phase, self.is_restored) = (Phase::Leading(Box::new(core)), true);
    }

    fn lead(&mut self) {
        self.phase = Phase::Leading(new_core(&self.config, &self.durable));
    }
}

fn new_core(config: &Config, durable: &watch::Receiver<State>) -> Box<Core> {
    let state = durable.borrow().clone();
    Box::new(Core::new(state, config.clone(), clock::fresh_seed(), clock::now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn catching_up_after_a_stall_outlasts_later_waits_but_not_a_grace_period() {
        let config = Config { heartbeat_grace: Duration::from_secs(15), ..Config::default() };
        let mut core_loop = CoreLoop::new(config, watch::channel(State::default()).1);
        let at = |seconds| Uptime(0) + Duration::from_secs(seconds);
        for (began_at, ended_at, until) in
            [(0, 60, 66), (61, 61, 66), (62, 72, 76), (100, 3700, 3715)]
        {
            core_loop.listen_after_wait(at(began_at), at(ended_at));
            assert_eq!(core_loop.listens_until, at(until));
        }
    }
}
