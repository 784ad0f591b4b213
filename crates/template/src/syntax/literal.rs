//! Go's strings, characters and numbers.

use crate::error::Fallible;
use crate::value::Value;

/// The literal that `text` starts with, and the rest.
pub fn read(text: &str) -> Fallible<(Value, &str)> {
    if let Some(raw) = text.strip_prefix('`') {
        let (raw, rest) = raw.split_once('`').ok_or("a string has no closing `")?;
        Ok((raw.replace('\r', "").into(), rest))
    } else if let Some(string) = text.strip_prefix('"') {
        quoted(string, '"').map(|(bytes, rest)| (bytes.into(), rest))
    } else if let Some(character) = text.strip_prefix('\'') {
        let (bytes, rest) = quoted(character, '\'')?;
        let code = match (&bytes[..], str::from_utf8(&bytes).map(str::parse::<char>)) {
            ([byte], _) => u32::from(*byte),
            (_, Ok(Ok(character))) => character.into(),
            _ => return Err("single quotes hold one character; a string takes double ones".into()),
        };
        Ok((Value::Int(code.into()), rest))
    } else {
        number(text)
    }
}

fn quoted(text: &str, quote: char) -> Fallible<(Vec<u8>, &str)> {
    let (mut bytes, mut rest) = (Vec::new(), text.chars());
    loop {
        match rest.next() {
            None | Some('\n') => return Err(format!("a string has no closing {quote}").into()),
            Some('\\') => escape(&mut rest, &mut bytes).ok_or("a string has a bad escape")?,
            Some(next) if next == quote => return Ok((bytes, rest.as_str())),
            Some(next) => bytes.extend(next.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn escape(rest: &mut std::str::Chars<'_>, bytes: &mut Vec<u8>) -> Option<()> {
    let letter = rest.next()?;
    let mut digits = |first: u32, count: usize, radix: u32| {
        (0..count).try_fold(first, |code, _| Some(code * radix + rest.next()?.to_digit(radix)?))
    };
    let byte = match letter {
        'a' => 0x07,
        'b' => 0x08,
        'f' => 0x0c,
        'n' => 0x0a,
        'r' => 0x0d,
        't' => 0x09,
        'v' => 0x0b,
        '\\' | '"' | '\'' => letter.into(),
        'x' => digits(0, 2, 16)?,
        '0'..='7' => digits(letter.to_digit(8)?, 2, 8)?,
        'u' | 'U' => {
            let character = char::from_u32(digits(0, if letter == 'u' { 4 } else { 8 }, 16)?)?;
            bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
            return Some(());
        }
        _ => return None,
    };
    bytes.push(byte.try_into().ok()?);
    Some(())
}

fn number(text: &str) -> Fallible<(Value, &str)> {
    let mut previous = None;
    let end = text.find(|next: char| {
        let may_sign = matches!(previous.replace(next), None | Some('e' | 'E'));
        !(next.is_ascii_alphanumeric() || "._".contains(next) || may_sign && "+-".contains(next))
    });
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let float = || word.replace('_', "").parse().ok().filter(|it: &f64| it.is_finite());
    let float = || float().filter(|_| word.contains(['.', 'e', 'E'])).map(Value::Float);
    let value = integer(word).map(Value::Int).or_else(float);
    Ok((value.ok_or("a number is malformed or out of range")?, rest))
}

/// With Go's prefixes and underscores.
pub fn integer(word: &str) -> Option<i64> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word).to_ascii_lowercase();
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x', ..] => (16, &unsigned[2..]),
        [b'0', b'o', ..] => (8, &unsigned[2..]),
        [b'0', b'b', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, &unsigned[..]),
        [b'1'..=b'9', ..] => (10, &unsigned[..]),
        _ => return None,
    };
    let sign = if word.starts_with('-') { '-' } else { '+' };
    i64::from_str_radix(&format!("{sign}{}", digits.replace('_', "")), radix).ok()
}
