//! `regex_replace`, which takes its pattern in Go's dialect.

use dialect::pattern::{self, Error, Pattern, Regex};

use super::Arguments;
use crate::hcl2::{Budget, Outcome, Value};

/// A pattern is compiled under each of these size limits in turn. The first that it fits says what
/// searching with it costs.
const COMPILED_BYTES: [usize; 3] = [8 << 10, 64 << 10, 512 << 10];

/// How many bytes of compiled pattern add one unit of work for each byte searched.
const COMPILED_BYTES_PER_UNIT: usize = 256;

/// Far longer than any pattern that people write.
const MAX_PATTERN_BYTES: usize = 8 << 10;

/// What spelling out one class of Unicode's is charged.
const UNICODE_CLASS_BYTES: usize = 64 << 10;

pub fn replace(call: &Arguments) -> Outcome<Value> {
    let (text, replacement) = (call.text(0)?, call.text(2)?);
    let (regex, compiled_bytes) = compile(&call.text(1)?, call.budget)?;
    call.budget.charge(compiled_bytes + text.len() * (compiled_bytes / COMPILED_BYTES_PER_UNIT))?;
    let references = replacement.matches('$').count();
    let searched = pattern::searched_bytes(&replacement);
    let mut result = String::new();
    let mut copied = 0;
    for captures in regex.captures_iter(&text) {
        let found = captures.get_match();
        call.admit(references, found.len())?;
        call.budget.charge(searched)?;
        result.push_str(&text[copied..found.start()]);
        captures.expand(&replacement, &mut result);
        copied = found.end();
        call.budget.admit_value(result.len())?;
        call.budget.charge(replacement.len())?;
    }
    Ok(Value::string(result + &text[copied..]))
}

fn compile(text: &str, budget: &Budget) -> Outcome<(Regex, usize)> {
    const TOO_LARGE: &str = "the pattern passes the limit of size";
    let pattern = Pattern::new(text, MAX_PATTERN_BYTES).or(Err(TOO_LARGE))?;
    let cost = pattern.unicode_classes() * UNICODE_CLASS_BYTES + pattern.folded_characters();
    for limit in COMPILED_BYTES {
        budget.charge(cost)?;
        match pattern.compile(limit) {
            Ok(regex) => return Ok((regex, limit)),
            Err(Error::TooLarge { .. }) => {}
            Err(cause) => return Err(format!("invalid pattern: {cause}")),
        }
    }
    Err(TOO_LARGE.into())
}
