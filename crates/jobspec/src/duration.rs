//! Durations as Go writes them, such as `1h30m` or `1.5s`.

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

pub(crate) const EXPECTED: &str = r#"a duration such as "30s" or "1h15m""#;

/// The duration in nanoseconds.
pub(crate) fn parse(text: &str) -> Option<i64> {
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
