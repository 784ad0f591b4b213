//! Writes any archive, however wrong, and describes directories.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use oci::layer;
use tar::{EntryType, Header};

/// `cap_dac_override` and `cap_fowner`, whose bits make a newline.
pub const CAPABILITY: &[u8] = b"\x01\0\0\x02\n\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[derive(Clone, Debug)]
pub struct Entry {
    header: Header,
    records: Vec<(String, Vec<u8>)>,
    content: Vec<u8>,
}

pub fn entry(kind: EntryType, path: &str) -> Entry {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mtime(1_000_000);
    let entry = Entry { header, records: Vec::new(), content: Vec::new() };
    entry.mode(0o755).owner(0).record("path", path)
}

pub fn file(path: &str, content: impl AsRef<[u8]>) -> Entry {
    Entry { content: content.as_ref().to_vec(), ..entry(EntryType::Regular, path) }
}

pub fn directory(path: &str) -> Entry {
    entry(EntryType::Directory, path)
}

pub fn symlink(path: &str, target: &str) -> Entry {
    entry(EntryType::Symlink, path).record("linkpath", target)
}

pub fn hard_link(path: &str, target: &str) -> Entry {
    entry(EntryType::Link, path).record("linkpath", target)
}

pub fn device(kind: EntryType, path: &str, major: u32, minor: u32) -> Entry {
    let mut entry = entry(kind, path);
    entry.header.set_device_major(major).unwrap();
    entry.header.set_device_minor(minor).unwrap();
    entry
}

impl Entry {
    pub fn mode(mut self, mode: u32) -> Self {
        self.header.set_mode(mode);
        self
    }

    pub fn owner(mut self, id: u64) -> Self {
        self.header.set_uid(id);
        self.header.set_gid(2 * id);
        self
    }

    pub fn record(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.records.push((key.to_owned(), value.as_ref().to_vec()));
        self
    }

    pub fn xattr(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.record(&format!("SCHILY.xattr.{name}"), value)
    }
}

pub fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for Entry { mut header, records, content } in entries.iter().cloned() {
        builder
            .append_pax_extensions(records.iter().map(|(key, value)| (&key[..], &value[..])))
            .unwrap();
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

pub fn new_directory() -> PathBuf {
    tempfile::tempdir_in(testkit::scratch()).unwrap().keep()
}

#[track_caller]
pub fn assert_fails_for_good(archive: &[u8], cause: &str) {
    let error = layer::unpack(archive, &new_directory()).unwrap_err();
    assert!(error.to_string().contains(cause) && !error.may_pass(), "{cause}: {error}");
}

/// Each on top of those before it.
pub fn unpack_all(archives: &[Vec<u8>]) -> Vec<PathBuf> {
    let mut layers = Vec::new();
    for archive in archives {
        let directory = new_directory();
        layer::unpack(&archive[..], &directory).unwrap().rest_on(&directory, &layers).unwrap();
        layers.push(directory);
    }
    layers
}

/// It takes two layers or more.
pub fn mount_overlay(layers: &[PathBuf]) -> PathBuf {
    let lower: Vec<_> = layers.iter().rev().map(|layer| layer.to_str().unwrap()).collect();
    mount("overlay", &format!("lowerdir={}", lower.join(":")))
}

pub fn mount(kind: &str, options: &str) -> PathBuf {
    let (target, options) = (new_directory(), std::ffi::CString::new(options).unwrap());
    rustix::mount::mount(kind, &target, kind, rustix::mount::MountFlags::empty(), &*options)
        .unwrap();
    target
}

/// Returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// All that an image can say of each thing under `root`.
pub fn listing(root: &Path) -> BTreeMap<String, String> {
    let mut listing = BTreeMap::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(root).unwrap().to_string_lossy().into_owned();
            listing.insert(name, description(&path));
            if path.symlink_metadata().unwrap().is_dir() {
                directories.push(path);
            }
        }
    }
    listing
}

pub fn description(path: &Path) -> String {
    let it = path.symlink_metadata().unwrap();
    let content = match it.file_type() {
        kind if kind.is_dir() => String::new(),
        kind if kind.is_file() => format!("{} {}", it.nlink(), sha256(&fs::read(path).unwrap())),
        _ => format!("{} {} {:?}", it.nlink(), it.rdev(), fs::read_link(path).ok()),
    };
    let (owner, time) = ((it.uid(), it.gid()), (it.mtime(), it.mtime_nsec()));
    format!("{:o} {owner:?} {time:?} {:?} {content}", it.mode(), xattrs(path))
}

pub fn xattrs(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut buffer = [0; 4096];
    let length = rustix::fs::llistxattr(path, &mut buffer[..]).unwrap();
    let names = String::from_utf8(buffer[..length].to_vec()).unwrap();
    let with_value = |name: &str| {
        let length = rustix::fs::lgetxattr(path, name, &mut buffer[..]).unwrap();
        (name.to_owned(), buffer[..length].to_vec())
    };
    names
        .split_terminator('\0')
        .filter(|name| *name != "security.selinux")
        .map(with_value)
        .collect()
}

#[track_caller]
pub fn assert_same(ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>) {
    for name in ours.keys().chain(theirs.keys()) {
        assert_eq!(ours.get(name), theirs.get(name), "{name}");
    }
}
