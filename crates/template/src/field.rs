//! What `.Name` means for each kind of value.

use crate::call::Function;
use crate::error::Fallible;
use crate::functions::{host, scratch, variables};
use crate::value::{Holds, Map, Role, Value};

/// As in Go, a method hides a key of the same name.
pub fn method(owner: &Value, name: &str) -> Option<&'static Function> {
    let methods = match owner {
        Value::Scratch => scratch::METHODS,
        Value::Time(_) => host::TIME_METHODS,
        Value::Map(map) if matches!(map.holds, Holds::ItemsOf(_)) => variables::ITEMS_METHODS,
        Value::Record(record) if matches!(record.role, Role::ItemOf(_)) => variables::ITEM_METHODS,
        _ => return None,
    };
    methods.iter().find(|method| method.name == name)
}

pub fn get(owner: &Value, name: &str, is_strict: bool) -> Fallible<Value> {
    let found = match owner {
        Value::Map(map) if is_strict && !map.entries.contains_key(name) => {
            return Err(format!("the map has no key {name:?}").into());
        }
        Value::Map(map) => Some(entry(map, name)),
        Value::Record(record) => record.get(name).cloned(),
        Value::Nil if !is_strict => Some(Value::Nil),
        _ => None,
    };
    found.ok_or_else(|| format!("cannot take field {name:?} of {}", owner.kind()).into())
}

/// A missing key gives the zero value of the map's type.
pub fn entry(map: &Map, key: &str) -> Value {
    map.entries.get(key).cloned().unwrap_or_else(|| match &map.holds {
        Holds::Anything => Value::Nil,
        Holds::Texts => "".into(),
        Holds::ItemsOf(variable) => variables::item(variable, "", ""),
    })
}
