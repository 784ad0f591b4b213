//! The HTTP API, and the programs that drive it: our command line, Nomad's, and python-nomad.

mod cli;
mod http_api;
mod http_calls;
mod input_limits;
mod nomad_cli;
mod openapi;
mod python_nomad;
