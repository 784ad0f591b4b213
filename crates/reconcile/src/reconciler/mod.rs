//! The node's one loop, as a state machine: events in, and what to do out.

mod chain;
mod chore;
mod fixtures;
mod indexes;
mod interface;
mod leases;
mod orders;
mod outbox;
mod plan;
mod ports;
mod rejoin;
mod requests;
mod session;
mod startup;
mod strays;
mod tally;
mod volumes;
mod winding_down;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::{AllocId, CoreSet, NodeInfo, Now, Uptime, VolumeHandle};

use self::chore::Chore;
use self::indexes::Indexes;
pub use self::interface::{Event, Output};
use self::leases::Tenancy;
use self::outbox::Outbox;
use self::ports::Ports;
pub use self::requests::{Refusal, Standing};
pub use self::session::Notice;
use self::session::Session;
use self::startup::Stocktaking;
pub use self::tally::Tally;
use crate::alloc::{Alloc, Known, Wanted};
use crate::journal::Journal;
use crate::storage::{Namer, Storage};
use crate::{Found, Ledger, Settings, Step, StepResult, Work};

/// How long new work waits to learn whose the things on the host are. A look that takes longer is
/// hung, and must not hold up the whole node.
const IDENTIFY_PATIENCE: Duration = Duration::from_secs(2);

/// Whether the server has answered since the agent started.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Contact {
    Awaited {
        give_up_at: Option<Uptime>,
    },
    /// `restart_offline_after` has passed.
    GivenUp,
    Made,
}

pub struct Reconciler {
    settings: Settings,
    pub(crate) allocs: BTreeMap<AllocId, Alloc>,
    /// The allocations to plan next.
    dirty: BTreeSet<AllocId>,
    journal: Journal,
    pub(crate) storage: Storage,
    /// Plugins that are due to stop, each with who it still runs for.
    lingering: BTreeMap<AllocId, String>,
    inventory: Chore,
    cleaning_up: bool,
    shutting_down: bool,
    /// Why the node and the server that it last heard do not accept each other.
    objection: Option<Notice>,
    namer: Option<Namer>,
    indexes: Indexes,
    ports: Ports,
    tenancy: Tenancy,
    stocktaking: Stocktaking,
    session: Session,
    outbox: Outbox,
    contact: Contact,
    /// The agent started with a ledger that had obeyed a server.
    had_ledger: bool,
    /// Set from the inventory until all that it found has been looked at.
    identify_until: Option<Uptime>,
    /// Removed during this session, so that an order still on its way cannot bring one back.
    removed: BTreeSet<AllocId>,
    /// The strays that this session has said to stop. The inventory may have yet to find them.
    unwanted: BTreeSet<AllocId>,
    /// The volumes that the inventory found, until each has a claim or is gone.
    untraced: BTreeSet<VolumeHandle>,
    reserving: Chore,
    reserved_cores: Option<CoreSet>,
    notices: Vec<Notice>,
}

impl Reconciler {
    pub fn new(settings: Settings, ledger: Ledger, now: Now) -> Self {
        let journal = Journal::new(&ledger, &settings);
        let stocktaking = Stocktaking::new(&settings, &ledger, now.wall);
        let allocs = ledger.allocs.into_iter().filter_map(|(id, record)| {
            let job = ledger.jobs.get(&record.job_index)?.clone();
            let work = Work { slot: record.slot.clone(), job, grant: record.grant.clone() };
            let known = Some(Known { record, work: Arc::new(work) });
            let mut alloc = Alloc { known, ..Alloc::default() };
            alloc.track_open_attempts();
            Some((id, alloc))
        });
        let Settings { info, first_session, traced_cluster, .. } = settings.clone();
        let give_up_at = settings.restart_offline_after.map(|patience| now.uptime + patience);
        Self {
            allocs: allocs.collect(),
            dirty: BTreeSet::new(),
            journal,
            storage: Storage::new(ledger.debts),
            lingering: BTreeMap::new(),
            had_ledger: ledger.position.is_some(),
            inventory: Chore::Due,
            cleaning_up: false,
            shutting_down: false,
            objection: None,
            namer: None,
            indexes: Indexes::default(),
            ports: Ports::default(),
            tenancy: Tenancy::new(now.uptime),
            stocktaking,
            session: Session::new(info, first_session, ledger.position, traced_cluster),
            outbox: Outbox::default(),
            contact: Contact::Awaited { give_up_at },
            identify_until: None,
            removed: BTreeSet::new(),
            unwanted: BTreeSet::new(),
            untraced: BTreeSet::new(),
            reserving: Chore::Done,
            reserved_cores: None,
            notices: Vec::new(),
            settings,
        }
    }

    /// Takes note of an event. Nothing comes of it until [`Self::plan`].
    pub fn handle(&mut self, event: Event, now: Now) {
        match event {
            Event::Connected => self.session.connected(now.uptime),
            Event::Disconnected => self.session.disconnected(),
            Event::Message(message) => self.receive(message, now),
            Event::Finished(step, result) => self.finished(step, result, now.uptime),
            Event::Written(result) => {
                let (allocs, debts) = self.journal.written(result, now.uptime);
                self.dirty.extend(allocs);
                debts.iter().for_each(|id| self.storage.debt_written(id));
                if self.journal.is_position_saved() {
                    self.session.position_saved(now.uptime);
                }
            }
            Event::Progress(id, message) => self.note_progress(&id, &message, now),
            Event::Described(id, offers) => self.change(id, |it| it.described(offers, now.uptime)),
            Event::Checked(run, reading) => {
                self.change(run.alloc, |it| it.checked(run, reading, now))
            }
            Event::Template(id, task, event) => {
                let alloc = self.allocs.get_mut(&id);
                if alloc.is_some_and(|it| it.hear_of_templates(&task, event, now)) {
                    self.journal.changed(id);
                }
                self.dirty.insert(id);
            }
            Event::Plugins(endpoints) => self.storage.set_standing_plugins(endpoints),
            Event::Changed(id) => self.change(id, |alloc| {
                let attempts = alloc.tasks.values_mut().flat_map(|task| task.attempts.values_mut());
                attempts.for_each(|attempt| attempt.look_again());
            }),
        }
    }

    /// Replaces what the node says of itself, but for its secret.
    pub fn describe_node(&mut self, info: &NodeInfo, now: Now) {
        self.session.describe_node(info, now.uptime);
    }

    fn change(&mut self, id: AllocId, change: impl FnOnce(&mut Alloc)) {
        if let Some(alloc) = self.allocs.get_mut(&id) {
            change(alloc);
            self.dirty.insert(id);
        }
    }

    fn plan_everything(&mut self) {
        self.dirty.extend(self.allocs.keys());
        self.dirty.extend(self.storage.claimants());
    }

    fn finished(&mut self, step: Step, result: StepResult, now: Uptime) {
        let kind = step.kind();
        match step {
            Step::Inventory => {
                self.inventory = Chore::after(&result, now);
                if let StepResult::Found(found) = result {
                    self.take_inventory(&found);
                    self.identify_until = Some(now + IDENTIFY_PATIENCE);
                }
            }
            Step::ReserveCores(_) => self.reserving = Chore::after(&result, now),
            Step::RemoveDirectory(id) => self.change(id, |it| it.removal_finished(result, now)),
            Step::Fixture(id, _) => {
                self.change(id.alloc, |alloc| alloc.fixture_finished(&id.fixture, result, now));
            }
            Step::Probe(_) | Step::Volume(..) | Step::Errand(..) => {
                let had_unread_marks = self.storage.has_unread_marks();
                self.storage.finished(step, result, now);
                if had_unread_marks && !self.storage.has_unread_marks() {
                    self.plan_everything();
                }
            }
            Step::Attempt(id, _) => {
                self.change(id.alloc, |alloc| alloc.step_finished(&id, kind, result, now));
            }
        }
    }

    fn take_inventory(&mut self, found: &Found) {
        let wanted = match self.contact {
            Contact::Made => Wanted::Unlisted,
            _ => Wanted::NotHeard,
        };
        let owners = found.attempts.iter().map(|attempt| &attempt.alloc);
        let owners = owners.chain(found.fixtures.iter().map(|id| &id.alloc));
        for id in found.directories.iter().chain(owners) {
            let alloc =
                self.allocs.entry(*id).or_insert_with(|| Alloc { wanted, ..Alloc::default() });
            alloc.is_new = false;
        }
        for attempt in &found.attempts {
            self.change(attempt.alloc, |alloc| alloc.track(&attempt.task, attempt.number));
        }
        for id in &found.fixtures {
            self.change(id.alloc, |alloc| alloc.fixtures.found(id.fixture.clone()));
        }
        self.storage.take_inventory(&found.volumes);
        self.untraced.clone_from(&found.volumes);
        self.list_finds(found);
        // Each must be findable by its slot before the first of them is planned.
        for (id, alloc) in &self.allocs {
            self.indexes.update(*id, alloc);
        }
        self.plan_everything();
    }

    /// Whether every process, cgroup, network, pin and mount is proven gone.
    pub fn holds_nothing(&self) -> bool {
        self.inventory == Chore::Done
            && self.allocs.values().all(|alloc| alloc.holds_nothing() && alloc.fixtures.is_empty())
            && self.storage.holds_nothing()
    }
}
