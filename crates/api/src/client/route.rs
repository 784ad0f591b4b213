//! A path and a query, in which users' text stays text.

use std::marker::PhantomData;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;

/// All but the characters that mean nothing special in any part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A route under `/v1` that answers with a `T`.
#[derive(Debug)]
pub struct Route<T> {
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
    answer: PhantomData<fn() -> T>,
}

impl<T> Route<T> {
    pub(super) fn new(segments: &[&str]) -> Self {
        let segments = segments.iter().map(|&segment| segment.to_owned()).collect();
        Self { segments, query: Vec::new(), answer: PhantomData }
    }

    /// Adds a query parameter.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    /// Adds a query parameter if there is a value for it.
    pub fn with_some(self, name: &'static str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |route, value| route.with(name, value))
    }

    /// The same route, with its answer kept whole: fields that `T` lacks too.
    pub fn untyped(&self) -> Route<serde_json::Value> {
        self.cast()
    }

    fn cast<U>(&self) -> Route<U> {
        Route { segments: self.segments.clone(), query: self.query.clone(), answer: PhantomData }
    }

    pub(super) fn path(&self) -> String {
        self.segments
            .iter()
            .fold("/v1".to_owned(), |path, segment| format!("{path}/{}", escape(segment)))
    }

    pub(super) fn target(&self) -> Result<String, Error> {
        // No escape keeps these from being read as steps through the path.
        if let Some(name) =
            self.segments.iter().find(|name| matches!(name.as_str(), "" | "." | ".."))
        {
            return Err(Error::Name { name: name.clone() });
        }
        let mut target = self.path();
        for (position, (name, value)) in self.query.iter().enumerate() {
            let separator = if position == 0 { '?' } else { '&' };
            target += &format!("{separator}{name}={}", escape(value));
        }
        Ok(target)
    }
}

impl<T> Clone for Route<T> {
    fn clone(&self) -> Self {
        self.cast()
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_place() {
        let route = Route::<()>::new(&["job", "a/../b?c#d"]).with("prefix", "x&purge=true é+");
        let expected = "/v1/job/a%2F..%2Fb%3Fc%23d?prefix=x%26purge%3Dtrue%20%C3%A9%2B";
        assert_eq!(route.target().unwrap(), expected);
        for name in ["", ".", ".."] {
            assert!(Route::<()>::new(&["job", name]).target().is_err());
        }
    }
}
