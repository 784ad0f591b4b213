//! Reading and writing cgroup files, in a tree where any directory may vanish at any moment.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::files::if_present;
use crate::{Context, Result};

/// Enough for most files to come in one read.
const USUAL_BYTES: usize = 1024;

/// A file whose cgroup was removed after it was looked up gives `ENODEV`.
pub fn unless_removed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(Errno::NODEV) => Ok(None),
        result => if_present(result),
    }
}

pub fn read(directory: &Path, file: &str) -> Result<Option<String>> {
    let path = directory.join(file);
    // `fs::read_to_string` would first ask for a size, which these files do not have.
    let mut text = String::with_capacity(USUAL_BYTES);
    let read = File::open(&path).and_then(|file| file.take(u64::MAX).read_to_string(&mut text));
    unless_removed(read.map(|_| text).context("read", &path))
}

/// A file that holds one number.
pub fn read_number(directory: &Path, file: &str) -> Result<Option<u64>> {
    read(directory, file)?.map(|text| parse_number(&text, directory, file)).transpose()
}

/// The values of some keys, in a file of `KEY NUMBER` lines.
pub fn read_fields<const N: usize>(
    directory: &Path,
    file: &str,
    keys: [&str; N],
) -> Result<[Option<u64>; N]> {
    let text = read(directory, file)?.unwrap_or_default();
    let mut values = [None; N];
    for (key, value) in text.lines().filter_map(|line| line.split_once(' ')) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = Some(parse_number(value, directory, file)?);
        }
    }
    Ok(values)
}

/// The processes directly in a cgroup. On v2, one that is outside our pid namespace reads as 0.
pub fn read_pids(directory: &Path) -> Result<Vec<u32>> {
    let text = match read(directory, "cgroup.procs") {
        // A threaded cgroup has no such list; its processes are in an ancestor's.
        Err(error) if error.is(Errno::OPNOTSUPP) => None,
        result => result?,
    };
    let text = text.unwrap_or_default();
    text.lines().map(|line| parse_number(line, directory, "cgroup.procs")).collect()
}

fn parse_number<T: std::str::FromStr>(text: &str, directory: &Path, file: &str) -> Result<T> {
    text.trim().parse().or_else(|_| {
        Err(io::Error::other(format!("{text:?} is not a number")))
            .context("parse", directory.join(file))
    })
}

pub fn write(directory: &Path, file: &str, value: impl ToString) -> Result<()> {
    let path = directory.join(file);
    let opened = File::options().write(true).truncate(true).open(&path);
    opened.and_then(|mut file| file.write_all(value.to_string().as_bytes())).context("write", path)
}

/// Returns whether the file was there.
pub fn write_if_present(directory: &Path, file: &str, value: impl ToString) -> Result<bool> {
    Ok(unless_removed(write(directory, file, value))?.is_some())
}

pub fn exists(path: &Path) -> Result<bool> {
    Ok(unless_removed(fs::metadata(path).context("look at", path))?.is_some())
}

pub fn make(directory: &Path) -> Result<()> {
    match fs::create_dir(directory).context("create", directory) {
        Err(error) if error.is(Errno::EXIST) => Ok(()),
        result => result,
    }
}

/// A cgroup and all those under it, parents first; nothing if it is absent.
pub fn nested(top: &Path) -> Result<Vec<PathBuf>> {
    let (mut found, mut pending) = (Vec::new(), vec![top.to_owned()]);
    while let Some(directory) = pending.pop() {
        let metadata = unless_removed(fs::metadata(&directory).context("look at", &directory))?;
        let Some(metadata) = metadata else { continue };
        // Two links mean no subdirectory, which spares the usual case a listing.
        if metadata.nlink() != 2 {
            pending.extend(unless_removed(children(&directory))?.unwrap_or_default());
        }
        found.push(directory);
    }
    Ok(found)
}

fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut children = Vec::new();
    for entry in fs::read_dir(directory).context("list", directory)? {
        let entry = entry.context("list", directory)?;
        if entry.file_type().context("list", directory)?.is_dir() {
            children.push(entry.path());
        }
    }
    Ok(children)
}
