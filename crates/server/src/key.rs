//! The key that seals secrets at rest, and its file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hkdf, hmac};

use crate::identity::Signer;

const KEY_BYTES: usize = 32;
/// Far more than a key with any spaces around it.
const MAX_FILE_BYTES: u64 = 1024;

/// Begins a sealed value and names its format. No JSON begins so.
const SEALED: u8 = 1;
const SALT_BYTES: usize = 24;
const _: () = assert!(1 + SALT_BYTES + aead::MAX_TAG_LEN <= control::SEAL_BYTES);

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "the store is sealed, and its key {path} is missing\nPut that file back from its backup, \
         or set server.key_file to where it is. No other key opens the store or its snapshots."
    )]
    Lost { path: PathBuf },
    #[error(
        "servers on etcd share a key, and {path} is missing\nSet server.key_file to a copy of the \
         cluster's key. For a new cluster, make one with `(umask 077; head -c 32 /dev/urandom | \
         base64 > FILE)`, and give it to every server."
    )]
    Unshared { path: PathBuf },
    #[error(
        "{path} is not the key that sealed the store\nPut the cluster's key there, from its backup \
         or from another server, or set server.key_file to where it is."
    )]
    Wrong { path: PathBuf },
    #[error("{path} is not a key, which is 32 bytes in base64: put it back from its backup")]
    Malformed { path: PathBuf },
    #[error("cannot use the key file {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Clone)]
pub(crate) struct Key {
    pub path: Arc<Path>,
    secret: Arc<hkdf::Prk>,
}

impl Key {
    /// `None` if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, KeyError> {
        let mut text = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut text)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| KeyError::Io { path: path.to_owned(), cause })?,
        };
        let bytes = STANDARD.decode(text.trim_ascii()).ok().and_then(|it| it.try_into().ok());
        let bytes = bytes.ok_or_else(|| KeyError::Malformed { path: path.to_owned() })?;
        Ok(Some(Self::new(path, bytes)))
    }

    /// It is durable before anything is sealed with it.
    pub(crate) fn create(path: &Path) -> Result<Self, KeyError> {
        let bytes = random();
        let written = write_new(path, &format!("{}\n", STANDARD.encode(bytes)));
        written.map_err(|cause| KeyError::Io { path: path.to_owned(), cause })?;
        Ok(Self::new(path, bytes))
    }

    fn new(path: &Path, bytes: [u8; KEY_BYTES]) -> Self {
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, b"tentpeg key_file").extract(&bytes);
        Self { path: path.into(), secret: secret.into() }
    }

    /// The result opens only under the same `name`.
    pub(crate) fn seal(&self, name: &str, value: &[u8]) -> Vec<u8> {
        let salt = random::<SALT_BYTES>();
        let mut sealed = [&[SEALED][..], &salt, value].concat();
        let (cipher, text) = (self.cipher(&salt), &mut sealed[1 + SALT_BYTES..]);
        let tag = cipher.seal_in_place_separate_tag(only_nonce(), Aad::from(name), text);
        sealed.extend(tag.expect("a value is far below the cipher's limit").as_ref());
        sealed
    }

    pub(crate) fn open(&self, name: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (salt, text) = sealed.strip_prefix(&[SEALED])?.split_at_checked(SALT_BYTES)?;
        let (cipher, mut value) = (self.cipher(salt), text.to_vec());
        let length = cipher.open_in_place(only_nonce(), Aad::from(name), &mut value).ok()?.len();
        value.truncate(length);
        Some(value)
    }

    pub(crate) fn for_snapshots(&self) -> hmac::Key {
        self.derive(&[b"snapshot"], hmac::HMAC_SHA256)
    }

    pub(crate) fn signer(&self) -> Signer {
        let mut seed = [0; KEY_BYTES];
        let derived = self.secret.expand(&[b"workload identity"], hkdf::HKDF_SHA256);
        derived.and_then(|it| it.fill(&mut seed)).expect("a seed is as long as the hash");
        Signer::new(&seed)
    }

    /// Each value has a key of its own, so no number of writes wears the file's key out.
    fn cipher(&self, salt: &[u8]) -> LessSafeKey {
        LessSafeKey::new(self.derive::<_, UnboundKey>(&[b"value", salt], &aead::CHACHA20_POLY1305))
    }

    fn derive<L: hkdf::KeyType, K: for<'a> From<hkdf::Okm<'a, L>>>(
        &self,
        purpose: &[&[u8]],
        kind: L,
    ) -> K {
        self.secret.expand(purpose, kind).expect("a key is far below HKDF's limit").into()
    }
}

pub(crate) fn is_sealed(value: &[u8]) -> bool {
    value.first() == Some(&SEALED)
}

fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; aead::NONCE_LEN])
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// The file appears whole or not at all, and never in place of another.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_file_name(format!(".key-{}", uuid::Uuid::new_v4()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    let linked = written.and_then(|()| fs::hard_link(&draft, path));
    linked.and(fs::remove_file(&draft))?;
    Ok(linux::durable::sync_parent(path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_whole_and_under_its_own_name_and_key() {
        let [key, other] = [1, 2].map(|byte| Key::new(Path::new("key"), [byte; KEY_BYTES]));
        let sealed = key.seal("volume/a", b"hunter2");
        assert_eq!(key.open("volume/a", &sealed).unwrap(), b"hunter2");
        assert_ne!(sealed, key.seal("volume/a", b"hunter2"));
        assert_eq!(key.open("volume/b", &sealed), None);
        assert_eq!(other.open("volume/a", &sealed), None);
        for at in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[at] ^= 1;
            assert_eq!(key.open("volume/a", &damaged), None);
            assert_eq!(key.open("volume/a", &sealed[..at]), None);
        }
    }
}
