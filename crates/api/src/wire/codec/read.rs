//! The walk that reads a wire struct. Each seed and visitor fills a place, and so returns nothing.

use std::fmt::{self, Formatter};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Entries, Items, Place, Wire};
use crate::schema::Object;

pub(crate) fn fill<'de, D: Deserializer<'de>>(
    value: &mut dyn Wire,
    from: D,
) -> Result<(), D::Error> {
    match value.place() {
        Place::Leaf(leaf) => leaf.deserialize(from),
        Place::Option(room) => from.deserialize_option(UnlessNull(Slot::Next(room))),
        Place::List(items) => from.deserialize_seq(List(items)),
        Place::Map(entries) => from.deserialize_map(Map(entries)),
        Place::Object(object, values) => {
            from.deserialize_struct(object.name, object.keys, Fields(object, values))
        }
    }
}

/// Where the value that comes next is to go.
enum Slot<'a> {
    This(&'a mut dyn Wire),
    /// Room is made only once a value has come.
    Next(&'a mut dyn Items),
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        match self {
            Self::This(value) => fill(value, from),
            Self::Next(items) => fill(items.add(), from),
        }
    }
}

/// Null leaves the slot as it is.
struct UnlessNull<'a>(Slot<'a>);

impl<'de> DeserializeSeed<'de> for UnlessNull<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for UnlessNull<'_> {
    type Value = ();

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("a value or null")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.0.deserialize(from)
    }
}

struct List<'a>(&'a mut dyn Items);

impl<'de> Visitor<'de> for List<'_> {
    type Value = ();

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Slot::Next(&mut *self.0))?.is_some() {}
        Ok(())
    }
}

struct Map<'a>(&'a mut dyn Entries);

impl<'de> Visitor<'de> for Map<'_> {
    type Value = ();

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            map.next_value_seed(Slot::This(self.0.add(key)))?;
        }
        Ok(())
    }
}

struct Fields<'a>(&'static Object, Box<[&'a mut dyn Wire]>);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(object, values) = self;
        while let Some(key) = map.next_key::<String>()? {
            match object.keys.iter().position(|known| *known == key) {
                Some(at) => map.next_value_seed(UnlessNull(Slot::This(&mut *values[at])))?,
                None => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }
}
