//! Evaluations, and the scheduler's account of a placement.

use std::collections::BTreeMap;

use crate::Time;

wire_types! {
    /// `/v1/evaluation/:id`, and an entry of a list of evaluations.
    Evaluation {
        "ID" id: String,
        "Namespace" namespace: String,
        "Priority" priority: u32,
        "Type" r#type: String,
        "TriggeredBy" triggered_by: String,
        "JobID" job_id: String,
        "JobModifyIndex" job_modify_index: u64,
        "NodeID" node_id: String,
        "DeploymentID" deployment_id: String,
        "Status" status: String,
        "StatusDescription" status_description: String,
        "WaitUntil" wait_until: Time,
        "PreviousEval" previous_eval: String,
        "BlockedEval" blocked_eval: String,
        /// Only with `related=true`.
        #[if_empty(Absent)]
        "RelatedEvals" related_evals: Vec<Evaluation>,
        /// Null if all was placed.
        #[if_empty(Null)]
        "FailedTGAllocs" failed_tg_allocs: BTreeMap<String, AllocMetric>,
        #[if_empty(Null)]
        "QueuedAllocations" queued_allocations: BTreeMap<String, u32>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// What became of each node that was looked at for one placement.
    AllocMetric {
        "NodesInPool" nodes_in_pool: u32,
        "NodesEvaluated" nodes_evaluated: u32,
        "NodesAvailable" nodes_available: BTreeMap<String, u32>,
        "NodesFiltered" nodes_filtered: u32,
        "ConstraintFiltered" constraint_filtered: BTreeMap<String, u32>,
        "NodesExhausted" nodes_exhausted: u32,
        "DimensionExhausted" dimension_exhausted: BTreeMap<String, u32>,
        "ScoreMetaData" score_meta_data: Vec<NodeScoreMeta>,
        /// How many more placements failed as this one did.
        "CoalescedFailures" coalesced_failures: u32,
    }

    /// One node's score, and its parts.
    NodeScoreMeta {
        "NodeID" node_id: String,
        "Scores" scores: BTreeMap<String, f64>,
        "NormScore" norm_score: f64,
    }

    /// `/v1/evaluations/count`.
    EvaluationCount {
        "Count" count: u64,
    }
}
