//! Two nodes, each with its own plugin, on one disk.

use std::fs::{self, File};
use std::io::Write;
use std::thread;

use linux::LoopDevice;
use rustix::mount::MountFlags;
use testkit::scratch;
use tonic::Code;
use volume::csi::wire::{Mode, NodeGetInfoRequest};

use crate::calls::{capability, creation, refused};
use crate::guards::only_guard;
use crate::rig::*;

fn two_nodes() -> (Plugin, Plugin) {
    (Setup::shared("n1").start(), Setup::shared("n2").start())
}

#[test]
fn a_volume_moves_between_the_nodes_that_have_its_disk() {
    on_kernel(|| {
        let (one, two) = two_nodes();
        let made = one.call(creation("v", "", 16 * MIB)).unwrap().volume.unwrap();
        for plugin in [&one, &two] {
            let info = plugin.call(NodeGetInfoRequest {}).unwrap();
            let mut segments = info.accessible_topology.unwrap().segments;
            assert_eq!(segments.remove("tentpeg/node").as_ref(), Some(&plugin.setup.node));
            assert!(segments.len() == 1 && segments == made.accessible_topology[0].segments);
        }
        let volume = two.create("v", "", 16 * MIB);
        fs::write(one.up(&volume).join("row"), "moved").unwrap();
        let devices = LoopDevice::backed_by(&format!("{}.img", volume.id)).unwrap();
        assert!(devices.into_iter().next().unwrap().uses_direct_io().unwrap());

        refused(two.attach_to(&volume, "n2"), Code::FailedPrecondition, "node \"n1\"");
        refused(two.stage(&volume), Code::FailedPrecondition, "not attached");
        refused(two.snapshot(&volume, "s"), Code::FailedPrecondition, "node \"n1\"");
        two.unstage(&volume).unwrap();
        assert_eq!(loop_images().len(), 1, "another node's device is left alone");
        one.down(&volume);
        assert_eq!(read(two.up(&volume).join("row")), "moved");
    });
}

#[test]
fn two_plugins_never_promise_the_same_space() {
    on_kernel(|| {
        fs::create_dir(disk()).unwrap();
        let options = format!(",shared,capacity={}", 7 * MIB);
        let plugins = ["n1", "n2"].map(|node| Setup::with(node, &options).start());
        let made = thread::scope(|scope| {
            let create = |n: usize| {
                let plugin = &plugins[n % 2];
                scope.spawn(move || plugin.call(creation(&n.to_string(), "block", MIB)))
            };
            let calls: Vec<_> = (0..24).map(create).collect();
            calls.into_iter().filter_map(|call| call.join().unwrap().ok()).count()
        });
        assert_eq!((made, plugins[0].list().len(), plugins[1].free()), (7, 7, 0));
    });
}

/// Writes a file as the volume's next node would, where the file server has dropped the first's lock.
fn write_past_the_lock(id: &str, kind: &str, name: &str) {
    let image = File::options().read(true).write(true).open(file_of(id, "img")).unwrap();
    let (device, root) = (LoopDevice::attach(&image, "").unwrap(), scratch().join(kind));
    let options = if kind == "xfs" { c"nouuid" } else { c"" };
    fs::create_dir(&root).unwrap();
    rustix::mount::mount(device.path(), &root, kind, MountFlags::empty(), options).unwrap();
    write_synced(&root.join(name), "synced");
    linux::mount::unmount(&root).unwrap();
}

#[test]
fn a_fenced_mount_writes_nothing_over_its_successor_as_it_is_taken_down() {
    on_kernel(|| {
        let (one, two) = two_nodes();
        for (kind, flags) in [("ext4", "commit=3600"), ("xfs", "")] {
            let volume = one.create(kind, kind, 300 * MIB);
            let target = one.up(&volume.by(capability(kind, Mode::SingleNodeWriter, &[flags])));
            write_synced(&target.join("old"), "synced");
            // Without its guard, the mount learns of the fence only from the next call.
            kill(only_guard());
            two.detach_from(&volume, "n1").unwrap();
            two.attach_to(&volume, "n2").unwrap();
            refused(two.stage(&volume), Code::FailedPrecondition, "still held");

            // What ext4 has committed and left in the device's cache is written in any case.
            let devices = LoopDevice::backed_by(&format!("{}.img", volume.id)).unwrap();
            devices.into_iter().for_each(|device| rustix::fs::fsync(device).unwrap());
            fs::write(target.join("stale"), "not written yet").unwrap();
            write_past_the_lock(&volume.id, kind, "new");
            let image = || fs::read(file_of(&volume.id, "img")).unwrap();
            let before = image();
            one.unpublish(&volume, "main").unwrap();
            one.unstage(&volume).unwrap();
            assert!(image() == before, "{kind} wrote to the image");
            assert_eq!(names_in(&two.up(&volume)), ["new", "old"]);
            two.down(&volume);
        }
    });
}

#[test]
fn a_mount_from_before_a_fence_is_not_used_again_though_its_node_has_the_volume_back() {
    on_kernel(|| {
        let (one, two) = two_nodes();
        let volume = one.create("v", "", 16 * MIB);
        let mut file = File::create(one.up(&volume).join("row")).unwrap();
        two.detach_from(&volume, "n1").unwrap();
        two.attach_to(&volume, "n1").unwrap();
        refused(one.stage(&volume), Code::FailedPrecondition, "still held");
        file.write_all(b"late").unwrap_err();
        drop(file);
        one.unpublish(&volume, "main").unwrap();
        write_synced(&one.up(&volume).join("row"), "fresh");
    });
}

#[test]
fn a_fenced_block_device_takes_no_more_writes() {
    on_kernel(|| {
        let (one, two) = two_nodes();
        let volume = one.create("v", "block", MIB);
        let mut device = File::options().write(true).open(one.up(&volume)).unwrap();
        two.detach_from(&volume, "n1").unwrap();
        refused(one.stage(&volume), Code::FailedPrecondition, "still published");
        device.write_all(b"late").and_then(|()| device.sync_all()).unwrap_err();
        drop(device);
        one.down(&volume);
        assert!(fs::read(two.up(&volume)).unwrap().iter().all(|byte| *byte == 0));
    });
}

#[test]
fn readers_share_a_volume_even_after_its_writer_crashed() {
    on_kernel(|| {
        let (one, two) = two_nodes();
        for kind in ["ext4", "xfs"] {
            let written = one.create(kind, kind, 300 * MIB);
            let target = one.up(&written);
            write_synced(&target.join("row"), "in the journal");
            linux::file_system::shut_down(&target).unwrap();
            let shared = written.by(capability(kind, Mode::MultiNodeReaderOnly, &[]));
            refused(two.attach_to(&shared, "n2"), Code::FailedPrecondition, "node \"n1\"");
            one.down(&written);

            for target in [one.up(&shared), two.up(&shared)] {
                assert_eq!(read(target.join("row")), "in the journal");
                fs::write(target.join("row"), "").unwrap_err();
            }
            refused(one.attach_to(&written, "n3"), Code::FailedPrecondition, "attached");
            refused(one.publish(&written, "writer", false), Code::FailedPrecondition, "reading");
            one.snapshot(&shared, kind).unwrap();
            one.down(&shared);
            two.down(&shared);
            assert!(loop_images().is_empty());
        }
    });
}
