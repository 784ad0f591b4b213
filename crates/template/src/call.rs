//! What a function is, and what it is given.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use crate::error::Fallible;
use crate::format::Sink;
use crate::render::Renderer;
use crate::value::{Entries, SLOT_BYTES, Value};

/// As many arguments as there are.
pub const ANY: usize = usize::MAX;

pub type Body = fn(&mut Call<'_, '_>) -> Fallible<Value>;

pub struct Function {
    pub name: &'static str,
    pub kind: Kind,
    arity: RangeInclusive<usize>,
    body: Body,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It pays for reading all of its arguments.
    Thorough,
    /// It takes no longer for a larger list or map.
    Quick,
    /// Quick, and its first argument is the value that it was taken of.
    Method,
    /// No argument is evaluated after one of this truth, which is then its only one.
    StopsAt(bool),
}

pub const fn function(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, kind: Kind::Thorough, arity, body }
}

impl Function {
    pub const fn of_kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    fn check_arity(&self, count: usize) -> Fallible<()> {
        let count = count - usize::from(self.kind == Kind::Method);
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            _ if self.arity.contains(&count) => return Ok(()),
            (least, ANY) => format!("at least {least}"),
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        };
        Err(format!("wrong number of arguments: it takes {wanted}, and got {count}").into())
    }
}

pub struct Call<'a, 'w> {
    pub renderer: &'a mut Renderer<'w>,
    /// As many as the function's arity allows.
    pub arguments: &'a [Value],
    pub at: usize,
    /// All of its arguments are written out in the template.
    is_literal: bool,
}

impl<'a, 'w> Call<'a, 'w> {
    pub fn run(
        renderer: &'a mut Renderer<'w>,
        function: &Function,
        at: usize,
        arguments: &'a [Value],
        is_literal: bool,
    ) -> Fallible<Value> {
        let mut call = Self { renderer, arguments, at, is_literal };
        call.invoke(function).map_err(|fault| fault.in_call(function.name, at))
    }

    fn invoke(&mut self, function: &Function) -> Fallible<Value> {
        function.check_arity(self.arguments.len())?;
        let cost = |argument: &Value| match function.kind {
            Kind::Thorough => argument.weight(),
            _ => argument.as_bytes().map_or(0, <[u8]>::len),
        };
        let bytes = self.arguments.iter().map(cost).fold(0, usize::saturating_add);
        self.renderer.budget.allow(bytes)?;
        self.renderer.budget.read(bytes)?;
        let value = (function.body)(self)?;
        self.renderer.budget.admit(value)
    }

    /// Whether a message may show the arguments, which then cannot hold a secret.
    pub fn may_quote(&self) -> bool {
        self.is_literal || !self.renderer.reads.has_seen_secrets
    }

    /// The first argument for a message, or `otherwise` if it might hold a secret.
    pub fn quoted_or(&self, otherwise: &str) -> String {
        match self.text(0) {
            Ok(text) if self.may_quote() => format!("{:?}", &text[..text.floor_char_boundary(256)]),
            _ => otherwise.to_owned(),
        }
    }

    /// Makes a string, of bounded size.
    pub fn write(&self, write: impl FnOnce(&mut Sink)) -> Fallible<Value> {
        let mut sink = self.renderer.budget.sink();
        write(&mut sink);
        sink.value()
    }

    /// Makes a list, of bounded length.
    pub fn collect<T: Into<Value>>(&self, items: impl Iterator<Item = T>) -> Fallible<Value> {
        let too_many = self.renderer.budget.largest_value() / SLOT_BYTES + 1;
        let list = Value::list(items.take(too_many));
        self.renderer.budget.allow(list.weight()).map(|()| list)
    }

    fn typed<T>(
        &self,
        position: usize,
        wanted: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Fallible<T> {
        let value = &self.arguments[position];
        let wrong = || format!("argument {} is {}, not {wanted}", position + 1, value.kind());
        convert(value).ok_or_else(|| wrong().into())
    }

    pub fn bytes(&self, position: usize) -> Fallible<&'a [u8]> {
        self.typed(position, "a string", Value::as_bytes)
    }

    pub fn text(&self, position: usize) -> Fallible<Cow<'a, str>> {
        self.typed(position, "a string", Value::as_text)
    }

    /// Empty if there is no such argument.
    pub fn optional_text(&self, position: usize) -> Fallible<Cow<'a, str>> {
        if position < self.arguments.len() { self.text(position) } else { Ok("".into()) }
    }

    /// Any value, as it prints.
    pub fn shown(&self, value: &Value) -> Fallible<String> {
        let shown = self.write(|sink| sink.show(value))?;
        Ok(shown.as_text().unwrap_or_default().into_owned())
    }

    pub fn int(&self, position: usize) -> Fallible<i64> {
        self.typed(position, "an integer", |value| match *value {
            Value::Int(number) => Some(number),
            Value::Float(number) if number.fract() == 0.0 => Some(number as i64),
            _ => None,
        })
    }

    pub fn count(&self, position: usize) -> Fallible<usize> {
        let negative = |_| format!("argument {} is negative", position + 1).into();
        self.int(position)?.try_into().map_err(negative)
    }

    pub fn float(&self, position: usize) -> Fallible<f64> {
        self.typed(position, "a number", Value::as_float)
    }

    pub fn list(&self, position: usize) -> Fallible<&'a [Value]> {
        self.typed(position, "a list", |value| match value {
            Value::List(list) => Some(&list[..]),
            Value::Nil => Some(&[][..]),
            _ => None,
        })
    }

    pub fn entries(&self, position: usize) -> Fallible<&'a Entries> {
        static NONE: Entries = Entries::new();
        self.typed(position, "a map", |value| match value {
            Value::Map(map) => Some(&map.entries),
            Value::Nil => Some(&NONE),
            _ => None,
        })
    }
}
