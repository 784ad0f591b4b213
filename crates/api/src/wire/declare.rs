//! The macro that declares every wire struct.

/// Declares structs whose fields are written `"WireKey" name: Type`.
///
/// Each field reads null and absence as its default. `Deserialize` is spelled out because the
/// derived one is several times larger, and would also take a list for a struct.
macro_rules! wire_types {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$attribute:meta])* $key:literal $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(rename = $key)]
            pub $field: $type,
        )*}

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
