//! The HTTP API, and the programs that drive it: our command line, Nomad's, and python-nomad.

mod cli;
pub mod http_api;
pub mod http_calls;
pub mod nomad_cli;
mod openapi;
mod python_nomad;
