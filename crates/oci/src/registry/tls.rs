//! Whom a registry's client trusts, and who it says it is. The files are read for each pull.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linux::pem;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::Registries;
use crate::error::{PullError, Result};

pub(super) struct Trust {
    authorities: Vec<PathBuf>,
    client_files: Option<(PathBuf, PathBuf)>,
    /// Any certificate will do, and so will plain HTTP.
    pub is_insecure: bool,
}

impl Trust {
    /// Joins the host's `registry` block with its directory in Docker's layout.
    pub fn of(registries: &Registries, host: &str, is_loopback: bool) -> Result<Self> {
        let settings = registries.hosts.get(host).cloned().unwrap_or_default();
        let directory = registries.certificates.join(host);
        let mut names = match linux::files::names_in(&directory) {
            Err(error) if error.is(rustix::io::Errno::ACCESS) => Vec::new(),
            names => names?,
        };
        names.sort();
        let ending = |suffix| {
            names.iter().filter(move |name| name.ends_with(suffix)).map(|it| directory.join(it))
        };
        let authorities = Vec::from_iter(settings.ca_file.into_iter().chain(ending(".crt")));
        let pair = ending(".cert").next().map(|it| (it.clone(), it.with_extension("key")));
        Ok(Self {
            is_insecure: settings.insecure.unwrap_or(is_loopback && authorities.is_empty()),
            client_files: settings.client_files.or(pair),
            authorities,
        })
    }

    pub fn connector(&self) -> Result<TlsConnector> {
        #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            algorithms: provider.signature_verification_algorithms,
            authorities: (!self.is_insecure).then(|| self.read_authorities()).transpose()?,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| PullError::System(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key_file)) = &self.client_files else {
            return Ok(Arc::new(builder.with_no_client_auth()).into());
        };
        let key = pem::private_key(key_file).map_err(unusable(key_file))?;
        let chain = pem::certificates(certificate).map_err(unusable(certificate))?;
        Ok(Arc::new(builder.with_client_auth_cert(chain, key).map_err(unusable(key_file))?).into())
    }

    fn read_authorities(&self) -> Result<Authorities> {
        let mut all = rustls_native_certs::load_native_certs().certs;
        for file in &self.authorities {
            all.extend(pem::certificates(file).map_err(unusable(file))?);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(all.iter().map(|it| CertificateDer::from(it.as_ref())));
        Ok(Authorities { roots, certificates: all })
    }
}

fn unusable<E: Display>(file: &Path) -> impl FnOnce(E) -> PullError {
    |cause| PullError::unusable(file.display(), cause)
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// With none, it takes any certificate whose key the server holds.
    authorities: Option<Authorities>,
}

#[derive(Debug)]
struct Authorities {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, Error> {
        let Some(Authorities { roots, certificates }) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms) {
            // `openssl req -x509` marks a certificate as an authority's. Docker lets a server show
            // one that is itself trusted, and rustls objects, once it has checked the dates.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if certificates.contains(certificate) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
