//! The node's one loop, as a state machine: events in, and what to do out.

mod chain;
mod chore;
mod fixtures;
mod indexes;
mod leases;
mod orders;
mod rejoin;
mod shutdown;
mod startup;
mod strays;
mod tally;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use chore::Chore;
use indexes::Indexes;
pub(crate) use leases::Leave;
use leases::Tenancy;
use model::protocol::{FromNode, NodeMessage, ToNode};
use model::{
    AllocId, BootId, ClusterId, CoreSet, FixtureId, NodeInfo, Now, SessionId, Uptime, VolumeHandle,
};
use startup::Stocktaking;
pub use tally::Tally;

use crate::alloc::{Alloc, Circumstances, Known, Plan, Removal, Wanted};
use crate::journal::{Durability, Journal};
use crate::outbox::Outbox;
use crate::services::{CheckRun, Inspection, Offers, Reading};
use crate::session::Session;
use crate::storage::{Namer, Storage};
use crate::{Endpoint, Found, Leases, Ledger, Notice, Step, StepResult, Work, Write};

/// How long new work waits to learn whose the things on the host are. A look that takes longer is
/// hung, and must not hold up the whole node.
const IDENTIFY_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub struct Settings {
    pub info: Arc<NodeInfo>,
    pub boot: BootId,
    /// Random for each run of the agent. Its sessions are numbered on from here.
    pub first_session: SessionId,
    /// The cluster that the host's traces name, which matters if the ledger is lost.
    pub traced_cluster: Option<ClusterId>,
    pub has_cgroup_kill: bool,
    pub max_kill_timeout: Duration,
    pub gc_max_allocs: usize,
    pub restart_offline_after: Option<Duration>,
}

#[derive(Debug, Clone)]
pub enum Event {
    Connected,
    Disconnected,
    Message(ToNode),
    Finished(Step, StepResult),
    /// The answer to [`Output::write`].
    Written(Result<(), String>),
    /// A hint that a keeper or a directory of this allocation is worth another look.
    Changed(AllocId),
    /// Words for people on an acquisition that is under way.
    Progress(FixtureId, String),
    Described(AllocId, Offers),
    Checked(CheckRun, Reading),
    Template(AllocId, model::TaskName, crate::TemplateEvent),
    /// Every plugin that is not run as a job. It comes before the first plan, and on any change.
    Plugins(BTreeSet<Endpoint>),
}

#[derive(Debug, Default)]
pub struct Output {
    /// If they have changed. The host must have them before any of `steps` or `messages` goes out.
    pub leases: Option<Leases>,
    pub steps: Vec<Step>,
    /// Acquisitions under way that nobody awaits any more. Each must still be answered. One may be
    /// among `steps`, so those go out first.
    pub abandoned: Vec<FixtureId>,
    /// Each must be answered.
    pub inspections: Vec<Inspection>,
    /// They go out before `steps`.
    pub templates: Vec<crate::TemplateOrder>,
    pub write: Option<Write>,
    pub messages: Vec<FromNode>,
    pub notices: Vec<Notice>,
    /// The allocations that were planned, of which anything may have changed.
    pub planned: Vec<AllocId>,
    /// When to plan again if no event comes first.
    pub wake_at: Option<Uptime>,
}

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
    pub(crate) dirty: BTreeSet<AllocId>,
    pub(crate) journal: Journal,
    pub(crate) storage: Storage,
    /// Plugins that are due to stop, each with who it still runs for.
    pub(crate) lingering: BTreeMap<AllocId, String>,
    pub(crate) inventory: Chore,
    pub(crate) cleaning_up: bool,
    shutting_down: bool,
    /// Why the node and the server that it last heard do not accept each other.
    pub(crate) objection: Option<Notice>,
    namer: Option<Namer>,
    indexes: Indexes,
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
        let journal = Journal::new(&ledger);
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
            tenancy: Tenancy::default(),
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

    pub(crate) fn plan_everything(&mut self) {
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
                self.storage.finished(step, result, now)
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
            self.allocs.entry(*id).or_insert_with(|| Alloc { wanted, ..Alloc::default() });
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

    /// Plans whatever the events so far, and the time, have touched.
    pub fn plan(&mut self, now: Now) -> Output {
        let mut output = Output::default();
        self.session.tick(now.uptime);
        if self.give_up_at().is_some_and(|time| time <= now.uptime) {
            self.contact = Contact::GivenUp;
            self.plan_everything();
        }
        if self.inventory.begin(now.uptime) {
            output.steps.push(Step::Inventory);
        }
        let has_inventory = self.inventory == Chore::Done;
        if has_inventory {
            self.restart_overdue_plugins(now);
            self.plan_allocs(now, &mut output);
            self.plan_cores(now.uptime, &mut output);
        }
        self.storage.plan_plugins(has_inventory, now.uptime, &mut output.steps);
        if has_inventory {
            self.plan_report(now.uptime);
            self.plan_petition();
        }
        output.leases = self.plan_leases(now.uptime);
        output.write = self.journal.next_write(&self.allocs, now.uptime);
        output.messages = take(&mut self.session.outgoing);
        output.notices = take(&mut self.notices);
        output.wake_at = self.wake_at();
        output
    }

    fn give_up_at(&self) -> Option<Uptime> {
        match self.contact {
            Contact::Awaited { give_up_at } => give_up_at,
            _ => None,
        }
    }

    fn wake_at(&self) -> Option<Uptime> {
        let report = self.session.interval().and(self.outbox.wake_at());
        let chores = [
            self.inventory.wake_at(),
            self.reserving.wake_at(),
            self.give_up_at(),
            self.identify_until,
            self.storage.wake_at(),
        ];
        let rest = [self.session.wake_at(), self.journal.wake_at(), self.indexes.wake_at(), report];
        chores.into_iter().chain(rest).flatten().min()
    }

    fn plan_allocs(&mut self, now: Now, output: &mut Output) {
        self.dirty.extend(self.indexes.take_due(now.uptime));
        // An allocation and its predecessor can arrive in one assignment.
        for id in &self.dirty {
            if let Some(alloc) = self.allocs.get(id) {
                self.indexes.enter_slot(*id, alloc);
            }
        }
        // So can one that was forfeited, and one that must wait for it to be cleared away.
        self.dirty.clone().into_iter().for_each(|id| self.note_tenancy(id));
        self.dirty.append(&mut self.storage.touched);
        loop {
            while let Some(id) = self.dirty.pop_first() {
                self.plan_alloc(id, now, output);
                self.note_tenancy(id);
                self.settle_finds_of(id);
                output.planned.push(id);
            }
            self.settle_found_volumes(now.wall);
            self.storage.plan_volumes(&mut self.journal, now.uptime, &mut output.steps);
            self.dirty.append(&mut self.storage.touched);
            let has_news =
                |(id, user): &(&AllocId, &String)| self.lingers_for(**id).as_ref() != Some(user);
            let plugins: Vec<_> =
                self.lingering.iter().filter(has_news).map(|(id, _)| *id).collect();
            self.dirty.extend(plugins);
            while let Some(id) = self.indexes.take_oldest_beyond(self.settings.gc_max_allocs) {
                self.change(id, Alloc::ask_removal);
            }
            let is_identified = self.indexes.any_unidentified().is_none();
            if self.identify_until.take_if(|until| is_identified || *until <= now.uptime).is_some()
            {
                self.plan_everything();
            }
            if self.dirty.is_empty() {
                return;
            }
        }
    }

    fn plan_alloc(&mut self, id: AllocId, now: Now, output: &mut Output) {
        let stranger = self.identify_until.and(self.indexes.any_unidentified());
        let predecessor = self.indexes.predecessor(id, &self.allocs).or(stranger);
        let is_idle = self.allocs.get(&id).is_some_and(|alloc| !alloc.is_under_way());
        let rival = self.indexes.active_rival(id, &self.allocs).filter(|_| is_idle);
        let usurper = rival.or(stranger).filter(|_| is_idle);
        let (leave, cleanup_ahead) = (self.leave_of(id, now.uptime), self.cleanup_ahead_of(id));
        let lingers_for = self.lingers_for(id);
        let winding_down = self.is_winding_down() && lingers_for.is_none();
        let is_unwanted = self.is_unwanted(id) && lingers_for.is_none();
        let is_giving_up = winding_down || self.is_disowned();
        self.lingering.remove(&id);
        let Some(alloc) = self.allocs.get_mut(&id) else {
            self.note_stray(id);
            return self.tell_storage(id, winding_down, now);
        };
        match lingers_for {
            Some(user) => drop(self.lingering.insert(id, user)),
            None if alloc.take_up_stop() => self.journal.changed(id),
            None if is_unwanted && alloc.dismiss() => self.journal.changed(id),
            None => {}
        }
        let is_assigned = alloc.wanted == Wanted::Assigned;
        let volume_waits = alloc.grant().map(|it| self.storage.waits_of(id, it, is_assigned));
        let (mut plan, durability) = (Plan::default(), self.journal.durability(id));
        let around = Circumstances {
            settings: &self.settings,
            now,
            durability: &durability,
            predecessor,
            usurper,
            is_replaced: rival.is_some() && !alloc.is_active(),
            leave,
            cleanup_ahead,
            may_start_offline: self.contact == Contact::GivenUp,
            cleaning_up: winding_down && self.cleaning_up,
            shutting_down: winding_down && self.shutting_down,
            is_unwanted,
            is_giving_up,
            volume_waits: volume_waits.as_deref().unwrap_or_default(),
            has_claims: self.storage.has_claims(id),
        };
        if alloc.decide(id, &around, &mut plan) {
            self.journal.changed(id);
        }
        let durability = self.journal.durability(id);
        alloc.drive(id, &Circumstances { durability: &durability, ..around }, &mut plan);
        alloc.tend_templates(id, &mut plan);
        output.templates.append(&mut plan.templates);
        output.steps.append(&mut plan.steps);
        output.abandoned.append(&mut plan.abandoned);
        output.inspections.append(&mut plan.inspections);

        // What is on record may be out of date until the host has been looked at.
        let has_news = alloc.wanted == Wanted::Assigned && !alloc.is_reported();
        let is_ready = has_news && alloc.is_observed() && durability != Durability::Pending;
        self.outbox.set_ready(id, is_ready);
        self.indexes.set_wake(id, plan.wake_at);
        self.dirty.extend(self.indexes.update(id, alloc));

        if alloc.removal == Removal::Done {
            if alloc.wanted == Wanted::Assigned {
                self.removed.insert(id);
            }
            output.templates.extend(alloc.leave_templates(id));
            self.allocs.remove(&id);
            self.indexes.remove(id);
            self.journal.changed(id);
        }
        self.note_stray(id);
        self.tell_storage(id, winding_down, now);
    }

    fn plan_cores(&mut self, now: Uptime, output: &mut Output) {
        let cores = self.indexes.reserved_cores();
        if self.reserving == Chore::Done && self.reserved_cores.as_ref() != Some(&cores) {
            self.reserving = Chore::Due;
        }
        if self.reserving.begin(now) {
            self.reserved_cores = Some(cores.clone());
            output.steps.push(Step::ReserveCores(cores));
        }
    }

    fn plan_report(&mut self, now: Uptime) {
        let Some(patience) = self.session.interval() else { return };
        self.note_untraced_volumes();
        if let Some(report) = self.outbox.next_report(&self.allocs, &self.storage, patience, now) {
            self.session.send(NodeMessage::Report(report));
        }
    }
}
