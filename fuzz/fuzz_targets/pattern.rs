//! Regular expressions, from Go's dialect to a search.

#![cfg_attr(fuzzing, no_main)]

use dialect::pattern::{Error, Rules};
use fuzz::seeds::{self, Seeds};

fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    seeds::literals("crates/dialect/src/pattern/translate.rs", "")
}

/// A search ends. In quotes any text matches itself, and in a class so does each of its characters.
fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let compile = |pattern: &str| Rules::default().compile(pattern);
    if let Ok(regex) = compile(text) {
        regex.captures(text);
    }
    let assert_matches = |pattern: String| match compile(&pattern) {
        Ok(regex) => assert!(regex.is_match(text), "{pattern}"),
        Err(error) => assert!(matches!(error, Error::TooLong { .. }), "{pattern}: {error}"),
    };
    if !text.contains(r"\E") {
        assert_matches(format!(r"^\Q{text}\E$"));
    }
    if !text.contains(['\\', ']', '-']) && !text.ends_with(':') {
        assert_matches(format!("^[a{text}]*$"));
    }
}
