//! `tentpeg var lock`.

use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitCode, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use api::client::{self, Client, routes};
use api::{Variable, VariableLock, duration};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{conflict, put};
use crate::cli::flags::Switch;
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};
use crate::signals;

/// Between tries for a lock that another holds, or after an error.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg var lock -ttl=15s locks/backup './backup.sh --all'")]
pub struct Args {
    /// A path, a specification as @FILE, or both; then the program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
    /// How long the lock lasts unless it is renewed
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = span)]
    ttl: Duration,
    /// How long nobody can take the lock after it has lapsed
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = span)]
    delay: Duration,
    /// How many errors in a row to ride out
    #[arg(long, value_name = "COUNT", default_value = "5")]
    max_retry: u32,
    /// Fail if another holds the lock, and do not wait
    #[arg(long)]
    early_return: bool,
    /// Run the program by $SHELL -c
    #[arg(long, switch(), default_value = "true")]
    shell: bool,
    /// Say on standard error when the lock is taken and released
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

fn span(text: &str) -> Result<Duration, String> {
    duration::parse_unsigned(text).ok_or_else(|| format!("expected {}", duration::EXPECTED))
}

enum Event {
    /// The server counts the TTL from no earlier than this.
    Renewed(Instant),
    Lost(client::Error),
    Signalled(Signal),
    Ended(std::io::Result<ExitStatus>),
}

#[derive(Clone)]
struct Holder {
    client: Client,
    variable: Variable,
    max_retry: u32,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (mut variable, words) = put::describe(&self.arguments, None)?;
        let mut command = self.command(words)?;
        let [ttl, delay] = [self.ttl, self.delay].map(|it| duration::format(it).into());
        variable.lock = Some(VariableLock { id: String::new(), ttl, delay });
        let client = put::client_for(&self.connection, &variable)?;
        let mut holder = Holder { client, variable, max_retry: self.max_retry };
        let taken_at = holder.acquire(self.early_return)?;
        self.tell("The lock is held");
        let status = self.supervise(&mut command, &holder, taken_at);
        match holder.ask("lock-release") {
            Ok(_) => self.tell("The lock is released"),
            Err(error) => output::warn(format!("The lock is left to lapse: {error}")),
        }
        let status = status?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }

    fn command(&self, words: &[String]) -> Result<process::Command> {
        let (program, arguments) = words.split_first().context("name a program to run")?;
        let shell = std::env::var_os("SHELL").unwrap_or("/bin/sh".into());
        let mut command = process::Command::new(if self.shell { shell } else { program.into() });
        match self.shell {
            true => command.args(["-c", &words.join(" ")]),
            false => command.args(arguments),
        };
        Ok(command)
    }

    /// Returns once the program has ended. If the lock is lost, the program is asked to end, and is
    /// killed well before the lock's delay lets another take it.
    fn supervise(
        &self,
        command: &mut process::Command,
        holder: &Holder,
        taken_at: Instant,
    ) -> Result<ExitStatus> {
        let (sender, events) = mpsc::channel();
        let signalled = sender.clone();
        signals::forward(&signals::ENDING, move |kind| {
            let signal = Signal::from_named_raw(kind.as_raw_value()).unwrap_or(Signal::TERM);
            let _ = signalled.send(Event::Signalled(signal));
        })?;
        let mut child = command.spawn().context("cannot start the program")?;
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        let signal = |signal| _ = pidfd_send_signal(&process, signal);
        let (ended, renewer, pause) = (sender.clone(), holder.clone(), self.ttl / 3);
        thread::spawn(move || ended.send(Event::Ended(child.wait())));
        thread::spawn(move || renewer.keep_renewing(pause, &sender));

        let mut lapses_at = taken_at + self.ttl;
        let cause = loop {
            match events.recv_timeout(lapses_at.saturating_duration_since(Instant::now())) {
                Ok(Event::Renewed(at)) => lapses_at = at + self.ttl,
                Ok(Event::Signalled(passed_on)) => signal(passed_on),
                Ok(Event::Ended(status)) => return Ok(status?),
                Ok(Event::Lost(error)) => break error.to_string(),
                Err(_) => break "no renewal was answered in time".to_owned(),
            }
        };
        signal(Signal::TERM);
        if !ends_by(&events, Instant::now() + self.delay / 2) {
            signal(Signal::KILL);
            let _ = events.iter().find(|event| matches!(event, Event::Ended(_)));
        }
        bail!("the lock was lost, so the program was stopped: {cause}")
    }

    fn tell(&self, news: &str) {
        if self.verbose {
            output::warn(news);
        }
    }
}

fn ends_by(events: &Receiver<Event>, deadline: Instant) -> bool {
    let next = || events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
    std::iter::from_fn(next).any(|event| matches!(event, Event::Ended(_)))
}

impl Holder {
    /// Returns when it asked for the lock that it got.
    fn acquire(&mut self, early_return: bool) -> Result<Instant> {
        loop {
            let asked_at = Instant::now();
            match self.ask("lock-acquire") {
                Ok(held) => {
                    self.variable = Variable { items: Default::default(), ..held };
                    return Ok(asked_at);
                }
                Err(error) if conflict(&error).is_none() => return Err(error.into()),
                Err(_) if early_return => bail!("another holds the lock"),
                Err(_) => thread::sleep(RETRY_PAUSE),
            }
        }
    }

    fn keep_renewing(&self, pause: Duration, events: &Sender<Event>) {
        loop {
            thread::sleep(pause);
            let asked_at = Instant::now();
            let event =
                self.ask("lock-renew").map_or_else(Event::Lost, |_| Event::Renewed(asked_at));
            let is_lost = matches!(event, Event::Lost(_));
            if events.send(event).is_err() || is_lost {
                return;
            }
        }
    }

    fn ask(&self, operation: &'static str) -> Result<Variable, client::Error> {
        let route = routes::variable(&self.variable.path).with(operation, true);
        for _ in 0..self.max_retry {
            match self.client.put(&route, &self.variable) {
                Err(error) if error.is_away() => thread::sleep(RETRY_PAUSE),
                answered => return answered,
            }
        }
        self.client.put(&route, &self.variable)
    }
}
