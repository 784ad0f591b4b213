//! A new connection for each run, straight to the service: no pool, and no proxy.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use model::CheckTls;
use reconcile::Aim;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, Semaphore};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_util::either::Either;
use transport::client::{Connector, Settings};

use super::Error;

/// A look-up takes a thread, and keeps it past its check's timeout. With a name server that hangs,
/// checks would otherwise come to hold all the threads that the node's steps run on.
static LOOKUPS: Semaphore = Semaphore::const_new(32);

type Stream = TokioIo<Either<TcpStream, TlsStream<TcpStream>>>;

/// `HOST:PORT`, as a URL has it.
pub(super) fn authority(Aim { host, port, .. }: &Aim) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) async fn tcp(aim: &Aim) -> Result<TcpStream, Error> {
    let connected = async { TcpStream::connect(&*addresses(aim).await?).await };
    connected.await.map_err(|cause| Error::Connect { address: authority(aim), cause })
}

async fn addresses(aim: &Aim) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = aim.host.parse() {
        return Ok(vec![SocketAddr::new(address, aim.port)]);
    }
    let (turn, name) = (LOOKUPS.acquire().await, (aim.host.clone(), aim.port));
    let look_up = move || {
        let _turn = turn;
        name.to_socket_addrs().map(Vec::from_iter)
    };
    tokio::task::spawn_blocking(look_up).await?
}

/// `protocol` is what to ask for by ALPN.
pub(super) async fn open(
    aim: &Aim,
    tls: Option<&CheckTls>,
    protocol: &str,
) -> Result<Stream, Error> {
    let socket = tcp(aim).await?;
    let Some(tls) = tls else { return Ok(TokioIo::new(Either::Left(socket))) };
    let name = if tls.server_name.is_empty() { &aim.host } else { &tls.server_name };
    let name = ServerName::try_from(name.clone()).map_err(|it| Error::Tls(io::Error::other(it)))?;
    let mut config = connector(tls.skip_verify).await?.config();
    config.alpn_protocols = vec![protocol.into()];
    let secured = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
    Ok(TokioIo::new(Either::Right(secured.map_err(Error::Tls)?)))
}

/// The system's authorities are read once, when a check first needs them.
async fn connector(skip_verify: bool) -> Result<&'static Connector, Error> {
    static CONNECTORS: [OnceCell<Connector>; 2] = [const { OnceCell::const_new() }; 2];
    let load = || async {
        let settings = Settings { skip_verify, ..Settings::default() };
        let loaded = tokio::task::spawn_blocking(move || Connector::new(&settings)).await;
        let loaded = loaded.map_err(|panic| Error::NotMade(panic.to_string()))?;
        loaded.map_err(|error| Error::NotMade(error.to_string()))
    };
    CONNECTORS[usize::from(skip_verify)].get_or_try_init(load).await
}

/// Drives a connection for as long as its exchange lasts, so that a timeout closes it.
pub(super) async fn over<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let mut exchange = std::pin::pin!(exchange);
    tokio::select! {
        result = &mut exchange => result,
        _ = connection => exchange.await,
    }
}
