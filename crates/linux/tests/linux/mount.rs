use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use linux::mount::{bind, bind_read_only, detach, is_mount_point, make_shared, unmount};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use testkit::{isolated, mounts, scratch};

fn directory(name: &str) -> PathBuf {
    let path = scratch().join(name);
    fs::create_dir_all(&path).unwrap();
    path
}

fn tmpfs(name: &str) -> PathBuf {
    let path = directory(name);
    mount("tmpfs", &path, "tmpfs", MountFlags::empty(), None).unwrap();
    path
}

fn mounts_at(path: &Path) -> usize {
    mounts().iter().filter(|mount| mount.path == path).count()
}

#[test]
fn a_bind_of_a_directory_or_a_file_is_a_mount_point_and_a_link_to_it_is_not() {
    isolated(|| {
        let [file, onto_file, link] = ["file", "onto", "link"].map(|name| scratch().join(name));
        fs::write(&file, "rows").unwrap();
        fs::write(&onto_file, "").unwrap();
        for (source, target) in [(directory("a"), directory("b")), (file, onto_file)] {
            assert!(!is_mount_point(&target).unwrap());
            bind(&source, &target).unwrap();
            symlink(&target, &link).unwrap();
            unmount(&link).unwrap();
            assert!(is_mount_point(&target).unwrap());
            for other in [&link, &source, &target.join("absent/deeper")] {
                assert!(!is_mount_point(other).unwrap(), "{other:?}");
            }
            unmount(&target).unwrap();
            unmount(&target).unwrap();
            assert!(!is_mount_point(&target).unwrap());
            fs::remove_file(&link).unwrap();
        }
    });
}

#[test]
fn a_read_only_bind_covers_the_mounts_under_it_and_leaves_its_source_writable() {
    isolated(|| {
        let (source, _, target) = (tmpfs("a"), tmpfs("a/inner"), directory("b"));
        bind_read_only(&source, &target).unwrap();
        for file in ["file", "inner/file"] {
            fs::write(source.join(file), "rows").unwrap();
            let error = fs::write(target.join(file), "").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ReadOnlyFilesystem);
        }
    });
}

#[test]
fn a_mount_in_use_can_only_be_detached() {
    isolated(|| {
        let volume = tmpfs("volume");
        let _user = File::create(volume.join("file")).unwrap();
        assert!(unmount(&volume).unwrap_err().is(Errno::BUSY));
        detach(&volume).unwrap();
        assert!(!is_mount_point(&volume).unwrap());
    });
}

#[test]
fn a_fuse_mount_is_found_and_removed_when_its_server_is_silent_or_dead() {
    isolated(|| {
        let Ok(server) = File::options().read(true).write(true).open("/dev/fuse") else {
            return testkit::skip("needs /dev/fuse");
        };
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", server.as_raw_fd());
        let (options, point) = (std::ffi::CString::new(options).unwrap(), directory("fuse"));
        mount("silent", &point, "fuse", MountFlags::empty(), options.as_c_str()).unwrap();
        assert!(is_mount_point(&point).unwrap());
        drop(server);
        assert_eq!(fs::metadata(&point).unwrap_err().kind(), ErrorKind::NotConnected);
        assert!(is_mount_point(&point).unwrap());
        unmount(&point).unwrap();
        assert!(!is_mount_point(&point).unwrap());
    });
}

#[test]
fn sharing_a_directory_twice_makes_one_mount_whose_children_have_no_twins() {
    isolated(|| {
        let root = directory("root");
        make_shared(&root).unwrap();
        let volume = tmpfs("root/volume");
        make_shared(&root).unwrap();
        assert_eq!((mounts_at(&root), mounts_at(&volume)), (1, 1));

        let peer = directory("peer");
        bind(&root, &peer).unwrap();
        make_shared(&root).unwrap();
        tmpfs("root/later");
        assert!(is_mount_point(&peer.join("later")).unwrap());
    });
}
