//! A seat's thread: loads the store, lines up, follows, leads, and starts again after any failure.

use std::convert::Infallible;
use std::mem::{self, Discriminant};
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::error::{Error, Result};
use super::layout::Layout;
use super::lease::{self, Place};
use super::mirror::{Mirror, Outline};
use super::wire::{Change, CreateWatch, Watch};
use super::{Config, Event, Member, Term, compaction};
use crate::files::{self, Witness};

/// After so long without a change, the watch is checked against a read.
const QUIET: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(250);
/// Finding damage again means reading everything again.
const PAUSE_FOR_OPERATOR: Duration = Duration::from_secs(5);
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Session {
    config: Config,
    client: Arc<Client>,
    layout: Layout,
    record: Vec<u8>,
    witness: Witness,
    events: mpsc::Sender<Event>,
    /// The last that was granted, until it is known to be gone.
    lease: Option<i64>,
    /// `None` while the contents must be loaded anew.
    mirror: Option<Mirror>,
    /// The kind of failure that was last reported, while it lasts.
    complaint: Option<Discriminant<Error>>,
}

/// One stay in the line.
struct Stay {
    place: Place,
    over: CancellationToken,
    members: Vec<Member>,
    leads: bool,
}

impl Session {
    pub fn new(
        config: &Config,
        directory: &Path,
        record: Vec<u8>,
        events: mpsc::Sender<Event>,
    ) -> Result<Self, crate::Error> {
        let client = Arc::new(Client::new(config)?);
        let name = directory.join("etcd");
        files::create_parents(&name)?;
        Ok(Self {
            config: config.clone(),
            client,
            layout: Layout::new(&config.prefix, files::with_suffix(&name, files::WITNESS_SUFFIX)),
            record,
            witness: Witness::open(&name)?,
            events,
            lease: None,
            mirror: None,
            complaint: None,
        })
    }

    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.persevere()).await;
        let _ = timeout(FAREWELL, self.leave()).await;
    }

    async fn persevere(&mut self) {
        loop {
            let mut pause = match self.stay().await {
                Ok(()) | Err(Error::Deposed | Error::Compacted) => Duration::ZERO,
                Err(error) => self.complain(error),
            };
            while let Err(error) = self.leave().await {
                sleep(self.complain(error)).await;
                pause = Duration::ZERO;
            }
            sleep(pause).await;
        }
    }

    /// Returns how long to wait before trying again.
    fn complain(&mut self, error: Error) -> Duration {
        let pause = if error.needs_operator() { PAUSE_FOR_OPERATOR } else { PAUSE };
        let kind = mem::discriminant(&error);
        if self.complaint.replace(kind) != Some(kind) {
            self.tell(Event::OutOfTouch(error.into()));
        }
        pause
    }

    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    async fn leave(&mut self) -> Result<()> {
        if let Some(lease) = self.lease {
            lease::revoke(&self.client, lease).await?;
            self.lease = None;
        }
        Ok(())
    }

    /// Ends well if the server gives up its term.
    async fn stay(&mut self) -> Result<()> {
        // Only a server that could lead at once may stand in line.
        if self.mirror.is_none() {
            self.load(false).await?;
        }
        let client = Arc::clone(&self.client);
        let (lease, length) = lease::grant(&client, self.config.lease).await?;
        self.lease = Some(lease);
        let place = lease::line_up(&client, lease, self.layout.seat(lease), self.record.clone());
        let over = CancellationToken::new();
        let mut stay =
            Stay { place: place.await?, over: over.clone(), members: Vec::new(), leads: false };
        let ending = over.clone().drop_guard();
        let outcome = tokio::select! {
            () = over.cancelled() => Ok(()),
            Err(error) = lease::keep(&client, lease, length) => Err(error),
            Err(error) = self.follow(&mut stay) => Err(error),
        };
        drop(ending);
        if stay.leads {
            self.mirror = None;
            self.tell(Event::Deposed);
        }
        outcome
    }

    async fn load(&mut self, leads: bool) -> Result<()> {
        let tell = |event: Event| {
            if !leads {
                self.tell(event);
            }
        };
        tell(Event::Loading);
        let mirror =
            Mirror::load(&self.client, &self.layout, |pairs| tell(Event::Page(pairs))).await?;
        let (commits, seen) = (mirror.outline.header.commits, self.witness.commits());
        if commits < seen {
            let reason = format!("they hold {commits} of the {seen} commits made to them");
            return Err(self.layout.damaged(reason));
        }
        self.witness.record(commits);
        self.mirror = Some(mirror);
        if !leads {
            self.tell(Event::Reset);
        }
        Ok(())
    }

    async fn follow(&mut self, stay: &mut Stay) -> Result<Infallible> {
        loop {
            match self.mirror.as_ref().map(|mirror| mirror.outline.revision) {
                Some(revision) => self.watch(revision, stay).await?,
                None => self.load(stay.leads).await?,
            }
        }
    }

    /// Returns when the watch breaks, or the mirror has to be loaded anew.
    async fn watch(&mut self, revision: i64, stay: &mut Stay) -> Result<()> {
        // The read renews an expired token, which a watch does not ask for. A revision that has
        // gone back means that etcd was restored, or is another etcd.
        if Outline::read(&self.client, &self.layout).await?.revision < revision {
            self.mirror = None;
            return Ok(());
        }
        self.take_stock(stay)?;
        // Starting at a known revision turns a compaction at the next one into an error. Some
        // versions of etcd would silently leave out that one's deletions.
        let keys = self.layout.everything();
        let create = CreateWatch { key: keys.start, end: keys.end, from: revision };
        let mut messages = pin!(self.client.watch(Watch { create }).await?);
        let mut behind = false;
        while let Some(mirror) = &self.mirror {
            match timeout(QUIET, messages.next()).await {
                Ok(Some(message)) if message.compacted != 0 => self.mirror = None,
                Ok(Some(message)) if !message.canceled => {
                    behind = false;
                    self.take_in(message.changes, stay)?;
                }
                Ok(_) => {
                    sleep(PAUSE).await;
                    break;
                }
                Err(_) if behind => {
                    self.client.move_on();
                    self.mirror = None;
                }
                Err(_) => {
                    let latest = Outline::read(&self.client, &self.layout).await?;
                    behind = !latest.agrees_with(&mirror.outline);
                }
            }
        }
        Ok(())
    }

    fn take_in(&mut self, changes: Vec<Change>, stay: &mut Stay) -> Result<()> {
        let mut changes = changes.into_iter().peekable();
        while let (Some(first), Some(mirror)) = (changes.next(), &mut self.mirror) {
            let revision = first.entry.modified;
            let rest = std::iter::from_fn(|| changes.next_if(|c| c.entry.modified == revision));
            let together = std::iter::once(first).chain(rest).collect();
            if revision <= mirror.outline.revision {
                continue;
            }
            match mirror.advance(&self.layout, together) {
                None => self.mirror = None,
                Some(batch) => {
                    self.witness.record(mirror.outline.header.commits);
                    if !stay.leads && !batch.is_empty() {
                        self.tell(Event::Changed(batch));
                    }
                }
            }
        }
        self.take_stock(stay)
    }

    /// Reports who is in line, and begins a term if this server has come to be the first.
    fn take_stock(&mut self, stay: &mut Stay) -> Result<()> {
        let mine = stay.place.revision;
        let Some(mirror) = self.mirror.as_ref().filter(|mirror| mirror.outline.revision >= mine)
        else {
            return Ok(());
        };
        let seats = &mirror.outline.seats;
        if !seats.contains_key(&mine) {
            return Err(Error::Deposed);
        }
        let members = seats
            .iter()
            .map(|(&taken, record)| Member { record: record.clone(), is_me: taken == mine });
        let members: Vec<_> = members.collect();
        if members != stay.members {
            stay.members.clone_from(&members);
            self.complaint = None;
            self.tell(Event::Members(members));
        }
        if !stay.leads && seats.keys().next() == Some(&mine) {
            stay.leads = true;
            let (client, layout) = (Arc::clone(&self.client), self.layout.clone());
            let term = Term::new(client, layout, stay.place.clone(), mirror, stay.over.clone());
            self.tell(Event::Elected(term));
            self.compact_until(stay.over.clone());
        }
        Ok(())
    }

    fn compact_until(&self, over: CancellationToken) {
        let Some(history) = self.config.history else { return };
        let (client, layout) = (Arc::clone(&self.client), self.layout.clone());
        tokio::spawn(async move {
            over.run_until_cancelled(compaction::run(&client, &layout, history)).await
        });
    }
}
