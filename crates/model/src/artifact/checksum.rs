//! An artifact's `checksum` option.

use super::BadArtifact::{self, Malformed};
use super::require;

#[derive(Clone, PartialEq, Eq)]
pub enum Checksum {
    /// In lower-case hexadecimal.
    Given(HashAlgorithm, String),
    /// The URL of a list such as `SHA256SUMS`.
    Listed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HashAlgorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl HashAlgorithm {
    const ALL: [Self; 4] = [Self::Md5, Self::Sha1, Self::Sha256, Self::Sha512];

    /// The one whose sums look like `hex`.
    pub fn of(hex: &str) -> Option<Self> {
        let is_hex = hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        Self::ALL.into_iter().find(|algorithm| is_hex && algorithm.digits() == hex.len())
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }

    const fn digits(self) -> usize {
        match self {
            Self::Md5 => 32,
            Self::Sha1 => 40,
            Self::Sha256 => 64,
            Self::Sha512 => 128,
        }
    }
}

impl Checksum {
    pub(super) fn parse(text: &str) -> Result<Self, BadArtifact> {
        let text = text.trim();
        let (kind, value) = text.split_once(':').unwrap_or(("", text));
        if kind == "file" {
            let is_url = value.starts_with("http://") || value.starts_with("https://");
            require(is_url, "checksum: an http:// or https:// URL must follow file:")?;
            return Ok(Self::Listed(value.to_owned()));
        }
        let is_known = kind.is_empty() || HashAlgorithm::ALL.iter().any(|it| it.name() == kind);
        require(is_known, "checksum must start with md5:, sha1:, sha256:, sha512: or file:")?;
        match HashAlgorithm::of(value).filter(|it| kind.is_empty() || it.name() == kind) {
            Some(algorithm) => Ok(Self::Given(algorithm, value.to_ascii_lowercase())),
            None => Err(Malformed("checksum is not hexadecimal, or not as long as its kind is")),
        }
    }
}
