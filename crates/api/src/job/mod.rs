//! Nomad's job JSON, whole and in Nomad's key spelling.
//!
//! A field is an `Option` where Nomad tells "unset" from zero. Every field reads null and absence
//! as its default.

use serde::{Deserialize, Deserializer};

/// Declares structs whose fields are written `"WireKey" name: Type`.
macro_rules! wire_types {
    ($($(#[$doc:meta])* $name:ident { $($key:literal $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {$(
            #[serde(rename = $key, deserialize_with = "super::null_as_default")]
            pub $field: $type,
        )*}
    )*};
}

mod connect;
mod group;
mod policy;
mod service;
mod spec;
mod task;

pub use connect::*;
pub use group::*;
pub use policy::*;
pub use service::*;
pub use spec::*;
pub use task::*;

/// A duration on the wire.
pub type Nanoseconds = i64;

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
