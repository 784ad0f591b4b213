//! The unit of change, and its limits.

use crate::Error;

/// Keys with their new values, applied in order and all or none. `None` deletes the key.
pub type Batch = Vec<(String, Option<Vec<u8>>)>;

/// etcd takes 128 operations in a transaction, and fencing needs some of them.
pub const MAX_BATCH_KEYS: usize = 120;

/// Of keys and values together. etcd takes requests of 1.5 MiB, framing included.
pub const MAX_BATCH_BYTES: usize = 1 << 20;

pub(crate) fn check_size(batch: &Batch) -> Result<(), Error> {
    let bytes = batch.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len));
    let (keys, bytes) = (batch.len(), bytes.sum());
    if keys > MAX_BATCH_KEYS || bytes > MAX_BATCH_BYTES {
        return Err(Error::TooLarge { keys, bytes });
    }
    Ok(())
}
