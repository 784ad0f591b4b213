//! Nomad's function library.
//!
//! A call is charged the size of its arguments and of its result. A function whose result or effort
//! can be far larger than its arguments asks the budget first.

mod collection;
mod crypto;
mod encoding;
mod file;
mod format;
mod network;
mod numeric;
mod pattern;
mod string;
mod time;
mod yaml_decode;
mod yaml_encode;

use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use super::number::Number;
use super::{Budget, Outcome, Value};

/// The upper end of the arity of a function that takes any number of arguments.
const MANY: usize = usize::MAX;

/// These pick from a collection without reading it, so they are cheap however large it is.
const CONSTANT_TIME: [&str; 4] = ["element", "index", "length", "lookup"];

pub struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    run: fn(&Arguments) -> Outcome<Value>,
}

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    run: fn(&Arguments) -> Outcome<Value>,
) -> Function {
    Function { name, arity, run }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        string::FUNCTIONS,
        collection::FUNCTIONS,
        numeric::FUNCTIONS,
        encoding::FUNCTIONS,
        crypto::FUNCTIONS,
        time::FUNCTIONS,
        network::FUNCTIONS,
        file::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

impl Function {
    pub fn call(
        &self,
        values: &[Value],
        budget: &Budget,
        base_dir: Option<&Path>,
    ) -> Outcome<Value> {
        if !self.arity.contains(&values.len()) {
            let wanted = match (*self.arity.start(), *self.arity.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(format!("expected {wanted} argument(s), found {}", values.len()));
        }
        let arguments = Arguments { values, budget, base_dir };
        if CONSTANT_TIME.contains(&self.name) {
            // The key is read, and may be a long string.
            budget.charge(values.get(1).map_or(0, Value::size))?;
            return (self.run)(&arguments);
        }
        values.iter().try_for_each(|value| budget.charge(value.size()))?;
        let result = (self.run)(&arguments)?;
        budget.admit_value(result.size())?;
        budget.charge(result.size()).map(|()| result)
    }
}

/// What a function is called with. Its arity is already checked.
struct Arguments<'a> {
    values: &'a [Value],
    budget: &'a Budget,
    base_dir: Option<&'a Path>,
}

impl<'a> Arguments<'a> {
    fn get<T>(&self, index: usize, read: impl FnOnce(&'a Value) -> Outcome<T>) -> Outcome<T> {
        read(&self.values[index]).map_err(|why| format!("argument {}: {why}", index + 1))
    }

    /// The arguments from `first` on.
    fn rest<T>(&self, first: usize, read: impl Fn(&'a Value) -> Outcome<T>) -> Outcome<Vec<T>> {
        (first..self.values.len()).map(|index| self.get(index, &read)).collect()
    }

    fn text(&self, index: usize) -> Outcome<Rc<str>> {
        self.get(index, Value::to_text)
    }

    fn number(&self, index: usize) -> Outcome<Number> {
        self.get(index, Value::to_number)
    }

    fn integer<T: TryFrom<i128>>(&self, index: usize) -> Outcome<T> {
        self.get(index, Value::to_integer)
    }

    fn list(&self, index: usize) -> Outcome<&'a [Value]> {
        self.get(index, Value::elements)
    }

    /// The string that `change` makes of the first argument.
    fn map_text(&self, change: impl FnOnce(&str) -> String) -> Outcome<Value> {
        Ok(Value::string(change(&self.text(0)?)))
    }

    /// Refuses a result of `count` parts of `bytes` each, if that is too large.
    fn admit(&self, count: usize, bytes: usize) -> Outcome<()> {
        self.budget.admit_value(count.saturating_mul(bytes))
    }
}

/// The elements of a list, as strings.
fn texts(list: &Value) -> Outcome<Vec<Rc<str>>> {
    list.elements()?.iter().map(Value::to_text).collect()
}
