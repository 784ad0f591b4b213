//! The grammar of a filter. `not` binds tightest, then `and`, then `or`.

use dialect::pattern::Rules;

use super::token::{Token, tokens};
use super::{Each, Error, Expression, MAX_DEPTH, MAX_PATTERNS, Selector, Test};
use crate::suggest::quoted;

pub(super) fn parse(text: &str) -> Result<Expression, Error> {
    let tokens = tokens(text)?;
    let mut parser = Parser { rest: &tokens, end: text.len(), ..Parser::default() };
    let expression = parser.or()?;
    match parser.rest {
        [] => Ok(expression),
        _ => Err(parser.invalid("expected `and`, `or` or the end")),
    }
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a [(usize, Token<'a>)],
    end: usize,
    depth: usize,
    patterns: usize,
    rules: Rules,
    /// The name that the innermost `any` or `all` binds.
    bound: Option<String>,
}

impl Parser<'_> {
    fn or(&mut self) -> Result<Expression, Error> {
        self.joined("or", Self::and).map(Expression::Or)
    }

    fn and(&mut self) -> Result<Expression, Error> {
        self.joined("and", Self::term).map(Expression::And)
    }

    fn joined(
        &mut self,
        keyword: &str,
        part: fn(&mut Self) -> Result<Expression, Error>,
    ) -> Result<Vec<Expression>, Error> {
        let mut parts = vec![part(self)?];
        while self.take(keyword) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn term(&mut self) -> Result<Expression, Error> {
        if self.depth > MAX_DEPTH {
            return Err(self.invalid(format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let term = if self.take("not") {
            Expression::Not(Box::new(self.term()?))
        } else if self.take("(") {
            let inner = self.or()?;
            self.expect(")")?;
            inner
        } else if self.take("any") {
            self.each(false)?
        } else if self.take("all") {
            self.each(true)?
        } else {
            self.test()?
        };
        self.depth -= 1;
        Ok(term)
    }

    fn each(&mut self, all: bool) -> Result<Expression, Error> {
        let collection = self.selector()?;
        // This keeps the work in step with the object's size, however deep the nesting.
        if let Some(outer) = self.bound.as_ref().filter(|outer| **outer != collection.first) {
            return Err(self.invalid(format!("an inner `any` or `all` must look inside `{outer}`")));
        }
        self.expect("as")?;
        let first = self.value()?;
        let (key, name) = if self.take(",") { (Some(first), self.value()?) } else { (None, first) };
        self.expect("{")?;
        let outer = self.bound.replace(name.clone());
        let body = self.or()?;
        self.bound = outer;
        self.expect("}")?;
        Ok(Expression::Each(Box::new(Each { all, collection, key, name, body })))
    }

    fn test(&mut self) -> Result<Expression, Error> {
        let value_first = matches!(
            self.rest,
            [_, (_, Token::Word("in")), ..]
                | [_, (_, Token::Word("not")), (_, Token::Word("in")), ..]
        );
        let (selector, (negated, test)) = if value_first {
            let value = self.value()?;
            let negated = self.take("not");
            self.expect("in")?;
            (self.selector()?, (negated, Test::Contains(value)))
        } else {
            (self.selector()?, self.operator()?)
        };
        let test = Expression::Test(selector, test);
        Ok(if negated { Expression::Not(Box::new(test)) } else { test })
    }

    /// What follows a selector, and whether it is negated.
    fn operator(&mut self) -> Result<(bool, Test), Error> {
        let negated = self.take("!=");
        if negated || self.take("==") {
            return Ok((negated, Test::Equals(self.value()?)));
        }
        let is = self.take("is");
        let negated = self.take("not");
        let test = if is && self.take("empty") {
            Test::IsEmpty
        } else if is && self.take("nil") {
            Test::IsNil
        } else if is {
            return Err(self.invalid("expected `empty` or `nil`"));
        } else if self.take("contains") {
            Test::Contains(self.value()?)
        } else if self.take("matches") {
            self.pattern()?
        } else {
            return Err(self.invalid("expected `==`, `!=`, `is`, `in`, `contains` or `matches`"));
        };
        Ok((negated, test))
    }

    fn pattern(&mut self) -> Result<Test, Error> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(self.invalid(format!("`matches` is used more than {MAX_PATTERNS} times")));
        }
        let (offset, text) = (self.offset(), self.value()?);
        let (regex, width) = self.rules.compile_and_measure(&text).map_err(|cause| {
            let message = format!("{} is not a regular expression: {cause}", quoted(&text));
            Error::Syntax { offset, message }
        })?;
        Ok(Test::Matches { regex, width })
    }

    /// `Meta.owner`, `Meta["a b"]`, or a JSON pointer such as `"/Meta/owner"`.
    fn selector(&mut self) -> Result<Selector, Error> {
        let mut steps: Vec<String> = match self.rest.first() {
            Some((_, Token::Word(names))) => names.split('.').map(str::to_owned).collect(),
            Some((_, Token::Text(pointer))) if pointer.starts_with('/') => {
                let steps = pointer.split('/').skip(1);
                steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
            }
            _ => return Err(self.invalid("expected the name of a field")),
        };
        self.rest = &self.rest[1..];
        loop {
            if self.take("[") {
                steps.push(self.value()?);
                self.expect("]")?;
            } else if self.take(".") {
                steps.extend(self.value()?.split('.').map(str::to_owned));
            } else {
                return Ok(Selector { first: steps.remove(0), rest: steps });
            }
        }
    }

    /// A bare word is text too.
    fn value(&mut self) -> Result<String, Error> {
        let value = match self.rest.first() {
            Some((_, Token::Word(word))) => (*word).to_owned(),
            Some((_, Token::Text(text))) => text.clone(),
            _ => return Err(self.invalid("expected a value")),
        };
        self.rest = &self.rest[1..];
        Ok(value)
    }

    fn take(&mut self, wanted: &str) -> bool {
        match self.rest {
            [(_, Token::Word(found) | Token::Symbol(found)), rest @ ..] if *found == wanted => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    fn expect(&mut self, wanted: &str) -> Result<(), Error> {
        if self.take(wanted) { Ok(()) } else { Err(self.invalid(format!("expected `{wanted}`"))) }
    }

    fn offset(&self) -> usize {
        self.rest.first().map_or(self.end, |(offset, _)| *offset)
    }

    fn invalid(&self, message: impl Into<String>) -> Error {
        Error::Syntax { offset: self.offset(), message: message.into() }
    }
}
