//! Sizes as people write them.

const EXPECTED: &str = r#"must be a size such as "10GiB" or "500 MB""#;
const TOO_LARGE: &str = "must be less than 8 EiB";
const COMMA: &str = "has a comma that does not separate thousands; write a fraction with a point";

/// A later digit is worth less than a byte, even in exbibytes.
const MAX_FRACTION_DIGITS: usize = 19;

/// The bytes in a size such as `10GiB`, `1.5 G` or `1,000 kb`. Units match in any case. Those with
/// an `i` count in 1024s and the rest in 1000s. A fraction of a byte is dropped.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    let number_end = text.find(|next: char| !next.is_ascii_digit() && !".,".contains(next));
    let (number, unit) = text.split_at(number_end.unwrap_or(text.len()));
    let unit = unit_bytes(unit.trim_start()).ok_or(EXPECTED)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return Err(EXPECTED);
    }
    // Nomad drops every comma, and so reads "1,5G" as 15 GB.
    if fraction.contains(',') || !is_grouped_in_thousands(whole) {
        return Err(COMMA);
    }
    let fraction = &fraction[..fraction.len().min(MAX_FRACTION_DIGITS)];
    let scale = fraction.bytes().fold(1, |scale, _| scale * 10);
    let bytes = || {
        let part = value_of(fraction)? * unit / scale;
        // CSI counts bytes in signed integers.
        i64::try_from(value_of(whole)?.checked_mul(unit)?.checked_add(part)?).ok()
    };
    bytes().map(i64::unsigned_abs).ok_or(TOO_LARGE)
}

fn unit_bytes(unit: &str) -> Option<u128> {
    let unit = unit.to_ascii_lowercase();
    let (prefix, base) = match unit.strip_suffix('b').unwrap_or(&unit).as_bytes() {
        [] => return Some(1),
        [prefix] => (*prefix, 1000_u128),
        [prefix, b'i'] => (*prefix, 1024),
        _ => return None,
    };
    b"kmgtpe".iter().zip(1..).find(|(known, _)| **known == prefix).map(|(_, power)| base.pow(power))
}

fn is_grouped_in_thousands(digits: &str) -> bool {
    digits.split_once(',').is_none_or(|(first, rest)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest.split(',').all(|group| group.len() == 3)
    })
}

fn value_of(digits: &str) -> Option<u128> {
    let mut digits = digits.chars().filter_map(|digit| digit.to_digit(10));
    digits.try_fold(0_u128, |value, digit| value.checked_mul(10)?.checked_add(digit.into()))
}
