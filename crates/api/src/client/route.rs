//! A path and a query, in which users' text stays text.

use std::fmt::Display;
use std::marker::PhantomData;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;

/// All but the characters that mean nothing special in any part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A route under `/v1` that answers with a `T`.
#[derive(Debug)]
pub struct Route<T> {
    pub(super) target: Target,
    answer: PhantomData<fn() -> T>,
}

impl<T> Route<T> {
    pub(super) fn new(segments: &[&str]) -> Self {
        Self { target: Target::new(segments), answer: PhantomData }
    }

    /// Adds a query parameter.
    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        self.with_some(name, Some(value))
    }

    /// Adds a query parameter if there is a value for it.
    pub fn with_some(mut self, name: &'static str, value: Option<impl Display>) -> Self {
        self.target.add(name, value.as_ref().map(|value| value as &dyn Display));
        self
    }

    /// The same route, with its answer kept whole: fields that `T` lacks too.
    pub fn untyped(&self) -> Route<serde_json::Value> {
        self.cast()
    }

    fn cast<U>(&self) -> Route<U> {
        Route { target: self.target.clone(), answer: PhantomData }
    }
}

impl<T> Clone for Route<T> {
    fn clone(&self) -> Self {
        self.cast()
    }
}

/// A route without its answer's type, so that what sends it is compiled once.
#[derive(Debug, Clone)]
pub(super) struct Target {
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
}

impl Target {
    pub fn new(segments: &[&str]) -> Self {
        let segments = segments.iter().map(|&segment| segment.to_owned()).collect();
        Self { segments, query: Vec::new() }
    }

    pub fn add(&mut self, name: &'static str, value: Option<&dyn Display>) {
        self.query.extend(value.map(|value| (name, value.to_string())));
    }

    pub fn path(&self) -> String {
        self.segments
            .iter()
            .fold("/v1".to_owned(), |path, segment| format!("{path}/{}", escape(segment)))
    }

    pub fn path_and_query(&self) -> Result<String, Error> {
        // No escape keeps these from being read as steps through the path.
        if let Some(name) =
            self.segments.iter().find(|name| matches!(name.as_str(), "" | "." | ".."))
        {
            return Err(Error::Name { name: name.clone() });
        }
        let mut whole = self.path();
        for (position, (name, value)) in self.query.iter().enumerate() {
            let separator = if position == 0 { '?' } else { '&' };
            whole += &format!("{separator}{name}={}", escape(value));
        }
        Ok(whole)
    }
}

fn escape(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_place() {
        let route = Route::<()>::new(&["job", "a/../b?c#d"]).with("prefix", "x&purge=true é+");
        let expected = "/v1/job/a%2F..%2Fb%3Fc%23d?prefix=x%26purge%3Dtrue%20%C3%A9%2B";
        assert_eq!(route.target.path_and_query().unwrap(), expected);
        for name in ["", ".", ".."] {
            assert!(Route::<()>::new(&["job", name]).target.path_and_query().is_err());
        }
    }
}
