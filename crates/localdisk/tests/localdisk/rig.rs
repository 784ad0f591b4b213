//! A plugin process, and what the tests see of the host.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use linux::LoopDevice;
use testkit::{scratch, wait_until};

pub const MIB: i64 = 1 << 20;
pub const NOBODY: u32 = 65534;

/// Runs a test in isolation, if the programs for both file systems are there.
pub fn on_kernel(body: impl FnOnce()) {
    if testkit::program("mkfs.ext4").is_some() && testkit::program("mkfs.xfs").is_some() {
        testkit::isolated(|| {
            let _sweeper = Sweeper;
            body();
        });
    }
}

/// Block volumes and frozen file systems would outlast the test's namespaces.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        for image in loop_images() {
            let name = image.file_name().unwrap().to_str().unwrap();
            for device in LoopDevice::backed_by(name).into_iter().flatten() {
                let places = device.mount_points().into_iter().flatten();
                places.filter(|it| it.is_dir()).for_each(|it| drop(linux::thaw_file_system(&it)));
                let _ = device.detach();
            }
        }
    }
}

/// The files of this test that are on loop devices.
pub fn loop_images() -> Vec<PathBuf> {
    let devices = fs::read_dir("/sys/block").unwrap().flatten();
    let files =
        devices.filter_map(|it| fs::read_to_string(it.path().join("loop/backing_file")).ok());
    files.map(|it| PathBuf::from(it.trim_end())).filter(|it| it.starts_with(scratch())).collect()
}

/// How a plugin is started.
#[derive(Clone)]
pub struct Setup {
    pub node: String,
    pub disks: Vec<String>,
    pub freeze_milliseconds: u64,
    pub user: Option<u32>,
    pub search_path: Option<PathBuf>,
}

impl Setup {
    /// Node `n1`, with the disk `default` at [`disk`].
    pub fn new() -> Self {
        Self::with("n1", "")
    }

    pub fn with(node: &str, disk_options: &str) -> Self {
        Self {
            node: node.to_owned(),
            disks: vec![format!("default={}{disk_options}", disk().display())],
            freeze_milliseconds: 600_000,
            user: None,
            search_path: None,
        }
    }

    pub fn shared(node: &str) -> Self {
        fs::create_dir_all(disk()).unwrap();
        Self::with(node, ",shared")
    }

    pub fn start(self) -> Plugin {
        let home = scratch().join(&self.node);
        fs::create_dir_all(&home).unwrap();
        fs::create_dir_all(pauses()).unwrap();
        let socket = home.join("csi.sock");
        // By a descriptor, since another user may not be able to reach the build directory.
        let program = File::open(env!("CARGO_BIN_EXE_test-plugin")).unwrap();
        let mut command = Command::new(linux::files::path_of(&program));
        command.arg(&socket).args([&self.node, &self.freeze_milliseconds.to_string()]);
        command.args(&self.disks).env("LOCALDISK_PAUSES", pauses());
        command.envs(self.search_path.iter().map(|path| ("PATH", path)));
        if let Some(user) = self.user {
            fs::create_dir_all(disk()).unwrap();
            for path in [&home, &disk()] {
                std::os::unix::fs::chown(path, Some(user), Some(user)).unwrap();
            }
            command.uid(user).gid(user);
        }
        let plugin = Plugin { process: command.spawn().unwrap(), home, socket, setup: self };
        wait_until("the plugin listens", || plugin.has_its_socket());
        plugin
    }
}

pub struct Plugin {
    pub process: Child,
    pub home: PathBuf,
    pub socket: PathBuf,
    pub setup: Setup,
}

impl Plugin {
    pub fn has_its_socket(&self) -> bool {
        let Ok(stream) = UnixStream::connect(&self.socket) else { return false };
        let listener = rustix::net::sockopt::socket_peercred(stream).unwrap().pid;
        listener == rustix::process::Pid::from_child(&self.process)
    }

    pub fn kill(&self) {
        kill(self.process.id());
    }

    pub fn restart(self) -> Self {
        let setup = self.setup.clone();
        drop(self);
        setup.start()
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn kill(pid: u32) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
}

pub fn disk() -> PathBuf {
    scratch().join("disk")
}

pub fn file_of(id: &str, extension: &str) -> PathBuf {
    disk().join(format!("volumes/{id}.{extension}"))
}

fn pauses() -> PathBuf {
    scratch().join("pauses")
}

/// Holds each call that comes to a point, until it is dropped.
pub struct Pause(PathBuf);

impl Pause {
    pub fn at(point: &str) -> Self {
        let path = pauses().join(point);
        let _ = fs::remove_file(path.with_extension("reached"));
        fs::write(&path, "").unwrap();
        Self(path)
    }

    pub fn wait(&self) {
        wait_until("a call is held", || self.0.with_extension("reached").exists());
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub fn write_synced(path: &Path, text: &str) {
    let mut file = File::create(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file.sync_all().unwrap();
    File::open(path.parent().unwrap()).unwrap().sync_all().unwrap();
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn names_in(directory: &Path) -> Vec<String> {
    let mut names = linux::files::names_in(directory).unwrap();
    names.sort();
    names
}

/// The size of the file system at `path`.
pub fn size_of(path: &Path) -> i64 {
    let facts = rustix::fs::statvfs(path).unwrap();
    (facts.f_blocks * facts.f_frsize).cast_signed()
}
