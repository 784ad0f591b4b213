//! Each failure names its cause, and says whether another try could help.

use std::io::{self, Read};

use oci::layer::{self, Error};
use tar::EntryType;

use crate::support::*;

#[test]
fn an_entry_that_makes_no_sense_is_refused() {
    testkit::isolated(|| {
        let sparse =
            |map| file("a", "xy").record("GNU.sparse.size", "9").record("GNU.sparse.map", map);
        for (entries, cause) in [
            (vec![file("a/../../b", "")], "\"a/../../b\" is refused: it is outside the layer"),
            (vec![file("/", "")], "the root must be a directory"),
            (vec![file("a/.wh...", "")], "a whiteout that names no file"),
            (vec![hard_link("a", "lower")], "it links to \"lower\", which is no file of its layer"),
            (vec![directory("d"), hard_link("a", "d")], "no file of its layer"),
            (vec![file("d/f", ""), hard_link("d", "d/f")], "the directory that holds its target"),
            (vec![file("a", ""), file("a/b/c", "")], "its parent is not a directory"),
            (vec![symlink("a", "a"), file("a/b", "")], "levels of symbolic links"),
            (vec![symlink("a", "")], "a symlink to nothing"),
            (vec![file(&"n".repeat(256), "")], "name too long"),
            (vec![file("a\0b", "")], "is refused"),
            (vec![file("a", "").xattr("security.capability", "x")], "is refused"),
            (vec![file("a", "").xattr("user.a", vec![1; 70_000])], "is refused"),
            (vec![file("a", "").record("uid", "4294967295")], "uid 4294967295 is out of range"),
            (vec![file("a", "").record("size", "many")], "size is not a number"),
            (vec![entry(EntryType::new(b'M'), "a")], "unknown type 'M'"),
            (vec![sparse("4,1,2,1")], "sparse file is malformed"),
            (vec![sparse("8,2")], "sparse file is malformed"),
            (vec![sparse("0,3")], "sparse file is malformed"),
        ] {
            assert_fails_for_good(&tar(&entries), cause);
        }
    });
}

#[test]
fn a_damaged_stream_a_broken_source_and_a_full_disk_are_told_apart() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }

    testkit::isolated(|| {
        let plain = tar(&[file("large", vec![1; 200_000])]);
        for stream in [plain.clone(), gzip(&plain), zstd::encode_all(&plain[..], 1).unwrap()] {
            assert_fails_for_good(&stream[..stream.len() / 2], "the archive is corrupt");
            for length in [0, 5, 12, stream.len() / 2, stream.len()] {
                let result = layer::unpack(stream[..length].chain(Broken), &new_directory());
                let is_reset = |cause: &io::Error| cause.kind() == io::ErrorKind::ConnectionReset;
                assert!(
                    matches!(&result, Err(Error::Source(cause)) if is_reset(cause)),
                    "{result:?}"
                );
            }
        }
        let mut wrong_checksum = gzip(&plain);
        *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
        assert_fails_for_good(&wrong_checksum, "the archive is corrupt");
        assert_fails_for_good(&plain[..1024], "it ends in the middle of an entry");
        assert_fails_for_good(&[b'<'; 600], "it is not a tar archive");
        assert_fails_for_good(b"\xfd7zXZ\0\0\0", "compressed with xz");

        let error = layer::unpack(&plain[..], &mount("tmpfs", "size=64k")).unwrap_err();
        assert!(
            matches!(&error, Error::DiskFull { path, .. } if path.ends_with("large")),
            "{error}"
        );
        assert!(error.may_pass());
    });
}
