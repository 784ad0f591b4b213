//! Sprig's functions for strings.

use super::text;
use crate::call::{ANY, Call, Function, function};
use crate::error::Fallible;
use crate::format::{Sink, escape};
use crate::value::{Holds, Value};

pub const FUNCTIONS: &[Function] = &[
    function("sprig_lower", 1..=1, text::lower),
    function("sprig_upper", 1..=1, text::upper),
    function("sprig_title", 1..=1, text::title),
    function("sprig_trim", 1..=1, text::trim_space),
    function("sprig_trimAll", 2..=2, text::trim),
    function("sprig_trimPrefix", 2..=2, text::trim_prefix),
    function("sprig_trimSuffix", 2..=2, text::trim_suffix),
    function("sprig_replace", 3..=3, text::replace),
    function("sprig_nospace", 1..=1, |it| Ok(it.text(0)?.replace(char::is_whitespace, "").into())),
    function("sprig_contains", 2..=2, |call| Ok(call.text(1)?.contains(&*call.text(0)?).into())),
    function("sprig_hasPrefix", 2..=2, |it| Ok(it.bytes(1)?.starts_with(it.bytes(0)?).into())),
    function("sprig_hasSuffix", 2..=2, |it| Ok(it.bytes(1)?.ends_with(it.bytes(0)?).into())),
    function("sprig_repeat", 2..=2, |call| {
        let (count, text) = (call.count(0)?, call.bytes(1)?);
        call.write(|sink| sink.repeat(text, count))
    }),
    function("sprig_substr", 3..=3, substring),
    function("sprig_trunc", 2..=2, truncate),
    function("sprig_indent", 2..=2, |call| indent(call, "")),
    function("sprig_nindent", 2..=2, |call| indent(call, "\n")),
    function("sprig_cat", 0..=ANY, |call| spaced(call, |sink, text| sink.put(text))),
    function("sprig_quote", 0..=ANY, |it| {
        spaced(it, |to, text| escape::quote(to, text, '"', false))
    }),
    function("sprig_squote", 0..=ANY, |it| {
        spaced(it, |to, text| to.put([b"'", text, b"'"].concat()))
    }),
    function("sprig_snakecase", 1..=1, |call| Ok(words(&call.text(0)?).replace(' ', "_").into())),
    function("sprig_kebabcase", 1..=1, |call| Ok(words(&call.text(0)?).replace(' ', "-").into())),
    function("sprig_camelcase", 1..=1, camel_case),
    function("sprig_splitList", 2..=2, |call| text::split(call, &call.text(1)?, &call.text(0)?)),
    function("sprig_split", 2..=2, split_to_map),
    function("sprig_join", 2..=2, |call| {
        text::join(call, call.list(1).unwrap_or(&call.arguments[1..]))
    }),
    function("sprig_toString", 1..=1, |call| call.write(|sink| sink.show(&call.arguments[0]))),
    function("sprig_base", 1..=1, |call| Ok(base(&call.text(0)?).into())),
    function("sprig_dir", 1..=1, |call| Ok(directory(&call.text(0)?).into())),
    function("sprig_ext", 1..=1, |call| Ok(extension(&call.text(0)?).into())),
];

/// A negative start is the start, and a negative end the end.
fn substring(call: &mut Call) -> Fallible<Value> {
    let text = call.bytes(2)?;
    let start = usize::try_from(call.int(0)?).unwrap_or(0);
    let end = usize::try_from(call.int(1)?).unwrap_or(usize::MAX).min(text.len());
    Ok(text.get(start..end).ok_or("the bounds are out of range")?.into())
}

/// A negative length keeps the end.
fn truncate(call: &mut Call) -> Fallible<Value> {
    let (length, text) = (call.int(0)?, call.bytes(1)?);
    let kept = length.unsigned_abs().min(text.len() as u64) as usize;
    Ok(if length < 0 { &text[text.len() - kept..] } else { &text[..kept] }.into())
}

/// Empty lines too.
fn indent(call: &Call, first: &str) -> Fallible<Value> {
    let (spaces, text) = (call.count(0)?, call.text(1)?);
    call.write(|sink| {
        sink.put(first);
        sink.join(text.split('\n'), "\n", |sink, line| {
            sink.repeat(" ", spaces);
            sink.put(line);
        });
    })
}

/// Each argument that is not nil, as it prints, through `write`.
fn spaced(call: &Call, write: fn(&mut Sink, &[u8])) -> Fallible<Value> {
    let values = call.arguments.iter().filter(|value| !matches!(value, Value::Nil));
    let texts = values.map(|value| call.shown(value)).collect::<Fallible<Vec<_>>>()?;
    call.write(|sink| sink.join(texts, " ", |sink, text| write(sink, text.as_bytes())))
}

/// In lower case, with a space at each break: `myHTTPServer` is `my http server`.
fn words(text: &str) -> String {
    let (mut words, mut previous, mut rest) = (String::new(), ' ', text.chars().peekable());
    while let Some(next) = rest.next() {
        let ends_acronym =
            previous.is_uppercase() && rest.peek().is_some_and(|it| it.is_lowercase());
        if next.is_uppercase() && (previous.is_lowercase() || ends_acronym) {
            words.push(' ');
        }
        words.extend(if "-_".contains(next) { ' ' } else { next }.to_lowercase());
        previous = next;
    }
    words
}

fn camel_case(call: &mut Call) -> Fallible<Value> {
    let mut joined = String::new();
    for word in words(&call.text(0)?).split(' ') {
        let mut letters = word.chars();
        joined.extend(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters));
    }
    Ok(joined.into())
}

/// With the keys `_0`, `_1` and so on.
fn split_to_map(call: &mut Call) -> Fallible<Value> {
    let pieces = text::split(call, &call.text(1)?, &call.text(0)?)?;
    let Value::List(pieces) = &pieces else { return Ok(pieces) };
    let entries = pieces.iter().enumerate().map(|(at, it)| (format!("_{at}").into(), it.clone()));
    Ok(Value::map_of(Holds::Texts, entries.collect()))
}

fn base(path: &str) -> &str {
    let name = path.rsplit('/').find(|name| !name.is_empty());
    name.unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn directory(path: &str) -> &str {
    match path.rsplit_once('/').map(|(directory, _)| directory.trim_end_matches('/')) {
        None => ".",
        Some("") => "/",
        Some(directory) => directory,
    }
}

fn extension(path: &str) -> &str {
    path.rfind(['.', '/']).map(|at| &path[at..]).filter(|it| it.starts_with('.')).unwrap_or("")
}
