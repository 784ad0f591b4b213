//! A constraint's pattern as it was read before it was in Go's dialect. A stored job or volume may
//! have one that [`Rules`](super::Rules) refuses.

pub use regex::bytes::Regex;
use regex::bytes::RegexBuilder;

use super::rules::{MAX_BYTES, MAX_COMPILED_BYTES};

/// Only for a pattern that has been admitted, since nothing here limits folding.
pub fn compile(text: &str) -> Option<Regex> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let build =
        |unicode| RegexBuilder::new(text).unicode(unicode).size_limit(MAX_COMPILED_BYTES).build();
    build(!text.is_ascii()).or_else(|_| build(true)).ok()
}
