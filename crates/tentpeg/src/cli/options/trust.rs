//! The flags with which a command reaches an agent over TLS.

use std::path::PathBuf;

use super::{GENERAL, given};
use crate::cli::flags::{self, Switch};

#[derive(clap::Args)]
pub struct Trust {
    /// The authorities to trust for an https address, in PEM [default: the system's]
    #[arg(long, env = "NOMAD_CACERT", value_name = "FILE")]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    ca_cert: Option<String>,
    /// A directory of such files
    #[arg(long, env = "NOMAD_CAPATH", value_name = "DIRECTORY")]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    ca_path: Option<String>,
    /// A certificate to show to an agent that asks for one
    #[arg(long, env = "NOMAD_CLIENT_CERT", value_name = "FILE")]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    client_cert: Option<String>,
    /// That certificate's key
    #[arg(long, env = "NOMAD_CLIENT_KEY", value_name = "FILE")]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    client_key: Option<String>,
    /// The name that the agent's certificate must have [default: the address's host]
    #[arg(long, env = "NOMAD_TLS_SERVER_NAME", value_name = "NAME")]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    tls_server_name: Option<String>,
    /// Accept any certificate, and so any impostor
    #[arg(long, env = "NOMAD_SKIP_VERIFY", switch(), value_parser = boolean_or_empty)]
    #[arg(hide_env_values = true, help_heading = GENERAL)]
    tls_skip_verify: Option<bool>,
}

impl Trust {
    pub fn settings(&self) -> transport::client::Settings {
        let path = |value| given(value).map(PathBuf::from);
        transport::client::Settings {
            ca_cert: path(&self.ca_cert),
            ca_path: path(&self.ca_path),
            client_cert: path(&self.client_cert),
            client_key: path(&self.client_key),
            server_name: given(&self.tls_server_name),
            skip_verify: self.tls_skip_verify.unwrap_or(false),
        }
    }
}

fn boolean_or_empty(text: &str) -> Result<bool, &'static str> {
    if text.is_empty() { Ok(false) } else { flags::boolean(text) }
}
