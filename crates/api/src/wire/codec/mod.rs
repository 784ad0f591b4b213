//! Reads and writes every wire struct by walking its description.
//!
//! Serde's derive would compile each of some 250 structs again for each format and in each crate
//! that uses it, which comes to megabytes. Here a struct only lends its fields, and one walk for
//! each format does the rest. The description is also what the OpenAPI document is written from, so
//! the two cannot disagree.

mod read;
mod write;

use std::collections::BTreeMap;

use serde::de::{Deserialize, DeserializeSeed, Deserializer};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) use self::read::fill;
use crate::schema::Object;

/// A wire struct, or what a field of one can hold.
pub(crate) trait Wire {
    fn view(&self) -> View<'_>;
    fn place(&mut self) -> Place<'_>;
    /// Whether it says no more than its absence would. A struct always says that it is there.
    fn is_empty(&self) -> bool;
}

/// A value to be written.
pub(crate) enum View<'a> {
    Leaf(Leaf<'a>),
    Option(Option<&'a dyn Wire>),
    List(Box<[&'a dyn Wire]>),
    Map(Box<[(&'a str, &'a dyn Wire)]>),
    /// With its fields, in the order of their keys.
    Object(&'static Object, Box<[&'a dyn Wire]>),
}

/// A value to be read into, which still has its default.
pub(crate) enum Place<'a> {
    Leaf(LeafPlace<'a>),
    Option(&'a mut dyn Items),
    List(&'a mut dyn Items),
    Map(&'a mut dyn Entries),
    Object(&'static Object, Box<[&'a mut dyn Wire]>),
}

pub(crate) trait Items {
    /// Makes room for one more.
    fn add(&mut self) -> &mut dyn Wire;
}

pub(crate) trait Entries {
    fn add(&mut self, key: String) -> &mut dyn Wire;
}

/// The types that serde reads and writes by itself.
macro_rules! leaves {
    ($($variant:ident($type:ty),)*) => {
        pub(crate) enum Leaf<'a> {$($variant(&'a $type),)*}

        pub(crate) enum LeafPlace<'a> {$($variant(&'a mut $type),)*}

        impl Serialize for Leaf<'_> {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match self {$(Self::$variant(value) => value.serialize(to),)*}
            }
        }

        impl<'de> DeserializeSeed<'de> for LeafPlace<'_> {
            type Value = ();

            fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
                match self {$(
                    Self::$variant(place) => <$type>::deserialize(from).map(|value| *place = value),
                )*}
            }
        }

        $(impl Wire for $type {
            fn view(&self) -> View<'_> {
                View::Leaf(Leaf::$variant(self))
            }

            fn place(&mut self) -> Place<'_> {
                Place::Leaf(LeafPlace::$variant(self))
            }

            fn is_empty(&self) -> bool {
                self.eq(&<$type>::default())
            }
        })*
    };
}

leaves! {
    Null(()),
    Bool(bool),
    U16(u16),
    U32(u32),
    U64(u64),
    Usize(usize),
    I32(i32),
    I64(i64),
    F64(f64),
    Text(String),
    Time(jiff::Timestamp),
    Data(model::call::Data),
    Secrets(model::Secrets),
    DiffType(crate::DiffType),
    Any(Value),
    AnyObject(Map<String, Value>),
}

impl<T: Wire + Default> Wire for Option<T> {
    fn view(&self) -> View<'_> {
        View::Option(self.as_ref().map(|value| value as &dyn Wire))
    }

    fn place(&mut self) -> Place<'_> {
        Place::Option(self)
    }

    fn is_empty(&self) -> bool {
        self.is_none()
    }
}

impl<T: Wire + Default> Items for Option<T> {
    fn add(&mut self) -> &mut dyn Wire {
        self.get_or_insert_default()
    }
}

impl<T: Wire + Default> Wire for Vec<T> {
    fn view(&self) -> View<'_> {
        View::List(self.iter().map(|item| item as &dyn Wire).collect())
    }

    fn place(&mut self) -> Place<'_> {
        Place::List(self)
    }

    fn is_empty(&self) -> bool {
        Vec::is_empty(self)
    }
}

impl<T: Wire + Default> Items for Vec<T> {
    fn add(&mut self) -> &mut dyn Wire {
        self.push_mut(T::default())
    }
}

impl<T: Wire + Default> Wire for BTreeMap<String, T> {
    fn view(&self) -> View<'_> {
        View::Map(self.iter().map(|(key, value)| (key.as_str(), value as &dyn Wire)).collect())
    }

    fn place(&mut self) -> Place<'_> {
        Place::Map(self)
    }

    fn is_empty(&self) -> bool {
        BTreeMap::is_empty(self)
    }
}

impl<T: Wire + Default> Entries for BTreeMap<String, T> {
    fn add(&mut self, key: String) -> &mut dyn Wire {
        self.entry(key).or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    wire_types! {
        Sample {
            "Z" z: u16,
            #[if_empty(Absent)]
            "Absent" absent: Option<Vec<String>>,
            #[if_empty(Null)]
            "Null" null: BTreeMap<String, Sample>,
            "List" list: Vec<Option<bool>>,
        }
    }

    fn again(text: &str) -> Result<String, String> {
        let sample: Sample = serde_json::from_str(text).map_err(|error| error.to_string())?;
        assert_eq!(crate::decode::from_value(&json!(sample)), Ok(sample.clone()));
        Ok(serde_json::to_string(&sample).unwrap())
    }

    #[test]
    fn fields_are_written_in_order_and_empty_ones_as_they_are_marked() {
        let plain = r#"{"Z":0,"Null":null,"List":[]}"#;
        assert_eq!(again(r#"{"Z":null,"Other":[{}],"Null":{}}"#).unwrap(), plain);
        let full = format!(r#"{{"Z":7,"Absent":[],"Null":{{"a":{plain}}},"List":[null,false]}}"#);
        assert_eq!(again(&full), Ok(full));
    }

    #[test]
    fn a_value_of_another_type_is_refused() {
        for text in ["[]", r#"{"Z":65536}"#, r#"{"Absent":[null]}"#, r#"{"Null":[]}"#] {
            assert!(again(text).unwrap_err().starts_with("invalid "), "{text}");
        }
    }
}
