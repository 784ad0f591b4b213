//! Admission of launchers, their children and `scaling`, and the refusals that last.

use serde_json::{Value, json};

use super::tests::{in_group, in_task, refused};
use crate::samples::{admitted, job};
use crate::view;

fn in_batch(mut fields: Value) -> Value {
    if fields["Type"].is_null() {
        fields["Type"] = "batch".into();
    }
    job(fields, json!({}), json!({}))
}

#[test]
fn bad_launchers_are_named() {
    let daily = json!({"Spec": "@daily"});
    refused(
        in_batch,
        "",
        json!([
            [{"Type": "service", "Periodic": daily}, "periodic: only a batch or sysbatch job"],
            [{"Type": "system", "ParameterizedJob": {}}, "parameterized: only a batch"],
            [{"Periodic": {}}, "either cron or crons"],
            [{"Periodic": {"Spec": "@daily", "Specs": ["@daily"]}}, "and not both"],
            [{"Periodic": {"Specs": ["@daily", "* * *"]}}, "crons \"* * *\": it has 3 fields"],
            [{"Periodic": {"Specs": vec!["@daily"; 65]}}, "at most 64"],
            [{"Periodic": {"Spec": "@daily", "SpecType": "x"}}, "SpecType"],
            [{"Periodic": {"Spec": "@daily", "TimeZone": "Mars"}}, "time_zone \"Mars\""],
            [{"ParameterizedJob": {"Payload": "requird"}}, "did you mean \"required\"?"],
            [{"ParameterizedJob": {"MetaRequired": ["a=b"]}}, "cannot name a variable"],
            [{"ParameterizedJob": {"MetaRequired": ["a"], "MetaOptional": ["a"]}}, "is also in"],
            [{"Dispatched": true}, "Dispatched can be set only by dispatching"],
        ]),
    );
    let pool = json!({"Volumes": {"v": {"Type": "pool", "Source": "fast", "SizeMB": 10}}});
    let leaky = job(json!({"Type": "batch", "Periodic": daily}), pool, json!({}));
    assert!(admitted(&leaky).unwrap_err().to_string().contains("at every launch"));
}

#[test]
fn a_payloads_file_stays_in_the_tasks_directory() {
    let task = |file| json!({"DispatchPayload": {"File": file}});
    let cases =
        ["../../x", "a/../../../x", "/x", ".."].map(|file| json!([task(file), "file must"]));
    refused(in_task, "group \"g\": task \"t\": dispatch_payload: ", json!(cases));
    assert!(admitted(&in_task(task("../secrets/x"))).is_ok());
}

#[test]
fn as_in_nomad_scaling_is_enabled_by_default_and_holds_the_count() {
    let group = |fields| admitted(&in_group(fields)).unwrap().spec.groups.remove(0);
    let scaling = group(json!({"Count": 2, "Scaling": {"Max": 3}})).scaling.unwrap();
    assert_eq!((scaling.min, scaling.max, scaling.enabled), (2, 3, true));
    assert_eq!(group(json!({"Scaling": {"Min": 4, "Max": 5}})).count, 4);
    refused(
        in_group,
        "group \"g\": scaling: ",
        json!([
            [{"Scaling": {"Min": 1}}, "max is missing"],
            [{"Scaling": {"Min": 2, "Max": 1}}, "max must be at least 2"],
            [{"Count": 1, "Scaling": {"Min": 2, "Max": 3}}, "count, 1, must be from"],
        ]),
    );
    let system = |fields| job(json!({"Type": "system"}), fields, json!({}));
    refused(system, "", json!([[{"Scaling": {"Max": 1}}, "scaling: a system job"]]));
}

#[test]
fn launchers_and_their_children_are_read_back_as_the_same_spec() {
    let periodic = json!({"Specs": ["@daily"], "TimeZone": "Asia/Tokyo", "Enabled": false});
    let parameters = json!({"Payload": "required", "MetaRequired": ["a"], "MetaOptional": ["b"]});
    for mut fields in [
        json!({"Periodic": {"Spec": "@daily", "ProhibitOverlap": true}, "AllAtOnce": true}),
        json!({"Periodic": periodic, "ParameterizedJob": parameters}),
        json!({"ParentID": "p", "Dispatched": true, "Payload": "aGk=", "DispatchIdempotencyToken": "t"}),
    ] {
        fields["Type"] = "batch".into();
        let group = json!({"Scaling": {"Max": 3, "Policy": {"check": [{"a": 0.5}]}}});
        let task = json!({"DispatchPayload": {"File": "in"}});
        let spec = admitted(&job(fields, group, task)).unwrap().spec;
        assert_eq!(admitted(&json!(view::job_spec(&spec))).unwrap().spec, spec);
    }
}

#[test]
fn a_lasting_refusal_says_what_to_use() {
    refused(
        in_task,
        "",
        json!([
            [{"Driver": "java"}, "driver \"java\" is not supported: run the java command"],
            [{"Driver": "qemu"}, "driver \"qemu\" is not supported: run the qemu command"],
            [{"Driver": "dokcer"}, "did you mean \"docker\"?"],
            [{"Vault": {}}, "vault is not supported: Tentpeg does not talk to Vault"],
            [{"Resources": {"Devices": [{}]}}, "device is not supported: Tentpeg has no device"],
        ]),
    );
    refused(in_batch, "", json!([[{"Multiregion": {"Regions": [{}]}}, "a cluster is one region"]]));
}

#[test]
fn as_in_nomad_an_image_may_be_another_tools_placeholder() {
    let task = json!({"Driver": "docker", "Config": {"image": "$BUILT_IMAGE"}});
    let warnings = admitted(&in_task(task)).unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.contains("the task will fail to start")));
}
