//! Pure: turns a snapshot into placements.

mod counts;
mod fleet;
mod roster;

pub use counts::{Counts, Sign};
pub use fleet::{Amounts, Fleet, Host};
pub use roster::{Position, Roster, Seat};
