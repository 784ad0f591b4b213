//! Durations as Go writes them, such as `1h30m` or `1.5s`.

use std::time::Duration;

use serde_json::Value;

use crate::job::Nanoseconds;

const UNITS: [(&str, i128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Further digits of a fraction are below a nanosecond, even of an hour.
const FRACTION_DIGITS: usize = 18;

/// What to tell someone whose text is not a duration.
pub const EXPECTED: &str = r#"a duration such as "30s" or "1h15m""#;

pub fn parse(text: &str) -> Option<Nanoseconds> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let in_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut total: i128 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !in_number(character))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(FRACTION_DIGITS)];
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        total =
            total.checked_add(digits.checked_mul(*scale)? / 10_i128.pow(fraction.len() as u32))?;
        if tail.is_empty() {
            return i64::try_from(sign * total).ok();
        }
        rest = tail;
    }
}

/// As [`parse`], for a duration that cannot be negative.
pub fn parse_unsigned(text: &str) -> Option<Duration> {
    u64::try_from(parse(text)?).ok().map(Duration::from_nanos)
}

/// A field that takes text or nanoseconds. One that says nothing is zero.
pub fn from_json(value: &Value) -> Option<Duration> {
    match value {
        unset if crate::decode::is_empty(unset) => Some(Duration::ZERO),
        Value::String(text) => parse_unsigned(text),
        other => other.as_u64().map(Duration::from_nanos),
    }
}

/// As Go prints it: `1h30m0s`, `1.5s`, `500ms`.
pub fn format(duration: Duration) -> String {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    match (seconds / 3600, seconds / 60 % 60) {
        _ if duration.is_zero() => "0s".to_owned(),
        (0, 0) => format!("{duration:?}"),
        (hours, minutes) => {
            let hours = if hours == 0 { String::new() } else { format!("{hours}h") };
            let fraction = format!(".{nanos:09}");
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            format!("{hours}{minutes}m{}{fraction}s", seconds % 60)
        }
    }
}

/// The wire's form, which ends at 292 years.
pub fn nanoseconds(duration: Duration) -> Nanoseconds {
    duration.as_nanos().try_into().unwrap_or(Nanoseconds::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_written_as_go_writes_them() {
        for text in ["0s", "7ns", "1.5µs", "500ms", "59.25s", "1m0s", "1m0.001s", "1h30m0s"] {
            assert_eq!(format(parse_unsigned(text).unwrap()), text);
        }
        assert_eq!(parse("-1.5h"), parse("-1h30m"));
        for text in ["", "5", "s", ".s", "1d", "1 s", "1.2.3s", "300000000h"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_parses_back(bits in 0..=u64::MAX >> 1, shift in 0..63_u32) {
            let duration = Duration::from_nanos(bits >> shift);
            prop_assert_eq!(parse_unsigned(&format(duration)), Some(duration));
        }
    }
}
