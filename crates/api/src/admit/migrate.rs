//! The `migrate` block, once it has inherited what it does not say.

use model::{HealthCheck, HealthPolicy, JobKind, MigratePolicy};

use super::Report;
use crate::duration::format;
use crate::job::MigrateStrategy;

pub(super) fn migrate(
    block: Option<MigrateStrategy>,
    kind: JobKind,
    report: &mut Report,
) -> MigratePolicy {
    let Some(MigrateStrategy { max_parallel, health_check, min_healthy_time, healthy_deadline }) =
        block
    else {
        return MigratePolicy::default();
    };
    report.within("migrate", |report| {
        if kind != JobKind::Service {
            report.problem(format_args!("a {} job cannot have this block", kind.name()));
            return MigratePolicy::default();
        }
        let checks = [("checks", HealthCheck::Checks), ("task_states", HealthCheck::TaskStates)];
        let check = report.choice("health_check", &health_check.unwrap_or_default(), &checks);
        let health = HealthPolicy {
            check: check.unwrap_or(HealthCheck::Checks),
            min_healthy_time: report.duration("min_healthy_time", min_healthy_time),
            healthy_deadline: report.duration("healthy_deadline", healthy_deadline),
        };
        report.require(
            health.min_healthy_time <= health.healthy_deadline,
            format_args!(
                "min_healthy_time, {}, is longer than healthy_deadline, {}",
                format(health.min_healthy_time),
                format(health.healthy_deadline)
            ),
        );
        let max_parallel = report.number("max_parallel", max_parallel, 0..=u32::MAX);
        MigratePolicy { max_parallel, health }
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::{Defaults, admit, view};

    const SECOND: i64 = 1_000_000_000;

    fn admitted(kind: &str, of_job: &Value, of_group: &Value) -> Result<MigratePolicy, String> {
        let task = json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "c"}});
        let group = json!({"Name": "g", "Migrate": of_group, "Tasks": [task]});
        let job = json!({"ID": "j", "Type": kind, "Migrate": of_job, "TaskGroups": [group]});
        let defaults = Defaults { namespace: "default", region: "global" };
        let job = serde_json::from_value(job).unwrap();
        let spec = admit(&job, defaults).map_err(|invalid| invalid.to_string())?.spec;
        assert_eq!(admit(&view::job_spec(&spec), defaults).unwrap().spec, spec);
        Ok(spec.groups[0].migrate)
    }

    #[test]
    fn a_group_inherits_field_by_field() {
        let of_job = json!({"MaxParallel": 3, "HealthCheck": "task_states"});
        let of_group = json!({"MaxParallel": 2, "MinHealthyTime": SECOND});
        let health = HealthPolicy {
            check: HealthCheck::TaskStates,
            min_healthy_time: Duration::from_secs(1),
            healthy_deadline: Duration::from_secs(300),
        };
        let policy = admitted("service", &of_job, &of_group);
        assert_eq!(policy, Ok(MigratePolicy { max_parallel: 2, health }));
        assert_eq!(admitted("service", &Value::Null, &Value::Null), Ok(MigratePolicy::default()));
    }

    #[test]
    fn it_takes_and_refuses_what_nomad_does() {
        for block in [
            json!({"MaxParallel": 0}),
            json!({"MaxParallel": 5}),
            json!({"MinHealthyTime": 300 * SECOND}),
            json!({"MinHealthyTime": 0, "HealthyDeadline": 0}),
        ] {
            admitted("service", &Value::Null, &block).unwrap();
        }
        for (kind, block, problem) in [
            ("service", json!({"MaxParallel": -1}), "max_parallel"),
            ("service", json!({"HealthCheck": "manual"}), "health_check"),
            ("service", json!({"HealthCheck": ""}), "health_check"),
            ("service", json!({"MinHealthyTime": 400 * SECOND}), "is longer than"),
            ("batch", json!({"MaxParallel": 2}), "a batch job cannot"),
            ("system", json!({"MaxParallel": 1}), "a system job cannot"),
        ] {
            for (of_job, of_group) in [(&block, &Value::Null), (&Value::Null, &block)] {
                let error = admitted(kind, of_job, of_group).unwrap_err();
                assert!(error.contains("migrate: ") && error.contains(problem), "{error}");
            }
        }
    }
}
