//! Two layers, as a listing, in which a fuzzer soon finds how entries bear on each other.

#![cfg_attr(fuzzing, no_main)]

use fuzz::layer::{layers, listings, unpack_confined};

fuzz::target!(listings, check);

fn check(input: &[u8]) {
    unpack_confined(&layers(input));
}
