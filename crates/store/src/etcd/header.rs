//! The key that every commit rewrites. It orders the commits, tells a writer whether one of its
//! own took effect, and sums up the contents, so that anyone else's change to them shows.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::layout::Layout;
use crate::batch::checksum;

const FORMAT: u32 = 1;

/// More terms than can pass in the seconds for which a writer asks after its commit.
const TERMS_KEPT: usize = 8;

/// A store that was never written to has none, which reads as the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Header {
    format: u32,
    pub commits: i64,
    /// Bytes in all commits so far, which is about what they added to etcd's history.
    pub written: u64,
    pub space: u8,
    pub digest: Digest,
    /// The latest writers, oldest first, each with the number of its last commit.
    terms: Vec<(i64, i64)>,
}

impl Header {
    pub fn decode(bytes: &[u8], layout: &Layout) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable = |cause| layout.damaged(format!("the header is unreadable ({cause})"));
        let Versioned { format: found } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if found > FORMAT {
            let prefix = layout.prefix().to_owned();
            return Err(Error::NewerFormat { prefix, found, supported: FORMAT });
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("numbers and lists of them are always JSON")
    }

    /// The header of the next commit, made in `term`.
    pub fn next(&self, term: i64, bytes: usize) -> Self {
        let commits = self.commits.saturating_add(1);
        let mut terms = self.terms.clone();
        terms.retain(|&(other, _)| other != term);
        terms.push((term, commits));
        terms.drain(..terms.len().saturating_sub(TERMS_KEPT));
        let written = self.written.saturating_add(bytes as u64);
        Self { format: FORMAT, commits, written, terms, ..*self }
    }

    pub fn describing(self, space: u8, contents: &Tally) -> Self {
        Self { space, digest: contents.digest(), ..self }
    }

    /// Whether it was `term` that made the commit of this number. `None` if that is forgotten.
    pub fn includes(&self, term: i64, commit: i64) -> Option<bool> {
        if let Some(&(_, last)) = self.terms.iter().find(|&&(other, _)| other == term) {
            return Some(last >= commit);
        }
        let &(oldest, _) = self.terms.first().unwrap_or(&(0, 0));
        (self.terms.len() < TERMS_KEPT || oldest < term).then_some(false)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub keys: usize,
    checksum: u32,
}

/// Keeps the digest of contents that change, without keeping their keys or values.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// By 128 bits of a secret hash of the key, which no two keys will share.
    checksums: HashMap<[u64; 2], u32>,
    secret: RandomState,
    sum: u32,
}

impl Tally {
    pub fn set(&mut self, key: &str, value: Option<&[u8]>) {
        let new = value.map(|value| checksum(key, value));
        let key = [false, true].map(|half| self.secret.hash_one((half, key)));
        let old = match new {
            Some(new) => self.checksums.insert(key, new),
            None => self.checksums.remove(&key),
        };
        self.sum = self.sum.wrapping_sub(old.unwrap_or(0)).wrapping_add(new.unwrap_or(0));
    }

    pub fn digest(&self) -> Digest {
        Digest { keys: self.checksums.len(), checksum: self.sum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let sample = br#"{"format":1,"commits":1,"written":2,"space":0,
            "digest":{"keys":1,"checksum":561011092},"terms":[[7,1]]}"#;
        let mut tally = Tally::default();
        tally.set("a", Some(b"1"));
        let expected = Header::default().next(7, 2).describing(0, &tally);
        let layout = Layout::new("p", "witness".into());
        assert_eq!(Header::decode(sample, &layout).unwrap(), expected);
        let newer = Header::decode(br#"{"format":2}"#, &layout);
        assert!(matches!(newer, Err(Error::NewerFormat { found: 2, .. })));
    }

    #[test]
    fn a_commit_is_told_from_a_successors_of_the_same_number_or_not_at_all() {
        let mut header = Header::default().next(10, 0).next(10, 0).next(20, 0);
        assert_eq!(header.includes(10, 2), Some(true));
        assert_eq!(header.includes(10, 3), Some(false));
        assert_eq!(header.includes(15, 3), Some(false));
        for term in 21..28 {
            header = header.next(term, 0);
        }
        assert_eq!(header.includes(10, 2), None);
        assert_eq!(header.includes(30, 11), Some(false));
    }
}
