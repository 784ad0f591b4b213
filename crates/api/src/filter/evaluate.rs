//! Holds a parsed filter against one object.

use std::cell::Cell;

use serde_json::Value;

use super::{Each, Error, Expression, Selector, Test};
use crate::suggest::{did_you_mean, quoted};

/// The object, and the names that enclosing `any` and `all` have bound, innermost last.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    object: &'a Value,
    bound: Vec<(&'a str, &'a Value)>,
    steps_left: &'a Cell<usize>,
}

impl<'a> Scope<'a> {
    pub fn new(object: &'a Value, steps_left: &'a Cell<usize>) -> Self {
        Self { object, bound: Vec::new(), steps_left }
    }

    pub fn holds(&self, expression: &Expression) -> Result<bool, Error> {
        match expression {
            Expression::Or(parts) => decide(false, parts.iter().map(|part| self.holds(part))),
            Expression::And(parts) => decide(true, parts.iter().map(|part| self.holds(part))),
            Expression::Not(inner) => self.holds(inner).map(|holds| !holds),
            Expression::Test(selector, test) => {
                let value = self.select(selector)?;
                self.pay_for(value, test)?;
                passes(value, test).map_err(|message| selector.mismatch(message))
            }
            Expression::Each(each) => self.each(each),
        }
    }

    /// A search cannot be interrupted, so it pays for its worst case first.
    fn pay_for(&self, value: &Value, test: &Test) -> Result<(), Error> {
        if let (Test::Matches { width, .. }, Value::String(text)) = (test, value) {
            let left = self.steps_left.get().checked_sub(text.len().saturating_mul(*width));
            self.steps_left.set(left.ok_or(Error::TooCostly)?);
        }
        Ok(())
    }

    fn each(&self, each: &Each) -> Result<bool, Error> {
        let entries: Vec<(Value, &Value)> = match self.select(&each.collection)? {
            Value::Null => Vec::new(),
            Value::Array(items) => (0_usize..).map(Value::from).zip(items).collect(),
            Value::Object(map) => map.iter().map(|(key, item)| (key[..].into(), item)).collect(),
            _ => return Err(each.collection.mismatch("it is not a list or a map".into())),
        };
        let outcomes = entries.iter().map(|(key, item)| {
            let mut scope = self.clone();
            match &each.key {
                Some(key_name) => scope.bound.extend([(&**key_name, key), (&*each.name, *item)]),
                None => scope.bound.push((&each.name, if key.is_string() { key } else { item })),
            }
            scope.holds(&each.body)
        });
        decide(each.all, outcomes)
    }

    fn select(&self, selector: &Selector) -> Result<&'a Value, Error> {
        let bound = self.bound.iter().rev().find(|(name, _)| *name == selector.first);
        let start = bound.map(|(_, value)| *value).or_else(|| self.object.get(&selector.first));
        let start = start.ok_or_else(|| {
            let fields = self.object.as_object().into_iter().flat_map(|map| map.keys());
            let hint = did_you_mean(&selector.first, fields.map(String::as_str));
            selector.mismatch(format!("there is no field {}{hint}", quoted(&selector.first)))
        })?;
        Ok(selector.rest.iter().fold(start, |value, step| match step.parse::<usize>() {
            Ok(index) if value.is_array() => &value[index],
            _ => &value[step],
        }))
    }
}

impl Selector {
    fn mismatch(&self, message: String) -> Error {
        let selector = self.rest.iter().fold(self.first.clone(), |path, step| path + "." + step);
        Error::Mismatch { selector, message }
    }
}

/// Whether all of the outcomes hold, or any. It stops at the first that settles it.
fn decide(
    all: bool,
    mut outcomes: impl Iterator<Item = Result<bool, Error>>,
) -> Result<bool, Error> {
    outcomes.find(|outcome| *outcome != Ok(all)).unwrap_or(Ok(all))
}

fn passes(value: &Value, test: &Test) -> Result<bool, String> {
    match (test, value) {
        (Test::IsEmpty | Test::IsNil, Value::Null) => Ok(true),
        (_, Value::Null) => Ok(false),
        // Nomad keeps an empty list or map as nil.
        (Test::IsEmpty | Test::IsNil, Value::Array(items)) => Ok(items.is_empty()),
        (Test::IsEmpty | Test::IsNil, Value::Object(map)) => Ok(map.is_empty()),
        (Test::IsNil, _) => Ok(false),
        (Test::IsEmpty, Value::String(text)) => Ok(text.is_empty()),
        (Test::IsEmpty, _) => Err("only a string, a list or a map can be empty".into()),
        (Test::Equals(wanted), _) => equals(value, wanted),
        (Test::Contains(wanted), Value::String(text)) => Ok(text.contains(wanted)),
        (Test::Contains(wanted), Value::Object(map)) => Ok(map.contains_key(wanted)),
        (Test::Contains(wanted), Value::Array(items)) => {
            Ok(items.iter().any(|item| equals(item, wanted) == Ok(true)))
        }
        (Test::Contains(_), _) => Err("only a string, a list or a map can contain a value".into()),
        (Test::Matches { regex, .. }, Value::String(text)) => Ok(regex.is_match(text)),
        (Test::Matches { .. }, _) => Err("only a string can match a pattern".into()),
    }
}

/// The filter's text is read as whatever type the value has.
fn equals(value: &Value, wanted: &str) -> Result<bool, String> {
    let is_not = |kind: &str| format!("it is {kind}, and {} is not", quoted(wanted));
    match value {
        Value::String(text) => Ok(text == wanted),
        Value::Bool(set) => {
            let wanted = wanted.to_ascii_lowercase().parse::<bool>();
            wanted.map(|wanted| wanted == *set).map_err(|_| is_not("true or false"))
        }
        // Times in nanoseconds are too large for a float to tell apart.
        Value::Number(number) => match (number.as_i128(), wanted.parse::<i128>()) {
            (Some(number), Ok(wanted)) => Ok(number == wanted),
            _ => {
                let wanted = wanted.parse::<f64>().map_err(|_| is_not("a number"))?;
                Ok(number.as_f64() == Some(wanted))
            }
        },
        _ => Err("a list or a map cannot equal a value; use `contains`".into()),
    }
}
