//! The `tentpeg` binary: the command line, and the wiring of an agent.

mod agent;
mod cli;

use std::process::ExitCode;

use clap::Parser;

/// Tentpeg runs services that keep data. It reads Nomad's job files and serves Nomad's API.
#[derive(Parser)]
#[command(name = "tentpeg", bin_name = "tentpeg")]
enum Command {
    /// Run a server, a node, or both
    Agent(Box<agent::Args>),
    /// Work with jobs
    #[command(subcommand)]
    Job(cli::job::Command),
    /// Run a new job or update an existing one (short for "job run")
    Run(cli::job::run::Args),
}

fn main() -> ExitCode {
    match cli::flags::parse::<Command>(std::env::args_os()) {
        Ok(command) => cli::finish(dispatch(command)),
        Err(usage) => cli::finish(usage.print()),
    }
}

fn dispatch(command: Command) -> cli::Outcome {
    match command {
        Command::Agent(args) => agent::run(*args),
        Command::Job(command) => command.run(),
        Command::Run(args) => args.run(),
    }
}
