//! Runs a command inside a task. Its keeper is the parent; this only carries the bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use keeper::{Connection, Event, ExecPipes, Phase, Terminal, WindowSize};
use model::call::{Data, Failure, FailureKind, Input, Output};
use model::{AllocId, Exit, TaskName};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, watch};

use super::{Handle, internal, refused};
use crate::polled::polled;

const CHUNK_BYTES: usize = 32 << 10;
/// The most that a pipe can hold without privileges. Past this much after the command's end, what
/// comes is from something that it left behind.
const MAX_BUFFERED_BYTES: usize = 1 << 20;
/// What a terminal's user types to end the input.
const END_OF_INPUT: u8 = 0x04;
/// How long a command waits to learn the size of its window, which a client sends first if at all.
const SIZE_PATIENCE: Duration = Duration::from_millis(100);

impl Handle {
    pub(super) async fn exec(
        &self,
        alloc: AllocId,
        task: TaskName,
        command: &[String],
        tty: bool,
        mut input: mpsc::Receiver<Input>,
        output: &mpsc::Sender<Output>,
    ) -> Result<Exit, Failure> {
        let Some((program, args)) = command.split_first() else {
            return Err(Failure::new(FailureKind::Invalid, "the command is empty"));
        };
        self.observed(alloc).await?;
        let attempt =
            self.planner().read(|core| core.running(alloc, Some(&task))).map_err(refused)?;
        let connect = move |node: &Self| attempt.first().and_then(|it| node.host().connect(it));
        let keeper = self.blocking(connect).await?;
        let keeper = keeper.ok_or_else(|| {
            let cause = "it has just ended, or the run directory was removed since it started";
            let message = format!("cannot reach the keeper of task {task:?}: {cause}");
            Failure::new(FailureKind::Unavailable, message)
        })?;
        let keeper = polled(keeper).map_err(internal)?;
        let (ended, has_ended) = watch::channel(false);
        let await_exit = async {
            let exit = exit_of_command(&keeper).await;
            ended.send_replace(true);
            exit
        };
        let _ = output.send(Output::Opened).await;
        if tty {
            let first = tokio::time::timeout(SIZE_PATIENCE, input.recv()).await.ok().flatten();
            let size = match first {
                Some(Input::Resize { rows, columns }) => WindowSize { rows, columns },
                _ => WindowSize::default(),
            };
            let terminal = exec_in_terminal(&keeper, program, args, size).await;
            let Some(terminal) = terminal.map_err(internal)? else { return await_exit.await };
            let terminal = polled(terminal).map_err(internal)?;
            let screen = pump(&terminal, Terminal::read, Output::Stdout, output, has_ended);
            let run = async { tokio::join!(await_exit, screen).0 };
            alongside(run, feed_terminal(&terminal, first, input)).await
        } else {
            let (pipes, stdio) = ExecPipes::open().map_err(internal)?;
            let [stdin, stdout, stderr] =
                [pipes.stdin, pipes.stdout, pipes.stderr].map(|it| polled(it).map_err(internal));
            let (stdin, stdout, stderr) = (stdin?, stdout?, stderr?);
            keeper.get_ref().exec(program, args, stdio).map_err(internal)?;
            let read = |mut file: &File, buffer: &mut [u8]| file.read(buffer);
            let out = pump(&stdout, read, Output::Stdout, output, has_ended.clone());
            let errors = pump(&stderr, read, Output::Stderr, output, has_ended);
            let run = async { tokio::join!(await_exit, out, errors).0 };
            alongside(run, feed_pipe(stdin, input)).await
        }
    }
}

/// `None` if the command did not start. The keeper's next event says why.
async fn exec_in_terminal(
    keeper: &AsyncFd<Connection>,
    program: &str,
    args: &[String],
    size: WindowSize,
) -> io::Result<Option<Terminal>> {
    match keeper.async_io(Interest::READABLE, Connection::receive).await? {
        Some(Event::State(state)) if state.has_own_terminals => {
            keeper.get_ref().exec_in_own_terminal(program, args, size)?;
            keeper.async_io(Interest::READABLE, Connection::receive_terminal).await
        }
        Some(Event::State(state)) if !matches!(state.phase, Phase::Ended(_)) => {
            let (terminal, stdio) = Terminal::open()?;
            terminal.resize(size.rows, size.columns)?;
            keeper.get_ref().exec(program, args, stdio)?;
            Ok(Some(terminal))
        }
        _ => Ok(None),
    }
}

/// Runs `helper` for as long as `main` runs, or until it ends by itself.
async fn alongside<T>(main: impl Future<Output = T>, helper: impl Future) -> T {
    let mut main = std::pin::pin!(main);
    tokio::select! {
        result = &mut main => result,
        _ = helper => main.await,
    }
}

async fn exit_of_command(keeper: &AsyncFd<Connection>) -> Result<Exit, Failure> {
    let failure = |message: &str| Err(Failure::new(FailureKind::Invalid, message));
    loop {
        return match keeper.async_io(Interest::READABLE, Connection::receive).await {
            Ok(Some(Event::ExecEnded(exit))) => Ok(exit),
            Ok(Some(Event::Refused { reason })) => failure(&reason),
            Ok(Some(Event::Unsupported)) => failure("the task's keeper is too old for this"),
            Ok(Some(Event::State(state))) if !matches!(state.phase, Phase::Ended(_)) => continue,
            Ok(_) => failure("the task ended before the command did"),
            Err(error) => Err(internal(error)),
        };
    }
}

/// Sends on what the command writes, until it has ended and all that it wrote is sent.
async fn pump<T: AsRawFd>(
    source: &AsyncFd<T>,
    read: impl Fn(&T, &mut [u8]) -> io::Result<usize>,
    wrap: fn(Data) -> Output,
    output: &mpsc::Sender<Output>,
    mut has_ended: watch::Receiver<bool>,
) {
    let (mut buffer, mut read_since_end) = (vec![0; CHUNK_BYTES], 0);
    while read_since_end <= MAX_BUFFERED_BYTES {
        let result = if *has_ended.borrow() {
            read(source.get_ref(), &mut buffer).inspect(|size| read_since_end += size)
        } else {
            tokio::select! {
                result = source.async_io(Interest::READABLE, |it| read(it, &mut buffer)) => result,
                _ = has_ended.changed() => continue,
            }
        };
        let Ok(size @ 1..) = result else { return };
        if output.send(wrap(Data(buffer[..size].to_vec()))).await.is_err() {
            return;
        }
    }
}

async fn feed_pipe(stdin: AsyncFd<File>, mut input: mpsc::Receiver<Input>) -> io::Result<()> {
    loop {
        match input.recv().await {
            Some(Input::Stdin(data)) => {
                write_all(&stdin, |mut file, bytes| file.write(bytes), &data.0).await?;
            }
            Some(Input::Resize { .. }) => {}
            Some(Input::CloseStdin) | None => return Ok(()),
        }
    }
}

async fn feed_terminal(
    terminal: &AsyncFd<Terminal>,
    first: Option<Input>,
    mut rest: mpsc::Receiver<Input>,
) -> io::Result<()> {
    if let Some(input) = first {
        apply(terminal, input).await?;
    }
    while let Some(input) = rest.recv().await {
        apply(terminal, input).await?;
    }
    Ok(())
}

async fn apply(terminal: &AsyncFd<Terminal>, input: Input) -> io::Result<()> {
    match input {
        Input::Stdin(data) => write_all(terminal, Terminal::write, &data.0).await,
        Input::CloseStdin => write_all(terminal, Terminal::write, &[END_OF_INPUT]).await,
        Input::Resize { rows, columns } => terminal.get_ref().resize(rows, columns),
    }
}

async fn write_all<T: AsRawFd>(
    sink: &AsyncFd<T>,
    write: impl Fn(&T, &[u8]) -> io::Result<usize>,
    mut bytes: &[u8],
) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[sink.async_io(Interest::WRITABLE, |it| write(it, bytes)).await?..];
    }
    Ok(())
}
