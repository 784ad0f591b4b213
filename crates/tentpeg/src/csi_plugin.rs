//! `tentpeg csi-plugin`: the built-in volume plugin, as a process of its own.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{io, thread};

use anyhow::Context;
use localdisk::{Config, DiskConfig};
use tracing::level_filters::LevelFilter;

use crate::cli::Outcome;
use crate::logging;

#[derive(clap::Args)]
pub struct Args {
    /// The socket to serve on
    #[arg(long, env = "CSI_ENDPOINT", value_name = "unix://PATH", value_parser = socket)]
    endpoint: PathBuf,
    /// What this node is called [default: the host name]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node_id: Option<String>,
    /// A directory for volumes, as NAME=DIR[,capacity=BYTES][,shared]. May be repeated
    #[arg(long = "disk", value_name = "NAME=DIR", required = true)]
    disks: Vec<DiskConfig>,
    /// Log one JSON object for each line
    #[arg(long)]
    log_json: bool,
    /// Exit when standard input reaches its end
    #[arg(long)]
    exit_with_stdin: bool,
}

pub fn run(args: Args) -> Outcome {
    logging::start(LevelFilter::INFO, args.log_json);
    // Whatever was leaked to the agent must not be kept open by a plugin that cannot die.
    linux::process::close_inherited_descriptors()?;
    if args.exit_with_stdin {
        let watch = || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            logging::flush();
            std::process::exit(0)
        };
        thread::Builder::new().spawn(watch).context("cannot watch standard input")?;
    }
    localdisk::serve(Config {
        socket: args.endpoint,
        node_id: args.node_id.unwrap_or_else(linux::host_name),
        disks: args.disks,
        freeze_limit: Config::DEFAULT_FREEZE_LIMIT,
    })?;
    Ok(ExitCode::SUCCESS)
}

fn socket(endpoint: &str) -> Result<PathBuf, &'static str> {
    let path = endpoint.strip_prefix("unix://").or_else(|| endpoint.strip_prefix("unix:"));
    let path = path.or(Some(endpoint).filter(|it| it.starts_with('/')));
    path.filter(|path| !path.is_empty()).map(PathBuf::from).ok_or("expected unix://PATH")
}
