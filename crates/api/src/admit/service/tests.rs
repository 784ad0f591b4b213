//! Admission of services and their checks.

use std::time::Duration;

use model::CheckRestart;
use serde_json::{Value, json};

use crate::admit::tests::{in_group, refused};
use crate::samples::{SECOND, admitted, job};
use crate::view;

fn network() -> Value {
    json!([{"Mode": "bridge", "DynamicPorts": [{"Label": "http"}]}])
}

fn with_service(mut service: Value) -> Value {
    service.as_object_mut().unwrap().entry("Provider").or_insert("nomad".into());
    in_group(json!({"Networks": network(), "Services": [service]}))
}

fn check(fields: Value) -> Value {
    let mut check = json!({"Type": "tcp", "Interval": SECOND, "Timeout": SECOND});
    check.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    check
}

fn with_check(fields: Value) -> Value {
    with_service(json!({"PortLabel": "http", "Checks": [check(fields)]}))
}

#[test]
fn names_and_check_restart_are_filled_in_as_nomad_does_and_consul_is_told_of_once() {
    let restart = json!({"Limit": 3, "Grace": 9 * SECOND});
    let checks = [check(json!({})), check(json!({"Name": "b", "CheckRestart": {"Limit": 5}}))];
    let of_group = json!([{"PortLabel": "http", "CheckRestart": restart, "Checks": checks}]);
    let of_task = json!([{}, {"Name": "${TASK}-${TASKGROUP}-${meta.x}", "Provider": "consul"}]);
    let group = json!({"Networks": network(), "Services": of_group});
    let result = admitted(&job(json!({}), group, json!({"Services": of_task}))).unwrap();

    let group = &result.spec.groups[0];
    let names: Vec<_> = group.all_services().map(|(_, it)| it.name.as_str()).collect();
    assert_eq!(names, ["j-g", "j-g-t", "t-g-${meta.x}"]);
    let [first, second] = &group.services[0].checks[..] else { panic!() };
    assert_eq!(first.name, "service: \"j-g\" check");
    let restart =
        |limit| CheckRestart { limit, grace: Duration::from_secs(9), ignore_warnings: false };
    assert_eq!([first.restart, second.restart], [Some(restart(3)), Some(restart(5))]);
    assert!(matches!(&result.warnings[..], [only] if only.contains("built-in catalog")));
}

#[test]
fn every_field_comes_back_as_it_was_admitted() {
    let checks = [
        json!({"Type": "http", "Path": "/x", "Protocol": "https", "Method": "PUT", "Body": "b",
               "Header": {"A": ["1", "2"]}, "TLSSkipVerify": true, "TLSServerName": "n",
               "SuccessBeforePassing": 2, "FailuresBeforeWarning": 1, "FailuresBeforeCritical": 3,
               "InitialStatus": "passing", "Notes": "n", "AddressMode": "alloc", "PortLabel": "80"}),
        json!({"Type": "grpc", "GRPCService": "s", "GRPCUseTLS": true, "OnUpdate": "ignore"}),
        json!({"Type": "script", "Command": "c", "Args": ["a"], "TaskName": "t",
               "CheckRestart": {"Limit": 1, "Grace": 0, "IgnoreWarnings": true}}),
    ];
    let service = json!({
        "Name": "web", "PortLabel": "http", "Address": "${attr.a}", "Tags": ["a"], "CanaryTags": ["b"],
        "Meta": {"a": "1"}, "CanaryMeta": {"b": "2"}, "TaggedAddresses": {"wan": "w"}, "TaskName": "t",
        "Weights": {"Passing": 5, "Warning": 2}, "OnUpdate": "ignore_warnings",
        "Checks": checks.map(check),
    });
    let first = admitted(&with_service(service.clone())).unwrap();
    assert_eq!(first.warnings, [""; 0]);
    let shown = json!(view::job_spec(&first.spec));
    assert_eq!(admitted(&shown).unwrap().spec, first.spec);
    let shown = &shown["TaskGroups"][0]["Services"][0];
    let checks = (0..3).map(|place| (&service["Checks"][place], &shown["Checks"][place]));
    for (given, shown) in checks.chain([(&service, shown)]) {
        for (key, value) in given.as_object().unwrap().iter().filter(|(key, _)| *key != "Checks") {
            assert_eq!(shown[key], *value, "{key}");
        }
    }
}

#[test]
fn what_nomad_lets_pass_passes() {
    for service in [json!({"Name": "Web"}), json!({"PortLabel": "80"})] {
        assert_eq!(admitted(&with_service(service)).unwrap().warnings, [""; 0]);
    }
    let sloppy = json!({"Type": "HTTP", "Method": "get", "Path": "x", "Timeout": 5 * SECOND});
    assert_eq!(admitted(&with_check(sloppy)).unwrap().warnings, [""; 0]);
    for (job, warning) in [
        (with_check(json!({"Path": "/x"})), "path has no effect on this \"tcp\" check"),
        (with_service(json!({"PortLabel": "htp"})), "no port \"htp\""),
    ] {
        let warnings = admitted(&job).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
}

#[test]
fn a_bad_service_is_refused_with_its_place() {
    let place = "group \"g\": service ";
    refused(
        with_service,
        place,
        json!([
            [{"Connect": {}}, "connect is not"], [{"EnableTagOverride": true}, "enable_tag_override"],
            [{"Kind": "mesh-gateway"}, "kind is not"], [{"Identity": {}}, "identity is not"],
            [{"Provider": "etcd"}, "provider must be"], [{"Name": "${X"}, "name must be"],
            [{"Address": "a", "AddressMode": "host"}, "address needs"], [{"TaskName": "u"}, "no task"],
            [{"Weights": {"Passing": -1}}, "weights: passing"],
            // Nomad refuses these too.
            [{"Name": "a_b"}, "name must be"], [{"Name": "a.b"}, "name must be"],
            [{"AddressMode": "driver"}, "is for a task"], [{"Checks": [check(json!({}))]}, "needs a port"],
        ]),
    );
    refused(
        with_check,
        place,
        json!([
            [{"Type": "ttl"}, "type must be"], [{"Interval": 0}, "interval must be"],
            [{"Timeout": 1000}, "timeout must be"], [{"Type": "http"}, "path is missing"],
            [{"Type": "http", "Path": "/", "Header": {"A": ["1\r\nB: 2"]}}, "header \"A\""],
            [{"Type": "http", "Path": "/", "Method": "G T"}, "method is not"], [{"Expose": true}, "expose"],
            [{"OnUpdate": "ignore", "CheckRestart": {"Limit": 1}}, "check_restart: cannot go"],
            [{"OnUpdate": "ignore_warnings", "CheckRestart": {"Limit": 1}}, "needs ignore_warnings"],
            // Nomad refuses these too.
            [{"Type": "http", "Path": "http://127.0.0.1/x"}, "whole URL"],
            [{"Type": "script", "Command": "c"}, "needs a task"],
        ]),
    );
    refused(
        in_group,
        "",
        json!([
            [{"Services": [{"Name": "a"}, {"Name": "a"}]}, "more than once"],
            [{"Services": [{"AddressMode": "alloc"}]}, "needs network mode"],
            [{"Services": [{"Tags": ["x".repeat(50_000)]}]}, "the limit is 49152"],
            [{"Services": vec![json!({}); 65]}, "65 services in one group"],
        ]),
    );
    refused(
        crate::admit::tests::in_task,
        "group \"g\": task \"t\": service ",
        json!([[{"Services": [{"PortLabel": "x"}]}, "no port \"x\""]]),
    );
}
