//! The commit thread: makes the core's work durable, and only then lets anyone see it.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use control::{Output, Rejection, Reply};
use store::Writer;

use crate::core_loop::{Asker, Inbox};
use crate::history::Publisher;
use crate::nodes::Nodes;
use crate::{CommandError, RUN_AHEAD, chronicle};

/// What one round of the core produced.
pub(crate) struct Work {
    pub generation: u64,
    pub output: Output,
    /// A rejection waits too, since its reason may be a change that is not yet durable.
    pub answers: Vec<(Asker, Result<Reply, Rejection>)>,
    /// Its state came from a snapshot, and does not follow from the store by its batches.
    pub replaces: bool,
}

pub(crate) struct Committer {
    /// Dropped before `publisher`, whose end tells that the store is closed.
    store: Box<dyn Writer>,
    on_failure: OnFailure,
    publisher: Publisher,
    nodes: Nodes,
    inbox: Inbox,
    /// The last commit's, if it failed.
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnFailure {
    /// For the only server, whose store holds just what it has acknowledged.
    TryAgain,
    StepDown,
}

struct Failure {
    generation: u64,
    cause: Arc<store::Error>,
}

impl Committer {
    pub(crate) fn new(
        store: Box<dyn Writer>,
        on_failure: OnFailure,
        publisher: Publisher,
        nodes: Nodes,
        inbox: Inbox,
    ) -> Self {
        Self { store, on_failure, publisher, nodes, inbox, failure: None }
    }

    pub(crate) fn run(mut self, queue: &mpsc::Receiver<Work>) {
        while !self.has_stepped_down()
            && let Ok(first) = queue.recv()
        {
            self.commit([first].into_iter().chain(queue.try_iter().take(RUN_AHEAD)).collect());
        }
    }

    pub(crate) fn has_stepped_down(&self) -> bool {
        self.on_failure == OnFailure::StepDown && self.failure.is_some()
    }

    pub(crate) fn commit(&mut self, mut group: Vec<Work>) {
        if let Some(Failure { generation, cause }) = &self.failure {
            // The core had run ahead, and built these on what was lost.
            refuse(group.extract_if(.., |work| work.generation <= *generation), cause);
        }
        let Some(generation) = group.last().map(|work| work.generation) else { return };

        let batches = group.iter_mut().flat_map(|work| work.output.batches.drain(..));
        let batches: Vec<_> = batches.map(|batch| batch.changes).collect();
        // Either call begins after the core took all that the group answers, and fails unless this
        // server leads. So no deposed leader starts a task, renews a lease or vouches for a read.
        let replaces = group.iter().any(|work| work.replaces);
        let began_at = Instant::now();
        let saved = match group.last() {
            Some(last) if replaces => self.store.replace(last.output.state.pairs()),
            _ if batches.is_empty() => self.store.confirm(),
            _ => self.store.commit(&batches),
        };
        if let Err(error) = saved {
            return self.fail(group, Failure { generation, cause: Arc::new(error) });
        }

        let before = self.publisher.latest();
        if let Some(last) = group.last().filter(|_| !batches.is_empty()) {
            self.publisher.meter.count_saved(began_at.elapsed());
            self.publisher.publish(last.output.state.clone());
        }
        for Work { output, answers, .. } in group {
            self.nodes.deliver(output.messages);
            for (asker, answer) in answers {
                let _ = asker.send(answer.map_err(CommandError::from));
            }
        }
        if replaces {
            tracing::warn!("the cluster's state was restored from a snapshot");
            self.nodes.end_sessions();
        } else if !batches.is_empty() {
            chronicle::tell(&before, &self.publisher.latest());
        }
        if self.failure.take().is_some() {
            tracing::info!("saving changes again");
            self.nodes.end_sessions();
        }
    }

    fn fail(&mut self, group: Vec<Work>, failure: Failure) {
        self.publisher.meter.count_failed();
        let error = &failure.cause;
        match self.on_failure {
            OnFailure::StepDown => {
                tracing::warn!(%error, "giving up the lead");
                self.inbox.stop();
            }
            OnFailure::TryAgain => {
                tracing::error!(%error, "cannot save changes; serving reads, and trying again");
                self.inbox.commit_failed(Arc::clone(error));
            }
        }
        refuse(group, error);
        self.failure = Some(failure);
    }
}

fn refuse(lost: impl IntoIterator<Item = Work>, cause: &Arc<store::Error>) {
    for (asker, _) in lost.into_iter().flat_map(|work| work.answers) {
        let _ = asker.send(Err(match Arc::clone(cause) {
            cause if cause.may_be_saved() => CommandError::InDoubt { cause },
            cause => CommandError::NotSaved { cause },
        }));
    }
}
