//! One spell of leading: a core, the thread that commits its work, and the nodes that it speaks to.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use crate::commit::{Committer, OnFailure};
use crate::core_loop::{CoreLoop, Inbox};
use crate::history::Publisher;
use crate::nodes::Nodes;
use crate::sealing::Sealed;
use crate::{CoreConfig, OpenError};

/// Nothing that was sent to one term reaches the next.
#[derive(Clone)]
pub(crate) struct Term {
    pub inbox: Inbox,
    pub nodes: Nodes,
}

/// Those of a term. They end when its inbox is stopped, or when it steps down.
pub(crate) struct Threads([JoinHandle<()>; 2]);

impl Threads {
    /// Returns whether they ended without a panic.
    pub(crate) fn join(self) -> bool {
        self.0.map(JoinHandle::join).iter().all(Result::is_ok)
    }
}

impl Term {
    /// Leads from the state that `publisher` holds. `None` if it had to step down at once.
    pub(crate) fn begin(
        store: Sealed,
        on_failure: OnFailure,
        publisher: Publisher,
        config: &CoreConfig,
    ) -> Result<Option<(Self, Threads)>, OpenError> {
        let (inbox, events) = Inbox::new();
        let nodes = Nodes::default();
        let mut core_loop = CoreLoop::new(config.clone(), publisher.subscribe());
        let ((work, queue), (outcomes, told)) = (mpsc::channel(), mpsc::channel());
        let mut committer = Committer {
            store,
            on_failure,
            publisher,
            nodes: nodes.clone(),
            inbox: inbox.clone(),
            outcomes,
            has_failed: false,
        };
        // The first state that anyone reads then has the cluster's id and its built-in objects.
        if let Some(first) = core_loop.take_work() {
            committer.commit(first);
        }
        if committer.has_stepped_down() {
            return Ok(None);
        }
        let threads = Threads([
            spawn("server-commit", move || committer.run(&queue))?,
            spawn("server-core", move || core_loop.run(&events, &work, &told))?,
        ]);
        Ok(Some((Self { inbox, nodes }, threads)))
    }
}

pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, OpenError> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(body);
    spawned.map_err(|cause| OpenError::Thread { cause })
}
