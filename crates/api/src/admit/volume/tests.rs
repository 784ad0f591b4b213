//! Admission of volumes, in jobs and by themselves.

use model::{AccessMode, AttachmentMode, Content, NodeId, Topology, VolumeKind, VolumeSource};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::admit::tests::{in_group, in_task, refused};
use crate::admit::*;
use crate::samples::{admitted, job};
use crate::{CsiVolumeRequest, DiffType, decode, diff, view};

fn with(mut base: Value, more: &Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        base[key] = value.clone();
    }
    base
}

fn csi_block(more: Value) -> Value {
    let block = json!({
        "Type": "csi", "Source": "s", "AccessMode": "single-node-writer",
        "AttachmentMode": "file-system",
    });
    json!({"Volumes": {"v": with(block, &more)}})
}

fn host_block(more: Value) -> Value {
    json!({"Volumes": {"v": with(json!({"Type": "host", "Source": "s"}), &more)}})
}

fn mounting(destinations: &[&str]) -> Value {
    let mounts = destinations.iter().map(|to| json!({"Volume": "v", "Destination": to}));
    job(json!({}), host_block(json!({})), json!({"VolumeMounts": Value::from_iter(mounts)}))
}

#[test]
fn a_jobs_volumes_get_nomads_defaults() {
    let task = json!({
        "VolumeMounts": [{"Volume": "v", "Destination": "/data"}],
        "CSIPluginConfig": {"ID": "p", "Type": "node"},
    });
    let spec = admitted(&job(json!({}), host_block(json!({"ReadOnly": true})), task)).unwrap().spec;
    let volume = &spec.groups[0].volumes[0];
    assert_eq!(volume.capability.access, AccessMode::SingleNodeReaderOnly);
    assert_eq!(volume.capability.attachment, AttachmentMode::FileSystem);
    assert!(matches!(&volume.source, VolumeSource::Host { name, .. } if name == "s"));
    let task = &spec.groups[0].tasks[0];
    assert_eq!(task.volume_mounts[0].propagation, model::Propagation::Private);
    let plugin = task.plugin.as_ref().unwrap();
    assert_eq!((&*plugin.mount_dir, &*plugin.stage_publish_base_dir), ("/csi", "/local/csi"));
    assert_eq!(plugin.health_timeout.as_secs(), 30);
}

fn pool_block(more: Value) -> Value {
    json!({"Volumes": {"v": with(json!({"Type": "pool", "Source": "fast", "SizeMB": 64}), &more)}})
}

#[test]
fn a_pool_volume_reads_back_and_its_growth_shows_in_a_diff() {
    let spec = |size: u64| admitted(&in_group(pool_block(json!({"SizeMB": size})))).unwrap().spec;
    let (small, large) = (spec(64), spec(128));
    assert_eq!(small.groups[0].volumes[0].of_pool(), Some((&"fast".into(), 64 << 20)));
    assert_eq!(admitted(&json!(view::job_spec(&small))).unwrap().spec, small);
    let changes = diff::jobs(Some(&small), Some(&large), false);
    let field = &changes.task_groups[0].objects[0].fields[0];
    assert_eq!([&field.name, &field.old, &field.new], ["SizeMB", "64", "128"]);
}

#[test]
fn bad_pool_blocks_are_named() {
    let place = r#"group "g": volume "v": "#;
    refused(
        |more| in_group(pool_block(more)),
        place,
        json!([
            [{"SizeMB": null}, "size is missing"], [{"SizeMB": 0}, "above zero"],
            [{"SizeMB": -1}, "above zero"], [{"SizeMB": i64::MAX}, "8 EiB"],
            [{"Type": "host"}, "size is for"], [{"Source": "a b"}, "source can hold only"],
            [{"AccessMode": "single-node-writer"}, "access_mode belongs"],
            [{"AttachmentMode": "file-system"}, "attachment_mode belongs"],
            [{"MountOptions": {"FSType": "xfs"}}, "mount_options belongs"],
            [{"PerAlloc": true}, "per_alloc is not"], [{"Sticky": true}, "sticky is not"],
        ]),
    );
    refused(
        |kind| job(kind, pool_block(json!({})), json!({})),
        place,
        json!([[{"Type": "system"}, "in a system job"]]),
    );
}

#[test]
fn bad_volume_blocks_are_named() {
    let place = r#"group "g": volume "v": "#;
    let flags = |flag: &str| json!({"MountOptions": {"MountFlags": [flag]}});
    refused(
        |more| in_group(csi_block(more)),
        place,
        json!([
            [{"Type": "cis"}, r#"did you mean "csi""#], [{"Source": ""}, "source is missing"],
            [{"AccessMode": ""}, "access_mode must be"], [{"AttachmentMode": ""}, "attachment_mode"],
            [{"AccessMode": "multi-node-reader-only"}, "needs read_only"],
            [{"Sticky": true}, "sticky is for host"], [{"Name": "w"}, "unlike its key"],
            [{"AttachmentMode": "block-device", "MountOptions": {"FSType": "xfs"}}, "cannot have"],
            [flags("a\nb"), "control character"], [flags(&"a".repeat(4097)), "4096 bytes"],
        ]),
    );
    refused(
        |more| in_group(host_block(more)),
        place,
        json!([
            [{"Sticky": true, "PerAlloc": true}, "cannot both"], [flags("ro"), "for csi volumes"],
            [{"AccessMode": "multi-node-multi-writer"}, "access_mode must be"],
            [{"AttachmentMode": "block-device"}, "is a directory"],
        ]),
    );
    refused(
        |kind| job(kind, csi_block(json!({"PerAlloc": true})), json!({})),
        place,
        json!([[{"Type": "system"}, "in a system job"], [{"Type": "sysbatch"}, "in a sysbatch"]]),
    );
    let many = |count| {
        let volume = |number: usize| (number.to_string(), json!({"Type": "host", "Source": "s"}));
        admitted(&in_group(json!({"Volumes": Value::from_iter((0..count).map(volume))})))
    };
    assert!(many(32).is_ok());
    assert!(many(33).unwrap_err().problems[0].contains("33 volumes in one group; the limit is 32"));
}

#[test]
fn several_instances_on_one_exclusive_volume_get_a_warning() {
    let warnings =
        |more| admitted(&in_group(with(csi_block(more), &json!({"Count": 2})))).unwrap().warnings;
    assert!(warnings(json!({}))[0].contains("one allocation at a time"));
    assert!(warnings(json!({"PerAlloc": true})).is_empty());
}

#[test]
fn bad_mounts_and_plugins_are_named() {
    refused(
        |more| {
            let mount = with(json!({"Volume": "v", "Destination": "d"}), &more);
            job(json!({}), host_block(json!({})), json!({"VolumeMounts": [mount]}))
        },
        r#"group "g": task "t": volume_mount 1: "#,
        json!([
            [{"Volume": "V"}, r#"no volume "V"; did you mean "v""#],
            [{"Volume": null}, "volume is missing"], [{"Destination": ""}, "destination is missing"],
            [{"SELinuxLabel": "Z"}, "selinux_label is not"], [{"PropagationMode": "x"}, "private"],
            [{"Destination": "/"}, "itself"], [{"Destination": "a/.."}, "itself"],
            [{"Destination": "/a/../../b"}, "leaves"], [{"Destination": "${A}/../b"}, "may leave"],
            [{"Destination": "${NOMAD_TASK_DIR}/../../b"}, "leaves"],
        ]),
    );
    let apart = ["/a", "a/b", "${NOMAD_ALLOC_DIR}/a", "${NOMAD_TASK_DIR}/../c", "..d"];
    assert!(admitted(&mounting(&apart)).is_ok());
    for same in [["/a", "a/"], ["a", "./b/../a"], ["${NOMAD_TASK_DIR}/a", "/local//a"]] {
        let problems = admitted(&mounting(&same)).unwrap_err().problems;
        assert!(problems[0].contains("volume_mount 2: ") && problems[0].contains("an earlier"));
    }
    refused(
        |more| in_task(json!({"CSIPluginConfig": with(json!({"ID": "p", "Type": "node"}), &more)})),
        r#"group "g": task "t": csi_plugin: "#,
        json!([
            [{"ID": ""}, "id is missing"], [{"ID": "local"}, "reserved"], [{"ID": "mkdir"}, "reserved"],
            [{"ID": "docker.x"}, "reserved"], [{"Type": ""}, "type must be"],
            [{"MountDir": "/local"}, "inside mount_dir"], [{"HealthTimeout": -1}, "negative"],
        ]),
    );
}

#[test]
fn a_jobs_flags_come_back_and_a_changed_volume_shows_in_its_diff() {
    let spec = |flag: &str| {
        let group = csi_block(json!({"MountOptions": {"MountFlags": [flag]}}));
        admitted(&in_group(group)).unwrap().spec
    };
    let shown = json!(view::job_spec(&spec("noatime")));
    assert_eq!(shown["TaskGroups"][0]["Volumes"]["v"]["MountOptions"]["MountFlags"][0], "noatime");
    let diff = diff::jobs(Some(&spec("noatime")), Some(&spec("sync")), false);
    let [volume] = &diff.task_groups[0].objects[..] else { panic!("{diff:?}") };
    assert_eq!((&*volume.name, volume.r#type), ("Volume", DiffType::Edited));
}

fn csi(intent: Intent, more: &Value) -> Result<AdmittedVolume, Invalid> {
    let volume = json!({
        "ID": "a[0]", "Name": "n", "PluginID": "p", "ResourceExhausted": "0001-01-01T00:00:00Z",
        "ExternalID": if intent == Intent::Register { "x" } else { "" },
        "RequestedCapabilities": [{"AccessMode": "single-node-writer", "AttachmentMode": "block-device"}],
    });
    admit_csi_volume(decode::from_value(&with(volume, more)).unwrap(), intent, "prod")
}

fn host(intent: Intent, more: &Value) -> Result<AdmittedVolume, Invalid> {
    let volume = match intent {
        Intent::Create => json!({"Name": "n", "PluginID": "mkdir"}),
        Intent::Register => json!({"Name": "n", "NodeID": NodeId::MAX, "HostPath": "/srv"}),
    };
    admit_host_volume(decode::from_value(&with(volume, more)).unwrap(), intent, "prod")
}

#[track_caller]
fn each_refused(admit: impl Fn(&Value) -> Result<AdmittedVolume, Invalid>, cases: Value) {
    for case in cases.as_array().unwrap() {
        let problems = admit(&case[0]).err().map(|invalid| invalid.problems);
        let Some([problem]) = problems.as_deref() else { panic!("{case}: {problems:?}") };
        assert!(problem.contains(case[1].as_str().unwrap()), "{case}: {problem}");
        assert!(!problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_csi_volume_is_created_from_a_spec_or_registered_with_its_backing() {
    let created = csi(Intent::Create, &json!({"SnapshotID": "s"})).unwrap();
    assert_eq!((&*created.spec.key.namespace, &*created.spec.key.id), ("prod", "a[0]"));
    assert_eq!(
        (created.spec.content, created.backing),
        (Some(Content::Snapshot("s".into())), None)
    );

    let more = json!({
        "Namespace": "own", "Context": {"c": "d"},
        "RequestedTopologies": {"Required": [{"Segments": {"rack": "1"}}]},
    });
    let AdmittedVolume { spec, backing, .. } = csi(Intent::Register, &more).unwrap();
    let backing = backing.unwrap();
    assert_eq!((&*spec.key.namespace, &*backing.external_id), ("own", "x"));
    assert_eq!((&*backing.context["c"], &*backing.topologies[0].0["rack"]), ("d", "1"));
}

#[test]
fn bad_csi_volumes_are_named() {
    each_refused(
        |more| csi(Intent::Create, more),
        json!([
            [{"ID": ""}, "id is missing"], [{"ID": ".."}, "cannot be"], [{"Name": ""}, "name is missing"],
            [{"PluginID": ""}, "plugin_id is missing"], [{"PluginID": "mkdir"}, "host"],
            [{"RequestedCapabilities": []}, "needs a capability"],
            [{"RequestedCapabilities": [{"AttachmentMode": "file-system"}]}, "capability 1: access_mode"],
            [{"RequestedCapacityMin": 2, "RequestedCapacityMax": 1}, "is over capacity_max"],
            [{"RequestedCapacityMin": u64::MAX}, "capacity_min is over"],
            [{"SnapshotID": "a", "CloneID": "b"}, "cannot both"],
            [{"ExternalID": "x"}, "external_id is only"], [{"Context": {"a": "b"}}, "context is only"],
            [{"Secrets": {"hunter2!": "a"}}, "secrets: a key"],
            [{"Secrets": {"a": "hunter2".repeat(600)}}, "secrets is longer"],
            [{"MountOptions": {"MountFlags": ["[REDACTED]"]}}, "write the flags out"],
            [{"RequestedTopologies": {"Required": [{}]}}, "required: topology 1: segments"],
        ]),
    );
    each_refused(
        |more| csi(Intent::Register, more),
        json!([
            [{"ExternalID": ""}, "external_id is missing"], [{"CloneID": "a"}, "clone_id is only"],
            [{"RequestedTopologies": {"Preferred": [{"Segments": {"a": "b"}}]}}, "preferred is only"],
        ]),
    );
}

#[test]
fn a_host_volume_needs_no_capability_and_a_registered_one_is_tied_to_its_node() {
    let created = host(Intent::Create, &json!({"HostPath": "/x"})).unwrap();
    assert!(created.spec.capabilities.is_empty(), "the server has the defaults");
    assert!(created.backing.is_none() && created.warnings[0].contains("host_path has no effect"));

    let AdmittedVolume { spec, backing, .. } = host(Intent::Register, &json!({})).unwrap();
    assert!(matches!(spec.kind, VolumeKind::Host { node: Some(NodeId::MAX), .. }));
    assert_eq!(backing.unwrap().topologies, [Topology::of_node(NodeId::MAX)]);
}

#[test]
fn bad_host_volumes_are_named() {
    each_refused(
        |more| host(Intent::Create, more),
        json!([
            [{"Name": ""}, "name is missing"], [{"PluginID": "lvm"}, r#"must be "mkdir""#],
            [{"NodeID": "12ab"}, "in full"], [{"Parameters": {"mode": "0999"}}, "octal"],
            [{"Parameters": {"uid": "-1"}}, "uid must be"], [{"Parameters": {"mod": "1"}}, r#""mode"?"#],
            [{"Constraints": [{"Operand": "distinct_hosts"}]}, "constraint 1: distinct_hosts"],
        ]),
    );
    each_refused(
        |more| host(Intent::Register, more),
        json!([
            [{"NodeID": ""}, "node_id is missing"], [{"HostPath": ""}, "host_path is missing"],
            [{"HostPath": "srv"}, "absolute"], [{"HostPath": "/a/../b"}, "absolute"],
            [{"CapacityBytes": 1, "RequestedCapacityMinBytes": 2}, "between"],
        ]),
    );
}

#[test]
fn a_misspelt_field_is_refused_and_a_mistyped_secret_is_not_shown() {
    let error = |volume: Value| {
        decode::from_value::<CsiVolumeRequest>(&json!({"Volumes": [volume]}))
            .unwrap_err()
            .to_string()
    };
    assert!(error(json!({"Secret": {"a": "b"}})).ends_with(r#"did you mean "Secrets"?"#));
    assert_eq!(
        error(json!({"Secrets": {"pin": 1234}})),
        "Volumes[0].Secrets.pin: expected a string"
    );
    assert_eq!(error(json!({"Secrets": "hunter2"})), "Volumes[0].Secrets: expected an object");
    let flags = error(json!({"MountOptions": {"MountFlags": "pass=hunter2"}}));
    assert_eq!(flags, "Volumes[0].MountOptions.MountFlags: expected a list");
}

proptest! {
    #[test]
    fn a_header_of_secrets_reads_back(
        secrets in prop::collection::btree_map("[a-z._-]{1,4}", "[^,]{0,8}", 0..4),
    ) {
        let pairs = Vec::from_iter(secrets.iter().map(|(key, value)| format!("{key}={value}")));
        let header = pairs.join(",");
        prop_assert_eq!(admit_secrets_header(&header).unwrap().0, secrets);
        let error = admit_secrets_header(&format!("{header},hunter2")).unwrap_err();
        prop_assert!(!error.to_string().contains("hunter2"));
    }
}
