//! The one screen that all of `dev`'s threads write to, and the way for any of them to end it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use model::call::LogStream;
use rustix::event::{PollFd, PollFlags, poll};

use crate::cli::output::{self, harmless};

/// Terminal styles: cyan, green, yellow, magenta and blue tell tasks apart. Red would cry wolf.
const TASK_STYLES: [u8; 5] = [36, 32, 33, 35, 34];
const BOLD: u8 = 1;

/// How long the last line waits for a reader that has stalled.
const LAST_LINE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Console {
    end: mpsc::Sender<Result<()>>,
    is_stopping: Arc<AtomicBool>,
    has_style: bool,
}

impl Console {
    /// `end` gets each reason to stop: `Ok` if the user asked.
    pub fn new(end: mpsc::Sender<Result<()>>) -> Self {
        Self { end, is_stopping: Arc::default(), has_style: output::has_colour() }
    }

    pub fn end(&self, reason: Result<()>) {
        self.is_stopping.store(true, Ordering::Relaxed);
        // Only the first reason is listened to.
        let _ = self.end.send(reason);
    }

    /// Runs `work` on a thread of its own. Its failure ends `dev`.
    pub fn spawn(&self, work: impl FnOnce(&Self) -> Result<()> + Send + 'static) {
        let console = self.clone();
        let run = move || work(&console).unwrap_or_else(|error| console.end(Err(error)));
        if let Err(error) = thread::Builder::new().spawn(run) {
            self.end(Err(error).context("cannot start a thread"));
        }
    }

    /// Waits for the reader of standard output to go. Tasks that print nothing would never find out.
    pub fn end_when_closed(&self) -> Result<()> {
        let stdout = io::stdout();
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None))?;
        Err(output::Closed.into())
    }

    /// A message of our own. Those that stopping causes are not news.
    pub fn notice(&self, text: &str) -> Result<()> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Ok(());
        }
        output::write_raw(self.headed(text).as_bytes())
    }

    /// A message about stopping. It goes to standard error if standard output is closed.
    pub fn farewell(&self, text: &str) -> Result<()> {
        // On a terminal, it covers the echo of Ctrl-C.
        let start = if io::stdout().is_terminal() { "\r" } else { "" };
        let text = format!("{start}{}", self.headed(text));
        output::write_raw(text.as_bytes()).or_else(|_| output::write_raw_error(text.as_bytes()))
    }

    /// Prints the last line.
    pub fn close(&self, text: String) {
        let (printed, wait) = mpsc::channel();
        self.spawn(move |console| {
            // The lock is kept for good, so that no straggler prints after this.
            std::mem::forget(io::stdout().lock());
            Ok(printed.send(console.farewell(&text).is_ok())?)
        });
        let _ = wait.recv_timeout(LAST_LINE_PATIENCE);
    }

    /// What goes before each line of one of a task's streams.
    pub fn prefix(&self, task: &str, stream: LogStream) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(task) as usize;
        let mark = if stream == LogStream::Stdout { '|' } else { '!' };
        self.styled(TASK_STYLES[hash % TASK_STYLES.len()], &format!("{} {mark}", harmless(task)))
            + " "
    }

    fn headed(&self, text: &str) -> String {
        let lines: Vec<_> = text.lines().map(harmless).collect();
        format!("{} {}\n", self.styled(BOLD, "==>"), lines.join("\n    "))
    }

    fn styled(&self, style: u8, text: &str) -> String {
        if self.has_style { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}
