//! `format` and `formatlist`, with the verbs of Go's printf.

use unicode_segmentation::UnicodeSegmentation;

use super::Arguments;
use super::encoding::to_json_text;
use crate::hcl2::number::Number;
use crate::hcl2::{Budget, Outcome, Value};

/// Rust's own formatting takes no larger precision, and no float has a use for one.
const MAX_PRECISION: usize = 4096;

/// How many digits `%e` and `%f` show after the point by default; also where `%g` turns to `%e`.
const DEFAULT_PRECISION: usize = 6;

pub fn format(call: &Arguments) -> Outcome<Value> {
    render(&call.text(0)?, &call.values[1..], call.budget)
}

/// Formats once for each element of the list arguments, which must be equally long.
pub fn format_list(call: &Arguments) -> Outcome<Value> {
    let (template, values) = (call.text(0)?, &call.values[1..]);
    let mut lengths = values.iter().filter_map(|value| value.elements().ok()).map(<[_]>::len);
    let count = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != count) {
        return Err("the lists differ in length".into());
    }
    let row = |index: usize| {
        let pick = |value: &Value| value.elements().map_or(value, |list| &list[index]).clone();
        call.budget.charge(template.len() + values.len())?;
        render(&template, &values.iter().map(pick).collect::<Vec<_>>(), call.budget)
    };
    Ok(Value::list((0..count).map(row).collect::<Outcome<Vec<_>>>()?))
}

fn render(template: &str, values: &[Value], budget: &Budget) -> Outcome<Value> {
    let mut text = String::new();
    let mut rest = template;
    let (mut next, mut used) = (0, 0);
    while let Some((literal, after)) = rest.split_once('%') {
        text.push_str(literal);
        if let Some(after) = after.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }
        rest = after;
        let verb = Verb::parse(&mut rest)
            .ok_or("a % starts no valid verb; write %% for a percent sign")?;
        let index = verb.index.unwrap_or(next);
        let value = values.get(index).ok_or_else(|| format!("no value for %{}", verb.letter))?;
        (next, used) = (index + 1, used.max(index + 1));
        budget.admit_value(text.len().saturating_add(verb.width))?;
        let piece = verb.apply(value, budget).map_err(|why| format!("%{}: {why}", verb.letter))?;
        budget.charge(value.size() + piece.len())?;
        text.push_str(&piece);
    }
    if used < values.len() {
        return Err(format!("the format uses {used} of the {} values", values.len()));
    }
    Ok(Value::string(text + rest))
}

struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    index: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn parse(rest: &mut &'a str) -> Option<Self> {
        const DIGITS: &str = "0123456789";
        let take = |rest: &mut &'a str, set: &str| {
            let (taken, after) = rest.split_at(rest.find(|next| !set.contains(next))?);
            *rest = after;
            Some(taken)
        };
        let count =
            |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<usize>().ok() };
        let flags = take(rest, "0#-+ ")?;
        let width = count(take(rest, DIGITS)?)?;
        let (mut precision, mut index) = (None, None);
        if let Some(after) = rest.strip_prefix('.') {
            *rest = after;
            precision = Some(count(take(rest, DIGITS)?)?);
        }
        if let Some(after) = rest.strip_prefix('[') {
            let (digits, after) = after.split_once(']')?;
            index = Some(count(digits)?.checked_sub(1)?);
            *rest = after;
        }
        let letter = rest.chars().next().filter(char::is_ascii_alphabetic)?;
        *rest = &rest[1..];
        Some(Self { flags, width, precision, index, letter })
    }

    fn apply(&self, value: &Value, budget: &Budget) -> Outcome<String> {
        let truncated = || -> Outcome<String> {
            let length = self.precision.filter(|length| *length > 0).unwrap_or(usize::MAX);
            Ok(value.to_text()?.graphemes(true).take(length).collect())
        };
        let text = match (self.letter, value) {
            ('v', Value::String(text)) if !self.has('#') => text.to_string(),
            ('v', Value::Number(number)) if !self.has('#') => general(number.float(), None),
            ('v', _) => to_json_text(value, budget)?,
            ('t', _) => return Ok(value.to_bool()?.to_string()),
            ('s', _) => truncated()?,
            ('q', _) => to_json_text(&Value::string(truncated()?), budget)?,
            _ if self.precision > Some(MAX_PRECISION) => {
                return Err(format!("the precision passes the limit of {MAX_PRECISION}"));
            }
            ('b' | 'd' | 'o' | 'x' | 'X', _) => return Ok(self.integer(value.to_integer()?)),
            ('e' | 'E' | 'f' | 'g' | 'G', _) => return Ok(self.float(value.to_number()?)),
            _ => return Err("there is no such verb".into()),
        };
        Ok(self.pad("", &text, self.has('0')))
    }

    fn integer(&self, integer: i128) -> String {
        let magnitude = integer.unsigned_abs();
        let (prefix, digits) = match self.letter {
            'b' => ("0b", format!("{magnitude:b}")),
            'o' => ("0", format!("{magnitude:o}")),
            'x' => ("0x", format!("{magnitude:x}")),
            'X' => ("0X", format!("{magnitude:X}")),
            _ => ("", magnitude.to_string()),
        };
        let prefix = [self.sign(integer < 0), if self.has('#') { prefix } else { "" }].concat();
        let digits = format!("{digits:0>0$}", self.precision.unwrap_or(0));
        self.pad(&prefix, &digits, self.has('0') && self.precision.is_none())
    }

    fn float(&self, number: Number) -> String {
        let magnitude = number.float().abs();
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let digits = match self.letter {
            'f' => format!("{magnitude:.precision$}"),
            'e' | 'E' => with_signed_exponent(&format!("{magnitude:.precision$e}")),
            _ => general(magnitude, self.precision),
        };
        let digits = if self.letter.is_uppercase() { digits.to_uppercase() } else { digits };
        self.pad(self.sign(number.float() < 0.0), &digits, self.has('0'))
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn sign(&self, negative: bool) -> &'static str {
        match negative {
            true => "-",
            false if self.has('+') => "+",
            false if self.has(' ') => " ",
            false => "",
        }
    }

    fn pad(&self, prefix: &str, text: &str, with_zeros: bool) -> String {
        let shown = prefix.len() + text.graphemes(true).take(self.width).count();
        let missing = self.width.saturating_sub(shown);
        match (self.has('-'), with_zeros) {
            (true, _) => [prefix, text, &" ".repeat(missing)].concat(),
            (false, true) => [prefix, &"0".repeat(missing), text].concat(),
            (false, false) => [&" ".repeat(missing), prefix, text].concat(),
        }
    }
}

/// `%g`: the shortest digits, with an exponent only if that is small or large.
fn general(float: f64, significant: Option<usize>) -> String {
    let significant = significant.map(|digits| digits.max(1));
    let round = |digits: usize| format!("{float:.0$e}", digits - 1).parse().ok();
    let float = significant.and_then(round).unwrap_or(float);
    let scientific = format!("{float:e}");
    let plain = -4..significant.unwrap_or(DEFAULT_PRECISION) as i32;
    if plain.contains(&split_exponent(&scientific).1) {
        float.to_string()
    } else {
        with_signed_exponent(&scientific)
    }
}

/// Turns Rust's `1.5e3` into Go's `1.5e+03`.
fn with_signed_exponent(scientific: &str) -> String {
    let (mantissa, exponent) = split_exponent(scientific);
    format!("{mantissa}e{exponent:+03}")
}

fn split_exponent(scientific: &str) -> (&str, i32) {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, ""));
    (mantissa, exponent.parse().unwrap_or(0))
}
