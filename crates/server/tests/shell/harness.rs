//! A server with a listener, and a node that says only what a test tells it to.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use model::protocol::{Assignment, FromNode, NodeMessage, ServerMessage};
use model::{Capacity, ClusterId, DriverInfo, NodeId, NodeInfo, SessionId};
use rpc::{Link, LinkEvent};
use server::{Command, Config, CoreConfig, Server};
use tokio::net::TcpListener;

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(testkit::PATIENCE, future).await.unwrap()
}

pub const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n";

pub fn config(directory: &Path) -> Config {
    Config { directory: directory.join("server"), key_file: None, core: CoreConfig::default() }
}

pub fn put_namespace(name: &str) -> Command {
    Command::PutNamespace { name: name.into(), description: String::new(), meta: [].into() }
}

pub async fn listen(server: &Server) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    let api = tower::service_fn(async |_| Ok::<_, Infallible>(http::Response::new(String::new())));
    tokio::spawn(rpc::serve(listener, server.handle(), api));
    address
}

pub const NODE: NodeId = NodeId::from_u128(1);

pub struct ScriptedNode {
    pub link: Link,
    session: SessionId,
}

impl ScriptedNode {
    pub async fn connect(server: SocketAddr) -> Self {
        let link = rpc::connect(vec![server.to_string()]);
        let mut node = Self { link, session: SessionId::MIN };
        assert!(matches!(node.event().await, LinkEvent::Connected));
        node
    }

    pub async fn event(&mut self) -> LinkEvent {
        soon(self.link.events.recv()).await.unwrap()
    }

    /// The next message for the current session.
    pub async fn message(&mut self) -> ServerMessage {
        loop {
            match self.event().await {
                LinkEvent::Message(to_node) if to_node.session == self.session => {
                    return to_node.message;
                }
                LinkEvent::Message(_) => {}
                other => panic!("expected a message, not {other:?}"),
            }
        }
    }

    pub fn send(&self, message: NodeMessage) {
        self.link.sender.send(FromNode { node: NODE, session: self.session, message });
    }

    pub async fn exchange(&mut self, message: NodeMessage) -> ServerMessage {
        self.send(message);
        self.message().await
    }

    pub async fn try_to_register(&mut self, cluster: Option<ClusterId>) -> ServerMessage {
        self.session = uuid::Uuid::new_v4().into();
        self.exchange(NodeMessage::Register { info: Arc::new(info()), cluster }).await
    }

    pub async fn register(&mut self) -> Assignment {
        match self.try_to_register(None).await {
            ServerMessage::Assignment(assignment) => assignment,
            other => panic!("expected an assignment, not {other:?}"),
        }
    }
}

fn info() -> NodeInfo {
    NodeInfo {
        id: NODE,
        name: "scripted".into(),
        datacenter: "dc1".into(),
        class: String::new(),
        pool: Default::default(),
        http_address: "127.0.0.1:4646".into(),
        serves_https: false,
        secret: None,
        attributes: [].into(),
        meta: [].into(),
        drivers: [("raw_exec".into(), DriverInfo { usable: true, description: String::new() })]
            .into(),
        capacity: Capacity {
            cpu_mhz: 1 << 30,
            cores: [].into(),
            core_mhz: 1000,
            memory_mb: 1 << 30,
            disk_mb: 1 << 30,
            address: Ipv4Addr::LOCALHOST.into(),
            interface: "lo".into(),
            dynamic_ports: 20_000..=32_000,
        },
        reserved: Default::default(),
        host_volumes: Default::default(),
        networks: Default::default(),
    }
}
