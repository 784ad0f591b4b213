//! From a downloaded file to a directory.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use model::{Archive, Codec, Download, Packing};
use tar::EntryType;

use super::http::DOWNLOAD;
use super::tree::Tree;
use crate::Config;

/// A download says nothing of its mode, and is often the task's program.
const SINGLE_FILE_MODE: u32 = 0o755;
const MAX_LINK_BYTES: u64 = 4096;

pub(super) fn unpack(
    file: File,
    download: &Download,
    into: &Path,
    config: &Config,
) -> io::Result<()> {
    fs::create_dir(into)?;
    let mut tree = Tree::new(into, config)?;
    // With `mode = "file"` its name is the destination's, and the source need not give one.
    let name = Path::new(&download.file_name).file_name().map_or(Path::new(DOWNLOAD), Path::new);
    match download.packing {
        Packing { archive: None, codec: None } => {
            file.set_permissions(Permissions::from_mode(SINGLE_FILE_MODE))?;
            fs::rename(DOWNLOAD, into.join(name))
        }
        Packing { archive: None, codec } => {
            tree.file(name, SINGLE_FILE_MODE, decoded(file, codec)?).map(drop)
        }
        Packing { archive: Some(Archive::Tar), codec } => untar(decoded(file, codec)?, &mut tree),
        Packing { archive: Some(Archive::Zip), .. } => unzip(file, &mut tree),
    }
}

fn decoded(file: File, codec: Option<Codec>) -> io::Result<Box<dyn Read>> {
    let file = BufReader::with_capacity(128 << 10, file);
    Ok(match codec {
        None => Box::new(file),
        Some(Codec::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Some(Codec::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        Some(Codec::Xz) => Box::new(lzma_rust2::XzReader::new(file, true)),
        Some(Codec::Zstd) => Box::new(zstd::Decoder::with_buffer(file)?),
    })
}

fn untar(source: impl Read, tree: &mut Tree) -> io::Result<()> {
    let mut archive = tar::Archive::new(source);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, header) = (entry.path()?.into_owned(), entry.header().clone());
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let mode = header.mode().unwrap_or(SINGLE_FILE_MODE);
        let added = match header.entry_type() {
            EntryType::XGlobalHeader => Ok(()),
            EntryType::Directory => tree.directory(&path, mode),
            EntryType::Regular if path.as_os_str().as_bytes().ends_with(b"/") => {
                tree.directory(&path, mode)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let seconds = Duration::from_secs(header.mtime().unwrap_or(0));
                let time =
                    SystemTime::UNIX_EPOCH.checked_add(seconds).unwrap_or(SystemTime::UNIX_EPOCH);
                tree.file(&path, mode, &mut entry).and_then(|file| file.set_modified(time))
            }
            EntryType::Symlink => tree.symlink(&path, &target),
            EntryType::Link => tree.hard_link(&path, &target),
            // A root file system has devices, which nothing here could make or use.
            _ => tree.pass_over(),
        };
        // Any kind of entry can claim content, which must be decompressed to be passed over.
        added.and_then(|()| tree.spend(&mut entry, io::sink())).map_err(at(&path))?;
    }
    // A compressor's own checksum comes last.
    tree.spend(archive.into_inner(), io::sink())
}

fn unzip(file: File, tree: &mut Tree) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let path = Path::new(&*entry.name()?).to_owned();
        let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0);
        let added = if entry.is_dir() {
            tree.directory(&path, mode.unwrap_or(0o755))
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            (&mut entry).take(MAX_LINK_BYTES).read_to_end(&mut target)?;
            tree.symlink(&path, Path::new(OsStr::from_bytes(&target)))
        } else {
            tree.file(&path, mode.unwrap_or(0o644), &mut entry).map(drop)
        };
        added.map_err(at(&path))?;
    }
    Ok(())
}

fn at(entry: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| io::Error::other(format!("{cause}, at {entry:?}"))
}
