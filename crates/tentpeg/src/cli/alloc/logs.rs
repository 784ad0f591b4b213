//! `tentpeg alloc logs`.

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use api::client::routes;
use model::call::LogStream;

use super::tail::Tail;
use super::target::{self, Target, TaskName};
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};

const HELP: &str = "\
Prints the task's standard output. With -f and neither -stdout nor -stderr, follows both from their
last lines, each on our stream of the same name.

Examples:
  tentpeg alloc logs 641d5492
  tentpeg alloc logs -stderr -tail -n 20 641d5492 server
  tentpeg alloc logs -f -job web";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    name: TaskName,
    /// Print the task's standard output
    #[arg(long)]
    stdout: bool,
    /// Print the task's standard error
    #[arg(long)]
    stderr: bool,
    #[command(flatten)]
    extent: Tail,
    // Nomad takes it. There is nothing more to show.
    #[arg(long = "verbose", hide = true)]
    _verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (allocation, client) = self.target.find(&self.connection, self.name.get())?;
        let task = target::task(&allocation, self.name.get())?;
        let mut extent = self.extent;
        let follows_both = extent.follow && !self.stdout && !self.stderr;
        extent.tail |= follows_both;

        let (sender, results) = mpsc::channel();
        let print = |stream, write: fn(&[u8]) -> Result<()>| {
            let (client, sender) = (client.clone(), sender.clone());
            let route = routes::logs(&allocation.id, task, stream);
            thread::spawn(move || sender.send(extent.print(&client, &route, write)));
        };
        if follows_both || (self.stdout && self.stderr) {
            print(LogStream::Stdout, output::write_raw);
            print(LogStream::Stderr, output::write_raw_error);
        } else {
            print(
                if self.stderr { LogStream::Stderr } else { LogStream::Stdout },
                output::write_raw,
            );
        }
        drop(sender);
        // The first error ends the command, however quiet the other stream is.
        results.into_iter().collect::<Result<()>>()?;
        Ok(ExitCode::SUCCESS)
    }
}
