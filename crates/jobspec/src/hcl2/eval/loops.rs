//! `for` expressions, and templates with their directives.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Evaluated, Evaluator};
use crate::Location;
use crate::hcl2::Value;
use crate::hcl2::ast::{For, Loop, Part};
use crate::hcl2::value::MAPPING_BYTES;
use crate::limits::STEP_BYTES;

impl Evaluator<'_> {
    pub(super) fn for_expression(&mut self, each: &For, location: &Location) -> Evaluated {
        let mut list = Vec::new();
        let mut groups = BTreeMap::<Rc<str>, Vec<Value>>::new();
        self.repeat(&each.header, &mut |this| {
            if let Some(condition) = &each.condition
                && !this.read(condition, Value::to_bool)?
            {
                return Ok(());
            }
            let value = this.evaluate(&each.value)?;
            let Some(key) = &each.key else {
                list.push(value);
                return Ok(());
            };
            let name = this.read(key, Value::to_text)?;
            let group = groups.entry(Rc::clone(&name)).or_default();
            if !group.is_empty() && !each.grouped {
                let error = key.location.error(format!("two elements give the key {name:?}"));
                return Err(error.with_help("put ... after the value to gather them in a list"));
            }
            group.push(value);
            Ok(())
        })?;
        if each.key.is_none() {
            return Ok(Value::tuple(list));
        }
        self.charge(MAPPING_BYTES, location)?;
        let entry = |(key, mut group): (_, Vec<_>)| match each.grouped {
            true => Some((key, Value::tuple(group))),
            false => Some((key, group.pop()?)),
        };
        Ok(Value::object(groups.into_iter().filter_map(entry).collect()))
    }

    /// A template that is one interpolation alone keeps the type of its value.
    pub(super) fn template(&mut self, parts: &[Part], location: &Location) -> Evaluated {
        if let [Part::Interpolation(only, _)] = parts
            && !self.is_run_time_reference(only)
        {
            return self.evaluate(only);
        }
        let mut text = String::new();
        self.render(parts, &mut text, location)?;
        Ok(Value::string(text))
    }

    fn render(&mut self, parts: &[Part], text: &mut String, location: &Location) -> Evaluated<()> {
        for part in parts {
            let length_before = text.len();
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Interpolation(value, Some(whole)) if self.is_run_time_reference(value) => {
                    text.push_str(whole.text());
                }
                Part::Interpolation(value, _) => text.push_str(&self.read(value, Value::to_text)?),
                Part::If(condition, if_true, if_false) => {
                    let chosen =
                        if self.read(condition, Value::to_bool)? { if_true } else { if_false };
                    self.render(chosen, text, location)?;
                }
                Part::For(header, body) => {
                    self.repeat(header, &mut |this| this.render(body, text, location))?;
                }
            }
            self.budget.admit_value(text.len()).map_err(location.blame())?;
            self.charge(text.len() - length_before, location)?;
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        header: &Loop,
        body: &mut dyn FnMut(&mut Self) -> Evaluated<()>,
    ) -> Evaluated<()> {
        let location = &header.collection.location;
        let collection = self.evaluate(&header.collection)?;
        let outer = self.scope.len();
        for (key, value) in collection.pairs().map_err(location.blame())? {
            self.charge(STEP_BYTES, location)?;
            self.scope.extend(header.key.clone().map(|name| (name, key)));
            self.bind(Rc::clone(&header.value), value);
            let outcome = body(self);
            self.scope.truncate(outer);
            outcome?;
        }
        Ok(())
    }
}
