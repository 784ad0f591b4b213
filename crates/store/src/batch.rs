//! The unit of change, and its limits.

use std::collections::BTreeMap;

use crate::{Error, Pairs};

/// Keys with their new values, applied in order and all or none. `None` deletes the key.
pub type Batch = Vec<(String, Option<Vec<u8>>)>;

/// etcd takes 128 operations in a transaction, and fencing needs some of them.
pub const MAX_BATCH_KEYS: usize = 120;

/// Of keys and values together. etcd takes requests of 1.5 MiB, framing included.
pub const MAX_BATCH_BYTES: usize = 1 << 20;

pub(crate) fn check_size(batch: &Batch) -> Result<(), Error> {
    let (keys, bytes) = (batch.len(), bytes(batch));
    if keys > MAX_BATCH_KEYS || bytes > MAX_BATCH_BYTES {
        return Err(Error::TooLarge { keys, bytes });
    }
    Ok(())
}

fn bytes(batch: &Batch) -> usize {
    batch.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len)).sum()
}

/// A batch for each pair, if each is within the limits.
pub(crate) fn singly(pairs: Pairs) -> Result<Vec<Batch>, Error> {
    let batches: Vec<_> = pairs.into_iter().map(|(key, value)| vec![(key, Some(value))]).collect();
    batches.iter().try_for_each(check_size)?;
    Ok(batches)
}

/// The net effect of whole batches that follow each other. It is within a batch's limits.
#[derive(Default)]
pub(crate) struct Merged<'a> {
    pub changes: BTreeMap<&'a str, Option<&'a [u8]>>,
    /// Counts values that a later one displaced, too.
    pub bytes: usize,
}

pub(crate) fn merge(batches: &[Batch]) -> Vec<Merged<'_>> {
    let mut all = Vec::new();
    let mut last = Merged::default();
    for batch in batches {
        let bytes = bytes(batch);
        let fits = last.changes.len() + batch.len() <= MAX_BATCH_KEYS
            && last.bytes + bytes <= MAX_BATCH_BYTES;
        if !fits {
            all.push(std::mem::take(&mut last));
        }
        last.bytes += bytes;
        last.changes.extend(batch.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
    }
    all.extend((!last.changes.is_empty()).then_some(last));
    all
}

pub(crate) fn checksum(key: &str, value: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&(key.len() as u64).to_le_bytes());
    hasher.update(key.as_bytes());
    hasher.update(value);
    hasher.finalize()
}
