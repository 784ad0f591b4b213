//! How a pull is going.

use std::fmt::{self, Display};

use crate::PullError;

#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    Downloading,
    Loading,
    /// Another pull of the same image is under way.
    Following,
    /// It comes with every read. Each pair is what is done, and the whole.
    Layers {
        layers: (usize, usize),
        bytes: (u64, u64),
    },
    /// The image could not be renewed, so the pin stands.
    KeepingPin(&'a PullError),
}

impl Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        match *self {
            Self::Downloading => f.write_str("Downloading image"),
            Self::Loading => f.write_str("Loading image"),
            Self::Following => f.write_str("Downloading image, together with another task"),
            Self::Layers { layers: (layers, all_layers), bytes: (bytes, all_bytes) } => write!(
                f,
                "Image progress: {layers} of {all_layers} layers, {:.1} of {:.1} MiB",
                mebibytes(bytes),
                mebibytes(all_bytes)
            ),
            Self::KeepingPin(error) => write!(f, "Using the image that the task had: {error}"),
        }
    }
}
