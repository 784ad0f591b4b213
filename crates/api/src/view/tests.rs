//! Views, read as JSON by the names that Nomad's clients use.

use std::sync::Arc;
use std::time::Duration;

use model::*;
use serde_json::{Value, json};

use crate::samples::{self, admitted};

fn job() -> Job {
    let ports =
        json!({"ReservedPorts": [{"Label": "s", "Value": 80}], "DynamicPorts": [{"Label": "d"}]});
    let job = samples::job(json!({}), json!({"Networks": [ports]}), json!({}));
    Job {
        spec: admitted(&job).unwrap().spec,
        version: 2,
        stopped: false,
        index: Index(9),
        create_index: Index(3),
        submitted_at: Timestamp(1),
    }
}

fn allocation(job: &Job) -> Allocation {
    let task = TaskGrant {
        cpu_mhz: 100,
        cores: [].into(),
        memory_mb: 300,
        memory_max: MemoryMax::Unlimited,
    };
    let port = |label: &str, number| Port {
        label: label.into(),
        address: [127, 0, 0, 1].into(),
        number,
        to: None,
    };
    let status = TaskStatus { started_at: Some(Timestamp(1_500_000_000)), ..Default::default() };
    Allocation {
        id: AllocId::from_u128(1),
        slot: Slot { job: job.spec.key.clone(), group: "g".into(), index: 4 },
        job_index: job.index,
        node: NodeId::from_u128(2),
        node_name: "n".into(),
        eval: EvalId::from_u128(3),
        grant: Arc::new(Grant {
            tasks: [("t".into(), task.clone()), ("u".into(), task)].into(),
            disk_mb: 300,
            ports: vec![port("s", 80), port("d", 20_000)],
            ..Grant::default()
        }),
        stop: Some(Stop { reason: StopReason::NodeDown, skip_shutdown_delay: false }),
        status: Arc::new(AllocStatus {
            tasks: [("t".into(), status)].into(),
            ..Default::default()
        }),
        silent: true,
        probation: None,
        delisted: Vec::new(),
        turn: None,
        previous: None,
        next: None,
        reschedules: Vec::new(),
        follow_up: None,
        hold: None,
        preempted: Vec::new(),
        preempted_by: None,
        tie: Default::default(),
        deployment: None,
        promoted_at: None,
        metrics: Arc::default(),
        order_index: Index(10),
        stamps: Stamps::default(),
    }
}

/// `expected` maps JSON pointers to values.
#[track_caller]
fn shows(view: impl serde::Serialize, expected: Value) {
    let view = json!(view);
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(view.pointer(pointer), Some(value), "{pointer}");
    }
}

#[test]
fn an_allocation_has_the_legacy_fields_that_nomads_cli_needs() {
    let job = job();
    shows(
        super::allocation(&allocation(&job), &job),
        json!({
            "/Name": "j.g[4]", "/DesiredStatus": "stop", "/ClientStatus": "lost", "/NextAllocation": "",
            "/Job/Version": 2, "/Job/TaskGroups/0/Name": "g",
            "/Resources/CPU": 200, "/Resources/MemoryMB": 600, "/Resources/DiskMB": 300,
            "/TaskResources/t/CPU": 100, "/AllocatedResources/Tasks/t/Memory/MemoryMaxMB": -1,
            "/AllocatedResources/Shared/Networks/0/ReservedPorts/0/Value": 80,
            "/AllocatedResources/Shared/Networks/0/DynamicPorts/0/Value": 20_000,
            "/AllocatedResources/Shared/Ports/1/HostIP": "127.0.0.1",
            "/TaskStates/t/StartedAt": "1970-01-01T00:00:01.5Z", "/TaskStates/t/FinishedAt": null,
        }),
    );
}

#[test]
fn events_carry_their_facts_as_details_and_as_fields() {
    let event = |kind| super::task_event(&TaskEvent { at: Timestamp(1), kind });
    shows(
        event(EventKind::Exited(Exit { code: 137, signal: Some(9), oom_killed: true })),
        json!({
            "/Type": "Terminated", "/ExitCode": 137, "/Signal": 9, "/Message": "OOM Killed",
            "/Details/exit_code": "137", "/Details/oom_killed": "true",
        }),
    );
    shows(event(EventKind::OutcomeUnknown { cause: Loss::Reboot }), json!({"/ExitCode": -1}));
    shows(
        event(EventKind::NotRestarting { reason: "r".into() }),
        json!({"/FailsTask": true, "/RestartReason": "r", "/Details/fails_task": "true"}),
    );
    shows(
        event(EventKind::Killing { timeout: Duration::from_secs(90) }),
        json!({"/KillTimeout": 90 * samples::SECOND, "/Details/kill_timeout": "1m30s"}),
    );
}

#[test]
fn a_failed_placement_is_counted_as_nomad_counts_it() {
    let exhausted = [("memory".into(), 2), ("cpu".into(), 1)].into();
    let metrics = PlacementMetrics { exhausted, ..Default::default() };
    shows(
        super::failures(&[("g".into(), PlacementFailure { unplaced: 5, metrics })].into()),
        json!({"/g/CoalescedFailures": 4, "/g/NodesExhausted": 3, "/g/DimensionExhausted/cpu": 1}),
    );
    shows(crate::Evaluation::default(), json!({"/FailedTGAllocs": null}));
}

#[test]
fn a_frame_with_nothing_to_say_is_a_heartbeat() {
    assert_eq!(json!(crate::StreamFrame::default()), json!({}));
    assert_eq!(json!(crate::ExecOutput::default()), json!({}));
}
