//! TLS to a plugin. The files are read for each connection, so a renewed certificate is used at once.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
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
            true => certificates(&config.ca_file)?,
            false => rustls_native_certs::load_native_certs().certs,
        });
        builder.with_root_certificates(roots)
    };
    if !is_set(&config.cert_file) {
        return Ok(builder.with_no_client_auth());
    }
    let key = PrivateKeyDer::from_pem_slice(&read(&config.key_file)?);
    let key = key.map_err(|cause| unreadable(&config.key_file, cause))?;
    builder.with_client_auth_cert(certificates(&config.cert_file)?, key).map_err(io::Error::other)
}

fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let text = read(file)?;
    match CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => Err(unreadable(file, pem::Error::NoItemsFound)),
        all => all.map_err(|cause| unreadable(file, cause)),
    }
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    linux::pem::read(file).map_err(|cause| unreadable(file, cause))
}

fn unreadable(file: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {cause}", file.display()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_no_end_is_refused() {
        testkit::Cap { memory_mib: 64, cpu_seconds: 10 }.run(|| {
            let error = certificates(Path::new("/dev/zero")).unwrap_err().to_string();
            assert!(error.contains("limit of 1 MiB"), "{error}");
        });
    }
}
