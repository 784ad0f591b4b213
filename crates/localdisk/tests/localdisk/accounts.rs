//! What a disk offers, what it refuses, and what it lists.

use std::fs;
use std::thread;

use rustix::mount::MountFlags;
use testkit::scratch;
use tonic::Code;
use volume::csi::wire::*;

use crate::calls::{capability, creation, refused};
use crate::rig::*;

fn on_disk(name: &str, request: CreateVolumeRequest) -> CreateVolumeRequest {
    CreateVolumeRequest { parameters: [("disk".into(), name.into())].into(), ..request }
}

#[test]
fn free_space_is_the_capacity_less_the_nominal_sizes() {
    on_kernel(|| {
        let plugin = Setup::with("n1", &format!(",capacity={}", 100 * MIB)).start();
        assert_eq!(plugin.free(), 100 * MIB);
        let volume = plugin.create("v", "", 30 * MIB);
        let snapshot_id = plugin.snapshot(&volume, "s").unwrap();
        assert_eq!(plugin.free(), 40 * MIB);
        refused(plugin.make(creation("w", "", 41 * MIB)), Code::ResourceExhausted, "bytes free");
        refused(plugin.expand(&volume, 71 * MIB), Code::ResourceExhausted, "bytes free");
        plugin.expand(&volume, 70 * MIB).unwrap();
        assert_eq!(plugin.free(), 0);
        refused(plugin.snapshot(&volume, "t"), Code::ResourceExhausted, "bytes free");
        plugin.call(DeleteSnapshotRequest { snapshot_id, ..Default::default() }).unwrap();
        plugin.delete(&volume).unwrap();
        assert_eq!(plugin.free(), 100 * MIB);
    });
}

#[test]
fn no_more_is_offered_than_the_file_system_has_or_has_promised() {
    on_kernel(|| {
        fs::create_dir(disk()).unwrap();
        rustix::mount::mount("tmpfs", disk(), "tmpfs", MountFlags::empty(), c"size=64m").unwrap();
        let plugin = Setup::with("n1", &format!(",capacity={}", 1000 * MIB)).start();
        let is_about = |mebibytes: i64| (plugin.free() - mebibytes * MIB).abs() < MIB;
        fs::write(disk().join("node-id"), vec![1; 10 << 20]).unwrap();
        assert!(is_about(54));
        let pause = Pause::at("reserved");
        let volume = thread::scope(|scope| {
            let creating = scope.spawn(|| plugin.create("v", "", 20 * MIB));
            pause.wait();
            assert!(is_about(34));
            drop(pause);
            creating.join().unwrap()
        });
        assert!(is_about(34));

        // Deleting is how a full disk is mended, so it needs no room.
        fs::write(disk().join("filler"), vec![1; 40 << 20]).unwrap_err();
        assert_eq!(plugin.free(), 0);
        plugin.delete(&volume).unwrap();
        assert!(is_about(20) && disk().join("node-id").exists());
    });
}

#[test]
fn a_bad_request_is_refused_by_name_and_leaves_nothing() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let good = || creation("v", "", 16 * MIB);
        let with = |key: &str| CreateVolumeRequest {
            parameters: [(key.into(), "x".into())].into(),
            ..good()
        };
        refused(plugin.call(with("dsik")), Code::InvalidArgument, "\"dsik\"");
        refused(plugin.call(with("disk")), Code::ResourceExhausted, "no disk \"x\"");
        let asked =
            GetCapacityRequest { parameters: with("disk").parameters, ..Default::default() };
        assert_eq!(plugin.call(asked).unwrap().available_capacity, 0);
        refused(plugin.call(creation("v", "ntfs", MIB)), Code::InvalidArgument, "\"ntfs\"");
        refused(plugin.call(creation("v", "", -1)), Code::InvalidArgument, "capacity");
        refused(plugin.call(creation("v", "", i64::MAX)), Code::ResourceExhausted, "bytes free");
        let capacity_range = Some(CapacityRange { required_bytes: MIB, limit_bytes: 20 * MIB });
        let tiny = CreateVolumeRequest { capacity_range, ..creation("v", "xfs", 0) };
        refused(plugin.call(tiny), Code::OutOfRange, "at least 314572800 bytes");
        for mode in [Mode::MultiNodeSingleWriter, Mode::MultiNodeMultiWriter] {
            let volume_capabilities = vec![capability("", mode, &[])];
            let request = CreateVolumeRequest { volume_capabilities, ..good() };
            refused(plugin.call(request), Code::InvalidArgument, "only one node");
        }
        let requisite = vec![Topology { segments: [("tentpeg/node".into(), "n2".into())].into() }];
        let elsewhere = Some(TopologyRequirement { requisite, preferred: vec![] });
        let request = CreateVolumeRequest { accessibility_requirements: elsewhere, ..good() };
        refused(plugin.call(request), Code::ResourceExhausted, "topology");
        assert_eq!(names_in(&disk().join("volumes")), [""; 0]);

        let volume = plugin.make(with("csi.storage.k8s.io/pvc/name")).unwrap();
        refused(plugin.attach_to(&volume, "n2"), Code::NotFound, "node \"n2\"");
        refused(plugin.stage(&volume), Code::FailedPrecondition, "not attached");
        let validate = |kind| {
            let volume_capabilities = vec![capability(kind, Mode::SingleNodeWriter, &[])];
            let volume_id = volume.id.clone();
            let request = ValidateVolumeCapabilitiesRequest {
                volume_id,
                volume_capabilities,
                ..Default::default()
            };
            plugin.call(request).unwrap()
        };
        assert!(validate("ext4").confirmed.is_some() && validate("xfs").confirmed.is_none());
    });
}

#[test]
fn a_name_is_only_text_and_means_one_volume() {
    on_kernel(|| {
        let mut setup = Setup::new();
        setup.disks.push(format!("other={}/with,comma", scratch().display()));
        let plugin = setup.start();
        let name = "../../a b\n$(c)";
        let made = plugin.call(creation(name, "", 1)).unwrap().volume.unwrap();
        assert_eq!(made.capacity_bytes, 16 * MIB);
        let first = plugin.create(name, "", 16 * MIB);
        assert_eq!(first.id, made.volume_id);
        refused(plugin.call(creation(name, "", 17 * MIB)), Code::AlreadyExists, "16777216 bytes");
        refused(plugin.call(creation(name, "xfs", 1)), Code::AlreadyExists, "ext4");
        let moved = || on_disk("other", creation(name, "", 1));
        refused(plugin.call(moved()), Code::AlreadyExists, "disk \"default\"");

        plugin.delete(&first).unwrap();
        let second = plugin.create(name, "", 1);
        plugin.delete(&first).unwrap();
        assert!(file_of(&second.id, "img").exists(), "a late delete misses the successor");
        plugin.delete(&second).unwrap();
        plugin.call(moved()).unwrap();
        assert_eq!(names_in(&scratch().join("with,comma/volumes")).len(), 2);
    });
}

#[test]
fn pages_hold_each_volume_once_even_if_others_go_meanwhile() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let mut made: Vec<_> = (0..5)
            .map(|n| plugin.call(creation(&n.to_string(), "block", 1)).unwrap().volume.unwrap())
            .collect();
        made.sort_by(|a, b| a.volume_id.cmp(&b.volume_id));
        assert_eq!(made[0].volume_context["disk"], "default");
        assert_eq!(made[0].accessible_topology[0].segments["tentpeg/node"], "n1");

        let (mut listed, mut starting_token) = (Vec::new(), String::new());
        for length in [2, 2, 1] {
            let page = plugin.call(ListVolumesRequest { max_entries: 2, starting_token }).unwrap();
            assert_eq!(page.entries.len(), length);
            listed.extend(page.entries.into_iter().flat_map(|entry| entry.volume));
            let volume_id = listed.last().unwrap().volume_id.clone();
            plugin.call(DeleteVolumeRequest { volume_id, ..Default::default() }).unwrap();
            starting_token = page.next_token;
        }
        assert_eq!((listed, starting_token), (made, String::new()));
    });
}
