//! What the node holds, for its metrics. It is all read from memory.

use std::sync::Arc;

use model::{AllocId, Grant, NodeInfo, Phase, Slot, TaskName, TaskState, TaskStatus};
use reconcile::{Reconciler, Refusal, Wait};

use super::Handle;
use crate::chronicle::{Chronicle, TaskCounts};
use crate::lock;

pub struct Vitals {
    pub info: Arc<NodeInfo>,
    pub allocs: Vec<AllocVitals>,
    pub is_ledger_failing: bool,
}

pub struct AllocVitals {
    pub id: AllocId,
    pub slot: Slot,
    pub grant: Arc<Grant>,
    pub phase: Phase,
    /// It waits for its predecessor to end.
    pub is_blocked: bool,
    pub tasks: Vec<TaskVitals>,
}

pub struct TaskVitals {
    pub name: TaskName,
    pub state: TaskState,
    pub restarts: u32,
    pub counts: TaskCounts,
}

impl Handle {
    pub fn vitals(&self) -> Vitals {
        let info = self.host().current_info();
        self.planner().read(|core| {
            let chronicle = lock(&self.planner().chronicle);
            let is_unsaved = |id| matches!(core.saved(id), Some(Err(Refusal::NotSaved { .. })));
            Vitals {
                info,
                allocs: core.alloc_ids().filter_map(|id| of_alloc(core, &chronicle, id)).collect(),
                is_ledger_failing: core.alloc_ids().any(is_unsaved),
            }
        })
    }
}

fn of_alloc(core: &Reconciler, chronicle: &Chronicle, id: AllocId) -> Option<AllocVitals> {
    let record = core.record(id)?;
    let task = |(name, status): (&TaskName, &TaskStatus)| TaskVitals {
        name: name.clone(),
        state: status.state,
        restarts: status.restarts,
        counts: chronicle.counts(id, name),
    };
    let phase = record.status.phase;
    let is_blocked = phase == Phase::Pending
        && core
            .waits(id)
            .iter()
            .any(|(_, wait)| matches!(wait, Wait::Predecessor(_) | Wait::Ports(_)));
    Some(AllocVitals {
        id,
        slot: record.slot.clone(),
        grant: record.grant.clone(),
        phase,
        is_blocked,
        tasks: record.status.tasks.iter().map(task).collect(),
    })
}
