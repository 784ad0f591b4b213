//! Stories of containers, their images and their networks, on the real runtime, registry and plugins.

mod confinement;
mod dns;
mod docker;
mod exec;
mod images;
mod named_volumes;
pub mod networks;
mod plugins;
mod redis;
mod submit;
