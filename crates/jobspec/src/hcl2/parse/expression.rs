//! The parser of expressions.

use super::{Parsed, Parser};
use crate::hcl2::Value;
use crate::hcl2::ast::{Call, Expression, For, Kind, Loop, Operator, Step};
use crate::hcl2::number::Number;
use crate::scanner::Scanner;

/// Each operator with its precedence. A symbol comes before any that it starts with.
const OPERATORS: [(&str, Operator, u8); 13] = [
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::NotEqual, 3),
    ("<=", Operator::LessOrEqual, 4),
    (">=", Operator::GreaterOrEqual, 4),
    ("<", Operator::Less, 4),
    (">", Operator::Greater, 4),
    ("+", Operator::Add, 5),
    ("-", Operator::Subtract, 5),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Remainder, 6),
];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expression> {
        self.skip()?;
        let start = self.scanner.offset;
        let condition = self.operations(0)?;
        if !self.eat("?")? {
            return Ok(condition);
        }
        let parts = self.nested(self.across_lines, |parser| {
            let if_true = parser.expression()?;
            parser.expect(":")?;
            Ok(Box::new([condition, if_true, parser.expression()?]))
        })?;
        Ok(self.located(start, Kind::Conditional(parts)))
    }

    /// Operands joined by operators of a precedence above `floor`.
    fn operations(&mut self, floor: u8) -> Parsed<Expression> {
        self.skip()?;
        let start = self.scanner.offset;
        let first = self.operand()?;
        let mut rest = Vec::new();
        while let Some(&(_, operator, precedence)) = self.attempt(|scanner| {
            OPERATORS
                .iter()
                .find(|(symbol, ..)| scanner.eat(symbol))
                .filter(|found| found.2 > floor)
        })? {
            let right = self.nested(self.across_lines, |parser| parser.operations(precedence))?;
            rest.push((operator, right));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            self.located(start, Kind::Operations(first.into(), rest))
        })
    }

    fn operand(&mut self) -> Parsed<Expression> {
        self.skip()?;
        let start = self.scanner.offset;
        for (symbol, kind) in [("-", Kind::Negate as fn(_) -> _), ("!", Kind::Not)] {
            if self.scanner.eat(symbol) {
                let operand = self.nested(self.across_lines, Self::operand)?;
                return Ok(self.located(start, kind(operand.into())));
            }
        }
        let kind = self.term()?;
        let term = self.located(start, kind);
        let steps = self.steps()?;
        Ok(match term.kind {
            _ if steps.is_empty() => term,
            Kind::Reference(name, _) => self.located(start, Kind::Reference(name, steps)),
            _ => self.located(start, Kind::Access(term.into(), steps)),
        })
    }

    fn term(&mut self) -> Parsed<Kind> {
        if self.scanner.eat("(") {
            self.nested(true, |parser| Ok(Kind::Parenthesized(parser.closed_by(")")?.into())))
        } else if self.scanner.eat("[") {
            self.nested(true, Self::tuple)
        } else if self.scanner.eat("{") {
            self.nested(true, Self::object)
        } else if self.scanner.sees("\"") {
            self.quoted()
        } else if self.scanner.sees("<<") {
            self.heredoc()
        } else if self.scanner.peek().is_some_and(|next| next.is_ascii_digit()) {
            self.number(true)
        } else {
            self.word()
        }
    }

    fn closed_by(&mut self, close: &str) -> Parsed<Expression> {
        let expression = self.expression()?;
        self.expect(close).map(|()| expression)
    }

    fn word(&mut self) -> Parsed<Kind> {
        Ok(match self.name("a value")? {
            "true" => Kind::Literal(Value::Bool(true)),
            "false" => Kind::Literal(Value::Bool(false)),
            "null" => Kind::Literal(Value::Null),
            name if self.eat("(")? => self.nested(true, |parser| parser.call(name))?,
            name => Kind::Reference(name.into(), Vec::new()),
        })
    }

    fn number(&mut self, with_fraction: bool) -> Parsed<Kind> {
        let digits =
            |scanner: &mut Scanner| !scanner.take_while(|next| next.is_ascii_digit()).is_empty();
        let start = self.scanner.offset;
        digits(&mut self.scanner);
        for leads in [&["."][..], &["e+", "e-", "e", "E+", "E-", "E"]] {
            let end = self.scanner.offset;
            if !(with_fraction
                && leads.iter().any(|lead| self.scanner.eat(lead))
                && digits(&mut self.scanner))
            {
                self.scanner.offset = end;
            }
        }
        let location = self.scanner.since(start);
        let number = Number::parse(location.text())
            .ok_or_else(|| location.error("this number is too large"))?;
        Ok(Kind::Literal(Value::Number(number)))
    }

    fn call(&mut self, name: &str) -> Parsed<Kind> {
        let mut call = Call { name: name.to_owned(), arguments: Vec::new(), spread: false };
        while !self.eat(")")? {
            call.arguments.push(self.expression()?);
            call.spread = self.eat("...")?;
            if call.spread || !self.eat(",")? {
                self.expect(")")?;
                break;
            }
        }
        Ok(Kind::Call(call.into()))
    }

    fn tuple(&mut self) -> Parsed<Kind> {
        if self.eat_keyword("for")? {
            return self.for_expression(false);
        }
        let mut elements = Vec::new();
        while !self.eat("]")? {
            elements.push(self.expression()?);
            self.skip()?;
            if !self.scanner.eat(",") && !self.scanner.sees("]") {
                return Err(self.scanner.expected("`,` or `]`"));
            }
        }
        Ok(Kind::Tuple(elements))
    }

    fn object(&mut self) -> Parsed<Kind> {
        if self.eat_keyword("for")? {
            return self.for_expression(true);
        }
        self.across_lines = false;
        let mut entries = Vec::new();
        loop {
            self.scanner.skip_blank(true)?;
            if self.scanner.eat("}") {
                return Ok(Kind::Object(entries));
            }
            let key = object_key(self.expression()?)?;
            if !self.eat(":")? {
                self.expect("=")?;
            }
            entries.push((key, self.expression()?));
            self.skip()?;
            if !self.scanner.eat(",") && !matches!(self.scanner.peek(), Some('\n' | '}')) {
                return Err(self.scanner.expected("`,`, `}` or a new line"));
            }
        }
    }

    /// What follows the word `for`, up to the end of the collection.
    pub(super) fn loop_header(&mut self) -> Parsed<Loop> {
        let first = self.name("a name for each element")?.into();
        let (key, value) = match self.eat(",")? {
            true => (Some(first), self.name("a name for each value")?.into()),
            false => (None, first),
        };
        if !self.eat_keyword("in")? {
            self.skip()?;
            return Err(self.scanner.expected("`in`"));
        }
        Ok(Loop { key, value, collection: self.expression()? })
    }

    fn for_expression(&mut self, makes_object: bool) -> Parsed<Kind> {
        let header = self.loop_header()?;
        self.expect(":")?;
        let key = makes_object.then(|| self.closed_by("=>")).transpose()?;
        let value = self.expression()?;
        let grouped = makes_object && self.eat("...")?;
        let condition = self.eat_keyword("if")?.then(|| self.expression()).transpose()?;
        self.expect(if makes_object { "}" } else { "]" })?;
        Ok(Kind::For(For { header, key, value, grouped, condition }.into()))
    }

    /// Accesses after a term. `[*]` takes all that follow it; `.*` takes only the dotted ones.
    fn steps(&mut self) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            if self.eat(".*")? {
                steps.push(Step::Splat(self.dotted_steps()?));
            } else if self.eat("[")? {
                let key = self.nested(true, |parser| match parser.eat("*")? {
                    true => parser.expect("]").map(|()| None),
                    false => parser.closed_by("]").map(Some),
                })?;
                steps.push(match key {
                    Some(key) => Step::Key(key),
                    None => Step::Splat(self.nested(self.across_lines, Self::steps)?),
                });
            } else {
                let dotted = self.dotted_steps()?;
                if dotted.is_empty() {
                    return Ok(steps);
                }
                steps.extend(dotted);
            }
        }
    }

    fn dotted_steps(&mut self) -> Parsed<Vec<Step>> {
        let dot = |scanner: &mut Scanner| {
            (scanner.eat(".") && !matches!(scanner.peek(), Some('.' | '*'))).then_some(())
        };
        let mut steps = Vec::new();
        while self.attempt(dot)?.is_some() {
            let start = self.scanner.offset;
            let key = match self.scanner.peek() {
                Some('0'..='9') => self.number(false)?,
                _ => Kind::Literal(Value::string(self.name("a name after the dot")?)),
            };
            steps.push(Step::Key(self.located(start, key)));
        }
        Ok(steps)
    }

    fn located(&self, start: usize, kind: Kind) -> Expression {
        Expression { kind, location: self.scanner.since(start) }
    }
}

/// A bare word as a key stands for itself.
fn object_key(key: Expression) -> Parsed<Expression> {
    let text = key.location.text();
    match &key.kind {
        Kind::Reference(_, steps) if !steps.is_empty() => Err(key
            .location
            .error("this key could be a name or a reference")
            .with_help("put a name in quotes, or a reference in parentheses")),
        Kind::Reference(..) | Kind::Literal(Value::Null) => {
            Ok(Expression { kind: Kind::Literal(Value::string(text)), ..key })
        }
        _ => Ok(key),
    }
}
