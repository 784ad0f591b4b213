//! The tokens of tasks' identities: fetched for a launch, and renewed while the task runs.
//!
//! They are kept only in memory. A new agent asks again and is given the same ones. The planner hears
//! of each by its digest, as of a template's file, and decides what follows a change.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use model::inquiry::{Asker, Finding, Inquiry};
use model::{AllocId, ChangeMode, Identity, Task, TaskName};
use reconcile::{Rendition, TemplateEvent, Work};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{Host, HostError};
use crate::environment::Variables;
use crate::lock;
use crate::task_files::{self, Access};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the server gives no token for identity {identity:?}: {why}")]
    Refused { identity: String, why: Arc<str> },
    #[error("cannot save a token: {0}")]
    File(#[from] task_files::Error),
    #[error(transparent)]
    Host(#[from] HostError),
}

impl Error {
    pub fn is_of_job(&self) -> bool {
        match self {
            Self::Refused { .. } => false,
            Self::File(error) => error.is_of_job(),
            Self::Host(error) => error.is_of_job(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<(AllocId, TaskName), Entry>>);

#[derive(Default)]
struct Entry {
    wallet: Arc<Wallet>,
    /// Dropping it ends the renewals.
    renewing: JoinSet<()>,
}

/// One task's tokens.
#[derive(Default)]
pub(super) struct Wallet {
    /// By the identity's name.
    held: Mutex<BTreeMap<String, Held>>,
    /// Keeps files, and what the planner is told of them, in the order of their tokens.
    handing_over: Mutex<()>,
}

#[derive(Clone)]
struct Held {
    text: Arc<str>,
    renew_at: Option<Instant>,
}

/// Those that the task is given, each with its index among the task's files.
fn shown(task: &Task) -> impl Iterator<Item = (usize, &Identity)> {
    (task.templates.len()..).zip(&task.identities).filter(|(_, it)| it.in_env || it.in_file)
}

impl Tokens {
    pub fn forget(&self, alloc: AllocId, task: &TaskName) {
        lock(&self.0).remove(&(alloc, task.clone()));
    }

    pub(super) fn forget_all_of(&self, alloc: AllocId) {
        lock(&self.0).retain(|(owner, _), _| *owner != alloc);
    }

    /// For the task's environment.
    pub(super) fn variables(&self, alloc: AllocId, task: &Task) -> Variables {
        let entries = lock(&self.0);
        let Some(entry) = entries.get(&(alloc, task.name.clone())) else { return Variables::new() };
        let held = lock(&entry.wallet.held);
        let variable = |it: &Identity| Some((it.variable()?, held.get(&it.name)?.text.to_string()));
        task.identities.iter().filter_map(variable).collect()
    }

    pub(super) fn wallet(&self, alloc: AllocId, task: &TaskName) -> Arc<Wallet> {
        lock(&self.0).entry((alloc, task.clone())).or_default().wallet.clone()
    }
}

impl Wallet {
    fn next_renewal(&self) -> Option<Instant> {
        lock(&self.held).values().filter_map(|held| held.renew_at).min()
    }

    /// `grace` is the share of its TTL for which a token that is due for renewal will still do.
    fn lacks(&self, identity: &Identity, grace: f32) -> bool {
        let grace = identity.ttl.unwrap_or_default().mul_f32(grace);
        let is_stale = |held: &Held| held.renew_at.is_some_and(|at| at + grace <= Instant::now());
        lock(&self.held).get(&identity.name).is_none_or(is_stale)
    }
}

impl Host {
    /// For a task that is running. `then` is called once it has all of its tokens.
    pub fn keep_tokens(
        self: &Arc<Self>,
        (alloc, task): (AllocId, &Task),
        work: &Arc<Work>,
        then: impl FnOnce() + Send + 'static,
    ) {
        if shown(task).next().is_none() {
            return then();
        }
        let mut entries = lock(&self.tokens.0);
        let Entry { wallet, renewing } = entries.entry((alloc, task.name.clone())).or_default();
        let (host, wallet, work, name) =
            (self.clone(), wallet.clone(), work.clone(), task.name.clone());
        *renewing = JoinSet::new();
        renewing.spawn(async move {
            host.renew(alloc, &work, &name, &wallet).await;
            then();
            while let Some(at) = wallet.next_renewal() {
                tokio::time::sleep_until(at.into()).await;
                host.renew(alloc, &work, &name, &wallet).await;
            }
        });
    }

    /// Tries until it succeeds.
    async fn renew(
        self: &Arc<Self>,
        alloc: AllocId,
        work: &Arc<Work>,
        name: &TaskName,
        wallet: &Arc<Wallet>,
    ) {
        let Some(task) = work.task(name) else { return };
        loop {
            let (host, work, own, kept) =
                (self.clone(), work.clone(), name.clone(), wallet.clone());
            let hand_over = move || host.hand_over(alloc, &work, &own, &kept, false);
            let renewed = match self.fetch_tokens(alloc, task, wallet, 0.0).await {
                Ok(()) => self.lanes.run(hand_over).await.unwrap_or(Ok(())),
                refused => refused,
            };
            let Err(error) = renewed else { return };
            self.templates.tell(alloc, name, TemplateEvent::Trouble(error.to_string()));
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Waits for as long as a token is lacking and no server answers.
    pub(super) async fn fetch_tokens(
        &self,
        alloc: AllocId,
        task: &Task,
        wallet: &Wallet,
        grace: f32,
    ) -> Result<(), Error> {
        for (_, Identity { name, .. }) in shown(task).filter(|(_, it)| wallet.lacks(it, grace)) {
            let asker = Asker::Task { alloc, task: task.name.clone() };
            let refused = |why| Error::Refused { identity: name.clone(), why };
            let token =
                match self.inquirer.ask(asker, Inquiry::Token { identity: name.clone() }).await {
                    Finding::Token(token) => token,
                    Finding::Denied(why) => return Err(refused(why)),
                    _ => return Err(refused("its answer does not fit the question".into())),
                };
            let renew_at = token.renew_in.map(|wait| Instant::now() + wait);
            lock(&wallet.held).insert(name.clone(), Held { text: token.text, renew_at });
        }
        Ok(())
    }

    /// Writes the tokens' files, and tells the planner of those whose renewal it has to act on.
    pub(super) fn hand_over(
        &self,
        alloc: AllocId,
        work: &Work,
        name: &TaskName,
        wallet: &Wallet,
        is_for_launch: bool,
    ) -> Result<(), Error> {
        let Some(task) = work.task(name) else { return Ok(()) };
        let _in_order = lock(&wallet.handing_over);
        let access = self.token_access(alloc, work, task)?;
        let held = lock(&wallet.held).clone();
        let mut files = BTreeMap::new();
        for (index, identity) in shown(task) {
            let Some(Held { text, .. }) = held.get(&identity.name) else { continue };
            if let Some(path) = identity.file() {
                self.task_files(alloc, task).write(&path, text.as_bytes(), access)?;
            }
            if identity.ttl.is_some() && identity.on_renewal != ChangeMode::Noop {
                let output = Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).as_u64_pair().1;
                files.insert(index, Rendition { findings: 0, surroundings: 0, output });
            }
        }
        if !files.is_empty() {
            self.templates.tell(alloc, name, TemplateEvent::Rendered { files, is_for_launch });
        }
        Ok(())
    }

    /// A task that runs from an image may take on any of its image's users.
    fn token_access(&self, alloc: AllocId, work: &Work, task: &Task) -> Result<Access, HostError> {
        let user = self.with_environment(alloc, work, task, |it| self.host_user(task, it))??;
        let owner = user.map(|user| user.credentials).filter(|_| linux::is_root());
        let mode = if task.driver.container().is_some() { 0o644 } else { 0o600 };
        Ok(Access { mode, uid: owner.as_ref().map(|it| it.uid), gid: owner.map(|it| it.gid) })
    }
}
