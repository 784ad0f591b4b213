//! What the host shows at the paths that a plugin names.

use std::path::{Component, Path, PathBuf};

use linux::Context;
use linux::mount::{detach, is_mount_point};
use model::controller::{Code, Fault};
use rustix::io::Errno;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::exchange::Exchange;
use crate::limits::bad_answer;

impl Exchange<'_> {
    /// Where the host has what the plugin calls `path`. One that Docker manages, or that otherwise
    /// runs in a container, speaks of its own mount namespace. `None` if the host cannot see it.
    pub(super) async fn on_host(&self, path: PathBuf) -> Result<Option<PathBuf>, Fault> {
        let is_plain =
            path.is_absolute() && !path.components().any(|it| it == Component::ParentDir);
        if !is_plain || path.file_name().is_none() {
            return Err(bad_answer(format!(
                "has the Mountpoint {path:?}, which is no place for one"
            )));
        }
        let Some(pid) = self.peer else { return Ok(Some(path)) };
        self.look(path, move |path| match linux::path_from_here(pid, path) {
            // The process that made the socket may have handed it on and left.
            Err(error) if error.is(Errno::NOENT) || error.is(Errno::ACCESS) => {
                Ok(Some(path.to_owned()))
            }
            found => found,
        })
        .await
    }

    /// Some plugins mount `NAME`, and hand out a directory in it.
    pub(super) async fn is_mounted(&self, name: &str, path: PathBuf) -> Result<bool, Fault> {
        let above = path.parent().filter(|parent| parent.file_name() == Some(name.as_ref()));
        let above = above.map(Path::to_owned);
        self.look(path, move |path| {
            Ok(above.as_deref().map_or(Ok(false), is_mount_point)? || is_mount_point(path)?)
        })
        .await
    }

    /// Removes a FUSE mount whose server has died, and nothing else. The kernel never revives one,
    /// so it serves nobody, and it keeps the plugin from using the place again.
    pub(super) async fn clear_if_dead(&self, path: PathBuf) -> Result<(), Fault> {
        self.look(
            path,
            |path| {
                if is_mount_point(path)? && is_dead(path) { detach(path) } else { Ok(()) }
            },
        )
        .await
    }

    /// The path may be on a file system that hangs. That costs one thread, which is not one of the
    /// runtime's, and the call its deadline.
    async fn look<T: Send + 'static>(
        &self,
        path: PathBuf,
        work: impl FnOnce(&Path) -> linux::Result<T> + Clone + Send + 'static,
    ) -> Result<T, Fault> {
        let failed = |error: linux::Error| Fault::new(Code::Internal, error);
        let (sender, receiver) = oneshot::channel();
        let place = path.clone();
        let thread = std::thread::Builder::new().name("docker-look".into());
        let started = thread.spawn(|| drop(sender.send(linux::apart(move || work(&place)))));
        started.context("start a thread to look at", &path).map_err(failed)?;
        match timeout_at(self.deadline, receiver).await {
            Ok(Ok(seen)) => seen.map_err(failed),
            _ => Err(Fault::new(Code::TimedOut, format!("{} does not answer", path.display()))),
        }
    }
}

/// Unlike `stat`, `statfs` is never answered from a cache.
fn is_dead(path: &Path) -> bool {
    matches!(rustix::fs::statfs(path), Err(Errno::NOTCONN))
}
