//! Fuzz targets for the parsers that Tentpeg has of its own. `scripts/fuzz` builds and runs them.
//!
//! They share one program, so that it is linked once. `TENTPEG_FUZZ_TARGET` chooses among them.

#![cfg_attr(feature = "libfuzzer", no_main)]

mod cluster;
mod seeds;
mod targets;

use std::sync::LazyLock;
use std::{env, fs, path};

use crate::targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("TENTPEG_FUZZ_TARGET").unwrap_or_default();
    let names = Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(", ");
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("TENTPEG_FUZZ_TARGET must be one of {names}"))
});

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    write_seeds();
    for path in env::args_os().skip(1) {
        (TARGET.check)(&seeds::read(path.as_ref()));
    }
}

/// Into the directory that `TENTPEG_FUZZ_SEEDS` names, if any.
fn write_seeds() {
    let Some(directory) = env::var_os("TENTPEG_FUZZ_SEEDS") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        let path = path::Path::new(&directory).join(number.to_string());
        fs::write(&path, seed).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}
