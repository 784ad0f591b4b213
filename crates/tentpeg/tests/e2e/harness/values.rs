//! Reads, merges and compares JSON and other values.

use std::fmt::Debug;

use serde_json::Value;
use testkit::wait_for_ok;

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// One field of each entry of a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| text(&entry[field])).collect()
}

/// Objects are merged key by key. Anything else replaces what was there.
pub fn merge(target: &mut Value, fields: Value) {
    match (target, fields) {
        (Value::Object(target), Value::Object(fields)) => {
            for (key, value) in fields {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, value) => *target = value,
    }
}

pub fn equal<T: Debug + PartialEq>(seen: T, wanted: T) -> Result<(), String> {
    if seen == wanted { Ok(()) } else { Err(format!("{seen:#?}, and not {wanted:#?}")) }
}

#[track_caller]
pub fn wait_for_equal<T: Debug + PartialEq>(what: &str, look: impl Fn() -> T, wanted: T) {
    wait_for_ok(&format!("{what} are as wanted"), || equal(&look(), &wanted));
}
