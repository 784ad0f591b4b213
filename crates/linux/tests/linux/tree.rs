use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use linux::{RemoveTreeError, remove_tree};
use rustix::fs::{Mode, OFlags, mkdirat, open, openat};
use rustix::mount::{UnmountFlags, mount_bind, unmount};
use testkit::{isolated, scratch};

#[test]
fn symlinks_are_removed_and_never_followed() {
    let home = tempfile::tempdir().unwrap();
    let [data, tree, link] = ["data", "tree", "link"].map(|name| home.path().join(name));
    fs::create_dir_all(tree.join("a/b")).unwrap();
    fs::create_dir(&data).unwrap();
    fs::write(data.join("rows"), "kept").unwrap();
    symlink(&data, tree.join("a/b/escape")).unwrap();
    symlink(&data, &link).unwrap();
    for path in [&tree, &link, &tree, &tree.join("a/b")] {
        remove_tree(path).unwrap();
        assert!(fs::symlink_metadata(path).is_err());
    }
    assert_eq!(fs::read_to_string(data.join("rows")).unwrap(), "kept");
}

#[test]
fn a_tree_deeper_than_any_path_is_removed() {
    let home = tempfile::tempdir().unwrap();
    let mut directory = open(home.path(), OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..3000 {
        mkdirat(&directory, "deep", Mode::RWXU).unwrap();
        directory = openat(&directory, "deep", OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    drop(directory);
    remove_tree(&home.path().join("deep")).unwrap();
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn directories_with_no_permissions_are_removed_without_root() {
    isolated(|| {
        chown(scratch(), Some(65_534), None).unwrap();
        crate::as_nobody(|| {
            let tree = scratch().join("tree");
            fs::create_dir_all(tree.join("a/b")).unwrap();
            fs::write(tree.join("a/b/file"), "").unwrap();
            for path in ["a/b/file", "a/b", "a", ""] {
                fs::set_permissions(tree.join(path), Permissions::from_mode(0o000)).unwrap();
            }
            remove_tree(&tree).unwrap();
            assert!(!tree.exists());
        });
    });
}

#[test]
fn a_bind_mount_of_the_same_file_system_stops_it_and_is_named() {
    isolated(|| {
        let [data, tree] = ["data", "tree"].map(|name| scratch().join(name));
        fs::create_dir(&data).unwrap();
        let rows = data.join("rows");
        fs::write(&rows, "kept").unwrap();
        for (source, point) in [(&data, "a/volume"), (&rows, "a/file"), (&data, "")] {
            fs::create_dir_all(tree.join("a/volume")).unwrap();
            fs::write(tree.join("a/file"), "").unwrap();
            let point = tree.join(point);
            mount_bind(source, &point).unwrap();
            let error = remove_tree(&tree).unwrap_err();
            assert!(matches!(&error, RemoveTreeError::Mount { path } if *path == point), "{error}");
            assert_eq!(fs::read_to_string(&rows).unwrap(), "kept");
            unmount(&point, UnmountFlags::empty()).unwrap();
            remove_tree(&tree).unwrap();
            assert!(!tree.exists());
        }
    });
}
