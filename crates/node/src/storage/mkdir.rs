//! The `mkdir` plugin, whose volumes are directories of this node. A volume's id is its path.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use linux::files::if_present;
use linux::{Context, RemoveTreeError};
use model::controller::{Answer, Call, Code, Fault, Shape};
use model::{AttachmentMode, Backing, Feature, NodeId, PluginFacts, PluginId, Topology};
use rustix::io::Errno;

use super::{Error, PRIVATE};
use crate::files::{make_directory, sync_directory};
use crate::layout::digest;

const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Clone)]
pub(super) struct Mkdir {
    pub directory: PathBuf,
    pub node: NodeId,
}

/// A new directory's parameters.
#[derive(Debug, PartialEq)]
struct Ownership {
    mode: u32,
    uid: Option<u32>,
    gid: Option<u32>,
}

impl Mkdir {
    pub fn facts(&self) -> PluginFacts {
        use Feature::{Controller, CreateDelete, SingleNodeMultiWriter};
        PluginFacts {
            provider: PluginId::MKDIR.to_owned(),
            version: model::VERSION.to_owned(),
            features: [Controller, CreateDelete, SingleNodeMultiWriter, Feature::Topology].into(),
            node_id: self.node.to_string(),
            max_volumes: 0,
            topology: Topology::of_node(self.node),
        }
    }

    /// It may hang, with the file system that it works on.
    pub fn call(&self, call: &Call) -> Result<Answer, Fault> {
        let (plugin, call) = (self.clone(), call.clone());
        linux::apart(move || plugin.answer(&call)).map_err(|error| match error {
            Error::Fault(fault) => fault,
            Error::System(error) if error.is(Errno::PERM) || error.is(Errno::ACCESS) => {
                Fault::new(Code::Denied, error)
            }
            error => Fault::new(Code::Internal, error),
        })
    }

    fn answer(&self, call: &Call) -> Result<Answer, Error> {
        match call {
            Call::Create { content: Some(_), .. } => {
                Err(invalid("a host volume cannot be made from a snapshot or another volume"))
            }
            Call::Create { name, shape, .. } => self.create(name, shape).map(Answer::Volume),
            Call::Validate { volume, shape, .. } => {
                validate(volume.as_ref(), shape).map(|()| Answer::Done)
            }
            Call::Delete { volume, .. } => self.delete(volume.as_ref()).map(|()| Answer::Done),
            _ => Err(Fault::new(Code::Unimplemented, "mkdir only creates and deletes").into()),
        }
    }

    /// A directory that exists keeps the owner and mode that its tasks have given it.
    fn create(&self, name: &str, shape: &Shape) -> Result<Backing, Error> {
        if name.is_empty()
            || name.len() > MAX_NAME_BYTES
            || name.starts_with('.')
            || name.contains(['/', '\0'])
        {
            return Err(invalid(format!(
                "{name:?} cannot be the name of a host volume's directory"
            )));
        }
        check_capabilities(shape)?;
        let (ownership, path) = (Ownership::of(shape)?, self.directory.join(name));
        match if_present(fs::symlink_metadata(&path).context("look at", &path))? {
            Some(found) if found.is_dir() => {}
            Some(_) => {
                let message = format!("{} exists, and is not a directory", path.display());
                return Err(Fault::new(Code::AlreadyExists, message).into());
            }
            None => self.make(name, &ownership)?,
        }
        // Any of them may be new, and may have been made by a try that was cut short.
        self.directory.ancestors().take(3).try_for_each(sync_directory)?;
        let (external_id, topologies) =
            (path.display().to_string(), vec![Topology::of_node(self.node)]);
        Ok(Backing { external_id, topologies, ..Backing::default() })
    }

    /// It takes its name last, so that it is never seen without its owner.
    fn make(&self, name: &str, ownership: &Ownership) -> linux::Result<()> {
        let draft = self.directory.join(format!(".new-{}", digest(name.as_bytes(), 16)));
        make_directory(&self.directory, PRIVATE)?;
        make_directory(&draft, PRIVATE)?;
        let (path, mode) = (self.directory.join(name), Permissions::from_mode(ownership.mode));
        let made = File::open(&draft).and_then(|directory| {
            chown(&draft, ownership.uid, ownership.gid)?;
            directory.set_permissions(mode)?;
            directory.sync_all()?;
            fs::rename(&draft, &path)
        });
        made.inspect_err(|_| drop(fs::remove_dir(&draft))).context("create", &path)
    }

    /// A directory elsewhere was only registered, and stays its owner's.
    fn delete(&self, path: &Path) -> Result<(), Error> {
        if path.parent() != Some(&self.directory) || path.file_name().is_none() {
            return Ok(());
        }
        if linux::mount::is_mount_point(path)? || path.is_dir() && !path.is_symlink() {
            linux::remove_tree(path).map_err(|error| match error {
                RemoveTreeError::Io(error) => Error::System(error),
                mounted => Fault::new(Code::FailedPrecondition, mounted).into(),
            })?;
        }
        Ok(if_present(sync_directory(&self.directory)).map(drop)?)
    }
}

impl Ownership {
    fn of(shape: &Shape) -> Result<Self, Error> {
        let mut ownership = Self { mode: 0o700, uid: None, gid: None };
        for (key, value) in &shape.parameters {
            let number = |radix, most, kind| {
                let number = u32::from_str_radix(value, radix).ok().filter(|it| *it <= most);
                number.ok_or_else(|| invalid(format!("parameter {key}: {value:?} is not {kind}")))
            };
            match key.as_str() {
                "mode" => ownership.mode = number(8, 0o7777, "a mode in octal")?,
                "uid" => ownership.uid = Some(number(10, u32::MAX - 1, "a user's number")?),
                "gid" => ownership.gid = Some(number(10, u32::MAX - 1, "a group's number")?),
                _ => return Err(invalid(format!("parameter {key:?} is not mode, uid or gid"))),
            }
        }
        Ok(ownership)
    }
}

fn validate(path: &Path, shape: &Shape) -> Result<(), Error> {
    check_capabilities(shape)?;
    if !path.is_absolute() {
        return Err(invalid(format!("{path:?} is not an absolute path")));
    }
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => Err(invalid(format!("{path:?} is not a directory"))),
        Err(error) => Err(invalid(format!("cannot use {path:?}: {error}"))),
    }
}

fn check_capabilities(shape: &Shape) -> Result<(), Error> {
    match shape.capabilities.iter().any(|it| it.attachment == AttachmentMode::BlockDevice) {
        true => Err(invalid("a directory cannot be attached as a block device")),
        false => Ok(()),
    }
}

fn invalid(message: impl ToString) -> Error {
    Fault::new(Code::Invalid, message).into()
}
