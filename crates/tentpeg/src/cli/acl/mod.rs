//! `tentpeg acl`.

mod policy;
mod role;
mod token;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use api::AclBootstrapRequest;
use api::client::routes;
use serde::Serialize;

use super::options::{Connection, Style};
use super::{Outcome, input, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the first management token
    Bootstrap {
        /// A file that holds the token's secret, a UUID, or "-" for standard input [default: a new one]
        secret_file: Option<PathBuf>,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Work with policies: rules that say what is allowed
    #[command(subcommand)]
    Policy(policy::Command),
    /// Work with roles: named sets of policies
    #[command(subcommand)]
    Role(role::Command),
    /// Work with tokens
    #[command(subcommand)]
    Token(token::Command),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Bootstrap { secret_file, style, connection } => {
                let secret = secret_file.map(read_secret).transpose()?.unwrap_or_default();
                let request = AclBootstrapRequest { secret };
                let made = connection.client()?.put(&routes::acl_bootstrap(), &request)?;
                print(&style, &made, token::page)
            }
            Self::Policy(command) => command.run(),
            Self::Role(command) => command.run(),
            Self::Token(command) => command.run(),
        }
    }
}

fn read_secret(path: PathBuf) -> Result<String> {
    let source = input::read(&path)?;
    let secret = source.text()?.trim().to_owned();
    // The server would make one up, and the one bootstrap would be spent.
    ensure!(!secret.is_empty(), "{} is empty", source.name);
    Ok(secret)
}

/// Prints what a write answered.
fn print<T: Serialize, S: AsRef<str>>(style: &Style, value: &T, text: fn(&T) -> S) -> Outcome {
    if style.is_for_programs() { style.print(value) } else { output::done(text(value)) }
}
