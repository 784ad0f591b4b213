//! What the one writer of a store can do, whichever store it is.

use crate::{Batch, Error};

/// Keys with their values.
pub type Pairs = Vec<(String, Vec<u8>)>;

pub trait Writer: Send {
    /// Makes the batches durable, in order, each whole or not at all. If one is over the limits,
    /// none is applied. After a failure, see [`Error::may_be_saved`].
    ///
    /// A commit that changes anything also confirms. An empty one does not.
    fn commit(&mut self, batches: &[Batch]) -> Result<(), Error>;

    /// Proves that this was still the only writer at some moment during the call.
    fn confirm(&mut self) -> Result<(), Error>;

    /// Exchanges all of the store's contents for `pairs`, at one stroke, however many they are.
    fn replace(&mut self, pairs: Pairs) -> Result<(), Error>;
}
