//! Parses what is inside an action.

use super::lex::Token;
use super::parse::{Parser, check_depth};
use super::{Command, Operand, Pipeline, Slot, Term};
use crate::error::{Fallible, Fault};

/// In scope at once. Each use of one searches them.
const MAX_VARIABLES: usize = 1024;

impl<'a> Parser<'a> {
    /// A pipeline, and the end of its action.
    pub fn clause(&mut self, max_targets: usize, depth: usize) -> Fallible<Pipeline> {
        let pipeline = self.pipeline(max_targets, depth)?;
        self.expect(Token::Close, "a \")\" has no \"(\"").map(|()| pipeline)
    }

    fn pipeline(&mut self, max_targets: usize, depth: usize) -> Fallible<Pipeline> {
        let at = self.at();
        let (names, declares) = self.targets();
        if names.len() > max_targets {
            return Err(Fault::new(at, "only `range` sets two variables"));
        }
        let mut commands = vec![self.command(false, depth)?];
        while self.take(Token::Mark('|')) {
            commands.push(self.command(true, depth + commands.len())?);
        }
        // Last, since the pipeline itself still sees an outer variable of the same name.
        let slot = |name| if declares { self.declare(name) } else { self.slot(name) };
        let targets = names.into_iter().map(slot).collect::<Fallible<_>>();
        Ok(Pipeline { targets: targets.map_err(|fault| fault.or_at(at))?, commands })
    }

    /// The variables before a `:=` or `=`, and whether it is the first.
    fn targets(&mut self) -> (Vec<&'a str>, bool) {
        use Token::{Declare, Mark, Variable};
        let next: Vec<_> = self.ahead.iter().rev().take(4).map(|(_, token)| token).collect();
        let (names, sign) = match next[..] {
            [Variable(only), sign @ (Declare | Mark('=')), ..] => (vec![*only], sign),
            [Variable(key), Mark(','), Variable(item), sign @ (Declare | Mark('='))] => {
                (vec![*key, *item], sign)
            }
            _ => return (Vec::new(), false),
        };
        let declares = *sign == Declare;
        self.ahead.truncate(self.ahead.len() - 2 * names.len());
        (names, declares)
    }

    fn declare(&mut self, name: &'a str) -> Fallible<Slot> {
        let slot = self.scope.variables.len();
        if slot > MAX_VARIABLES {
            return Err(format!("over {MAX_VARIABLES} variables are declared").into());
        }
        self.scope.variables.push(name);
        Ok(slot)
    }

    fn slot(&self, name: &str) -> Fallible<Slot> {
        let slot = self.scope.variables.iter().rposition(|declared| *declared == name);
        slot.ok_or_else(|| format!("{name} is not declared").into())
    }

    fn command(&mut self, is_piped: bool, depth: usize) -> Fallible<Command> {
        check_depth(depth)?;
        let (head, mut arguments) = (self.operand(depth)?, Vec::new());
        while !matches!(self.peek(), Some(Token::Close | Token::Mark(')' | '|'))) {
            arguments.push(self.operand(depth)?);
        }
        let is_callable = matches!(head.term, Term::Function(_)) || !head.fields.is_empty();
        if !is_callable && (is_piped || !arguments.is_empty()) {
            return Err(Fault::new(head.at, "only a function takes arguments or follows \"|\""));
        }
        Ok(Command { head, arguments })
    }

    fn operand(&mut self, depth: usize) -> Fallible<Operand> {
        let at = self.at();
        let term = self.term(depth).map_err(|fault| fault.or_at(at))?;
        let mut fields = Vec::new();
        while let Some(&Token::Field(name)) = self.peek() {
            fields.push(name.to_owned());
            self.ahead.pop();
        }
        Ok(Operand { at, term, fields })
    }

    fn term(&mut self, depth: usize) -> Fallible<Term> {
        Ok(match self.ahead.pop().map(|(_, token)| token) {
            Some(Token::Literal(value)) => Term::Literal(value),
            Some(Token::Dot) => Term::Dot,
            Some(Token::Variable(name)) => Term::Variable(self.slot(name)?),
            Some(Token::Word(name)) => Term::Function((self.resolve)(name)?),
            Some(Token::Mark('(')) => {
                let inner = self.pipeline(1, depth + 1)?;
                self.expect(Token::Mark(')'), "a \"(\" has no \")\"")?;
                Term::Group(inner)
            }
            _ => return Err("a value is missing".into()),
        })
    }
}
