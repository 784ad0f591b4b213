//! The macro that declares every wire struct.

/// Declares structs whose fields are written `"WireKey" name: Type`.
///
/// Each field reads null and absence as its default. One that is marked `#[if_empty(Absent)]` or
/// `#[if_empty(Null)]` is written so while it has that default.
///
/// The comments on a struct and its fields are also their descriptions in the OpenAPI document.
macro_rules! wire_types {
    ($(
        $(#[doc = $about:literal])*
        $name:ident {$(
            $(#[doc = $doc:literal])*
            $(#[if_empty($if_empty:ident)])?
            $key:literal $field:ident: $type:ty,
        )*}
    )*) => {$(
        $(#[doc = $about])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {$(
            $(#[doc = $doc])*
            pub $field: $type,
        )*}

        const _: () = {
            use $crate::schema::*;
            use $crate::wire::codec::{self, Place, View, Wire};

            static OBJECT: Object = Object {
                name: stringify!($name),
                docs: &[$($about),*],
                keys: &[$($key),*],
                fields: &[$(Field {
                    docs: &[$($doc),*],
                    if_empty: [$(IfEmpty::$if_empty,)? IfEmpty::Shown][0],
                    shape: <$type>::SHAPE,
                }),*],
            };

            impl Described for $name {
                const SHAPE: Shape = Shape::Object(|| &OBJECT);
            }

            impl Wire for $name {
                fn view(&self) -> View<'_> {
                    View::Object(&OBJECT, Box::new([$(&self.$field as &dyn Wire),*]))
                }

                fn place(&mut self) -> Place<'_> {
                    Place::Object(&OBJECT, Box::new([$(&mut self.$field as &mut dyn Wire),*]))
                }

                fn is_empty(&self) -> bool {
                    false
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    serde::Serialize::serialize(self as &dyn Wire, to)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    let mut value = Self::default();
                    codec::fill(&mut value, from)?;
                    Ok(value)
                }
            }
        };
    )*};
}
