//! Nomad's cron dialect, rewritten into the seven fields that `croner` reads.

use std::ops::RangeInclusive;

use croner::Cron;
use croner::parser::CronParser;

use super::{BadTimetable, Timetable};

/// Nomad's. They also bound the search for a date that never comes.
const YEARS: RangeInclusive<u32> = 1970..=2099;

const SHORTHANDS: [(&str, &str); 6] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

/// `croner` knows only their first three letters.
const FULL_NAMES: &str = "january february march april june july august september october november \
                          december sunday monday tuesday wednesday thursday friday saturday";

pub(super) fn parse(text: &str) -> Result<Cron, BadTimetable> {
    if text.len() > Timetable::MAX_CRON_BYTES {
        return Err(BadTimetable::TooLong);
    }
    let text = respell(text)?;
    let mut fields: Vec<_> = text.split_whitespace().collect();
    let year = match fields.len() {
        5 => "*",
        6 | 7 => fields.pop().unwrap_or_default(),
        count => return Err(BadTimetable::FieldCount(count)),
    };
    if fields.len() == 5 {
        fields.insert(0, "0");
    }
    let pattern = format!("{} {}", fields.join(" "), years(year)?);
    let parser = CronParser::builder().sloppy_ranges(true).build();
    parser.parse(&pattern).map_err(|error| BadTimetable::Field(error.to_string()))
}

fn respell(text: &str) -> Result<String, BadTimetable> {
    if text.contains('@') {
        let known = SHORTHANDS.iter().find(|(name, _)| *name == text.trim());
        return known.map(|(_, fields)| (*fields).to_owned()).ok_or(BadTimetable::Shorthand);
    }
    // To `croner` it would mean that both the day of the month and that of the week must match.
    if text.contains('+') {
        return Err(BadTimetable::Field("no field can hold a \"+\"".into()));
    }
    let text = text.to_ascii_lowercase().replace('?', "*");
    Ok(FULL_NAMES.split(' ').fold(text, |text, name| text.replace(name, &name[..3])))
}

/// Gives each open range its ends, which for `croner` lie thousands of years apart.
fn years(field: &str) -> Result<String, BadTimetable> {
    let (first, last) = (YEARS.start(), YEARS.end());
    let is_year = |text: &str| text.parse().is_ok_and(|year| YEARS.contains(&year));
    let items = field.split(',').map(|item| {
        let (range, step) = item.split_at(item.find('/').unwrap_or(item.len()));
        match range {
            "*" => Ok(format!("{first}-{last}{step}")),
            _ if !range.split('-').all(is_year) => Err(BadTimetable::Year),
            _ if step.is_empty() || range.contains('-') => Ok(item.to_owned()),
            _ => Ok(format!("{range}-{last}{step}")),
        }
    });
    Ok(items.collect::<Result<Vec<_>, _>>()?.join(","))
}
