//! Reads a `config` block, or a block within one, in each shape that HCL and JSON give it.
//!
//! No problem here shows a value that could be a secret.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::Report;
use crate::decode::is_empty;
use crate::suggest::{did_you_mean, quoted};

pub(super) struct Settings<'a> {
    pub report: &'a mut Report,
    unread: Map<String, Value>,
    /// What an unread key may be a misspelling of.
    known: Vec<&'static str>,
}

impl Settings<'_> {
    /// Refuses each key that `read` does not ask for, as no setting of `owner`.
    pub fn read<T>(
        owner: &str,
        block: Map<String, Value>,
        report: &mut Report,
        read: impl FnOnce(&mut Settings<'_>) -> T,
    ) -> T {
        let mut settings = Settings { report, unread: block, known: Vec::new() };
        let result = read(&mut settings);
        for (key, _) in settings.unread.iter().filter(|(_, value)| !value.is_null()) {
            let (key, hint) = (quoted(key), did_you_mean(key, settings.known.iter().copied()));
            settings.report.problem(format_args!("{key} is not a setting of {owner}{hint}"));
        }
        result
    }

    pub fn peek(&self, key: &str) -> &Value {
        self.unread.get(key).unwrap_or(&Value::Null)
    }

    fn take(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        self.unread.remove(key).filter(|value| !value.is_null())
    }

    /// Lets a key pass only if it asks for nothing, or is one of `harmless`.
    pub fn refuse(&mut self, key: &'static str, harmless: &[&str], advice: &str) {
        let Some(value) = self.take(key) else { return };
        let is_harmless = |text: String| text == "false" || harmless.contains(&text.as_str());
        let separator = if advice.is_empty() { "" } else { "; " };
        self.report.require(
            is_empty(&value) || value == json!([{}]) || scalar(&value).is_some_and(is_harmless),
            format_args!("{key} is not supported yet{separator}{advice}"),
        );
    }

    /// `None` if it is empty.
    pub fn text(&mut self, key: &'static str) -> Option<String> {
        let value = self.take(key)?;
        text(key, &value, self.report).filter(|text| !text.is_empty())
    }

    pub fn required(&mut self, key: &'static str) -> String {
        let is_missing = self.peek(key).is_null() || self.peek(key) == "";
        self.report.require(!is_missing, format_args!("{key} is missing"));
        self.text(key).unwrap_or_default()
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, known: &[(&str, T)]) -> Option<T> {
        let word = self.text(key)?;
        self.report.choice(key, &word, known)
    }

    pub fn flag(&mut self, key: &'static str) -> bool {
        let word = self.take(key).map_or(Some("false".into()), |value| scalar(&value));
        let flag = word.and_then(|word| word.parse().ok());
        self.report.require(flag.is_some(), format_args!("{key} must be true or false"));
        flag.unwrap_or_default()
    }

    pub fn number<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Option<T>
    where
        T: Copy + Into<i64> + TryFrom<i64>,
    {
        let number = scalar(&self.take(key)?).and_then(|text| text.parse().ok());
        self.report.require(number.is_some(), format_args!("{key} must be a whole number"));
        number.map(|number| self.report.number(key, Some(number), range))
    }

    /// `None` if it is 0.
    pub fn bytes(&mut self, key: &'static str) -> Option<u64> {
        let bytes = parse_bytes(&self.text(key)?);
        self.report.require(
            bytes.is_some(),
            format_args!(r#"{key} must be a number of bytes, or a size such as "64m""#),
        );
        bytes.filter(|bytes| *bytes != 0)
    }

    pub fn texts(&mut self, key: &'static str) -> Vec<String> {
        let Some(value) = self.take(key) else { return Vec::new() };
        let Value::Array(items) = value else {
            self.report.problem(format_args!("{key} must be a list of strings"));
            return Vec::new();
        };
        let item = |(index, item)| text(&format!("{key}[{index}]"), item, self.report);
        items.iter().enumerate().filter_map(item).collect()
    }

    /// Several blocks make one map.
    pub fn map(&mut self, key: &'static str) -> BTreeMap<String, String> {
        let entries = self.objects(key).into_iter().flatten().filter(|(_, value)| !value.is_null());
        let entry = |(name, value): (String, Value)| {
            self.report.no_nul(format_args!("{key}: a name"), &name);
            let value =
                text(&format!("{key}: the value of {}", quoted(&name)), &value, self.report);
            Some((name, value?))
        };
        entries.filter_map(entry).collect()
    }

    pub fn block<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Settings<'_>) -> T,
    ) -> Option<T> {
        let mut blocks = self.objects(key);
        self.report.require(blocks.len() <= 1, format_args!("{key} is given more than once"));
        let block = blocks.pop()?;
        Some(self.report.within(key, |report| Settings::read(key, block, report, read)))
    }

    pub fn blocks<T>(&mut self, key: &'static str, read: fn(&mut Settings<'_>) -> T) -> Vec<T> {
        let blocks = self.objects(key).into_iter().zip(1..);
        let read = |(block, number)| {
            let place = format!("{key} {number}");
            self.report.within(place, |report| Settings::read(key, block, report, read))
        };
        blocks.map(read).collect()
    }

    /// HCL gives a block as a list of one object, and JSON may give the object alone.
    fn objects(&mut self, key: &'static str) -> Vec<Map<String, Value>> {
        let items = match self.take(key) {
            Some(Value::Array(items)) => items,
            other => Vec::from_iter(other),
        };
        let object = |item| if let Value::Object(object) = item { Some(object) } else { None };
        let objects: Option<Vec<_>> = items.into_iter().map(object).collect();
        self.report.require(objects.is_some(), format_args!("{key} must be a block"));
        objects.unwrap_or_default()
    }
}

/// HCL leaves numbers and booleans as they are, even where a string is wanted, and the reverse.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn text(field: &str, value: &Value, report: &mut Report) -> Option<String> {
    let text = scalar(value);
    report.require(text.is_some(), format_args!("{field} must be a string"));
    report.no_nul(field, text.as_deref().unwrap_or_default());
    text.filter(|text| !text.contains('\0'))
}

/// As Podman and the kernel read a size: each unit is 1024 times the last.
pub(super) fn parse_bytes(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let shift = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<i64>().ok()?.checked_mul(1 << shift)?.try_into().ok()
}
