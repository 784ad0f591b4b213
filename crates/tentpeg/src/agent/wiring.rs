//! Starts an agent's parts, joins them to each other, and stops them.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use node::Node;
use server::Server;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use transport::Tls;

use super::config::{Config, ControlPlane};
use super::data_dir::DataDir;
use super::listen::{self, Listeners};
use super::{reload, unattended};

/// What was acknowledged is durable already, so a stop waits only this long for a slow disk.
const STORE_CLOSE_WAIT: Duration = Duration::from_secs(3);

/// A node registers within milliseconds. This allows for a machine that is barely moving.
const NODE_READY_WAIT: Duration = Duration::from_secs(30);
/// Its disk is measured a moment later, if it has one that works.
const FIRST_POOL_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Agent {
    pub reloadable: reload::Parts,
    is_dev: bool,
    http_address: SocketAddr,
    server: Option<Server>,
    node: Option<Node>,
    listening: JoinSet<()>,
    /// The watch of storage profiles.
    watching: JoinSet<()>,
    data_dir: DataDir,
}

impl Agent {
    /// Call it within a runtime. The node comes after all else that can fail, as it alone touches
    /// the host outside `data_dir`.
    pub(super) fn start(config: Config) -> Result<Self> {
        let tls = &Tls::load(&config.tls)?;
        if let Some(flaw) = tls.flaw() {
            tracing::warn!("tls.cert_file needs replacing, as {flaw}");
        }
        let mut data_dir = claim_data_dir(&config)?;
        let http = listen::open(&config.http, tls)?;
        let (local, servers) = match &config.control_plane {
            ControlPlane::Local { rpc, core } => {
                let rpc = listen::open(rpc, tls)?;
                (Some((open_server(&config, core, &data_dir, &rpc)?, rpc)), Vec::new())
            }
            ControlPlane::Remote { servers } => (None, servers.clone()),
        };
        let (server, rpc) = local.unzip();

        // A node dials the server in its own process as it would any other, so there is one path.
        // From it, it learns of the other servers.
        let servers = watch::Sender::new(servers);
        let own = |rpc: &Listeners| watch::channel(vec![rpc.local.to_string()]).1;
        let dialled = rpc.as_ref().map_or_else(|| servers.subscribe(), own);
        let (node, client) = match config.node {
            Some(node) => {
                let (data_dir, http_address) = (data_dir.path().into(), http.advertised.clone());
                let link = rpc::connect_following(dialled, tls.clone());
                let client = link.client.clone();
                let node = Node::start(node::Config { data_dir, http_address, ..node }, link);
                (Some(node.context("cannot start the node")?), Some(client))
            }
            None if server.as_ref().is_some_and(|it| it.handle().standing().is_some()) => {
                let rpc::Link { mut events, client, .. } =
                    rpc::connect_following(dialled, tls.clone());
                tokio::spawn(async move { while events.recv().await.is_some() {} });
                (None, Some(client))
            }
            None => (None, None),
        };
        if let Some((server, client)) = server.as_ref().zip(client.clone()) {
            server.handle().set_link(client);
        }
        data_dir.protect();

        let cluster = server.as_ref().map(|server| web::Cluster::Local(server.handle()));
        let api = web::Agent {
            about: web::About {
                name: config.name,
                region: config.region,
                datacenter: config.datacenter,
                http_address: http.advertised.clone(),
                rpc_address: rpc.as_ref().map(|rpc| rpc.advertised.parse().unwrap_or(rpc.local)),
                servers: servers.subscribe(),
                has_ui: config.has_ui,
            },
            acl: web::Acl::new(config.acl.enabled, config.acl.token_ttl),
            cluster: cluster.or(client.map(web::Cluster::Remote)).context("no server or node")?,
            server_directory: data_dir.server(),
            node: node.as_ref().map(Node::handle),
            metrics: web::Metrics::new(config.telemetry, tls.clone()),
        };
        tracing::info!(
            version = model::VERSION,
            http = http.advertised,
            rpc = rpc.as_ref().map(|rpc| &rpc.advertised),
            node = api.node.as_ref().map(|node| node.id().to_string()),
            data_dir = %data_dir.path().display(),
            "agent started"
        );
        // Before the API is served, so that no set can be applied behind the watch's back.
        let mut watching = JoinSet::new();
        if let Some((server, profiles)) = server.as_ref().zip(config.profiles) {
            watching.spawn(server.handle().watch_profiles(profiles, web::read_profiles));
        }
        Ok(Self {
            watching,
            reloadable: reload::Parts { tls: tls.clone(), servers, node: api.node.clone() },
            is_dev: config.dev,
            http_address: http.local,
            listening: serve(api, http, server.as_ref().zip(rpc)),
            server,
            node,
            data_dir,
        })
    }

    pub(super) fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub(super) fn limitations(&self) -> Vec<String> {
        self.node.iter().flat_map(|node| node.handle().limitations().to_vec()).collect()
    }

    /// Waits until the agent's own server, if it has one, can place work on its node.
    pub(super) async fn node_ready(&self) -> Result<()> {
        let (Some(server), Some(node)) = (&self.server, &self.node) else { return Ok(()) };
        let (mut states, id) = (server.handle().watch(), node.handle().id());
        let ready = states.wait_for(|state| {
            state.node(id).is_some_and(|node| node.status == model::NodeStatus::Ready)
        });
        let ready = timeout(NODE_READY_WAIT, ready).await.ok().and_then(Result::ok);
        ready.map(drop).context("the node did not register with its server")?;
        let has_pools = states.wait_for(|state| state.node_providers(id).next().is_some());
        drop(timeout(FIRST_POOL_WAIT, has_pools).await);
        Ok(())
    }

    /// Returns if a part has stopped by itself, which only a bug or a refused store can make it do.
    pub(super) async fn halted(&mut self) -> anyhow::Error {
        let server_halted = async {
            match &self.server {
                Some(server) => server.halted().await,
                None => std::future::pending().await,
            }
        };
        let node_halted = async {
            match &mut self.node {
                Some(node) => node.halted().await,
                None => std::future::pending().await,
            }
        };
        let part = tokio::select! {
            () = server_halted => "server",
            () = node_halted => "node",
            _ = self.listening.join_next() => "listener",
            Some(Err(_)) = self.watching.join_next() => "watch of storage profiles",
        };
        match self.server.as_ref().and_then(Server::failure) {
            Some(failure) => anyhow!("{failure}"),
            None => anyhow!("the agent's {part} stopped on an internal error"),
        }
    }

    /// Leaves tasks running for the next agent, except in dev mode, which leaves nothing.
    pub(super) async fn stop(mut self) -> Result<()> {
        // The API stays up meanwhile, so that the tasks' last words can be read.
        let mut released = Ok(());
        match self.node.take() {
            Some(node) if self.is_dev => {
                tracing::info!("stopping every task");
                released = node.release_all().await;
            }
            Some(node) => {
                tracing::info!("stopping; tasks keep running");
                node.shutdown().await;
            }
            None => tracing::info!("stopping"),
        }
        self.close(released).await
    }

    /// Stops the node's tasks until the next agent, and then the rest.
    pub(super) async fn suspend(mut self) -> Result<()> {
        let released = match self.node.take() {
            Some(node) => node.suspend_all().await,
            None => Ok(()),
        };
        self.close(released).await
    }

    async fn close(mut self, released: Result<(), node::Leftovers>) -> Result<()> {
        self.listening.shutdown().await;
        self.watching.shutdown().await;
        if let Some(server) = self.server {
            let _ = timeout(STORE_CLOSE_WAIT, server.shutdown()).await;
        }
        released.with_context(|| format!("keeping {}", self.data_dir.path().display()))?;
        self.data_dir.discard()
    }
}

/// Fails if another agent has it, or if starting in it would run some tasks twice.
fn claim_data_dir(config: &Config) -> Result<DataDir> {
    let own_dir = config.data_dir.as_ref().and_then(|path| path.canonicalize().ok());
    // Before the claim, which would make this agent seem to look after its predecessor's.
    let left = node::Unattended::find(config.node.as_ref().and(own_dir.as_deref()));
    let data_dir = DataDir::claim(config.data_dir.as_deref())?;
    unattended::check(&left, config.node.as_ref().map(|_| data_dir.path()))?;
    Ok(data_dir)
}

fn open_server(
    config: &Config,
    core: &server::CoreConfig,
    data_dir: &DataDir,
    rpc: &Listeners,
) -> Result<Server> {
    let (directory, key_file) = (data_dir.server(), config.key_file.clone());
    let settings = server::Config { directory, key_file, core: core.clone() };
    let Some(etcd) = config.etcd.clone() else { return Ok(Server::open(settings)?) };
    let me = server::Member {
        name: config.name.clone(),
        region: config.region.clone(),
        datacenter: config.datacenter.clone(),
        address: rpc.advertised.clone(),
        version: model::VERSION.to_owned(),
    };
    Ok(Server::join(settings, etcd, me)?)
}

fn serve(api: web::Agent, http: Listeners, rpc: Option<(&Server, Listeners)>) -> JoinSet<()> {
    let (node, has_ui, router) = (api.node.clone(), api.about.has_ui, web::router(api));
    let mut listening = JoinSet::new();
    if let Some(node) = node {
        listening.spawn(web::serve_tasks(node, router.clone()));
    }
    if let Some((server, rpc)) = rpc {
        for socket in rpc.sockets {
            listening.spawn(rpc::serve(socket, server.handle(), router.clone()));
        }
    }
    let router = if has_ui { web::with_ui(router) } else { router };
    for socket in http.sockets {
        listening.spawn(web::serve(socket, router.clone()));
    }
    listening
}
