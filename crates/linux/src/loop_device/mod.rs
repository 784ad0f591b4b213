//! Loop devices, which show a file as a block device.

mod numbers;

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};
use rustix::io::Errno;

pub use self::numbers::LoopNumber;
use self::numbers::{CONTROL, FreeLoops};
use crate::files::names_in;
use crate::ioctl::{address_of, ioctl};
use crate::mount::MountTable;
use crate::{Context, Result};

const SYSFS: &str = "/sys/block";
/// Each lost race for a free device means that someone else has got one.
const ATTACH_TRIES: usize = 1000;

const LOOP_SET_FD: u32 = 0x4C00;
const LOOP_CLR_FD: u32 = 0x4C01;
const LOOP_SET_STATUS64: u32 = 0x4C04;
const LOOP_GET_STATUS64: u32 = 0x4C05;
const LOOP_SET_CAPACITY: u32 = 0x4C07;
const LOOP_SET_DIRECT_IO: u32 = 0x4C08;
const LOOP_CONFIGURE: u32 = 0x4C0A;

const AUTOCLEAR: u32 = 4;
const DIRECT_IO: u32 = 16;

const PAST_THE_END: u64 = 1 << 62;

/// `struct loop_info64`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Status {
    backing_identity: [u64; 3],
    offset: u64,
    size_limit: u64,
    number_and_cipher: [u32; 3],
    flags: u32,
    label: [u8; 64],
    cipher_settings: [u64; 14],
}

/// `struct loop_config`.
#[repr(C)]
struct Configuration {
    file: u32,
    block_size: u32,
    status: Status,
    reserved: [u64; 8],
}

const _: () = assert!(size_of::<Status>() == 232 && size_of::<Configuration>() == 304);

impl Status {
    const EMPTY: Self = Self {
        backing_identity: [0; 3],
        offset: 0,
        size_limit: 0,
        number_and_cipher: [0; 3],
        flags: 0,
        label: [0; 64],
        cipher_settings: [0; 14],
    };
}

/// An attached device. It stays attached at least as long as this is open.
#[derive(Debug)]
pub struct LoopDevice {
    file: File,
    number: LoopNumber,
}

impl LoopDevice {
    /// Fails unless this process could ask for a device. It asks for none.
    pub fn check_available() -> Result<()> {
        FreeLoops::new().map(drop)
    }

    /// Attaches a free device, which detaches itself once nothing has it open or mounted. Until then
    /// it shares `image`'s open file, and so holds its `flock`. It is read-only if `image` is, and
    /// uses direct I/O if it can. The first 63 bytes of `label` are kept with it.
    pub fn attach(image: &File, label: &str) -> Result<Self> {
        let mut status = Status { flags: AUTOCLEAR, ..Status::EMPTY };
        status.label[..63].iter_mut().zip(label.bytes()).for_each(|(place, byte)| *place = byte);
        let mut free = FreeLoops::new()?;
        for _ in 0..ATTACH_TRIES {
            let number = free.offer()?;
            let path = Path::new("/dev").join(number.name());
            let opened = File::options().read(true).write(true).open(&path).context("open", &path);
            let configured = opened.and_then(|writable| {
                configure(&writable, image, status).context("attach", &path)?;
                // A kernel may refuse to mount a device that is open for writing.
                File::open(&path).context("open", &path)
            });
            match configured {
                Err(error) if error.is(Errno::BUSY) || error.is(Errno::NXIO) => {}
                Err(error) if error.is(Errno::NOENT) && number.is_own() => {} // Just removed.
                configured => return Ok(Self { file: configured?, number }),
            }
        }
        Err(Errno::BUSY).context("get a loop device from", CONTROL)
    }

    /// The devices whose file has this name, in whichever directory, and even if it is deleted.
    /// No other device is opened, and no file system is asked anything.
    pub fn backed_by(file_name: &str) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for name in names_in(Path::new(SYSFS))? {
            let Some(number) = LoopNumber::of(&name) else { continue };
            if !is_backed_by(&name, file_name)? {
                continue;
            }
            let path = Path::new("/dev").join(&name);
            match File::open(&path).context("open", &path) {
                Err(error) if error.is(Errno::NXIO) => {}
                // Until it was open, it could have been removed, or given to another file.
                _ if !is_backed_by(&name, file_name)? => {}
                file => found.push(Self { file: file?, number }),
            }
        }
        Ok(found)
    }

    /// Whether the device at `path` is among [`Self::backed_by`], without opening it.
    pub fn is_backed_by(path: &Path, file_name: &str) -> Result<bool> {
        is_backed_by(&path.file_name().unwrap_or_default().to_string_lossy(), file_name)
    }

    pub fn path(&self) -> PathBuf {
        Path::new("/dev").join(self.number.name())
    }

    pub fn label(&self) -> Result<String> {
        let label = self.status()?.label;
        let text = label.split(|byte| *byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn uses_direct_io(&self) -> Result<bool> {
        Ok(self.status()?.flags & DIRECT_IO != 0)
    }

    /// Where its file system is mounted, or its node is bound, in the caller's mount namespace.
    pub fn mount_points(&self) -> Result<Vec<PathBuf>> {
        let node = self.file.metadata().context("look at", self.path())?;
        let table = MountTable::own()?;
        let [host, own] =
            [node.dev(), node.rdev()].map(|it| format!("{}:{}", major(it), minor(it)));
        let ours = table.mounts.iter().filter(|mount| {
            let binds_node = mount.device == host && mount.root.ends_with(self.number.name());
            (mount.device == own || binds_node)
                && mount.point != self.path()
                && table.is_visible(mount)
        });
        Ok(ours.map(|mount| mount.point.clone()).collect())
    }

    /// How many sectors it has written. Only a change in the number means anything.
    pub fn sectors_written(&self) -> Result<u64> {
        self.counter("stat", 6)
    }

    /// Keeps it attached with no user, until [`Self::detach`].
    pub fn keep(&self) -> Result<()> {
        let status = self.status()?;
        self.set_status(Status { flags: status.flags & !AUTOCLEAR, ..status })
    }

    /// Has it detach as soon as it has no user. Success is no proof that it has.
    pub fn detach(self) -> Result<LoopNumber> {
        // SAFETY: the request takes no argument.
        match unsafe { ioctl(&self.file, LOOP_CLR_FD, 0) } {
            Ok(_) | Err(Errno::NXIO) => Ok(self.number),
            Err(errno) => Err(errno).context("detach", self.path()),
        }
    }

    /// Makes it as large as its file is now.
    pub fn follow_size(&self) -> Result<()> {
        // SAFETY: the request takes no argument.
        unsafe { ioctl(&self.file, LOOP_SET_CAPACITY, 0) }.map(drop).context("resize", self.path())
    }

    /// Moves it past the end of its file, so that every later read and write fails. The kernel
    /// first writes what is dirty in the device's own cache.
    pub fn cut_off(&self) -> Result<()> {
        self.set_status(Status { offset: PAST_THE_END, ..self.status()? })
    }

    pub fn is_cut_off(&self) -> Result<bool> {
        Ok(self.status()?.offset == PAST_THE_END)
    }

    /// A discard punches a hole in the file. A device of the host's is refused, since the ban may
    /// never be lifted.
    pub fn forbid_discard(&self) -> Result<()> {
        const LIMIT: &str = "queue/discard_max_bytes";
        // A write stalls the device for some milliseconds.
        if self.counter(LIMIT, 0)? == 0 {
            return Ok(());
        } else if !self.number.is_own() {
            return Err(Errno::PERM).context("change the host's device", self.path());
        }
        let path = self.attribute(LIMIT);
        fs::write(&path, "0").context("write", &path)
    }

    fn counter(&self, attribute: &str, column: usize) -> Result<u64> {
        let path = self.attribute(attribute);
        let text = fs::read_to_string(&path).context("read", &path)?;
        let number = text.split_whitespace().nth(column).and_then(|field| field.parse().ok());
        number.ok_or(Errno::INVAL).context("parse", &path)
    }

    fn attribute(&self, name: &str) -> PathBuf {
        Path::new(SYSFS).join(self.number.name()).join(name)
    }

    fn status(&self) -> Result<Status> {
        let mut status = Status::EMPTY;
        // SAFETY: the request fills a `loop_info64`.
        unsafe { ioctl(&self.file, LOOP_GET_STATUS64, address_of(&mut status)) }
            .context("look at", self.path())?;
        Ok(status)
    }

    fn set_status(&self, mut status: Status) -> Result<()> {
        // SAFETY: the request reads a `loop_info64`.
        unsafe { ioctl(&self.file, LOOP_SET_STATUS64, address_of(&mut status)) }
            .map(drop)
            .context("configure", self.path())
    }
}

impl AsFd for LoopDevice {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn is_backed_by(device: &str, file_name: &str) -> Result<bool> {
    let path = Path::new(SYSFS).join(device).join("loop/backing_file");
    let text = match fs::read(&path).context("read", &path) {
        Err(error) if error.is(Errno::NOENT) || error.is(Errno::NODEV) => return Ok(false),
        text => text?,
    };
    let text = text.trim_ascii_end();
    let file = text.strip_suffix(b" (deleted)").unwrap_or(text);
    Ok(file.rsplit(|byte| *byte == b'/').next() == Some(file_name.as_bytes()))
}

fn configure(device: &File, image: &File, status: Status) -> Result<(), Errno> {
    let file = image.as_raw_fd().cast_unsigned();
    // The kernel drops the flag where the file cannot do direct I/O.
    let direct = Status { flags: status.flags | DIRECT_IO, ..status };
    let mut whole = Configuration { file, block_size: 0, status: direct, reserved: [0; 8] };
    // SAFETY: the request reads a `loop_config`.
    match unsafe { ioctl(device, LOOP_CONFIGURE, address_of(&mut whole)) } {
        Err(Errno::INVAL | Errno::NOTTY) => configure_in_steps(device, file, status),
        result => result.map(drop),
    }
}

/// For Linux before 5.8. A death between the first two steps leaves a device with no label.
fn configure_in_steps(device: &File, file: u32, mut status: Status) -> Result<(), Errno> {
    // SAFETY: the second request reads a `loop_info64`, and the others take a number or nothing.
    unsafe {
        ioctl(device, LOOP_SET_FD, file as usize)?;
        ioctl(device, LOOP_SET_STATUS64, address_of(&mut status)).inspect_err(|_| {
            let _ = ioctl(device, LOOP_CLR_FD, 0);
        })?;
        let _ = ioctl(device, LOOP_SET_DIRECT_IO, 1);
    }
    Ok(())
}
