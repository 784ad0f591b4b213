//! What a task with volumes sees, and what it holds.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use keeper::{Ending, Launch};
use linux::mount::{is_mount_point, make_shared, unmount};
use linux::process::{Bind, Mounts};
use model::Propagation;
use rustix::fs::inotify;

use crate::node::*;
use crate::requests::{ended, exec, read_all};

pub fn directory(path: PathBuf) -> PathBuf {
    fs::create_dir_all(&path).unwrap();
    path
}

pub fn disk(path: PathBuf) -> PathBuf {
    mount_small_disk(&directory(path.clone()));
    path
}

/// A bind at `destination` in the task's directory.
pub fn claimed(source: &Path, destination: &str) -> Bind {
    Bind {
        subpath: None,
        source: source.to_owned(),
        destination: Path::new("web").join(destination),
        read_only: false,
        propagation: Propagation::Private,
        is_claimed: true,
    }
}

pub fn configured(source: &Path, destination: &str) -> Bind {
    Bind { is_claimed: false, ..claimed(source, destination) }
}

impl Node {
    pub fn mount_root(&self) -> PathBuf {
        let root = directory(self.home.join("mounts"));
        if linux::is_root() {
            make_shared(&root).unwrap();
        }
        root
    }

    pub fn volume(&self, name: &str) -> PathBuf {
        disk(self.mount_root().join(name))
    }

    pub fn task_dir(&self) -> PathBuf {
        self.home.join("alloc/web")
    }

    pub fn mounting(&self, number: u32, binds: &[Bind], script: &str) -> Launch {
        let (base, home) = (self.home.join("alloc"), directory(self.task_dir()));
        let mounts = Mounts {
            has_own_proc: false,
            secrets: None,
            base,
            binds: binds.to_vec(),
            mount_root: self.mount_root(),
            is_plugin: false,
            resolver: None,
        };
        Launch { mounts: Some(mounts), cwd: home.clone(), home, ..self.script(number, script) }
    }

    #[track_caller]
    pub fn succeeds(&self, launch: &Launch) {
        assert_eq!(self.run(launch).ending, exited(0), "{}", self.log("stderr.0"));
    }

    #[track_caller]
    pub fn refuses(&self, launch: &Launch, words: &str, by_nodes_fault: bool) {
        let ending = self.run(launch).ending;
        let Ending::FailedToStart { reason, is_nodes_fault } = &ending else {
            panic!("{ending:?}")
        };
        assert!(reason.contains(words) && *is_nodes_fault == by_nodes_fault, "{ending:?}");
    }
}

/// Unmounts a volume, and returns whether that was the end of its file system.
pub fn is_freed_by_unmount(volume: &Path) -> bool {
    let events = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&events, volume, inotify::WatchFlags::DELETE_SELF).unwrap();
    unmount(volume).unwrap();
    // The kernel sends `IN_UNMOUNT` when the last mount in any namespace has gone.
    rustix::io::read(&events, &mut [0; 256]).is_ok()
}

#[test]
fn volumes_nest_in_any_order_and_only_the_task_and_its_execs_see_them() {
    on_each_layout(|node| {
        let (outer, inner) = (node.volume("outer"), node.volume("inner"));
        let binds = [claimed(&inner, "var/db/wal"), claimed(&outer, "var/db")];
        let script = "echo a >var/db/rows; echo b >var/db/wal/log; echo up; exec sleep 1000";
        let (_, connection) = node.start(&node.mounting(1, &binds, script));
        node.await_output("up");
        assert!(outer.join("rows").exists() && inner.join("log").exists());
        assert_eq!(node.task_dir().join("var/db").read_dir().unwrap().count(), 0);

        let pipes = exec(&connection, "cat var/db/rows var/db/wal/log");
        assert_eq!(event(&connection), ended(0, None));
        assert_eq!(read_all(pipes.stdout), "a\nb\n");
    });
}

#[test]
fn a_task_with_no_volume_stays_in_the_hosts_namespace() {
    on_a_node(|node| {
        let (pid, _connection) = node.start(&node.script(1, "exec sleep 1000"));
        let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/mnt")).unwrap();
        assert_eq!(namespace(&pid.to_string()), namespace("self"));
    });
}

#[test]
fn the_command_and_the_working_directory_may_be_in_a_volume() {
    on_a_node(|node| {
        let (volume, data) = (node.volume("v"), node.task_dir().join("data"));
        symlink("/bin/sh", volume.join("own")).unwrap();
        node.succeeds(&Launch {
            program: "data/own".into(),
            tried_first: vec![node.task_dir().join("local/data/own"), data.join("own")],
            cwd: data,
            ..node.mounting(1, &[claimed(&volume, "data")], "touch here")
        });
        assert!(volume.join("here").exists());
    });
}

#[test]
fn a_read_only_mount_covers_the_mounts_under_it() {
    on_a_node(|node| {
        let volume = node.volume("v");
        fs::write(disk(volume.join("sub")).join("rows"), "").unwrap();
        let binds = [Bind { read_only: true, ..claimed(&volume, "ro") }, claimed(&volume, "rw")];
        let script = "! touch ro/x && ! touch ro/sub/x && cat ro/sub/rows && touch rw/x rw/sub/x";
        node.succeeds(&node.mounting(1, &binds, script));
    });
}

#[test]
fn a_task_holds_no_volume_but_its_own_even_through_a_host_volume_above_them() {
    on_a_node(|node| {
        let (own, other) = (node.volume("own"), node.volume("other"));
        let binds = [claimed(&own, "data"), configured(&node.home, "host")];
        let (pid, _connection) = node.start(&node.mounting(1, &binds, "exec sleep 1000"));
        let table = fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap();
        assert!(!table.contains("/mounts/"), "{table}");
        assert!(is_freed_by_unmount(&other));
        assert!(!is_freed_by_unmount(&own));
    });
}

#[test]
fn later_mounts_cross_as_the_propagation_mode_says() {
    use Propagation::{Bidirectional, HostToTask, Private};
    on_a_node(|node| {
        let modes =
            [(Private, false, false), (HostToTask, true, false), (Bidirectional, true, true)];
        for (number, (propagation, inwards, outwards)) in (1..).zip(modes) {
            let volume = node.volume(&number.to_string());
            let binds = [Bind { propagation, ..claimed(&volume, "data") }];
            let (_, connection) = node.start(&node.mounting(number, &binds, "exec sleep 1000"));
            fs::write(disk(volume.join("hosts")).join("file"), "").unwrap();
            let script = "mkdir data/tasks; mount -t tmpfs x data/tasks || exit 9; ls data/hosts";
            let pipes = exec(&connection, script);
            assert_eq!(event(&connection), ended(0, None));
            assert_eq!(read_all(pipes.stdout) == "file\n", inwards, "{propagation:?}");
            assert_eq!(is_mount_point(&volume.join("tasks")).unwrap(), outwards, "{propagation:?}");
        }
    });
}

#[test]
fn a_plugin_with_a_volume_still_mounts_and_unmounts_for_the_host() {
    on_a_node(|node| {
        let (old, new) = (node.volume("old"), directory(node.mount_root().join("new")));
        let script = format!("umount {old:?} && mount -t tmpfs x {new:?} && touch data/state");
        let mut launch = node.mounting(1, &[claimed(&node.volume("own"), "data")], &script);
        launch.mounts.as_mut().unwrap().is_plugin = true;
        node.succeeds(&launch);
        assert!(!is_mount_point(&old).unwrap() && is_mount_point(&new).unwrap());
        assert!(!is_mount_point(&node.task_dir().join("data")).unwrap());
    });
}

#[test]
fn a_claim_that_is_not_mounted_is_the_nodes_fault_and_a_missing_host_path_is_not() {
    on_a_node(|node| {
        let (bare, absent) = (directory(node.mount_root().join("bare")), node.home.join("a/b"));
        let launch = |number, bind| node.mounting(number, &[bind], "touch data/rows");
        node.refuses(&launch(1, claimed(&bare, "data")), "no volume is mounted at", true);
        node.refuses(&launch(2, claimed(&absent, "data")), "no volume is mounted at", true);
        node.refuses(&launch(3, configured(&absent, "data")), "a/b: No such file", false);
        assert_eq!(bare.read_dir().unwrap().count(), 0);

        let homeless = launch(4, configured(&bare, "data"));
        fs::remove_dir(node.task_dir()).unwrap();
        node.refuses(&homeless, "cannot mount a volume at web/data", true);
    });
}

#[test]
fn a_planted_symlink_leads_neither_a_mount_nor_a_mkdir_elsewhere() {
    on_a_node(|node| {
        let (volume, elsewhere) = (node.volume("v"), directory(node.home.join("elsewhere")));
        symlink(&elsewhere, directory(node.task_dir()).join("link")).unwrap();
        symlink(&elsewhere, volume.join("link")).unwrap();
        for (number, path) in (1..).zip(["link", "link/a/b", "data/link", "data/link/a"]) {
            let binds = [claimed(&volume, "data"), claimed(&volume, path)];
            node.refuses(&node.mounting(number, &binds, "true"), "a symlink is in the way", false);
        }
        assert_eq!(elsewhere.read_dir().unwrap().count(), 0);
    });
}

#[test]
fn mounts_that_cannot_stand_together_are_refused() {
    on_a_node(|node| {
        let volume = node.volume("v");
        let at = |destination: &str| claimed(&volume, destination);
        let many = |count| (0..count).map(|n: usize| at(&format!("m{n}"))).collect::<Vec<_>>();
        let two_way = Bind { propagation: Propagation::Bidirectional, ..at("a") };
        let cases = [
            (vec![at("a"), at("b"), at("a")], "another volume is mounted there"),
            (vec![at("a/b"), at("a-b"), two_way], "inside a bidirectional mount"),
            (vec![at("../../a")], "leads out"),
            (many(Mounts::MAX_BINDS + 1), "at most 128"),
        ];
        for (number, (binds, words)) in (1..).zip(cases) {
            node.refuses(&node.mounting(number, &binds, "true"), words, false);
        }
        node.succeeds(&node.mounting(9, &many(Mounts::MAX_BINDS), "touch m127/x; ls m0/x"));
    });
}

#[test]
fn without_root_a_destination_is_a_symlink_that_no_removal_follows() {
    without_root(|node| {
        let volume = directory(node.mount_root().join("v"));
        for number in [1, 2] {
            node.succeeds(&node.mounting(number, &[claimed(&volume, "a/b")], "echo x >>a/b/rows"));
        }
        linux::remove_tree(&node.task_dir()).unwrap();
        assert_eq!(fs::read_to_string(volume.join("rows")).unwrap(), "x\nx\n");
        let absent = [claimed(&volume.join("absent"), "a")];
        node.refuses(&node.mounting(3, &absent, "true"), "cannot use the volume at", true);
    });
}
