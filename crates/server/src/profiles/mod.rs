//! Keeps the storage profiles in step with a document at a URI.

mod fetch;
mod uri;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use control::{Command, State};
use model::Profile;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

pub use self::uri::ProfileUri;
use crate::Handle;

/// For one fetch, with its redirects.
const PATIENCE: Duration = Duration::from_secs(30);
/// A file is looked at this often at least. Unlike inotify, that sees through symlinks and NFS.
const FILE_PERIOD: Duration = Duration::from_millis(250);
/// A file that has changed must stay as it is for this long, or it may be half written.
const FILE_SETTLING: Duration = Duration::from_millis(50);
/// The wait after a failure doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProfileWatch {
    pub uri: ProfileUri,
    /// With none, the document is read once.
    pub poll_interval: Option<Duration>,
    /// Takes the place of the system's roots.
    pub ca_file: Option<PathBuf>,
}

/// How a watch is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WatchStatus {
    pub uri: ProfileUri,
    /// Whether a document has been applied since the server started.
    pub has_applied: bool,
    /// Why the latest try failed, if it did.
    pub error: Option<String>,
}

/// Gives a document's profiles and its warnings. The string names it in errors.
pub type ParseProfiles = fn(&State, String, &[u8]) -> Result<(Vec<Profile>, Vec<String>), String>;

impl Handle {
    /// From this call on, [`Self::profile_watch`] has a status. The future does the work, whenever
    /// this server leads.
    pub fn watch_profiles(
        &self,
        config: ProfileWatch,
        parse: ParseProfiles,
    ) -> impl Future<Output = ()> + use<> {
        let status = WatchStatus { uri: config.uri.clone(), has_applied: false, error: None };
        self.profile_watch.send_replace(Some(status));
        let (server, mut terms) = (self.clone(), self.term.subscribe());
        async move {
            while terms.wait_for(Option::is_some).await.is_ok() {
                let (server, config) = (server.clone(), config.clone());
                let watching = async {
                    Watcher { server, config, parse, latest: None }.run().await;
                    std::future::pending().await
                };
                tokio::select! {
                    () = watching => {}
                    _ = terms.changed() => {}
                }
            }
        }
    }

    /// `None` unless the profiles come from a URI.
    pub fn profile_watch(&self) -> Option<WatchStatus> {
        self.profile_watch.borrow().clone()
    }
}

pub(crate) type SharedStatus = Arc<watch::Sender<Option<WatchStatus>>>;

struct Watcher {
    server: Handle,
    config: ProfileWatch,
    parse: ParseProfiles,
    latest: Option<Judged>,
}

/// A document, and what came of applying it.
struct Judged {
    document: Bytes,
    outcome: Result<(), String>,
    at: Instant,
}

impl Watcher {
    async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let outcome = self.refresh().await;
            let pause = match (&outcome, self.config.poll_interval) {
                (Ok(()), None) => return self.report(outcome),
                (Ok(()), Some(interval)) => interval,
                (Err(_), interval) => retry.min(interval.unwrap_or(retry)),
            };
            retry = if outcome.is_ok() { FIRST_RETRY } else { LAST_RETRY.min(2 * retry) };
            self.report(outcome);
            sleep(if self.is_file() { pause.min(FILE_PERIOD) } else { pause }).await;
        }
    }

    fn is_file(&self) -> bool {
        matches!(self.config.uri, ProfileUri::File(_))
    }

    async fn refresh(&mut self) -> Result<(), String> {
        let mut document = self.fetch().await?;
        // A refusal may not last: the disk may have been full.
        let stands = |it: &&Judged| it.outcome.is_ok() || it.at.elapsed() < LAST_RETRY;
        if let Some(same) = self.latest.as_ref().filter(stands).filter(|it| it.document == document)
        {
            return same.outcome.clone();
        }
        while self.is_file() {
            sleep(FILE_SETTLING).await;
            let earlier = std::mem::replace(&mut document, self.fetch().await?);
            if earlier == document {
                break;
            }
        }
        let outcome = self.apply(document.clone()).await;
        self.latest = Some(Judged { document, outcome: outcome.clone(), at: Instant::now() });
        outcome
    }

    async fn fetch(&self) -> Result<Bytes, String> {
        let failure = |cause: &dyn ToString| format!("cannot read it: {}", cause.to_string());
        let late = failure(&format!("no answer within {PATIENCE:?}"));
        let fetched = match &self.config.uri {
            ProfileUri::Http(url) => {
                let fetching = fetch::http(url, self.config.ca_file.as_deref());
                timeout(PATIENCE, fetching).await.map_err(|_| late)?
            }
            ProfileUri::File(path) => {
                let mut reading = pin!(fetch::file(path));
                match timeout(PATIENCE, &mut reading).await {
                    Ok(read) => read,
                    // A read cannot be cancelled, so each new one would hang another thread.
                    Err(_) => {
                        self.report(Err(late));
                        reading.await
                    }
                }
            }
        };
        fetched.map_err(|cause| failure(&cause))
    }

    async fn apply(&self, document: Bytes) -> Result<(), String> {
        let (parse, state, uri) = (self.parse, self.server.state(), self.config.uri.to_string());
        let parsed = tokio::task::spawn_blocking(move || parse(&state, uri, &document)).await;
        let (profiles, warnings) = parsed.map_err(|panic| panic.to_string())??;
        let count = profiles.len();
        let applied = self.server.command(Command::ApplyProfiles(profiles)).await;
        for warning in warnings.iter().chain(&applied.map_err(|error| error.to_string())?.warnings)
        {
            tracing::warn!("{warning}");
        }
        tracing::info!(uri = %self.config.uri, count, "applied storage profiles");
        Ok(())
    }

    /// Logs only what is news.
    fn report(&self, outcome: Result<(), String>) {
        let Some(old) = self.server.profile_watch() else { return };
        let uri = &old.uri;
        match &outcome {
            Err(error) if old.error.as_ref() != Some(error) => {
                tracing::warn!(%uri, error, "keeping the storage profiles as they are, and retrying");
            }
            Ok(()) if old.error.is_some() => {
                tracing::info!(%uri, "storage profiles are good again")
            }
            _ => {}
        }
        let has_applied = old.has_applied || outcome.is_ok();
        let status = WatchStatus { has_applied, error: outcome.err(), ..old };
        self.server.profile_watch.send_replace(Some(status));
    }
}
