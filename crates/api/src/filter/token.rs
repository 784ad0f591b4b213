//! Splits a filter into words, strings and symbols.

use super::Error;

const SYMBOLS: [&str; 10] = ["==", "!=", "(", ")", "[", "]", "{", "}", ",", "."];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, a number, or names joined by dots.
    Word(&'a str),
    Text(String),
    Symbol(&'static str),
}

/// Each token with its offset.
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>, Error> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = text.len() - rest.len();
        let invalid = |message| Error::Syntax { offset, message };
        let (token, after) = if let Some(symbol) = SYMBOLS.iter().find(|s| rest.starts_with(**s)) {
            (Token::Symbol(symbol), &rest[symbol.len()..])
        } else if first == '"' || first == '`' {
            let (text, after) = string(&rest[1..], first)
                .ok_or_else(|| invalid("this string is not closed, or has a bad escape".into()))?;
            (Token::Text(text), after)
        } else if in_word(first) {
            let (word, after) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
            (Token::Word(word), after)
        } else {
            return Err(invalid(format!("unexpected {first:?}")));
        };
        tokens.push((offset, token));
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.' | '/')
}

/// The text up to the closing `quote`, and what follows it. Backticks take no escapes.
fn string(body: &str, quote: char) -> Option<(String, &str)> {
    let mut text = String::new();
    let mut characters = body.chars();
    loop {
        text.push(match characters.next()? {
            character if character == quote => return Some((text, characters.as_str())),
            '\\' if quote == '"' => escape(&mut characters)?,
            character => character,
        });
    }
}

fn escape(characters: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match characters.next()? {
        plain @ ('"' | '\\') => return Some(plain),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let code =
        (0..digits).try_fold(0, |code, _| Some(code << 4 | characters.next()?.to_digit(16)?));
    char::from_u32(code?)
}
