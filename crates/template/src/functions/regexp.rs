//! Regular expressions, in Go's dialect.

use std::collections::BTreeMap;
use std::rc::Rc;

use dialect::pattern::{self, Regex};

use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::value::Value;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_KEPT: usize = 32;
/// What the searches of those that are kept may hold on to.
const MAX_KEPT_BYTES: usize = 32 << 20;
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
pub struct Patterns {
    by_text: BTreeMap<String, Pattern>,
    search_bytes: usize,
}

impl Patterns {
    fn keep(&mut self, text: &str, pattern: Pattern, search_bytes: usize) {
        if self.by_text.len() == MAX_KEPT || self.search_bytes + search_bytes > MAX_KEPT_BYTES {
            *self = Self::default();
        }
        self.search_bytes += search_bytes;
        self.by_text.insert(text.to_owned(), pattern);
    }
}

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

pub fn pattern(call: &mut Call, text: &str) -> Fallible<Pattern> {
    if let Some(kept) = call.renderer.patterns.by_text.get(text) {
        return Ok(kept.clone());
    }
    let invalid = |error: pattern::Error| format!("the pattern is not valid: {error}");
    let source = pattern::Pattern::new(text, MAX_PATTERN_BYTES).map_err(invalid)?;
    call.renderer.budget.step(COMPILE_STEPS + COMPILE_STEPS_PER_BYTE * text.len())?;
    call.renderer.budget.step(source.folded_characters() / FOLDED_CHARACTERS_PER_STEP)?;
    let regex = Rc::new(source.compile(MAX_COMPILED_BYTES).map_err(invalid)?);
    let compiled = Pattern { regex, width: source.width() };
    call.renderer.patterns.keep(text, compiled.clone(), source.search_bytes(MAX_COMPILED_BYTES));
    Ok(compiled)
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
    let searched = pattern::searched_bytes(replacement);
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
