//! Go's `fmt.Sprintf`. As there, a mistake is written into the text.

use super::{Sink, escape, float, hex};
use crate::budget::Budget;
use crate::error::Fallible;
use crate::value::Value;

/// A wider field is a mistake.
const MAX_WIDTH: usize = 1_000_000;
/// No float has more digits that are not zero.
const MAX_FLOAT_PRECISION: usize = 1100;

#[derive(Default, Clone, Copy)]
struct Spec {
    is_left: bool,
    has_plus: bool,
    has_space: bool,
    has_zeros: bool,
    is_alternate: bool,
    width: usize,
    precision: Option<usize>,
    verb: char,
}

struct Reader<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    is_reordered: bool,
}

/// It pays for each use of a value, since one can be used many times.
pub fn write(sink: &mut Sink, format: &str, values: &[Value], budget: &mut Budget) -> Fallible<()> {
    let mut reader = Reader { rest: format, values, next: 0, is_reordered: false };
    while let Some((text, rest)) = reader.rest.split_once('%') {
        sink.put(text);
        reader.rest = rest;
        match reader.spec() {
            Err(mistake) => sink.put(mistake),
            Ok(Spec { verb: '%', .. }) => sink.put("%"),
            Ok(spec) => match reader.take() {
                Some(value) => {
                    budget.step(1)?;
                    budget.read(value.weight() + spec.precision.unwrap_or(0))?;
                    spec.write(sink, value);
                }
                None => sink.put(format!("%!{}(MISSING)", spec.verb)),
            },
        }
        sink.check()?;
    }
    sink.put(reader.rest);
    if !reader.is_reordered && reader.next < values.len() {
        sink.put("%!(EXTRA ");
        let plain = Spec { verb: 'v', ..Spec::default() };
        sink.join(&values[reader.next..], ", ", |sink, value| plain.write_typed(sink, value));
        sink.put(")");
    }
    Ok(())
}

impl<'a> Reader<'a> {
    fn take(&mut self) -> Option<&'a Value> {
        self.values.get(self.next).inspect(|_| self.next += 1)
    }

    fn skip(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    fn spec(&mut self) -> Result<Spec, &'static str> {
        let rest = self.rest.trim_start_matches(['-', '+', ' ', '0', '#']);
        let flags = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        let width = self.number().ok_or("%!(BADWIDTH)")?;
        let precision = self.skip('.').then(|| self.number().ok_or("%!(BADPREC)")).transpose()?;
        self.reorder().ok_or("%!(BADINDEX)")?;
        let verb = self.rest.chars().next().ok_or("%!(NOVERB)")?;
        self.skip(verb);
        Ok(Spec {
            is_left: flags.contains('-') || width < 0,
            has_plus: flags.contains('+'),
            has_space: flags.contains(' '),
            has_zeros: flags.contains('0'),
            is_alternate: flags.contains('#'),
            width: width.unsigned_abs() as usize,
            precision: precision.and_then(|digits| digits.try_into().ok()),
            verb,
        })
    }

    /// A width or a precision, which is 0 if none is written.
    fn number(&mut self) -> Option<i64> {
        self.reorder()?;
        let number = if self.skip('*') {
            let Value::Int(number) = self.take()? else { return None };
            *number
        } else {
            self.digits()?
        };
        (number.unsigned_abs() <= MAX_WIDTH as u64).then_some(number)
    }

    fn digits(&mut self) -> Option<i64> {
        let end = self.rest.find(|next: char| !next.is_ascii_digit());
        let (digits, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        if digits.is_empty() { Some(0) } else { digits.parse().ok() }
    }

    /// Follows a `[2]`.
    fn reorder(&mut self) -> Option<()> {
        if self.skip('[') {
            self.is_reordered = true;
            self.next = usize::try_from(self.digits()? - 1).ok()?;
            self.skip(']').then_some(())?;
        }
        Some(())
    }
}

impl Spec {
    fn write(self, sink: &mut Sink, value: &Value) {
        if self.verb == 'T' {
            return self.pad(sink, type_name(value).as_bytes());
        }
        sink.walk(value, &mut |sink, scalar| {
            if self.scalar(sink, scalar).is_none() {
                sink.put(format!("%!{}(", self.verb));
                Self { verb: 'v', ..self }.write_typed(sink, scalar);
                sink.put(")");
            }
        });
    }

    fn write_typed(self, sink: &mut Sink, value: &Value) {
        if !matches!(value, Value::Nil) {
            sink.put(format!("{}=", type_name(value)));
        }
        self.write(sink, value);
    }

    /// `None` if the verb does not suit the value.
    fn scalar(self, sink: &mut Sink, value: &Value) -> Option<()> {
        match (value, self.verb) {
            (Value::Int(number), _) => self.int(sink, *number)?,
            (Value::Float(number), _) => self.float(sink, *number)?,
            (Value::Text(text), _) => self.text(sink, text)?,
            (Value::Time(time), 'd') => self.int(sink, time.0)?,
            (Value::Bool(_), 't') | (Value::Time(_), 's') | (_, 'v') => {
                self.pad_with(sink, |field| field.show(value));
            }
            _ => return None,
        }
        Some(())
    }

    fn int(mut self, sink: &mut Sink, number: i64) -> Option<()> {
        let size = number.unsigned_abs();
        let character = u32::try_from(number).ok().and_then(char::from_u32);
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let (prefix, digits) = match self.verb {
            'd' | 'v' => ("", size.to_string()),
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'O' => ("0o", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'c' | 'q' | 'U' => {
                self.pad_with(sink, |field| match self.verb {
                    'c' => field.put(character),
                    'q' => escape::quote(field, character.as_bytes(), '\'', self.has_plus),
                    _ => field.put(format!("U+{number:04X}")),
                });
                return Some(());
            }
            _ => return None,
        };
        let prefix = if self.is_alternate || self.verb == 'O' { prefix } else { "" };
        self.has_zeros &= self.precision.is_none();
        self.has_plus &= self.verb != 'v';
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        self.number(sink, number < 0, prefix, &(zeros + &digits));
        Some(())
    }

    fn float(mut self, sink: &mut Sink, number: f64) -> Option<()> {
        let precision = self.precision.map(|digits| digits.min(MAX_FLOAT_PRECISION));
        let text = match self.verb {
            'f' | 'F' => float::fixed(number, precision.unwrap_or(6)),
            'e' | 'E' => float::exponential(number, precision.unwrap_or(6)),
            'g' | 'G' | 'v' => float::general(number, precision),
            _ => return None,
        };
        let text = if self.verb.is_uppercase() { text.replace('e', "E") } else { text };
        self.has_plus = self.has_plus && self.verb != 'v' || text.starts_with('+');
        self.number(sink, text.starts_with('-'), "", text.trim_start_matches(['+', '-']));
        Some(())
    }

    /// Zeros go after the sign, and spaces before it.
    fn number(self, sink: &mut Sink, is_negative: bool, prefix: &str, digits: &str) {
        let signs = [(is_negative, "-"), (self.has_plus, "+"), (self.has_space, " ")];
        let sign = signs.into_iter().find(|(applies, _)| *applies).map_or("", |(_, sign)| sign);
        let room = if self.has_zeros && !self.is_left { self.width } else { 0 };
        let zeros = "0".repeat(room.saturating_sub(sign.len() + digits.len()));
        self.pad(sink, format!("{sign}{prefix}{zeros}{digits}").as_bytes());
    }

    fn text(self, sink: &mut Sink, text: &[u8]) -> Option<()> {
        let mut starts = (0..text.len()).filter(|at| starts_character(text[*at]));
        let end = self.precision.and_then(|count| starts.nth(count));
        let cut = &text[..end.unwrap_or(text.len())];
        match self.verb {
            's' => self.pad(sink, cut),
            'v' if !self.is_alternate => self.pad(sink, cut),
            'q' | 'v' => self.pad_with(sink, |field| escape::quote(field, cut, '"', self.has_plus)),
            'x' | 'X' => self.pad_with(sink, |field| {
                let bytes = &text[..self.precision.unwrap_or(text.len()).min(text.len())];
                let prefix = if self.is_alternate { "0x" } else { "" };
                let groups = bytes.chunks(if self.has_space { 1 } else { usize::MAX });
                field.join(groups, " ", |field, group| {
                    let digits = format!("{prefix}{}", hex(group));
                    field.put(if self.verb == 'X' { digits.to_uppercase() } else { digits });
                });
            }),
            _ => return None,
        }
        Some(())
    }

    fn pad_with(self, sink: &mut Sink, write: impl FnOnce(&mut Sink)) {
        let mut field = Sink::new(sink.name, sink.limit);
        write(&mut field);
        sink.has_overflowed |= field.has_overflowed;
        self.pad(sink, &field.bytes);
    }

    fn pad(self, sink: &mut Sink, text: &[u8]) {
        let length = text.iter().filter(|byte| starts_character(**byte)).count();
        let room = self.width.saturating_sub(length);
        let (before, after) = if self.is_left { (0, room) } else { (room, 0) };
        sink.repeat(if self.has_zeros { "0" } else { " " }, before);
        sink.put(text);
        sink.repeat(" ", after);
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float64",
        Value::Text(_) => "string",
        Value::Time(_) => "time.Time",
        Value::List(_) => "[]interface {}",
        Value::Map(_) => "map[string]interface {}",
        Value::Record(_) | Value::Scratch => "struct",
    }
}
