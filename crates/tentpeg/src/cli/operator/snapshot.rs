//! `tentpeg operator snapshot`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use api::client::{Client, routes};
use linux::durable;
use server::snapshot::{MAGIC, MAX_BYTES, Snapshot};
use tempfile::NamedTempFile;

use crate::cli::format::{self, Fields, Page, row};
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the cluster's state to a file. It opens only with the servers' key_file
    #[command(after_help = "Examples:\n  tentpeg operator snapshot save backup.snap")]
    Save(Transfer),
    /// Check a snapshot, and say what it holds. This needs neither a server nor the key
    #[command(after_help = "Examples:\n  tentpeg operator snapshot inspect backup.snap")]
    Inspect {
        /// The snapshot
        file: PathBuf,
    },
    /// Replace all of the cluster's state with a snapshot's
    #[command(after_help = "Examples:\n  tentpeg operator snapshot restore backup.snap")]
    Restore(Transfer),
}

#[derive(clap::Args)]
pub struct Transfer {
    /// The snapshot
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Save(it) => save(&it.connection.client()?, &it.file),
            Self::Inspect { file } => inspect(&file),
            Self::Restore(it) => restore(&it.connection.client()?, &it.file),
        }
    }
}

fn save(client: &Client, path: &Path) -> Outcome {
    let mut file = Vec::new();
    for chunk in client.download(&routes::save_snapshot())? {
        file.extend(chunk?);
    }
    Snapshot::read(&file).context("nothing was saved")?;
    replace(path, &file).with_context(|| format!("cannot write {}", path.display()))?;
    output::done(format!("State file written to {}", path.display()))
}

/// An earlier backup stays until this one is whole and durable.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut draft = NamedTempFile::new_in(durable::directory_of(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(durable::sync_parent(path)?)
}

fn inspect(path: &Path) -> Outcome {
    let file = read(path)?;
    let snapshot = Snapshot::read(&file).with_context(|| path.display().to_string())?;
    let about = &snapshot.about;
    let head = Fields::default()
        .and("Created", format::unix_time(about.created.0))
        .and_some("Cluster", about.cluster)
        .and("Size", format::bytes(file.len() as u64))
        .and("Index", about.index)
        .and("Epoch", about.epoch.0)
        .and("Version", &about.version);
    let mut page = Page::new(head.render());
    let counts = snapshot.counts().into_iter().map(|(kind, count)| row![kind, count]);
    page.section("Contents", format::table("Type|Count", counts));
    output::done(page)
}

fn restore(client: &Client, path: &Path) -> Outcome {
    let file = read(path)?;
    Snapshot::read(&file).with_context(|| path.display().to_string())?;
    client.upload(&routes::restore_snapshot(), file)?;
    output::done("Snapshot Restored")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    load(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Of a file that is no snapshot, only the start, which is enough for [`Snapshot::read`] to say so.
fn load(path: &Path) -> io::Result<Vec<u8>> {
    let (source, mut file) = (File::open(path)?, Vec::new());
    (&source).take(MAGIC.len() as u64).read_to_end(&mut file)?;
    if !file.starts_with(MAGIC) {
        return Ok(file);
    }
    let most = MAX_BYTES as u64;
    // A pipe states no length, so what comes is counted too.
    if source.metadata()?.len() > most
        || source.take(most).read_to_end(&mut file)? + MAGIC.len() > MAX_BYTES
    {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", most >> 20)));
    }
    Ok(file)
}
