//! Making a volume usable by a task that is not root's.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::process::Command;

use keeper::Launch;
use linux::Credentials;
use linux::process::Bind;

use crate::node::*;
use crate::volumes::{claimed, configured, directory};

fn as_nobody(launch: Launch) -> Launch {
    Launch { credentials: Some(Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] }), ..launch }
}

fn owner(path: &Path) -> u32 {
    path.metadata().unwrap().uid()
}

#[test]
fn only_a_new_writable_claimed_volume_is_given_to_the_user() {
    on_a_node(|node| {
        let [new, used, others, read_only, hosts] =
            ["new", "used", "others", "ro", "hosts"].map(|name| node.volume(name));
        let lost_and_found = directory(new.join("lost+found"));
        fs::write(used.join(".rows"), "").unwrap();
        chown(&others, Some(7), None).unwrap();
        let binds = [
            claimed(&new, "var/new"),
            claimed(&used, "var/new/used"),
            claimed(&others, "others"),
            Bind { read_only: true, ..claimed(&read_only, "ro") },
            configured(&hosts, "hosts"),
        ];
        node.succeeds(&as_nobody(node.mounting(1, &binds, "touch var/beside var/new/rows")));
        let owners =
            [&new, &lost_and_found, &used, &others, &read_only, &hosts].map(|it| owner(it));
        assert_eq!(owners, [NOBODY, 0, 0, 7, 0, 0]);
    });
}

#[test]
fn a_block_device_is_usable_by_the_user_and_the_hosts_node_keeps_its_owner() {
    if ["mkfs.ext4", "mount"].into_iter().any(|name| testkit::program(name).is_none()) {
        return;
    }
    on_a_node(|node| {
        // The loop device of a mount goes away with the test's namespace.
        let script = "mkdir disk && mkfs.ext4 -q -L peg image 4M && mount -o loop,ro image disk";
        let made =
            Command::new("sh").args(["-c", script]).current_dir(&node.home).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let disk = testkit::mounts().into_iter().find(|it| it.path == node.home.join("disk"));
        let (device, target) = (disk.unwrap().source, node.mount_root().join("target"));
        fs::write(&target, "").unwrap();
        linux::mount::bind(Path::new(&device), &target).unwrap();

        let binds =
            [claimed(&target, "dev/rw"), Bind { read_only: true, ..claimed(&target, "ro") }];
        let script = "test -b dev/rw -a -w dev/rw && grep -q peg dev/rw && grep -q peg ro \
                      && ! chmod u+w ro && ! test -w ro";
        node.succeeds(&as_nobody(node.mounting(1, &binds, script)));
        node.succeeds(&node.mounting(2, &binds, "grep -q peg dev/rw"));
        assert_eq!(owner(Path::new(&device)), 0);
    });
}
