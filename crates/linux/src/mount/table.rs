//! The mount table, as `/proc/PID/mountinfo` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Context, Result};

#[derive(Debug)]
pub struct Mount {
    pub id: u64,
    parent: u64,
    /// The file system's number, as `MAJOR:MINOR`, and the directory of it that is mounted.
    pub device: String,
    pub root: PathBuf,
    pub point: PathBuf,
    /// The group that it shares mounts and unmounts with, if any.
    peers: Option<u64>,
    pub filesystem: String,
    /// Those of the mount, then those of its file system.
    pub options: Vec<String>,
}

pub struct MountTable {
    pub mounts: Vec<Mount>,
}

impl MountTable {
    /// That of the calling thread's namespace.
    pub fn own() -> Result<Self> {
        Self::read(Path::new("/proc/thread-self/mountinfo"))
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs::read(path).context("read", path)?).context("parse", path)
    }

    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        let mounts = lines.enumerate().map(|(index, line)| {
            parse_line(line)
                .ok_or_else(|| io::Error::other(format!("line {} is not a mount", index + 1)))
        });
        Ok(Self { mounts: mounts.collect::<Result<_, _>>()? })
    }

    /// Whether the mount seen at `point` is in the same peer group as the one that it is on.
    pub fn is_peer_of_parent(&self, point: &Path) -> bool {
        let seen = self.seen_at(point).filter(|mount| mount.point == point);
        seen.filter(|mount| mount.peers.is_some()).is_some_and(|mount| {
            self.mounts.iter().any(|other| other.id == mount.parent && other.peers == mount.peers)
        })
    }

    /// Whether the mount's own path leads to it, and not to one laid over it or over an ancestor.
    pub fn is_visible(&self, mount: &Mount) -> bool {
        self.seen_at(&mount.point).is_some_and(|seen| seen.id == mount.id)
    }

    /// The mount that a path leads into. The table's order cannot tell: a root that was switched to
    /// is listed after its children.
    fn seen_at(&self, path: &Path) -> Option<&Mount> {
        let on_the_way = || self.mounts.iter().filter(|other| path.starts_with(&other.point));
        let ids: BTreeSet<_> = on_the_way().map(|other| other.id).collect();
        // Walk as the kernel does: into the first mount met, then on among that one's children.
        let mut first_child = BTreeMap::new();
        for other in on_the_way() {
            let parent = Some(other.parent).filter(|it| *it != other.id && ids.contains(it));
            let first = first_child.entry(parent).or_insert(other);
            if other.point.as_os_str().len() < first.point.as_os_str().len() {
                *first = other;
            }
        }
        let mut reached: Option<&Mount> = None;
        while let Some(next) = first_child.remove(&reached.map(|mount| mount.id)) {
            reached = Some(next);
        }
        reached
    }
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let text = |field| String::from_utf8_lossy(field);
    let mut fields = line.split(|byte| *byte == b' ');
    let id = text(fields.next()?).parse().ok()?;
    let parent = text(fields.next()?).parse().ok()?;
    let device = text(fields.next()?).into_owned();
    let root = unescape(fields.next()?);
    let point = unescape(fields.next()?);
    let mount_options = text(fields.next()?);
    let tags: Vec<_> = fields.by_ref().take_while(|field| *field != b"-").map(text).collect();
    let peers = tags.iter().find_map(|tag| tag.strip_prefix("shared:")?.parse().ok());
    let filesystem = text(fields.next()?).into_owned();
    let filesystem_options = text(fields.nth(1)?);
    let options = mount_options.split(',').chain(filesystem_options.split(','));
    Some(Mount {
        id,
        parent,
        device,
        root,
        point,
        peers,
        filesystem,
        options: options.map(str::to_owned).collect(),
    })
}

/// The kernel writes a space, tab, newline or backslash as `\` and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut plain = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let digits = rest.get(..3).filter(|_| first == b'\\');
        let escaped = digits.and_then(|d| u8::from_str_radix(str::from_utf8(d).ok()?, 8).ok());
        plain.push(escaped.unwrap_or(first));
        field = &rest[if escaped.is_some() { 3 } else { 0 }..];
    }
    OsString::from_vec(plain).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_mount_point_reads_back(point in prop::collection::vec(1u8.., 1..60)) {
            let mut line = b"7 1 0:3 / ".to_vec();
            for byte in &point {
                match byte {
                    b' ' | b'\t' | b'\n' | b'\\' => line.extend(format!("\\{byte:03o}").bytes()),
                    _ => line.push(*byte),
                }
            }
            line.extend(b" rw shared:4 - tmpfs  rw,size=4k");
            let mount = parse_line(&line).unwrap();
            prop_assert_eq!(mount.point.into_os_string().into_vec(), point);
            prop_assert_eq!(mount.options, ["rw", "rw", "size=4k"]);
        }
    }

    #[test]
    fn a_mount_is_hidden_by_one_over_it_or_over_an_ancestor() {
        let rows = [
            (2, 1, "/sys"),
            (3, 2, "/sys/old/cpu"),
            (4, 2, "/sys/old"),
            (5, 2, "/sys/pids"),
            (6, 5, "/sys/pids"),
            (1, 99, "/"),
        ];
        let line = |(id, parent, point)| format!("{id} {parent} 0:1 / {point} rw - x x rw");
        let mounts = rows.map(|row| parse_line(line(row).as_bytes()).unwrap()).into();
        let table = MountTable { mounts };
        let visible = table.mounts.iter().filter(|mount| table.is_visible(mount));
        assert_eq!(visible.map(|mount| mount.id).collect::<Vec<_>>(), [2, 4, 6, 1]);
    }
}
