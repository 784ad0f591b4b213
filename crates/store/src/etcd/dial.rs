//! Opens a connection to one member of etcd.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use linux::pem;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use tonic::transport::{Channel, Endpoint};

use super::config::{Address, Config, invalid};
use super::error::Result;

pub(super) async fn connect(config: &Config, address: &Address) -> io::Result<Channel> {
    let stream = TcpStream::connect(&address.authority).await?;
    stream.set_nodelay(true)?;
    if !address.secure {
        return channel(address, stream).await;
    }
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    let stream = tls(config).map_err(io::Error::other)?.connect(name, stream).await?;
    channel(address, stream).await
}

/// The channel never connects again by itself: where to go next is the client's decision.
async fn channel<S>(address: &Address, stream: S) -> io::Result<Channel>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut stream = Some(TokioIo::new(stream));
    let only_once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::ConnectionReset)))
    });
    let endpoint = Endpoint::from_shared(format!("http://{}", address.authority));
    let endpoint = endpoint.map_err(io::Error::other)?;
    endpoint.connect_with_connector(only_once).await.map_err(io::Error::other)
}

/// The files are read for each connection, so renewed ones are used without a restart.
pub(super) fn tls(config: &Config) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &config.ca_file {
        Some(path) => pem::certificates(path).map_err(unusable("ca_file", path))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| invalid("TLS", format!("cannot be set up: {cause}")))?;
    let builder = builder.with_root_certificates(roots);
    let mut tls = match config.cert_file.as_ref().zip(config.key_file.as_ref()) {
        None => builder.with_no_client_auth(),
        Some((cert_file, key_file)) => {
            let key = pem::private_key(key_file).map_err(unusable("key_file", key_file))?;
            let chain = pem::certificates(cert_file).map_err(unusable("cert_file", cert_file))?;
            builder.with_client_auth_cert(chain, key).map_err(unusable("key_file", key_file))?
        }
    };
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(tls).into())
}

fn unusable<E: Display>(setting: &'static str, path: &Path) -> impl FnOnce(E) -> super::Error {
    move |cause| invalid(setting, format!("{} cannot be used: {cause}", path.display()))
}
