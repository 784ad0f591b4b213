//! `regex_replace`, which takes its pattern in Go's dialect.

use regex::{Regex, RegexBuilder};
use template::pattern_cost;

use super::Arguments;
use crate::hcl2::{Budget, Outcome, Value};

/// A pattern is compiled under each of these size limits in turn. The first that it fits says what
/// searching with it costs.
const COMPILED_BYTES: [usize; 3] = [8 << 10, 64 << 10, 512 << 10];

/// How many bytes of compiled pattern add one unit of work for each byte searched.
const COMPILED_BYTES_PER_UNIT: usize = 256;

/// Far longer than any pattern that people write.
const MAX_PATTERN_BYTES: usize = 8 << 10;

/// Parsing expands each class before any size limit applies.
const UNICODE_CLASS_BYTES: usize = 64 << 10;

pub fn replace(call: &Arguments) -> Outcome<Value> {
    let (text, replacement) = (call.text(0)?, call.text(2)?);
    let (regex, compiled_bytes) = compile(&call.text(1)?, call.budget)?;
    call.budget.charge(compiled_bytes + text.len() * (compiled_bytes / COMPILED_BYTES_PER_UNIT))?;
    let references = replacement.matches('$').count();
    let searched = pattern_cost::searched_bytes(&replacement);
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

fn compile(pattern: &str, budget: &Budget) -> Outcome<(Regex, usize)> {
    if pattern.len() <= MAX_PATTERN_BYTES {
        let translated = translate(pattern);
        budget.charge(parsing_cost(&translated))?;
        for limit in COMPILED_BYTES {
            let allowed = pattern_cost::size_limit(pattern, limit);
            match RegexBuilder::new(&translated).size_limit(allowed).octal(true).build() {
                Ok(regex) => return Ok((regex, limit)),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(error) => {
                    let error = error.to_string();
                    let cause = error.rsplit("error: ").next().unwrap_or(&error);
                    return Err(format!("invalid pattern: {cause}"));
                }
            }
        }
    }
    Err("the pattern passes the limit of size".into())
}

fn parsing_cost(pattern: &str) -> usize {
    let unicode_classes = pattern.matches(r"\p").count() + pattern.matches(r"\P").count();
    unicode_classes * UNICODE_CLASS_BYTES + pattern_cost::folded_characters(pattern)
}

/// Rewrites what Go reads differently: its classes are ASCII, it quotes with `\Q` and `\E`, its
/// sets do not nest, and a brace that starts no repetition is plain text.
fn translate(pattern: &str) -> String {
    let mut result = String::new();
    let mut rest = pattern;
    let mut in_set = false;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let verbatim_through = |end: &str| rest.find(end).map_or(0, |at| at + end.len());
        let (piece, verbatim) = match character {
            '\\' => {
                rest = translate_escape(rest, &mut result);
                continue;
            }
            '[' if in_set && rest.starts_with(':') => ("[".into(), verbatim_through(":]")),
            '[' if !in_set => {
                in_set = true;
                let opening = ["^]", "]"].into_iter().find(|opening| rest.starts_with(opening));
                ("[".into(), opening.map_or(0, str::len))
            }
            '[' | '&' | '~' if in_set => (format!("\\{character}"), 0),
            '{' if !starts_repetition(rest) => (r"\{".into(), 0),
            _ => (character.to_string(), 0),
        };
        in_set &= character != ']';
        result.extend([&piece, &rest[..verbatim]]);
        rest = &rest[verbatim..];
    }
    result
}

/// Translates the escape whose backslash came just before `rest`, and returns what follows it.
fn translate_escape<'a>(rest: &'a str, result: &mut String) -> &'a str {
    let mut characters = rest.chars();
    let (letter, after) = (characters.next(), characters.as_str());
    let (piece, after) = match letter {
        Some('Q') => {
            let (quoted, after) = after.split_once(r"\E").unwrap_or((after, ""));
            (regex::escape(quoted), after)
        }
        Some('d') => ("[0-9]".into(), after),
        Some('D') => ("[^0-9]".into(), after),
        Some('s') => (r"[\t\n\f\r ]".into(), after),
        Some('S') => (r"[^\t\n\f\r ]".into(), after),
        Some('w') => ("[[:word:]]".into(), after),
        Some('W') => ("[^[:word:]]".into(), after),
        Some(boundary @ ('b' | 'B')) => (format!(r"(?-u:\{boundary})"), after),
        Some(plain @ ('<' | '>')) => (plain.into(), after),
        Some('p' | 'P' | 'x') if after.starts_with('{') => {
            let (escape, after) = rest.split_at(rest.find('}').map_or(rest.len(), |at| at + 1));
            (format!(r"\{escape}"), after)
        }
        _ => (std::iter::once('\\').chain(letter).collect(), after),
    };
    result.push_str(&piece);
    after
}

fn starts_repetition(after_brace: &str) -> bool {
    after_brace.starts_with(|first: char| first.is_ascii_digit())
        && after_brace
            .trim_start_matches(|next: char| next.is_ascii_digit() || next == ',')
            .starts_with('}')
}
