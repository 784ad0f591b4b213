//! The `tentpeg` binary: the command line, and the wiring of an agent.

mod agent;
mod cli;
mod csi_plugin;
mod dev;
mod logging;
mod signals;

use std::process::ExitCode;

use clap::Parser;

/// Tentpeg runs services that keep data. It reads Nomad's job files and serves Nomad's API.
#[derive(Parser)]
#[command(name = "tentpeg", bin_name = "tentpeg")]
enum Command {
    /// Start a throwaway cluster, run jobs on it and show their output
    Dev(dev::Args),
    /// Run a server, a node, or both
    Agent(Box<agent::Args>),
    /// Check that this host is fit for an agent, and say how to mend it
    Doctor(agent::DoctorArgs),
    /// Work with an agent's configuration
    #[command(subcommand)]
    Config(agent::ConfigCommand),
    /// Run the built-in volume plugin alone. An agent starts its own
    CsiPlugin(csi_plugin::Args),
    /// Work with jobs
    #[command(subcommand)]
    Job(cli::job::Command),
    /// Work with allocations: the placed copies of a job's groups
    #[command(subcommand)]
    Alloc(cli::alloc::Command),
    /// Work with nodes and node pools
    #[command(subcommand)]
    Node(cli::node::Command),
    /// Look at the service catalog
    #[command(subcommand)]
    Service(cli::service::Command),
    /// Work with volumes and their snapshots
    #[command(subcommand)]
    Volume(cli::volume::Command),
    /// Look at storage plugins
    #[command(subcommand)]
    Plugin(cli::plugin::Command),
    /// Manage storage profiles and pools, and look at operations
    #[command(subcommand)]
    Storage(cli::storage::Command),
    /// Follow and steer the roll-out of a version of a job
    #[command(subcommand)]
    Deployment(cli::deployment::Command),
    /// Look at evaluations: the scheduler's decisions
    #[command(subcommand)]
    Eval(cli::eval::Command),
    /// Look at scaling policies
    #[command(subcommand)]
    Scaling(cli::scaling::Command),
    /// Work with namespaces
    #[command(subcommand)]
    Namespace(cli::namespace::Command),
    /// Work with variables: small secrets and settings for tasks
    #[command(subcommand)]
    Var(cli::var::Command),
    /// Manage access control: policies, roles and tokens
    #[command(subcommand)]
    Acl(cli::acl::Command),
    /// Back the cluster up, and restore it
    #[command(subcommand)]
    Operator(cli::operator::Command),
    /// Look at servers
    #[command(subcommand)]
    Server(cli::cluster::ServerCommand),
    /// Make and look at certificates
    #[command(subcommand)]
    Tls(cli::tls::Command),
    /// Maintain the cluster
    #[command(subcommand)]
    System(cli::cluster::SystemCommand),
    /// Show the job, allocation, evaluation, node, volume, plugin or namespace that an ID names
    Status(cli::status::Args),
    /// Say why an allocation, a job, a volume or a node's work waits, or has ended
    Why(cli::why::Args),
    /// Print a script that makes a shell complete commands and flags
    Completion(cli::completion::Args),
    /// Write a manual page for each command
    Man(cli::man::Args),
    /// Print Tentpeg's version
    #[command(aliases = ["-v", "-version", "--version"])]
    Version(cli::options::Style),
    /// Short for "job init"
    Init(cli::job::init::Args),
    /// Short for "job validate"
    Validate(cli::job::validate::Args),
    /// Short for "job plan"
    Plan(cli::job::plan::Args),
    /// Short for "job run"
    Run(cli::job::run::Args),
    /// Short for "job inspect"
    Inspect(cli::job::inspect::Args),
    /// Short for "job stop"
    Stop(cli::job::stop::Args),
    /// Short for "alloc logs"
    Logs(cli::alloc::logs::Args),
    /// Short for "alloc fs"
    Fs(cli::alloc::fs::Args),
    /// Short for "alloc exec"
    Exec(cli::alloc::exec::Args),
}

/// The commands that a starting agent runs. They need not wait for all the others to be declared,
/// which takes milliseconds.
#[derive(Parser)]
enum Daemon {
    Agent(Box<agent::Args>),
    CsiPlugin(csi_plugin::Args),
}

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(first) if first == node::SPAWNER_ARG => node::run_spawner(),
        Some(first) if first == node::FETCHER_ARG => node::run_fetcher(),
        Some(first) if first == localdisk::GUARD_ARG => localdisk::run_guard(),
        _ => {}
    }
    let command = match cli::flags::parse(std::env::args_os()) {
        Ok(Daemon::Agent(args)) => Ok(Command::Agent(args)),
        Ok(Daemon::CsiPlugin(args)) => Ok(Command::CsiPlugin(args)),
        Err(_) => cli::flags::parse(std::env::args_os()),
    };
    match command {
        Ok(command) => cli::finish(dispatch(command)),
        Err(usage) => cli::finish(usage.print()),
    }
}

fn dispatch(command: Command) -> cli::Outcome {
    match command {
        Command::Dev(args) => dev::run(args),
        Command::Agent(args) => agent::run(*args),
        Command::Doctor(args) => args.run(),
        Command::Config(command) => command.run(),
        Command::CsiPlugin(args) => csi_plugin::run(args),
        Command::Job(command) => command.run(),
        Command::Alloc(command) => command.run(),
        Command::Node(command) => command.run(),
        Command::Service(command) => command.run(),
        Command::Volume(command) => command.run(),
        Command::Plugin(command) => command.run(),
        Command::Storage(command) => command.run(),
        Command::Deployment(command) => command.run(),
        Command::Eval(command) => command.run(),
        Command::Scaling(command) => command.run(),
        Command::Namespace(command) => command.run(),
        Command::Var(command) => command.run(),
        Command::Acl(command) => command.run(),
        Command::Operator(command) => command.run(),
        Command::Server(command) => command.run(),
        Command::Tls(command) => command.run(),
        Command::System(command) => command.run(),
        Command::Completion(args) => args.run(cli::flags::declare::<Command>()),
        Command::Man(args) => args.run(cli::flags::declare::<Command>()),
        Command::Version(style) => cli::cluster::version(&style),
        Command::Status(args) => args.run(),
        Command::Why(args) => args.run(),
        Command::Init(args) => args.run(),
        Command::Validate(args) => args.run(),
        Command::Plan(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Stop(args) => args.run(),
        Command::Logs(args) => args.run(),
        Command::Fs(args) => args.run(),
        Command::Exec(args) => args.run(),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::Command::command().debug_assert();
    }
}
