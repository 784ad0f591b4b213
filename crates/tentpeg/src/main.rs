//! The `tentpeg` binary.

fn main() {}
