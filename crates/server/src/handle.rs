//! How the rest of an agent uses its server.

use std::sync::Arc;

use control::{Command, Config, Plan, Registration, Rejection, Reply, State};
use model::NodeId;
use model::call::Request;
use rpc::{Call, Caller, Council, Session};
use tokio::sync::{oneshot, watch};

use crate::core_loop::{Asker, Event};
use crate::key::Key;
use crate::meter::{Commits, Meter};
use crate::profiles::SharedStatus;
use crate::snapshot::{self, Snapshot, Verified};
use crate::succession::Peerage;
use crate::term::Term;
use crate::{CommandError, History, Standing, clock};

/// It is also an [`rpc::Handler`]: `rpc::serve(listener, handle, router)` serves the nodes.
#[derive(Clone)]
pub struct Handle {
    /// Present while this server leads.
    pub(crate) term: watch::Sender<Option<Term>>,
    pub(crate) peerage: Option<Arc<Peerage>>,
    pub(crate) published: watch::Receiver<State>,
    pub(crate) history: History,
    pub(crate) meter: Meter,
    pub(crate) config: Arc<Config>,
    pub(crate) profile_watch: SharedStatus,
    pub(crate) key: Key,
    pub(crate) signer: Arc<crate::identity::Signer>,
    pub(crate) board: crate::inquiries::Board,
}

impl Handle {
    /// The latest durable state. It holds every command that this server has answered.
    pub fn state(&self) -> State {
        self.published.borrow().clone()
    }

    /// Changes with each commit, and closes when the server stops.
    pub fn watch(&self) -> watch::Receiver<State> {
        let mut published = self.published.clone();
        published.mark_unchanged();
        published
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Since this server started.
    pub fn commits(&self) -> Commits {
        self.meter.read()
    }

    /// Answers once the command's changes are durable. Dropping the future does not undo it.
    pub async fn command(&self, command: Command) -> Result<Reply, CommandError> {
        self.ask(|asker| Event::Command { command, asker }).await
    }

    /// After this, [`Self::state`] holds all that any server had answered before it.
    pub async fn confirm(&self) -> Result<(), CommandError> {
        match self.peerage {
            Some(_) => self.ask(Event::Confirm).await.map(drop),
            None => Ok(()),
        }
    }

    /// The file of a state. It works on the calling thread.
    pub fn save(&self, state: &State) -> Vec<u8> {
        snapshot::write(state, &self.key, clock::now().wall)
    }

    /// Reads a snapshot with this server's key. It works on the calling thread.
    pub fn verify(&self, file: &[u8]) -> Result<Verified, snapshot::Error> {
        Snapshot::read(file)?.verify(&self.key)
    }

    /// Puts the snapshot in place of the whole state, at one stroke.
    pub async fn restore(&self, snapshot: Verified) -> Result<Reply, CommandError> {
        self.ask(|asker| Event::Restore { snapshot: snapshot.0, asker }).await
    }

    /// The commit thread answers all that it tried to save, so what goes unanswered was not saved.
    async fn ask(&self, event: impl FnOnce(Asker) -> Event) -> Result<Reply, CommandError> {
        let (asker, answer) = oneshot::channel();
        self.term().ok_or(CommandError::NotLeader)?.inbox.send(event(asker)).await;
        answer.await.unwrap_or(Err(match self.peerage {
            Some(_) => CommandError::NotLeader,
            None => CommandError::Stopping,
        }))
    }

    /// As far as this server knows. Only [`Self::confirm`] proves it.
    pub fn leads(&self) -> bool {
        self.term.borrow().is_some()
    }

    /// Returns once this server knows that it does not lead.
    pub async fn deposed(&self) {
        let _ = self.term.subscribe().wait_for(Option::is_none).await;
    }

    /// `None` for a cluster's only server.
    pub fn standing(&self) -> Option<Standing> {
        Some(self.peerage.as_ref()?.standing.borrow().clone())
    }

    /// Gives one of several servers its way to whichever leads.
    pub fn set_link(&self, client: rpc::Client) {
        if let Some(peerage) = &self.peerage {
            let _ = peerage.link.set(client);
        }
    }

    pub fn link(&self) -> Option<&rpc::Client> {
        self.peerage.as_ref()?.link.get()
    }

    pub(crate) fn term(&self) -> Option<Term> {
        self.term.borrow().clone()
    }

    /// What registering a job would do. It runs the scheduler on the calling thread.
    pub fn plan(&self, registration: Registration) -> Result<Plan, Rejection> {
        control::plan(&self.state(), &self.config, registration, clock::now())
    }

    /// Only the leader can. It waits briefly for a node that is not connected. Call it within a runtime.
    pub fn call(&self, node: NodeId, request: Request) -> Caller {
        if let Some(failure) = crate::calls::too_new(&self.state(), node, &request) {
            return crate::calls::failed(request, failure);
        }
        let (caller, call) = Call::new(request);
        match self.term() {
            Some(term) => tokio::spawn(term.nodes.call(node, call)),
            None => tokio::spawn(call.unavailable(CommandError::NotLeader)),
        };
        caller
    }
}

impl rpc::Handler for Handle {
    async fn session(&self, session: Session) {
        if let Some(term) = self.term() {
            term.nodes.attend(session, &term.inbox).await;
        }
    }

    async fn inquiries(&self, line: rpc::Inquiries) {
        self.answer_inquiries(line).await;
    }

    fn council(&self) -> Option<watch::Receiver<Council>> {
        Some(self.peerage.as_ref()?.council.subscribe())
    }

    fn call(&self, node: NodeId, request: Request, secret: Option<&str>) -> Caller {
        self.call_for_agent(node, request, secret)
    }
}
