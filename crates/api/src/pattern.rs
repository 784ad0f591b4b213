//! Regular expressions that come from a request.

use regex::bytes::{Regex, RegexBuilder};
use template::pattern_cost;

use crate::suggest::quoted;

/// Far more than any rule about a name or an attribute needs.
const MAX_BYTES: usize = 1024;

/// Bounds the time and memory that compiling takes.
const MAX_COMPILED_BYTES: usize = 1024 * 1024;

/// Four classes of every character, or thirty of `\w`.
const MAX_FOLDED_CHARACTERS: usize = 4_500_000;

/// The error is one line, and shows the pattern.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    let invalid = |cause: &str| format!("{} is not a regular expression: {cause}", quoted(pattern));
    if pattern.len() > MAX_BYTES {
        return Err(invalid(&format!("it is longer than {MAX_BYTES} bytes")));
    }
    if pattern_cost::folded_characters(pattern) > MAX_FOLDED_CHARACTERS {
        return Err(invalid("it ignores case in too many large classes"));
    }
    let limit = pattern_cost::size_limit(pattern, MAX_COMPILED_BYTES);
    let build = |unicode| RegexBuilder::new(pattern).unicode(unicode).size_limit(limit).build();
    // With Unicode's classes, a pattern as plain as `\w{30}` is over the limit. Go's are ASCII.
    build(true).or_else(|error| build(false).map_err(|_| error)).map_err(|error| {
        let text = error.to_string();
        invalid(text.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}
