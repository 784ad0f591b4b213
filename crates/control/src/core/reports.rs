//! Takes in what nodes say of their allocations.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::protocol::{Report, ServerMessage};
use model::{
    AllocId, AllocStatus, Allocation, Grant, Node, NodeId, Phase, SessionId, StrayVolumes, Trigger,
};
use scheduler::Decision;

use super::Core;
use super::sessions::Topic;
use crate::limits;
use crate::stored::Record;

impl Core {
    pub(super) fn report(&mut self, node: NodeId, session: SessionId, report: Report) {
        if !self.accept(node, session) {
            return;
        }
        // Strays come first, so that no batch shows more room than there is.
        if let Some(strays) = report.strays
            && self.sessions.is_newest(node, Topic::Strays, report.number)
        {
            self.record_strays(node, strays, report.stray_volumes);
            self.account_for(node);
        }
        for (id, status) in report.statuses {
            let known = self.state().allocation(id);
            let open = known.filter(|alloc| alloc.node == node && alloc.holds_resources());
            if let Some(alloc) = open.cloned() {
                self.record_status(&alloc, status);
            }
        }
        self.record_storage(node, report.number, report.storage);
        self.sessions.send(node, session, ServerMessage::Confirmed { report: report.number });
    }

    fn record_status(&mut self, old: &Allocation, status: Arc<AllocStatus>) {
        let status = if status.revision > old.status.revision {
            limits::fit_status(status)
        } else if status.revision == old.status.revision && old.silent {
            old.status.clone()
        } else {
            return;
        };
        let phase = status.phase;
        let delisted = super::catalog::still_delisted(old, &status);
        let new = self.ruled(Allocation { status, delisted, silent: false, ..old.clone() });
        let moves_deployment = new.deployment != old.deployment
            || ((old.silent || new.is_up() != old.is_up())
                && self.state().current_deployment(&old.slot.job).is_some());
        // The second key is for an evaluation. Without one in the same batch, a job whose only
        // allocation is about to be replaced would look dead for a moment.
        self.step(2).put_allocation(new);
        if phase.has_ended() || old.silent {
            self.holder_changed(old);
        }
        if !phase.has_ended() {
            if old.is_standing_by() {
                self.agenda.review_allocation(self.journal.state(), old, Some(old.node));
            } else if moves_deployment {
                self.agenda.review_allocation(self.journal.state(), old, None);
            }
            return;
        }
        self.send_successors(old);
        self.agenda.freed_on(old.node);
        if old.is_wanted() {
            let (job, state) = (&old.slot.job, self.journal.state());
            self.agenda.review_allocation(state, old, None);
            self.agenda.left(job, old.node);
            let decide = |(snapshot, seat)| self.scheduler.decide(&snapshot, &seat);
            let decision = state.snapshot(job).zip(state.seat(old)).map(decide);
            if decision.is_some_and(|decision| decision != Decision::Keep)
                && !self.agenda.is_being_evaluated(job)
            {
                let failed = phase == Phase::Failed;
                let trigger = if failed { Trigger::AllocFailure } else { Trigger::AllocStop };
                self.request_evaluation(job, trigger, None);
            }
        }
    }

    fn record_strays(
        &mut self,
        id: NodeId,
        mut strays: BTreeMap<AllocId, Arc<Grant>>,
        mut volumes: StrayVolumes,
    ) {
        let state = self.state();
        strays.retain(|stray, _| !state.is_counted_on(id, *stray));
        volumes.retain(|stray, _| !state.is_counted_on(id, *stray));
        // A node that has lost its ledger and its marks cannot say what a stray still has mounted.
        let known = state.node(id).into_iter().flat_map(|node| &node.stray_volumes);
        for (stray, handles) in known.filter(|(stray, _)| strays.contains_key(stray)) {
            volumes.entry(*stray).or_insert_with(|| handles.clone());
        }
        self.retain_fates(id, |stray| strays.contains_key(stray));
        limits::fit_strays(&mut strays);
        limits::fit_stray_volumes(&mut volumes);
        self.put_strays(id, strays, volumes);
    }

    pub(super) fn put_strays(
        &mut self,
        id: NodeId,
        strays: BTreeMap<AllocId, Arc<Grant>>,
        stray_volumes: StrayVolumes,
    ) {
        let differs = |old: &&Arc<Node>| old.strays != strays || old.stray_volumes != stray_volumes;
        let Some(old) = self.state().node(id).filter(differs).cloned() else { return };
        let new = Node { strays, stray_volumes, ..Node::clone(&old) };
        self.strays_changing(&old, &new);
        let mut step = self.step(1);
        step.put(Record::Node(Arc::new(Node { stamps: step.modified(old.stamps), ..new })));
        self.agenda.room_on(id);
    }
}
