//! Admission, from JSON as a client sends it.

use std::time::Duration;

use model::{CpuRequest, Driver, MemoryMax, RescheduleLimit, RestartMode};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Defaults, admit, limits};
use crate::samples::{DEFAULTS, SECOND, admitted, job, valid_job};
use crate::{Job, canonicalize, decode, view};

fn in_job(fields: Value) -> Value {
    job(fields, json!({}), json!({}))
}

pub(super) fn in_group(fields: Value) -> Value {
    job(json!({}), fields, json!({}))
}

pub(super) fn in_task(fields: Value) -> Value {
    job(json!({}), json!({}), fields)
}

/// Each case is `[FIELDS, TEXT]`: the fields cause one problem, which has the text after `place`.
#[track_caller]
pub(super) fn refused(build: fn(Value) -> Value, place: &str, cases: Value) {
    for case in cases.as_array().unwrap() {
        let problems = admitted(&build(case[0].clone())).err().map(|invalid| invalid.problems);
        let Some([problem]) = problems.as_deref() else { panic!("{case}: {problems:?}") };
        let text = case[1].as_str().unwrap();
        assert!(problem.starts_with(place) && problem.contains(text), "{case}: {problem}");
    }
}

#[test]
fn a_bare_job_gets_nomads_defaults() {
    let spec = admitted(&in_job(json!({}))).unwrap().spec;
    assert_eq!((&*spec.name, spec.kind.name(), spec.priority), ("j", "service", 50));
    assert_eq!((&*spec.datacenters[0], &*spec.node_pool), ("*", "default"));
    let (group, task) = (&spec.groups[0], &spec.groups[0].tasks[0]);
    assert_eq!((group.count, group.disk_mb), (1, 300));
    assert_eq!(group.reschedule.unwrap().limit, RescheduleLimit::Unlimited);
    assert_eq!((task.resources.cpu, task.resources.memory_mb), (CpuRequest::Mhz(100), 300));
    assert_eq!((task.logs.max_files, task.logs.max_file_mb), (10, 10));
    assert_eq!(task.kill_timeout, Duration::from_secs(5));

    for (kind, attempts, hours, is_rescheduled) in [
        ("service", 2, 0.5, true),
        ("batch", 3, 24.0, true),
        ("system", 2, 0.5, false),
        ("sysbatch", 3, 24.0, false),
    ] {
        let group = admitted(&in_job(json!({"Type": kind}))).unwrap().spec.groups.remove(0);
        let restart = group.tasks[0].restart;
        assert_eq!((restart.attempts, restart.interval.as_secs_f64() / 3600.0), (attempts, hours));
        assert_eq!(group.reschedule.is_some(), is_rescheduled);
    }
}

#[test]
fn policies_are_inherited_field_by_field() {
    let mut spec = admitted(&job(
        json!({"Reschedule": {"Delay": 6 * SECOND, "MaxDelay": 7 * SECOND}}),
        json!({"RestartPolicy": {"Attempts": 5, "Delay": 1}, "ReschedulePolicy": {"MaxDelay": 8 * SECOND}}),
        json!({"RestartPolicy": {"Mode": "delay", "Delay": 2}}),
    ));
    let group = spec.as_mut().unwrap().spec.groups.remove(0);
    let (restart, reschedule) = (group.tasks[0].restart, group.reschedule.unwrap());
    assert_eq!((restart.attempts, restart.delay.as_nanos()), (5, 2));
    assert_eq!((restart.mode, restart.interval.as_secs()), (RestartMode::Delay, 1800));
    assert_eq!((reschedule.delay.as_secs(), reschedule.max_delay.as_secs()), (6, 8));
}

#[test]
fn the_request_gives_the_namespace_and_region_that_the_job_does_not() {
    let defaults = Defaults { namespace: "prod", region: "north" };
    let spec =
        |fields| admit(&decode::from_value(&in_job(fields)).unwrap(), defaults).unwrap().spec;
    let unset = spec(json!({"Region": "global"}));
    assert_eq!((&*unset.key.namespace, &*unset.region), ("prod", "north"));
    assert_eq!(&*spec(json!({"Namespace": "own", "Region": "north"})).key.namespace, "own");
}

#[test]
fn values_are_read_as_people_write_them() {
    let config = json!({"command": "c", "args": [1, 2.5, true, "x"]});
    let fields = json!({"Config": config, "Resources": {"Cores": 2, "MemoryMaxMB": -1}});
    let task = admitted(&in_task(fields)).unwrap().spec.groups.remove(0).tasks.remove(0);
    let Driver::RawExec(config) = task.driver else { panic!("{:?}", task.driver) };
    assert_eq!(config.args, ["1", "2.5", "true", "x"]);
    assert_eq!(task.resources.cpu, CpuRequest::Cores(2));
    assert_eq!(task.resources.memory_max, MemoryMax::Unlimited);
}

#[test]
fn a_duration_that_lacks_its_unit_gets_a_warning() {
    let warnings = |timeout| admitted(&in_task(json!({"KillTimeout": timeout}))).unwrap().warnings;
    assert!(warnings(30)[0].contains("kill_timeout is 30 nanoseconds"));
    assert!(warnings(0).is_empty() && warnings(SECOND / 1000).is_empty());
}

#[test]
fn bad_job_fields_are_named() {
    let rule =
        |left, operator, right| json!([{"LTarget": left, "Operand": operator, "RTarget": right}]);
    let group = &in_job(json!({}))["TaskGroups"][0];
    let halves = json!([{"Value": "a", "Percent": 60}, {"Value": "b", "Percent": 60}]);
    refused(
        in_job,
        "",
        json!([
            [{"ID": ""}, "id is missing"],
            [{"ID": "a b"}, "a space"],
            [{"ID": "a/.."}, "between slashes"],
            [{"Type": "servce"}, "did you mean \"service\"?"],
            [{"Priority": 101}, "priority must be at most 100"],
            [{"Region": "far"}, "region \"far\""],
            [{"Datacenters": [""]}, "datacenters"],
            [{"TaskGroups": []}, "needs a group"],
            [{"TaskGroups": [group, group]}, "group \"g\" is defined more than once"],
            [{"TaskGroups": vec![group; limits::MAX_GROUPS + 1]}, "257 groups; the limit is 256"],
            [{"Type": "system", "Reschedule": {"Attempts": 1}}, "reschedule: a system job"],
            [{"Type": "system", "Affinities": rule("a", "=", "b")}, "affinity: a system job"],
            [{"Constraints": rule("a", "regex", "b")}, "did you mean \"regexp\"?"],
            [{"Constraints": rule("a", "regexp", "(")}, "unclosed group"],
            [{"Constraints": rule("a", "version", "x y")}, "constraint 1: the value of version"],
            [{"Constraints": rule("a", "semver", "~> 1.2")}, "the value of semver"],
            [{"Constraints": rule("a", "is_set", "b")}, "left out"],
            [{"Constraints": rule("a", "=", "")}, "value is missing"],
            [{"Constraints": rule("a", "distinct_property", "0")}, "at least 1"],
            [{"Constraints": rule("${node.clas}", "=", "b")}, "did you mean \"${node.class}\"?"],
            [{"Affinities": rule("a", "is_set", "")}, "only for constraints"],
            [{"Spreads": [{"Attribute": "a", "SpreadTarget": halves}]}, "120 percent"],
        ]),
    );
}

#[test]
fn bad_group_fields_are_named() {
    let task = |name| json!({"Name": name, "Driver": "raw_exec", "Config": {"command": "c"}, "Leader": true});
    let port = |label| json!({"Label": label, "Value": 80});
    refused(
        in_group,
        "group \"g\": ",
        json!([
            [{"Count": -1}, "count must be at least 0"],
            [{"Count": 1_000_001}, "count must be at most 1000000"],
            [{"Tasks": []}, "needs a task"],
            [{"Tasks": [task("a"), task("b")]}, "only one task can be the leader"],
            [{"EphemeralDisk": {"SizeMB": 100}}, "100 MB, must be less than"],
            [{"RestartPolicy": {"Interval": 29 * SECOND}}, "an interval of 30s, not 29s"],
            [{"RestartPolicy": {"Attempts": 0, "Interval": 0}}, "interval must be at least 5s"],
            [{"RestartPolicy": {"Attempts": 0, "Mode": "delay"}}, "at least 1 attempt"],
            [{"ReschedulePolicy": {"Attempts": 1}}, "contradicts unlimited"],
            [{"ReschedulePolicy": {"Delay": SECOND}}, "delay must be at least 5s, not 1s"],
            [{"ReschedulePolicy": {"MaxDelay": SECOND}}, "max_delay must be at least 30s"],
            [{"ReschedulePolicy": {"Unlimited": false, "Attempts": 3, "Interval": 60 * SECOND}}, "2m0s"],
            [{"Networks": [{"ReservedPorts": [port("a"), port("b")]}]}, "both want 80"],
            [{"Networks": [{"ReservedPorts": [port("a")], "DynamicPorts": [{"Label": "a"}]}]}, "more than once"],
            [{"Networks": [{"ReservedPorts": [{"Label": "a", "Value": 65536}]}]}, "port \"a\": static"],
        ]),
    );
    let system = |fields| job(json!({"Type": "system"}), fields, json!({}));
    refused(system, "group \"g\": ", json!([[{"Count": 2}, "count must be 0 or 1"]]));
}

#[test]
fn bad_task_fields_are_named() {
    refused(
        in_task,
        "group \"g\": ",
        json!([
            [{"Name": ".."}, "names a directory"],
            [{"Name": "alloc"}, "names a directory"],
            [{"Name": "a/b"}, "a slash"],
            [{"Name": "a\nb"}, "control character"],
            [{"Name": "%".repeat(51)}, "longer than"],
            [{"Lifecycle": {"Hook": "prestart"}}, "needs a main task"],
        ]),
    );
    refused(
        in_task,
        "group \"g\": task \"t\": ",
        json!([
            [{"Resources": {"MemoryMB": 9}}, "resources: memory must be at least 10, not 9"],
            [{"Resources": {"MemoryMaxMB": 100}}, "memory_max must be at least 300"],
            [{"Resources": {"CPU": 1, "Cores": 1}}, "cannot both be set"],
            [{"KillSignal": "SIGNAL"}, "kill_signal"],
            [{"KillTimeout": -1}, "kill_timeout cannot be negative"],
            [{"Env": {"A=B": ""}}, "env: \"A=B\" cannot name a variable"],
            [{"Env": {"A": "\0"}}, "env: the value of \"A\" cannot hold a NUL"],
            [{"Constraints": [{"Operand": "distinct_hosts"}]}, "belongs to a job or a group"],
            [{"Config": {}}, "config: command is missing"],
            [{"Config": {"command": "c", "arg": []}}, "did you mean \"args\"?"],
            [{"Config": {"command": "c", "args": "x"}}, "args must be a list"],
            [{"Config": {"command": "c", "args": ["", "\0"]}}, "args[1] cannot hold a NUL"],
            [{"Config": {"command": "c", "work_dir": "w"}}, "absolute"],
            [{"Config": {"command": "c", "oom_score_adj": -1}}, "at least 0"],
        ]),
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    refused(
        in_job,
        "",
        json!([
            [{"Multiregion": {"Regions": [{}]}}, "multiregion is not"], [{"Payload": "eA=="}, "Payload"],
        ]),
    );
    refused(
        in_group,
        "group \"g\": ",
        json!([
            [{"Consul": {"Partition": "p"}}, "consul is not"],
            [{"Disconnect": {"StopOnClientAfter": 1}}, "stop_on_client_after must be at least 2s"],
            [{"Disconnect": {"Reconcile": "best"}}, "disconnect: reconcile must be one of"],
            [{"Disconnect": {"LostAfter": 1}, "MaxClientDisconnect": 2}, "disagree"],
            [{"MaxClientDisconnect": 1, "StopAfterClientDisconnect": 5_000_000_000_u64}, "cannot both be set"],
            [{"Networks": [{"DynamicPorts": [{"Label": "a", "IgnoreCollision": true}]}]}, "ignore_collision"],
        ]),
    );
    refused(
        in_task,
        "group \"g\": task \"t\": ",
        json!([
            [{"Driver": "java"}, "driver \"java\" is not"],
            [{"Vault": {}}, "vault is not"],
            [{"Actions": [{}]}, "action is not"],
            [{"Resources": {"Devices": [{}]}}, "device is not"],
            [{"Resources": {"NUMA": {"Affinity": "require"}}}, "numa is not"],
            [{"Config": {"command": "c", "cgroup_v2_override": "/x"}}, "cgroup_v2_override is not"],
        ]),
    );
}

#[test]
fn a_job_read_back_from_nomad_is_admitted_as_it_was_written() {
    let health = json!({
        "MaxParallel": 1, "HealthCheck": "checks",
        "MinHealthyTime": 10 * SECOND, "HealthyDeadline": 300 * SECOND,
    });
    let update = |mut update: Value, progress_deadline: i64| {
        (update["Stagger"], update["ProgressDeadline"]) =
            ((30 * SECOND).into(), progress_deadline.into());
        (update["Canary"], update["AutoRevert"], update["AutoPromote"]) =
            (0.into(), false.into(), false.into());
        update
    };
    let stored =
        json!({"MaxParallel": 1, "HealthCheck": "", "MinHealthyTime": 0, "HealthyDeadline": 0});
    let read_back = admitted(&job(
        json!({"Update": update(stored, 0), "Status": "dead", "Stop": true, "Version": 3}),
        json!({"Update": update(health.clone(), 600 * SECOND), "Migrate": health, "Consul": {"Cluster": "default"}}),
        json!({"Identity": {"Name": "default", "Audience": ["nomadproject.io"]}}),
    ));
    let read_back = read_back.unwrap();
    assert_eq!(crate::warnings_text(&read_back.warnings), "");
    assert!(read_back.stopped);
    assert_eq!(read_back.spec, admitted(&in_job(json!({}))).unwrap().spec);
}

#[test]
fn an_update_of_all_at_once_draws_no_warning() {
    let (outer, inner) = (json!({"MaxParallel": 0}), json!({"MinHealthyTime": SECOND}));
    let job = job(json!({"Update": outer}), json!({"Update": inner}), json!({}));
    assert_eq!(crate::warnings_text(&admitted(&job).unwrap().warnings), "");
}

#[test]
fn a_tasks_old_ports_move_to_its_group() {
    let network = |port| json!({"Resources": {"Networks": [{"MBits": 5, "DynamicPorts": [port]}]}});
    let moved = admitted(&in_task(network(json!({"Label": "db"})))).unwrap();
    assert_eq!(moved.spec.groups[0].ports[0].label, "db");
    assert!(moved.warnings[0].contains("mbits") && moved.warnings[1].contains("moved"));
    refused(in_task, "", json!([[network(json!({"Label": "db", "To": 1})), "with `to`"]]));
}

#[test]
fn every_problem_is_listed_up_to_a_bound() {
    let three = job(json!({"Priority": -1}), json!({"Count": -1}), json!({"Driver": ""}));
    assert!(admitted(&three).unwrap_err().to_string().starts_with("3 errors:\n\n* priority"));

    let many = in_task(json!({"Name": "n".repeat(100_000), "Config": {"args": vec!["\0"; 1000]}}));
    let invalid = admitted(&many).unwrap_err();
    assert_eq!(invalid.problems.last().unwrap(), "and 902 more");
    assert!(invalid.to_string().len() < 20_000);
}

#[test]
fn an_unsupported_job_is_canonicalized_and_loses_nothing() {
    let task = json!({"Driver": "docker", "Templates": [{"DestPath": "d"}]});
    let mut job: Job = decode::from_value(&in_task(task)).unwrap();
    canonicalize(&mut job);
    let task = &job.task_groups[0].tasks[0];
    assert_eq!((task.kill_timeout, task.templates.len()), (Some(5 * SECOND), 1));
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(map) => map.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

proptest! {
    #[test]
    fn a_view_and_a_canonical_form_are_admitted_as_the_same_spec(job in valid_job()) {
        let first = admitted(&job).unwrap();
        prop_assert!(first.warnings.iter().all(|it| it.contains("nanoseconds") || it.contains("deprecated")));
        prop_assert_eq!(&admitted(&json!(view::job_spec(&first.spec))).unwrap(), &first);

        let mut canonical: Job = decode::from_value(&job).unwrap();
        canonicalize(&mut canonical);
        prop_assert_eq!(admit(&canonical, DEFAULTS).unwrap(), first);
    }

    #[test]
    fn a_wild_value_is_refused_or_kept(
        job in valid_job(),
        place: prop::sample::Index,
        number in prop::sample::select(&[i64::MIN, -1, 0, 1, 65_536, u32::MAX as i64, i64::MAX][..]),
        text in "(?s).{0,3}",
    ) {
        let mut job = json!(view::job_spec(&admitted(&job).unwrap().spec));
        let mut leaves = leaves(&mut job);
        leaves.retain(|leaf| leaf.is_number() || leaf.is_string());
        let leaf = place.get_mut(&mut leaves);
        **leaf = if leaf.is_number() { number.into() } else { text.into() };
        if let Ok(first) = admitted(&job) {
            prop_assert_eq!(admitted(&json!(view::job_spec(&first.spec))).unwrap().spec, first.spec);
        }
    }
}
