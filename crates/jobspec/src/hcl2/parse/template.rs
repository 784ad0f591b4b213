//! The parser of quoted strings and heredocs.
//!
//! A template is first read as flat tokens, with one text token for each line, because strip
//! markers and indentation work on those. Directives are nested afterwards.

use super::{Parsed, Parser};
use crate::Location;
use crate::hcl2::Value;
use crate::hcl2::ast::{Expression, Kind, Loop, Part};

enum Token {
    Text(String),
    Interpolation(Expression, Option<Location>),
    If(Expression),
    Else,
    For(Loop),
    End,
}

#[derive(Default)]
struct Tokens {
    list: Vec<Token>,
    /// The text read since the last token.
    text: String,
    /// Whether a `~}` came just before that text.
    strip_start: bool,
    /// The keyword and place of each directive that is still open.
    open: Vec<(&'static str, Location)>,
}

impl Tokens {
    fn end_text(&mut self) {
        let text = std::mem::take(&mut self.text);
        let strip = std::mem::take(&mut self.strip_start);
        if !text.is_empty() {
            self.list.push(Token::Text(if strip { text.trim_start().to_owned() } else { text }));
        }
    }

    fn finish(mut self) -> Parsed<Vec<Token>> {
        self.end_text();
        match self.open.pop() {
            Some((_, location)) => Err(location.error("this directive is never closed")),
            None => Ok(self.list),
        }
    }
}

impl Parser<'_> {
    pub(super) fn label(&mut self) -> Parsed<String> {
        let start = self.scanner.offset;
        match self.quoted()? {
            Kind::Literal(Value::String(label)) => Ok(label.to_string()),
            _ => Err((self.scanner.since(start).error("a block's label cannot be computed"))
                .with_help("use a dynamic block with labels, or a job's id and name attributes")),
        }
    }

    pub(super) fn quoted(&mut self) -> Parsed<Kind> {
        let start = self.scanner.offset;
        self.scanner.expect("\"")?;
        let mut tokens = Tokens::default();
        while !self.scanner.eat("\"") {
            match self.scanner.peek() {
                None | Some('\n') => return Err(self.scanner.unclosed(start, "string")),
                Some('\\') => tokens.text.push(self.escape()?),
                _ => self.piece(&mut tokens)?,
            }
        }
        Ok(template(tokens.finish()?))
    }

    pub(super) fn heredoc(&mut self) -> Parsed<Kind> {
        let start = self.scanner.offset;
        self.scanner.expect("<<")?;
        let (indented, marker) = self.scanner.heredoc_opening()?;
        let mut tokens = Tokens::default();
        loop {
            let line_start = self.scanner.offset;
            self.scanner.take_while(|next| next != '\n' && next.is_whitespace());
            if self.scanner.eat(marker) {
                self.scanner.take_while(|next| next != '\n' && next.is_whitespace());
                if matches!(self.scanner.peek(), None | Some('\n')) {
                    break;
                }
            }
            self.scanner.offset = line_start;
            while !self.scanner.eat("\n") {
                self.scanner.peek().ok_or_else(|| self.scanner.unclosed(start, "heredoc"))?;
                self.piece(&mut tokens)?;
            }
            tokens.text.push('\n');
            tokens.end_text();
        }
        let mut tokens = tokens.finish()?;
        if indented {
            unindent(&mut tokens);
        }
        Ok(template(tokens))
    }

    fn escape(&mut self) -> Parsed<char> {
        let start = self.scanner.offset;
        self.scanner.advance();
        let code = match self.scanner.advance() {
            Some(plain @ ('\\' | '"')) => Some(plain.into()),
            Some('n') => Some('\n'.into()),
            Some('r') => Some('\r'.into()),
            Some('t') => Some('\t'.into()),
            Some('u') => self.scanner.digits(4, 16),
            Some('U') => self.scanner.digits(8, 16),
            _ => None,
        };
        self.scanner.escaped(start, code)
    }

    /// One character of text, or one `${ }` or `%{ }`.
    fn piece(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        let start = self.scanner.offset;
        if self.scanner.eat("$${") || self.scanner.eat("%%{") {
            tokens.text.push_str(&self.scanner.since(start).text()[1..]);
        } else if self.scanner.eat("${") {
            self.sequence(tokens, start, false).map_err(|error| match error.help {
                None => error.with_help("to write ${ as text, double the dollar: $${"),
                Some(_) => error,
            })?;
        } else if self.scanner.eat("%{") {
            self.sequence(tokens, start, true)?;
        } else {
            tokens.text.extend(self.scanner.advance());
        }
        Ok(())
    }

    fn sequence(&mut self, tokens: &mut Tokens, start: usize, is_directive: bool) -> Parsed<()> {
        tokens.end_text();
        let strip_end = self.scanner.eat("~");
        if strip_end && let Some(Token::Text(text)) = tokens.list.last_mut() {
            text.truncate(text.trim_end().len());
        }
        let mut token = self.nested(true, |parser| {
            let token = match is_directive {
                true => parser.directive(&mut tokens.open, start)?,
                false => Token::Interpolation(parser.expression()?, None),
            };
            tokens.strip_start = parser.eat("~")?;
            parser.expect("}").map(|()| token)
        })?;
        match &mut token {
            Token::If(_) | Token::For(_) => self.scanner.enter()?,
            Token::End => self.scanner.leave(),
            Token::Interpolation(_, whole) if !strip_end && !tokens.strip_start => {
                *whole = Some(self.scanner.since(start));
            }
            _ => {}
        }
        tokens.list.push(token);
        Ok(())
    }

    fn directive(
        &mut self,
        open: &mut Vec<(&'static str, Location)>,
        start: usize,
    ) -> Parsed<Token> {
        let keyword = self.name("if, else, endif, for or endfor").unwrap_or_default();
        let location = self.scanner.since(start);
        match (keyword, open.last_mut()) {
            ("if", _) => {
                open.push(("if", location));
                self.expression().map(Token::If)
            }
            ("for", _) => {
                open.push(("for", location));
                self.loop_header().map(Token::For)
            }
            ("else", Some((innermost @ "if", _))) => {
                *innermost = "else";
                Ok(Token::Else)
            }
            ("endif", Some(("if" | "else", _))) | ("endfor", Some(("for", _))) => {
                open.pop();
                Ok(Token::End)
            }
            ("else" | "endif" | "endfor", _) => {
                Err(location.error(format!("this {keyword} matches no open directive")))
            }
            _ => Err((location.error("expected if, else, endif, for or endfor after %{"))
                .with_help("to write %{ as text, double the percent sign: %%{")),
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn unindent(tokens: &mut [Token]) {
    let mut lines = Vec::new();
    let mut at_line_start = true;
    for token in tokens {
        let Token::Text(text) = token else {
            if at_line_start {
                return;
            }
            continue;
        };
        let ends_line = text.ends_with('\n');
        if at_line_start && !(ends_line && text.trim().is_empty()) {
            lines.push(text);
        }
        at_line_start = ends_line;
    }
    let indents =
        lines.iter().map(|line| line.chars().take_while(|next| next.is_whitespace()).count());
    let shared = indents.min().unwrap_or(0);
    for line in lines {
        *line = line.chars().skip(shared).collect();
    }
}

fn template(tokens: Vec<Token>) -> Kind {
    let (parts, _) = nest(&mut tokens.into_iter());
    match parts.as_slice() {
        [] => Kind::Literal(Value::string("")),
        [Part::Text(text)] => Kind::Literal(Value::string(text)),
        _ => Kind::Template(parts),
    }
}

/// The parts up to the end of the enclosing directive, and whether an `else` ended them.
fn nest(tokens: &mut std::vec::IntoIter<Token>) -> (Vec<Part>, bool) {
    let mut parts = Vec::new();
    while let Some(token) = tokens.next() {
        match (token, parts.last_mut()) {
            (Token::Text(more), Some(Part::Text(text))) => text.push_str(&more),
            (Token::Text(text), _) => parts.push(Part::Text(text)),
            (Token::Interpolation(value, whole), _) => {
                parts.push(Part::Interpolation(value, whole))
            }
            (Token::If(condition), _) => {
                let (if_true, has_else) = nest(tokens);
                let if_false = if has_else { nest(tokens).0 } else { Vec::new() };
                parts.push(Part::If(condition, if_true, if_false));
            }
            (Token::For(header), _) => parts.push(Part::For(header, nest(tokens).0)),
            (Token::Else, _) => return (parts, true),
            (Token::End, _) => break,
        }
    }
    (parts, false)
}
