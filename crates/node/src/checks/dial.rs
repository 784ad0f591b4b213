//! A new connection for each run, straight to the service: no pool, and no proxy.

use std::io;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use model::CheckTls;
use reconcile::Aim;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_util::either::Either;
use transport::client::{Connector, Settings};

use super::Error;

type Stream = TokioIo<Either<TcpStream, TlsStream<TcpStream>>>;

/// `HOST:PORT`, as a URL has it.
pub(super) fn authority(Aim { host, port, .. }: &Aim) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) async fn tcp(aim: &Aim) -> Result<TcpStream, Error> {
    let connected = TcpStream::connect((aim.host.as_str(), aim.port)).await;
    connected.map_err(|cause| Error::Connect { address: authority(aim), cause })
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
