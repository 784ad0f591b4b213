//! Lists and reads the files of an allocation. Paths start at its directory.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::Timestamp;
use model::call::{Failure, FailureKind, FileChange, FileInfo, Output, Start};
use tokio::sync::{mpsc, watch};

use super::confinement::{Located, Refusal, locate};
use super::stream::{self, Cursor, Source, Step};
use super::threads::{apart, blocking};
use crate::task_dirs::HIDDEN;

/// A listing is one message. This keeps it to some tens of megabytes.
const MAX_ENTRIES: usize = 100_000;

/// Sends a directory's entries, by name. A symlink is described, not followed.
pub async fn list(
    alloc_dir: &Path,
    path: &str,
    output: mpsc::Sender<Output>,
) -> Result<(), Failure> {
    answer(alloc_dir, path, output, |directory, path| {
        let mut entries = entries(directory, MAX_ENTRIES + 1).map_err(|error| error.at(path))?;
        if entries.len() > MAX_ENTRIES {
            let message = format!("cannot list {path:?}: it has over {MAX_ENTRIES} entries");
            return Err(Failure::new(FailureKind::Invalid, message));
        }
        if directory.real_path.as_os_str().is_empty() {
            entries.retain(|entry| entry.name != HIDDEN);
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Output::Listing(entries))
    })
    .await
}

/// Describes what `path` leads to.
pub async fn stat(
    alloc_dir: &Path,
    path: &str,
    output: mpsc::Sender<Output>,
) -> Result<(), Failure> {
    answer(alloc_dir, path, output, |found, path| {
        let name = Path::new(path).file_name().map_or("/".into(), |name| name.to_string_lossy());
        Ok(Output::Stat(describe(name.into_owned(), &found.metadata)))
    })
    .await
}

/// Sends up to `limit` bytes of a file: of those that it has now, or with `follow` until it is
/// deleted. A file that is replaced counts as truncated, and its successor is read from the start.
pub async fn read(
    alloc_dir: &Path,
    path: &str,
    start: Start,
    limit: Option<u64>,
    follow: bool,
    output: mpsc::Sender<Output>,
) -> Result<(), Failure> {
    let path = path.to_owned();
    let open = move |alloc_dir| {
        Reader::open(alloc_dir, &path, start, limit, follow).map_err(|error| error.at(&path))
    };
    let (_still_open, finished) = watch::channel(!follow);
    stream::serve(alloc_dir, open, finished, &output).await
}

async fn answer(
    alloc_dir: &Path,
    path: &str,
    output: mpsc::Sender<Output>,
    inspect: fn(&Located, &str) -> Result<Output, Failure>,
) -> Result<(), Failure> {
    let (owned, path) = (alloc_dir.to_owned(), path.to_owned());
    let look = move || inspect(&locate(&owned, path.as_ref()).map_err(|it| it.at(&path))?, &path);
    let work = blocking(alloc_dir, || apart(look));
    tokio::select! {
        message = work => drop(output.send(message?).await),
        () = output.closed() => {}
    }
    Ok(())
}

fn entries(directory: &Located, limit: usize) -> Result<Vec<FileInfo>, Refusal> {
    let mut found = Vec::new();
    for entry in directory.pinned_path().read_dir()?.take(limit) {
        let entry = entry?;
        match entry.metadata() {
            Ok(metadata) => {
                found.push(describe(entry.file_name().to_string_lossy().into(), &metadata))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(found)
}

fn describe(name: String, metadata: &Metadata) -> FileInfo {
    let modified_at = metadata.modified().map(Timestamp::from).unwrap_or_default();
    FileInfo { name, mode: metadata.mode(), size: metadata.len(), modified_at }
}

struct Reader {
    alloc_dir: PathBuf,
    /// Where the file really is.
    directory: PathBuf,
    cursor: Cursor,
    bytes_left: u64,
}

impl Reader {
    fn open(
        alloc_dir: PathBuf,
        path: &str,
        start: Start,
        limit: Option<u64>,
        follow: bool,
    ) -> Result<Self, Refusal> {
        let found = locate(&alloc_dir, path.as_ref())?;
        let size = found.metadata.len();
        let offset = stream::offset(start, size);
        let available = if follow { u64::MAX } else { size - offset };
        let name = path.trim_start_matches('/').to_owned();
        Ok(Self {
            alloc_dir,
            cursor: Cursor { file: found.open()?, name, offset },
            directory: found.real_path.parent().map(Path::to_owned).unwrap_or_default(),
            bytes_left: available.min(limit.unwrap_or(u64::MAX)),
        })
    }

    fn advance(&mut self) -> Result<Step, Refusal> {
        if self.bytes_left == 0 {
            return Ok(Step::End);
        }
        if let Some(message) = self.read()? {
            return Ok(Step::Send(message));
        }
        let (deleted, successor) = (self.cursor.is_deleted()?, self.successor()?);
        // The file may have grown between that read and its end.
        if let Some(message) = self.read()? {
            return Ok(Step::Send(message));
        }
        if let Some(successor) = successor {
            (self.cursor.file, self.cursor.offset) = (successor.open()?, 0);
            return Ok(Step::Send(self.cursor.changed(FileChange::Truncated)));
        }
        if deleted {
            self.bytes_left = 0;
            return Ok(Step::Send(self.cursor.changed(FileChange::Deleted)));
        }
        Ok(Step::Idle { directory: self.directory.clone() })
    }

    fn read(&mut self) -> io::Result<Option<Output>> {
        let message = self.cursor.read(self.bytes_left)?;
        if let Some(Output::Chunk { data, .. }) = &message {
            self.bytes_left -= data.0.len() as u64;
        }
        Ok(message)
    }

    /// The other file that the path now leads to, if any.
    fn successor(&self) -> Result<Option<Located>, Refusal> {
        let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
        let current = identity(&self.cursor.file.metadata()?);
        match locate(&self.alloc_dir, self.cursor.name.as_ref()) {
            Ok(found) => Ok((identity(&found.metadata) != current).then_some(found)),
            Err(refusal) if refusal.is_missing() => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }
}

impl Source for Reader {
    fn step(&mut self) -> Result<Step, Failure> {
        self.advance().map_err(|refusal| refusal.at(&self.cursor.name))
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, FileType, Mode};

    use super::*;
    use crate::calls::testing::{Alloc, Call};

    const FILE: &str = "web/local/file";

    fn reading(alloc: &Alloc, start: Start, limit: Option<u64>, follow: bool) -> Call {
        let root = alloc.path.clone();
        Call::start(|output| async move { read(&root, FILE, start, limit, follow, output).await })
    }

    #[tokio::test]
    async fn a_listing_is_sorted_and_follows_no_link() {
        let alloc = Alloc::new();
        alloc.append(FILE, "12345");
        std::os::unix::fs::symlink("../../..", alloc.path.join("web/local/away")).unwrap();
        let (output, mut answers) = mpsc::channel(2);
        list(&alloc.path, "/web/local", output.clone()).await.unwrap();
        stat(&alloc.path, FILE, output.clone()).await.unwrap();

        let Some(Output::Listing(listing)) = answers.recv().await else { panic!("no listing") };
        let seen: Vec<_> =
            listing.iter().map(|f| (&*f.name, FileType::from_raw_mode(f.mode), f.size)).collect();
        assert_eq!(seen, [("away", FileType::Symlink, 8), ("file", FileType::RegularFile, 5)]);
        assert_eq!(answers.recv().await, Some(Output::Stat(listing[1].clone())));
        for path in ["web/secrets", "web/private/", "..", "web/local/away"] {
            let failure = list(&alloc.path, path, output.clone()).await.unwrap_err();
            assert_eq!(failure.kind, FailureKind::Forbidden, "{path}");
        }
    }

    #[tokio::test]
    async fn a_read_takes_the_range_asked_for() {
        let alloc = Alloc::new();
        let long = "0123456789".repeat(20_000);
        alloc.append(FILE, &long);
        for (start, limit, expected) in [
            (Start::AfterBytes(0), None, long.as_str()),
            (Start::AfterBytes(2), Some(3), "234"),
            (Start::AfterBytes(u64::MAX), None, ""),
            (Start::BytesBeforeEnd(2), Some(9), "89"),
            (Start::BytesBeforeEnd(u64::MAX), Some(2), "01"),
        ] {
            assert_eq!(reading(&alloc, start, limit, false).rest().await.unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn a_fifo_is_refused_without_blocking() {
        let alloc = Alloc::new();
        rustix::fs::mknodat(CWD, alloc.path.join(FILE), FileType::Fifo, Mode::RWXU, 0).unwrap();
        let failure = reading(&alloc, Start::AfterBytes(0), None, true).rest().await.unwrap_err();
        assert_eq!(failure.message, r#"cannot read "web/local/file": it is not a regular file"#);
        let (output, _answers) = mpsc::channel(1);
        assert_eq!(list(&alloc.path, FILE, output).await.unwrap_err().kind, FailureKind::Invalid);
    }

    #[tokio::test]
    async fn following_survives_truncation_and_rotation_and_ends_with_deletion() {
        let alloc = Alloc::new();
        let path = alloc.path.join(FILE);
        alloc.append(FILE, "the first");
        let mut call = reading(&alloc, Start::AfterBytes(0), None, true);
        call.expect("the first").await;
        alloc.append(FILE, ", grown");
        call.expect(", grown").await;

        std::fs::write(&path, "short").unwrap();
        call.expect("<Truncated>short").await;

        std::fs::rename(&path, path.with_extension("1")).unwrap();
        alloc.append("web/local/file.1", ", late");
        alloc.append(FILE, "new");
        call.expect(", late<Truncated>new").await;

        alloc.append(FILE, ", last");
        std::fs::remove_file(&path).unwrap();
        assert_eq!(call.rest().await.unwrap(), ", last<Deleted>");
    }

    #[tokio::test]
    async fn an_idle_follow_ends_when_its_caller_hangs_up() {
        let alloc = Alloc::new();
        alloc.append(FILE, "all");
        let mut call = reading(&alloc, Start::AfterBytes(0), None, true);
        call.expect("all").await;
        assert_eq!(call.hang_up().await, Ok(()));
    }
}
