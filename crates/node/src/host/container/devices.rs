//! The host's devices that a container is given.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use keeper::DeviceRule;
use linux::Context;
use linux::files::{if_present, names_in};
use oci::bundle::{Device, DeviceKind};

use super::Error;
use super::draft::Draft;
use super::error::at;

/// A container has its own of these.
const OWN: [&str; 5] = ["/dev/console", "/dev/mqueue", "/dev/ptmx", "/dev/pts", "/dev/shm"];
/// How many levels of a directory are searched. `/dev/bus/usb/001/002` is four below `/dev`.
const MAX_DEPTH: usize = 4;

impl Draft {
    /// An entry of `devices`. A directory stands for the devices in it.
    pub(super) fn add_device(&mut self, asked: &model::Device) -> Result<(), Error> {
        asked.check().map_err(at("config.devices"))?;
        let on_host = PathBuf::from(&asked.host_path);
        let target = PathBuf::from(asked.container_path.as_ref().unwrap_or(&asked.host_path));
        let found = linux::apart(move || {
            let real = if_present(on_host.canonicalize().context("resolve", &on_host))?;
            real.map_or(Ok(Vec::new()), |real| search(&real, &target, MAX_DEPTH))
        })?;
        if found.is_empty() {
            let why = format!("this node has no device at {:?}", asked.host_path);
            return Err(Error::Unusable { field: "config.devices", why });
        }
        for device in found {
            self.allow_device(rule(&device, &asked.permissions));
            self.specification.linux.devices.retain(|other| other.path != device.path);
            self.specification.linux.devices.push(device);
        }
        Ok(())
    }

    /// All that the host has now.
    pub(super) fn add_every_device(&mut self) -> linux::Result<()> {
        self.device_rules = None;
        self.specification.linux.devices = search("/dev".as_ref(), "/dev".as_ref(), MAX_DEPTH)?;
        Ok(())
    }

    /// Lets it open a volume that is a block device, once that is bound.
    pub(super) fn allow_volume_device(
        &mut self,
        path: &Path,
        read_only: bool,
    ) -> linux::Result<()> {
        let path = path.to_owned();
        let found = linux::apart(move || search(&path, &path, 0))?;
        found.iter().for_each(|it| self.allow_device(rule(it, if read_only { "r" } else { "rw" })));
        Ok(())
    }
}

/// The devices at or under `path`, as they would be at `target`. It follows no symlink.
fn search(path: &Path, target: &Path, depth: usize) -> linux::Result<Vec<Device>> {
    let Some(file) = if_present(fs::symlink_metadata(path).context("inspect", path))? else {
        return Ok(Vec::new());
    };
    let mut found = Vec::from_iter(describe(&file, target));
    if file.is_dir() && depth > 0 {
        for name in names_in(path)? {
            let path = path.join(&name);
            if !OWN.iter().any(|own| path == Path::new(own)) {
                found.extend(search(&path, &target.join(name), depth - 1)?);
            }
        }
    }
    Ok(found)
}

fn describe(file: &Metadata, path: &Path) -> Option<Device> {
    let kind = match file.file_type() {
        kind if kind.is_block_device() => DeviceKind::Block,
        kind if kind.is_char_device() => DeviceKind::Char,
        _ => return None,
    };
    Some(Device {
        path: path.to_owned(),
        kind,
        major: rustix::fs::major(file.rdev()),
        minor: rustix::fs::minor(file.rdev()),
        file_mode: file.mode() & 0o777,
        uid: file.uid(),
        gid: file.gid(),
    })
}

/// `permissions` has some of `r`, `w` and `m`.
fn rule(device: &Device, permissions: &str) -> DeviceRule {
    DeviceRule {
        kind: match device.kind {
            DeviceKind::Block => keeper::DeviceKind::Block,
            DeviceKind::Char => keeper::DeviceKind::Char,
        },
        major: Some(device.major),
        minor: Some(device.minor),
        read: permissions.contains('r'),
        write: permissions.contains('w'),
        mknod: permissions.contains('m'),
    }
}
