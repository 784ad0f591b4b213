//! Reading an image with no mount.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use oci::bundle::root_files::{Error, Identity, RootFiles};

use crate::support::*;

#[test]
fn files_are_read_as_the_container_would_read_them() {
    testkit::isolated(|| {
        let layers = unpack_all(&[
            tar(&[
                file("etc/passwd", "old:x:1:1::/:"),
                file("etc/group", "staff:x:50:app"),
                file("etc/removed", "x"),
                file("emptied/old", "x"),
                file("replaced/old", "x"),
                directory("srv/data").owner(4).mode(0o2750),
                file("srv/data/lower", "x"),
            ]),
            tar(&[
                symlink("etc/passwd", "../../../store/current/passwd"),
                symlink("store/current", "/store/1"),
                file("store/1/passwd", "app:x:1000:1001::/home/app:/bin/sh"),
                file("etc/.wh.removed", ""),
                file("emptied/.wh..wh..opq", ""),
                file("replaced", ""),
                symlink("data", "srv/data/"),
                symlink("loop", "loop"),
                entry(tar::EntryType::Fifo, "fifo"),
                file("huge", "").record("GNU.sparse.size", "9000000"),
            ]),
            tar(&[directory("replaced"), file("srv/data/upper", "y")]),
        ]);
        let files = RootFiles::new(&layers);
        let read = |path: &str| files.read(path.as_ref());
        let root = mount_overlay(&layers);
        for path in [
            "etc/group",
            "etc/removed",
            "emptied/old",
            "replaced/old",
            "data/../data/lower",
            "huge/x",
        ] {
            assert_eq!(read(path).unwrap(), fs::read(root.join(path)).ok(), "{path}");
        }
        assert!(matches!(read("/fifo"), Err(Error::NotAFile(_))));
        assert!(matches!(read("/huge"), Err(Error::TooLarge(_))));
        assert!(!read("/loop").unwrap_err().may_pass());

        let app =
            Identity { uid: 1000, gid: 1001, groups: vec![1001, 50], home: "/home/app".into() };
        assert_eq!(files.user("app").unwrap(), app);
        assert_eq!(files.group("staff").unwrap(), 50);
        assert!(matches!(files.user("old"), Err(Error::NoSuchUser(_))));
        assert_eq!(RootFiles::new(&[]).user("").unwrap().groups, [0]);

        let volume = new_directory();
        assert!(!files.copy_directory("/etc/group".as_ref(), &volume).unwrap());
        assert!(files.copy_directory("/data".as_ref(), &volume).unwrap());
        assert_same(&listing(&volume), &listing(&root.join("srv/data")));
        assert_eq!(volume.metadata().map(|it| (it.uid(), it.mode())).unwrap(), (4, 0o42750));
    });
}

#[test]
fn a_copy_follows_no_symlink_that_a_task_left_in_the_volume() {
    testkit::isolated(|| {
        let layers = unpack_all(&[tar(&[file("one/planted/file", ""), file("two/planted", "x")])]);
        for (from, target) in [("one", ""), ("two", "file")] {
            let (volume, outside) = (new_directory(), new_directory());
            let target = Path::new("..").join(outside.file_name().unwrap()).join(target);
            std::os::unix::fs::symlink(target, volume.join("planted")).unwrap();
            RootFiles::new(&layers).copy_directory(from.as_ref(), &volume).unwrap_err();
            assert_eq!(listing(&outside), [].into());
        }
    });
}
