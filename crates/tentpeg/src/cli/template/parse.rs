//! Builds a template's tree from its tokens.

use anyhow::{Result, bail, ensure};

use super::token::Token;
use super::{BlockKind, Clause, Expression, Piece, functions};

/// Of blocks, parentheses and the stages of a pipeline together. It keeps the stack small.
const MAX_DEPTH: usize = 64;

pub(super) fn pieces(mut tokens: Vec<Token>) -> Result<Vec<Piece>> {
    tokens.reverse();
    let mut parser = Parser { ahead: tokens };
    let pieces = parser.pieces(0)?;
    ensure!(parser.ahead.is_empty(), "an {{{{end}}}} or {{{{else}}}} closes nothing");
    Ok(pieces)
}

struct Parser {
    /// The next is last.
    ahead: Vec<Token>,
}

impl Parser {
    /// Stops before an `else` or an `end`.
    fn pieces(&mut self, depth: usize) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        while let Some(token) = self.ahead.pop() {
            if let Token::Text(text) = token {
                pieces.push(Piece::Text(text));
            } else if self.is_at_word("else") || self.is_at_word("end") {
                break;
            } else if let Some(block) = self.block(depth)? {
                pieces.push(block);
            } else if !self.take(&Token::Close) {
                pieces.push(Piece::Action(self.clause(depth)?));
            }
        }
        Ok(pieces)
    }

    fn block(&mut self, depth: usize) -> Result<Option<Piece>> {
        let kinds = [("if", BlockKind::If), ("with", BlockKind::With), ("range", BlockKind::Range)];
        let Some((word, kind)) = kinds.into_iter().find(|(word, _)| self.take_word(word)) else {
            return Ok(None);
        };
        let (clause, body) = (self.clause(depth)?, self.pieces(depth + 1)?);
        let mut otherwise = Vec::new();
        if self.take_word("else") {
            // An `else if` shares this block's `end`.
            if let Some(chained) = self.block(depth + 1)? {
                return Ok(Some(Piece::Block { kind, clause, body, otherwise: vec![chained] }));
            }
            ensure!(self.take(&Token::Close), "only `if` or `with` can follow `else`");
            otherwise = self.pieces(depth + 1)?;
        }
        let is_ended = self.take_word("end") && self.take(&Token::Close);
        ensure!(is_ended, "a {{{{{word}}}}} has no {{{{end}}}}");
        Ok(Some(Piece::Block { kind, clause, body, otherwise }))
    }

    /// Takes the action's `}}` too.
    fn clause(&mut self, depth: usize) -> Result<Clause> {
        let (variables, length) = match &self.ahead[..] {
            [.., Token::Declare, Token::Variable(only)] => (vec![only.clone()], 2),
            [.., Token::Declare, Token::Variable(item), Token::Mark(','), Token::Variable(key)] => {
                (vec![key.clone(), item.clone()], 4)
            }
            _ => (Vec::new(), 0),
        };
        self.ahead.truncate(self.ahead.len() - length);
        let value = self.pipeline(depth)?;
        ensure!(self.take(&Token::Close), "only a function takes arguments; expected \"}}}}\"");
        Ok(Clause { variables, value })
    }

    fn pipeline(&mut self, mut depth: usize) -> Result<Expression> {
        let mut value = self.command(depth)?;
        while self.take(&Token::Mark('|')) {
            depth += 1;
            let Expression::Call(name, mut arguments) = self.command(depth)? else {
                bail!("a function must follow \"|\"");
            };
            arguments.push(value);
            value = Expression::Call(name, arguments);
        }
        Ok(value)
    }

    fn command(&mut self, depth: usize) -> Result<Expression> {
        ensure!(depth < MAX_DEPTH, "the template is nested over {MAX_DEPTH} deep");
        let is_call = matches!(self.ahead.last(), Some(Token::Word(_)));
        let mut command = self.operand(depth)?;
        if is_call && let Expression::Call(_, arguments) = &mut command {
            while !matches!(self.ahead.last(), Some(Token::Close | Token::Mark(')' | '|'))) {
                arguments.push(self.operand(depth)?);
            }
        }
        Ok(command)
    }

    fn operand(&mut self, depth: usize) -> Result<Expression> {
        let value = match self.ahead.pop() {
            Some(Token::Literal(value)) => Expression::Literal(value),
            Some(Token::Dot) => Expression::Dot,
            Some(Token::Variable(name)) => Expression::Variable(name),
            Some(Token::Word(name)) => {
                functions::check_name(&name)?;
                Expression::Call(name, Vec::new())
            }
            Some(Token::Mark('(')) => {
                let inner = self.pipeline(depth + 1)?;
                ensure!(self.take(&Token::Mark(')')), "a \"(\" has no \")\"");
                inner
            }
            _ => bail!("a value is missing"),
        };
        Ok(match self.ahead.pop_if(|next| matches!(next, Token::Fields(_))) {
            Some(Token::Fields(names)) => Expression::Fields(Box::new(value), names),
            _ => value,
        })
    }

    fn is_at_word(&self, word: &str) -> bool {
        matches!(self.ahead.last(), Some(Token::Word(next)) if next == word)
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.take(&Token::Word(word.to_owned()))
    }

    fn take(&mut self, token: &Token) -> bool {
        self.ahead.pop_if(|next| next == token).is_some()
    }
}
