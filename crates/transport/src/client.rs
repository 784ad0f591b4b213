//! TLS for a client of the API.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{
    self, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::role::server_name;
use crate::{Error, pem, provider, split};

/// Whom a client trusts, and who it says that it is.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// With neither this nor `ca_path`, the system's authorities are trusted.
    pub ca_cert: Option<PathBuf>,
    /// A directory of authorities, which `ca_cert` overrides.
    pub ca_path: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    /// The name that the agent's certificate must have, in place of the host that is dialled.
    pub server_name: Option<String>,
    pub skip_verify: bool,
}

#[derive(Debug, Clone)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let roots = (!settings.skip_verify).then(|| authorities(settings)).transpose()?;
        let name = settings.server_name.as_deref().map(server_name).transpose()?;
        let mut config = config(roots, name)?;
        match (&settings.client_cert, &settings.client_key) {
            (Some(cert), Some(key)) => {
                let own = SingleCertAndKey::from(pem::certified_key(cert, key)?);
                config.client_auth_cert_resolver = Arc::new(own);
            }
            (None, None) => {}
            _ => return Err(Error::Settings("give -client-cert and -client-key together")),
        }
        Ok(Self(Arc::new(config)))
    }

    /// For a client that will speak only plain HTTP. It reads no file.
    pub fn trusting_nobody() -> Result<Self, Error> {
        Ok(Self(Arc::new(config(Some(RootCertStore::empty()), None)?)))
    }

    /// For an HTTP library.
    pub fn config(&self) -> ClientConfig {
        ClientConfig::clone(&self.0)
    }

    /// Shakes hands, and gives halves that two threads can use at once.
    pub fn secure(
        &self,
        host: &str,
        mut socket: TcpStream,
    ) -> io::Result<(impl Read + Send + use<>, impl Write + Send + use<>)> {
        let name = server_name(host.trim_matches(['[', ']'])).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        split::halves(session, socket)
    }
}

fn config(
    roots: Option<RootCertStore>,
    name: Option<ServerName<'static>>,
) -> Result<ClientConfig, Error> {
    let provider = provider();
    let verifier = Verifier { algorithms: provider.signature_verification_algorithms, roots, name };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

fn authorities(settings: &Settings) -> Result<RootCertStore, Error> {
    let found = match (&settings.ca_cert, &settings.ca_path) {
        (Some(file), _) => return pem::authorities(file),
        (None, Some(directory)) => {
            let found = rustls_native_certs::load_certs_from_paths(None, Some(directory));
            if found.certs.is_empty() {
                return Err(Error::file(directory, "it is not a directory of certificates in PEM"));
            }
            found
        }
        (None, None) => rustls_native_certs::load_native_certs(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Ok(roots)
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// With none, it takes any certificate whose key the server holds.
    roots: Option<RootCertStore>,
    name: Option<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all)?;
            verify_server_name(&parsed, self.name.as_ref().unwrap_or(dialled))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
