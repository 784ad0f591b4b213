//! Where a document of profiles is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

/// It is shown without its user, password and query, any of which may be a credential.
#[derive(Clone, PartialEq, Eq)]
pub enum ProfileUri {
    File(PathBuf),
    Http(Url),
}

impl FromStr for ProfileUri {
    /// It never quotes the text.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "must be an absolute path, or a file://, http:// or https:// URI";
        if text.starts_with('/') {
            return Ok(Self::File(text.into()));
        }
        let url = Url::parse(text).map_err(|cause| format!("{EXPECTED}: {cause}"))?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Http(url)),
            "file" => (url.to_file_path().map(Self::File))
                .map_err(|()| "must name a file of this host, as file:///PATH does".to_owned()),
            _ => Err(EXPECTED.to_owned()),
        }
    }
}

impl fmt::Display for ProfileUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Http(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

impl fmt::Debug for ProfileUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
