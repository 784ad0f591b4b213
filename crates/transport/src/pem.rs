//! Reads certificates and keys from files.

use std::path::Path;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, RootCertStore};

use crate::{Error, provider};

/// At least one.
pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    linux::pem::certificates(path).map_err(|error| Error::file(path, error))
}

/// A system's bundle may hold certificates that cannot be used, so one usable one is enough.
pub(crate) fn authorities(path: &Path) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    let refusal = certificates(path)?.into_iter().filter_map(|it| roots.add(it).err()).last();
    match refusal {
        Some(error) if roots.is_empty() => Err(Error::file(path, error)),
        _ => Ok(roots),
    }
}

/// A chain of certificates, and the key of the first.
pub(crate) fn certified_key(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, Error> {
    let chain = certificates(cert_file)?;
    let key = linux::pem::private_key(key_file).map_err(|error| Error::file(key_file, error))?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            Error::file(key_file, format!("it is not the key of {}", cert_file.display()))
        }
        rustls::Error::InvalidCertificate(_) => Error::file(cert_file, error),
        _ => Error::file(key_file, error),
    })
}
