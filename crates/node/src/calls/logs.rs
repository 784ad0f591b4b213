//! Reads a task's log as one stream, across its rotated files.

use std::cmp::Ordering;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::TaskName;
use model::call::{Failure, FileChange, LogStream, Output, Start};
use tokio::sync::{mpsc, watch};

use super::confinement::{Refusal, locate};
use super::stream::{self, Cursor, Source, Step};
use crate::task_dirs::{LOGS, SHARED};

/// Sends the log as it is now, or with `follow` until `finished` is true or its sender is gone. A
/// log that does not exist yet is empty.
///
/// A file that rotation removed before a slow caller got to it is reported as deleted.
pub async fn read(
    alloc_dir: &Path,
    task: &TaskName,
    stream: LogStream,
    start: Start,
    follow: bool,
    finished: watch::Receiver<bool>,
    output: mpsc::Sender<Output>,
) -> Result<(), Failure> {
    let prefix = format!("{task}.{}.", stream.name());
    let open = move |alloc_dir| {
        let mut reader = Reader { log: Log { alloc_dir, prefix }, current: None, end: None };
        reader.seek(start, follow).map_err(|refusal| reader.log.failure(refusal))?;
        Ok(reader)
    };
    let finished = if follow { finished } else { watch::channel(true).1 };
    stream::serve(alloc_dir, open, finished, &output).await
}

/// The files `alloc/logs/TASK.STREAM.INDEX`. Only the one with the highest index is written to.
struct Log {
    alloc_dir: PathBuf,
    prefix: String,
}

impl Log {
    fn directory() -> PathBuf {
        Path::new(SHARED).join(LOGS)
    }

    fn name(&self, index: impl std::fmt::Display) -> String {
        format!("{SHARED}/{LOGS}/{}{index}", self.prefix)
    }

    fn failure(&self, refusal: Refusal) -> Failure {
        refusal.at(&self.name('*'))
    }

    /// Oldest first. Tasks can write to the directory, so all but regular files are passed over.
    fn files(&self) -> Result<Vec<(u64, Metadata)>, Refusal> {
        let directory = match locate(&self.alloc_dir, &Self::directory()) {
            Err(refusal) if refusal.is_missing() => return Ok(Vec::new()),
            outcome => outcome?,
        };
        let mut files = Vec::new();
        for entry in directory.pinned_path().read_dir()? {
            let entry = entry?;
            let Some(index) = entry.file_name().to_str().and_then(|name| self.index(name)) else {
                continue;
            };
            match entry.metadata() {
                Ok(metadata) if metadata.is_file() => files.push((index, metadata)),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        files.sort_by_key(|(index, _)| *index);
        Ok(files)
    }

    fn index(&self, file_name: &str) -> Option<u64> {
        let digits = file_name.strip_prefix(&self.prefix)?;
        digits.parse().ok().filter(|index: &u64| index.to_string() == digits)
    }

    /// `None` if rotation has removed it.
    fn open(&self, index: u64, offset: u64) -> Result<Option<Cursor>, Refusal> {
        let name = self.name(index);
        match locate(&self.alloc_dir, name.as_ref()) {
            Ok(found) => Ok(Some(Cursor { file: found.open()?, name, offset })),
            Err(refusal) if refusal.is_missing() => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }
}

struct Reader {
    log: Log,
    current: Option<(u64, Cursor)>,
    /// The index and offset to stop at, so that a plain read of a busy log comes to an end.
    end: Option<(u64, u64)>,
}

impl Reader {
    fn seek(&mut self, start: Start, follow: bool) -> Result<(), Refusal> {
        let files = self.log.files()?;
        let newest = files.last().map_or((0, 0), |(index, file)| (*index, file.len()));
        self.end = (!follow).then_some(newest);
        let size = files.iter().fold(0, |size: u64, (_, file)| size.saturating_add(file.len()));
        let mut skip = stream::offset(start, size);
        for (index, file) in files {
            if (skip < file.len() || index == newest.0)
                && let Some(cursor) = self.log.open(index, skip)?
            {
                self.current = Some((index, cursor));
                break;
            }
            skip = skip.saturating_sub(file.len());
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<Step, Refusal> {
        loop {
            if let Some(message) = self.read()? {
                return Ok(Step::Send(message));
            }
            let Some(next) = self.successor()? else {
                return Ok(Step::Idle { directory: Log::directory() });
            };
            // Only now is the current file known to be complete.
            if let Some(message) = self.read()? {
                return Ok(Step::Send(message));
            }
            if self.end.is_some_and(|(last, _)| next > last) {
                return Ok(Step::End);
            }
            let Some(cursor) = self.log.open(next, 0)? else { continue };
            let expected =
                self.current.replace((next, cursor)).map(|(index, _)| index.saturating_add(1));
            if let Some(missed) = expected.filter(|expected| *expected < next) {
                let file = self.log.name(missed);
                return Ok(Step::Send(Output::FileChanged { file, change: FileChange::Deleted }));
            }
        }
    }

    fn read(&mut self) -> io::Result<Option<Output>> {
        let Some((index, cursor)) = &mut self.current else { return Ok(None) };
        match self.end {
            Some((last, size)) if last == *index => cursor.read(size.saturating_sub(cursor.offset)),
            _ => cursor.read(u64::MAX),
        }
    }

    /// The index of the file that continues the current one.
    fn successor(&self) -> Result<Option<u64>, Refusal> {
        let files = self.log.files()?;
        let Some((current, cursor)) = &self.current else {
            return Ok(files.first().map(|(index, _)| *index));
        };
        let open = cursor.file.metadata()?;
        let continues = |(index, file): &(u64, Metadata)| match index.cmp(current) {
            Ordering::Greater => true,
            // After someone has deleted the logs, a restarted task counts from a lower number.
            Ordering::Equal => file.ino() != open.ino(),
            Ordering::Less => open.nlink() == 0 && file.modified().ok() > open.modified().ok(),
        };
        let Some((next, _)) = files.into_iter().find(continues) else { return Ok(None) };
        // A listing can miss a file that is made during it, and yet show a later one.
        let following = current.saturating_add(1);
        let overlooked = next > following
            && locate(&self.log.alloc_dir, self.log.name(following).as_ref())
                .is_ok_and(|found| found.metadata.is_file());
        Ok(Some(if overlooked { following } else { next }))
    }
}

impl Source for Reader {
    fn step(&mut self) -> Result<Step, Failure> {
        self.advance().map_err(|refusal| self.log.failure(refusal))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calls::testing::{Alloc, Call};

    fn file(index: u64) -> String {
        format!("alloc/logs/web.stdout.{index}")
    }

    fn reading(alloc: &Alloc, start: Start, follow: bool) -> (Call, watch::Sender<bool>) {
        let (root, (finish, finished)) = (alloc.path.clone(), watch::channel(false));
        let call = Call::start(|output| async move {
            read(&root, &"web".into(), LogStream::Stdout, start, follow, finished, output).await
        });
        (call, finish)
    }

    #[tokio::test]
    async fn every_offset_counts_across_the_files_in_numeric_order() {
        let alloc = Alloc::new();
        for (index, text) in [(8, "abc"), (9, ""), (10, "de"), (11, "f")] {
            alloc.append(&file(index), text);
        }
        for stranger in ["web.stderr.12", "web.stdout.012", "web.stdout.1.stdout.0"] {
            alloc.append(&format!("alloc/logs/{stranger}"), "stranger");
        }
        alloc.append("web/secrets/key", "secret");
        std::os::unix::fs::symlink("../../web/secrets/key", alloc.path.join(file(12))).unwrap();
        for count in 0..8 {
            let (mut after, _finish) = reading(&alloc, Start::AfterBytes(count as u64), false);
            assert_eq!(after.rest().await.unwrap(), "abcdef"[count.min(6)..]);
            let (mut tail, _finish) = reading(&alloc, Start::BytesBeforeEnd(count as u64), false);
            assert_eq!(tail.rest().await.unwrap(), "abcdef"[6 - count.min(6)..]);
        }
    }

    #[tokio::test]
    async fn a_log_that_does_not_exist_yet_is_empty_and_can_be_followed() {
        let alloc = Alloc::new();
        std::fs::remove_dir_all(&alloc.path).unwrap();
        assert_eq!(reading(&alloc, Start::AfterBytes(0), false).0.rest().await.unwrap(), "");

        let (mut call, _finish) = reading(&alloc, Start::BytesBeforeEnd(0), true);
        call.opened().await;
        crate::task_dirs::create_plain(&alloc.path, "web").unwrap();
        alloc.append(&file(0), "at last");
        call.expect("at last").await;
        assert_eq!(call.hang_up().await, Ok(()));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn following_a_busy_log_to_its_end_loses_no_byte() {
        let alloc = Alloc::new();
        let (mut call, finish) = reading(&alloc, Start::AfterBytes(0), true);
        let mut expected = String::new();
        let write = async {
            for line in 0..3000 {
                let text = format!("line {line}\n");
                alloc.append(&file(line / 30), &text);
                expected.push_str(&text);
                tokio::task::yield_now().await;
            }
            finish.send_replace(true);
        };
        let ((), received) = tokio::join!(write, call.rest());
        assert_eq!(received.unwrap(), expected);
    }

    #[tokio::test]
    async fn a_file_rotated_away_is_read_to_its_end_and_a_missed_one_is_reported() {
        let alloc = Alloc::new();
        alloc.append(&file(0), "zero");
        let (mut call, _finish) = reading(&alloc, Start::AfterBytes(0), true);
        call.expect("zero").await;
        alloc.append(&file(0), ", more");
        std::fs::remove_file(alloc.path.join(file(0))).unwrap();
        alloc.append(&file(2), "two");
        call.expect(", more<Deleted>two").await;

        std::fs::remove_file(alloc.path.join(file(2))).unwrap();
        alloc.append(&file(2), "again");
        call.expect("again").await;
    }

    #[tokio::test]
    async fn a_plain_read_ends_where_the_log_ended_when_it_began() {
        let alloc = Alloc::new();
        let text = "x".repeat(1 << 20);
        alloc.append(&file(0), &text);
        let (mut call, _finish) = reading(&alloc, Start::AfterBytes(0), false);
        call.opened().await;
        alloc.append(&file(0), "later");
        alloc.append(&file(1), "later still");
        assert_eq!(call.rest().await.unwrap().len(), text.len());
    }
}
