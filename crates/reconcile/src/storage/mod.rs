//! The node's volumes and plugins.

mod step;

pub use step::{Endpoint, Level, Plugin, Tag, VolumeAction, VolumeSeen};
