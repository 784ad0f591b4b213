//! Go's layouts, which spell out a reference time. Times are in UTC.

use model::Timestamp;

use super::Sink;

pub const DEFAULT_LAYOUT: &str = "2006-01-02 15:04:05.999999999 -0700 MST";
pub const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// Each with its meaning for `strftime`. The first that matches is taken.
#[rustfmt::skip]
const ELEMENTS: [(&str, &str); 34] = [
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "UTC"),
    ("2006", "%Y"), ("_2006", "_%Y"), ("002", "%j"), ("__2", "%_j"), ("_2", "%e"),
    ("01", "%m"), ("02", "%d"), ("03", "%I"), ("04", "%M"), ("05", "%S"), ("06", "%y"),
    ("15", "%H"), ("1", "%-m"), ("2", "%-d"), ("3", "%-I"), ("4", "%-M"), ("5", "%-S"),
    ("PM", "%p"), ("pm", "%P"),
    ("-07:00:00", "+00:00:00"), ("-070000", "+000000"), ("-07:00", "+00:00"), ("-0700", "+0000"),
    ("-07", "+00"), ("Z07:00:00", "Z"), ("Z070000", "Z"), ("Z07:00", "Z"), ("Z0700", "Z"),
    ("Z07", "Z"),
];

pub fn write(sink: &mut Sink, time: Timestamp, mut layout: &str) {
    let time = jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default();
    while let Some(first) = layout.chars().next() {
        let element = ELEMENTS.iter().find(|(element, _)| layout.starts_with(element));
        let length = if let Some((element, meaning)) = element {
            sink.put(time.strftime(meaning).to_string());
            element.len()
        } else if let Some(digits) = fraction(layout) {
            let all = format!("{first}{:09}", time.subsec_nanosecond().unsigned_abs());
            let cut = &all[..=digits.len().min(9)];
            let trimmed = cut.trim_end_matches('0').trim_end_matches(first);
            sink.put(if digits.starts_with('9') { trimmed } else { cut });
            1 + digits.len()
        } else {
            sink.put_char(first);
            first.len_utf8()
        };
        layout = &layout[length..];
    }
}

/// The zeros or nines of a fraction of a second, if `layout` starts with one.
fn fraction(layout: &str) -> Option<&str> {
    let after = layout.strip_prefix(['.', ','])?;
    let digits = &after[..after.find(|next: char| !next.is_ascii_digit()).unwrap_or(after.len())];
    let is_all = |digit| !digits.is_empty() && digits.bytes().all(|next| next == digit);
    (is_all(b'0') || is_all(b'9')).then_some(digits)
}
