//! Functions on strings. Lengths and offsets count what a reader sees as one character.

use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Function, MANY, format, function, pattern, texts};
use crate::hcl2::value::VALUE_BYTES;
use crate::hcl2::{Outcome, Value};

pub const FUNCTIONS: &[Function] = &[
    function("chomp", 1..=1, |call| {
        call.map_text(|text| text.trim_end_matches(['\r', '\n']).into())
    }),
    function("format", 1..=MANY, format::format),
    function("formatlist", 1..=MANY, format::format_list),
    function("indent", 2..=2, indent),
    function("join", 2..=MANY, join),
    function("lower", 1..=1, |call| call.map_text(|text| text.chars().map(lower).collect())),
    function("regex_replace", 3..=3, pattern::replace),
    function("replace", 3..=3, replace),
    function("split", 2..=2, split),
    function("strlen", 1..=1, |call| Ok(Value::integer(call.text(0)?.graphemes(true).count()))),
    function("strrev", 1..=1, reverse),
    function("substr", 3..=3, substring),
    function("title", 1..=1, |call| call.map_text(title)),
    function("trim", 2..=2, trim),
    function("trimprefix", 2..=2, |call| strip(call, |text, affix| text.strip_prefix(affix))),
    function("trimspace", 1..=1, |call| call.map_text(|text| text.trim().into())),
    function("trimsuffix", 2..=2, |call| strip(call, |text, affix| text.strip_suffix(affix))),
    function("upper", 1..=1, |call| call.map_text(|text| text.chars().map(upper).collect())),
];

/// As in Go, a change of case never changes the number of characters, so `ß` stays.
fn upper(character: char) -> char {
    let mut capital = character.to_uppercase();
    capital.next().filter(|_| capital.len() == 0).unwrap_or(character)
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn title(text: &str) -> String {
    let separates = |before: char| {
        before.is_whitespace() || before.is_ascii() && !before.is_alphanumeric() && before != '_'
    };
    let pairs = std::iter::once(' ').chain(text.chars()).zip(text.chars());
    pairs.map(|(before, this)| if separates(before) { upper(this) } else { this }).collect()
}

pub fn reverse(call: &Arguments) -> Outcome<Value> {
    call.map_text(|text| text.graphemes(true).rev().collect())
}

fn indent(call: &Arguments) -> Outcome<Value> {
    let (width, text) = (call.integer(0)?, call.text(1)?);
    call.admit(text.split('\n').count(), width)?;
    // The padding is made even if no line takes it.
    call.budget.charge(width)?;
    Ok(Value::string(text.replace('\n', &format!("\n{}", " ".repeat(width)))))
}

fn join(call: &Arguments) -> Outcome<Value> {
    let (separator, parts) = (call.text(0)?, call.rest(1, texts)?.concat());
    call.admit(parts.len(), separator.len())?;
    Ok(Value::string(parts.join(&separator)))
}

fn replace(call: &Arguments) -> Outcome<Value> {
    let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
    call.admit(text.matches(&*old).count(), new.len())?;
    Ok(Value::string(text.replace(&*old, &new)))
}

fn split(call: &Arguments) -> Outcome<Value> {
    let (separator, text) = (call.text(0)?, call.text(1)?);
    let parts = text.split(&*separator).filter(|part| !separator.is_empty() || !part.is_empty());
    call.admit(parts.clone().count(), VALUE_BYTES)?;
    Ok(Value::list(parts.map(Value::string)))
}

/// A negative offset counts from the end, and a negative length takes all the rest.
fn substring(call: &Arguments) -> Outcome<Value> {
    let (offset, length): (isize, isize) = (call.integer(1)?, call.integer(2)?);
    call.map_text(|text| {
        let from_end = |_| text.graphemes(true).count().saturating_add_signed(offset);
        let start = usize::try_from(offset).unwrap_or_else(from_end);
        text.graphemes(true).skip(start).take(length.try_into().unwrap_or(usize::MAX)).collect()
    })
}

fn trim(call: &Arguments) -> Outcome<Value> {
    let unwanted: std::collections::BTreeSet<char> = call.text(1)?.chars().collect();
    call.map_text(|text| text.trim_matches(|character| unwanted.contains(&character)).into())
}

fn strip(call: &Arguments, remove: for<'a> fn(&'a str, &str) -> Option<&'a str>) -> Outcome<Value> {
    let affix = call.text(1)?;
    call.map_text(|text| remove(text, &affix).unwrap_or(text).into())
}
