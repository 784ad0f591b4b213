//! Takes a source apart: `[GETTER::]URL[//SUBDIRECTORY][?QUERY]`, or a shorthand for one.

use super::BadArtifact::{self, Malformed, Unsupported};
use super::require;

/// `HOST/OWNER/REPOSITORY` on one of these is a git repository.
const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

pub(super) struct Address<'a> {
    pub is_git: bool,
    /// With no query.
    pub url: String,
    pub subdirectory: Option<String>,
    pub query: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(source: &'a str) -> Result<Self, BadArtifact> {
        let (getter, rest) = split_word(source, "::");
        let rest = rest.split('#').next().unwrap_or_default();
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, body) = split_word(location, "://");
        let (body, mut subdirectory) = body.split_once("//").unwrap_or((body, ""));
        refuse_other_getters(getter, scheme, body)?;
        require(!source.contains(char::is_control), "source cannot hold a control character")?;

        let scheme = scheme.to_ascii_lowercase();
        let (is_git, url) = match (getter, scheme.as_str()) {
            ("" | "http" | "https", "http" | "https") => (false, with_host(&scheme, body)?),
            ("git", "http" | "https") | ("" | "git", "ssh" | "git") => {
                (true, with_host(&scheme, body)?)
            }
            ("" | "git", "") if is_scp_like(body) => (true, body.to_owned()),
            ("" | "git", "") => {
                let (url, inside) = on_forge(body)?;
                require(inside.is_empty() || subdirectory.is_empty(), TWO_SUBDIRECTORIES)?;
                subdirectory = subdirectory.max(inside);
                (true, url)
            }
            _ => return Err(Malformed(NO_URL)),
        };
        Ok(Self { is_git, url, subdirectory: plain_names(subdirectory)?, query })
    }
}

const NO_URL: &str =
    "source must be an http:// or https:// URL, or git:: and a repository's address";
const TWO_SUBDIRECTORIES: &str =
    "source is ambiguous: write the repository's whole address, after git::https://";

/// The leading word is empty unless `separator` follows it.
fn split_word<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    let is_word = |(word, _): &(&str, &str)| word.bytes().all(|it| it.is_ascii_alphanumeric());
    text.split_once(separator).filter(is_word).unwrap_or(("", text))
}

fn refuse_other_getters(getter: &str, scheme: &str, body: &str) -> Result<(), BadArtifact> {
    let host = body.split('/').next().unwrap_or_default();
    match (getter, scheme) {
        ("s3", _) | (_, "s3") => Err(Unsupported("s3")),
        ("gcs", _) | (_, "gcs" | "gs") => Err(Unsupported("gcs")),
        ("hg", _) | (_, "hg") => Err(Unsupported("hg")),
        ("file", _) | (_, "file") => Err(Unsupported("file")),
        ("", "") if host.ends_with(".amazonaws.com") && !host.contains('@') => {
            Err(Unsupported("s3"))
        }
        ("", "") if host.ends_with(".googleapis.com") => Err(Unsupported("gcs")),
        _ => Ok(()),
    }
}

/// A password with a bare `/` or `?` ends the host early, and would be shown as a port.
fn with_host(scheme: &str, body: &str) -> Result<String, BadArtifact> {
    let authority = body.split('/').next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit(']').next().and_then(|it| it.split_once(':')).map(|(_, port)| port);
    require(
        !host.is_empty()
            && !authority.starts_with('-')
            && !host.starts_with(['-', ':'])
            && port.is_none_or(|port| port.parse::<u16>().is_ok()),
        "source has no valid host and port; a user's name and password must be URL-encoded",
    )?;
    Ok(format!("{scheme}://{body}"))
}

/// `USER@HOST:PATH`, with no part that git or ssh could take for an option.
fn is_scp_like(body: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
    };
    let parts = body.split_once(':').and_then(|(login, path)| Some((login.split_once('@')?, path)));
    parts.is_some_and(|((user, host), path)| {
        is_name(user) && is_name(host) && !path.is_empty() && !path.starts_with(['-', ':'])
    })
}

/// The repository's URL, and what follows it.
fn on_forge(body: &str) -> Result<(String, &str), BadArtifact> {
    let mut parts = body.splitn(4, '/');
    let mut next = || parts.next().unwrap_or_default();
    let (host, owner, repository, inside) = (next(), next(), next(), next());
    require(FORGES.contains(&host) && !owner.is_empty() && !repository.is_empty(), NO_URL)?;
    let repository = repository.strip_suffix(".git").unwrap_or(repository);
    Ok((format!("https://{host}/{owner}/{repository}.git"), inside))
}

fn plain_names(subdirectory: &str) -> Result<Option<String>, BadArtifact> {
    let names: Vec<_> = subdirectory.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
    require(!names.contains(&".."), r#"the subdirectory after "//" cannot hold "..""#)?;
    Ok((!names.is_empty()).then(|| names.join("/")))
}

/// A URL with no login and no query, which people may be shown.
pub(super) fn shown(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, body)) = url.split_once("://") else { return url.to_owned() };
    let authority = body.split('/').next().unwrap_or_default();
    let login_bytes = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &body[login_bytes..])
}
