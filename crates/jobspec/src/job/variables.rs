//! Input variables: their declarations, their sources of values, and their validation.

use std::collections::BTreeMap;

use super::{Options, shape};
use crate::hcl2::ast::{Block, Body, Expression};
use crate::hcl2::{Evaluator, Type, Value, parse};
use crate::source::File;
use crate::{Diagnostic, Diagnostics, Location, Source, hcl1};

const ENV_PREFIX: &str = "NOMAD_VAR_";

struct Variable<'a> {
    location: &'a Location,
    /// The declared type, or else the default's.
    wanted: Option<Type>,
    /// The value so far, and where it came from.
    value: Option<(Value, Location)>,
    validations: &'a [Block],
}

struct Variables<'a, 'e> {
    declared: BTreeMap<&'a str, Variable<'a>>,
    evaluator: &'a mut Evaluator<'e>,
    strict: bool,
}

/// Gives the evaluator the final value of each variable that the file declares.
pub fn define(top: &Body, options: &Options, evaluator: &mut Evaluator) -> Result<(), Diagnostics> {
    let mut variables = Variables { declared: BTreeMap::new(), evaluator, strict: options.strict };
    for block in &top.blocks {
        variables.declare_block(block)?;
    }
    for (key, text) in &options.env {
        // The environment is shared between jobs, so a name that this one lacks is no mistake.
        if let Some(name) =
            key.strip_prefix(ENV_PREFIX).filter(|name| variables.declared.contains_key(name))
        {
            variables.set_from_text(name, text, key)?;
        }
    }
    for source in &options.var_files {
        variables.set_from_file(source)?;
    }
    for (name, text) in &options.vars {
        variables.set_from_text(name, text, &format!("-var {name}"))?;
    }
    variables.finish()
}

impl<'a> Variables<'a, '_> {
    fn declare_block(&mut self, block: &'a Block) -> Result<(), Diagnostics> {
        let Block { labels, location, body, .. } = block;
        if block.name == "variables" {
            shape::flat(block)?;
            for each in &body.attributes {
                let variable = Variable {
                    location: &each.location,
                    wanted: None,
                    value: None,
                    validations: &[],
                };
                self.declare(&each.name, variable, Some(&each.value))?;
            }
        } else if block.name == "variable" {
            shape::labels(&block.name, labels, true, location)?;
            shape::check(body, &["type", "default", "description"], &["validation"])?;
            let wanted = body.attribute("type").map(Type::written).transpose()?;
            let variable = Variable { location, wanted, value: None, validations: &body.blocks };
            self.declare(&labels[0], variable, body.attribute("default"))?;
        }
        Ok(())
    }

    fn declare(
        &mut self,
        name: &'a str,
        mut variable: Variable<'a>,
        default: Option<&Expression>,
    ) -> Result<(), Diagnostic> {
        if let Some(first) = self.declared.get(name) {
            return Err(variable
                .location
                .error(format!("var.{name} is already declared, at {}", first.location)));
        }
        if let Some(default) = default {
            let value = self.constant(default)?;
            variable.wanted.get_or_insert_with(|| Type::of(&value));
            variable.set(name, &value, &default.location)?;
        }
        self.declared.insert(name, variable);
        Ok(())
    }

    /// Text is taken as it is, unless the variable's type calls for an expression.
    fn set_from_text(&mut self, name: &str, text: &str, origin: &str) -> Result<(), Diagnostic> {
        Source::new(origin, text).check_size()?;
        let file = File::new(origin, text.to_owned());
        let wanted = self.declared.get(name).and_then(|variable| variable.wanted.as_ref());
        let is_literal = matches!(wanted, None | Some(Type::String | Type::Number));
        let may_be_literal = wanted == Some(&Type::Any);
        let value = match (!is_literal).then(|| self.constant(&parse::expression(&file)?)) {
            Some(Ok(value)) => value,
            Some(Err(error)) if !may_be_literal => return Err(error),
            _ => Value::string(text),
        };
        let location = file.at(0..text.len());
        self.set(name, &location, &value, &location)
    }

    fn set_from_file(&mut self, source: &Source) -> Result<(), Diagnostic> {
        let file = source.decode()?;
        if file.looks_like_json() {
            for item in hcl1::json::parse(&file)?.items() {
                let value = Value::from_json(&item.node.to_json());
                self.set(&item.key, &item.location, &value, &item.node.location)?;
            }
            return Ok(());
        }
        let body = parse::body(&file)?;
        shape::no_blocks(&body)?;
        for attribute in &body.attributes {
            let value = self.constant(&attribute.value)?;
            self.set(&attribute.name, &attribute.location, &value, &attribute.value.location)?;
        }
        Ok(())
    }

    fn constant(&mut self, expression: &Expression) -> Result<Value, Diagnostic> {
        let value = self.evaluator.constant(expression)?;
        self.evaluator.charge(value.size(), &expression.location).map(|()| value)
    }

    fn set(
        &mut self,
        name: &str,
        named_at: &Location,
        value: &Value,
        location: &Location,
    ) -> Result<(), Diagnostic> {
        match self.declared.get_mut(name) {
            Some(variable) => variable.set(name, value, location),
            None if self.strict => Err(named_at
                .error(format!("the job declares no variable {name:?}"))
                .with_help("declare it, or ignore it with -hcl2-strict=false")
                .suggesting(name, self.declared.keys().copied())),
            None => Ok(()),
        }
    }

    fn finish(self) -> Result<(), Diagnostics> {
        Diagnostics::check(
            self.declared.iter().filter(|(_, variable)| variable.value.is_none()).map(
                |(name, variable)| {
                    let help = format!(
                        "set it with -var, -var-file or {ENV_PREFIX}{name}, or give it a default"
                    );
                    variable.location.error(format!("var.{name} has no value")).with_help(help)
                },
            ),
        )?;
        let values = self
            .declared
            .iter()
            .filter_map(|(name, variable)| Some((*name, variable.value.as_ref()?, variable)));
        self.evaluator.variables =
            values.clone().map(|(name, (value, _), _)| (name.into(), value.clone())).collect();
        let mut failures = Vec::new();
        for (name, (_, origin), variable) in values {
            for rule in variable.validations {
                if let Some(message) = broken_rule(rule, self.evaluator)? {
                    failures.push((name, origin, message, &rule.location));
                }
            }
        }
        Diagnostics::check(failures.into_iter().map(|(name, origin, message, rule)| {
            origin
                .error(format!("var.{name}: {message}"))
                .with_help(format!("the rule is at {rule}"))
        }))
    }
}

impl Variable<'_> {
    fn set(&mut self, name: &str, value: &Value, location: &Location) -> Result<(), Diagnostic> {
        let converted =
            self.wanted.as_ref().unwrap_or(&Type::Any).convert(value).map_err(|why| {
                let help = format!(
                    "its type, or else its default, at {} decides what it takes",
                    self.location
                );
                location.error(format!("var.{name}: {why}")).with_help(help)
            })?;
        self.value = Some((converted, location.clone()));
        Ok(())
    }
}

/// The rule's message, if its condition is false.
fn broken_rule(rule: &Block, evaluator: &mut Evaluator) -> Result<Option<String>, Diagnostics> {
    shape::flat(rule)?;
    shape::check(&rule.body, &["condition", "error_message"], &[])?;
    let condition = shape::required(&rule.body, "condition", &rule.location)?;
    let message = shape::required(&rule.body, "error_message", &rule.location)?;
    if evaluator.read(condition, Value::to_bool)? {
        return Ok(None);
    }
    Ok(Some(evaluator.read(message, Value::to_text)?.to_string()))
}
