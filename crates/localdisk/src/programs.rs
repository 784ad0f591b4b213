//! The programs that make, check and grow file systems.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use linux::files::find_program;
use linux::{Context, LoopDevice};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::error::{Error, Result};
use crate::manifest::Layout;

/// Searched if there is no `PATH`, and beside each `bin` in one that leaves them out.
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
const MOST_OUTPUT_BYTES: u64 = 2000;

struct Program {
    name: &'static str,
    package: &'static str,
    /// The highest exit code that is still a success.
    worst_success: i32,
}

const MKFS_EXT4: Program = Program { name: "mkfs.ext4", package: "e2fsprogs", worst_success: 0 };
const E2FSCK: Program = Program { name: "e2fsck", package: "e2fsprogs", worst_success: 1 };
const RESIZE2FS: Program = Program { name: "resize2fs", package: "e2fsprogs", worst_success: 0 };
const MKFS_XFS: Program = Program { name: "mkfs.xfs", package: "xfsprogs", worst_success: 0 };
const CP: Program = Program { name: "cp", package: "coreutils", worst_success: 0 };

/// The programs that the plugin would not find, each with the package that has it.
pub fn missing_programs() -> Vec<(&'static str, &'static str)> {
    let all = [MKFS_EXT4, E2FSCK, RESIZE2FS, MKFS_XFS, CP].into_iter();
    all.filter(|program| program.find().is_err()).map(|it| (it.name, it.package)).collect()
}

/// `image` is the file at `path`, locked.
pub fn format(layout: Layout, path: &Path, image: &File) -> Result<()> {
    match layout {
        // Lazy zeroing would punch holes in the image after the first mount. Blocks and sectors of
        // 4 KiB suit direct I/O on any disk.
        Layout::Ext4 => {
            let eager = "nodiscard,lazy_itable_init=0,lazy_journal_init=0";
            MKFS_EXT4.run(&["-q", "-F", "-b", "4096", "-m", "0", "-E", eager], path, image.as_fd())
        }
        Layout::Xfs => MKFS_XFS.run(&["-q", "-K", "-s", "size=4096"], path, image.as_fd()),
        Layout::Raw | Layout::Directory => Ok(()),
    }
}

/// Repairs what is safe to in an ext4 file system that is not mounted, and fails if more is wrong.
pub fn check_ext4(device: &LoopDevice) -> Result<()> {
    E2FSCK.run(&["-f", "-p"], &device.path(), device.as_fd())
}

/// Grows an ext4 file system that has just been checked to the size of its device.
pub fn grow_ext4(device: &LoopDevice) -> Result<()> {
    RESIZE2FS.run::<&str>(&[], &device.path(), device.as_fd())
}

/// `lock` is the directory `to`, locked.
pub fn copy_directory(from: &Path, to: &Path, lock: &File) -> Result<()> {
    CP.run(&[OsStr::new("-a"), from.join(".").as_os_str()], to, lock.as_fd())
}

impl Program {
    /// It holds `held` open, so that a later plugin sees it at work. It is not in the plugin's
    /// process group and writes to no pipe, since to end with the plugin could damage a volume.
    fn run<S: AsRef<OsStr>>(&self, options: &[S], path: &Path, held: BorrowedFd<'_>) -> Result<()> {
        let program = self.find()?;
        let run = || {
            let mut output = File::from(memfd_create(self.name, MemfdFlags::CLOEXEC)?);
            let status = Command::new(&program)
                .args(options)
                .arg(path)
                .stdin(held.try_clone_to_owned()?)
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?)
                .process_group(0)
                .status()?;
            let mut bytes = Vec::new();
            output.rewind()?;
            output.take(MOST_OUTPUT_BYTES).read_to_end(&mut bytes)?;
            std::io::Result::Ok((status, bytes))
        };
        let (status, output) = run().context("run", &program)?;
        if status.code().is_some_and(|code| code <= self.worst_success) {
            return Ok(());
        }
        let output = format!("{} ({status})", String::from_utf8_lossy(&output).trim());
        Err(Error::Program { program: self.name, path: path.to_owned(), output })
    }

    fn find(&self) -> Result<PathBuf> {
        let search_path = env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
        let named: Vec<_> = env::split_paths(&search_path).filter(|it| it.is_absolute()).collect();
        let beside =
            named.iter().filter(|it| it.ends_with("bin")).map(|it| it.with_file_name("sbin"));
        find_program(self.name, named.iter().cloned().chain(beside))
            .ok_or(Error::NoProgram { program: self.name, package: self.package })
    }
}
