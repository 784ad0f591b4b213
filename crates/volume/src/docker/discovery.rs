//! Finds plugins by their sockets and spec files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use model::PluginId;

use super::Address;

/// Where Docker looks, in its order.
pub const DIRECTORIES: [&str; 3] =
    ["/run/docker/plugins", "/etc/docker/plugins", "/usr/lib/docker/plugins"];

const MAX_SPEC_BYTES: u64 = 64 << 10;
/// Docker gives each plugin that it manages a directory, named by an id of this many hex digits.
const MANAGED_ID_DIGITS: usize = 64;

/// By `docker.NAME`. Only a probe tells which of them are volume plugins.
pub type Plugins = BTreeMap<PluginId, Found>;

/// It differs from an earlier find if the plugin has moved, or has made its socket anew.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub file: PathBuf,
    /// Or why the file is of no use, in words for people.
    pub address: Result<Address, String>,
    socket: Option<Incarnation>,
}

/// A new socket often gets the inode number of the last, so the time counts too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Incarnation {
    inode: u64,
    changed_at: (i64, i64),
}

/// In order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Socket,
    Spec,
    Json,
    ManagedSocket,
}

/// The first directory to have a name wins. Within one, `NAME.sock` comes before `NAME.spec` and
/// `NAME.json`, and each may also be in a directory `NAME`.
pub fn scan(directories: &[PathBuf]) -> Plugins {
    let mut plugins = Plugins::new();
    for directory in directories {
        let mut files: Vec<_> =
            entries(directory).filter_map(|file| classify(file, None)).collect();
        for inner in entries(directory).filter(|entry| entry.is_dir()) {
            let within = inner.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            files.extend(entries(&inner).filter_map(|file| classify(file, Some(within))));
        }
        files.sort_by_key(|(kind, _, file)| (*kind, file.components().count(), file.clone()));
        for (kind, id, file) in files {
            plugins.entry(id).or_insert_with(|| examine(kind, file));
        }
    }
    plugins
}

/// What cannot be listed has no plugins to offer.
pub(super) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(directory).inspect_err(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::debug!(path = ?directory, %error, "cannot look for Docker plugins");
        }
    });
    listing.into_iter().flatten().flatten().map(|entry| entry.path())
}

fn classify(file: PathBuf, within: Option<&str>) -> Option<(Kind, PluginId, PathBuf)> {
    let (name, extension) = file.file_name()?.to_str()?.rsplit_once('.')?;
    let is_in_place = within.is_none_or(|directory| directory == name);
    let is_managed = within.is_some_and(|directory| {
        directory.len() == MANAGED_ID_DIGITS && directory.bytes().all(|it| it.is_ascii_hexdigit())
    });
    let file_type = file.metadata().ok().filter(|_| !name.is_empty())?.file_type();
    let kind = match extension {
        "sock" if file_type.is_socket() && is_in_place => Kind::Socket,
        "sock" if file_type.is_socket() && is_managed => Kind::ManagedSocket,
        "spec" if file_type.is_file() && is_in_place => Kind::Spec,
        "json" if file_type.is_file() && is_in_place => Kind::Json,
        _ => return None,
    };
    Some((kind, format!("{}{name}", PluginId::DOCKER_PREFIX).into(), file))
}

fn examine(kind: Kind, file: PathBuf) -> Found {
    let address = match kind {
        Kind::Socket | Kind::ManagedSocket => Ok(Address::Unix(file.clone())),
        Kind::Spec => read(&file).and_then(|it| Address::from_spec(&it).map_err(io::Error::other)),
        Kind::Json => read(&file).and_then(|it| Address::from_json(&it).map_err(io::Error::other)),
    };
    let socket = match &address {
        Ok(Address::Unix(socket)) => socket.metadata().ok(),
        _ => None,
    };
    Found {
        address: address.map_err(|cause| format!("cannot use {}: {cause}", file.display())),
        socket: socket
            .map(|it| Incarnation { inode: it.ino(), changed_at: (it.ctime(), it.ctime_nsec()) }),
        file,
    }
}

fn read(file: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(file)?.take(MAX_SPEC_BYTES + 1))?;
    if text.len() as u64 > MAX_SPEC_BYTES {
        return Err(io::Error::other(format!("it is longer than {MAX_SPEC_BYTES} bytes")));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
