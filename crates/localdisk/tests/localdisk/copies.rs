//! Snapshots and clones, and the freeze that makes them consistent.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use linux::Freeze;
use rustix::io::Errno;
use rustix::mount::MountFlags;
use testkit::{scratch, wait_for_ok, wait_until};
use tonic::Code;
use volume::csi::wire::controller_client::ControllerClient;
use volume::csi::wire::{CapacityRange, CreateVolumeRequest, ListSnapshotsRequest};

use crate::calls::{Answer, copying, refused};
use crate::rig::*;

fn is_frozen(path: &Path) -> bool {
    Freeze::begin(path, Duration::from_secs(60)).is_err_and(|error| error.is(Errno::BUSY))
}

fn wait_for_thaw(path: &Path) {
    let file = path.join("proof");
    let writer = thread::spawn(|| fs::write(file, "thawed").unwrap());
    wait_until("a write goes through", || writer.is_finished());
}

/// Takes a snapshot of a mounted volume, and runs `disturb` while that is frozen.
fn disturbed(plugin: &Plugin, name: &str, disturb: impl FnOnce(&Path)) -> Answer<String> {
    let volume = plugin.create(name, "", 16 * MIB);
    let (target, pause) = (plugin.up(&volume), Pause::at("copying"));
    thread::scope(|scope| {
        let copying = scope.spawn(|| plugin.snapshot(&volume, name));
        pause.wait();
        disturb(&target);
        drop(pause);
        copying.join().unwrap()
    })
}

fn guard_of(plugin: &Plugin) -> u32 {
    testkit::processes().into_iter().find(|it| it.parent == plugin.process.id()).unwrap().pid
}

fn snapshots(plugin: &Plugin) -> Vec<bool> {
    let entries = plugin.call(ListSnapshotsRequest::default()).unwrap().entries;
    entries.into_iter().map(|entry| entry.snapshot.unwrap().ready_to_use).collect()
}

#[test]
fn a_copy_of_a_mounted_volume_has_even_what_was_not_synced() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        for kind in ["ext4", "xfs"] {
            let volume = plugin.create(kind, kind, 300 * MIB);
            let row = plugin.up(&volume).join("row");
            fs::write(&row, "first").unwrap();
            let snapshot = plugin.snapshot(&volume, kind).unwrap();
            fs::write(&row, "second").unwrap();
            assert_eq!(plugin.snapshot(&volume, kind).unwrap(), snapshot);
            let taken = |id| fs::metadata(file_of(id, "img")).unwrap().blocks() as i64 * 512;
            assert!(taken(&snapshot) < 100 * MIB, "holes are not copied");

            let clone = plugin.make(copying("clone", kind, 0, &volume.id)).unwrap();
            let restored = plugin.make(copying("restored", kind, 500 * MIB, &snapshot)).unwrap();
            assert!(taken(&clone.id) >= 300 * MIB && taken(&restored.id) >= 500 * MIB);
            for (copy, text, least) in [(&clone, "second", 200), (&restored, "first", 400)] {
                let target = plugin.up(copy);
                assert_eq!(read(target.join("row")), text);
                assert!(size_of(&target) > least * MIB);
                fs::write(target.join("row"), "other").unwrap();
                plugin.down(copy);
                plugin.delete(copy).unwrap();
            }
            assert_eq!(read(&row), "second");
            let capacity_range = Some(CapacityRange { required_bytes: 0, limit_bytes: 299 * MIB });
            let smaller =
                CreateVolumeRequest { capacity_range, ..copying("x", kind, 0, &snapshot) };
            refused(plugin.call(smaller), Code::OutOfRange, "at least");
        }
    });
}

#[test]
fn a_disk_that_can_share_blocks_does() {
    on_kernel(|| {
        let path = scratch().join(testkit::marker());
        let outer = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
        outer.set_len(400 << 20).unwrap();
        assert!(Command::new("mkfs.xfs").arg("-q").arg(&path).status().unwrap().success());
        let device = linux::LoopDevice::attach(&outer, "").unwrap();
        fs::create_dir(disk()).unwrap();
        rustix::mount::mount(device.path(), disk(), "xfs", MountFlags::empty(), c"").unwrap();

        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 64 * MIB);
        let text = "x".repeat(32 << 20);
        write_synced(&plugin.up(&volume).join("big"), &text);
        let available = || rustix::fs::statvfs(disk()).map(|it| it.f_bavail * it.f_frsize).unwrap();
        let before = available();
        let snapshot = plugin.snapshot(&volume, "s").unwrap();
        assert!(available() + (16 << 20) > before);
        let restored = plugin.make(copying("restored", "", 0, &snapshot)).unwrap();
        assert!(read(plugin.up(&restored).join("big")) == text);
    });
}

#[test]
fn a_block_volume_is_copied_only_when_it_is_not_in_use() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("raw", "block", MIB);
        fs::write(plugin.up(&volume), "sector").unwrap();
        refused(plugin.snapshot(&volume, "s"), Code::FailedPrecondition, "as a block device");
        assert_eq!(snapshots(&plugin), [false; 0]);
        plugin.down(&volume);
        let clone = plugin.make(copying("clone", "block", 0, &volume.id)).unwrap();
        assert!(fs::read(plugin.up(&clone)).unwrap().starts_with(b"sector"));
    });
}

#[test]
fn a_copy_during_which_another_thawed_is_discarded() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let answer = disturbed(&plugin, "thawed", |target| {
            assert!(is_frozen(target));
            linux::thaw_file_system(target).unwrap();
            linux::thaw_file_system(target).unwrap();
        });
        refused(answer, Code::FailedPrecondition, "thawed meanwhile");

        let mut second = None;
        let answer = disturbed(&plugin, "frozen again", |target| {
            linux::thaw_file_system(target).unwrap();
            fs::write(target.join("row"), "late").unwrap();
            second = Some(Freeze::begin(target, Duration::from_secs(600)).unwrap());
        });
        refused(answer, Code::FailedPrecondition, "thawed meanwhile");
        assert_eq!(snapshots(&plugin), [false; 0]);
    });
}

#[test]
fn a_freeze_ends_at_its_deadline() {
    on_kernel(|| {
        let plugin = Setup { freeze_milliseconds: 50, ..Setup::new() }.start();
        refused(disturbed(&plugin, "v", wait_for_thaw), Code::FailedPrecondition, "at most 50ms");
    });
}

#[test]
fn a_snapshot_is_listed_only_once_it_is_cut() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let mut meanwhile = Vec::new();
        disturbed(&plugin, "v", |_| meanwhile = snapshots(&plugin)).unwrap();
        assert_eq!((meanwhile, snapshots(&plugin)), (vec![], vec![true]));
    });
}

#[test]
fn a_freeze_fails_before_its_caller_gives_up() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let (target, pause) = (plugin.up(&volume), Pause::at("copying"));
        let snapshot = async {
            let address = format!("unix://{}", plugin.socket.display());
            let channel = tonic::transport::Endpoint::from_shared(address).unwrap().connect_lazy();
            let mut request = tonic::Request::new(volume.snapshotting("s"));
            request.set_timeout(Duration::from_secs(12));
            ControllerClient::new(channel).create_snapshot(request).await.map(drop)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || {
                pause.wait();
                wait_for_thaw(&target);
            });
            refused(runtime.block_on(snapshot), Code::FailedPrecondition, "frozen for at most");
        });
    });
}

#[test]
fn a_freeze_ends_when_its_call_is_cancelled() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let (target, pause) = (plugin.up(&volume), Pause::at("copying"));
        thread::scope(|scope| {
            let (hang_up, told) = tokio::sync::oneshot::channel::<()>();
            scope.spawn(|| plugin.call_until(volume.snapshotting("s"), async { drop(told.await) }));
            pause.wait();
            assert!(is_frozen(&target));
            drop(hang_up);
        });
        wait_for_thaw(&target);
        drop(pause);
        wait_until("the copy is discarded", || {
            names_in(&disk().join("volumes")).iter().all(|name| !name.starts_with("snap"))
        });
        wait_for_ok("another is taken", || plugin.snapshot(&volume, "s"));
    });
}

#[test]
fn a_freeze_ends_when_the_plugin_or_the_guard_is_killed() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let mut mounted = None;
        let answer = disturbed(&plugin, "guard", |target| {
            kill(guard_of(&plugin));
            mounted = Some(target.to_owned());
        });
        answer.unwrap();
        wait_for_thaw(&mounted.unwrap());

        let answer = disturbed(&plugin, "plugin", |target| {
            plugin.kill();
            wait_for_thaw(target);
        });
        answer.unwrap_err();
    });
}

#[test]
fn a_freeze_whose_plugin_and_guard_are_both_killed_ends_at_the_next_start() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let mut mounted = None;
        let answer = disturbed(&plugin, "v", |target| {
            kill(guard_of(&plugin));
            plugin.kill();
            mounted = Some(target.to_owned());
        });
        let target = mounted.unwrap();
        assert!(answer.is_err() && is_frozen(&target));
        let plugin = plugin.restart();
        wait_for_thaw(&target);
        assert_eq!(snapshots(&plugin), [false]);
    });
}
