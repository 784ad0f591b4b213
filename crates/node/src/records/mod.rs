//! What an agent writes down for the next one, and what it makes of the last one's.

pub mod identity;
pub mod ledger;
pub mod notes;
pub mod retention;
pub mod unattended;
pub mod writer;
