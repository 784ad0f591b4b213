//! Mounting an image's layers as the container's root, in the stage.

use std::ffi::CString;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use linux::Context;
use rustix::fs::{StatVfsMountFlags, XattrFlags, removexattr, setxattr, statvfs};
use rustix::io::Errno;
use rustix::mount::MountFlags;

use super::stage::make_directory;
use crate::keep::failure::{Refusal, StartError};
use crate::{Root, Stage};

/// The options of a mount must fit one page, and give `,`, `:` and `\` a meaning. So they name each
/// directory by a short symlink in the working directory.
pub(super) fn mount(
    stage: &Stage,
    layers: &[PathBuf],
    upper: &Path,
    work: &Path,
) -> Result<(), StartError> {
    if layers.len() > Root::MAX_LAYERS {
        let (count, limit) = (layers.len(), Root::MAX_LAYERS);
        let reason = format!("the image has {count} layers, and at most {limit} can be mounted");
        return Err(Refusal { reason, is_nodes_fault: false }.into());
    }
    let (links, root) = (stage.bundle().join("layers"), stage.root());
    make_directory(&links.join("empty"))?;
    std::env::set_current_dir(&links).context("enter", &links)?;
    let lower = topmost_first(layers).enumerate().map(|(index, it)| link(it, index.to_string()));
    let lower = lower.collect::<linux::Result<Vec<_>>>()?;
    let lower = if lower.is_empty() { "empty".to_owned() } else { lower.join(":") };
    let names = (link(upper, "upper".to_owned())?, link(work, "work".to_owned())?);
    let options = format!("lowerdir={lower},upperdir={},workdir={},index=off", names.0, names.1);
    require_attributes(work).and_then(|()| mount_with(&root, &options)).map_err(|cause| {
        let reason = format!(
            "cannot mount the container's root with its writable layer in {}: {cause}",
            upper.display()
        );
        Refusal { reason, is_nodes_fault: true }.into()
    })
}

/// The kernel refuses a directory that comes twice. Only its upper place can show anything.
fn topmost_first(layers: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    let places = layers.iter().enumerate().rev();
    places.filter(|(index, layer)| !layers[index + 1..].contains(layer)).map(|(_, layer)| layer)
}

fn link(directory: &Path, name: String) -> linux::Result<String> {
    directory.metadata().context("find the layer", directory)?;
    symlink(directory, &name).context("link to", directory)?;
    Ok(name)
}

/// Without them the mount would succeed, and then fail to replace a directory of the image.
fn require_attributes(work: &Path) -> io::Result<()> {
    const PROBE: &str = "trusted.tentpeg";
    match setxattr(work, PROBE, b"", XattrFlags::empty()) {
        Err(Errno::OPNOTSUPP) => Err(unsuitable()),
        result => Ok(result.and_then(|()| removexattr(work, PROBE))?),
    }
}

fn mount_with(root: &Path, options: &str) -> io::Result<()> {
    let mount = |options: String| -> io::Result<_> {
        let options = CString::new(options)?;
        Ok(rustix::mount::mount("overlay", root, "overlay", MountFlags::empty(), &*options))
    };
    // The layer serves one attempt, so it needs no sync. Without this, which came with Linux 5.10,
    // the container's end would wait for a sync of all that is on the same disk.
    let mounted = match mount(format!("{options},volatile"))? {
        Err(Errno::INVAL) => mount(options.to_owned())?,
        mounted => mounted,
    };
    match mounted {
        Err(Errno::INVAL) => Err(unsuitable()),
        Err(Errno::NODEV) => Err(io::Error::other("the kernel has no overlay file system")),
        Err(errno) => Err(errno.into()),
        // So the kernel answers when it cannot write in the work directory.
        Ok(()) if statvfs(root)?.f_flag.contains(StatVfsMountFlags::RDONLY) => {
            Err(io::Error::other("its file system is full or read-only"))
        }
        Ok(()) => Ok(()),
    }
}

fn unsuitable() -> io::Error {
    io::Error::other("overlayfs cannot use that file system; put it on ext4, XFS or Btrfs")
}
