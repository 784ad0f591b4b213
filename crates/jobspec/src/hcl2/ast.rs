//! The syntax tree. Runs of operators and of accesses are flat lists, so that the tree is no deeper
//! than the nesting that the parser counts.

use std::rc::Rc;

use super::Value;
use crate::Location;

#[derive(Default)]
pub struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Body {
    pub fn attribute(&self, name: &str) -> Option<&Expression> {
        self.attributes.iter().find(|each| each.name == name).map(|each| &each.value)
    }
}

pub struct Attribute {
    pub name: String,
    /// Where the name is.
    pub location: Location,
    pub value: Expression,
}

pub struct Block {
    pub name: String,
    pub labels: Vec<String>,
    /// Where the name and labels are.
    pub location: Location,
    pub body: Body,
}

pub struct Expression {
    pub kind: Kind,
    pub location: Location,
}

impl Expression {
    /// The name, if the expression is one bare word.
    pub fn keyword(&self) -> Option<&str> {
        match &self.kind {
            Kind::Reference(name, steps) if steps.is_empty() => Some(name),
            _ => None,
        }
    }
}

pub enum Kind {
    Literal(Value),
    Template(Vec<Part>),
    Tuple(Vec<Expression>),
    Object(Vec<(Expression, Expression)>),
    /// A name, and the accesses after it.
    Reference(Rc<str>, Vec<Step>),
    /// Any other expression, and the accesses after it.
    Access(Box<Expression>, Vec<Step>),
    Call(Box<Call>),
    Negate(Box<Expression>),
    Not(Box<Expression>),
    /// Operators that apply from left to right.
    Operations(Box<Expression>, Vec<(Operator, Expression)>),
    /// The condition, the result if true and the result if false.
    Conditional(Box<[Expression; 3]>),
    For(Box<For>),
    Parenthesized(Box<Expression>),
}

pub enum Step {
    /// `.name`, `.0` or `[key]`.
    Key(Expression),
    /// `[*]` or `.*`, and the steps that apply to each element.
    Splat(Vec<Step>),
}

impl Step {
    /// The key, if it is written out.
    pub fn literal(&self) -> Option<&Value> {
        match self {
            Step::Key(Expression { kind: Kind::Literal(key), .. }) => Some(key),
            _ => None,
        }
    }
}

pub struct Call {
    pub name: String,
    pub arguments: Vec<Expression>,
    /// Whether `...` spreads the last argument.
    pub spread: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `for key, value in collection`.
pub struct Loop {
    pub key: Option<Rc<str>>,
    pub value: Rc<str>,
    pub collection: Expression,
}

pub struct For {
    pub header: Loop,
    /// Present when the result is an object.
    pub key: Option<Expression>,
    pub value: Expression,
    /// Whether `...` gathers the values of each key.
    pub grouped: bool,
    pub condition: Option<Expression>,
}

pub enum Part {
    Text(String),
    /// The expression, and the whole `${ }` unless it has a strip marker.
    Interpolation(Expression, Option<Location>),
    If(Expression, Vec<Part>, Vec<Part>),
    For(Loop, Vec<Part>),
}
