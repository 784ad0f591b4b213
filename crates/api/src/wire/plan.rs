//! What a change to a job would do, and how two of its versions differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::schema::{Described, Shape};
use crate::{AllocMetric, Job};

wire_types! {
    /// A write to `/v1/job/:id/plan`.
    JobPlanRequest {
        "Job" job: Option<Job>,
        "Diff" diff: bool,
    }

    /// Its answer.
    JobPlanResponse {
        /// For `job run -check-index`; 0 if the job is new.
        "JobModifyIndex" job_modify_index: u64,
        "Diff" diff: Option<JobDiff>,
        "Annotations" annotations: PlanAnnotations,
        "FailedTGAllocs" failed_tg_allocs: Option<BTreeMap<String, AllocMetric>>,
        "NextPeriodicLaunch" next_periodic_launch: crate::Time,
        "Warnings" warnings: String,
        "Index" index: u64,
    }

    /// What the scheduler would do, by group.
    PlanAnnotations {
        "DesiredTGUpdates" desired_tg_updates: BTreeMap<String, DesiredUpdates>,
        "PreemptedAllocs" preempted_allocs: Vec<crate::AllocationListStub>,
    }

    /// How many of a group's allocations would meet each fate.
    DesiredUpdates {
        "Ignore" ignore: u64,
        "Place" place: u64,
        "Migrate" migrate: u64,
        "Stop" stop: u64,
        "Preemptions" preemptions: u64,
        "InPlaceUpdate" in_place_update: u64,
        "DestructiveUpdate" destructive_update: u64,
        "Canary" canary: u64,
    }

    /// The difference between two versions of a job.
    JobDiff {
        "Type" r#type: DiffType,
        "ID" id: String,
        "Fields" fields: Vec<FieldDiff>,
        "Objects" objects: Vec<ObjectDiff>,
        "TaskGroups" task_groups: Vec<TaskGroupDiff>,
    }

    /// The difference in one group.
    TaskGroupDiff {
        "Type" r#type: DiffType,
        "Name" name: String,
        "Fields" fields: Vec<FieldDiff>,
        "Objects" objects: Vec<ObjectDiff>,
        "Tasks" tasks: Vec<TaskDiff>,
        /// In a plan, how many allocations get each action, such as `create` or `in-place update`.
        "Updates" updates: BTreeMap<String, u64>,
    }

    /// The difference in one task.
    TaskDiff {
        "Type" r#type: DiffType,
        "Name" name: String,
        "Fields" fields: Vec<FieldDiff>,
        "Objects" objects: Vec<ObjectDiff>,
        "Annotations" annotations: Vec<String>,
    }

    /// The difference in one block.
    ObjectDiff {
        "Type" r#type: DiffType,
        "Name" name: String,
        "Fields" fields: Vec<FieldDiff>,
        "Objects" objects: Vec<ObjectDiff>,
    }

    /// The difference in one value.
    FieldDiff {
        "Type" r#type: DiffType,
        "Name" name: String,
        "Old" old: String,
        "New" new: String,
        "Annotations" annotations: Vec<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiffType {
    #[default]
    None,
    Added,
    Deleted,
    Edited,
}

impl Described for DiffType {
    const SHAPE: Shape = Shape::Word(&["None", "Added", "Deleted", "Edited"]);
}
