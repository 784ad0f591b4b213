//! How the rest of an agent uses its server.

use std::sync::Arc;

use control::{Command, Config, Plan, Registration, Rejection, Reply, State};
use model::NodeId;
use model::acl::SecretHash;
use model::call::Request;
use rpc::{Call, Caller, Session};
use tokio::sync::{oneshot, watch};

use crate::core_loop::{Event, Inbox};
use crate::nodes::Nodes;
use crate::profiles::SharedStatus;
use crate::{CommandError, clock};

/// It is also an [`rpc::Handler`]: `rpc::serve(listener, handle, router)` serves the nodes.
#[derive(Clone)]
pub struct Handle {
    pub(crate) inbox: Inbox,
    pub(crate) published: watch::Receiver<State>,
    pub(crate) nodes: Nodes,
    pub(crate) config: Arc<Config>,
    pub(crate) profile_watch: SharedStatus,
}

impl Handle {
    /// The latest durable state. It holds every command that has been answered.
    pub fn state(&self) -> State {
        self.published.borrow().clone()
    }

    /// Changes with each commit, and closes when the server stops.
    pub fn watch(&self) -> watch::Receiver<State> {
        let mut published = self.published.clone();
        published.mark_unchanged();
        published
    }

    /// Answers once the command's changes are durable. Dropping the future does not undo it.
    pub async fn command(&self, command: Command) -> Result<Reply, CommandError> {
        let (asker, answer) = oneshot::channel();
        self.inbox.send(Event::Command { command, asker }).await;
        answer.await.unwrap_or(Err(CommandError::Stopping))
    }

    /// What registering a job would do. It runs the scheduler on the calling thread.
    pub fn plan(&self, registration: Registration) -> Result<Plan, Rejection> {
        control::plan(&self.state(), &self.config, registration, clock::now())
    }

    /// Waits briefly for a node that is not connected. Call it within a runtime.
    pub fn call(&self, node: NodeId, request: Request) -> Caller {
        let (caller, call) = Call::new(request);
        tokio::spawn(self.nodes.clone().call(node, call));
        caller
    }
}

impl rpc::Handler for Handle {
    async fn session(&self, session: Session) {
        self.nodes.attend(session, &self.inbox).await;
    }

    fn call(&self, node: NodeId, request: Request, secret: Option<SecretHash>) -> Caller {
        self.call_for_agent(node, request, secret)
    }
}
