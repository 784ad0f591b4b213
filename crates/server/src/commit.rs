//! The commit thread: makes the core's work durable, and only then lets anyone see it.

use std::sync::{Arc, mpsc};

use control::{Output, Rejection, Reply, State};
use store::Store;
use tokio::sync::watch;

use crate::core_loop::{Asker, Inbox};
use crate::nodes::Nodes;
use crate::{CommandError, RUN_AHEAD};

/// What one round of the core produced.
pub(crate) struct Work {
    pub generation: u64,
    pub output: Output,
    /// A rejection waits too, since its reason may be a change that is not yet durable.
    pub answers: Vec<(Asker, Result<Reply, Rejection>)>,
}

pub(crate) struct Committer {
    /// Dropped before `publisher`, whose end tells that the store is closed.
    store: Store,
    publisher: watch::Sender<State>,
    nodes: Nodes,
    inbox: Inbox,
    /// The last commit's, if it failed.
    failure: Option<Failure>,
}

struct Failure {
    generation: u64,
    cause: Arc<store::Error>,
}

impl Committer {
    pub(crate) fn new(
        store: Store,
        publisher: watch::Sender<State>,
        nodes: Nodes,
        inbox: Inbox,
    ) -> Self {
        Self { store, publisher, nodes, inbox, failure: None }
    }

    pub(crate) fn run(mut self, queue: &mpsc::Receiver<Work>) {
        while let Ok(first) = queue.recv() {
            self.commit([first].into_iter().chain(queue.try_iter().take(RUN_AHEAD)).collect());
        }
    }

    pub(crate) fn commit(&mut self, mut group: Vec<Work>) {
        if let Some(Failure { generation, cause }) = &self.failure {
            // The core had run ahead, and built these on what was lost.
            refuse(group.extract_if(.., |work| work.generation <= *generation), cause);
        }
        let Some(generation) = group.last().map(|work| work.generation) else { return };

        let batches = group.iter_mut().flat_map(|work| work.output.batches.drain(..));
        let batches: Vec<_> = batches.map(|batch| batch.changes).collect();
        if let Err(error) = self.store.commit(&batches) {
            if self.failure.is_none() {
                tracing::error!(%error, "cannot save changes; serving reads, and trying again");
            }
            let cause = Arc::new(error);
            self.inbox.commit_failed(Arc::clone(&cause));
            refuse(group, &cause);
            self.failure = Some(Failure { generation, cause });
            return;
        }

        if let Some(last) = group.last().filter(|_| !batches.is_empty()) {
            self.publisher.send_replace(last.output.state.clone());
        }
        for Work { output, answers, .. } in group {
            self.nodes.deliver(output.messages);
            for (asker, answer) in answers {
                let _ = asker.send(answer.map_err(CommandError::from));
            }
        }
        if self.failure.take().is_some() {
            tracing::info!("saving changes again");
            self.nodes.end_sessions();
        }
    }
}

fn refuse(lost: impl IntoIterator<Item = Work>, cause: &Arc<store::Error>) {
    for (asker, _) in lost.into_iter().flat_map(|work| work.answers) {
        let _ = asker.send(Err(CommandError::NotSaved { cause: Arc::clone(cause) }));
    }
}
