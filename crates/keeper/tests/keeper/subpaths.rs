//! Mounting a part of a volume.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use keeper::Launch;
use linux::Credentials;
use linux::process::{Bind, Subpath};

use crate::node::*;
use crate::volumes::{configured, directory, disk};

pub fn subpath(path: &str) -> Option<Subpath> {
    Some(Subpath { names: path.split('/').map(Into::into).collect(), is_made_if_missing: true })
}

#[test]
fn what_is_missing_is_made_for_the_user_or_else_for_its_parents_owner() {
    on_a_node(|node| {
        let volume = disk(node.home.join("volume"));
        chown(directory(volume.join("theirs")), Some(7), None).unwrap();
        fs::write(volume.join("conf"), "rows").unwrap();
        let part =
            |path, destination| Bind { subpath: subpath(path), ..configured(&volume, destination) };
        let binds = [
            part("a/b", "data"),
            part("conf", "conf"),
            Bind { read_only: true, ..part("theirs/new", "ro") },
        ];
        let launch = node.mounting(1, &binds, "cp conf data/copy && test ! -e data/theirs");
        let credentials = Some(Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] });
        node.succeeds(&Launch { credentials, ..launch });
        let owners =
            ["", "a", "a/b/copy", "theirs/new"].map(|it| volume.join(it).metadata().unwrap().uid());
        assert_eq!(owners, [0, NOBODY, NOBODY, 7]);
    });
}

#[test]
fn no_link_or_mount_in_the_volume_leads_anywhere() {
    on_a_node(|node| {
        let (volume, outside) =
            (disk(node.home.join("volume")), directory(node.home.join("outside")));
        symlink(&outside, volume.join("link")).unwrap();
        disk(volume.join("mount"));
        let absent = subpath("absent").map(|it| Subpath { is_made_if_missing: false, ..it });
        for (number, (subpath, words)) in (1..).zip([
            (subpath("link"), "a symlink is in the way"),
            (subpath("link/new"), "a symlink is in the way"),
            (subpath("mount/new"), "a mount is in the way"),
            (absent, "which is read-only"),
        ]) {
            let binds = [Bind { subpath, ..configured(&volume, "data") }];
            node.refuses(&node.mounting(number, &binds, "true"), words, false);
        }
        assert_eq!(outside.read_dir().unwrap().count(), 0);
    });
}
