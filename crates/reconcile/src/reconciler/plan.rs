//! One turn of the loop: plans each allocation and volume that something has touched.

use std::mem::take;
use std::sync::Arc;

use model::protocol::NodeMessage;
use model::{AllocId, Now, Uptime};

use super::{Chore, Contact, Output, Reconciler};
use crate::Step;
use crate::alloc::{Alloc, Circumstances, Plan, Removal, Wanted};
use crate::journal::Durability;

impl Reconciler {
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
        let mut waiters = Vec::new();
        for id in &self.dirty {
            if let Some(alloc) = self.allocs.get(id) {
                self.indexes.enter_slot(*id, alloc);
                waiters.extend(self.ports.update(*id, alloc));
            }
        }
        self.dirty.extend(waiters);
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
        let port_holder = self.ports.await_holder(id, &self.allocs, &self.settings.info);
        let predecessor = self.indexes.predecessor(id, &self.allocs).or(stranger);
        let is_idle = self.allocs.get(&id).is_some_and(|alloc| !alloc.is_under_way());
        let rival = is_idle.then(|| self.indexes.active_rival(id, &self.allocs)).flatten();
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
            port_holder,
            is_replaced: rival.is_some() && !alloc.is_active(),
            leave,
            cleanup_ahead,
            may_start_offline: self.contact == Contact::GivenUp,
            cleaning_up: winding_down && self.cleaning_up,
            shutting_down: winding_down && self.shutting_down,
            is_unwanted,
            is_giving_up,
            volume_waits: volume_waits.as_deref().unwrap_or_default(),
            may_have_claims: match alloc.is_new {
                true => self.storage.has_claims(id),
                false => self.storage.may_have_claims(id, alloc.grant().map(Arc::as_ref)),
            },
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

        let has_news = alloc.wanted == Wanted::Assigned && !alloc.is_reported();
        let is_ready = has_news && alloc.is_true_to_host() && durability != Durability::Pending;
        self.outbox.set_ready(id, is_ready);
        self.indexes.set_wake(id, plan.wake_at);
        self.dirty.extend(self.indexes.update(id, alloc));
        self.dirty.extend(self.ports.update(id, alloc));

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
