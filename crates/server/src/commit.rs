//! The commit thread: makes the core's work durable, and only then lets anyone see it.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use control::{Output, Rejection, Reply};

use crate::core_loop::{Asker, Inbox};
use crate::history::Publisher;
use crate::nodes::Nodes;
use crate::sealing::Sealed;
use crate::{CommandError, chronicle};

/// A rejection waits for its commit too, since its reason may be a change that is not yet durable.
pub(crate) type Answers = Vec<(Asker, Result<Reply, Rejection>)>;

/// All that the core has done since its last work was taken.
pub(crate) struct Work {
    pub output: Output,
    pub answers: Answers,
    /// Its state came from a snapshot, and does not follow from the store by its batches.
    pub replaces: bool,
}

/// What became of one [`Work`]. The core hands over no more until it knows.
pub(crate) type Outcome = Result<(), Arc<store::Error>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnFailure {
    /// For the only server, whose store holds just what it has acknowledged.
    TryAgain,
    StepDown,
}

pub(crate) struct Committer {
    /// Dropped before `publisher`, whose end tells that the store is closed.
    pub store: Sealed,
    pub on_failure: OnFailure,
    pub publisher: Publisher,
    pub nodes: Nodes,
    pub inbox: Inbox,
    pub outcomes: mpsc::Sender<Outcome>,
    /// Whether the last commit did.
    pub has_failed: bool,
}

impl Committer {
    pub(crate) fn run(mut self, queue: &mpsc::Receiver<Work>) {
        while !self.has_stepped_down()
            && let Ok(work) = queue.recv()
        {
            self.commit(work);
        }
    }

    pub(crate) fn has_stepped_down(&self) -> bool {
        self.on_failure == OnFailure::StepDown && self.has_failed
    }

    pub(crate) fn commit(&mut self, Work { output, answers, replaces }: Work) {
        let Output { batches, messages, state } = output;
        let batches: Vec<_> = batches.into_iter().map(|batch| batch.changes).collect();
        let (mut changes, began_at) = (batches.iter().map(Vec::len).sum(), Instant::now());
        // Each call begins after the core took all that the work answers, and fails unless this
        // server leads. So no deposed leader starts a task, renews a lease or vouches for a read.
        let saved = if replaces {
            let pairs = state.pairs();
            changes = pairs.len();
            self.store.replace(pairs)
        } else if changes == 0 {
            self.store.confirm()
        } else {
            self.store.commit(batches)
        };
        if let Err(error) = saved {
            return self.fail(answers, Arc::new(error));
        }

        let before = self.publisher.latest();
        if changes > 0 {
            self.publisher.meter.count_saved(began_at.elapsed());
            self.publisher.publish(state.clone(), changes);
        }
        self.nodes.deliver(messages);
        for (asker, answer) in answers {
            let _ = asker.send(answer.map_err(CommandError::from));
        }
        self.tell_core(Ok(()));
        if replaces {
            tracing::warn!("the cluster's state was restored from a snapshot");
            self.nodes.end_sessions();
        } else if changes > 0 {
            chronicle::tell(&before, &state);
        }
        if std::mem::take(&mut self.has_failed) {
            tracing::info!("saving changes again");
            self.nodes.end_sessions();
        }
    }

    fn fail(&mut self, answers: Answers, error: Arc<store::Error>) {
        self.publisher.meter.count_failed();
        self.has_failed = true;
        match self.on_failure {
            OnFailure::StepDown => {
                tracing::warn!(%error, "giving up the lead");
                self.inbox.stop();
            }
            OnFailure::TryAgain => {
                tracing::error!(%error, "cannot save changes; serving reads, and trying again");
                self.tell_core(Err(Arc::clone(&error)));
            }
        }
        refuse(answers, &error);
    }

    fn tell_core(&self, outcome: Outcome) {
        let _ = self.outcomes.send(outcome);
        self.inbox.wake();
    }
}

pub(crate) fn refuse(lost: Answers, cause: &Arc<store::Error>) {
    for (asker, _) in lost {
        let _ = asker.send(Err(match Arc::clone(cause) {
            cause if cause.may_be_saved() => CommandError::InDoubt { cause },
            cause => CommandError::NotSaved { cause },
        }));
    }
}
