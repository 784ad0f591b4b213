//! `tentpeg config validate`: judges configuration files as an agent would, and starts nothing.

use std::path::PathBuf;

use transport::Tls;

use super::{Args, Config};
use crate::cli::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Check an agent's configuration, and the certificates that it names
    #[command(after_help = "Exits 0 if it is valid, and 1 if not.\n\n\
        Example:\n  tentpeg config validate /etc/tentpeg.d")]
    Validate {
        /// Files, or directories of .hcl and .json files, which together make one configuration
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

impl ConfigCommand {
    pub fn run(self) -> Outcome {
        let Self::Validate { paths } = self;
        let config = Config::load(Args::reading(paths))?;
        let tls = Tls::load(&config.tls).map_err(|error| config.blame_tls(&error))?;
        let flaw = tls.flaw().map(|flaw| format!("tls.cert_file needs replacing, as {flaw}"));
        for warning in config.ignored.iter().chain(&flaw) {
            output::warn(format!("Warning: {warning}"));
        }
        output::done("Configuration is valid!")
    }
}
