//! The directories that an agent keeps data in, and those that its configuration promises to tasks.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, StatVfs, StatVfsMountFlags, access, statfs, statvfs};

use super::check::{Check, Verdict};
use super::sudo;
use crate::agent::Config;
use crate::cli::format::{bytes, shell_word};

/// With less than the first, writes are about to fail. With less than the second, an image may not fit.
const SPACE: (u64, u64) = (64 << 20, 1 << 30);
const INODES: (u64, u64) = (100, 10_000);

/// tmpfs and ramfs, as `statfs` names them.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

struct Directory {
    /// The key that moves it.
    key: String,
    path: PathBuf,
    /// Tasks' own programs are in it.
    runs_programs: bool,
    /// The agent makes it if it is missing.
    is_made: bool,
}

pub(super) fn checks(config: &Config) -> Vec<Check> {
    let judge = |it: Directory| {
        let subject = it.to_string();
        Check::new("disk", move || it.judge()).of(subject)
    };
    let mut checks = Vec::from_iter(directories(config).into_iter().map(judge));
    if let Some(node) = &config.node {
        let volumes = node.host_volumes.iter().map(|(name, volume)| {
            (format!("host_volume {name:?}"), PathBuf::from(&volume.path), "Make it")
        });
        let sockets = node.csi_plugins.iter().map(|(id, socket)| {
            (format!("csi_plugin {:?}", id.as_str()), socket.path.clone(), "Start the plugin")
        });
        checks.extend(volumes.chain(sockets).map(|(block, path, fix)| {
            let subject = path.display().to_string();
            Check::new("volumes", move || vec![presence(&block, &path, fix)]).of(subject)
        }));
    }
    checks
}

fn directories(config: &Config) -> Vec<Directory> {
    let Some(data_dir) = config.data_dir.clone() else { return Vec::new() };
    let new = |key, path| Directory { key, path, runs_programs: false, is_made: true };
    let runs_programs = config.node.is_some();
    let mut all = vec![Directory { runs_programs, ..new("data_dir".into(), data_dir.clone()) }];
    let Some(node) = &config.node else { return all };
    let key = |name: &str| format!("disk {name:?}");
    if !node.disks.contains_key(node::Disk::DEFAULT) {
        all.push(new(key(node::Disk::DEFAULT), node::probes::default_disk(&data_dir)));
    }
    for (name, disk) in &node.disks {
        all.push(Directory { is_made: !disk.is_shared, ..new(key(name), disk.path.clone()) });
    }
    all.extend(node.host_volumes_dir.clone().map(|path| new("host_volumes_dir".into(), path)));
    all
}

fn presence(block: &str, path: &Path, fix: &str) -> Verdict {
    match path.metadata() {
        Ok(_) => Verdict::ok(format!("{block} is at {}", path.display())),
        Err(error) if is_for_root(&error) => Verdict::skipped(format!("only root can see {block}")),
        Err(error) => Verdict::warning(
            format!("{block} is not at {}: {error}", path.display()),
            format!("{fix}, or correct the path in that block."),
        ),
    }
}

fn is_for_root(error: &std::io::Error) -> bool {
    !linux::is_root() && error.kind() == std::io::ErrorKind::PermissionDenied
}

pub(super) fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|it| it.exists()).unwrap_or(path)
}

impl std::fmt::Display for Directory {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.key, self.path.display())
    }
}

impl Directory {
    fn judge(&self) -> Vec<Verdict> {
        let existing = nearest_existing(&self.path);
        let elsewhere = format!("give {} another path", self.key);
        if !existing.is_dir() {
            let message = format!("{self}: {} is not a directory", existing.display());
            return vec![Verdict::failure(message, format!("Move that away, or {elsewhere}."))];
        }
        if existing != self.path && !self.is_made {
            let fix = format!("Mount the shared file system there, or {elsewhere}.");
            return vec![Verdict::failure(format!("{self} is missing"), fix)];
        }
        match statvfs(existing) {
            Ok(facts) => {
                let troubles = self.troubles(existing, &facts, &elsewhere).into_iter().flatten();
                Verdict::ok_unless(troubles, format!("{self} has {} free", bytes(free(&facts))))
            }
            Err(error) => {
                let fix = format!("Repair its file system, or {elsewhere}.");
                vec![Verdict::failure(format!("cannot measure {self}: {error}"), fix)]
            }
        }
    }

    fn troubles(&self, existing: &Path, facts: &StatVfs, elsewhere: &str) -> [Option<Verdict>; 5] {
        let mount = shell_word(mount_point(existing).to_string_lossy());
        let remount =
            |option| format!("Run `{}mount -o remount,{option} {mount}`, or {elsewhere}.", sudo());
        let scarce = |left: u64, (least, ample), amount: String, remedy: &str| {
            let verdict = if left < least { Verdict::failure } else { Verdict::warning };
            let fix = format!("{remedy} on {mount}, or {elsewhere}.");
            (left < ample).then(|| verdict(format!("{self} has only {amount} free"), fix))
        };
        let unwritable = match access(existing, Access::WRITE_OK) {
            _ if facts.f_flag.contains(StatVfsMountFlags::RDONLY) => {
                Some(Verdict::failure(format!("{self} is read-only"), remount("rw")))
            }
            Err(errno) if !is_for_root(&errno.into()) => Some(Verdict::failure(
                format!("cannot write in {self}: {errno}"),
                format!("Let root write there, or {elsewhere}."),
            )),
            _ => None,
        };
        let is_noexec = self.runs_programs && facts.f_flag.contains(StatVfsMountFlags::NOEXEC);
        let noexec =
            format!("{self} is mounted noexec, so no image's or artifact's program can run");
        let is_in_memory = statfs(existing).is_ok_and(|it| IN_MEMORY.contains(&(it.f_type as u32)));
        let in_memory = format!("{self} is in memory, so a reboot would erase it");
        let (space, inodes) = (free(facts), facts.f_favail);
        [
            unwritable,
            is_noexec.then(|| Verdict::failure(noexec, remount("exec"))),
            is_in_memory.then(|| {
                Verdict::failure(in_memory, format!("Mount a disk there, or {elsewhere}."))
            }),
            scarce(space, SPACE, bytes(space), "Make room"),
            // A file system that makes inodes as it goes counts none.
            scarce(inodes, INODES, format!("{inodes} inodes"), "Remove files")
                .filter(|_| facts.f_files > 0),
        ]
    }
}

fn free(facts: &StatVfs) -> u64 {
    facts.f_bavail.saturating_mul(facts.f_frsize)
}

fn mount_point(path: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_mount = |it: &&Path| linux::mount::is_mount_point(it).unwrap_or(false);
    path.ancestors().find(is_mount).unwrap_or(Path::new("/")).to_owned()
}
