//! The writable layer of an attempt's root, in `.tentpeg/layers/TASK/NUMBER/` of its allocation.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use keeper::Root;
use linux::Context;
use model::AttemptId;
use oci::bundle::SYSTEM_MOUNT_POINTS;

use super::Error;
use crate::files::{is_in_reach, make_directory};
use crate::task_dirs::{self, HIDDEN};

/// Makes an empty one, and removes any that earlier attempts have left.
pub(super) fn make(
    alloc_dir: &Path,
    attempt: &AttemptId,
    layers: Vec<PathBuf>,
) -> Result<Root, Error> {
    let (alloc_dir, attempt) = (alloc_dir.to_owned(), attempt.clone());
    linux::apart(move || {
        task_dirs::hidden(&alloc_dir)?;
        let all = of_task(&alloc_dir, &attempt);
        remove_where(&all, |number| number < attempt.number)?;
        let [upper, work] =
            ["upper", "work"].map(|it| all.join(attempt.number.to_string()).join(it));
        make_directory(&work, 0o700)?;
        // These hide any symlink that the image has by their names.
        for name in SYSTEM_MOUNT_POINTS {
            make_directory(&upper.join(name), 0o755)?;
        }
        // Programs look for it to learn that they are in a container.
        let sign = upper.join(".dockerenv");
        fs::write(&sign, "").context("write", &sign)?;
        // It gives the container's root its mode.
        fs::set_permissions(&upper, Permissions::from_mode(0o755)).context("open up", &upper)?;
        Ok(Root::Overlay { layers, upper, work })
    })
}

/// Removes that of an attempt that is over, and of those before it.
pub(in crate::host) fn remove_writable_layers(
    alloc_dir: &Path,
    attempt: &AttemptId,
) -> Result<(), Error> {
    let (all, last) = (of_task(alloc_dir, attempt), attempt.number);
    // A mount on the way could hang the end of any task.
    match is_in_reach(alloc_dir.parent().unwrap_or(alloc_dir), &all) {
        true => linux::apart(move || remove_where(&all, |number| number <= last)),
        false => Ok(()),
    }
}

fn of_task(alloc_dir: &Path, attempt: &AttemptId) -> PathBuf {
    alloc_dir.join(HIDDEN).join("layers").join(attempt.task.as_str())
}

fn remove_where(all: &Path, is_over: impl Fn(u32) -> bool) -> Result<(), Error> {
    for name in linux::files::names_in(all)? {
        if name.parse().is_ok_and(&is_over) {
            linux::remove_tree(&all.join(name))?;
        }
    }
    Ok(())
}
