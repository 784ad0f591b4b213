//! Images, from a registry or an archive to layers on disk, and the bundles that a runtime runs.

pub mod archive;
pub mod bundle;
mod image;
pub mod layer;

pub use image::{Image, ImageConfig};
