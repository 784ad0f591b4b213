//! One volume on one node, from its creation to its deletion.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use rustix::fs::StatVfsMountFlags;
use testkit::wait_until;
use tonic::Code;
use volume::csi::wire::Mode;

use crate::calls::{capability, refused};
use crate::rig::*;

#[test]
fn a_volume_starts_empty_keeps_its_data_and_leaves_nothing() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        for (asked, made) in [("", "ext4"), ("xfs", "xfs")] {
            let volume = plugin.create("db", asked, 300 * MIB);
            let target = plugin.up(&volume);
            assert_eq!(plugin.up(&volume), target, "each call can be repeated");
            let mounts = testkit::mounts().into_iter().filter(|mount| mount.path == target);
            assert_eq!(mounts.map(|mount| mount.file_system).collect::<Vec<_>>(), [made]);
            assert_eq!(names_in(&target), [""; 0]);
            fs::write(target.join("row"), "kept").unwrap();
            plugin.down(&volume);
            plugin.down(&volume);
            assert!(!target.exists() && loop_images().is_empty());

            assert_eq!(plugin.create("db", asked, 300 * MIB).id, volume.id);
            assert_eq!(read(plugin.up(&volume).join("row")), "kept");
            plugin.down(&volume);
            plugin.delete(&volume).unwrap();
            plugin.delete(&volume).unwrap();
            assert_eq!(names_in(&disk().join("volumes")), [""; 0]);
        }
    });
}

#[test]
fn a_size_is_enforced_and_its_space_cannot_be_trimmed_away() {
    on_kernel(|| {
        let Some(fstrim) = testkit::program("fstrim") else { return };
        let plugin = Setup::new().start();
        let volume = plugin.create("small", "", 16 * MIB);
        let taken = || fs::metadata(file_of(&volume.id, "img")).unwrap().blocks() as i64 * 512;
        assert!(taken() >= 16 * MIB);
        let target = plugin.up(&volume);
        let is_trimmed = Command::new(fstrim).arg(&target).output().unwrap().status.success();
        assert!(!is_trimmed && taken() >= 16 * MIB);

        let before = plugin.stats(&volume).unwrap();
        let error = fs::write(target.join("big"), vec![1; 16 << 20]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        let after = plugin.stats(&volume).unwrap();
        assert_eq!(after[0].total, size_of(&target));
        assert!(after[0].used > before[0].used + 8 * MIB && after[0].available < MIB, "{after:?}");
        assert_eq!(after[1].used, before[1].used + 1);
    });
}

#[test]
fn each_target_has_its_own_flags() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let plain = plugin.create("v", "", 16 * MIB);
        let with = |flags| plain.by(capability("", Mode::SingleNodeMultiWriter, flags));
        plugin.attach_to(&plain, "n1").unwrap();
        refused(plugin.stage(&with(&["discard"])), Code::InvalidArgument, "discards");
        let error = plugin.stage(&with(&["password=hunter2"])).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && !error.message().contains("hunter2"));
        refused(plugin.publish(&plain, "early", false), Code::FailedPrecondition, "not staged");

        let strict = plugin.up(&with(&["noexec,noatime", "commit=17"]));
        let reader = plugin.publish(&plain, "reader", true).unwrap();
        let flags = |path: &Path| rustix::fs::statvfs(path).unwrap().f_flag;
        let both = StatVfsMountFlags::NOEXEC | StatVfsMountFlags::NOATIME;
        assert!(flags(&strict).contains(both) && !flags(&reader).intersects(both));
        let mount = testkit::mounts().into_iter().find(|mount| mount.path == strict).unwrap();
        assert!(mount.options.contains(&"commit=17".to_owned()));

        fs::write(strict.join("row"), "seen").unwrap();
        assert_eq!(read(reader.join("row")), "seen");
        let error = fs::write(reader.join("row"), "").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ReadOnlyFilesystem);
        refused(plugin.publish(&plain, "reader", false), Code::AlreadyExists, "read-only");
        let alone = plain.by(capability("", Mode::SingleNodeSingleWriter, &[]));
        refused(plugin.publish(&alone, "third", false), Code::FailedPrecondition, "published");
    });
}

#[test]
fn a_block_volume_outlives_the_plugin_and_its_readers_cannot_write() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("raw", "block", 4 * MIB);
        let writer = plugin.up(&volume);
        let reader = plugin.publish(&volume, "reader", true).unwrap();
        let plugin = plugin.restart();
        let open = |path| File::options().read(true).write(true).open(path);
        open(&writer).unwrap().write_all(b"sector").unwrap();
        assert!(open(&reader).and_then(|mut it| it.write_all(b"damage")).is_err());
        let mut seen = [0; 6];
        File::open(&reader).unwrap().read_exact(&mut seen).unwrap();
        assert_eq!(&seen, b"sector");

        let write_far = || open(&writer).unwrap().write_all_at(b"far", 5 << 20);
        assert!(write_far().is_err());
        assert!(plugin.expand(&volume, 8 * MIB).unwrap().node_expansion_required);
        assert_eq!(plugin.grow(&volume).unwrap(), 8 * MIB);
        write_far().unwrap();
        assert_eq!(plugin.stats(&volume).unwrap()[0].total, 8 * MIB);

        let user = open(&writer).unwrap();
        refused(plugin.unstage(&volume), Code::FailedPrecondition, "still published");
        plugin.unpublish(&volume, "reader").unwrap();
        linux::mount::detach(&writer).unwrap();
        refused(plugin.unstage(&volume), Code::FailedPrecondition, "still held");
        drop(user);
        plugin.down(&volume);
        assert!(loop_images().is_empty() && !writer.exists() && !reader.exists());
    });
}

#[test]
fn a_volume_is_not_released_while_another_namespace_holds_it() {
    on_kernel(|| {
        let Some(unshare) = testkit::program("unshare") else { return };
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        plugin.up(&volume);
        let mut task = Command::new(unshare).args(["--mount", "sleep", "1000"]).spawn().unwrap();
        let name = format!("/proc/{}/comm", task.id());
        wait_until("the task has its namespace", || read(&name) == "sleep\n");

        plugin.unpublish(&volume, "main").unwrap();
        refused(plugin.unstage(&volume), Code::FailedPrecondition, "still held");
        refused(plugin.delete(&volume), Code::FailedPrecondition, "attached to node \"n1\"");
        plugin.detach_from(&volume, "n1").unwrap();
        refused(plugin.delete(&volume), Code::FailedPrecondition, "still held");
        task.kill().unwrap();
        task.wait().unwrap();
        plugin.unstage(&volume).unwrap();
        plugin.delete(&volume).unwrap();
    });
}

#[test]
fn a_mount_works_with_no_plugin_and_the_next_one_finds_it() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let target = plugin.up(&volume);
        plugin.kill();
        write_synced(&target.join("row"), "alone");
        let plugin = plugin.restart();
        plugin.up(&volume);
        assert_eq!(loop_images().len(), 1);

        // A power cut, and then a boot: the manifest is as it was, and nothing is mounted.
        linux::file_system::shut_down(&target).unwrap();
        linux::mount::unmount(&target).unwrap();
        linux::mount::unmount(&plugin.staging(&volume)).unwrap();
        let plugin = plugin.restart();
        refused(plugin.publish(&volume, "main", false), Code::FailedPrecondition, "not staged");
        assert_eq!(read(plugin.up(&volume).join("row")), "alone");
    });
}

#[test]
fn xfs_grows_while_mounted_and_ext4_at_the_latest_at_its_next_mount() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        for kind in ["xfs", "ext4"] {
            let volume = plugin.create(kind, kind, 300 * MIB);
            let target = plugin.up(&volume);
            fs::write(target.join("row"), "kept").unwrap();
            assert_eq!(plugin.expand(&volume, 500 * MIB).unwrap().capacity_bytes, 500 * MIB);
            assert_eq!(plugin.expand(&volume, 400 * MIB).unwrap().capacity_bytes, 500 * MIB);
            if kind == "ext4" && !linux::file_system::may_grow_ext4() {
                refused(plugin.grow(&volume), Code::FailedPrecondition, "at its next mount");
                plugin.down(&volume);
                plugin.up(&volume);
            }
            assert_eq!(plugin.grow(&volume).unwrap(), 500 * MIB);
            assert!(size_of(&target) > 400 * MIB, "{kind} has {}", size_of(&target));
            assert_eq!(names_in(&target), ["row"]);
            assert_eq!(read(target.join("row")), "kept");
        }
    });
}

#[test]
fn ext4_that_cannot_be_grown_is_mounted_as_it_was_unless_it_may_be_half_grown() {
    on_kernel(|| {
        if linux::file_system::may_grow_ext4() {
            return testkit::skip("ext4 grows while mounted here");
        }
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        plugin.expand(&volume, 64 * MIB).unwrap();
        drop(plugin);
        let programs = testkit::scratch();
        let plugin = Setup { search_path: Some(programs.clone()), ..Setup::new() }.start();
        let install = |name: &str, script: &str| {
            fs::write(programs.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(programs.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        };
        install("resize2fs", "exit 1");
        for check in ["exit 4", "exit 0"] {
            install("e2fsck", check);
            assert!(size_of(&plugin.up(&volume)) < 16 * MIB);
            plugin.down(&volume);
        }

        install("resize2fs", &format!("echo 'exit 4' >> {}/e2fsck; exit 1", programs.display()));
        install("e2fsck", "");
        plugin.attach_to(&volume, "n1").unwrap();
        for _ in 0..2 {
            testkit::wait_for_ok("it is refused for its damage", || match plugin.stage(&volume) {
                Err(status) if status.message().contains("e2fsck") => Ok(()),
                other => Err(format!("{other:?}")),
            });
        }
        drop(plugin);
        let plugin = Setup::new().start();
        testkit::wait_for_ok("it is staged", || plugin.stage(&volume));
        assert!(size_of(&plugin.up(&volume)) > 32 * MIB);
    });
}

#[test]
fn a_mount_left_inside_a_target_holds_up_no_release_and_stays_for_the_other_targets() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        linux::mount::make_shared(&plugin.home).unwrap();
        let mut volume = plugin.create("v", "", 16 * MIB);
        volume.capability = capability("", Mode::SingleNodeMultiWriter, &[]);
        let inner = plugin.up(&volume).join("inner");
        let other = plugin.publish(&volume, "other", false).unwrap();
        fs::create_dir(&inner).unwrap();
        rustix::mount::mount("test", &inner, "tmpfs", rustix::mount::MountFlags::empty(), c"")
            .unwrap();
        fs::write(inner.join("row"), "kept").unwrap();

        plugin.unpublish(&volume, "main").unwrap();
        assert_eq!(read(other.join("inner/row")), "kept");
        plugin.unpublish(&volume, "other").unwrap();
        plugin.unstage(&volume).unwrap();
        assert!(loop_images().is_empty());
    });
}
