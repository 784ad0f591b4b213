//! Regular expressions, in Go's dialect.

use std::collections::BTreeMap;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::pattern_cost;
use crate::value::Value;

const MAX_PATTERN_BYTES: usize = 4096;
/// Of a compiled pattern, and again of its cache.
const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_KEPT: usize = 32;
const COMPILE_STEPS: usize = 2000;
const COMPILE_STEPS_PER_BYTE: usize = 16;
const FOLDED_CHARACTERS_PER_STEP: usize = 16;

pub const FUNCTIONS: &[Function] = &[
    function("regexMatch", 2..=2, is_match),
    function("regexReplaceAll", 3..=3, |call| replace(call, 2, &call.text(1)?)),
    function("sprig_regexMatch", 2..=2, is_match),
    function("sprig_regexReplaceAll", 3..=3, |call| replace(call, 1, &call.text(2)?)),
    function("sprig_regexReplaceAllLiteral", 3..=3, |call| {
        replace(call, 1, &call.text(2)?.replace('$', "$$"))
    }),
    function("sprig_regexFind", 2..=2, |call| {
        Ok(compile(call, 1)?.regex.find(&call.text(1)?).map_or("", |found| found.as_str()).into())
    }),
    function("sprig_regexFindAll", 3..=3, |call| {
        let (regex, text) = (compile_for_all(call, 1)?, call.text(1)?);
        call.collect(regex.find_iter(&text).take(most(call)?).map(|found| found.as_str()))
    }),
    function("sprig_regexSplit", 3..=3, |call| {
        let (regex, text) = (compile_for_all(call, 1)?, call.text(1)?);
        call.collect(regex.splitn(&text, most(call)?))
    }),
];

/// Those that a rendering has compiled, so that a loop compiles its own once.
#[derive(Default)]
pub struct Patterns(BTreeMap<String, Pattern>);

#[derive(Clone)]
pub struct Pattern {
    pub regex: Rc<Regex>,
    /// At how many places a search may have to try each byte, once counts are multiplied out.
    width: usize,
}

/// The first argument, paid for one search of the argument at `subject`.
fn compile(call: &mut Call, subject: usize) -> Fallible<Pattern> {
    let compiled = pattern(call, &call.text(0)?)?;
    call.renderer.budget.read(compiled.width.saturating_mul(call.bytes(subject)?.len()))?;
    Ok(compiled)
}

pub fn pattern(call: &mut Call, pattern: &str) -> Fallible<Pattern> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("the pattern is over {MAX_PATTERN_BYTES} bytes").into());
    }
    let Patterns(kept) = &mut call.renderer.patterns;
    if let Some(compiled) = kept.get(pattern) {
        return Ok(compiled.clone());
    }
    call.renderer.budget.step(COMPILE_STEPS + COMPILE_STEPS_PER_BYTE * pattern.len())?;
    let translated = translate(pattern);
    let folded = pattern_cost::folded_characters(&translated);
    call.renderer.budget.step(folded / FOLDED_CHARACTERS_PER_STEP)?;
    let mut builder = RegexBuilder::new(&translated);
    builder.size_limit(pattern_cost::size_limit(pattern, MAX_COMPILED_BYTES));
    builder.dfa_size_limit(MAX_COMPILED_BYTES).nest_limit(32);
    // The library's own message shows the pattern, and only its last line does not.
    let regex = Rc::new(builder.build().map_err(|error| {
        let why = error.to_string();
        let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("the pattern is not valid: {why}")
    })?);
    if kept.len() >= MAX_KEPT {
        kept.clear();
    }
    let width = regex_syntax::parse(&translated).map_or(usize::MAX, |parsed| width_of(&parsed));
    Ok(kept.entry(pattern.to_owned()).or_insert(Pattern { regex, width }).clone())
}

fn width_of(pattern: &Hir) -> usize {
    let inner = pattern.kind().subs().iter().map(width_of).fold(1, usize::saturating_add);
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) => inner.saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        _ => inner,
    }
}

/// Also paid for each match, after which the search may read the rest of the text again.
fn compile_for_all(call: &mut Call, subject: usize) -> Fallible<Rc<Regex>> {
    let (Pattern { regex, width }, text) = (compile(call, subject)?, call.text(subject)?);
    for found in regex.find_iter(&text) {
        let rest = (text.len() - found.end()) / 512;
        call.renderer.budget.step(1 + rest.saturating_mul(1 + width / 32))?;
    }
    Ok(regex)
}

/// In Go `\d`, `\s`, `\w` and `\b` are of ASCII, and a brace that starts no count is itself.
fn translate(pattern: &str) -> String {
    let (mut translated, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        let is_before_digit = rest.as_str().starts_with(|it: char| it.is_ascii_digit());
        let is_argument = [r"\p", r"\P", r"\x"].iter().any(|it| translated.ends_with(it));
        match next {
            '{' if !is_before_digit && !is_argument => translated += r"\{",
            '\\' => match rest.next() {
                Some('d') => translated += "[0-9]",
                Some('D') => translated += "[^0-9]",
                Some('s') => translated += r"[\t\n\f\r ]",
                Some('S') => translated += r"[^\t\n\f\r ]",
                Some('w') => translated += "[0-9A-Za-z_]",
                Some('W') => translated += "[^0-9A-Za-z_]",
                Some(edge @ ('b' | 'B')) => translated += &format!(r"(?-u:\{edge})"),
                Some(angle @ ('<' | '>')) => translated.push(angle),
                other => translated.extend(['\\'].into_iter().chain(other)),
            },
            _ => translated.push(next),
        }
    }
    translated
}

/// The third argument, where a negative one means all.
fn most(call: &Call) -> Fallible<usize> {
    Ok(call.int(2)?.try_into().unwrap_or(usize::MAX))
}

fn is_match(call: &mut Call) -> Fallible<Value> {
    Ok(compile(call, 1)?.regex.is_match(&call.text(1)?).into())
}

fn replace(call: &mut Call, subject: usize, replacement: &str) -> Fallible<Value> {
    let (regex, text) = (compile_for_all(call, subject)?, call.text(subject)?);
    let references = replacement.matches('$').count();
    let searched = pattern_cost::searched_bytes(replacement);
    let (mut sink, mut done) = (call.renderer.budget.sink(), 0);
    for captures in regex.captures_iter(&text) {
        let (found, mut expanded) = (captures.get_match(), String::new());
        call.renderer.budget.allow(references.saturating_mul(found.len()))?;
        call.renderer.budget.step(references)?;
        call.renderer.budget.read(searched)?;
        captures.expand(replacement, &mut expanded);
        sink.put(&text[done..found.start()]);
        sink.put(expanded);
        sink.check()?;
        done = found.end();
    }
    sink.put(&text[done..]);
    sink.value()
}
