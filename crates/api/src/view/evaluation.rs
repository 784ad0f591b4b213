//! Evaluations, and why a placement went as it did.

use std::collections::BTreeMap;

use model::{EvalStatus, GroupName, PlacementFailure, PlacementMetrics};

use super::{by_name, id, time};
use crate::{AllocMetric, Evaluation, NodeScoreMeta};

/// Without its `related_evals`.
pub fn evaluation(eval: &model::Evaluation) -> Evaluation {
    let status_description = match eval.status {
        EvalStatus::Blocked => "created to place remaining allocations",
        EvalStatus::Pending if eval.wait_until.is_some() => "created for delayed rescheduling",
        _ => "",
    };
    Evaluation {
        id: eval.id.to_string(),
        namespace: eval.job.namespace.to_string(),
        priority: eval.priority,
        r#type: eval.kind.name().into(),
        triggered_by: eval.trigger.name().into(),
        job_id: eval.job.id.to_string(),
        job_modify_index: eval.job_index.0,
        node_id: id(eval.node),
        deployment_id: id(eval.deployment),
        status: eval.status.name().into(),
        status_description: status_description.into(),
        wait_until: eval.wait_until.and_then(time),
        previous_eval: id(eval.previous),
        blocked_eval: id(eval.blocked),
        related_evals: Vec::new(),
        failed_tg_allocs: failures(&eval.failures),
        queued_allocations: by_name(&eval.failures, |failure| failure.unplaced),
        create_index: eval.stamps.create_index.0,
        modify_index: eval.stamps.modify_index.0,
        create_time: eval.stamps.created_at.0,
        modify_time: eval.stamps.modified_at.0,
    }
}

/// The `FailedTGAllocs` of an evaluation or a plan.
pub fn failures(failures: &BTreeMap<GroupName, PlacementFailure>) -> BTreeMap<String, AllocMetric> {
    by_name(failures, |failure| AllocMetric {
        coalesced_failures: failure.unplaced.saturating_sub(1),
        ..metrics(&failure.metrics)
    })
}

pub(super) fn metrics(metrics: &PlacementMetrics) -> AllocMetric {
    let score = |score: &model::NodeScore| NodeScoreMeta {
        node_id: score.node.to_string(),
        scores: by_name(&score.parts, Clone::clone),
        norm_score: score.total,
    };
    AllocMetric {
        nodes_in_pool: metrics.nodes_in_pool,
        nodes_evaluated: metrics.nodes_evaluated,
        nodes_available: by_name(&metrics.nodes_available, Clone::clone),
        nodes_filtered: metrics.filtered.values().sum(),
        constraint_filtered: by_name(&metrics.filtered, Clone::clone),
        nodes_exhausted: metrics.exhausted.values().sum(),
        dimension_exhausted: by_name(&metrics.exhausted, Clone::clone),
        score_meta_data: metrics.scores.iter().map(score).collect(),
        coalesced_failures: 0,
    }
}
