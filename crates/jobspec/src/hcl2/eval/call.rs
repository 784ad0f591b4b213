//! Function calls, and the three functions that take their arguments unevaluated.

use super::{Evaluated, Evaluator};
use crate::Location;
use crate::hcl2::ast::{Call, Expression};
use crate::hcl2::{Type, Value, functions};

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &Call, location: &Location) -> Evaluated {
        if self.constants_only {
            let error = location.error("a variable's value cannot call a function");
            return Err(error.with_help("compute values in a locals block"));
        }
        match (call.name.as_str(), call.arguments.as_slice()) {
            (name @ ("try" | "can" | "convert"), _) if call.spread => {
                Err(location.error(format!("the arguments of {name} cannot be spread with ...")))
            }
            ("try", [candidates @ .., last]) => self.first_success(candidates, last),
            ("can", [attempt]) => Ok(Value::Bool(self.tolerate(attempt)?.is_ok())),
            ("convert", [value, wanted]) => {
                self.charge(wanted.location.text().len(), location)?;
                let wanted = Type::written(wanted)?;
                self.read(value, |value| wanted.convert(value))
            }
            ("try", _) => Err(location.error("try takes at least 1 argument")),
            ("can", _) => Err(location.error("can takes 1 argument")),
            ("convert", _) => Err(location.error("convert takes a value and a type")),
            _ => self.call_library(call, location),
        }
    }

    fn first_success(&mut self, candidates: &[Expression], last: &Expression) -> Evaluated {
        for candidate in candidates {
            if let Ok(value) = self.tolerate(candidate)? {
                return Ok(value);
            }
        }
        self.evaluate(last)
    }

    fn call_library(&mut self, call: &Call, location: &Location) -> Evaluated {
        let name = call.name.as_str();
        let function =
            functions::all().find(|function| function.name == name).ok_or_else(|| {
                let known = functions::all().map(|function| function.name);
                let error = location.error(format!("there is no function named {name}"));
                error.suggesting(name, known.chain(["try", "can", "convert"]))
            })?;
        let mut values = self.each(&call.arguments)?;
        if call.spread
            && let Some(last) = values.pop()
        {
            self.charge(last.size(), location)?;
            values.extend_from_slice(last.elements().map_err(location.blame())?);
        }
        let result = function.call(&values, &self.budget, self.base_dir);
        result.map_err(|why| location.error(format!("{name}: {why}")))
    }
}
