//! Names, and looking into values.

use super::{Evaluated, Evaluator};
use crate::hcl2::Value;
use crate::hcl2::ast::{Expression, Kind, Step};
use crate::hcl2::value::{Entries, SequenceKind, VALUE_BYTES};
use crate::limits::STEP_BYTES;
use crate::{Diagnostic, Location};

impl Evaluator<'_> {
    /// Whether the expression names something that only the node will know, such as
    /// `attr.cpu.arch` or `NOMAD_PORT_http`. Any name that the file does not define counts.
    pub(super) fn is_run_time_reference(&self, expression: &Expression) -> bool {
        matches!(&expression.kind, Kind::Reference(name, steps)
            if !self.constants_only
                && !matches!(&**name, "var" | "local")
                && self.bound(name).is_none()
                && steps.iter().all(|step| step.literal().is_some()))
    }

    pub(super) fn reference(
        &mut self,
        name: &str,
        steps: &[Step],
        location: &Location,
    ) -> Evaluated {
        self.charge(name.len(), location)?;
        if let Some(value) = self.bound(name) {
            return self.access(value.clone(), steps);
        }
        if self.constants_only {
            let error = location.error("a variable's value cannot refer to anything");
            return Err(error.with_help("put text in quotes, and compute values in a locals block"));
        }
        match (name, steps) {
            ("var" | "local", [Step::Key(key), rest @ ..]) => {
                let value = self.declared(name, key)?;
                self.access(value, rest)
            }
            ("var" | "local", _) => {
                let all = Value::object(self.namespace(name).clone());
                self.charge(all.size(), location)?;
                self.access(all, steps)
            }
            _ if steps.iter().all(|step| step.literal().is_some()) => {
                self.charge(location.text().len(), location)?;
                Ok(Value::string(format!("${{{}}}", location.text())))
            }
            _ => Err(location
                .error(format!("{name} is not defined here, so it cannot take a computed key"))
                .suggesting(
                    name,
                    self.scope.iter().map(|(name, _)| &**name).chain(["var", "local"]),
                )),
        }
    }

    pub(super) fn access(&mut self, mut value: Value, steps: &[Step]) -> Evaluated {
        for step in steps {
            value = match step {
                Step::Key(key) => self.element(&value, key)?,
                Step::Splat(each) => self.splat(value, each)?,
            };
        }
        Ok(value)
    }

    fn bound(&self, name: &str) -> Option<&Value> {
        self.scope.iter().rfind(|(bound, _)| **bound == *name).map(|(_, value)| value)
    }

    fn namespace(&self, name: &str) -> &Entries {
        if name == "var" { &self.variables } else { &self.locals }
    }

    fn declared(&mut self, namespace: &str, key: &Expression) -> Evaluated {
        let name = self.read(key, Value::to_text)?;
        if let Some(value) = self.namespace(namespace).get(&name) {
            return Ok(value.clone());
        }
        let error = key.location.error(format!("{namespace}.{name} is not declared"));
        if namespace == "local" && self.pending_locals.contains(&name) {
            self.needed_local = Some(name);
            return Err(error);
        }
        let pending = self.pending_locals.iter().filter(|_| namespace == "local");
        Err(self.suggest(error, &name, self.namespace(namespace).keys().chain(pending)))
    }

    fn element(&mut self, collection: &Value, key: &Expression) -> Evaluated {
        let index = self.read(key, |index| Ok(index.clone()))?;
        collection.element(&index).cloned().map_err(|why| {
            let error = key.location.error(why);
            match (collection.entries(), index.to_text()) {
                (Ok(entries), Ok(typed)) => self.suggest(error, &typed, entries.keys()),
                _ => error,
            }
        })
    }

    /// Looks among the first names only: `try` may ask for a missing key in every turn of a loop.
    fn suggest<'k>(
        &self,
        error: Diagnostic,
        typed: &str,
        names: impl Iterator<Item = &'k std::rc::Rc<str>>,
    ) -> Diagnostic {
        const NAMES_COMPARED: usize = 200;
        let names: Vec<&str> = names.take(NAMES_COMPARED).map(|name| &**name).collect();
        match self.budget.charge(names.len() * STEP_BYTES) {
            Ok(()) => error.suggesting(typed, names),
            Err(message) => Diagnostic { message, ..error },
        }
    }

    /// Null counts as an empty list, and any other single value as a list of one.
    fn splat(&mut self, value: Value, each: &[Step]) -> Evaluated {
        let (kind, elements) = match &value {
            Value::Null => (SequenceKind::Tuple, &[][..]),
            Value::Sequence(SequenceKind::Tuple, tuple) => (SequenceKind::Tuple, &*tuple.items),
            Value::Sequence(_, list) => (SequenceKind::List, &*list.items),
            single => (SequenceKind::Tuple, std::slice::from_ref(single)),
        };
        self.budget.charge(STEP_BYTES + elements.len() * VALUE_BYTES).map_err(Diagnostic::new)?;
        let mut results = Vec::with_capacity(elements.len());
        for element in elements {
            results.push(self.access(element.clone(), each)?);
        }
        Ok(Value::sequence(kind, results))
    }
}
