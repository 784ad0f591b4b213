//! A node's eligibility, and the beginning and the end of its drain.

use model::{Allocation, Drain, DrainSpec, DrainStatus, LastDrain, Node, NodeId, Tie};

use crate::core::Core;
use crate::limits::{self, MAX_NOTE_BYTES};
use crate::{DrainNote, Rejection};

impl Core {
    pub(super) fn drain_node(
        &mut self,
        id: NodeId,
        spec: DrainSpec,
        note: DrainNote,
    ) -> Result<(), Rejection> {
        let (mut node, now) = (self.find_node(id)?, self.now.wall);
        check_note(&note)?;
        let earlier = node.drain;
        if earlier.is_none() {
            node.last_drain = Some(LastDrain {
                status: DrainStatus::Draining,
                started_at: now,
                updated_at: now,
                accessor: None,
                meta: Default::default(),
            });
        }
        node.is_ineligible = true;
        node.drain = Some(Drain {
            spec,
            started_at: earlier.map_or(now, |drain| drain.started_at),
            force_at: spec.deadline.map(|deadline| now + deadline),
            stranded: earlier.map_or(0, |drain| drain.stranded),
        });
        self.note_drain(&mut node, DrainStatus::Draining, Some(note));
        let event = match earlier {
            None => "Node drain strategy set",
            Some(_) => "Node drain strategy updated",
        };
        self.change_node(node, event);
        Ok(())
    }

    /// What the drain has already stopped stays stopped, and is placed again.
    pub(super) fn cancel_drain(
        &mut self,
        id: NodeId,
        mark_eligible: bool,
        note: DrainNote,
    ) -> Result<(), Rejection> {
        let mut node = self.find_node(id)?;
        check_note(&note)?;
        if node.drain.take().is_none() {
            return if mark_eligible { self.set_eligibility(id, true) } else { Ok(()) };
        }
        node.is_ineligible = !mark_eligible;
        self.note_drain(&mut node, DrainStatus::Canceled, Some(note));
        self.change_node(node, "Node drain disabled");
        Ok(())
    }

    pub(super) fn complete_drain(&mut self, node: &Node) {
        let mut node = Node { drain: None, ..node.clone() };
        self.note_drain(&mut node, DrainStatus::Complete, None);
        self.change_node(node, "Node drain complete");
    }

    pub(super) fn set_eligibility(
        &mut self,
        id: NodeId,
        is_eligible: bool,
    ) -> Result<(), Rejection> {
        let node = self.find_node(id)?;
        if is_eligible && node.drain.is_some() {
            let cancel = format!("tentpeg node drain -disable {}", id.short());
            let reason = format!("cannot be made eligible while it is draining: run `{cancel}`");
            return Err(Rejection::Conflict { what: self.state().name_node(id), reason });
        }
        if node.is_ineligible == is_eligible {
            let event = match is_eligible {
                true => "Node marked as eligible for scheduling",
                false => "Node marked as ineligible for scheduling",
            };
            self.change_node(Node { is_ineligible: !is_eligible, ..node }, event);
        }
        Ok(())
    }

    fn find_node(&self, id: NodeId) -> Result<Node, Rejection> {
        let node = self.state().node(id).ok_or(Rejection::NodeNotFound { node: id })?;
        Ok(Node::clone(node))
    }

    fn note_drain(&self, node: &mut Node, status: DrainStatus, note: Option<DrainNote>) {
        let Some(last) = &mut node.last_drain else { return };
        (last.status, last.updated_at) = (status, self.now.wall);
        let Some(DrainNote { accessor, meta }) = note else { return };
        last.accessor = accessor;
        if !meta.is_empty() {
            last.meta = meta;
        }
    }

    fn change_node(&mut self, node: Node, event: &str) {
        let (id, status) = (node.info.id, node.status);
        if !node.is_ineligible {
            self.keep_ties(id);
        }
        self.drains.follow(&node);
        self.put_node(node, status, event);
        let state = self.journal.state();
        self.agenda.node_changed(state, id);
        // Whether an instance that is down is tied to the node has changed, too.
        let down = state.node_allocations(id).filter(|it| it.next.is_none() && !it.is_wanted());
        down.for_each(|alloc| self.agenda.review_allocation(state, alloc, Some(id)));
    }

    /// The instances that have waited for the node must not go elsewhere as it becomes eligible.
    fn keep_ties(&mut self, node: NodeId) {
        let state = self.state().clone();
        for alloc in state.node_allocations(node).filter(|it| it.tie == Tie::WhileIneligible) {
            let is_outdated =
                state.job(&alloc.slot.job).is_some_and(|it| it.job.index != alloc.job_index);
            if (is_outdated || !alloc.is_wanted()) && state.tether_of(alloc).is_some() {
                self.step(1)
                    .put_allocation(Allocation { tie: Tie::Firm, ..Allocation::clone(alloc) });
            }
        }
    }
}

fn check_note(note: &DrainNote) -> Result<(), Rejection> {
    limits::check("the drain's metadata", limits::size(&note.meta), MAX_NOTE_BYTES)
}
