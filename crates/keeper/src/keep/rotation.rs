//! One stream's numbered log files, in a directory that the task can write to as well.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use linux::Context;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat, unlinkat};
use rustix::io::Errno;

use crate::Logs;

/// A file ends at the first line end this close to its limit, so no shorter line is ever split.
const LINE_ROOM_BYTES: u64 = 32 << 10;

/// A higher number was planted, to make ours overflow.
const MAX_INDEX: u64 = u64::MAX / 2;

const FOR_APPENDING: OFlags = OFlags::WRONLY
    .union(OFlags::APPEND)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

pub(super) struct RotatingFile {
    directory: OwnedFd,
    /// A file's name is this and its index.
    prefix: String,
    max_files: u64,
    max_bytes: u64,
    /// The index of the file being written or, if there is none, of the next.
    index: u64,
    file: Option<File>,
    size: u64,
}

impl RotatingFile {
    /// Carries on from the newest file that an earlier attempt left.
    pub fn open(logs: &Logs, stream: &str) -> linux::Result<Self> {
        if logs.stem.contains(['/', '\0']) {
            return Err(Errno::INVAL).context("name a log file", &logs.stem);
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = rustix::fs::open(&logs.directory, flags, Mode::empty());
        let mut this = Self {
            directory: directory.context("open the log directory", &logs.directory)?,
            prefix: format!("{}.{stream}.", logs.stem),
            max_files: logs.max_files.max(1).into(),
            max_bytes: logs.max_file_bytes.max(1),
            index: 0,
            file: None,
            size: 0,
        };
        match this.indexes().into_iter().max() {
            Some(newest) => this.resume(newest),
            // Readers expect a file at once. On a full disk, the first write tries again.
            None => this.file = this.open_new().ok(),
        }
        Ok(this)
    }

    /// Drops what the disk will not take: the task matters more than its log.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (length, ends_file) = self.next_piece(bytes);
            let Ok(mut file) = self.file.take().map_or_else(|| self.create(), Ok) else { return };
            if file.write_all(&bytes[..length]).is_err() {
                self.size = file.metadata().map_or(self.size, |metadata| metadata.len());
                self.file = Some(file);
                return;
            }
            bytes = &bytes[length..];
            if ends_file {
                (self.index, self.size) = (self.index + 1, 0);
            } else {
                self.size += length as u64;
                self.file = Some(file);
            }
        }
    }

    /// How many of the bytes belong in this file, and whether they are its last.
    fn next_piece(&self, bytes: &[u8]) -> (usize, bool) {
        let room_until = |size: u64| usize::try_from(size.saturating_sub(self.size));
        let room = room_until(self.max_bytes).unwrap_or(usize::MAX);
        let fitting = &bytes[..room.min(bytes.len())];
        let too_early = room_until(self.full_enough() - 1).unwrap_or(usize::MAX);
        let mut late_bytes = fitting.get(too_early..).unwrap_or_default().iter();
        match late_bytes.position(|byte| *byte == b'\n') {
            Some(position) => (too_early + position + 1, true),
            None => (fitting.len(), fitting.len() == room),
        }
    }

    fn full_enough(&self) -> u64 {
        self.max_bytes - LINE_ROOM_BYTES.min(self.max_bytes / 2)
    }

    fn resume(&mut self, newest: u64) {
        self.index = newest + 1;
        let name = self.name(newest);
        let is_regular = |mode| FileType::from_raw_mode(mode) == FileType::RegularFile;
        // Merely opening a device can have effects, so look first, and again at what was opened.
        let stat = statat(&self.directory, &name, AtFlags::SYMLINK_NOFOLLOW);
        if stat.is_ok_and(|stat| is_regular(stat.st_mode))
            && let Ok(file) = openat(&self.directory, &name, FOR_APPENDING, Mode::empty())
            && let file = File::from(file)
            && let Ok(metadata) = file.metadata()
            && metadata.is_file()
            // A second link means that the file is also somewhere else, and may not be a log.
            && metadata.nlink() == 1
            && metadata.len() < self.full_enough()
        {
            (self.index, self.size, self.file) = (newest, metadata.len(), Some(file));
        }
    }

    /// Creates the next file, past any name that the task has taken. Old files go first, which makes
    /// room on a full disk.
    fn create(&mut self) -> io::Result<File> {
        let indexes = self.indexes();
        self.index = indexes.iter().map(|index| index + 1).fold(self.index, u64::max);
        for old in indexes.into_iter().filter(|index| index + self.max_files <= self.index) {
            let _ = unlinkat(&self.directory, self.name(old), AtFlags::empty());
        }
        self.open_new()
    }

    fn open_new(&self) -> io::Result<File> {
        let flags = FOR_APPENDING | OFlags::CREATE | OFlags::EXCL;
        Ok(openat(&self.directory, self.name(self.index), flags, Mode::from(0o644))?.into())
    }

    fn indexes(&self) -> Vec<u64> {
        let entries = Dir::read_from(&self.directory).into_iter().flatten().map_while(Result::ok);
        let index_of = |entry: rustix::fs::DirEntry| {
            let name = entry.file_name().to_str().ok()?;
            let index = name.strip_prefix(&self.prefix)?.parse().ok()?;
            (index <= MAX_INDEX && name == self.name(index)).then_some(index)
        };
        entries.filter_map(index_of).collect()
    }

    fn name(&self, index: u64) -> String {
        format!("{}{index}", self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;

    /// Writes `text` in pieces of `piece` bytes, and returns the files, oldest first.
    fn rotate(text: &[u8], piece: usize, max_files: u32, max_file_bytes: u64) -> Vec<Vec<u8>> {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().to_owned();
        let logs = Logs { directory, stem: "web".into(), max_files, max_file_bytes };
        let mut file = RotatingFile::open(&logs, "stdout").unwrap();
        text.chunks(piece).for_each(|bytes| file.write(bytes));
        let mut indexes = file.indexes();
        indexes.sort_unstable();
        indexes.iter().map(|index| fs::read(home.path().join(file.name(*index))).unwrap()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn short_lines_stay_whole_however_they_arrive(
            lines in prop::collection::vec("[a-z]{0,19}\n", 1..40),
            piece in 1..200usize,
        ) {
            let text = lines.concat().into_bytes();
            let files = rotate(&text, piece, 1000, 40);
            prop_assert_eq!(files.concat(), text);
            prop_assert!(files.iter().all(|file| file.len() <= 40 && file.ends_with(b"\n")));
        }

        #[test]
        fn the_newest_bytes_are_kept_within_both_limits(
            text in "[a-z\n]{1,300}",
            piece in 1..200usize,
            max_files in 1..4u32,
            max_bytes in 1..50u64,
        ) {
            let all = rotate(text.as_bytes(), text.len(), 1000, max_bytes);
            prop_assert_eq!(all.concat(), text.as_bytes());
            prop_assert!(all.iter().all(|file| (1..=max_bytes).contains(&(file.len() as u64))));
            let kept = rotate(text.as_bytes(), piece, max_files, max_bytes);
            prop_assert_eq!(&kept[..], &all[all.len().saturating_sub(max_files as usize)..]);
        }
    }
}
