//! Images, from a registry or an archive to layers on disk, and the bundles that a runtime runs.
//!
//! [`Puller::acquire`] takes a [`Reference`] to a pin in the [`Store`], and [`Store::pinned`] takes
//! that pin to an [`Image`].
//!
//! `pull` drives that. It gets documents and blobs from a `registry` or an [`archive`], reads them
//! with `manifest` and `index`, and has [`layer`] unpack them. [`bundle`] is used once a task starts.

pub mod archive;
pub mod bundle;
mod credentials;
mod digest;
mod error;
mod image;
mod index;
pub mod layer;
mod manifest;
mod patience;
mod platform;
mod pull;
mod reference;
mod registry;
mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use credentials::LoginSources;
pub use digest::{BadDigest, Digest};
pub use error::{PullError, Remark};
pub use image::{Image, ImageConfig};
pub use pull::{CancellationToken, Progress, Puller, Request};
pub use reference::{BadReference, Reference, registry_name};
pub use registry::{Mirror, Proxies, Registries, RegistrySettings};
pub use store::Store;

/// These locks guard tables that are whole after any one change, so a panic elsewhere spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
