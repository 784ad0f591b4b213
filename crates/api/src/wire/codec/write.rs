//! The walk that writes a wire struct.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{View, Wire};
use crate::schema::{IfEmpty, Object};

impl Serialize for dyn Wire + '_ {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.view() {
            View::Leaf(leaf) => leaf.serialize(to),
            View::Option(value) => value.serialize(to),
            View::List(items) => to.collect_seq(items),
            View::Map(entries) => to.collect_map(entries),
            View::Object(object, values) => write_object(object, &values, to),
        }
    }
}

fn write_object<S: Serializer>(
    object: &'static Object,
    values: &[&dyn Wire],
    to: S,
) -> Result<S::Ok, S::Error> {
    let shown = || {
        object.members().zip(values).filter_map(|((key, field), value)| match field.if_empty {
            IfEmpty::Absent if value.is_empty() => None,
            IfEmpty::Null if value.is_empty() => Some((key, &() as &dyn Wire)),
            _ => Some((key, *value)),
        })
    };
    let mut fields = to.serialize_struct(object.name, shown().count())?;
    shown().try_for_each(|(key, value)| fields.serialize_field(key, value))?;
    fields.end()
}
