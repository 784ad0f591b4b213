//! Files of certificates, and of keys. An error names no path, and never quotes the file, as the
//! parser's own may.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

/// Several times a system's whole bundle of authorities.
const MAX_BYTES: u64 = 1 << 20;

/// At least one.
pub fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| io::Error::other("it holds no certificate in PEM, or a damaged one"))
}

pub fn private_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|_| io::Error::other("it holds no unencrypted private key in PEM"))
}

/// A parser that is given the file itself keeps a line however long it is.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over the limit of 1 MiB"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusals(path: &Path) -> [String; 2] {
        [certificates(path).unwrap_err(), private_key(path).unwrap_err()].map(|it| it.to_string())
    }

    #[test]
    fn a_file_with_no_end_is_refused() {
        testkit::Cap { memory_mib: 64, cpu_seconds: 10 }.run(|| {
            assert_eq!(refusals(Path::new("/dev/zero")), ["it is over the limit of 1 MiB"; 2]);
        });
    }

    #[test]
    fn a_key_that_has_lost_its_line_breaks_is_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "-----BEGIN PRIVATE KEY-----c2VjcmV0\n").unwrap();
        let expected = [
            "it holds no certificate in PEM, or a damaged one",
            "it holds no unencrypted private key in PEM",
        ];
        assert_eq!(refusals(file.path()), expected);
    }
}
