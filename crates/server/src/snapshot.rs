//! The file that holds a cluster's whole state.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 16 | [`MAGIC`] |
//! | 4 | the format |
//! | a field | [`About`], as JSON |
//! | two fields for each pair | its key, and its value as a store holds it |
//! | 32 | an HMAC of all before it, under the cluster's key |
//! | 32 | the SHA-256 of all before it, which tells damage from a wrong key and needs none |
//!
//! A field is its length in four bytes, and then its bytes. Numbers are big-endian.

use std::collections::BTreeMap;
use std::path::PathBuf;

use control::{LoadError, State};
use model::{ClusterId, Epoch, Index, Timestamp};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::sealing::Intake;

/// A server holds a few copies of a snapshot in memory while it restores it.
pub const MAX_BYTES: usize = 2 << 30;
pub const MAGIC: &[u8; 16] = b"tentpeg snapshot";
const FORMAT: u32 = 1;
/// Nomad's snapshots are gzipped archives.
const GZIP: &[u8] = &[0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this is not a snapshot of Tentpeg's")]
    Foreign,
    #[error(
        "this is a gzipped file, as Nomad's snapshots are. Tentpeg cannot read Nomad's state: \
         submit the jobs and register the volumes instead"
    )]
    Gzipped,
    #[error("the snapshot has format {found}, and this release reads {FORMAT}: upgrade Tentpeg")]
    Newer { found: u32 },
    #[error("the snapshot is damaged or cut short")]
    Damaged,
    #[error(
        "the snapshot was made under another key than {path}. Start the servers on an empty \
         store, with server.key_file set to the key of the cluster that made it"
    )]
    WrongKey { path: PathBuf },
    #[error("cannot read the snapshot's state: {0}")]
    Unreadable(LoadError),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct About {
    pub cluster: Option<ClusterId>,
    pub epoch: Epoch,
    pub index: Index,
    pub created: Timestamp,
    /// The release that made it.
    pub version: String,
}

/// A file whose checksum is right.
pub struct Snapshot<'a> {
    pub about: About,
    pairs: Vec<(&'a str, &'a [u8])>,
    signed: &'a [u8],
    signature: &'a [u8],
}

/// A state that a server has found fit to restore.
pub struct Verified(pub(crate) Box<State>);

pub(crate) fn write(state: &State, key: &Key, created: Timestamp) -> Vec<u8> {
    let (cluster, epoch, index) = (state.cluster(), state.epoch(), state.index());
    let about = About { cluster, epoch, index, created, version: model::VERSION.to_owned() };
    let mut file = [&MAGIC[..], &FORMAT.to_be_bytes()].concat();
    put_field(&mut file, &serde_json::to_vec(&about).unwrap_or_default());
    for (name, value) in key.seal_all(state.each_pair()) {
        put_field(&mut file, name.as_bytes());
        put_field(&mut file, &value);
    }
    file.extend(hmac::sign(&key.for_snapshots(), &file).as_ref());
    file.extend(digest(&SHA256, &file).as_ref());
    file
}

impl<'a> Snapshot<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Error> {
        let Some(rest) = file.strip_prefix(MAGIC) else {
            return Err(if file.starts_with(GZIP) { Error::Gzipped } else { Error::Foreign });
        };
        match u32::from_be_bytes(*rest.first_chunk().ok_or(Error::Damaged)?) {
            found if found > FORMAT => Err(Error::Newer { found }),
            _ => Self::parse(file).ok_or(Error::Damaged),
        }
    }

    fn parse(file: &'a [u8]) -> Option<Self> {
        let (summed, sum) = file.split_last_chunk::<SHA256_OUTPUT_LEN>()?;
        if digest(&SHA256, summed).as_ref() != sum {
            return None;
        }
        let (signed, signature) = summed.split_last_chunk::<SHA256_OUTPUT_LEN>()?;
        let mut rest = signed.get(MAGIC.len() + size_of_val(&FORMAT)..)?;
        let about = serde_json::from_slice(take_field(&mut rest)?).ok()?;
        let mut pairs = Vec::new();
        while !rest.is_empty() {
            pairs.push((str::from_utf8(take_field(&mut rest)?).ok()?, take_field(&mut rest)?));
        }
        Some(Self { about, pairs, signed, signature })
    }

    /// How many objects it has of each kind.
    pub fn counts(&self) -> BTreeMap<&'a str, usize> {
        let mut counts = BTreeMap::new();
        for (kind, _) in self.pairs.iter().filter_map(|&(name, _)| name.split_once('/')) {
            *counts.entry(kind).or_default() += 1;
        }
        counts
    }

    pub(crate) fn verify(self, key: &Key) -> Result<Verified, Error> {
        hmac::verify(&key.for_snapshots(), self.signed, self.signature)
            .map_err(|_| Error::WrongKey { path: key.path.to_path_buf() })?;
        let mut intake = Intake::default();
        self.pairs.into_iter().for_each(|(name, value)| intake.add(name, value));
        let loader = intake.open(key).map_err(|_| Error::Damaged)?;
        loader.finish().map(|state| Verified(Box::new(state))).map_err(Error::Unreadable)
    }
}

/// No store takes a value whose length would not fit.
fn put_field(file: &mut Vec<u8>, field: &[u8]) {
    file.extend(u32::try_from(field.len()).unwrap_or(u32::MAX).to_be_bytes());
    file.extend(field);
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (field, rest) = rest.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)?;
    *bytes = rest;
    Some(field)
}
