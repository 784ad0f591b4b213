//! A layer, as the bytes of its archive.

#![cfg_attr(fuzzing, no_main)]

use fuzz::layer::{BLOCK_BYTES, entry, layers, listings, unpack_confined};
use fuzz::seeds::{self, Seeds};
use tar::Header;

fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let mut examples = Vec::new();
    for (number, file) in seeds::files("examples").iter().take(2).enumerate() {
        examples.extend(entry(b'0', format!("examples/{number}").as_bytes(), file));
    }
    listings().iter().flat_map(|listing| layers(listing)).chain([examples]).collect()
}

/// Takes an archive, and mends its checksums, which a fuzzer cannot guess.
fn check(input: &[u8]) {
    let mut archive = input.to_vec();
    let (blocks, _) = archive.as_chunks_mut::<BLOCK_BYTES>();
    for block in blocks.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    unpack_confined(&[archive]);
}
