//! What an artifact's source and options come to. Admission reads them, and the node does again
//! after interpolation.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::BadArtifact::{self, Malformed, Unsupported};
use super::address::{Address, shown};
use super::{Artifact, ArtifactMode, Checksum, require};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// It has no `Debug`, as it may hold credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Provenance {
    pub url: String,
    /// Plain names, in which `*` matches any text.
    pub subdirectory: Option<String>,
    pub retrieval: Retrieval,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Retrieval {
    Http(Download),
    Git(Repository),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Download {
    /// The last name in the URL's path, by which a list of checksums knows it.
    pub served_as: String,
    /// What it is called in a directory, unless it is an archive.
    pub file_name: String,
    pub checksum: Option<Checksum>,
    pub packing: Packing,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Repository {
    pub reference: Option<String>,
    pub depth: Option<u32>,
    pub ssh_key: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Packing {
    pub archive: Option<Archive>,
    pub codec: Option<Codec>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Archive {
    Tar,
    Zip,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Packing {
    /// From an extension, which is also a value of the `archive` option.
    fn named(name: &str) -> Option<Self> {
        let (archive, codec) = match name {
            "zip" => (Some(Archive::Zip), None),
            "tar" => (Some(Archive::Tar), None),
            "tar.gz" | "tgz" => (Some(Archive::Tar), Some(Codec::Gzip)),
            "tar.bz2" | "tbz2" => (Some(Archive::Tar), Some(Codec::Bzip2)),
            "tar.xz" | "txz" => (Some(Archive::Tar), Some(Codec::Xz)),
            "tar.zst" | "tzst" => (Some(Archive::Tar), Some(Codec::Zstd)),
            "gz" => (None, Some(Codec::Gzip)),
            "bz2" => (None, Some(Codec::Bzip2)),
            "xz" => (None, Some(Codec::Xz)),
            "zst" => (None, Some(Codec::Zstd)),
            _ => return None,
        };
        Some(Self { archive, codec })
    }

    /// By the longest extension that is known. Also gives the name without that.
    fn of_file(name: &str) -> (Self, &str) {
        let mut splits = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
        let known = splits.find_map(|(stem, extension)| Some((Self::named(extension)?, stem)));
        known.unwrap_or((Self::default(), name))
    }
}

impl Provenance {
    /// With no credentials.
    pub fn shown(&self) -> String {
        shown(&self.url)
    }
}

impl Artifact {
    pub fn origin(&self) -> Result<Provenance, BadArtifact> {
        require(!self.source.is_empty(), "source is missing")?;
        let Address { is_git, mut url, subdirectory, query } = Address::parse(&self.source)?;
        let mut options = Options::new(query, &self.options);
        if options.0.iter().any(|it| it.key.starts_with("aws_")) {
            return Err(Unsupported("s3"));
        }
        let retrieval = if is_git {
            Retrieval::Git(self.repository(options)?)
        } else {
            let download = self.download(&url, &mut options)?;
            let is_archive = download.packing.archive.is_some();
            require(is_archive || subdirectory.is_none(), "only an archive has a subdirectory")?;
            require(is_archive || self.mode != ArtifactMode::Dir, NO_DIRECTORY)?;
            url.extend(options.into_query());
            Retrieval::Http(download)
        };
        Ok(Provenance { url, subdirectory, retrieval })
    }

    fn repository(&self, mut options: Options) -> Result<Repository, BadArtifact> {
        require(self.mode != ArtifactMode::File, r#"a git repository cannot have mode = "file""#)?;
        require(self.headers.is_empty(), "headers are sent only for http and https sources")?;
        let reference = options.take("ref");
        let is_plain = |it: &String| !it.starts_with('-') && !it.contains(char::is_control);
        require(reference.iter().all(is_plain), "ref is not a branch, a tag or a commit")?;
        let depth = options.take("depth").map(|depth| depth.parse::<u32>()).transpose();
        let depth = depth.map_err(|_| Malformed("depth must be a whole number"))?;
        let decode =
            |key: String| BASE64_STANDARD.decode(key.split_whitespace().collect::<String>());
        let ssh_key = options.take("sshkey").map(decode).transpose();
        let ssh_key = ssh_key.map_err(|_| Malformed("sshkey must be in base64"))?;
        options.0.retain(|it| (it.key.as_str(), it.value.as_str()) != ("archive", "false"));
        require(options.0.is_empty(), "a git source takes no options but ref, depth and sshkey")?;
        Ok(Repository { reference, depth: depth.filter(|depth| *depth > 0), ssh_key })
    }

    fn download(&self, url: &str, options: &mut Options) -> Result<Download, BadArtifact> {
        require(options.take("sshkey").is_none(), "sshkey is only for a git:: source")?;
        self.check_headers()?;
        let served_as = decoded(url.split('/').skip(3).last().unwrap_or_default());
        let (by_name, stem) = Packing::of_file(&served_as);
        let packing = match options.take("archive").as_deref() {
            None | Some("true" | "1") => by_name,
            Some("false" | "0") => Packing::default(),
            Some(name) => Packing::named(name).ok_or(Malformed(NO_SUCH_ARCHIVE))?,
        };
        let own_name = if packing == by_name { stem } else { &served_as };
        let file_name = options.take("filename").unwrap_or_else(|| own_name.to_owned());
        let needs_name = match self.mode {
            ArtifactMode::File => self.destination.ends_with('/'),
            _ => packing.archive.is_none(),
        };
        let is_name = !matches!(&*file_name, "" | "." | "..") && !file_name.contains(['/', '\0']);
        require(is_name || !needs_name, NO_FILE_NAME)?;
        let checksum = options.take("checksum").as_deref().map(Checksum::parse).transpose()?;
        Ok(Download { served_as, file_name, checksum, packing })
    }

    fn check_headers(&self) -> Result<(), BadArtifact> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        self.headers.iter().try_for_each(|(name, value)| {
            require(!name.is_empty() && name.bytes().all(is_token), "a header's name is invalid")?;
            let is_text = !value.contains(|it: char| it.is_control() && it != '\t');
            require(is_text, "a header's value cannot hold a control character")
        })
    }
}

const NO_DIRECTORY: &str = r#"mode = "dir" needs an archive or a git repository"#;
const NO_SUCH_ARCHIVE: &str =
    "archive must be false, zip, tar, tar.gz, tar.bz2, tar.xz, tar.zst, gz, bz2, xz or zst";
const NO_FILE_NAME: &str =
    r#"source names no file: give the filename option a plain name, or use mode = "file""#;

/// The source's query, and then the `options` block.
struct Options(Vec<Parameter>);

struct Parameter {
    key: String,
    value: String,
    /// A signed URL must reach its server as it was written.
    spelled: String,
}

impl Options {
    fn new(query: &str, block: &BTreeMap<String, String>) -> Self {
        let written = query.split('&').filter(|it| !it.is_empty()).map(|spelled| {
            let (key, value) = spelled.split_once('=').unwrap_or((spelled, ""));
            Parameter { key: decoded(key), value: decoded(value), spelled: spelled.to_owned() }
        });
        let given = block.iter().map(|(key, value)| {
            let [left, right] = [key, value].map(|text| utf8_percent_encode(text, ESCAPED));
            Parameter { key: key.clone(), value: value.clone(), spelled: format!("{left}={right}") }
        });
        Self(written.filter(|it| !block.contains_key(&it.key)).chain(given).collect())
    }

    fn take(&mut self, key: &str) -> Option<String> {
        let last = self.0.extract_if(.., |it| it.key == key).last();
        last.map(|it| it.value).filter(|value| !value.is_empty())
    }

    /// What is left is the server's.
    fn into_query(self) -> Option<String> {
        let left: Vec<_> = self.0.into_iter().map(|it| it.spelled).collect();
        (!left.is_empty()).then(|| format!("?{}", left.join("&")))
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
