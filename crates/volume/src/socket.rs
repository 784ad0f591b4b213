//! Connecting to a plugin's socket.

use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use tokio::net::UnixStream;

/// What `sockaddr_un` has room for.
const MAX_ADDRESS_BYTES: usize = 107;

/// Takes a path of any length: a plugin in a container binds a short one that is long on the host.
pub(crate) async fn connect(path: &Path) -> io::Result<UnixStream> {
    if path.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return UnixStream::connect(path).await;
    }
    let socket = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    UnixStream::connect(linux::files::path_of(&socket)).await
}
