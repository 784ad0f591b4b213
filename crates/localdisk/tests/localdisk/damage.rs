//! Crashes, lost files and absent disks.

use std::fs;
use std::thread;

use testkit::scratch;
use tonic::Code;
use volume::csi::wire::*;

use crate::calls::{Answer, Used, capability, copying, creation, refused};
use crate::rig::*;

/// Kills the plugin when `call` has come to `point`, and starts another.
fn crash<T: Send>(
    plugin: Plugin,
    point: &str,
    call: impl Fn(&Plugin) -> Answer<T> + Sync,
) -> Plugin {
    let pause = Pause::at(point);
    thread::scope(|scope| {
        let calling = scope.spawn(|| call(&plugin));
        pause.wait();
        plugin.kill();
        assert!(calling.join().unwrap().is_err());
    });
    plugin.restart()
}

fn is_abnormal(entry: &VolumeEntry) -> bool {
    entry.status.as_ref().unwrap().volume_condition.as_ref().unwrap().abnormal
}

#[test]
fn a_creation_that_is_cut_short_is_listed_and_can_be_repeated_or_deleted() {
    on_kernel(|| {
        let mut plugin = Setup::with("n1", &format!(",capacity={}", 100 * MIB)).start();
        let source = plugin.create("source", "", 20 * MIB);
        let (empty, copy) = (creation("v", "", 20 * MIB), copying("v", "", 20 * MIB, &source.id));
        let points =
            [("reserved", &empty), ("filled", &empty), ("ready", &empty), ("copying", &copy)];
        for ((point, request), is_repeated) in
            points.into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            plugin = crash(plugin, point, |plugin| plugin.call(request.clone()));
            let id_of = |entry: &VolumeEntry| entry.volume.clone().unwrap().volume_id;
            let left = plugin.list().into_iter().find(|entry| id_of(entry) != source.id).unwrap();
            assert_eq!(
                (is_abnormal(&left), plugin.free()),
                (point != "ready", 60 * MIB),
                "{point}"
            );
            let mut volume = Used { id: id_of(&left), ..source.clone() };
            if point != "ready" {
                refused(plugin.attach_to(&volume, "n1"), Code::FailedPrecondition, "not finished");
            }
            if is_repeated {
                volume = plugin.make(request.clone()).unwrap();
                assert_eq!(names_in(&plugin.up(&volume)), [""; 0]);
                plugin.down(&volume);
            }
            plugin.delete(&volume).unwrap();
            assert_eq!((names_in(&disk().join("volumes")).len(), plugin.free()), (2, 80 * MIB));
        }
    });
}

#[test]
fn a_stage_or_an_expansion_that_is_cut_short_is_finished_by_the_next_stage() {
    on_kernel(|| {
        let mut plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        plugin = crash(plugin, "expansion-reserved", |plugin| plugin.expand(&volume, 64 * MIB));
        for point in ["attached", "mounted"] {
            plugin.attach_to(&volume, "n1").unwrap();
            plugin = crash(plugin, point, |plugin| plugin.stage(&volume));
            let target = plugin.up(&volume);
            assert!(size_of(&target) > 48 * MIB && names_in(&target).is_empty(), "{point}");
            assert_eq!(loop_images().len(), 1);
            plugin.down(&volume);
        }
    });
}

#[test]
fn a_lost_or_damaged_manifest_is_an_error_that_loses_nothing() {
    on_kernel(|| {
        let plugin = Setup::with("n1", &format!(",capacity={}", 100 * MIB)).start();
        let volume = plugin.create("v", "", 20 * MIB);
        fs::write(plugin.up(&volume).join("row"), "kept").unwrap();
        let path = file_of(&volume.id, "json");
        let good = read(&path);
        let newer = good.replace("\"format\": 1", "\"format\": 2");
        for (text, words) in [(Some(""), "damaged"), (Some(&newer), "format 2"), (None, "missing")]
        {
            text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
            plugin.unpublish(&volume, "main").unwrap();
            plugin.unstage(&volume).unwrap();
            refused(plugin.call(creation("v", "", 20 * MIB)), Code::FailedPrecondition, words);
            refused(plugin.stage(&volume), Code::FailedPrecondition, words);
            refused(plugin.delete(&volume), Code::FailedPrecondition, words);
            assert!(is_abnormal(&plugin.list()[0]) && plugin.free() == 80 * MIB);
            fs::write(&path, &good).unwrap();
            assert_eq!(read(plugin.up(&volume).join("row")), "kept");
        }
    });
}

#[test]
fn an_image_that_shows_no_file_system_is_not_formatted_again() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let (image, blank) = (file_of(&volume.id, "img"), vec![0; 16 << 20]);
        fs::write(&image, &blank).unwrap();
        assert_eq!(plugin.create("v", "", 16 * MIB).id, volume.id);
        plugin.attach_to(&volume, "n1").unwrap();
        refused(plugin.stage(&volume), Code::Internal, "cannot mount");
        assert!(fs::read(&image).unwrap() == blank);

        fs::remove_file(&image).unwrap();
        refused(plugin.call(creation("v", "", 16 * MIB)), Code::FailedPrecondition, "is missing");
    });
}

#[test]
fn a_disk_that_is_away_is_unknown_and_not_empty() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let aside = scratch().join("aside");
        fs::rename(disk(), &aside).unwrap();
        fs::create_dir(disk()).unwrap();
        refused(plugin.delete(&volume), Code::FailedPrecondition, "disk.json is missing");
        refused(plugin.detach_from(&volume, "n1"), Code::FailedPrecondition, "is missing");
        refused(plugin.call(ListVolumesRequest::default()), Code::FailedPrecondition, "is missing");
        refused(plugin.call(creation("w", "", 1)), Code::ResourceExhausted, "is missing");
        assert_eq!((plugin.free(), names_in(&disk())), (0, vec![]));

        // A new process takes the empty directory for a new disk, which the volume is not on.
        let plugin = plugin.restart();
        refused(plugin.delete(&volume), Code::FailedPrecondition, "not mounted");
        refused(plugin.attach_to(&volume, "n1"), Code::NotFound, "not mounted");
        refused(plugin.detach_from(&volume, "n1"), Code::NotFound, "not mounted");
        fs::remove_dir_all(disk()).unwrap();
        fs::rename(&aside, disk()).unwrap();

        fs::rename(disk().join("disk.json"), &aside).unwrap();
        let plugin = plugin.restart();
        refused(plugin.call(creation("v", "", 1)), Code::ResourceExhausted, "is missing");
        fs::rename(&aside, disk().join("disk.json")).unwrap();
        plugin.delete(&volume).unwrap();
        assert!(plugin.list().is_empty());
    });
}

#[test]
fn a_disk_of_the_first_format_is_read() {
    on_kernel(|| {
        let id = "vol-1f2e3d4c-0123456789abcdef01234567-89abcdef";
        fs::create_dir_all(disk().join("volumes")).unwrap();
        fs::write(disk().join("disk.json"), r#"{"format": 1, "id": "1f2e3d4c"}"#).unwrap();
        fs::write(file_of(id, "json"), include_str!("manifest-v1.json")).unwrap();
        fs::write(file_of(id, "img"), "").unwrap();
        let plugin = Setup::new().start();
        let entry = plugin.list().remove(0);
        assert!(!is_abnormal(&entry));
        assert_eq!(entry.status.unwrap().published_node_ids, ["n1"]);
        assert_eq!(entry.volume.unwrap().capacity_bytes, 400 * MIB);
        let capability = capability("xfs", Mode::SingleNodeWriter, &[]);
        plugin.attach_to(&Used { id: id.to_owned(), capability }, "n1").unwrap();
        // By this part of its id a name finds its volume, so it is part of the format.
        assert_eq!(
            plugin.create("db", "block", 1).id[..37],
            *"vol-1f2e3d4c-36804f008234e37d96006f40"
        );
    });
}
