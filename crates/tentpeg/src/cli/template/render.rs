//! Runs a template over a value.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::functions::{self, is_true, kind_of, shown};
use super::{BlockKind, Clause, Expression, Piece};

pub(super) fn text(pieces: &[Piece], data: &Value) -> Result<String> {
    let mut renderer = Renderer { text: String::new(), variables: vec![("$", data.clone())] };
    renderer.pieces(pieces, data).map(|()| renderer.text)
}

struct Renderer<'a> {
    text: String,
    /// Innermost last.
    variables: Vec<(&'a str, Value)>,
}

impl<'a> Renderer<'a> {
    fn pieces(&mut self, pieces: &'a [Piece], dot: &Value) -> Result<()> {
        for piece in pieces {
            match piece {
                Piece::Text(text) => self.text += text,
                Piece::Action(clause) => {
                    let value = self.evaluate(&clause.value, dot)?;
                    match clause.variables.last() {
                        Some(name) => self.variables.push((name, value)),
                        None => self.text += &shown(&value),
                    }
                }
                Piece::Block { kind, clause, body, otherwise } => {
                    let outer = self.variables.len();
                    if !self.block(*kind, clause, body, dot)? {
                        self.pieces(otherwise, dot)?;
                    }
                    self.variables.truncate(outer);
                }
            }
        }
        Ok(())
    }

    /// Whether the body ran.
    fn block(
        &mut self,
        kind: BlockKind,
        clause: &'a Clause,
        body: &'a [Piece],
        dot: &Value,
    ) -> Result<bool> {
        let value = self.evaluate(&clause.value, dot)?;
        let runs = is_true(&value);
        let rounds: Vec<(Value, Value)> = match (kind, value) {
            _ if !runs => Vec::new(),
            (BlockKind::If | BlockKind::With, value) => vec![(Value::Null, value)],
            (_, Value::Array(items)) => (0..).map(Value::from).zip(items).collect(),
            (_, Value::Object(map)) => map.into_iter().map(|(key, it)| (key.into(), it)).collect(),
            (_, other) => bail!("cannot range over {}", kind_of(&other)),
        };
        let outer = self.variables.len();
        for (key, item) in rounds {
            let names = clause.variables.iter().rev().map(String::as_str);
            self.variables.extend(names.zip([&item, &key].into_iter().cloned()));
            self.pieces(body, if kind == BlockKind::If { dot } else { &item })?;
            self.variables.truncate(outer);
        }
        Ok(runs)
    }

    fn evaluate(&self, expression: &Expression, dot: &Value) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Dot => Ok(dot.clone()),
            Expression::Variable(name) => self.variable(name).cloned(),
            // Only the field is copied, so that a loop does not copy all the data in each round.
            Expression::Fields(owner, names) => match &**owner {
                Expression::Dot => field(dot, names),
                Expression::Variable(name) => field(self.variable(name)?, names),
                other => field(&self.evaluate(other, dot)?, names),
            },
            Expression::Call(name, arguments) => {
                let arguments = arguments.iter().map(|argument| self.evaluate(argument, dot));
                functions::call(name, arguments).with_context(|| name.clone())
            }
        }
    }

    fn variable(&self, name: &str) -> Result<&Value> {
        let found = self.variables.iter().rfind(|(declared, _)| *declared == name);
        found.map(|(_, value)| value).with_context(|| format!("{name} is not declared"))
    }
}

/// JSON does not tell a struct from a map, so whatever is absent is nil, as a map's key is.
fn field(mut value: &Value, names: &[String]) -> Result<Value> {
    for name in names {
        if !value.is_object() && !value.is_null() {
            bail!("cannot take field {name:?} of {}", kind_of(value));
        }
        value = &value[name];
    }
    Ok(value.clone())
}
