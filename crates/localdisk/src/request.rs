//! Reading the fields that several calls share.

use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::if_present;
use model::Properties;
use tonic::Code;
use volume::csi::wire::{AccessType, CapacityRange, Mode, VolumeCapability};

use crate::error::{Error, Result};
use crate::manifest::Layout;
use crate::mount_flags::MountOptions;

pub const DISK_PARAMETER: &str = "disk";
const DEFAULT_DISK: &str = "default";
/// Kubernetes adds these to the parameters of every plugin.
const IGNORED_PREFIX: &str = "csi.storage.k8s.io/";
const DEFAULT_BYTES: u64 = 1 << 30;
const BLOCK_BYTES: u64 = 4096;

/// A capability that this plugin has.
pub struct Access {
    pub mode: Mode,
    pub is_block: bool,
    /// `None` takes whichever the volume has.
    pub file_system: Option<Layout>,
    pub options: MountOptions,
}

impl Access {
    pub fn read(capability: Option<&VolumeCapability>) -> Result<Self> {
        let capability = capability.ok_or(Error::Missing("a capability"))?;
        let mode = match capability.mode() {
            Mode::Unknown => return Err(Error::Missing("an access mode")),
            Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter => {
                let problem = "is refused: a volume with a writer can be on only one node";
                return Err(Error::invalid("the access mode", problem));
            }
            mode => mode,
        };
        let mount = match capability.access_type.as_ref() {
            None => return Err(Error::Missing("an access type")),
            Some(AccessType::Block(_)) => None,
            Some(AccessType::Mount(mount)) => Some(mount),
        };
        let file_system = match mount.map_or("", |mount| &mount.fs_type) {
            "" => None,
            "ext4" => Some(Layout::Ext4),
            "xfs" => Some(Layout::Xfs),
            other => {
                return Err(Error::invalid("fs_type", format!("{other:?} is not ext4 or xfs")));
            }
        };
        let options = MountOptions::parse(mount.map_or(&[], |mount| &mount.mount_flags))?;
        Ok(Self { mode, is_block: mount.is_none(), file_system, options })
    }

    pub fn read_all(capabilities: &[VolumeCapability]) -> Result<Vec<Self>> {
        capabilities.iter().map(|capability| Self::read(Some(capability))).collect()
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.mode, Mode::SingleNodeReaderOnly | Mode::MultiNodeReaderOnly)
    }

    /// [`Self::check`], with the code that CSI prescribes for a stage or a publish.
    pub fn check_on_node(&self, layout: Layout) -> Result<()> {
        self.check(layout).map_err(|error| error.with_code(Code::FailedPrecondition))
    }

    /// [`Self::check`], for a call in which the capability is optional.
    pub fn check_if_given(capability: Option<&VolumeCapability>, layout: Layout) -> Result<()> {
        capability.map_or(Ok(()), |given| Self::read(Some(given))?.check(layout))
    }

    /// Whether a volume of this layout can be used so.
    pub fn check(&self, layout: Layout) -> Result<()> {
        match (layout, self.file_system) {
            (Layout::Directory, _) if self.is_block => {
                Err(Error::invalid("block mode", "needs a plugin that runs as root"))
            }
            (Layout::Raw, _) if !self.is_block => {
                Err(Error::invalid("the volume", "is a block volume, with no file system"))
            }
            (Layout::Ext4 | Layout::Xfs, Some(asked)) if asked != layout => {
                let problem = format!("is {}, but the volume has {}", asked.name(), layout.name());
                Err(Error::invalid("fs_type", problem))
            }
            _ => Ok(()),
        }
    }
}

/// The layout of a new, empty volume that has all these uses.
pub fn layout_for(uses: &[Access], has_images: bool) -> Result<Layout> {
    let layout = match uses.iter().find_map(|access| access.file_system) {
        _ if !has_images => Layout::Directory,
        Some(asked) => asked,
        None if !uses.is_empty() && uses.iter().all(|access| access.is_block) => Layout::Raw,
        None => Layout::Ext4,
    };
    uses.iter().try_for_each(|access| access.check(layout)).map(|()| layout)
}

#[derive(Debug, Clone, Copy)]
pub struct SizeRange {
    pub required: u64,
    limit: u64,
}

impl SizeRange {
    pub fn read(range: Option<&CapacityRange>) -> Result<Self> {
        let (required, limit) = range.map_or((0, 0), |it| (it.required_bytes, it.limit_bytes));
        let limit = if limit == 0 { i64::MAX } else { limit };
        match (u64::try_from(required), u64::try_from(limit)) {
            (Ok(required), Ok(limit)) if required <= limit => Ok(Self { required, limit }),
            _ => {
                Err(Error::invalid("the capacity", format!("from {required} to {limit} is empty")))
            }
        }
    }

    pub fn contains(self, bytes: u64) -> bool {
        (self.required..=self.limit).contains(&bytes)
    }

    pub fn for_empty(self, layout: Layout) -> Result<u64> {
        let required = if self.required == 0 { DEFAULT_BYTES } else { self.required };
        Self { required, ..self }.at_least(layout.least_bytes())
    }

    /// The smallest size in the range that holds `least`, in whole blocks if the limit allows.
    pub fn at_least(self, least: u64) -> Result<u64> {
        match self.limit {
            limit if limit < least => Err(Error::BadSize(format!(
                "the volume needs at least {least} bytes, and the limit is {limit}"
            ))),
            _ if self.required <= least => Ok(least),
            limit => Ok(self.required.next_multiple_of(BLOCK_BYTES).min(limit)),
        }
    }
}

/// The name of the disk that a volume's parameters choose.
pub fn disk_name(parameters: &Properties) -> Result<&str> {
    refuse_unknown(parameters, &[DISK_PARAMETER])?;
    Ok(parameters.get(DISK_PARAMETER).map_or(DEFAULT_DISK, String::as_str))
}

pub fn refuse_unknown(parameters: &Properties, known: &[&str]) -> Result<()> {
    let is_known = |key: &str| known.contains(&key) || key.starts_with(IGNORED_PREFIX);
    match parameters.keys().find(|key| !is_known(key)) {
        Some(key) => Err(Error::invalid("the parameter", format!("{key:?} is not known"))),
        None => Ok(()),
    }
}

pub fn required<'a>(field: &'static str, text: &'a str) -> Result<&'a str> {
    if text.is_empty() { Err(Error::Missing(field)) } else { Ok(text) }
}

/// A path as the mount table would spell it. What is at the path itself is not looked at.
pub fn place(field: &'static str, text: &str) -> Result<PathBuf> {
    let path = Path::new(required(field, text)?);
    let parts = path.parent().zip(path.file_name()).filter(|_| path.is_absolute());
    let (parent, name) =
        parts.ok_or_else(|| Error::invalid(field, format!("{text:?} is not an absolute path")))?;
    let found = if_present(parent.canonicalize().context("find", parent))?;
    Ok(found.as_deref().unwrap_or(parent).join(name))
}

/// Sizes are at most what was asked for in an `i64`, or what a disk has.
pub fn signed(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}
