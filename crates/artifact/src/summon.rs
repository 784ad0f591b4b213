//! The agent's side of a fetch: starts the fetcher, listens to it, and sees it gone.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use model::{Artifact, BadArtifact, Retrieval};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::order::{Order, Report};
use crate::{Config, FETCHER_ARG};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How soon an abandonment is noticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// Each report of progress costs a ledger write.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const MAX_REPORT_BYTES: usize = 64 << 10;
const SHOWN_CHARACTERS: usize = 500;

/// None holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    Source(#[from] BadArtifact),
    #[error("{0}")]
    Reported(String),
    #[error("it took longer than this node's {setting}, {limit:?}")]
    TimedOut { setting: &'static str, limit: Duration },
    #[error("it was abandoned")]
    Abandoned,
    #[error("the fetcher ended early, with {0}")]
    Died(ExitStatus),
    #[error("cannot run the fetcher: {0}")]
    Fetcher(#[from] io::Error),
}

pub struct Fetch<'a> {
    /// It must call [`run_fetcher`](crate::run_fetcher) when given [`FETCHER_ARG`].
    pub program: &'a Path,
    pub config: &'a Config,
    /// With its references resolved.
    pub artifact: &'a Artifact,
    /// Whom the fetcher runs as, if the agent is root.
    pub user: Option<linux::Credentials>,
    pub is_abandoned: &'a dyn Fn() -> bool,
    pub progress: &'a dyn Fn(&str),
}

impl Fetch<'_> {
    /// Fetches into a [`Shelf::clear`](crate::Shelf::clear)ed directory. However it ends, no process
    /// of the fetcher's is left.
    pub fn run(&self, directory: PathBuf) -> Result<(), FetchError> {
        let limit = match self.artifact.origin()?.retrieval {
            Retrieval::Http(_) => ("http_read_timeout", self.config.http_timeout),
            Retrieval::Git(_) => ("git_timeout", self.config.git_timeout),
        };
        let (artifact, config, user) =
            (self.artifact.clone(), self.config.clone(), self.user.clone());
        let order = Order { artifact, config, directory, user };
        let mut warden = self.spawn()?;
        let heard = self.converse(&mut warden, &order, limit);
        // This hangs up first.
        let status = warden.wait()?;
        heard?.ok_or(FetchError::Died(status))
    }

    fn spawn(&self) -> io::Result<Child> {
        let inherited = |name| Some((name, std::env::var_os(name)?));
        Command::new(self.program)
            .arg0("tentpeg")
            .arg(FETCHER_ARG)
            // A signal to the agent's group must leave the warden to kill what the fetcher started.
            .process_group(0)
            .env_clear()
            .env("PATH", PATH)
            .envs(self.config.variables.iter().filter_map(inherited))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    }

    /// `None` if the fetcher ends without a last word.
    fn converse(
        &self,
        warden: &mut Child,
        order: &Order,
        (setting, limit): (&'static str, Duration),
    ) -> Result<Option<()>, FetchError> {
        let pipes = warden.stdin.as_mut().zip(warden.stdout.take());
        let (input, output) = pipes.ok_or(io::Error::from(Errno::PIPE))?;
        let mut line = serde_json::to_vec(order).map_err(io::Error::from)?;
        line.push(b'\n');
        input.write_all(&line)?;

        let mut reports = Reports { output, unread: Vec::new(), has_ended: false };
        let (began, mut told, mut has_warned) = (Instant::now(), Instant::now(), false);
        loop {
            match reports.next()? {
                Some(Report::Done) => return Ok(Some(())),
                Some(Report::Failed(why)) => return Err(FetchError::Reported(tidy(&why))),
                Some(Report::Progress(words)) if told.elapsed() >= PROGRESS_INTERVAL => {
                    (self.progress)(&tidy(&words));
                    told = Instant::now();
                }
                Some(Report::Warning(words)) if !std::mem::replace(&mut has_warned, true) => {
                    (self.progress)(&tidy(&words));
                }
                None if reports.has_ended => return Ok(None),
                _ => {}
            }
            if (self.is_abandoned)() {
                return Err(FetchError::Abandoned);
            }
            if !limit.is_zero() && began.elapsed() > limit {
                return Err(FetchError::TimedOut { setting, limit });
            }
        }
    }
}

struct Reports {
    output: ChildStdout,
    unread: Vec<u8>,
    has_ended: bool,
}

impl Reports {
    /// Waits one tick at most.
    fn next(&mut self) -> io::Result<Option<Report>> {
        if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
            let line: Vec<_> = self.unread.drain(..=end).collect();
            return serde_json::from_slice(&line).map(Some).map_err(|_| garbled());
        }
        if self.unread.len() > MAX_REPORT_BYTES {
            return Err(garbled());
        }
        match poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&TICK)) {
            Ok(0) | Err(Errno::INTR) => return Ok(None),
            ready => ready?,
        };
        let mut buffer = [0; 4096];
        let count = self.output.read(&mut buffer)?;
        self.unread.extend(&buffer[..count]);
        self.has_ended = count == 0;
        Ok(None)
    }
}

fn garbled() -> io::Error {
    io::Error::other("its report is garbled")
}

/// The words may be a stranger's, and end up on terminals.
fn tidy(words: &str) -> String {
    let plain = words.chars().map(|it| if it.is_control() { ' ' } else { it });
    plain.take(SHOWN_CHARACTERS).collect()
}
