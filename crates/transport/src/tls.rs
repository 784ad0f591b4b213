//! An agent's certificates, which can be replaced while it runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::rustls::pki_types::{ServerName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig, version};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::CancellationToken;

use crate::certificate::Description;
use crate::role::has_name;
use crate::{Connection, Error, Protocol, Role, pem, provider};

/// Nomad's `tls` block, and whose it is.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub http: bool,
    pub rpc: bool,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub verify_https_client: bool,
    pub only_tls13: bool,
    pub region: String,
    pub is_server: bool,
}

/// Clones share their certificates. The default secures nothing.
#[derive(Debug, Clone, Default)]
pub struct Tls(watch::Sender<Arc<Loaded>>);

#[derive(Debug, Default)]
struct Loaded {
    http: Option<Arc<ServerConfig>>,
    rpc: Option<Mutual>,
    authorities: Option<Arc<RootCertStore>>,
    verifies_https_clients: bool,
    /// Ends the connections that were made under these certificates.
    distrusted: CancellationToken,
    /// Why peers will probably refuse this agent.
    flaw: Option<String>,
    expires_at: Option<i64>,
}

#[derive(Debug)]
struct Mutual {
    accepting: Arc<ServerConfig>,
    dialling: Arc<ClientConfig>,
    server: ServerName<'static>,
    client: ServerName<'static>,
}

impl Tls {
    /// An agent whose certificate has run out still starts, since its tasks need it.
    pub fn load(settings: &Settings) -> Result<Self, Error> {
        Ok(Self(watch::Sender::new(Arc::new(Loaded::new(settings)?))))
    }

    /// Why peers will probably refuse this agent's certificate, as of when it was loaded.
    pub fn flaw(&self) -> Option<String> {
        self.current().flaw.clone()
    }

    /// When the certificate in use runs out, in seconds since 1970.
    pub fn expires_at(&self) -> Option<i64> {
        self.current().expires_at
    }

    /// On an error nothing changes. Connections stay open unless fewer peers are now trusted.
    pub fn reload(&self, settings: &Settings) -> Result<(), Error> {
        let (old, mut new) = (self.current(), Loaded::new(settings)?);
        if (old.http.is_some(), old.rpc.is_some()) != (settings.http, settings.rpc) {
            return Err(Error::Settings("to change tls.http or tls.rpc, restart the agent"));
        }
        if let Some((path, flaw)) = settings.cert_file.as_deref().zip(new.flaw.as_ref()) {
            return Err(Error::file(path, flaw));
        }
        let is_narrower = new.trusts_fewer_than(&old);
        if !is_narrower {
            new.distrusted = old.distrusted.clone();
        }
        self.0.send_replace(Arc::new(new));
        if is_narrower {
            old.distrusted.cancel();
        }
        Ok(())
    }

    pub fn secures(&self, protocol: Protocol) -> bool {
        self.current().accepting(protocol).is_some()
    }

    /// Connects to the RPC port at `HOST:PORT`. With TLS, only a server's certificate will do.
    pub async fn dial(&self, address: &str) -> io::Result<Connection> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let loaded = self.current();
        let Some(rpc) = &loaded.rpc else { return Ok(Connection::plain(socket)) };
        let connector = TlsConnector::from(rpc.dialling.clone());
        let stream = connector.connect(rpc.server.clone(), socket).await?;
        Ok(Connection::secure(stream, loaded.distrusted.clone()))
    }

    pub(crate) async fn accept(
        &self,
        protocol: Protocol,
        socket: TcpStream,
    ) -> io::Result<Connection> {
        let loaded = self.current();
        let Some(config) = loaded.accepting(protocol) else { return Ok(Connection::plain(socket)) };
        let stream = TlsAcceptor::from(config.clone()).accept(socket).await?;
        if let (Protocol::Rpc, Some(Mutual { server, client, .. })) = (protocol, &loaded.rpc) {
            let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            if !shown.is_some_and(|shown| has_name(shown, server) || has_name(shown, client)) {
                let (server, client) = (server.to_str(), client.to_str());
                let reason = format!("its certificate is for neither {server} nor {client}");
                return Err(io::Error::other(reason));
            }
        }
        Ok(Connection::secure(stream, loaded.distrusted.clone()))
    }

    fn current(&self) -> Arc<Loaded> {
        self.0.borrow().clone()
    }
}

impl Loaded {
    fn new(settings: &Settings) -> Result<Self, Error> {
        if !settings.http && !settings.rpc {
            return Ok(Self::default());
        }
        let cert_file = required(&settings.cert_file, "TLS needs tls.cert_file")?;
        let key_file = required(&settings.key_file, "TLS needs tls.key_file")?;
        let own = Arc::new(pem::certified_key(cert_file, key_file)?);
        let expires_at = Description::parse(own.end_entity_cert()?).map(|it| it.expires_at);
        let mut loaded = Self { expires_at, ..Self::default() };
        let mut https_clients = WebPkiClientVerifier::no_client_auth();
        if settings.rpc || settings.verify_https_client {
            let missing = "tls.rpc and tls.verify_https_client need tls.ca_file";
            let ca_file = required(&settings.ca_file, missing)?;
            let roots = Arc::new(pem::authorities(ca_file)?);
            let peers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
            let peers = peers.build().map_err(|error| Error::file(ca_file, error))?;
            if settings.rpc {
                let rpc = Mutual::new(settings, &own, &roots, &peers)?;
                let (leaf, chain) = (own.end_entity_cert()?, &own.cert[1..]);
                let role = if settings.is_server { &rpc.server } else { &rpc.client };
                if !has_name(leaf, role) && !has_name(leaf, &rpc.server) {
                    let reason = format!("this agent needs a certificate for {}", role.to_str());
                    return Err(Error::file(cert_file, reason));
                }
                let refusal = peers.verify_client_cert(leaf, chain, UnixTime::now()).err();
                loaded.flaw = refusal.map(|error| {
                    format!("agents that trust {} would refuse it: {error}", ca_file.display())
                });
                loaded.rpc = Some(rpc);
            }
            if settings.verify_https_client {
                (https_clients, loaded.verifies_https_clients) = (peers, true);
            }
            loaded.authorities = Some(roots);
        }
        if settings.http {
            loaded.http = Some(accepting(settings, &own, https_clients, b"http/1.1")?);
        }
        Ok(loaded)
    }

    fn accepting(&self, protocol: Protocol) -> Option<&Arc<ServerConfig>> {
        match protocol {
            Protocol::Http => self.http.as_ref(),
            Protocol::Rpc => self.rpc.as_ref().map(|rpc| &rpc.accepting),
        }
    }

    fn trusts_fewer_than(&self, old: &Self) -> bool {
        let both = old.authorities.as_ref().zip(self.authorities.as_ref());
        both.is_some_and(|(old, new)| old.roots.iter().any(|root| !new.roots.contains(root)))
            || self.verifies_https_clients && !old.verifies_https_clients
    }
}

type Own = Arc<rustls::sign::CertifiedKey>;

impl Mutual {
    fn new(
        settings: &Settings,
        own: &Own,
        roots: &Arc<RootCertStore>,
        peers: &Arc<dyn ClientCertVerifier>,
    ) -> Result<Self, Error> {
        let mut dialling = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(versions(settings))?
            .with_root_certificates(roots.clone())
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.clone())));
        dialling.alpn_protocols = vec![b"h2".into()];
        Ok(Self {
            accepting: accepting(settings, own, peers.clone(), b"h2")?,
            dialling: Arc::new(dialling),
            server: Role::Server.in_region(&settings.region)?,
            client: Role::Client.in_region(&settings.region)?,
        })
    }
}

fn accepting(
    settings: &Settings,
    own: &Own,
    peers: Arc<dyn ClientCertVerifier>,
    protocol: &[u8],
) -> Result<Arc<ServerConfig>, Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(versions(settings))?
        .with_client_cert_verifier(peers)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(own.clone())));
    config.alpn_protocols = vec![protocol.into()];
    // A resumed session would outlive the certificate that began it.
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

fn versions(settings: &Settings) -> &'static [&'static rustls::SupportedProtocolVersion] {
    static ONLY_TLS13: [&rustls::SupportedProtocolVersion; 1] = [&version::TLS13];
    if settings.only_tls13 { &ONLY_TLS13 } else { rustls::DEFAULT_VERSIONS }
}

fn required<'a>(path: &'a Option<PathBuf>, missing: &'static str) -> Result<&'a Path, Error> {
    path.as_deref().ok_or(Error::Settings(missing))
}
