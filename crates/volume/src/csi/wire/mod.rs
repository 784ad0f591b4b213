//! The messages of CSI v1 that Tentpeg uses, and the stubs for both ends of its three services.
//!
//! Names and field numbers are the specification's, with its nested types made flat. `Debug` shows
//! neither secrets nor mount flags.

/// Implements `Debug` with only the fields that are named. prost's own would show the secrets.
macro_rules! debug_only {
    ($($message:ident: $($field:ident),+;)+) => {$(
        impl std::fmt::Debug for $message {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($message))
                    $(.field(stringify!($field), &self.$field))+
                    .finish_non_exhaustive()
            }
        }
    )+};
}

mod controller;
mod identity;
mod node;
mod volume;

pub use controller::*;
pub use identity::*;
pub use node::*;
pub use volume::*;

include!(concat!(env!("OUT_DIR"), "/csi.v1.Identity.rs"));
include!(concat!(env!("OUT_DIR"), "/csi.v1.Controller.rs"));
include!(concat!(env!("OUT_DIR"), "/csi.v1.Node.rs"));
