//! Builds what a guest boots from: an initramfs with busybox and our binaries, and an empty disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use testkit::{program, scratch};

use crate::harness::{BINARY, Program};

const KERNEL_VARIABLE: &str = "TENTPEG_TEST_KERNEL";
/// The file is sparse. A node offers its free space, and a job asks for some.
const DISK_BYTES: u64 = 2 << 30;

const ACCOUNTS: [(&str, &str); 2] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
    ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
];

/// A virtual machine that is off. Its disk lasts from one boot to the next.
pub struct Machine {
    pub(super) qemu: PathBuf,
    pub(super) kernel: PathBuf,
    cpio: PathBuf,
    strip: PathBuf,
    pub(super) root: PathBuf,
    /// Its disk is its root, and it has no initramfs.
    pub(super) has_systemd: bool,
}

impl Machine {
    /// Without a kernel or one of the programs, the test is reported as skipped.
    pub fn new() -> Option<Self> {
        let machine = Self::bare()?;
        Program::new(program("mkfs.ext4")?).run(&["-q", "disk"]).succeeds();
        // This test binary looks for it by its path on the host.
        machine.add_program(Path::new(BINARY), BINARY);
        symlink(BINARY, machine.place("bin/tentpeg")).unwrap();
        machine.add_file("init", include_str!("init.sh"));
        fs::set_permissions(machine.place("init"), Permissions::from_mode(0o755)).unwrap();
        Some(machine)
    }

    /// With busybox, a blank disk, and no first process.
    pub(super) fn bare() -> Option<Self> {
        let Some(kernel) = std::env::var_os(KERNEL_VARIABLE) else {
            testkit::skip(&format!("needs a Linux kernel's image in {KERNEL_VARIABLE}"));
            return None;
        };
        let machine = Self {
            qemu: program("qemu-system-x86_64")?,
            kernel: fs::canonicalize(kernel).unwrap(),
            cpio: program("cpio")?,
            strip: program("strip")?,
            root: scratch().join("initramfs"),
            has_systemd: false,
        };
        File::create(scratch().join("disk")).unwrap().set_len(DISK_BYTES).unwrap();
        machine.add_program(&program("busybox")?, "bin/busybox");
        symlink("../bin", machine.place("usr/bin")).unwrap();
        ACCOUNTS.iter().for_each(|(path, text)| machine.add_file(path, text));
        Some(machine)
    }

    pub fn add_file(&self, path: &str, text: &str) {
        fs::write(self.place(path), text).unwrap();
    }

    /// Copies a directory, with its owners and modes.
    pub fn add_tree(&self, tree: &Path, path: &str) {
        let place = self.place(path);
        Program::new("cp").run(&["-a", tree.to_str().unwrap(), place.to_str().unwrap()]).succeeds();
    }

    /// Adds what the `local` plugin needs for its images. Without it, the test is reported as skipped.
    pub fn add_loop_devices(&self) -> Option<()> {
        self.add_module("loop.ko")?;
        self.add_program(&program("mkfs.ext4")?, "bin/mkfs.ext4");
        Some(())
    }

    /// Adds what containers need, but for a bridge. Without it, the test is reported as skipped.
    pub fn add_runtime(&self) -> Option<()> {
        self.add_module("overlay.ko")?;
        self.add_program(&program("runc")?, "bin/runc");
        Some(())
    }

    fn add_module(&self, name: &str) -> Option<()> {
        let copied = fs::copy(self.kernel.with_file_name(name), self.place(name));
        if copied.is_err() {
            testkit::skip(&format!("needs {name} beside the kernel in {KERNEL_VARIABLE}"));
        }
        copied.ok().map(drop)
    }

    /// Adds it with its libraries, and without its symbols, which an emulator is slow to load.
    pub fn add_program(&self, program: &Path, path: &str) {
        let paths = [&self.place(path), program].map(|path| path.to_str().unwrap().to_owned());
        Program::new(&self.strip).run(&["-o", &paths[0], &paths[1]]).succeeds();
        self.add_libraries_of(program);
    }

    pub fn add_libraries_of(&self, program: &Path) {
        let libraries = Program::new("ldd").run(&[program.to_str().unwrap()]).stdout;
        for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
            fs::copy(library, self.place(library)).unwrap();
        }
    }

    /// Where a path of the guest's is on the host. Its directory is made.
    pub(super) fn place(&self, path: &str) -> PathBuf {
        let place = self.root.join(path.trim_start_matches('/'));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }

    /// Returns the path of the archive.
    pub(super) fn pack(&self) -> PathBuf {
        let archive = self.root.with_extension("cpio");
        let script = r#"cd "$1" && find . | "$2" --create --format=newc --quiet >"$3""#;
        let paths = [&self.root, &self.cpio, &archive].map(|path| path.to_str().unwrap());
        Program::new("/bin/sh").run(&[&["-c", script, "sh"], &paths[..]].concat()).succeeds();
        archive
    }
}
