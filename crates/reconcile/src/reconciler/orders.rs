//! What the server's messages change on the node.

use std::collections::BTreeMap;

use model::Now;
use model::protocol::{Assignment, ToNode};

use super::session::Heard;
use super::{Contact, Reconciler};
use crate::Notice;
use crate::alloc::{Alloc, Wanted};

impl Reconciler {
    pub(super) fn receive(&mut self, message: ToNode, now: Now) {
        match self.session.receive(message, now.uptime) {
            None => {}
            Some(Heard::Assignment(assignment, position)) => {
                self.journal.moved_to(position);
                self.tenancy.follow(position.epoch, now.uptime);
                self.obey(&assignment, now);
            }
            Some(Heard::Renewed { sent_at }) => self.renewed(sent_at),
            Some(Heard::Confirmed(report)) => {
                let (revisions, storage) = self.outbox.confirmed(report);
                self.storage.confirmed(storage);
                for (id, revision) in revisions {
                    self.change(id, |alloc| alloc.confirmed = Some(revision));
                }
            }
            Some(Heard::Invited { from, to }) => self.move_to(from, to),
            Some(Heard::Notice(notice)) => {
                if self.objection.replace(notice.clone()).is_none() {
                    self.plan_everything();
                }
                self.notices.push(notice);
                if self.holds_nothing() {
                    self.session.forget_traced_cluster(now.uptime);
                }
            }
        }
    }

    fn obey(&mut self, assignment: &Assignment, now: Now) {
        let is_new = self.contact == Contact::Made;
        if assignment.sequence == 0 {
            self.start_session(assignment);
        }
        self.storage.obey(assignment, &mut self.journal);
        let jobs: BTreeMap<_, _> = assignment.jobs.iter().map(|job| (job.index, job)).collect();
        for order in assignment.allocs.iter().filter(|order| !self.removed.contains(&order.id)) {
            let alloc =
                self.allocs.entry(order.id).or_insert_with(|| Alloc { is_new, ..Alloc::default() });
            if alloc.assign(order, jobs.get(&order.job_index).copied(), now.wall) {
                self.journal.changed(order.id);
            }
            self.dirty.insert(order.id);
        }
        assignment.allocs.iter().for_each(|order| self.name_volumes(order.id));
        self.unwanted.extend(&assignment.unwanted);
        self.dirty.extend(&assignment.unwanted);
        for id in &assignment.forgotten {
            self.removed.remove(id);
            self.change(*id, |alloc| {
                alloc.wanted = if alloc.has_ended() { Wanted::Ended } else { Wanted::Unlisted };
                alloc.ask_removal();
            });
        }
    }

    fn start_session(&mut self, whole: &Assignment) {
        self.notices.push(Notice::Registered { cluster: whole.cluster });
        self.contact = Contact::Made;
        self.objection = None;
        self.removed.clear();
        self.unwanted.clear();
        self.outbox.start_over();
        let listed: BTreeMap<_, _> = whole.allocs.iter().map(|it| (it.id, &it.status)).collect();
        for (id, alloc) in &mut self.allocs {
            // Even an unchanged status is said again, since the server may have marked it unknown.
            alloc.confirmed = None;
            alloc.is_listed = listed.contains_key(id);
            alloc.wanted = match (listed.get(id), alloc.wanted) {
                // A restored server has forgotten the end, and must be told of it again.
                (Some(status), Wanted::Ended) if !status.phase.has_ended() => Wanted::NotHeard,
                (Some(_), wanted) | (None, wanted @ Wanted::Ended) => wanted,
                (None, _) => Wanted::Unlisted,
            };
        }
        self.plan_everything();
    }
}
