//! A template's tree, and how it is read from text.

mod lex;
mod literal;
mod parse;
mod pipeline;

use std::collections::BTreeMap;

pub use self::literal::integer;
pub use self::parse::parse;
use crate::call::Function;
use crate::value::Value;

/// Gives the function of a name, or says why there is none.
pub type Resolver = fn(&str) -> Result<&'static Function, String>;

/// A variable's place among those of its template. `$` has the first.
pub type Slot = usize;

pub struct Tree {
    pub main: Vec<Node>,
    pub defined: BTreeMap<String, Vec<Node>>,
}

pub struct Node {
    pub at: usize,
    pub kind: NodeKind,
}

pub enum NodeKind {
    Text(String),
    /// Printed, unless it sets a variable.
    Action(Pipeline),
    /// The first whose pipeline is true runs, or else `otherwise`.
    Choice {
        branches: Vec<Branch>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: String,
        dot: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub struct Branch {
    pub condition: Pipeline,
    /// As `with` does, and `if` does not.
    pub sets_dot: bool,
    pub body: Vec<Node>,
}

pub struct Pipeline {
    pub targets: Vec<Slot>,
    pub commands: Vec<Command>,
}

pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

/// A term, and the chain of fields that is taken of it.
pub struct Operand {
    pub at: usize,
    pub term: Term,
    pub fields: Vec<String>,
}

pub enum Term {
    Literal(Value),
    Dot,
    Variable(Slot),
    Function(&'static Function),
    Group(Pipeline),
}
