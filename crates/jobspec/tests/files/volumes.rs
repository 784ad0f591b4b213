//! Volume specifications, and the sizes in them.

use jobspec::{Diagnostics, Source, Volume, parse_size, parse_volume};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use crate::assert_fails;

/// Every secret here is made of this letter, which no message has.
const SECRET: char = 'Q';

const CSI: &str = r#"id = "db[0]"
name = "orders"
namespace = "shop"
type = "csi"
plugin_id = "san"
snapshot_id = "monday"
capacity_min = "1.5 GiB"
capacity_max = "2G"
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
capability { access_mode = "multi-node-reader-only", attachment_mode = "block-device" }
mount_options {
  fs_type     = "xfs"
  mount_flags = ["noatime", "QQ=QQ"]
}
topology_request {
  required {
    topology { segments { rack = "1", "example.com/zone" = "a" } }
    topology { segments { rack = "2" } }
  }
  preferred { topology { segments { rack = "2" } } }
}
secrets { password = "QQQQ QQQQ" }
parameters = { replicas = 2 }
context { portal = "p" }
"#;

const CSI_JSON: &str = r#"{
  "id": "db[0]", "name": "orders", "namespace": "shop", "type": "csi", "plugin_id": "san",
  "snapshot_id": "monday", "capacity_min": "1.5 GiB", "capacity_max": 2000000000,
  "capability": [
    {"access_mode": "single-node-writer", "attachment_mode": "file-system"},
    {"access_mode": "multi-node-reader-only", "attachment_mode": "block-device"}
  ],
  "mount_options": [{"fs_type": "xfs", "mount_flags": ["noatime", "QQ=QQ"]}],
  "topology_request": {
    "required": [{"topology": [
      {"segments": {"rack": "1", "example.com/zone": "a"}}, {"segments": [{"rack": "2"}]}
    ]}],
    "preferred": {"topology": {"segments": {"rack": "2"}}}
  },
  "secrets": {"password": "QQQQ QQQQ"}, "parameters": {"replicas": 2}, "context": {"portal": "p"}
}"#;

fn parse(text: impl Into<Vec<u8>>) -> Result<Volume, Diagnostics> {
    parse_volume(&Source::new("v.hcl", text))
}

#[test]
fn a_csi_volume_reads_alike_from_hcl_and_json_however_it_was_saved() {
    let expected = json!({
        "ID": "db[0]", "Name": "orders", "Namespace": "shop", "PluginID": "san",
        "SnapshotID": "monday",
        "RequestedCapacityMin": 3 << 29, "RequestedCapacityMax": 2_000_000_000,
        "RequestedCapabilities": [
            {"AccessMode": "single-node-writer", "AttachmentMode": "file-system"},
            {"AccessMode": "multi-node-reader-only", "AttachmentMode": "block-device"},
        ],
        "MountOptions": {"FSType": "xfs", "MountFlags": ["noatime", "QQ=QQ"]},
        "RequestedTopologies": {
            "Required": [
                {"Segments": {"rack": "1", "example.com/zone": "a"}}, {"Segments": {"rack": "2"}},
            ],
            "Preferred": [{"Segments": {"rack": "2"}}],
        },
        "Secrets": {"password": "QQQQ QQQQ"},
        "Parameters": {"replicas": "2"},
        "Context": {"portal": "p"},
    });
    let expected = Volume::Csi(serde_json::from_value(expected).unwrap());
    for text in [CSI, CSI_JSON] {
        assert_eq!(parse(text).unwrap(), expected);
    }
}

#[test]
fn a_host_volume_has_constraints_and_keeps_numbers_as_written() {
    let text = r#"type = "host", name = "logs", plugin_id = "mkdir", node_pool = "edge"
        node_id = "n", host_path = "/srv/logs", capacity = "1k", capacity_min = 1, capacity_max = ""
        constraint { attribute = "${meta.rack}", value = "1" }
        constraint { attribute = "${node.class}", regexp = "^a" }
        parameters { mode = 0755 }"#;
    let expected = json!({
        "Name": "logs", "PluginID": "mkdir", "NodePool": "edge", "NodeID": "n",
        "HostPath": "/srv/logs", "CapacityBytes": 1000, "RequestedCapacityMinBytes": 1,
        "Constraints": [
            {"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "1"},
            {"LTarget": "${node.class}", "Operand": "regexp", "RTarget": "^a"},
        ],
        "Parameters": {"mode": "0755"},
    });
    assert_eq!(parse(text).unwrap(), Volume::Host(serde_json::from_value(expected).unwrap()));
}

#[test]
fn a_mistake_is_located_and_named() {
    for (right, wrong, part) in [
        ("plugin_id", "plugin", r#"v.hcl:5:1: unknown key "plugin""#),
        ("plugin_id", "plugin", r#"did you mean "plugin_id"?"#),
        ("plugin_id", "#", "plugin_id: is required"),
        ("type = \"csi\"", "", "type: is required"),
        ("\"csi\"", "\"nfs\"", r#"v.hcl:4:8: type: must be "csi" or "host""#),
        ("\"csi\"", "\"host\"", r#"unknown key "snapshot_id""#),
        ("1.5 GiB", "1.5 gigs", "v.hcl:7:16: capacity_min: must be a size"),
        ("2G", "1G", "v.hcl:8:16: capacity_max: 1000000000 bytes is less than capacity_min"),
        ("node-writer", "node-write", r#"did you mean "single-node-writer"?"#),
        ("fs_type", "fstype", r#"v.hcl:15:3: unknown key "mount_options.fstype""#),
        ("preferred", "prefered", r#"did you mean "preferred"?"#),
        ("namespace", "clone_id", "v.hcl:3:12: clone_id: cannot be set together with snapshot_id"),
        ("namespace", "access_mode", "v.hcl:3:1: access_mode belongs in a capability block"),
    ] {
        assert_fails(parse(CSI.replacen(right, wrong, 1)), part);
    }
}

#[test]
fn no_error_shows_a_secret() {
    let start = br#"type = "csi", id = "a", plugin_id = "p", "#;
    for mistake in [
        &br#"secrts { password = "QQ" }"#[..],
        br#"secrets { password = QQ }"#,
        br#"secrets { password = "QQ }"#,
        br#"secrets { password = <<QQ }"#,
        br#"secrets { "QQ" { } }"#,
        br#"mount_options { mount_flags = ["a" QQ] }"#,
        b"secrets { password = \"QQ\xff\" }",
    ] {
        let error = parse([&start[..], mistake].concat()).unwrap_err().to_string();
        assert!(error.starts_with("v.hcl:1:") && !error.contains(SECRET), "{error}");
    }
    assert!(!parse(r#"{"secrets": {"a": QQ}}"#).unwrap_err().to_string().contains(SECRET));
}

#[test]
fn sizes_read_as_nomad_reads_them() {
    for (text, bytes) in [
        ("10GiB", 10 << 30),
        ("10G", 10_000_000_000),
        ("10 GB", 10_000_000_000),
        ("1.5gi", 3 << 29),
        ("1.1GiB", 1_181_116_006),
        ("1,000 kb", 1_000_000),
        (".5k", 500),
        ("1024", 1024),
        ("7 B", 7),
    ] {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
    for text in ["", "G", ".", "-1", "1e3", "1.2.3", "1 iB", "1 GiBs"] {
        assert_fails(parse_size(text), "must be a size");
    }
    for text in ["1,5G", "0,500G", ",100", "1.000,5"] {
        assert_fails(parse_size(text), "comma");
    }
    assert_fails(parse_size("8EiB"), "less than 8 EiB");
    assert_fails(parse_size(&"9".repeat(99)), "less than 8 EiB");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_place_and_no_secret(
        text in select(vec![CSI, CSI_JSON]),
        edits in prop::collection::vec((any::<Index>(), 0..3_usize, r#"[\n"{}\[\]=,:\\#<x]?"#), 1..4),
    ) {
        let mut text = text.to_owned();
        for (at, removed, inserted) in edits {
            let at = at.index(text.len() - removed);
            text.replace_range(at..at + removed, &inserted);
        }
        if let Err(error) = parse(text).map_err(|error| error.to_string()) {
            prop_assert!(error.starts_with("v.hcl:") && !error.contains(SECRET), "{error}");
        }
    }

    #[test]
    fn a_size_is_its_number_times_its_unit(
        thousandths in 0..8_000_000_u128,
        (power, prefix) in select((1..).zip(["k", "M", "g", "T", "P"]).collect::<Vec<_>>()),
        (base, suffix) in select(vec![(1000_u128, ""), (1000, "B"), (1024, "i"), (1024, "iB")]),
        space in " ?",
    ) {
        let text = format!("{}.{:03}{space}{prefix}{suffix}", thousandths / 1000, thousandths % 1000);
        prop_assert_eq!(parse_size(&text).map(u128::from), Ok(thousandths * base.pow(power) / 1000));
    }

    #[test]
    fn no_size_overflows(text in "[0-9,]{0,45}\\.?[0-9]{0,45}( |é|E|EiB)?") {
        prop_assert!(!parse_size(&text).is_ok_and(|bytes| i64::try_from(bytes).is_err()));
    }
}
