//! Layers, unpacked for real. That needs the mount namespace that `scripts/fuzz` makes, where `/` is
//! read-only and `TENTPEG_FUZZ_SCRATCH` names a tmpfs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use rustix::fs::StatVfsMountFlags;
use tar::Header;

use crate::seeds::Seeds;

pub const BLOCK_BYTES: usize = 512;
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

/// Each line is an entry: its type as tar writes it, its path, and then its target or its content.
/// A line `-` ends the lower layer.
const LISTINGS: [&str; 7] = [
    "5 a\n0 a/f text\n1 b a/f\n2 c a\n0 c/g\n6 p\n-\n0 a/.wh.f\n0 c/.wh..wh..opq",
    "2 a ../outside\n0 a/file x\n5 a\n1 b a/file\n0 a/.wh.file",
    "2 a ../../outside/file\n1 b a\n0 b x\n5 a\n0 ../outside/file x",
    "2 a ../outside\n5 d\n-\n0 a/file\n0 d/e/f\n0 .wh..wh..opq\n2 l ../lower\n0 l/.wh.d",
    "x h path=a/b,mtime=-1.5,uid=7,SCHILY.xattr.user.a=b\n0 a\nL h long/name\nK h a\n2 l\n3 n",
    "x h GNU.sparse.size=9,GNU.sparse.map=2;2\n0 s ab",
    "x h GNU.sparse.major=1,GNU.sparse.realsize=9\n0 s 0;\nS t",
];

static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = PathBuf::from(env::var_os("TENTPEG_FUZZ_SCRATCH").unwrap_or_default());
    let is_safe = rustix::fs::statfs(&scratch).is_ok_and(|it| it.f_type == TMPFS_MAGIC)
        && rustix::fs::statvfs("/").is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY));
    assert!(is_safe, "this target writes files, so only scripts/fuzz may run it");
    fs::create_dir_all(scratch.join("outside")).expect("the scratch directory is writable");
    fs::write(scratch.join("outside/file"), "").expect("the scratch directory is writable");
    scratch
});

pub fn listings() -> Seeds {
    LISTINGS.map(Vec::from).into()
}

/// No layer may change anything outside its own directory, not even the layer below.
pub fn unpack_confined(archives: &[Vec<u8>]) {
    let directories = ["lower", "upper"].map(|name| SCRATCH.join(name));
    for directory in &directories {
        linux::remove_tree(directory).expect("a layer can be removed");
        fs::create_dir(directory).expect("the scratch directory is writable");
    }
    for (height, (archive, directory)) in archives.iter().zip(&directories).enumerate() {
        let before = survey(&SCRATCH, directory).expect("the scratch directory is readable");
        let result = oci::layer::unpack(&archive[..], directory)
            .and_then(|layer| layer.rest_on(directory, &directories[..height]));
        assert_eq!(survey(&SCRATCH, directory).ok(), Some(before));
        if let Err(error) = result {
            // That would be a write beyond the scratch directory.
            return assert!(!format!("{error:?}").contains("ReadOnlyFilesystem"), "{error}");
        }
    }
}

/// What can be seen of `path` and of all under it, less `layer`.
fn survey(path: &Path, layer: &Path) -> io::Result<Vec<String>> {
    let it = match fs::symlink_metadata(path) {
        // A layer's own paths may be as long as the kernel allows.
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Ok(Vec::new()),
        found => found?,
    };
    let times = (it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec());
    let facts = (path, it.ino(), it.mode(), it.uid(), it.gid(), it.nlink(), it.size(), times);
    let mut all = vec![format!("{facts:?}")];
    if it.is_dir() {
        for child in fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()? {
            if child.path() != layer {
                all.extend(survey(&child.path(), layer)?);
            }
        }
    }
    Ok(all)
}

/// The archives that a listing describes: one, or two.
pub fn layers(listing: &[u8]) -> Vec<Vec<u8>> {
    let lines = Vec::from_iter(listing.split(|byte| *byte == b'\n'));
    let line = |line: &&[u8]| {
        let mut words = line.splitn(3, |byte| *byte == b' ');
        let [kind, path, rest] = [(); 3].map(|()| words.next().unwrap_or_default());
        kind.first().map_or_else(Vec::new, |kind| entry(*kind, path, rest))
    };
    let layer = |lines: &[&[u8]]| lines.iter().flat_map(line).collect();
    lines.splitn(2, |line| *line == b"-").map(layer).collect()
}

pub fn entry(kind: u8, path: &[u8], rest: &[u8]) -> Vec<u8> {
    let content = match kind {
        b'1'..=b'6' => Vec::new(),
        b'x' => rest.split(|byte| *byte == b',').flat_map(pax_record).collect(),
        _ => replace_semicolons(rest, b'\n'),
    };
    let mut header = Header::new_gnu();
    let fields = header.as_old_mut();
    fields.linkflag = [kind];
    for (field, text) in [(&mut fields.name, path), (&mut fields.linkname, rest)] {
        field.iter_mut().zip(text).for_each(|(place, byte)| *place = *byte);
    }
    header.set_mode(0o4751);
    header.set_uid(7);
    header.set_size(content.len() as u64);
    header.set_device_major(0).and(header.set_device_minor(0)).expect("GNU's header has both");
    header.set_cksum();
    let mut bytes = [header.as_bytes(), &content[..]].concat();
    bytes.resize(bytes.len().next_multiple_of(BLOCK_BYTES), 0);
    bytes
}

fn pax_record(pair: &[u8]) -> Vec<u8> {
    let length = format!("{:08} ", "00000000 \n".len() + pair.len());
    [length.as_bytes(), &replace_semicolons(pair, b','), b"\n"].concat()
}

/// In a listing, a semicolon stands for the separator that is taken.
fn replace_semicolons(text: &[u8], separator: u8) -> Vec<u8> {
    text.iter().map(|byte| if *byte == b';' { separator } else { *byte }).collect()
}
