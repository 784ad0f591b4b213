//! The ids of volumes and snapshots, which are also the names of their files.

use std::fmt::{self, Display};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Snapshot,
    Volume,
}

/// Random, and kept in the disk's marker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DiskId(u32);

/// Stands for the name that something was created by. One call at a time works on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    digest: u128,
}

/// `vol-DISK-KEY-NONCE` or `snap-DISK-KEY-NONCE`, in hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub key: Key,
    /// By this, a volume whose disk is away is told from one that is gone.
    pub disk: DiskId,
    /// By this, a late call for a deleted volume misses its successor of the same name.
    nonce: u32,
}

impl Kind {
    const fn prefix(self) -> &'static str {
        match self {
            Self::Snapshot => "snap",
            Self::Volume => "vol",
        }
    }
}

impl DiskId {
    pub fn random() -> Self {
        Self(random())
    }

    pub fn parse(text: &str) -> Option<Self> {
        u32::from_str_radix(text, 16).ok().map(Self).filter(|id| id.to_string() == text)
    }
}

impl Key {
    pub fn of(kind: Kind, name: &str) -> Self {
        Self { kind, digest: digest(&format!("{} {name}", kind.prefix())) }
    }

    /// Its byte in a disk's lock file. It is never the first, which is for the accounts.
    pub fn lock_offset(self) -> i64 {
        (self.digest >> 34) as i64 + 1
    }
}

impl Id {
    pub fn new(disk: DiskId, key: Key) -> Self {
        Self { key, disk, nonce: random() }
    }

    /// Takes only what [`Display`] writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let prefix = parts.next()?;
        let kind = [Kind::Volume, Kind::Snapshot].into_iter().find(|it| it.prefix() == prefix)?;
        let disk = DiskId::parse(parts.next()?)?;
        let digest = u128::from_str_radix(parts.next()?, 16).ok().filter(|it| it >> 96 == 0)?;
        let nonce = u32::from_str_radix(parts.next()?, 16).ok()?;
        Some(Self { key: Key { kind, digest }, disk, nonce }).filter(|id| id.to_string() == text)
    }

    /// Reads the id in a request. Text that this plugin never gave out names nothing.
    pub fn requested(kind: Kind, text: &str) -> Result<Self> {
        match kind {
            Kind::Volume if text.is_empty() => Err(Error::Missing("a volume id")),
            Kind::Snapshot if text.is_empty() => Err(Error::Missing("a snapshot id")),
            _ => Self::parse(text)
                .filter(|id| id.key.kind == kind)
                .ok_or_else(|| Error::NotFound(text.to_owned())),
        }
    }
}

impl Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key: Key { kind, digest }, disk, nonce } = self;
        write!(f, "{}-{disk}-{digest:024x}-{nonce:08x}", kind.prefix())
    }
}

/// The first 96 bits of the text's SHA-256.
pub fn digest(text: &str) -> u128 {
    Sha256::digest(text).iter().take(12).fold(0, |sum, byte| sum << 8 | u128::from(*byte))
}

fn random() -> u32 {
    uuid::Uuid::new_v4().as_fields().0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_gives_a_plain_id_and_nothing_else_is_one(
            name: String,
            place in 0usize..46,
            intruder in "[-+/.%0A \\x00]|\\.\\./",
        ) {
            let id = Id::new(DiskId(7), Key::of(Kind::Volume, &name));
            let mut text = id.to_string();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
            prop_assert_eq!(Id::parse(&text), Some(id));
            prop_assert!(id.key.lock_offset() > 0);
            text.insert_str(place, &intruder);
            prop_assert_eq!(Id::parse(&text), None);
        }
    }
}
