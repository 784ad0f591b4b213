//! `tentpeg alloc exec`.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use api::client::{ExecEvent, ExecReceiver, ExecSender};
use model::call::{Data, Input};
use tokio::signal::unix::SignalKind;

use super::target::{self, Target};
use super::terminal::{self, Escape, RawMode};
use crate::cli::flags::Switch;
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};
use crate::signals;

/// As often as Nomad's own clients send one.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// With `QUEUED_INPUTS`, bounds what is read ahead of a slow command to half a MiB.
const READ_BYTES: usize = 32 << 10;
const QUEUED_INPUTS: usize = 16;

const HELP: &str = "\
Flags go before the allocation: all that follows it is the command. Exits with the command's code.

Examples:
  tentpeg alloc exec 641d5492 /bin/sh
  tentpeg alloc exec -task server -job web ls -la local
  tentpeg alloc exec 641d5492 /bin/sh -c 'cat > local/dump' < dump";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// The task, if the allocation has several
    #[arg(long)]
    task: Option<String>,
    /// Pass standard input to the command
    #[arg(long = "i", default_value = "true", switch())]
    stdin: bool,
    /// Give the command a terminal [default: if standard input and output are one]
    #[arg(long = "t", switch())]
    tty: Option<bool>,
    /// In a terminal, this key and then "." at the start of a line disconnects; or "none"
    #[arg(long = "e", value_name = "KEY", default_value = "~")]
    escape: String,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let command = self.command.strip_prefix(&["--".to_owned()]).unwrap_or(&self.command);
        ensure!(
            command.first().is_some_and(|program| !program.starts_with('-')),
            "expected a command after the allocation; flags go before it"
        );
        let tty = self
            .tty
            .unwrap_or(self.stdin && io::stdin().is_terminal() && io::stdout().is_terminal());
        ensure!(self.stdin || !tty, "a terminal needs input: -t cannot go with -i=false");
        ensure!(!tty || io::stdin().is_terminal(), "-t needs a terminal as standard input");
        let escape = match self.escape.as_bytes() {
            b"none" => None,
            &[key] => tty.then(|| Escape::new(key)),
            _ => bail!("-e takes one character, or \"none\""),
        };
        let (allocation, client) = self.target.find(&self.connection, self.task.as_deref())?;
        let task = target::task(&allocation, self.task.as_deref())?;
        let (sender, receiver) = client.exec(&allocation.id, task, command, tty)?;

        let (inputs, queued_inputs) = mpsc::sync_channel(QUEUED_INPUTS);
        let (end, ends) = mpsc::channel();
        let _raw_mode = tty.then(|| take_terminal(inputs.clone(), end.clone())).transpose()?;
        thread::spawn(move || send_input(sender, &queued_inputs));
        if self.stdin {
            let (inputs, end) = (inputs.clone(), end.clone());
            thread::spawn(move || read_stdin(&inputs, escape, &end));
        } else {
            inputs.send(Input::CloseStdin)?;
        }
        thread::spawn(move || end.send(print_output(receiver)));
        ends.recv()?
    }
}

/// A signal must end the command by way of `end`, so that the terminal is put back as it was.
fn take_terminal(inputs: SyncSender<Input>, end: mpsc::Sender<Outcome>) -> Result<RawMode> {
    signals::forward(&signals::ENDING, move |signal| {
        let _ = end.send(Ok(exit_code(128 + signal.as_raw_value())));
    })?;
    let resize = move |_| {
        if let Some(size) = terminal::size() {
            let _ = inputs.send(size);
        }
    };
    signals::forward(&[SignalKind::window_change()], resize.clone())?;
    resize(SignalKind::window_change());
    RawMode::enter()
}

fn read_stdin(inputs: &SyncSender<Input>, mut escape: Option<Escape>, end: &mpsc::Sender<Outcome>) {
    let mut buffer = vec![0; READ_BYTES];
    let outcome = loop {
        let typed = match io::stdin().read(&mut buffer) {
            Ok(0) => return drop(inputs.send(Input::CloseStdin)),
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // The command must not take a part of its input for the whole.
            Err(error) => {
                break Err(anyhow::Error::new(error).context("cannot read standard input"));
            }
        };
        let passed =
            escape.as_mut().map_or_else(|| Some(typed.to_vec()), |escape| escape.filter(typed));
        let Some(passed) = passed else { break Ok(ExitCode::SUCCESS) };
        if inputs.send(Input::Stdin(Data(passed))).is_err() {
            return;
        }
    };
    let _ = end.send(outcome);
}

/// A broken connection just ends this: the other direction says why, or has the exit code.
fn send_input(mut sender: ExecSender, inputs: &Receiver<Input>) {
    loop {
        let sent = match inputs.recv_timeout(HEARTBEAT) {
            Ok(input) => sender.send(input),
            Err(RecvTimeoutError::Timeout) => sender.heartbeat(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if sent.is_err() {
            return;
        }
    }
}

fn print_output(mut receiver: ExecReceiver) -> Outcome {
    loop {
        match receiver.receive()? {
            ExecEvent::Stdout(bytes) => output::write_raw(&bytes)?,
            ExecEvent::Stderr(bytes) => output::write_raw_error(&bytes)?,
            ExecEvent::Exited { code } => return Ok(exit_code(code)),
        }
    }
}

fn exit_code(code: i32) -> ExitCode {
    u8::try_from(code).unwrap_or(u8::MAX).into()
}
