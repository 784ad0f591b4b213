//! Mount flags as `mount -o` takes them. They can hold secrets, so no error repeats them.

use std::ffi::CString;

use rustix::mount::MountFlags;

use crate::error::{Error, Result};

/// Each has the word that sets it and the word that clears it.
const WORDS: [(MountFlags, &str, &str); 11] = [
    (MountFlags::RDONLY, "ro", "rw"),
    (MountFlags::NOSUID, "nosuid", "suid"),
    (MountFlags::NODEV, "nodev", "dev"),
    (MountFlags::NOEXEC, "noexec", "exec"),
    (MountFlags::NOATIME, "noatime", "atime"),
    (MountFlags::NODIRATIME, "nodiratime", "diratime"),
    (MountFlags::RELATIME, "relatime", "norelatime"),
    (MountFlags::STRICTATIME, "strictatime", "nostrictatime"),
    (MountFlags::NOSYMFOLLOW, "nosymfollow", "symfollow"),
    (MountFlags::SYNCHRONOUS, "sync", "async"),
    (MountFlags::LAZYTIME, "lazytime", "nolazytime"),
];

pub struct MountOptions {
    pub flags: MountFlags,
    /// What is left for the file system to read.
    rest: Vec<String>,
}

impl MountOptions {
    pub fn parse(entries: &[String]) -> Result<Self> {
        let mut options = Self { flags: MountFlags::empty(), rest: Vec::new() };
        for word in entries.iter().flat_map(|entry| entry.split(',')) {
            match WORDS.iter().find(|(_, set, clear)| [*set, *clear].contains(&word)) {
                Some((flag, set, _)) => options.flags.set(*flag, word == *set),
                None if word.is_empty() || word == "defaults" => {}
                None if word == "discard" => {
                    let problem = "asks for discards, which would give the volume's space away";
                    return Err(Error::invalid("a mount flag", problem));
                }
                None => options.rest.push(word.to_owned()),
            }
        }
        Ok(options)
    }

    /// The file system's own options, with `extra` before them.
    pub fn data(&self, extra: Option<&str>) -> Result<CString> {
        let words: Vec<_> = extra.into_iter().chain(self.rest.iter().map(String::as_str)).collect();
        CString::new(words.join(",")).map_err(|_| Error::invalid("a mount flag", "has a NUL byte"))
    }

    pub fn has_data(&self) -> bool {
        !self.rest.is_empty()
    }
}
