//! Saved images, from a list of their entries to the choice of an image.

#![cfg_attr(fuzzing, no_main)]

use std::fs::File;
use std::io::{self, Write};

use fuzz::layer;
use fuzz::seeds::Seeds;
use oci::Digest;
use oci::archive::Archive;
use rustix::fs::MemfdFlags;

fuzz::target!(seeds, check);

/// A fuzzer cannot guess a digest, so `@` and a digit stand for that of the line with that number.
const LISTINGS: [&str; 2] = [
    "0 c {}\n0 l layer\n2 d/s ../l\n1 h l\n\
     0 manifest.json [{\"Config\":\"c\",\"RepoTags\":[\"a:1\"],\"Layers\":[\"d/s\",\"h\"]}]",
    "0 blobs/sha256/@0 {}\n\
     0 blobs/sha256/@1 {\"config\":{\"digest\":\"sha256:@0\"},\"layers\":[{\"digest\":\"sha256:@0\"}]}\n\
     0 blobs/sha256/@2 {\"manifests\":[{\"digest\":\"sha256:@1\",\
     \"platform\":{\"os\":\"linux\",\"architecture\":\"amd64\"}}]}\n\
     0 index.json {\"manifests\":[{\"digest\":\"sha256:@2\"}]}",
];

fn seeds() -> Seeds {
    LISTINGS.map(Vec::from).into()
}

/// Each layer of the image that is found can be read whole.
fn check(input: &[u8]) {
    let Ok(listing) = str::from_utf8(input) else { return };
    let file = rustix::fs::memfd_create("archive", MemfdFlags::CLOEXEC);
    let mut file = File::from(file.expect("there is memory"));
    file.write_all(&layer::layers(with_digests(listing).as_bytes())[0]).expect("there is memory");
    // With no scratch directory, nothing is written.
    let Ok(archive) = Archive::open(file, "".as_ref(), &|| true) else { return };
    let Ok(saved) = archive.image(|name| name == "a:1", "amd64") else { return };
    for layer in saved.layers {
        assert_eq!(io::copy(&mut archive.read(layer), &mut io::sink()).ok(), Some(layer.size));
    }
}

fn with_digests(listing: &str) -> String {
    (0..10).fold(listing.to_owned(), |listing, number| {
        let content = listing.lines().nth(number).and_then(|line| line.splitn(3, ' ').nth(2));
        let digest = Digest::of(content.unwrap_or_default().as_bytes());
        listing.replace(&format!("@{number}"), digest.hex())
    })
}
