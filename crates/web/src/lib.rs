//! Nomad's HTTP API.
//!
//! A request comes in by `listen`, and `dispatch` takes it the whole way: it passes the `guard`, is
//! looked up in the table of `routes`, has its `access` judged, and goes to one of the `handlers`.
//! What concerns the cluster is answered by the leader, which `venue` finds. What concerns a host is
//! answered by its node, which `relay` finds.
//!
//! Handlers share `request`, `query`, `blocking`, `listing`, `paging` and `workers`. `metrics`,
//! `openapi` and `ui` each serve one thing.

mod access;
mod blocking;
mod cluster;
mod dispatch;
mod error;

mod guard;
mod handlers;
mod listen;
mod listing;
mod metrics;
mod openapi;
mod paging;
mod query;
mod relay;
mod request;
mod routes;
mod ui;
mod venue;
mod workers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;

pub use crate::access::Acl;
pub use crate::cluster::Cluster;
pub use crate::handlers::storage::profiles::read_profiles;
pub use crate::listen::{serve, serve_tasks};
pub use crate::metrics::{Metrics, Telemetry};
pub use crate::openapi::document as openapi;
pub use crate::routes::all as routes;
pub use crate::ui::with_ui;

/// All that the API of one agent stands on.
pub struct Agent {
    pub about: About,
    pub acl: Acl,
    pub cluster: Cluster,
    /// Where this agent's server, if it has one, keeps its files.
    pub server_directory: PathBuf,
    pub node: Option<node::Handle>,
    pub metrics: Metrics,
}

/// What an agent says of itself.
#[derive(Debug, Clone)]
pub struct About {
    pub name: String,
    pub region: String,
    pub datacenter: String,
    /// The advertised `HOST:PORT` of this API. Its host, like `name`, may be a request's `Host`.
    pub http_address: String,
    /// Where nodes reach this agent's server, if it has one.
    pub rpc_address: Option<SocketAddr>,
    /// The servers that this agent's node was told of, unless it has its own.
    pub servers: tokio::sync::watch::Receiver<Vec<String>>,
    /// Whether it serves the web UI.
    pub has_ui: bool,
}

/// A server's router also answers what other agents forward: give it to `rpc::serve` too.
pub fn router(agent: Agent) -> Router {
    Router::new().fallback(dispatch::dispatch).with_state(Arc::new(agent))
}
