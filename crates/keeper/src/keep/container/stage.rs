//! Arranging the runtime's mount namespace. It runs in the process that becomes the runtime, where
//! a kill can reach it if a volume hangs.

use std::ffi::CString;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use linux::Context;
use linux::mount::{PLACE, Tree, detach_all};
use linux::vault::attach_compartment;
use model::Propagation;
use rustix::fs::{CWD, Mode};
use rustix::mount::{MountPropagationFlags as Flags, mount_change};

use super::bundle::Bundle;
use super::overlay;
use super::source::Taken;
use crate::keep::failure::StartError;
use crate::{Container, Root, Source, Stage};

/// With all that the container is made of. `secrets` is the mount for [`Container::secrets`].
pub(super) fn set_for_start(
    container: &Container,
    secrets: Option<&Tree>,
    bundle: &Bundle,
) -> Result<(), StartError> {
    let Container { stage, root, sources, .. } = container;
    let take = |two_way: bool| {
        let chosen = sources.iter().enumerate().filter(move |(_, source)| {
            (source.propagation == Propagation::Bidirectional) == two_way
        });
        chosen
            .map(|(index, it)| Ok((index, Taken::new(it)?)))
            .collect::<Result<Vec<_>, StartError>>()
    };
    // Only a copy made before the namespace becomes a slave can propagate back to the host.
    let mut taken = take(true)?;
    part_from_host()?;
    if let Some((tree, mount)) = secrets.zip(container.secrets.as_ref()) {
        attach_compartment(tree, &mount.target).context("mount on", &mount.target)?;
    }
    taken.extend(take(false)?);
    clear_for_bundle(stage, bundle)?;
    for (index, taken) in taken {
        taken.attach(&stage.source(index), stage)?;
    }
    match root {
        Root::Overlay { layers, upper, work } => overlay::mount(stage, layers, upper, work),
        Root::Directory(path) => Taken::new(&Source::at(path))?.attach(&stage.root(), stage),
    }
}

/// With only the bundle, which takes the place of every volume and network on the node.
pub(super) fn set_bare(stage: &Stage, bundle: &Bundle) -> Result<(), StartError> {
    part_from_host()?;
    clear_for_bundle(stage, bundle)
}

fn part_from_host() -> linux::Result<()> {
    mount_change("/", Flags::DOWNSTREAM | Flags::REC).context("part from the mounts under", "/")
}

fn clear_for_bundle(stage: &Stage, bundle: &Bundle) -> Result<(), StartError> {
    let place = stage.bundle();
    detach_all(CWD, &c_path(place)?).context("detach", place)?;
    linux::cgroup::make_hierarchies_read_only()?;
    attach(bundle.tree().try_clone().context("mount on", place)?, place)?;
    // runc works from there even when it only enters a container.
    Ok(make_directory(&stage.root())?)
}

/// Returns the root of the new mount.
pub(super) fn attach(tree: Tree, place: &Path) -> linux::Result<OwnedFd> {
    let opened = rustix::fs::open(place, PLACE, Mode::empty());
    opened.and_then(|place| tree.attach(place.as_fd())).context("mount on", place)
}

pub(super) fn make_directory(path: &Path) -> linux::Result<()> {
    fs::create_dir_all(path).context("create", path)
}

pub(super) fn c_path(path: &Path) -> linux::Result<CString> {
    CString::new(path.as_os_str().as_bytes()).context("name", path)
}
