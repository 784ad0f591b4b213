//! Turns the job block into Nomad's JSON, as the schema directs.

use std::collections::BTreeMap;

use api::duration;
use serde_json::{Value as Json, json};

use super::dynamic::{self, Instance};
use super::schema::{Field, JOB, Kind, Object, Schema};
use super::shape;
use crate::hcl2::ast::{self, Attribute, Block, Expression};
use crate::hcl2::{Budget, Evaluator, Outcome, Value};
use crate::limits::{MAX_DIAGNOSTICS, MAX_JOB_BYTES, MAX_NESTING};
use crate::{Diagnostic, Diagnostics, Location, parse_size};

/// About the memory of one block, as JSON and then as an API type.
const BLOCK_BYTES: usize = 1024;

/// The job, and where each of its fields was written.
pub fn job(
    block: &Block,
    mut evaluator: Evaluator,
) -> Result<(Json, BTreeMap<String, Location>), Diagnostics> {
    let output = Budget::new("the size of the job", MAX_JOB_BYTES);
    let mut decoder = Decoder { output, locations: BTreeMap::new(), errors: Vec::new() };
    let job = decoder.block(&mut evaluator, &JOB, &block.into(), "");
    let job = decoder.recover(&evaluator, job.map(Json::Object));
    Diagnostics::check(decoder.errors)?;
    Ok((job?, decoder.locations))
}

struct Decoder {
    output: Budget,
    locations: BTreeMap<String, Location>,
    errors: Vec<Diagnostic>,
}

impl Decoder {
    fn block(
        &mut self,
        evaluator: &mut Evaluator,
        schema: &Schema,
        block: &Instance,
        path: &str,
    ) -> Result<Object, Diagnostics> {
        shape::labels(block.name, &block.labels, !schema.label_keys.is_empty(), block.location)?;
        self.note(path.to_owned(), BLOCK_BYTES, block.location)?;
        let labels =
            schema.label_keys.iter().map(|key| (key.to_string(), block.labels.concat().into()));
        let mut object: Object = labels.collect();
        for attribute in &block.body.attributes {
            let outcome = self.attribute(evaluator, schema, attribute, &mut object, path);
            self.recover(evaluator, outcome.map_err(Diagnostics::from))?;
        }
        for inner in &block.body.blocks {
            let outcome = self.inner_blocks(evaluator, schema, inner, &mut object, path);
            self.recover(evaluator, outcome)?;
        }
        if let Some(name) = schema.required {
            shape::required(block.body, name, block.location)?;
        }
        if let Some(finish) = schema.finish {
            finish(&mut object, &self.output).map_err(block.location.blame())?;
        }
        Ok(object)
    }

    /// Keeps an error so that reading can go on to find the next, unless going on is pointless.
    fn recover<T: Default>(
        &mut self,
        evaluator: &Evaluator,
        outcome: Result<T, Diagnostics>,
    ) -> Result<T, Diagnostics> {
        let failure = match outcome {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        // A dynamic block fails in the same way for each element.
        for error in failure.iter() {
            if !self.errors.iter().any(|kept| kept.location == error.location) {
                self.errors.push(error.clone());
            }
        }
        let charged = evaluator.budget.charge(BLOCK_BYTES * self.errors.len());
        if self.errors.len() >= MAX_DIAGNOSTICS || charged.is_err() || self.output.is_overdrawn() {
            return Err(failure);
        }
        Ok(T::default())
    }

    fn attribute(
        &mut self,
        evaluator: &mut Evaluator,
        schema: &Schema,
        attribute: &Attribute,
        object: &mut Object,
        path: &str,
    ) -> Result<(), Diagnostic> {
        let Attribute { name, location, value } = attribute;
        let is_attribute =
            |kind| !matches!(kind, Kind::Opaque | Kind::One(_) | Kind::Many(_) | Kind::Keyed(_));
        let (_, key, kind) = (field(schema, name).filter(|field| is_attribute(field.2)))
            .ok_or_else(|| shape::stray_attribute(name, location, names(schema)))?;
        self.note(join(path, name, &[]), 0, location)?;
        let json = self.value(evaluator, name, value, |value| match value {
            Value::Null => Ok(Json::Null),
            _ => convert(kind, value),
        })?;
        if !json.is_null() {
            object.insert(key.into(), json);
        }
        Ok(())
    }

    fn inner_blocks(
        &mut self,
        evaluator: &mut Evaluator,
        schema: &Schema,
        block: &Block,
        object: &mut Object,
        path: &str,
    ) -> Result<(), Diagnostics> {
        let name = dynamic::name_of(block);
        let stray = || shape::stray_block(name, &block.location, names(schema));
        let (_, key, kind) = field(schema, name).ok_or_else(stray)?;
        dynamic::expand(block, evaluator, &mut |evaluator, inner| {
            let path = match (path, name) {
                // A task written directly in the job gets a group of its own name.
                ("", "task") => join(&join("", "group", &inner.labels), name, &inner.labels),
                _ => join(path, name, &inner.labels),
            };
            let decoded = match kind {
                Kind::One(schema) | Kind::Many(schema) | Kind::Keyed(schema) => {
                    self.block(evaluator, schema, &inner, &path)?
                }
                Kind::TextMap | Kind::TextsMap | Kind::Opaque => {
                    self.free_block(evaluator, kind, &inner, path.clone())?
                }
                _ => return Err(stray().into()),
            };
            match kind {
                Kind::Many(_) => {
                    append(object, key, decoded);
                    // A block with no label is known by its number, as in `constraint 2`.
                    if let (Some(blocks), []) = (object[key].as_array(), &inner.labels[..]) {
                        self.note(format!("{path} {}", blocks.len()), 0, inner.location)?;
                    }
                }
                Kind::Keyed(_) => {
                    object.entry(key).or_insert(json!({}))[inner.labels.concat()] = decoded.into()
                }
                _ if object.insert(key.into(), decoded.into()).is_some() => {
                    return Err(inner
                        .location
                        .error(format!("{name} may be given only once here"))
                        .into());
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// A block whose keys are the user's own.
    fn free_block(
        &mut self,
        evaluator: &mut Evaluator,
        kind: Kind,
        block: &Instance,
        path: String,
    ) -> Result<Object, Diagnostics> {
        shape::labels(block.name, &block.labels, false, block.location)?;
        let mut object = Object::new();
        for Attribute { name, location, .. } in &block.body.attributes {
            self.note(join(&path, name, &[]), 0, location)?;
        }
        self.note(path, BLOCK_BYTES, block.location)?;
        if matches!(kind, Kind::Opaque) {
            return self.opaque(evaluator, block, 0);
        }
        shape::no_blocks(block.body)?;
        for Attribute { name, value, .. } in &block.body.attributes {
            object.insert(
                name.clone(),
                self.value(evaluator, name, value, |value| convert(member(kind), value))?,
            );
        }
        Ok(object)
    }

    /// As Nomad hands it to a driver: an inner block, each of its labels, and an attribute written
    /// with braces all become a list of one object.
    fn opaque(
        &mut self,
        evaluator: &mut Evaluator,
        block: &Instance,
        depth: usize,
    ) -> Result<Object, Diagnostics> {
        let depth = depth + 1 + block.labels.len();
        if depth > MAX_NESTING {
            return Err(block
                .location
                .error(format!("nested deeper than the limit of {MAX_NESTING}"))
                .into());
        }
        let names = block.labels.iter().map(String::as_str).chain([block.name]);
        self.output
            .charge(names.map(|name| BLOCK_BYTES + name.len()).sum())
            .map_err(block.location.blame())?;
        let mut object = Object::new();
        for Attribute { name, value, .. } in &block.body.attributes {
            let json = self.value(evaluator, name, value, |value| Ok(value.to_json()))?;
            let braced = matches!(value.kind, ast::Kind::Object(_));
            // Nomad leaves out a null at the top, and keeps one further in.
            if !json.is_null() || depth > 1 {
                object.insert(name.clone(), if braced { vec![json].into() } else { json });
            }
        }
        for inner in &block.body.blocks {
            dynamic::expand(inner, evaluator, &mut |evaluator, inner| {
                append(&mut object, inner.name, self.opaque(evaluator, &inner, depth)?);
                Ok(())
            })?;
        }
        let under = |inner: Object, label: &String| {
            Object::from_iter([(label.clone(), vec![inner].into())])
        };
        Ok(block.labels.iter().rfold(object, under))
    }

    fn value(
        &self,
        evaluator: &mut Evaluator,
        name: &str,
        expression: &Expression,
        convert: impl Fn(&Value) -> Outcome<Json>,
    ) -> Result<Json, Diagnostic> {
        evaluator.read(expression, |value| {
            self.output.charge(name.len() + value.size())?;
            convert(value).map_err(|why| format!("{name}: {why}"))
        })
    }

    /// Remembers where `path` was first written, and counts it and `bytes` more as output.
    fn note(&mut self, path: String, bytes: usize, location: &Location) -> Result<(), Diagnostic> {
        self.output.charge(path.len() + bytes).map_err(location.blame())?;
        self.locations.entry(path).or_insert_with(|| location.clone());
        Ok(())
    }
}

fn field(schema: &Schema, name: &str) -> Option<Field> {
    schema.fields.iter().find(|field| field.0 == name).copied()
}

fn names(schema: &Schema) -> impl Iterator<Item = &'static str> + Clone {
    schema.fields.iter().map(|field| field.0)
}

fn join(path: &str, name: &str, labels: &[String]) -> String {
    let separator = if path.is_empty() { "" } else { " > " };
    labels
        .iter()
        .fold(format!("{path}{separator}{name}"), |path, label| path + &format!(" {label:?}"))
}

fn append(object: &mut Object, key: &str, block: Object) {
    match object.get_mut(key) {
        Some(Json::Array(list)) => list.push(block.into()),
        _ => _ = object.insert(key.into(), vec![block].into()),
    }
}

/// The type of what a list or map holds.
fn member(kind: Kind) -> Kind {
    match kind {
        Kind::TextsMap => Kind::Texts,
        Kind::Integers => Kind::Integer,
        _ => Kind::Text,
    }
}

fn convert(kind: Kind, value: &Value) -> Outcome<Json> {
    match (kind, value) {
        (Kind::Bool, _) => value.to_bool().map(Json::from),
        (Kind::Natural, _) => value.to_integer::<u64>().map(Json::from),
        (Kind::Integer, _) | (Kind::Duration, Value::Number(_)) => {
            value.to_integer::<i64>().map(Json::from)
        }
        (Kind::Duration, _) => {
            let nanoseconds = value.to_text().ok().and_then(|text| duration::parse(&text));
            nanoseconds.map(Json::from).ok_or_else(|| format!("expected {}", duration::EXPECTED))
        }
        (Kind::Size, _) => {
            let text = value.to_text()?;
            let bytes = parse_size(&text)?;
            // It could be meant as bytes, as in a volume's file, or as megabytes, as in a job's.
            if !text.contains(char::is_alphabetic) {
                return Err(r#"needs a unit, as in "10GiB""#.to_owned());
            }
            Ok(bytes.div_ceil(1 << 20).into())
        }
        (Kind::Texts | Kind::Integers, _) => {
            value.elements()?.iter().map(|item| convert(member(kind), item)).collect()
        }
        (Kind::TextMap | Kind::TextsMap, _) => (value.entries()?.iter())
            .map(|(key, item)| {
                Ok((&**key, convert(member(kind), item).map_err(|why| format!("{key}: {why}"))?))
            })
            .collect(),
        _ => Ok(Json::from(&*value.to_text()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hcl2::parse;
    use crate::source::File;

    /// A block's body that sets every field, so long as its value is free.
    fn every_field(schema: &Schema) -> String {
        let is_scaling = field(schema, "policy").is_some();
        let fields = schema.fields.iter().filter(|field| !(is_scaling && field.0 == "type"));
        let write = |&(name, _, kind): &Field| match kind {
            Kind::Text | Kind::Integer | Kind::Natural | Kind::Duration => format!("{name} = 1\n"),
            Kind::Size => format!("{name} = \"1GiB\"\n"),
            Kind::Bool => format!("{name} = true\n"),
            Kind::Texts | Kind::Integers => format!("{name} = [1]\n"),
            Kind::TextMap | Kind::Opaque => format!("{name} {{ key = 1 }}\n"),
            Kind::TextsMap => format!("{name} {{ key = [1] }}\n"),
            Kind::One(inner) | Kind::Many(inner) | Kind::Keyed(inner) => {
                let label = if inner.label_keys.is_empty() { "" } else { "cpu" };
                format!("{name} {label} {{\n{}}}\n", every_field(inner))
            }
        };
        fields.map(write).collect()
    }

    fn assert_kept(decoded: &Json, kept: &Json, path: &str) {
        match decoded {
            Json::Object(entries) => {
                entries.iter().for_each(|(key, item)| {
                    assert_kept(item, &kept[key], &format!("{path}.{key}"))
                });
            }
            Json::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| assert_kept(item, &kept[index], path));
            }
            leaf => assert_eq!(leaf, kept, "at {path}"),
        }
    }

    #[test]
    fn every_field_of_the_schema_reaches_the_api_type() {
        let file = File::new("all.hcl", format!("job all {{\n{}}}", every_field(&JOB)));
        let top = parse::body(&file).unwrap();
        let (decoded, _) = job(&top.blocks[0], Evaluator::new(None)).unwrap();
        let typed: api::Job = serde_json::from_value(decoded.clone()).unwrap();
        assert_kept(&decoded, &serde_json::to_value(typed).unwrap(), "Job");
    }
}
