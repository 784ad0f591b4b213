//! What the fuzz targets share. Each one in `fuzz_targets/` panics if an input breaks its property,
//! and has its words in `dictionaries/`.

pub mod cluster;
pub mod hcl;
pub mod layer;
pub mod seeds;

/// Makes a program of a function that gives first inputs and one that checks an input. Built
/// without `cargo fuzz`, it checks the files that it is given.
#[macro_export]
macro_rules! target {
    ($seeds:expr, $check:expr) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(init: $crate::seeds::sow($seeds), |input: &[u8]| $check(input));

        #[cfg(not(fuzzing))]
        fn main() {
            $crate::seeds::sow($seeds);
            std::env::args_os().skip(1).for_each(|path| $check(&$crate::seeds::read(path.as_ref())));
        }
    };
}
