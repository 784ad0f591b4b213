//! Sets of storage profiles, and the size of a job's pool volume.

use jobspec::{Diagnostics, Options, ParsedProfiles, Source, parse_profiles};
use model::{
    AccessMode, AttachmentMode, Capability, MountOptions, NamedProvider, Profile, Selector,
};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{assert_fails, parse};

const MESOS: &str = r#"{
  "profile_matrix": {
    "fast": {
      "csi_plugin_type_selector": { "plugin_type": "local" },
      "volume_capabilities": {
        "mount": { "fs_type": "xfs", "mount_flags": ["pass=hunter2"] },
        "access_mode": { "mode": "SINGLE_NODE_WRITER" }
      },
      "create_parameters": { "disk_name": "nvme" }
    },
    "raw": {
      "resource_provider_selector": {
        "resource_providers": [{ "type": "org.apache.mesos.rp.local.storage", "name": "lvm" }]
      },
      "volume_capabilities": { "block": {}, "access_mode": { "mode": "MULTI_NODE_READER_ONLY" } }
    }
  }
}"#;

const HCL: &str = r#"profile "fast" {
  plugin_id = "local"
  mount_options { fs_type = "xfs", mount_flags = ["pass=hunter2"] }
  parameters { disk_name = "nvme" }
}
profile "raw" {
  plugin_ids = ["lvm"]
  capability { access_mode = "multi-node-reader-only", attachment_mode = "block-device" }
}"#;

fn read(text: &str) -> Result<ParsedProfiles, Diagnostics> {
    parse_profiles(&Source::new("set", text), |_| None)
}

#[test]
fn every_spelling_of_a_set_means_the_same() {
    let set = read(MESOS).unwrap();
    let [fast, raw] = &set.profiles[..] else { panic!("{set:?}") };
    assert_eq!(fast.mount_options.flags, ["pass=hunter2"]);
    assert_eq!(fast.parameters["disk_name"], "nvme");
    assert!(raw.selector.selects(&"lvm".into()) && raw.capability.access.is_read_only());

    let fields = "profileMatrix csiPluginTypeSelector pluginType volumeCapabilities fsType \
        mountFlags accessMode createParameters resourceProviderSelector resourceProviders";
    let camel = fields.split(' ').fold(MESOS.to_owned(), |text, field| {
        let words =
            field.chars().map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() });
        text.replace(&String::from_iter(words).to_lowercase(), field)
    });
    let numbered = MESOS.replace(r#""MULTI_NODE_READER_ONLY""#, "3");
    let with_null = MESOS.replace(r#""block": {}"#, r#""block": {}, "mount": null"#);
    for text in [HCL, &camel, &numbered, &with_null] {
        assert_eq!(read(text).unwrap(), set, "{text}");
    }
    for empty in ["{}", r#"{"profile_matrix": {}}"#] {
        assert_eq!(read(empty).unwrap().profiles, []);
    }
}

#[test]
fn an_unknown_field_is_ignored_with_a_warning() {
    let set = read(&MESOS.replace("create_parameters", "create_paramters")).unwrap();
    assert!(set.profiles[0].parameters.is_empty());
    let warning = r#"set:9:7: profile "fast": ignoring unknown field "create_paramters"; did you mean "create_parameters"?"#;
    assert_eq!(set.warnings, [warning]);
}

#[test]
fn a_mistake_is_located_and_no_flag_is_shown() {
    let long = format!("hunter2{}", "x".repeat(4085));
    assert!(read(&MESOS.replace("hunter2", &long[..4091])).is_ok());
    for (text, from, to, line, problem) in [
        (MESOS, "profile_matrix", "profiles", 1, "profile_matrix is missing"),
        (MESOS, "csi_plugin_type_selector", "x", 3, "exactly one of"),
        (MESOS, r#""local""#, r#""""#, 4, "plugin_type is missing"),
        (MESOS, r#""fs_type""#, r#""fsType": "a", "fs_type""#, 6, "given twice"),
        (MESOS, r#"["pass=hunter2"]"#, r#""hunter2""#, 6, "must be a list"),
        (MESOS, r#""pass=hunter2""#, "hunter2", 6, "not a JSON value"),
        (MESOS, "hunter2", &long, 3, "4096 bytes"),
        (MESOS, "pass=hunter2", "[REDACTED]", 3, "write the flags out"),
        (MESOS, "SINGLE_NODE_WRITER", "UNKNOWN", 7, "mode must be one of"),
        (MESOS, r#""nvme""#, "1", 9, "must be a string"),
        (MESOS, r#""raw""#, r#""fast""#, 11, "more than once"),
        (MESOS, r#""raw""#, r#""a/b""#, 11, "name can hold only"),
        (MESOS, r#""name""#, r#""nom""#, 13, "name is missing"),
        (MESOS, r#""block": {}"#, r#""block": {}, "mount": {}"#, 15, "exactly one of"),
        (HCL, HCL, "# nothing", 1, "no profile block"),
        (HCL, "plugin_id ", "plugin ", 2, "unknown key"),
        (HCL, r#"plugin_id = "local""#, "", 1, "is required"),
        (HCL, "multi-node-reader-only", "any", 8, "must be one of"),
        (HCL, "  capability", "  mount_options { fs_type = \"a\" }\ncapability", 6, "block device"),
    ] {
        let error = read(&text.replace(from, to)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("set:{line}:")) && error.contains(problem), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
    let many = (0..65).map(|number| format!("profile p{number} {{ plugin_id = \"a\" }}\n"));
    assert_fails(read(&String::from_iter(many)), "set:65:9: a set holds at most 64");
}

#[test]
fn a_size_is_rounded_up_to_mebibytes_and_is_absent_unless_given() {
    let size_mb = |line: &str| {
        let text = format!("job j {{\ngroup g {{\nvolume v {{\n{line}\n}}\n}}\n}}");
        let job = parse(&text, &Options::default())?.job;
        Ok::<_, Diagnostics>(json!(job.task_groups[0].volumes["v"]).get("SizeMB").cloned())
    };
    assert_eq!(size_mb(r#"size = "10GiB""#).unwrap(), Some(json!(10240)));
    assert_eq!(size_mb(r#"size = "1 GB""#).unwrap(), Some(json!(954)));
    assert_eq!(size_mb("").unwrap(), None);
    assert_fails(size_mb("size = 1024"), "job.hcl:4:8: size: needs a unit");
    assert_fails(size_mb(r#"size = "big""#), "job.hcl:4:8: size: must be a size");
}

prop_compose! {
    fn profile()(
        name in "[a-z][-_.a-z0-9]{0,8}",
        plugins in prop::collection::vec("\\PC{1,6}x", 1..3),
        access in select(&AccessMode::ALL[..]),
        mount in prop::option::of((prop::option::of("[a-z]{1,5}"), prop::collection::vec("hunter\\PC{0,6}", 0..3))),
        parameters in prop::collection::btree_map("(?s).{0,4}", "(?s).{0,4}", 0..3),
    ) -> Profile {
        let provider = |id: &String| NamedProvider { kind: "t".into(), plugin: id.as_str().into() };
        let selector = match &plugins[..] {
            [only] => Selector::Plugin(only.as_str().into()),
            many => Selector::Providers(many.iter().map(provider).collect()),
        };
        let attachment = AttachmentMode::ALL[usize::from(mount.is_none())];
        let (fs_type, flags) = mount.unwrap_or_default();
        let (capability, mount_options) = (Capability { access, attachment }, MountOptions { fs_type, flags });
        Profile { name: name.into(), selector, capability, mount_options, parameters }
    }
}

proptest! {
    #[test]
    fn what_is_shown_hides_its_flags_and_reads_back_the_same(profile in profile()) {
        let shown = json!(api::view::profile_set([&profile], Default::default())).to_string();
        prop_assert!(!shown.contains("hunter"));
        let read = parse_profiles(&Source::new("set", shown), |_| Some(&profile)).unwrap();
        prop_assert_eq!(read, ParsedProfiles { profiles: vec![profile], warnings: Vec::new() });
    }

    #[test]
    fn a_damaged_document_is_read_or_gets_a_located_error(
        text in select(&[MESOS, HCL][..]), at: prop::sample::Index, cut in 0..20_usize,
        patch in select(vec![Value::Null, json!([]), json!({}), json!(1), json!("é")]),
    ) {
        let at = at.index(text.len());
        let damaged = format!("{}{patch}{}", &text[..at], text.get(at + cut..).unwrap_or(""));
        if let Err(errors) = read(&damaged) {
            prop_assert!(errors.iter().all(|error| error.location.is_some()), "{errors}");
        }
    }
}
