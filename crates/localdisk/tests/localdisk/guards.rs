//! The guard of a shared volume's mount, with its plugin dead.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linux::{Lease, uptime};
use testkit::{pids_with, scratch, wait_for, wait_until};
use tonic::Code;
use volume::csi::wire::{Mode, NodeStageVolumeRequest};
use volume::guard::{GUARD_ARG, LEASE_KEY};

use crate::calls::{Answer, Used, capability, refused};
use crate::rig::*;

fn new_lease() -> PathBuf {
    let path = scratch().join("lease");
    Lease::create(&path, uptime() + Duration::from_secs(3600), Duration::ZERO).unwrap();
    path
}

fn end(lease: &Path) {
    assert!(Lease::open(lease).unwrap().unwrap().renew(uptime(), Duration::ZERO));
}

pub fn only_guard() -> u32 {
    wait_for("there is one guard", || <[u32; 1]>::try_from(pids_with(GUARD_ARG)).ok())[0]
}

fn await_no_guard() {
    wait_until("no guard is left", || pids_with(GUARD_ARG).is_empty());
}

impl Plugin {
    fn stage_under(&self, volume: &Used, lease: &Path) -> Answer {
        let _ = fs::create_dir(self.staging(volume));
        let request = NodeStageVolumeRequest {
            volume_id: volume.id.clone(),
            staging_target_path: self.staging(volume).display().to_string(),
            volume_capability: Some(volume.capability.clone()),
            volume_context: [(LEASE_KEY.to_owned(), lease.display().to_string())].into(),
            ..Default::default()
        };
        self.call(request).map(drop)
    }

    fn up_under(&self, volume: &Used, lease: &Path) -> PathBuf {
        self.attach_to(volume, &self.setup.node).unwrap();
        self.stage_under(volume, lease).unwrap();
        self.publish(volume, "main", false).unwrap()
    }
}

#[test]
fn dirty_pages_never_reach_a_volume_that_has_moved() {
    for (kind, flags, is_fenced) in
        [("ext4", "commit=3600", false), ("xfs", "", false), ("ext4", "", true)]
    {
        on_kernel(|| {
            let (one, two) = (Setup::shared("n1").start(), Setup::shared("n2").start());
            let (volume, lease) = (one.create("v", kind, 300 * MIB), new_lease());
            let old = one
                .up_under(&volume.by(capability(kind, Mode::SingleNodeWriter, &[flags])), &lease);
            write_synced(&old.join("old"), "synced");
            let mut dirty = File::create(old.join("stale")).unwrap();
            dirty.write_all(&[b'x'; 1 << 20]).unwrap();
            one.kill();
            only_guard();

            if is_fenced {
                two.detach_from(&volume, "n1").unwrap()
            } else {
                end(&lease)
            }
            await_no_guard();
            dirty.write_all(b"late").and_then(|()| dirty.sync_all()).unwrap_err();
            two.detach_from(&volume, "n1").unwrap();
            let new = two.up(&volume);
            assert_eq!(read(new.join("old")), "synced");
            write_synced(&new.join("new"), "synced");
            two.down(&volume);

            let image = || fs::read(file_of(&volume.id, "img")).unwrap();
            let before = image();
            drop(dirty);
            let one = one.restart();
            one.down(&volume);
            assert!(image() == before, "{kind} wrote to the image");
            assert_eq!(read(two.up(&volume).join("new")), "synced");
        });
    }
}

#[test]
fn a_guard_lives_from_stage_to_unstage_and_never_past_its_device() {
    on_kernel(|| {
        let plugin = Setup::shared("n1").start();
        let (volume, lease) = (plugin.create("v", "", 16 * MIB), new_lease());
        let target = plugin.up_under(&volume, &lease);
        let (guard, plugin) = (only_guard(), plugin.restart());
        plugin.stage_under(&volume, &lease).unwrap();
        assert_eq!(only_guard(), guard);
        fs::write(target.join("row"), "kept by a clean unmount").unwrap();
        plugin.down(&volume);
        await_no_guard();
        assert!(names_in(&plugin.home).iter().all(|name| !name.ends_with(".guard")));

        let target = plugin.up_under(&volume, &lease);
        assert_eq!(read(target.join("row")), "kept by a clean unmount");
        for place in [target, plugin.staging(&volume)] {
            linux::mount::unmount(&place).unwrap();
        }
        await_no_guard();
        plugin.down(&volume);
    });
}

#[test]
fn with_its_guard_killed_a_mount_keeps_the_volume_and_is_still_not_used_past_its_lease() {
    on_kernel(|| {
        let (one, two) = (Setup::shared("n1").start(), Setup::shared("n2").start());
        let (volume, lease) = (one.create("v", "", 16 * MIB), new_lease());
        let target = one.up_under(&volume, &lease);
        kill(only_guard());
        await_no_guard();
        end(&lease);
        refused(one.publish(&volume, "other", false), Code::FailedPrecondition, "not staged");
        fs::write(target.join("row"), "late").unwrap_err();
        two.detach_from(&volume, "n1").unwrap();
        two.attach_to(&volume, "n2").unwrap();
        refused(two.stage(&volume), Code::FailedPrecondition, "still held");

        one.down(&volume);
        refused(two.stage_under(&volume, &lease), Code::FailedPrecondition, "run out");
        two.stage(&volume).unwrap();
    });
}
