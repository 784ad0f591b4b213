//! Cuts a template into its text and the tokens of its actions.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    Text(String),
    Open,
    Close,
    /// A keyword or a function.
    Word(String),
    Literal(Value),
    /// With its `$`.
    Variable(String),
    Dot,
    /// A chain such as `.A.B`, of the token before it.
    Fields(Vec<String>),
    Declare,
    Mark(char),
}

pub(super) fn split(mut rest: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some((text, action)) = rest.split_once("{{") {
        let trimmed = action.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        let text = if trimmed.is_some() { text.trim_end() } else { text };
        tokens.extend([Token::Text(text.to_owned()), Token::Open]);
        rest = read_action(trimmed.unwrap_or(action), &mut tokens)?;
        tokens.push(Token::Close);
    }
    tokens.push(Token::Text(rest.to_owned()));
    Ok(tokens)
}

/// Returns what follows the action.
fn read_action<'a>(mut rest: &'a str, tokens: &mut Vec<Token>) -> Result<&'a str> {
    loop {
        let follows_space = rest.starts_with(char::is_whitespace);
        rest = rest.trim_start();
        if let Some(after) = rest.strip_prefix("}}") {
            return Ok(after);
        } else if let Some(after) = rest.strip_prefix("-}}") {
            return Ok(after.trim_start());
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").context("a comment has no \"*/\"")?.1;
        } else if let Some(chain) = rest.strip_prefix('.') {
            let is_attached = matches!(tokens.last(), Some(Token::Variable(_) | Token::Mark(')')));
            if follows_space || !is_attached {
                tokens.push(Token::Dot);
            }
            let names;
            (names, rest) = take_while(chain, |next| is_in_name(next) || next == '.');
            if !names.is_empty() {
                tokens.push(Token::Fields(names.split('.').map(str::to_owned).collect()));
            }
        } else {
            let token;
            (token, rest) = read_token(rest)?;
            tokens.push(token);
        }
    }
}

fn read_token(text: &str) -> Result<(Token, &str)> {
    let first = text.chars().next().context("a \"{{\" has no \"}}\"")?;
    let after = &text[first.len_utf8()..];
    Ok(match first {
        '(' | ')' | '|' | ',' => (Token::Mark(first), after),
        ':' if let Some(rest) = after.strip_prefix('=') => (Token::Declare, rest),
        '`' => {
            let (raw, rest) = after.split_once('`').context("a string has no closing `")?;
            (Token::Literal(raw.into()), rest)
        }
        // Go's common escapes are JSON's.
        '"' => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            let string = strings.next().and_then(Result::ok);
            let string = string.context("a string is not closed, or has an unsupported escape")?;
            (Token::Literal(string), &text[strings.byte_offset()..])
        }
        '$' => {
            let (name, rest) = take_while(after, is_in_name);
            (Token::Variable(format!("${name}")), rest)
        }
        _ => {
            let marks = if first.is_ascii_digit() || first == '-' { "-." } else { "" };
            let (word, rest) = take_while(text, |next| is_in_name(next) || marks.contains(next));
            ensure!(!word.is_empty(), "unexpected {first:?}");
            let literal = serde_json::from_str(if word == "nil" { "null" } else { word });
            (literal.map_or_else(|_| Token::Word(word.to_owned()), Token::Literal), rest)
        }
    })
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn take_while(text: &str, holds: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|next| !holds(next)).unwrap_or(text.len()))
}
