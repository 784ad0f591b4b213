//! Builds the tree of a template's blocks from its tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::lex::{self, Token};
use super::{Branch, Node, NodeKind, Resolver, Tree};
use crate::Delimiters;
use crate::error::{Fallible, Fault};

const MAX_SOURCE_BYTES: usize = 1 << 20;
/// Of blocks, parentheses and the stages of a pipeline together. It keeps the stack small.
const MAX_DEPTH: usize = 64;

pub fn parse(source: &str, delimiters: Delimiters<'_>, resolve: Resolver) -> Fallible<Tree> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!("the template is over {MAX_SOURCE_BYTES} bytes").into());
    }
    let mut ahead = lex::tokens(source, delimiters)?;
    ahead.reverse();
    let (scope, defined, settled) = (Scope::new(), BTreeMap::new(), BTreeSet::new());
    let mut parser = Parser { ahead, end: source.len(), resolve, scope, defined, settled };
    let main = parser.nodes(0).map_err(|fault| fault.or_at(parser.at()))?;
    if !parser.ahead.is_empty() {
        return Err(Fault::new(parser.at(), "an {{end}} or {{else}} closes nothing"));
    }
    Ok(Tree { main, defined: parser.defined })
}

pub(super) struct Parser<'a> {
    /// The next is last.
    pub ahead: Vec<(usize, Token<'a>)>,
    end: usize,
    pub resolve: Resolver,
    pub scope: Scope<'a>,
    defined: BTreeMap<String, Vec<Node>>,
    /// The names whose definitions are not blank. To tell that again could take long.
    settled: BTreeSet<String>,
}

pub(super) struct Scope<'a> {
    /// By slot.
    pub variables: Vec<&'a str>,
    is_in_range: bool,
}

impl Scope<'_> {
    fn new() -> Self {
        Self { variables: vec!["$"], is_in_range: false }
    }
}

impl<'a> Parser<'a> {
    /// Stops before the word `else` or `end`.
    fn nodes(&mut self, depth: usize) -> Fallible<Vec<Node>> {
        check_depth(depth)?;
        let (mut nodes, outer) = (Vec::new(), self.scope.variables.len());
        while let Some((at, token)) = self.ahead.pop() {
            if let Token::Text(text) = token {
                nodes.push(Node { at, kind: NodeKind::Text(text.to_owned()) });
            } else if matches!(self.peek(), Some(Token::Word("else" | "end"))) {
                break;
            } else if self.take(Token::Word("define")) {
                self.definition(at, depth)?;
            } else {
                nodes.push(Node { at, kind: self.action(at, depth)? });
            }
        }
        self.scope.variables.truncate(outer);
        Ok(nodes)
    }

    fn action(&mut self, at: usize, depth: usize) -> Fallible<NodeKind> {
        let outer = self.scope.variables.len();
        let block = match self.peek() {
            Some(&Token::Word(word @ ("if" | "with"))) => self.choice(word, at, depth)?,
            Some(Token::Word("range")) => self.range(at, depth)?,
            Some(&Token::Word(word @ ("template" | "block"))) => return self.call(word, at, depth),
            Some(&Token::Word(word @ ("break" | "continue"))) => return self.jump(word),
            _ => return self.clause(1, depth).map(NodeKind::Action),
        };
        self.scope.variables.truncate(outer);
        Ok(block)
    }

    /// A chain of `else if` and `else with` shares one `end`.
    fn choice(&mut self, word: &str, at: usize, depth: usize) -> Fallible<NodeKind> {
        let (mut branches, mut otherwise) = (Vec::new(), Vec::new());
        loop {
            let sets_dot = self.take(Token::Word("with"));
            if !sets_dot && !self.take(Token::Word("if")) {
                self.expect(Token::Close, "only `if` or `with` can follow `else`")?;
                otherwise = self.nodes(depth + 1)?;
                break;
            }
            let (condition, body) = (self.clause(1, depth)?, self.nodes(depth + 1)?);
            branches.push(Branch { condition, sets_dot, body });
            if !self.take(Token::Word("else")) {
                break;
            }
        }
        self.end(word, at).map(|()| NodeKind::Choice { branches, otherwise })
    }

    fn range(&mut self, at: usize, depth: usize) -> Fallible<NodeKind> {
        self.ahead.pop();
        let over = self.clause(2, depth)?;
        let was_in_range = mem::replace(&mut self.scope.is_in_range, true);
        let (body, mut otherwise) = (self.nodes(depth + 1)?, Vec::new());
        self.scope.is_in_range = was_in_range;
        if self.take(Token::Word("else")) {
            self.expect(Token::Close, "nothing can follow the `else` of a `range`")?;
            otherwise = self.nodes(depth + 1)?;
        }
        self.end("range", at).map(|()| NodeKind::Range { over, body, otherwise })
    }

    fn jump(&mut self, word: &str) -> Fallible<NodeKind> {
        if !self.scope.is_in_range {
            return Err(format!("a {{{{{word}}}}} is outside any {{{{range}}}}").into());
        }
        self.ahead.pop();
        self.expect(Token::Close, "`break` and `continue` take nothing")?;
        Ok(if word == "break" { NodeKind::Break } else { NodeKind::Continue })
    }

    /// A `template`, or a `block`, which defines what it calls.
    fn call(&mut self, word: &str, at: usize, depth: usize) -> Fallible<NodeKind> {
        self.ahead.pop();
        let name = self.name()?;
        let dot = if self.take(Token::Close) { None } else { Some(self.clause(1, depth)?) };
        if word == "block" {
            self.define(name.clone(), word, at, depth)?;
        }
        Ok(NodeKind::Template { name, dot })
    }

    fn definition(&mut self, at: usize, depth: usize) -> Fallible<()> {
        if depth > 0 {
            return Err(Fault::new(at, "a {{define}} cannot be inside a block"));
        }
        let name = self.name()?;
        self.expect(Token::Close, "`define` takes only a name")?;
        self.define(name, "define", at, depth)
    }

    /// As in Go, a blank definition gives way to any other.
    fn define(&mut self, name: String, word: &str, at: usize, depth: usize) -> Fallible<()> {
        let outer = mem::replace(&mut self.scope, Scope::new());
        let body = self.nodes(depth + 1)?;
        self.scope = outer;
        self.end(word, at)?;
        let is_blank =
            |node: &Node| matches!(&node.kind, NodeKind::Text(it) if it.trim().is_empty());
        let has_content = !body.iter().all(is_blank);
        if !self.settled.contains(&name) {
            self.settled.extend(has_content.then(|| name.clone()));
            self.defined.insert(name, body);
        } else if has_content {
            return Err(Fault::new(at, "a template of this name is already defined"));
        }
        Ok(())
    }

    fn name(&mut self) -> Fallible<String> {
        let name = match self.peek() {
            Some(Token::Literal(name)) => name.as_text().map(String::from),
            _ => None,
        };
        let name = name.ok_or("a template's name must be a quoted string")?;
        self.ahead.pop();
        Ok(name)
    }

    fn end(&mut self, word: &str, at: usize) -> Fallible<()> {
        if !self.take(Token::Word("end")) {
            return Err(Fault::new(at, format!("a {{{{{word}}}}} has no {{{{end}}}}")));
        }
        self.expect(Token::Close, "`end` takes nothing")
    }

    /// The offset of the next token.
    pub fn at(&self) -> usize {
        self.ahead.last().map_or(self.end, |(at, _)| *at)
    }

    pub fn peek(&self) -> Option<&Token<'a>> {
        self.ahead.last().map(|(_, token)| token)
    }

    pub fn take(&mut self, token: Token<'a>) -> bool {
        self.ahead.pop_if(|(_, next)| *next == token).is_some()
    }

    pub fn expect(&mut self, token: Token<'a>, otherwise: &str) -> Fallible<()> {
        if self.take(token) { Ok(()) } else { Err(otherwise.into()) }
    }
}

pub(super) fn check_depth(depth: usize) -> Fallible<()> {
    if depth >= MAX_DEPTH {
        return Err(format!("the template is nested over {MAX_DEPTH} deep").into());
    }
    Ok(())
}
