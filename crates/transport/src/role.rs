//! What a certificate lets its holder be.

use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;

use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
    Cli,
}

impl Role {
    /// The domain of the names that agents look for.
    pub const DOMAIN: &str = "nomad";

    pub const fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Cli => "cli",
        }
    }

    pub fn dns_name(self, region: &str, domain: &str) -> String {
        format!("{}.{region}.{domain}", self.name())
    }

    pub(crate) fn in_region(self, region: &str) -> Result<ServerName<'static>, Error> {
        server_name(&self.dns_name(region, Self::DOMAIN))
    }
}

pub(crate) fn server_name(name: &str) -> Result<ServerName<'static>, Error> {
    ServerName::try_from(name.to_owned()).map_err(|_| Error::Name { name: name.to_owned() })
}

/// It does not ask who signed the certificate.
pub(crate) fn has_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    ParsedCertificate::try_from(certificate).and_then(|it| verify_server_name(&it, name)).is_ok()
}
