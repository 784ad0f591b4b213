//! Functions on RFC 3339 timestamps, which keep the offset that they were written with.

use api::duration;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;

use super::{Arguments, Function, function};

use crate::hcl2::{Outcome, Value};

pub const FUNCTIONS: &[Function] =
    &[function("formatdate", 2..=2, format_date), function("timeadd", 2..=2, add)];

/// Each verb of `formatdate` that `strftime` has too.
const VERBS: [(&str, &str); 19] = [
    ("YYYY", "%Y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("DD", "%d"),
    ("D", "%-d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("hh", "%H"),
    ("h", "%-H"),
    ("HH", "%I"),
    ("H", "%-I"),
    ("AA", "%p"),
    ("aa", "%P"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
];

struct Moment {
    local: DateTime,
    offset_minutes: i32,
}

impl Moment {
    fn parse(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time()?);
        Some(Self { local, offset_minutes: pieces.to_numeric_offset()?.seconds() / 60 })
    }

    fn read(value: &Value) -> Outcome<Self> {
        Self::parse(&value.to_text()?)
            .ok_or_else(|| value.is_not("a time such as 2006-01-02T15:04:05Z"))
    }

    fn verb(&self, verb: &str) -> Option<String> {
        let sign = if self.offset_minutes < 0 { '-' } else { '+' };
        let (hours, minutes) = (self.offset_minutes.abs() / 60, self.offset_minutes.abs() % 60);
        Some(match verb {
            "Z" if self.offset_minutes == 0 => "Z".into(),
            "ZZZ" if self.offset_minutes == 0 => "UTC".into(),
            "Z" | "ZZZZZ" => format!("{sign}{hours:02}:{minutes:02}"),
            "ZZZ" | "ZZZZ" => format!("{sign}{hours:02}{minutes:02}"),
            "YY" => format!("{:02}", self.local.year() % 100),
            _ => {
                jiff::fmt::strtime::format(VERBS.iter().find(|pair| pair.0 == verb)?.1, self.local)
                    .ok()?
            }
        })
    }

    /// Fills in the verbs of `layout`. Text in single quotes is literal, and `''` is one quote.
    fn format(&self, mut layout: &str) -> Outcome<String> {
        let mut text = String::new();
        let mut quoted = false;
        while let Some(character) = layout.chars().next() {
            let mut rest = &layout[character.len_utf8()..];
            if let Some(after) = layout.strip_prefix("''") {
                text.push('\'');
                rest = after;
            } else if character == '\'' {
                quoted = !quoted;
            } else if quoted || !character.is_ascii_alphabetic() {
                text.push(character);
            } else {
                rest = layout.trim_start_matches(character);
                let verb = &layout[..layout.len() - rest.len()];
                text +=
                    &self.verb(verb).ok_or_else(|| format!("there is no date verb {verb:?}"))?;
            }
            layout = rest;
        }
        if quoted { Err("a quote in the format is never closed".into()) } else { Ok(text) }
    }

    fn rfc3339(&self) -> Outcome<String> {
        self.format("YYYY-MM-DD'T'hh:mm:ssZ")
    }
}

fn format_date(call: &Arguments) -> Outcome<Value> {
    call.get(1, Moment::read)?.format(&call.text(0)?).map(Value::string)
}

fn add(call: &Arguments) -> Outcome<Value> {
    let moment = call.get(0, Moment::read)?;
    let nanoseconds = duration::parse(&call.text(1)?)
        .ok_or_else(|| format!("expected {}", duration::EXPECTED))?;
    let local = moment.local.checked_add(SignedDuration::from_nanos(nanoseconds));
    let local = local.map_err(|error| error.to_string())?;
    Moment { local, ..moment }.rfc3339().map(Value::string)
}

/// The RFC 3339 form of a YAML date or timestamp.
pub fn from_yaml(text: &str) -> Option<String> {
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let completed = ["", "Z", "T00:00:00Z"].into_iter().map(|ending| format!("{text}{ending}"));
    completed.filter_map(|text| Moment::parse(&text)).next()?.rfc3339().ok()
}
