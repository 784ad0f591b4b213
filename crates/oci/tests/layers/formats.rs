//! The forms that one layer can come in.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;

use oci::bundle::root_files::RootFiles;
use oci::layer;

use crate::support::*;

/// Gives a byte at a time, and is interrupted before each.
struct Trickle<'a>(&'a [u8], bool);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 = !self.1;
        if self.1 {
            Err(io::ErrorKind::Interrupted.into())
        } else {
            (&mut self.0).take(1).read(buffer)
        }
    }
}

#[test]
fn any_compression_gives_the_same_layer_and_digest() {
    testkit::isolated(|| {
        let mut plain = tar(&[file("a", [1; 700]), file("b", "last")]);
        plain.extend([0; 3000]);
        let expected = listing(&unpack_all(&[plain.clone()])[0]);
        let (front, back) = plain.split_at(1700);
        let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
        let skippable = b"\x5e\x2a\x4d\x18\x03\0\0\0abc".to_vec();
        for stream in [
            plain.clone(),
            gzip(&plain),
            [gzip(front), gzip(b""), gzip(back)].concat(),
            zstd(&plain[..]),
            [skippable.clone(), zstd(front), skippable.clone(), zstd(back), skippable].concat(),
        ] {
            let (directory, mut source) = (new_directory(), Trickle(&stream, false));
            let unpacked = layer::unpack(&mut source, &directory).unwrap();
            assert_eq!((unpacked.diff_id, unpacked.size), (sha256(&plain), plain.len() as u64));
            assert_eq!(source.0, b"");
            assert_same(&listing(&directory), &expected);
        }

        let unpadded = &plain[..=plain.iter().rposition(|byte| *byte != 0).unwrap()];
        assert_same(&listing(&unpack_all(&[unpadded.to_vec()])[0]), &expected);
        for empty in [vec![], vec![0; 1024], gzip(b"")] {
            assert_eq!(listing(&unpack_all(&[empty])[0]), [].into());
        }
    });
}

#[test]
fn gnu_tars_long_names_and_sparse_files_are_read_in_each_format() {
    testkit::isolated(|| {
        let Some(gnu_tar) = testkit::program("tar") else { return };
        let (source, name) = (new_directory(), "s".repeat(150));
        let sparse = File::create(source.join(&name)).unwrap();
        // More parts than the old format's header and its first extension hold.
        for part in 1..=30 {
            sparse.write_all_at(&[part], u64::from(part) << 16).unwrap();
        }
        sparse.set_len(3 << 20).unwrap();
        File::create(source.join("hole")).unwrap().set_len(1 << 20).unwrap();
        fs::write(source.join("z"), "after").unwrap();
        for file in [&name[..], "hole", "z"] {
            let before_1970 = std::time::UNIX_EPOCH - std::time::Duration::from_secs(5);
            File::open(source.join(file)).unwrap().set_modified(before_1970).unwrap();
        }
        fs::hard_link(source.join(&name), source.join("t".repeat(150))).unwrap();
        let expected = listing(&source);

        for format in [
            "gnu",
            "pax --sparse-version=0.0",
            "pax --sparse-version=0.1",
            "pax --sparse-version=1.0",
        ] {
            let line = format!("--create --sparse --sort=name --format={format} .");
            let layers = unpack_all(&[run(Command::new(&gnu_tar)
                .current_dir(&source)
                .args(line.split(' ')))]);
            let copy = new_directory();
            RootFiles::new(&layers).copy_directory("/".as_ref(), &copy).unwrap();
            for root in [&layers[0], &copy] {
                assert_same(&listing(root), &expected);
                assert!(root.join(&name).metadata().unwrap().blocks() * 512 < 1 << 20, "{format}");
            }
        }
    });
}
