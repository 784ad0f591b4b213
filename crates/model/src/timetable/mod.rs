//! When a periodic job launches: cron expressions in Nomad's dialect, in a time zone.

mod dialect;
#[cfg(test)]
mod tests;

use croner::Cron;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use crate::Timestamp;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// As written. Admission checks each part with [`Self::check_cron`] and [`Self::check_zone`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timetable {
    pub crons: Vec<String>,
    pub time_zone: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadTimetable {
    #[error("it is longer than {} bytes", Timetable::MAX_CRON_BYTES)]
    TooLong,
    #[error("it has {0} fields; give 5, or 6 with the year last, or 7 with the second first")]
    FieldCount(usize),
    #[error("the shorthands are @yearly, @annually, @monthly, @weekly, @daily and @hourly")]
    Shorthand,
    #[error("a year must be from 1970 to 2099")]
    Year,
    #[error("{0}")]
    Field(String),
    #[error("it is not a name in the time zone database, such as UTC or America/New_York")]
    Zone,
}

impl Timetable {
    pub const MAX_CRONS: usize = 64;
    pub const MAX_CRON_BYTES: usize = 512;

    pub fn check_cron(text: &str) -> Result<(), BadTimetable> {
        dialect::parse(text).map(drop)
    }

    pub fn check_zone(name: &str) -> Result<(), BadTimetable> {
        zone(name).map(drop)
    }

    /// The first whole second later than `after` at which the zone's clocks match an expression.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let zone = zone(&self.time_zone).ok()?;
        let from = jiff::Timestamp::from_second(after.second() + 1).ok()?;
        let crons = self.crons.iter().filter_map(|text| dialect::parse(text).ok());
        let first = crons.filter_map(|cron| first_match(&cron, &zone, from)).min()?;
        first.as_second().checked_mul(NANOSECONDS_PER_SECOND).map(Timestamp)
    }
}

impl Timestamp {
    /// Whole seconds since 1970.
    pub const fn second(self) -> i64 {
        self.0.div_euclid(NANOSECONDS_PER_SECOND)
    }
}

/// The database in the binary, and not the host's, so that every server reckons alike.
fn zone(name: &str) -> Result<TimeZone, BadTimetable> {
    let zone = TimeZoneDatabase::bundled().get(name).ok();
    zone.filter(|zone| !zone.is_unknown()).ok_or(BadTimetable::Zone)
}

/// Searches each stretch between two changes of the clocks by itself. So a time that the clocks
/// leap over never matches, and one that they show twice matches twice.
fn first_match(cron: &Cron, zone: &TimeZone, mut from: jiff::Timestamp) -> Option<jiff::Timestamp> {
    loop {
        let offset = zone.to_offset(from);
        let shown = cron.find_next_occurrence(&offset.to_datetime(from), true).ok()?;
        let found = offset.to_timestamp(shown).ok()?;
        match zone.following(from).next().map(|change| change.timestamp()) {
            Some(change) if change <= found => from = change,
            _ => return Some(found),
        }
    }
}
