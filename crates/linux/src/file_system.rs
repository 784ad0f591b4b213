//! What can be asked of a mounted ext4 or XFS file system, through any directory on it.

use std::fs::File;
use std::path::Path;

use rustix::fs::{ext4_ioc_resize_fs, fstatvfs};
use rustix::ioctl::opcode;
use rustix::thread::{CapabilitySet, capabilities};

use crate::ioctl::{address_of, ioctl};
use crate::{Context, Result};

const FS_IOC_SHUTDOWN: u32 = opcode::read::<u32>(b'X', 125) as _;
const NO_LOG_FLUSH: u32 = 2;
const XFS_IOC_FSGEOMETRY: u32 = opcode::read::<XfsGeometry>(b'X', 126) as _;
const XFS_IOC_FSGROWFSDATA: u32 = opcode::write::<XfsGrowth>(b'X', 110) as _;

/// `struct xfs_fsop_geom`.
#[repr(C)]
#[derive(Default)]
struct XfsGeometry {
    block_bytes: u32,
    other_sizes: [u32; 6],
    inode_percentage: u32,
    data_blocks: u64,
    rest: [u64; 27],
}

/// `struct xfs_growfs_data`.
#[repr(C)]
struct XfsGrowth {
    data_blocks: u64,
    inode_percentage: u32,
}

const _: () = assert!(size_of::<XfsGeometry>() == 256);

/// Stops the file system as a power cut would: what it has not written is dropped, and all that
/// uses it gets errors. One that is already stopped is no error.
pub fn shut_down(path: &Path) -> Result<()> {
    let directory = match File::open(path).context("open", path) {
        // That is all that XFS says once it has stopped.
        Err(error) if error.is(rustix::io::Errno::IO) => return Ok(()),
        directory => directory?,
    };
    let mut how = NO_LOG_FLUSH;
    // SAFETY: the request reads a `u32`.
    unsafe { ioctl(directory, FS_IOC_SHUTDOWN, address_of(&mut how)) }
        .map(drop)
        .context("shut down the file system at", path)
}

/// Whether this process has the capability that [`grow_ext4`] needs.
pub fn may_grow_ext4() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_RESOURCE))
}

pub fn grow_ext4(path: &Path, bytes: u64) -> Result<()> {
    let directory = File::open(path).context("open", path)?;
    fstatvfs(&directory)
        .and_then(|facts| ext4_ioc_resize_fs(&directory, bytes / facts.f_frsize.max(1)))
        .context("grow the file system at", path)
}

pub fn grow_xfs(path: &Path, bytes: u64) -> Result<()> {
    let directory = File::open(path).context("open", path)?;
    let mut now = XfsGeometry::default();
    // SAFETY: the request fills an `xfs_fsop_geom`.
    unsafe { ioctl(&directory, XFS_IOC_FSGEOMETRY, address_of(&mut now)) }
        .context("measure the file system at", path)?;
    let data_blocks = bytes / u64::from(now.block_bytes.max(1));
    if data_blocks <= now.data_blocks {
        return Ok(());
    }
    let mut growth = XfsGrowth { data_blocks, inode_percentage: now.inode_percentage };
    // SAFETY: the request reads an `xfs_growfs_data`.
    unsafe { ioctl(&directory, XFS_IOC_FSGROWFSDATA, address_of(&mut growth)) }
        .map(drop)
        .context("grow the file system at", path)
}
