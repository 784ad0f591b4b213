//! ACL policies: how they are read, merged and matched.

use std::sync::Arc;

use jobspec::limits::MAX_POLICY_BYTES;
use jobspec::{Diagnostics, Source, parse_policy};
use model::acl::NamespaceCapability::{self, *};
use model::acl::{
    Capability, Level, MountCapability, Permissions, PoolCapability, Rules, VariableCapability,
};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use crate::assert_fails;

const EVERY_RULE: &str = r#"
namespace "dev" {
  policy       = "read"
  capabilities = ["read-fs"]
  variables {
    path "project/*" { capabilities = ["write"] }
  }
}
namespace { policy = "write" }
node_pool "dev-*" {
  policy       = "read"
  capabilities = ["write"]
}
host_volume "*" { policy = "write" }
host_volume "prod-*" { policy = "deny" }
host_volume "prod-ca" { policy = "read" }
node { policy = "write" }
agent { policy = "read" }
operator { policy = "deny" }
quota { policy = "read" }
plugin { policy = "list" }
"#;

fn parse(text: &str) -> Result<Rules, Diagnostics> {
    parse_policy(Source::new("policy.hcl", text))
}

fn rules(text: &str) -> Rules {
    parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn permissions(text: &str) -> Permissions {
    Permissions::Client(Arc::new(rules(text)))
}

#[test]
fn every_kind_of_rule_allows_what_it_says_and_no_more() {
    let may = permissions(EVERY_RULE);
    for (capability, in_dev, in_default) in [
        (ReadJob, true, true),
        (ReadLogs, true, true),
        (SubmitJob, false, true),
        (HostVolumeCreate, false, true),
        (AllocNodeExec, false, false),
        (CsiRegisterPlugin, false, false),
        (Deny, false, false),
    ] {
        let found = ["dev", "default", "other"].map(|name| may.in_namespace(name, capability));
        assert_eq!(found, [in_dev, in_default, false], "{capability:?}");
    }
    assert!(may.in_node_pool("dev-1", PoolCapability::Write));
    assert!(!may.in_node_pool("dev-1", PoolCapability::Delete));
    assert!(!may.in_node_pool("dev", PoolCapability::Read));
    let mounts = |name| {
        [MountCapability::ReadOnly, MountCapability::ReadWrite]
            .map(|it| may.on_host_volume(name, it))
    };
    assert_eq!(["a", "prod-a", "prod-ca"].map(mounts), [[true; 2], [false; 2], [true, false]]);
    assert!(may.node(Level::Read) && may.node(Level::Write));
    assert!(may.agent(Level::Read) && !may.agent(Level::Write) && !may.operator(Level::Read));
    assert!(may.plugin(Level::List) && !may.plugin(Level::Read));

    let paths = &rules(EVERY_RULE).variables["dev"];
    assert!(paths.allows("project/a", VariableCapability::List));
    assert!(!paths.allows("project/a", VariableCapability::Read));
    assert_eq!(rules(""), Rules::default());
}

#[test]
fn the_closest_rule_alone_applies_and_a_denial_wins_a_tie() {
    let may = permissions(
        r#"namespace "*" { policy = "write" }
           namespace "*-web" { policy = "deny" }
           namespace "qa-web" { capabilities = ["list-jobs"] }
           namespace "dev-*" { policy = "read" }
           namespace "bare" {}"#,
    );
    assert!(may.in_namespace("production", SubmitJob) && !may.sees_namespace("production-web"));
    assert!(may.in_namespace("qa-web", ListJobs) && !may.in_namespace("qa-web", ReadJob));
    assert!(may.in_namespace("dev-db", ReadJob) && !may.in_namespace("dev-db", SubmitJob));
    assert!(!may.sees_namespace("dev-web") && !may.sees_namespace("bare"));
}

#[test]
fn variables_are_told_from_a_namespace_of_that_name() {
    let unlabelled = rules(r#"namespace { variables { path "a" { capabilities = ["read"] } } }"#);
    assert!(unlabelled.variables.contains_key("default"));
    assert!(
        permissions(r#"namespace "variables" { policy = "read" }"#).sees_namespace("variables")
    );
}

#[test]
fn a_mistake_names_its_place() {
    for (text, expected) in [
        ("\nnamespaces \"a\" {}", "policy.hcl:2:1: unknown key \"namespaces\""),
        (r#"namespace "a" { policy = "Deny" }"#, "1:26: namespace.a.policy: \"Deny\" is unknown"),
        (r#"namespace "a" { capabilities = ["read-job", "read-log"] }"#, "policy.hcl:1:45:"),
        (r#"namespace "a" { capabilities = ["read-log"] }"#, "did you mean \"read-logs\"?"),
        (r#"namespace "a" { capabilities = [1] }"#, "must be a string"),
        (r#"namespace "a" { polcy = "deny" }"#, "did you mean \"policy\"?"),
        ("namespace \"a\" { policy = \"deny\"\npolicy = \"read\" }", "may appear only once"),
        (r#"namespace "a b" {}"#, "letters, digits"),
        (r#"namespace "a" { variables {} }"#, "path: is required"),
        (r#"namespace "a" { variables { path "/a" {} } }"#, "never starts with"),
        (r#"namespace "a" { variables { path "a" { policy = "read" } } }"#, "unknown key"),
        (r#"node_pool { policy = "read" }"#, "node_pool needs a name"),
        (r#"host_volume "" { policy = "read" }"#, "host_volume needs a name"),
        (r#"node { policy = "list" }"#, "node.policy: \"list\" is unknown"),
        ("node {}", "node.policy: is required"),
        (
            "node { policy = \"deny\" }\nnode { policy = \"read\" }",
            "2:1: node may appear only once",
        ),
        (r#"{"agent": {"policy": "all"}}"#, "policy.hcl:1:22: agent.policy"),
        (&"#".repeat(MAX_POLICY_BYTES + 1), "over the limit of 64 KiB"),
    ] {
        assert_fails(parse(text), expected);
    }
}

/// A policy's namespace rules, and its node rule.
type Draft = (Vec<(String, Vec<NamespaceCapability>)>, Level);

fn draft() -> impl Strategy<Value = Draft> {
    let rule = ("[ab*]{1,4}", subsequence(NamespaceCapability::ALL, 0..6));
    (prop::collection::vec(rule, 1..6), select(&[Level::Read, Level::Write, Level::Deny][..]))
}

fn words(capabilities: &[NamespaceCapability]) -> Vec<&str> {
    capabilities.iter().map(|capability| capability.name()).collect()
}

fn hcl((namespaces, node): &Draft) -> String {
    let blocks = namespaces.iter().map(|(label, granted)| {
        format!("namespace {label:?} {{ capabilities = {:?} }}\n", words(granted))
    });
    format!("{}node {{ policy = {:?} }}", blocks.collect::<String>(), node.name())
}

fn merged(drafts: &[&Draft]) -> Rules {
    let mut all = Rules::default();
    drafts.iter().for_each(|draft| all.merge(&rules(&hcl(draft))));
    all
}

proptest! {
    #[test]
    fn hcl_json_and_the_stored_form_agree(draft in draft()) {
        let blocks = draft.0.iter().map(|(label, it)| json!({label: {"capabilities": words(it)}}));
        let json = json!({"namespace": Vec::from_iter(blocks), "node": {"policy": draft.1.name()}});
        let read = rules(&hcl(&draft));
        prop_assert_eq!(&rules(&json.to_string()), &read);
        prop_assert_eq!(serde_json::from_value::<Rules>(json!(read)).unwrap(), read);
    }

    #[test]
    fn a_damaged_policy_is_read_or_refused_at_a_place(
        at in 0..EVERY_RULE.len(),
        cut in 0..12_usize,
        patch in r#"[\[\]{}"=,\né a-z*]{0,4}"#,
    ) {
        let rest = EVERY_RULE.get(at + cut..).unwrap_or_default();
        if let Err(errors) = parse(&format!("{}{patch}{rest}", &EVERY_RULE[..at])) {
            prop_assert!(errors.iter().all(|error| error.location.is_some()), "{errors}");
        }
    }

    #[test]
    fn order_and_repetition_do_not_change_a_merge(a in draft(), b in draft(), c in draft()) {
        prop_assert_eq!(merged(&[&a, &b, &c]), merged(&[&c, &a, &b, &a]));
    }

    #[test]
    fn merged_rules_of_one_label_add_up_unless_one_denies(a in draft(), b in draft()) {
        let both = merged(&[&a, &b]);
        let drafted = || a.0.iter().chain(&b.0);
        for (label, granted) in drafted() {
            let is_denied = drafted().any(|(other, it)| other == label && it.contains(&Deny));
            for capability in granted {
                prop_assert_eq!(both.namespaces.allows(label, *capability), !is_denied);
            }
        }
        let may_read = Permissions::Client(Arc::new(both)).node(Level::Read);
        prop_assert_eq!(may_read, a.1 != Level::Deny && b.1 != Level::Deny);
    }

    #[test]
    fn a_label_matches_what_its_regular_expression_does(label in "[ab*]{1,6}", name in "[ab]{0,6}") {
        let pattern = regex::Regex::new(&format!("^{}$", label.replace('*', ".*"))).unwrap();
        let may = permissions(&format!("namespace {label:?} {{ policy = \"read\" }}"));
        prop_assert_eq!(may.sees_namespace(&name), pattern.is_match(&name));
    }
}
