//! Types: how they are written, how values convert to them, and what several have in common.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::ast::{Expression, Kind};
use super::value::{Entries, MappingKind, SequenceKind};
use super::{Outcome, Value};
use crate::Diagnostic;

const TYPE_NAMES: [&str; 9] =
    ["string", "number", "bool", "any", "list", "set", "map", "tuple", "object"];

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<Rc<str>, Type>),
}

impl Type {
    /// Reads a type such as `list(object({ port = number }))`.
    pub fn written(expression: &Expression) -> Result<Self, Diagnostic> {
        let (name, arguments) = match &expression.kind {
            Kind::Call(call) => (call.name.as_str(), call.arguments.as_slice()),
            _ => (expression.keyword().unwrap_or_default(), &[][..]),
        };
        let field = |(key, field): &(Expression, Expression)| match &key.kind {
            Kind::Literal(Value::String(name)) => Ok((Rc::clone(name), Self::written(field)?)),
            _ => Err(key.location.error("expected the name of an attribute")),
        };
        Ok(match (name, arguments) {
            ("any", []) => Self::Any,
            ("string", []) => Self::String,
            ("number", []) => Self::Number,
            ("bool", []) => Self::Bool,
            ("list", [element]) => Self::List(Self::written(element)?.into()),
            ("set", [element]) => Self::Set(Self::written(element)?.into()),
            ("map", [element]) => Self::Map(Self::written(element)?.into()),
            ("tuple", [Expression { kind: Kind::Tuple(elements), .. }]) => {
                Self::Tuple(elements.iter().map(Self::written).collect::<Result<_, _>>()?)
            }
            ("object", [Expression { kind: Kind::Object(fields), .. }]) => {
                Self::Object(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
            _ => {
                let message = "expected a type, without quotes, such as string or list(number)";
                let others = TYPE_NAMES.into_iter().filter(|known| *known != name);
                return Err(expression.location.error(message).suggesting(name, others));
            }
        })
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Sequence(kind, sequence) => {
                let element = || Self::common(&sequence.items).unwrap_or(Self::Any).into();
                match kind {
                    SequenceKind::Tuple => {
                        Self::Tuple(sequence.items.iter().map(Self::of).collect())
                    }
                    SequenceKind::List => Self::List(element()),
                    SequenceKind::Set => Self::Set(element()),
                }
            }
            Value::Mapping(MappingKind::Map, map) => {
                Self::Map(Self::common(map.items.values()).unwrap_or(Self::Any).into())
            }
            Value::Mapping(MappingKind::Object, object) => Self::Object(
                object.items.iter().map(|(key, item)| (Rc::clone(key), Self::of(item))).collect(),
            ),
        }
    }

    /// The type to which all of `values` convert.
    pub fn common<'a>(values: impl IntoIterator<Item = &'a Value>) -> Outcome<Self> {
        let types: Vec<_> = values.into_iter().map(Self::of).collect();
        unify(types.iter().collect()).ok_or_else(|| "the values have no type in common".into())
    }

    pub fn convert(&self, value: &Value) -> Outcome<Value> {
        Ok(match (self, value) {
            (Self::Any, _) | (_, Value::Null) => value.clone(),
            (Self::String, _) => Value::String(value.to_text()?),
            (Self::Number, _) => Value::Number(value.to_number()?),
            (Self::Bool, _) => Value::Bool(value.to_bool()?),
            (Self::List(element), _) => Value::list(element.convert_all(value.elements()?)?),
            (Self::Set(element), _) => {
                Value::sequence(SequenceKind::Set, element.convert_all(value.elements()?)?)
            }
            (Self::Map(element), _) => {
                let entries = value.entries()?;
                let values = element.convert_all(&entries.values().cloned().collect::<Vec<_>>())?;
                Value::mapping(MappingKind::Map, entries.keys().cloned().zip(values).collect())
            }
            (Self::Tuple(types), _) => {
                let elements = value.elements()?;
                if elements.len() != types.len() {
                    return Err(format!("expected a list of exactly {}", types.len()));
                }
                let converted = types.iter().zip(elements).map(|(each, item)| each.convert(item));
                Value::tuple(converted.collect::<Outcome<Vec<_>>>()?)
            }
            (Self::Object(fields), _) => Value::object(convert_fields(fields, value.entries()?)?),
        })
    }

    /// Converts the elements of one collection, which must end up with one type.
    pub fn convert_all(&self, values: &[Value]) -> Outcome<Vec<Value>> {
        if *self == Self::Any {
            let common = Self::common(values)?;
            return values.iter().map(|value| common.convert(value)).collect();
        }
        values.iter().map(|value| self.convert(value)).collect()
    }

    /// The types of what a collection holds.
    fn members(&self) -> Vec<&Type> {
        match self {
            Self::List(element) | Self::Set(element) | Self::Map(element) => vec![element],
            Self::Tuple(elements) => elements.iter().collect(),
            Self::Object(fields) => fields.values().collect(),
            _ => Vec::new(),
        }
    }
}

/// Keys that the type does not name are dropped.
fn convert_fields(fields: &BTreeMap<Rc<str>, Type>, entries: &Entries) -> Outcome<Entries> {
    let convert = |(name, field): (&Rc<str>, &Type)| {
        let value = entries.get(name).ok_or_else(|| format!("the key {name:?} is missing"))?;
        Ok((Rc::clone(name), field.convert(value).map_err(|why| format!("{name}: {why}"))?))
    };
    fields.iter().map(convert).collect()
}

fn unify(mut types: Vec<&Type>) -> Option<Type> {
    use Type::{Any, Bool, List, Map, Number, Object, Set, String, Tuple};
    types.retain(|each| **each != Any);
    let Some(&first) = types.first() else { return Some(Any) };
    let all = |test: &dyn Fn(&Type) -> bool| types.iter().all(|each| test(each));
    let members = || types.iter().map(|each| each.members()).collect::<Vec<_>>();
    let element = || unify(members().concat()).map(Box::new);
    let by_position = |count| -> Option<Vec<Type>> {
        let rows = members();
        (0..count).map(|column| unify(rows.iter().map(|row| row[column]).collect())).collect()
    };
    match first {
        _ if all(&|each| each == first) => Some(first.clone()),
        _ if all(&|each| matches!(each, String | Number | Bool)) => {
            types.contains(&&String).then_some(String)
        }
        Tuple(ours) if all(&|each| matches!(each, Tuple(theirs) if theirs.len() == ours.len())) => {
            by_position(ours.len()).map(Tuple)
        }
        Object(ours)
            if all(&|each| matches!(each, Object(theirs) if theirs.keys().eq(ours.keys()))) =>
        {
            Some(Object(ours.keys().cloned().zip(by_position(ours.len())?).collect()))
        }
        _ if all(&|each| matches!(each, List(_) | Set(_) | Tuple(_))) => {
            let has_set = !all(&|each| !matches!(each, Set(_)));
            let has_list = !all(&|each| !matches!(each, List(_)));
            element().map(if has_set && !has_list { Set } else { List })
        }
        _ if all(&|each| matches!(each, Map(_) | Object(_))) => element().map(Map),
        _ => None,
    }
}
