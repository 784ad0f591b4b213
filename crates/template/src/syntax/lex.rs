//! Cuts a template into its text and the tokens of its actions.

use super::literal;
use crate::Delimiters;
use crate::error::{Fallible, Fault};
use crate::value::Value;

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];
/// Of a name or a delimiter. Errors quote them, and each token is compared with a delimiter.
const MAX_NAME_BYTES: usize = 256;

#[derive(PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    Open,
    Close,
    /// A keyword or a function.
    Word(&'a str),
    Literal(Value),
    /// With its `$`.
    Variable(&'a str),
    Dot,
    /// Of the token before it.
    Field(&'a str),
    Declare,
    Mark(char),
}

/// Each with its offset.
pub fn tokens<'a>(source: &'a str, around: Delimiters<'a>) -> Fallible<Vec<(usize, Token<'a>)>> {
    let left = if around.left.is_empty() { "{{" } else { around.left };
    let right = if around.right.is_empty() { "}}" } else { around.right };
    if left.len().max(right.len()) > MAX_NAME_BYTES {
        return Err(format!("a delimiter is over {MAX_NAME_BYTES} bytes").into());
    }
    let mut lexer = Lexer { source, rest: source, left, right, tokens: Vec::new() };
    while let Some((text, action)) = lexer.rest.split_once(left) {
        let opened_at = lexer.at() + text.len();
        let trimmed = action.strip_prefix('-').and_then(|it| it.strip_prefix(SPACES));
        lexer.text(if trimmed.is_some() { text.trim_end_matches(SPACES) } else { text });
        lexer.rest = trimmed.unwrap_or(action);
        lexer.action(opened_at).map_err(|fault| fault.or_at(lexer.at()))?;
    }
    lexer.text(lexer.rest);
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    source: &'a str,
    rest: &'a str,
    left: &'a str,
    right: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
}

impl<'a> Lexer<'a> {
    fn at(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    fn text(&mut self, text: &'a str) {
        if !text.is_empty() {
            self.tokens.push((self.at(), Token::Text(text)));
        }
    }

    fn action(&mut self, opened_at: usize) -> Fallible<()> {
        if let Some(comment) = self.rest.strip_prefix("/*") {
            self.rest = comment.split_once("*/").ok_or("a comment has no \"*/\"")?.1;
            self.skip_spaces();
            return self.close().then_some(()).ok_or("a comment must end its action".into());
        }
        self.tokens.push((opened_at, Token::Open));
        loop {
            let follows_space = self.skip_spaces();
            let at = self.at();
            if self.close() {
                self.tokens.push((at, Token::Close));
                return Ok(());
            }
            let Some(first) = self.rest.chars().next() else {
                let message = format!("a {:?} has no {:?}", self.left, self.right);
                return Err(Fault::new(opened_at, message));
            };
            let token = self.token(first)?;
            if matches!(token, Token::Field(_)) && (follows_space || !self.ends_in_operand()) {
                self.tokens.push((at, Token::Dot));
            }
            self.tokens.push((at, token));
        }
    }

    fn skip_spaces(&mut self) -> bool {
        let before = self.rest.len();
        self.rest = self.rest.trim_start_matches(SPACES);
        self.rest.len() < before
    }

    /// Takes the right delimiter, if it is next.
    fn close(&mut self) -> bool {
        let follows_space = self.source[..self.at()].ends_with(SPACES);
        let marked = self.rest.strip_prefix('-').filter(|_| follows_space);
        let trimmed = marked.and_then(|it| it.strip_prefix(self.right));
        let trimmed = trimmed.map(|it| it.trim_start_matches(SPACES));
        let after = trimmed.or_else(|| self.rest.strip_prefix(self.right));
        after.inspect(|after| self.rest = after).is_some()
    }

    fn ends_in_operand(&self) -> bool {
        match self.tokens.last() {
            Some((_, Token::Word(word))) => !matches!(*word, "if" | "with" | "range"),
            Some((_, Token::Variable(_) | Token::Field(_) | Token::Mark(')'))) => true,
            _ => false,
        }
    }

    fn token(&mut self, first: char) -> Fallible<Token<'a>> {
        let after = &self.rest[first.len_utf8()..];
        let is_before_digit = after.starts_with(|next: char| next.is_ascii_digit());
        let (token, rest) = match first {
            '(' | ')' | '|' | ',' | '=' => (Token::Mark(first), after),
            ':' if let Some(rest) = after.strip_prefix('=') => (Token::Declare, rest),
            '.' if !is_before_digit => match name(after)? {
                ("", rest) => (Token::Dot, rest),
                (field, rest) => (Token::Field(field), rest),
            },
            '$' => {
                let (word, rest) = name(after)?;
                (Token::Variable(&self.rest[..=word.len()]), rest)
            }
            '"' | '`' | '\'' | '.' | '+' | '-' | '0'..='9' => {
                let (value, rest) = literal::read(self.rest)?;
                (Token::Literal(value), rest)
            }
            _ => match name(self.rest)? {
                ("", _) => return Err(format!("unexpected {first:?}").into()),
                ("true", rest) => (Token::Literal(true.into()), rest),
                ("false", rest) => (Token::Literal(false.into()), rest),
                ("nil", rest) => (Token::Literal(Value::Nil), rest),
                (word, rest) => (Token::Word(word), rest),
            },
        };
        self.rest = rest;
        Ok(token)
    }
}

/// The name that `text` starts with, and the rest.
fn name(text: &str) -> Fallible<(&str, &str)> {
    let end = text.find(|next: char| !next.is_alphanumeric() && next != '_');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("a name is over {MAX_NAME_BYTES} bytes").into());
    }
    let hyphenated = rest.strip_prefix('-').is_some_and(|it| it.starts_with(char::is_alphanumeric));
    if hyphenated && !name.is_empty() {
        return Err("a name cannot hold \"-\": for such a key, use index . \"the-key\"".into());
    }
    Ok((name, rest))
}
