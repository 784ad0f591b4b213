//! JSON Schema from the shapes of the wire types.

use std::collections::{BTreeMap, BTreeSet};

use api::schema::{Field, IfEmpty, Object, Shape};
use serde_json::{Map, Value, json};

/// The objects that have been referred to.
#[derive(Default)]
pub struct Schemas {
    objects: BTreeMap<&'static str, &'static Object>,
    /// Those that a client may send, and may then leave any field out of.
    sent: BTreeSet<&'static str>,
}

impl Schemas {
    pub fn of_answer(&mut self, shape: Shape) -> Value {
        collect(shape, &mut self.objects);
        schema(shape)
    }

    pub fn of_body(&mut self, shape: Shape) -> Value {
        let mut reached = BTreeMap::new();
        collect(shape, &mut reached);
        self.sent.extend(reached.keys());
        self.objects.extend(reached);
        schema(shape)
    }

    pub fn definitions(&self) -> Map<String, Value> {
        let define = |it: &&Object| (it.name.into(), definition(it, self.sent.contains(it.name)));
        self.objects.values().map(define).collect()
    }
}

fn collect(shape: Shape, objects: &mut BTreeMap<&'static str, &'static Object>) {
    match shape {
        Shape::Nullable(inner) | Shape::List(inner) | Shape::Map(inner) => collect(*inner, objects),
        Shape::Either(one, other) => [one, other].iter().for_each(|it| collect(**it, objects)),
        Shape::Object(object) => {
            let object = object();
            match objects.insert(object.name, object) {
                None => object.fields.iter().for_each(|field| collect(field.shape, objects)),
                Some(known) => {
                    debug_assert!(std::ptr::eq(known, object), "two types are {}", object.name);
                }
            }
        }
        _ => {}
    }
}

fn definition(object: &Object, is_sent: bool) -> Value {
    let properties = Map::from_iter(object.members().map(|(key, it)| (key.into(), property(it))));
    let mut definition = json!({ "type": "object", "properties": properties });
    let certain = object.members().filter(|(_, field)| field.if_empty != IfEmpty::Absent);
    let required = Vec::from_iter(certain.map(|(key, _)| key));
    if !is_sent && !required.is_empty() {
        definition["required"] = required.into();
    }
    described(definition, object.docs)
}

fn property(field: &Field) -> Value {
    let (own, is_nullable) = (schema(field.shape), field.if_empty == IfEmpty::Null);
    described(if is_nullable { nullable(own) } else { own }, field.docs)
}

fn schema(shape: Shape) -> Value {
    match shape {
        Shape::Any => json!({}),
        Shape::Null => json!({ "type": "null" }),
        Shape::Boolean => json!({ "type": "boolean" }),
        Shape::Integer(format) => json!({ "type": "integer", "format": format }),
        Shape::Number => json!({ "type": "number", "format": "double" }),
        Shape::Text => json!({ "type": "string" }),
        Shape::Time => json!({ "type": "string", "format": "date-time" }),
        Shape::Base64 => json!({ "type": "string", "contentEncoding": "base64" }),
        Shape::Word(words) => json!({ "enum": words }),
        Shape::Nullable(inner) => nullable(schema(*inner)),
        Shape::List(inner) => json!({ "type": "array", "items": schema(*inner) }),
        Shape::Map(inner) => json!({ "type": "object", "additionalProperties": schema(*inner) }),
        Shape::Either(one, other) => json!({ "anyOf": [schema(*one), schema(*other)] }),
        Shape::Object(it) => json!({ "$ref": format!("#/components/schemas/{}", it().name) }),
    }
}

fn nullable(mut schema: Value) -> Value {
    match schema.get_mut("type") {
        Some(own) if own.is_string() => {
            *own = json!([own.take(), "null"]);
            schema
        }
        _ => json!({ "anyOf": [schema, { "type": "null" }] }),
    }
}

fn described(mut schema: Value, docs: &[&str]) -> Value {
    let text = super::prose(docs.iter().copied());
    if !text.is_empty() {
        schema["description"] = text.into();
    }
    schema
}
