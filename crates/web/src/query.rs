//! A request's query string, read as Nomad's clients write it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub struct Query(BTreeMap<String, Vec<String>>);

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parameters = BTreeMap::<_, Vec<_>>::new();
        for pair in text.split('&') {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let decode = |part: &str| {
                decode(&part.replace('+', " ")).ok_or_else(|| Error::parameter(name, "not UTF-8"))
            };
            parameters.entry(decode(name)?).or_default().push(decode(value)?);
        }
        Ok(Self(parameters))
    }

    /// An empty value is as good as none. Of a repeated parameter, the first counts.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.get(name).into_iter().flatten().map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| Error::parameter(name, "is required"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.text(name).map(str::parse).transpose();
        parsed.map_err(|problem| Error::parameter(name, problem))
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let problem = |_| format!("{text:?} is not a whole number of 0 or more");
            text.parse().map_err(|error| Error::parameter(name, problem(error)))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.flag_or(name, false)
    }

    /// Takes Go's spellings, among which are Python's.
    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        match self.text(name) {
            None => Ok(default),
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false),
            Some(text) => Err(Error::parameter(name, format!("{text:?} is not true or false"))),
        }
    }

    /// A flag that its bare name turns on.
    pub fn switch(&self, name: &str) -> Result<bool> {
        self.flag_or(name, self.0.contains_key(name))
    }
}

/// Undoes percent-encoding.
pub fn decode(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(String::from)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_reads_back(value in "(?s).+") {
            let escaped = utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string();
            for escaped in [escaped.replace("%20", "+"), escaped] {
                let query = Query::parse(&format!("stale&path={escaped}&path=second")).unwrap();
                prop_assert_eq!(query.text("path"), Some(value.as_str()));
            }
        }
    }

    #[test]
    fn flags_are_read_as_go_and_python_write_them() {
        let query = Query::parse("a=True&b=false&c=&pretty").unwrap();
        assert_eq!(query.flag("a"), Ok(true));
        assert_eq!(query.flag_or("b", true), Ok(false));
        assert_eq!(query.flag("c"), Ok(false));
        assert_eq!(query.switch("pretty"), Ok(true));
        assert_eq!(query.switch("absent"), Ok(false));
    }

    #[test]
    fn an_error_names_the_parameter() {
        let query = Query::parse("purge=yes&index=-1").unwrap();
        assert_eq!(
            query.flag("purge").unwrap_err().message,
            r#"parameter "purge": "yes" is not true or false"#
        );
        assert!(query.number("index").unwrap_err().message.contains(r#""index": "-1""#));
        assert!(Query::parse("path=%ff").unwrap_err().message.contains(r#""path""#));
    }
}
