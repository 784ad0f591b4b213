//! The warden, and the fetcher that it forks.

mod checksum;
mod confine;
mod git;
mod http;
mod scale;
mod tree;
mod unpack;

use std::fs;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use linux::Context;
use linux::process::{Inmate, Turned, close_inherited_descriptors};
use model::{ArtifactMode, BadArtifact, Retrieval, wildcard_match};

use crate::order::{Order, RESULT, Report};

pub const FETCHER_ARG: &str = "artifact-fetcher";

/// In the fetcher's directory: all that the source holds.
const CONTENT: &str = "content";

/// None may hold a credential.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Source(#[from] BadArtifact),
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error("cannot confine the fetcher: {0}")]
    Landlock(#[from] landlock::RulesetError),
    #[error("{0}")]
    Http(String),
    #[error("its list of checksums: {0}")]
    List(Box<Self>),
    #[error("it does not name {name:?}")]
    Unlisted { name: String },
    #[error("its {algorithm} checksum is {found}, and not {expected}")]
    Mismatch { algorithm: &'static str, found: String, expected: String },
    #[error("cannot unpack it: {0}")]
    Unpack(io::Error),
    #[error("git {action} failed: {words}")]
    Git { action: String, words: String },
    #[error("it is over this node's decompression_size_limit, {max_bytes}")]
    TooHeavy { max_bytes: u64 },
    #[error("the subdirectory {pattern:?} must match one directory, and matches {count}")]
    Subdirectory { pattern: String, count: usize },
    #[error(r#"mode = "file" needs an archive of one file"#)]
    NotOneFile,
}

/// The whole life of the warden's process, and so also of the fetcher's.
pub fn run_fetcher() -> ! {
    let code = match start() {
        Ok((Turned::Warden(fetcher), _)) => match fetcher.watch(io::stdin().as_fd()) {
            Ok(end) => end.exit_status().or(end.terminating_signal().map(|it| 128 + it)),
            Err(_) => None,
        },
        Ok((Turned::Inmate, order)) => {
            tell(
                &fetch(&order)
                    .map_or_else(|why| Report::Failed(why.to_string()), |()| Report::Done),
            );
            Some(0)
        }
        Err(why) => {
            tell(&Report::Failed(why.to_string()));
            None
        }
    };
    std::process::exit(code.unwrap_or(1))
}

fn start() -> io::Result<(Turned, Order)> {
    close_inherited_descriptors()?;
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let order =
        serde_json::from_str(&line).map_err(|_| io::Error::other("its order is garbled"))?;
    Ok((Inmate::fork()?, order))
}

fn tell(report: &Report) {
    // If the agent has gone, the warden is about to end this process.
    let _ = serde_json::to_string(report).map(|line| writeln!(io::stdout(), "{line}"));
}

fn fetch(order: &Order) -> Result<(), Error> {
    let origin = order.artifact.origin()?;
    match &origin.retrieval {
        Retrieval::Http(download) => {
            // The host's authorities may be in any place, so they are read while all is in sight.
            let authorities = rustls_native_certs::load_native_certs().certs;
            confine::confine(order)?;
            confine::limit_memory()?;
            let client = http::Client::new(order, &origin.url, authorities)?;
            let file = client.download(download)?;
            unpack::unpack(file, download, Path::new(CONTENT), &order.config)
                .map_err(Error::Unpack)?;
        }
        Retrieval::Git(repository) => {
            confine::confine(order)?;
            git::clone(&origin.url, repository, order)?;
        }
    }
    let chosen = choose(origin.subdirectory.as_deref().unwrap_or_default())?;
    if order.artifact.mode == ArtifactMode::File {
        return keep_only_file(&chosen);
    }
    Ok(fs::rename(&chosen, RESULT).context("move", &chosen)?)
}

/// The one directory that `pattern` matches, by way of no symlink.
fn choose(pattern: &str) -> Result<PathBuf, Error> {
    let mut matches = vec![PathBuf::from(CONTENT)];
    for part in pattern.split_terminator('/') {
        let entries = matches.iter().map(|it| entries(it)).collect::<Result<Vec<_>, _>>()?;
        let is_match = |(path, kind): &(PathBuf, fs::FileType)| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            kind.is_dir() && wildcard_match(part, &name)
        };
        matches = entries.into_iter().flatten().filter(is_match).map(|(path, _)| path).collect();
    }
    match <[_; 1]>::try_from(matches) {
        Ok([only]) => Ok(only),
        Err(others) => {
            Err(Error::Subdirectory { pattern: pattern.to_owned(), count: others.len() })
        }
    }
}

fn keep_only_file(directory: &Path) -> Result<(), Error> {
    match entries(directory)?.as_slice() {
        [(inner, kind)] if kind.is_dir() => keep_only_file(inner),
        [(_, kind)] if kind.is_file() => {
            Ok(fs::rename(directory, RESULT).context("move", directory)?)
        }
        _ => Err(Error::NotOneFile),
    }
}

fn entries(directory: &Path) -> linux::Result<Vec<(PathBuf, fs::FileType)>> {
    let look =
        |entry: io::Result<fs::DirEntry>| entry.and_then(|it| Ok((it.path(), it.file_type()?)));
    fs::read_dir(directory).and_then(|all| all.map(look).collect()).context("list", directory)
}
