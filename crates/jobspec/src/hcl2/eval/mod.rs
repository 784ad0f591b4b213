//! Evaluation of expressions, within a budget.

mod call;
mod loops;
mod reference;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use super::ast::{Expression, Kind, Operator};
use super::value::{Entries, MAPPING_BYTES};
use super::{Budget, Outcome, Type, Value};
use crate::limits::{MAX_NESTING, MAX_WORK_BYTES, STEP_BYTES};
use crate::{Diagnostic, Location};

type Evaluated<T = Value> = Result<T, Diagnostic>;

/// About what making an error costs, beside its message.
const ERROR_BYTES: usize = 512;

pub struct Evaluator<'a> {
    pub budget: Budget,
    pub variables: Entries,
    pub locals: Entries,
    /// Locals that are declared and not yet evaluated.
    pub pending_locals: BTreeSet<Rc<str>>,
    /// The pending local that made the last evaluation fail.
    pub needed_local: Option<Rc<str>>,
    base_dir: Option<&'a Path>,
    /// What the enclosing loops have named, innermost last.
    scope: Vec<(Rc<str>, Value)>,
    constants_only: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(base_dir: Option<&'a Path>) -> Self {
        Self {
            budget: Budget::new("the work of evaluating the job", MAX_WORK_BYTES),
            variables: Entries::new(),
            locals: Entries::new(),
            pending_locals: BTreeSet::new(),
            needed_local: None,
            base_dir,
            scope: Vec::new(),
            constants_only: false,
        }
    }

    pub fn evaluate(&mut self, expression: &Expression) -> Evaluated {
        let location = &expression.location;
        self.charge(STEP_BYTES, location)?;
        let value = match &expression.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Parenthesized(inner) => self.evaluate(inner),
            Kind::Template(parts) => self.template(parts, location),
            Kind::Tuple(elements) => self.each(elements).map(Value::tuple),
            Kind::Object(entries) => self.object(entries, location),
            Kind::Reference(name, steps) => self.reference(name, steps, location),
            Kind::Access(base, steps) => {
                self.evaluate(base).and_then(|base| self.access(base, steps))
            }
            Kind::Call(call) => self.call(call, location),
            Kind::Negate(operand) => {
                self.read(operand, |value| value.to_number()?.negate()).map(Value::Number)
            }
            Kind::Not(operand) => self.read(operand, Value::to_bool).map(|flag| Value::Bool(!flag)),
            Kind::Operations(first, rest) => self.operations(first, rest, location),
            Kind::Conditional(parts) => self.conditional(parts, location),
            Kind::For(each) => self.for_expression(each, location),
        }?;
        self.budget.admit_value(value.size()).map_err(location.blame())?;
        if value.depth() > MAX_NESTING {
            return Err(
                location.error(format!("this value nests deeper than the limit of {MAX_NESTING}"))
            );
        }
        Ok(value)
    }

    /// Evaluates an expression that may use no reference and no function.
    pub fn constant(&mut self, expression: &Expression) -> Evaluated {
        self.constants_only = true;
        let value = self.evaluate(expression);
        self.constants_only = false;
        value
    }

    /// Evaluates an expression and passes the whole value through `convert`.
    pub fn read<T>(
        &mut self,
        expression: &Expression,
        convert: impl FnOnce(&Value) -> Outcome<T>,
    ) -> Evaluated<T> {
        let value = self.evaluate(expression)?;
        self.charge(value.size(), &expression.location)?;
        convert(&value).map_err(expression.location.blame())
    }

    /// Gives `name` a value until the matching [`Self::unbind`].
    pub fn bind(&mut self, name: Rc<str>, value: Value) {
        self.scope.push((name, value));
    }

    pub fn unbind(&mut self) {
        self.scope.pop();
    }

    pub fn charge(&self, bytes: usize, location: &Location) -> Evaluated<()> {
        self.budget.charge(bytes).map_err(location.blame())
    }

    /// Evaluates an expression that is allowed to fail. A broken limit or a pending local is still
    /// an error, since neither says anything about the expression.
    fn tolerate(&mut self, expression: &Expression) -> Evaluated<Evaluated> {
        match self.evaluate(expression) {
            Err(error)
                if self.needed_local.is_some()
                    || self.budget.charge(ERROR_BYTES + error.message.len()).is_err() =>
            {
                Err(error)
            }
            result => Ok(result),
        }
    }

    fn each(&mut self, expressions: &[Expression]) -> Evaluated<Vec<Value>> {
        let mut values = Vec::with_capacity(expressions.len());
        for expression in expressions {
            values.push(self.evaluate(expression)?);
        }
        Ok(values)
    }

    fn object(&mut self, entries: &[(Expression, Expression)], location: &Location) -> Evaluated {
        self.charge(MAPPING_BYTES, location)?;
        let mut object = Entries::new();
        for (key, value) in entries {
            object.insert(self.read(key, Value::to_text)?, self.evaluate(value)?);
        }
        Ok(Value::object(object))
    }

    /// As in Nomad, `&&` and `||` evaluate both sides.
    fn operations(
        &mut self,
        first: &Expression,
        rest: &[(Operator, Expression)],
        location: &Location,
    ) -> Evaluated {
        let mut left = self.evaluate(first)?;
        for (operator, right) in rest {
            let right = self.evaluate(right)?;
            self.charge(left.size() + right.size(), location)?;
            left = operate(*operator, &left, &right).map_err(location.blame())?;
        }
        Ok(left)
    }

    /// The result takes the type that both branches share, if the other one has a value at all.
    fn conditional(
        &mut self,
        [condition, if_true, if_false]: &[Expression; 3],
        location: &Location,
    ) -> Evaluated {
        let (chosen, other) = match self.read(condition, Value::to_bool)? {
            true => (if_true, if_false),
            false => (if_false, if_true),
        };
        let chosen = self.evaluate(chosen)?;
        let Ok(other) = self.tolerate(other)? else { return Ok(chosen) };
        if chosen.depth() + other.depth() > 0 {
            self.charge(chosen.size() + other.size(), location)?;
        }
        let converted = Type::common([&chosen, &other]).and_then(|common| common.convert(&chosen));
        converted
            .map_err(|_| location.error("the two results of this condition have different types"))
    }
}

fn operate(operator: Operator, left: &Value, right: &Value) -> Outcome<Value> {
    let order = || Ok::<_, String>(left.to_number()?.cmp(&right.to_number()?));
    Ok(match operator {
        Operator::Or => Value::Bool(left.to_bool()? | right.to_bool()?),
        Operator::And => Value::Bool(left.to_bool()? & right.to_bool()?),
        Operator::Equal => Value::Bool(left == right),
        Operator::NotEqual => Value::Bool(left != right),
        Operator::Less => Value::Bool(order()?.is_lt()),
        Operator::LessOrEqual => Value::Bool(order()?.is_le()),
        Operator::Greater => Value::Bool(order()?.is_gt()),
        Operator::GreaterOrEqual => Value::Bool(order()?.is_ge()),
        Operator::Add => Value::Number(left.to_number()?.add(right.to_number()?)?),
        Operator::Subtract => Value::Number(left.to_number()?.subtract(right.to_number()?)?),
        Operator::Multiply => Value::Number(left.to_number()?.multiply(right.to_number()?)?),
        Operator::Divide => Value::Number(left.to_number()?.divide(right.to_number()?)?),
        Operator::Remainder => Value::Number(left.to_number()?.remainder(right.to_number()?)?),
    })
}
