//! Admission of artifacts, prestop tasks, subpaths and carried disks.

use model::{DiskCarry, Role};
use serde_json::{Value, json};

use super::tests::{in_task, refused};
use crate::samples::{SECOND, admitted, job};
use crate::{diff, view};

fn with_artifact(block: Value) -> Value {
    in_task(json!({"Artifacts": [block]}))
}

fn with_second_task(fields: Value) -> Value {
    let (mut job, mut other) = (in_task(json!({})), in_task(fields));
    let mut task = other["TaskGroups"][0]["Tasks"][0].take();
    task["Name"] = "flush".into();
    job["TaskGroups"][0]["Tasks"].as_array_mut().unwrap().push(task);
    job
}

fn with_subpath(subpath: Value) -> Value {
    let mounts = json!([{"Volume": "v", "Destination": "d", "Subpath": subpath}]);
    job(
        json!({}),
        json!({"Volumes": {"v": {"Type": "host", "Source": "s"}}}),
        json!({"VolumeMounts": mounts}),
    )
}

#[test]
fn each_is_read_back_as_it_was_admitted() {
    let migrating = job(json!({}), json!({"EphemeralDisk": {"Migrate": true}}), json!({}));
    let prestop = with_second_task(json!({"Lifecycle": {"Hook": "prestop"}}));
    let group = |job| admitted(job).unwrap().spec.groups.remove(0);
    assert_eq!(group(&migrating).disk_carry, DiskCarry::AnyNode);
    assert_eq!(
        group(&prestop).tasks[1].role,
        Role::Prestop { timeout: Role::DEFAULT_PRESTOP_TIMEOUT }
    );
    for job in [
        migrating.clone(),
        prestop.clone(),
        job(json!({}), json!({"EphemeralDisk": {"Sticky": true}}), json!({})),
        with_second_task(json!({"Lifecycle": {"Hook": "prestop", "Timeout": SECOND}})),
        with_subpath("shard/${NOMAD_ALLOC_INDEX}".into()),
        with_artifact(json!({"GetterSource": "${NOMAD_META_url}", "RelativeDest": "../alloc/x"})),
        with_artifact(json!({
            "GetterSource": "https://a.test/f", "GetterOptions": {"checksum": "sha256:${SUM}"},
            "GetterHeaders": {"A": "b"}, "GetterMode": "file", "GetterInsecure": true,
            "RelativeDest": "/tmp/f", "Chown": true,
        })),
    ] {
        let spec = admitted(&job).unwrap().spec;
        assert_eq!(admitted(&json!(view::job_spec(&spec))).unwrap().spec, spec);
    }
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let source = "https://a.test/f";
    refused(
        with_artifact,
        r#"group "g": task "t": artifact 1: "#,
        json!([
            [{}, "source is missing"],
            [{"GetterSource": "s3::https://a.test/${x}"}, "s3 sources are not supported"],
            [{"GetterSource": source, "GetterMode": "fil"}, "mode must be one of"],
            [{"GetterSource": source, "GetterMode": "dir"}, "needs an archive"],
            [{"GetterSource": source, "GetterHeaders": {"A": "b\r\nC: d"}}, "control character"],
            [{"GetterSource": source, "RelativeDest": "local/../../../x"}, "leaves the"],
        ]),
    );
    refused(
        with_second_task,
        r#"group "g": "#,
        json!([
            [{"Lifecycle": {"Hook": "prestop", "Sidecar": true}}, "cannot be a sidecar"],
            [{"Lifecycle": {"Hook": "prestop", "Timeout": 0}}, "more than 0"],
            [{"Lifecycle": {"Hook": "poststop", "Timeout": SECOND}}, "only for a prestop"],
            [{"Lifecycle": {"Hook": "prestop"}, "Leader": true}, "neither the leader"],
        ]),
    );
    refused(
        with_subpath,
        r#"group "g": task "t": "#,
        json!([["/a", "relative"], ["a/../b", "relative"]]),
    );
}

#[test]
fn a_plan_shows_no_credential_of_an_artifact() {
    let artifacts = json!([
        {"GetterSource": "https://me:hunter2@a.test/f", "GetterHeaders": {"Token": "hunter2"}},
        {"GetterSource": "git@a.test:open", "GetterOptions": {"sshkey": "hunter2A"}, "RelativeDest": "r"},
    ]);
    let spec = admitted(&in_task(json!({"Artifacts": artifacts}))).unwrap().spec;
    let plan = json!(diff::jobs(None, Some(&spec), true)).to_string();
    assert!(plan.contains("git@a.test:open") && !plan.contains("hunter2"), "{plan}");
}
