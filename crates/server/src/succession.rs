//! The thread of a server on etcd: follows the leader's commits, and leads when its turn comes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use control::{LoadError, Replica};
use rpc::Council;
use store::etcd::{self, Event, Seat};
use tokio::sync::watch;

use crate::commit::OnFailure;
use crate::history::Publisher;
use crate::key::Key;
use crate::sealing::{Intake, Sealed, Unopened};
use crate::term::{Term, Threads};
use crate::{Config, Member, OpenError, Standing, clock, seating};

/// How soon an order to stop is noticed.
const STOP_CHECK: Duration = Duration::from_millis(100);

/// What a server on etcd has, and one on SQLite has no need of.
#[derive(Default)]
pub(crate) struct Peerage {
    pub standing: watch::Sender<Standing>,
    pub council: watch::Sender<Council>,
    pub link: OnceLock<rpc::Client>,
    pub is_stopping: AtomicBool,
    /// Why the server stopped by itself.
    pub failure: OnceLock<OpenError>,
}

pub(crate) struct Succession {
    config: Config,
    etcd: etcd::Config,
    me: Member,
    key: Key,
    peerage: Arc<Peerage>,
    term: watch::Sender<Option<Term>>,
    publisher: Publisher,
    role: Role,
    /// The pages of the store that have come so far, and how many pairs they had.
    reading: (Intake, usize),
    /// The address of the other server that is first in line, if one is.
    other_leader: Option<String>,
}

enum Role {
    /// The store has yet to be read.
    Waiting,
    Following(Box<Replica>),
    Leading(Threads),
}

/// Why a seat is given up.
enum Leaving {
    Stopping,
    /// A new seat reads the store afresh.
    Strayed(LoadError),
    Failed(OpenError),
}

impl From<OpenError> for Leaving {
    fn from(error: OpenError) -> Self {
        Self::Failed(error)
    }
}

impl Succession {
    pub(crate) fn new(
        (config, etcd, me): (Config, etcd::Config, Member),
        key: Key,
        peerage: Arc<Peerage>,
        term: watch::Sender<Option<Term>>,
        publisher: Publisher,
    ) -> Self {
        let (role, reading) = (Role::Waiting, (Intake::default(), 0));
        let this = Self {
            config,
            etcd,
            me,
            key,
            peerage,
            term,
            publisher,
            role,
            reading,
            other_leader: None,
        };
        this.announce(|standing| standing.trouble = Some("etcd has yet to answer".to_owned()));
        this
    }

    pub(crate) fn take_seat(&self) -> Result<Seat, OpenError> {
        let record = seating::encode(&self.me);
        Seat::open(&self.etcd, &self.config.directory, record).map_err(OpenError::Store)
    }

    pub(crate) fn run(mut self, seat: Seat) {
        if let Err(failure) = self.serve(seat) {
            let _ = self.peerage.failure.set(failure);
        }
    }

    fn serve(&mut self, mut seat: Seat) -> Result<(), OpenError> {
        loop {
            let leaving = self.sit(&mut seat);
            self.step_down()?;
            drop(seat);
            match leaving {
                Leaving::Stopping => return Ok(()),
                Leaving::Failed(failure) => return Err(failure),
                Leaving::Strayed(error) => {
                    tracing::warn!(%error, "cannot follow a commit; reading the store afresh");
                    seat = self.take_seat()?;
                }
            }
        }
    }

    fn sit(&mut self, seat: &mut Seat) -> Leaving {
        while !self.peerage.is_stopping.load(Ordering::Relaxed) {
            if let Some(Err(leaving)) = seat.next(STOP_CHECK).map(|event| self.handle(event)) {
                return leaving;
            }
        }
        Leaving::Stopping
    }

    fn handle(&mut self, event: Event) -> Result<(), Leaving> {
        match event {
            Event::Loading => self.reading = Default::default(),
            Event::Page(pairs) => {
                let (intake, count) = &mut self.reading;
                pairs.iter().for_each(|(name, value)| intake.add(name, value));
                *count += pairs.len();
            }
            Event::Reset => {
                self.step_down()?;
                let (intake, changes) = std::mem::take(&mut self.reading);
                let loader = intake.open(&self.key).map_err(|cause| self.unopened(cause))?;
                let replica = Replica::load(loader).map_err(|cause| self.unreadable(cause))?;
                self.follow(replica, changes);
            }
            Event::Changed(batch) => {
                let batch = self.key.open_batch(batch).map_err(|cause| self.unopened(cause))?;
                if let Some(replica) = self.take_replica() {
                    self.follow(replica.apply(&batch).map_err(Leaving::Strayed)?, batch.len());
                }
            }
            Event::Members(members) => self.note_members(&members),
            Event::OutOfTouch(error) => self.note_trouble(error)?,
            Event::Elected(term) => self.lead(term)?,
            Event::Deposed => self.step_down()?,
        }
        Ok(())
    }

    fn unreadable(&self, cause: LoadError) -> OpenError {
        let prefix = self.etcd.prefix.clone();
        match cause {
            LoadError::Newer { .. } => OpenError::Newer { path: prefix.into(), cause },
            cause => OpenError::DamagedInEtcd { prefix, cause: cause.to_string() },
        }
    }

    fn unopened(&self, cause: Unopened) -> OpenError {
        let prefix = self.etcd.prefix.clone();
        match cause {
            Unopened::Key(error) => error.into(),
            broken => OpenError::DamagedInEtcd { prefix, cause: broken.to_string() },
        }
    }

    fn follow(&mut self, replica: Replica, changes: usize) {
        self.publisher.publish(replica.state().clone(), changes);
        self.role = Role::Following(Box::new(replica));
    }

    fn take_replica(&mut self) -> Option<Replica> {
        match std::mem::replace(&mut self.role, Role::Waiting) {
            Role::Following(replica) => Some(*replica),
            other => {
                self.role = other;
                None
            }
        }
    }

    fn lead(&mut self, store: etcd::Term) -> Result<(), OpenError> {
        // Without a current copy the term is dropped, which declines it.
        let Some(replica) = self.take_replica() else { return Ok(()) };
        self.publisher.publish(replica.succeed(), 0);
        let publisher = self.publisher.clone();
        let store = Sealed::new(store, self.key.clone());
        let begun = Term::begin(store, OnFailure::StepDown, publisher, &self.config.core);
        if let Some((term, threads)) = begun? {
            tracing::info!(epoch = self.publisher.latest().epoch().0, "this server leads");
            self.role = Role::Leading(threads);
            self.term.send_replace(Some(term));
            self.announce(|standing| standing.trouble = None);
        }
        Ok(())
    }

    /// Returns once the term has published its last state.
    fn step_down(&mut self) -> Result<(), OpenError> {
        let Role::Leading(threads) = std::mem::replace(&mut self.role, Role::Waiting) else {
            return Ok(());
        };
        tracing::info!("this server no longer leads");
        let term = self.term.send_replace(None);
        self.announce(|_| {});
        term.inspect(|term| term.inbox.stop());
        if threads.join() { Ok(()) } else { Err(OpenError::Panicked) }
    }

    fn note_members(&mut self, seats: &[etcd::Member]) {
        let (members, leader) = (seating::members(seats), seating::other_leader(seats, &self.me));
        let trouble = leader.as_ref().err().map(ToString::to_string);
        trouble.iter().for_each(|error| tracing::warn!(error, "cannot use the leader"));
        self.other_leader = leader.unwrap_or_default();
        self.announce(|standing| (standing.members, standing.trouble) = (members, trouble));
    }

    fn note_trouble(&mut self, error: store::Error) -> Result<(), OpenError> {
        if error.needs_operator() && self.publisher.latest().cluster().is_none() {
            return Err(OpenError::Store(error));
        }
        tracing::warn!(%error, "out of touch with etcd; trying on");
        self.other_leader = None;
        self.announce(|standing| standing.trouble = Some(error.to_string()));
        Ok(())
    }

    /// Tells the API and the nodes where things stand.
    fn announce(&self, change: impl FnOnce(&mut Standing)) {
        let leads = matches!(self.role, Role::Leading(_));
        let leader = if leads { Some(self.me.address.clone()) } else { self.other_leader.clone() };
        self.peerage.standing.send_modify(|standing| {
            change(standing);
            standing.set_leader(leader);
        });
        let servers = self.peerage.standing.borrow().addresses();
        self.peerage.council.send_modify(|council| {
            let term = leads.then(|| council.term.unwrap_or_else(clock::fresh_seed));
            *council = Council { term, servers };
        });
    }
}
