//! The macro that declares every wire struct.

/// Declares structs whose fields are written `"WireKey" name: Type`.
///
/// Each field reads null and absence as its default. `Deserialize` is spelled out because the
/// derived one is several times larger, and would also take a list for a struct.
///
/// The comments on a struct and its fields are also their descriptions in the OpenAPI document.
macro_rules! wire_types {
    ($(
        $(#[$($doc:tt)*])*
        $name:ident { $($(#[$($attribute:tt)*])* $key:literal $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$($doc)*])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        pub struct $name {$(
            $(#[$($attribute)*])*
            #[serde(rename = $key)]
            pub $field: $type,
        )*}

        impl $crate::schema::Described for $name {
            const SHAPE: $crate::schema::Shape = $crate::schema::Shape::Object(|| {
                static OBJECT: $crate::schema::Object = $crate::schema::Object {
                    name: stringify!($name),
                    notes: &[$(note!($($doc)*)),*],
                    fields: &[$($crate::schema::Field {
                        key: $key,
                        notes: &[$(note!($($attribute)*)),*],
                        shape: <$type as $crate::schema::Described>::SHAPE,
                    }),*],
                };
                &OBJECT
            });
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;

                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<A>(self, mut map: A) -> Result<$name, A::Error>
                    where
                        A: serde::de::MapAccess<'de>,
                    {
                        #[allow(unused_mut, reason = "a struct may have no fields")]
                        let mut value = $name::default();
                        while let Some(key) = map.next_key::<String>()? {
                            match key.as_str() {
                                $($key => $crate::wire::declare::read(&mut map, &mut value.$field),)*
                                _ => map.next_value::<serde::de::IgnoredAny>().map(drop),
                            }?;
                        }
                        Ok(value)
                    }
                }

                deserializer.deserialize_struct(stringify!($name), &[$($key),*], Fields)
            }
        }
    )*};
}

/// An attribute that is not listed here does not compile, since the schema would miss what it does.
macro_rules! note {
    (doc = $line:literal) => {
        $crate::schema::Note::Doc($line)
    };
    (serde(skip_serializing_if = $test:literal)) => {
        $crate::schema::Note::MayBeAbsent
    };
    (serde(serialize_with = "null_if_empty")) => {
        $crate::schema::Note::NullIfEmpty
    };
}

pub(crate) fn read<'de, A, T>(map: &mut A, field: &mut T) -> Result<(), A::Error>
where
    A: serde::de::MapAccess<'de>,
    T: serde::Deserialize<'de>,
{
    if let Some(value) = map.next_value()? {
        *field = value;
    }
    Ok(())
}
