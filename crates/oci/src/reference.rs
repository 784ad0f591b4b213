//! The names of images, read as Docker reads them.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::digest::{BadDigest, Digest};

/// The registry of a name that has none.
pub(crate) const DOCKER_HUB: &str = "docker.io";
const LATEST: &str = "latest";
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// A whole name: `redis` is `docker.io/library/redis:latest`. Every part is safe in a URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    registry: String,
    repository: String,
    version: Version,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Version {
    Tag(String),
    Digest(Digest),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadReference {
    #[error("a registry is HOST or HOST:PORT")]
    Registry,
    #[error("a repository is lower-case letters and digits, joined by `/`, `.`, `_`, `__` or `-`")]
    Repository,
    #[error("a name is at most {MAX_NAME_BYTES} bytes long")]
    TooLong,
    #[error(
        "a tag is 1 to {MAX_TAG_BYTES} letters, digits and `_`, or after the first `.` and `-`"
    )]
    Tag,
    #[error(transparent)]
    Digest(#[from] BadDigest),
    #[error("it is an image's id, which no registry can be asked for")]
    Id,
}

impl Reference {
    /// `HOST` or `HOST:PORT`.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// Its tag or its digest.
    pub fn version(&self) -> &str {
        match &self.version {
            Version::Tag(tag) => tag,
            Version::Digest(digest) => digest.as_str(),
        }
    }

    pub fn digest(&self) -> Option<&Digest> {
        match &self.version {
            Version::Tag(_) => None,
            Version::Digest(digest) => Some(digest),
        }
    }

    pub fn is_latest(&self) -> bool {
        self.version() == LATEST
    }
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        // Nomad's drivers take these. None has a say in how the registry is reached.
        let schemes = ["https://", "http://", "docker://"];
        let text = schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
        if text.parse::<Digest>().is_ok() || format!("sha256:{text}").parse::<Digest>().is_ok() {
            return Err(BadReference::Id);
        }
        let (text, digest) = match text.split_once('@') {
            Some((text, digest)) => (text, Some(digest.parse()?)),
            None => (text, None),
        };
        let tagged = text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.unwrap_or((text, LATEST));
        let (registry, repository) = split_name(name)?;
        if !is_tag(tag) {
            return Err(BadReference::Tag);
        }
        // Beside a digest, a tag is only a comment.
        let version = digest.map_or_else(|| Version::Tag(tag.to_owned()), Version::Digest);
        Ok(Self { registry, repository, version })
    }
}

impl Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.digest().is_some() { '@' } else { ':' };
        write!(f, "{}/{}{mark}{}", self.registry, self.repository, self.version())
    }
}

fn split_name(name: &str) -> Result<(String, String), BadReference> {
    let looks_like_host = |first: &str| {
        first == "localhost" || first.contains(|c: char| ".:".contains(c) || c.is_ascii_uppercase())
    };
    let parts = name.split_once('/').filter(|(first, _)| looks_like_host(first));
    let (host, path) = parts.unwrap_or((DOCKER_HUB, name));
    let registry = registry_name(host)?;
    let repository = match registry == DOCKER_HUB && !path.contains('/') {
        true => format!("library/{path}"),
        false => path.to_owned(),
    };
    if !is_repository(&repository) {
        return Err(BadReference::Repository);
    }
    match registry.len() + 1 + repository.len() <= MAX_NAME_BYTES {
        true => Ok((registry, repository)),
        false => Err(BadReference::TooLong),
    }
}

/// Checks `HOST[:PORT]`, and gives Docker Hub its one name.
pub fn registry_name(text: &str) -> Result<String, BadReference> {
    let (host, port) = split_port(text);
    let is_label = |label: &str| {
        label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    match text {
        "index.docker.io" | "registry-1.docker.io" => Ok(DOCKER_HUB.to_owned()),
        _ if is_host && port.is_none_or(is_port) => Ok(text.to_owned()),
        _ => Err(BadReference::Registry),
    }
}

pub(crate) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    }
}

pub(crate) fn is_repository(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint = |it: &str| matches!(it, "." | "_" | "__") || it.bytes().all(|byte| byte == b'-');
    path.split('/').all(|part| {
        part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_joint)
    })
}

fn is_tag(tag: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_resolve_as_under_docker() {
        let digest = Digest::of(b"");
        for (text, whole) in [
            ("redis", "docker.io/library/redis:latest"),
            ("redis:7", "docker.io/library/redis:7"),
            ("team/app", "docker.io/team/app:latest"),
            ("index.docker.io/redis:7", "docker.io/library/redis:7"),
            ("docker://a__b/c--d.e:_V-1.2", "docker.io/a__b/c--d.e:_V-1.2"),
            ("https://hub.example/redis:7", "hub.example/redis:7"),
            ("localhost/app", "localhost/app:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("host:5000/a/b/c", "host:5000/a/b/c:latest"),
            ("Host/app", "Host/app:latest"),
            ("[::1]:5000/app:1", "[::1]:5000/app:1"),
            ("[::1]/app", "[::1]/app:latest"),
            (&format!("redis:7@{digest}"), &format!("docker.io/library/redis@{digest}")),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), whole);
        }
    }

    #[test]
    fn a_bad_name_is_told_what_is_wrong() {
        for (text, mistake) in [
            ("", BadReference::Repository),
            ("Redis", BadReference::Repository),
            ("a.example/../b", BadReference::Repository),
            ("a___b", BadReference::Repository),
            ("../app", BadReference::Registry),
            ("host:99999/app", BadReference::Registry),
            ("app:", BadReference::Tag),
            ("app:..", BadReference::Tag),
            ("app@sha256:abc", BadDigest.into()),
            (&"a".repeat(250), BadReference::TooLong),
            (&"a".repeat(64), BadReference::Id),
        ] {
            assert_eq!(text.parse::<Reference>(), Err(mistake), "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_accepted_reads_back_and_stays_itself_in_a_url(
            text in "([aB1]{1,2}[-._/:/:@?#% é]?){1,5}"
        ) {
            let Ok(reference) = text.parse::<Reference>() else { return Ok(()) };
            prop_assert_eq!(reference.to_string().parse(), Ok(reference.clone()));
            let path = format!("/v2/{}/manifests/{}", reference.repository(), reference.version());
            let url = url::Url::parse(&format!("https://host{path}")).unwrap();
            prop_assert_eq!(url.path(), path);
        }
    }
}
