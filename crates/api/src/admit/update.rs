//! The `update` block, once it has inherited what it does not say.

use std::time::Duration;

use model::{AccessMode, Group, HealthCheck, JobKind, UpdatePolicy, VolumeRequest, VolumeSource};

use super::Report;
use super::limits::MAX_COUNT;
use crate::duration::format;
use crate::job::UpdateStrategy;
use crate::suggest::quoted;

/// Each group of another kind of job has inherited the block. Nomad reads a batch job back with one
/// that is all zeros.
pub(super) fn check_job(block: Option<&UpdateStrategy>, kind: JobKind, report: &mut Report) {
    let Some(block) = block.filter(|_| kind.runs_to_completion()) else { return };
    #[rustfmt::skip]
    let UpdateStrategy {
        stagger, max_parallel, health_check, min_healthy_time, healthy_deadline, progress_deadline,
        canary, auto_revert, auto_promote,
    } = block;
    let numbers =
        [stagger, max_parallel, min_healthy_time, healthy_deadline, progress_deadline, canary];
    let says_something = numbers.into_iter().flatten().any(|number| *number != 0)
        || health_check.as_ref().is_some_and(|name| !name.is_empty())
        || [auto_revert, auto_promote].contains(&&Some(true));
    if says_something {
        refuse_for(kind, report);
    }
}

fn refuse_for(kind: JobKind, report: &mut Report) {
    report.problem(format_args!("update: a {} job cannot have this block", kind.name()));
}

/// `None` for `max_parallel = 0`, which asks for no deployment.
pub(super) fn update(
    block: UpdateStrategy,
    kind: JobKind,
    report: &mut Report,
) -> Option<UpdatePolicy> {
    if kind.runs_to_completion() {
        refuse_for(kind, report);
        return None;
    }
    report.within("update", |report| {
        let policy = fields(block, report);
        check_times(&policy, report);
        let UpdatePolicy { max_parallel, canary, auto_promote, auto_revert, .. } = policy;
        report.require(canary > 0 || !auto_promote, "auto_promote needs a canary");
        if max_parallel == 0 && (canary > 0 || auto_revert) {
            report.warn(
                "with max_parallel = 0 there is no deployment, so canary and auto_revert have no \
                 effect",
            );
        }
        (max_parallel > 0).then_some(policy)
    })
}

fn fields(block: UpdateStrategy, report: &mut Report) -> UpdatePolicy {
    #[rustfmt::skip]
    let UpdateStrategy {
        stagger, max_parallel, health_check, min_healthy_time, healthy_deadline, progress_deadline,
        canary, auto_revert, auto_promote,
    } = block;
    let checks = [
        ("checks", Some(HealthCheck::Checks)),
        ("task_states", Some(HealthCheck::TaskStates)),
        ("manual", None),
    ];
    UpdatePolicy {
        max_parallel: report.number("max_parallel", max_parallel, 0..=u32::MAX),
        check: report.choice("health_check", &health_check.unwrap_or_default(), &checks).flatten(),
        min_healthy_time: report.duration("min_healthy_time", min_healthy_time),
        healthy_deadline: report.duration("healthy_deadline", healthy_deadline),
        progress_deadline: Some(report.duration("progress_deadline", progress_deadline))
            .filter(|deadline| !deadline.is_zero()),
        auto_revert: auto_revert == Some(true),
        auto_promote: auto_promote == Some(true),
        canary: report.number("canary", canary, 0..=MAX_COUNT),
        stagger: report.duration("stagger", stagger),
    }
}

fn check_times(policy: &UpdatePolicy, report: &mut Report) {
    report.require(!policy.stagger.is_zero(), "stagger must be above zero");
    let mut ordered = |(name, time): (&str, Duration), (later_name, later): (&str, Duration)| {
        if time >= later {
            let (time, later) = (format(time), format(later));
            report.problem(format_args!("{name}, {time}, must be less than {later_name}, {later}"));
        }
    };
    let healthy_deadline = ("healthy_deadline", policy.healthy_deadline);
    ordered(("min_healthy_time", policy.min_healthy_time), healthy_deadline);
    if let Some(progress_deadline) = policy.progress_deadline {
        ordered(healthy_deadline, ("progress_deadline", progress_deadline));
    }
}

/// A service's canary runs beside the instance whose index it has, and so cannot have what is that
/// instance's alone.
pub(super) fn check_canaries(group: &Group, kind: JobKind, report: &mut Report) {
    if kind != JobKind::Service || group.update.is_none_or(|policy| policy.canary == 0) {
        return;
    }
    report.require(
        group.lease().is_none(),
        "update: canary cannot be used with stop_on_client_after, whose lease promises that an \
         instance never runs twice",
    );
    for volume in &group.volumes {
        let label = quoted(&volume.label);
        if let Some(kind) = belongs_to_instance(volume) {
            report.problem(format_args!(
                "update: canary cannot be used with volume {label}, which is {kind}: a canary \
                 would need its instance's volume while that still runs"
            ));
        } else if has_one_writer(volume) {
            report.warn(format_args!(
                "update: volume {label} takes one writer, so a canary cannot be placed while an \
                 instance has it"
            ));
        }
    }
}

fn belongs_to_instance(volume: &VolumeRequest) -> Option<&'static str> {
    match volume.source {
        VolumeSource::Csi { per_alloc: true, .. } | VolumeSource::Host { per_alloc: true, .. } => {
            Some("per_alloc")
        }
        VolumeSource::Host { sticky: true, .. } => Some("sticky"),
        VolumeSource::Pool { .. } => Some("from a pool"),
        VolumeSource::Csi { .. } | VolumeSource::Host { .. } => None,
    }
}

fn has_one_writer(volume: &VolumeRequest) -> bool {
    let shares = matches!(
        volume.capability.access,
        AccessMode::SingleNodeMultiWriter | AccessMode::MultiNodeMultiWriter
    );
    matches!(volume.source, VolumeSource::Csi { .. }) && !volume.read_only && !shares
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::{SECOND, admitted, job};

    fn policy(of_job: Value, of_group: Value) -> Option<UpdatePolicy> {
        admitted(&job(of_job, of_group, json!({}))).unwrap().spec.groups[0].update
    }

    fn refusal(of_job: Value, of_group: Value) -> String {
        admitted(&job(of_job, of_group, json!({}))).unwrap_err().to_string()
    }

    #[test]
    fn services_and_system_jobs_get_the_default_as_in_nomad() {
        for (kind, has) in [("service", true), ("system", true), ("batch", false)] {
            assert_eq!(policy(json!({"Type": kind}), json!({})), has.then(Default::default));
        }
    }

    #[test]
    fn a_group_inherits_field_by_field() {
        let of_job = json!({"Update": {"MaxParallel": 2, "HealthCheck": "manual", "Canary": 3}});
        let merged = policy(of_job, json!({"Update": {"Canary": 1, "ProgressDeadline": 0}}));
        let (check, progress_deadline) = (None, None);
        let expected = UpdatePolicy {
            max_parallel: 2,
            canary: 1,
            check,
            progress_deadline,
            ..Default::default()
        };
        assert_eq!(merged, Some(expected));
        assert_eq!(policy(json!({"Update": {"MaxParallel": 0}}), json!({})), None);
    }

    #[test]
    fn stagger_stands_for_min_healthy_time_in_a_system_job_alone() {
        let time = |kind, update| {
            let policy = policy(json!({"Type": kind, "Update": update}), json!({}));
            policy.unwrap().min_healthy_time.as_secs()
        };
        assert_eq!(time("system", json!({"Stagger": 5 * SECOND})), 5);
        assert_eq!(time("system", json!({"Stagger": 5 * SECOND, "MinHealthyTime": SECOND})), 1);
        assert_eq!(time("system", json!({"Stagger": 600 * SECOND})), 10);
        assert_eq!(time("service", json!({"Stagger": 5 * SECOND})), 10);
    }

    #[test]
    fn what_nomad_refuses_is_refused() {
        for (update, words) in [
            (json!({"MaxParallel": -1}), "max_parallel must be at least 0"),
            (json!({"Canary": -1}), "canary must be at least 0"),
            (json!({"AutoPromote": true}), "auto_promote needs a canary"),
            (json!({"HealthCheck": "check"}), "did you mean \"checks\""),
            (json!({"MinHealthyTime": 300 * SECOND}), "must be less than healthy_deadline"),
            (json!({"MaxParallel": 0, "HealthyDeadline": 0}), "must be less than healthy_deadline"),
            (json!({"HealthyDeadline": 600 * SECOND}), "must be less than progress_deadline"),
            (json!({"Stagger": 0}), "stagger must be above zero"),
        ] {
            let refusal = refusal(json!({}), json!({"Update": update}));
            assert!(
                refusal.contains("group \"g\": update: ") && refusal.contains(words),
                "{refusal}"
            );
        }
        let one = json!({"Type": "batch", "Update": {"MaxParallel": 1}});
        assert!(refusal(one, json!({})).contains("a batch job cannot have"));
        let none = json!({"Update": {"MaxParallel": 0}});
        assert!(refusal(json!({"Type": "sysbatch"}), none).contains("a sysbatch job cannot have"));
    }

    #[test]
    fn a_canary_cannot_have_what_is_its_instances_alone() {
        let canary = || json!({"Update": {"Canary": 1}});
        let volume = |fields: Value| json!({"Volumes": {"v": fields}});
        for group in [
            volume(json!({"Type": "host", "Source": "s", "PerAlloc": true})),
            volume(json!({"Type": "host", "Source": "s", "Sticky": true})),
            volume(json!({"Type": "pool", "Source": "s", "SizeMB": 64})),
            json!({"Disconnect": {"StopOnClientAfter": 60 * SECOND}}),
        ] {
            assert!(refusal(canary(), group).contains("canary cannot be used with"));
        }
        assert!(policy(canary(), volume(json!({"Type": "host", "Source": "s"}))).is_some());
    }
}
