//! TLS to a plugin. The files are read for each connection, so a renewed certificate is used at once.

use std::io;
use std::path::Path;
use std::sync::Arc;

use linux::pem;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::address::{TlsConfig, is_set};

pub(super) async fn secure(
    stream: TcpStream,
    host: &str,
    config: &TlsConfig,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let config = config.clone();
    let config = tokio::task::spawn_blocking(move || load(&config)).await??;
    TlsConnector::from(Arc::new(config)).connect(name, stream).await
}

fn load(config: &TlsConfig) -> io::Result<ClientConfig> {
    #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
    let provider = Arc::new(crypto::ring::default_provider());
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let builder = if config.insecure_skip_verify {
        builder.dangerous().with_custom_certificate_verifier(anyone)
    } else {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match is_set(&config.ca_file) {
            true => read(pem::certificates, &config.ca_file)?,
            false => rustls_native_certs::load_native_certs().certs,
        });
        builder.with_root_certificates(roots)
    };
    if !is_set(&config.cert_file) {
        return Ok(builder.with_no_client_auth());
    }
    let key = read(pem::private_key, &config.key_file)?;
    let chain = read(pem::certificates, &config.cert_file)?;
    builder.with_client_auth_cert(chain, key).map_err(io::Error::other)
}

fn read<T>(parse: fn(&Path) -> io::Result<T>, file: &Path) -> io::Result<T> {
    parse(file)
        .map_err(|cause| io::Error::other(format!("cannot read {}: {cause}", file.display())))
}

/// For `InsecureSkipVerify`: takes any certificate whose key the server holds.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
