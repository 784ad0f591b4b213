//! Keeps the indexes of allocations in step with their records.
//!
//! Each placement and each status update comes through here. An allocation's slot, node and grant
//! never change, and an index is written only if its own view of the allocation has.

use std::sync::Arc;

use model::Allocation;
use scheduler::{Sign, Swap, is_seated};

use crate::state::{Kind, State};

impl State {
    /// The map of allocations already has the new one.
    pub(super) fn count_allocation(&mut self, swap: Swap<&Arc<Allocation>>) {
        let Some(alloc) = swap.new.or(swap.old) else { return };
        self.count_in_job(swap, alloc);
        let swap = swap.filter_map(|alloc| Some(&**alloc));
        self.count_in_version(swap, alloc);
        self.count_on_node(swap, alloc);
        self.count_maintenance(swap, alloc);
        self.count_suspects(swap);
        self.count_canaries(swap);
        swap.sides().for_each(|(alloc, sign)| self.count_in_turns(alloc, sign));
        self.relist(swap.old, swap.new);

        self.touch(Kind::Allocations);
        if alloc.grant.claims().next().is_some() {
            self.touch(Kind::Volumes);
        }
        let is_leaving = |it: &Allocation| (!it.is_wanted()).then(|| it.holds_resources());
        if swap.moves(is_leaving).next().is_some() && self.runs_plugin(alloc) {
            self.changed.plugin_runners = self.index;
        }
    }

    fn count_in_job(&mut self, swap: Swap<&Arc<Allocation>>, alloc: &Allocation) {
        let seated = swap.filter_map(|alloc| Some((self.seat(alloc)?, alloc)));
        let [old, new] = [&seated.old, &seated.new].map(|it| it.as_ref().map(|it| (&it.0, it.1)));
        self.edit_job(&alloc.slot.job, |entry| entry.roster.swap(Swap { old, new }));
    }

    fn count_in_version(&mut self, swap: Swap<&Allocation>, alloc: &Allocation) {
        let group = &alloc.slot.group;
        for ((index, status), sign) in swap.moves(|it| Some((it.job_index, it.client_status()))) {
            if let Some(version) = self.versions.get_mut(&index) {
                Arc::make_mut(version).statuses.count((group.clone(), status), sign);
            }
        }
        let seated =
            swap.moves(|it| (is_seated(it) || it.keeps_its_seat()).then_some(it.job_index));
        for (index, sign) in seated {
            if let Some(version) = self.versions.get_mut(&index) {
                Arc::make_mut(version).seated.count(group.clone(), sign);
            }
        }
    }

    fn count_on_node(&mut self, swap: Swap<&Allocation>, alloc: &Allocation) {
        for (holds_resources, sign) in swap.moves(|it| Some(it.holds_resources())) {
            if !holds_resources {
                sign.apply(&mut self.ended, (alloc.node, alloc.id));
            } else if let Some(entry) = self.jobs.get(&alloc.slot.job) {
                self.fleet.count(alloc, &entry.roster, sign);
            }
        }
        let has_any = swap.new.is_some() || self.ids_on(alloc.node).next().is_some();
        Sign::plus_if(has_any).assign(&mut self.changed.node_allocations, alloc.node, self.index);
    }
}
