//! The ledger on disk. A damaged one is set aside and an unreadable one is done without: the
//! planner rebuilds its records from the host and the server.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::Index;
use reconcile::{Change, Ledger, Write};
use store::{Batch, Store};

/// Of the keys and values. The store has a version of its own, for the file.
const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "format";

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{path} is damaged: its entry {key:?} is unreadable")]
    BadEntry { path: PathBuf, key: String },
    #[error("{path} has format {found}, from a newer Tentpeg; this one reads format {FORMAT}")]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("cannot encode a ledger entry: {0}")]
    Encode(#[from] serde_json::Error),
}

pub(crate) struct LedgerFile {
    path: PathBuf,
    /// `None` while it cannot be opened.
    store: Option<Store>,
    /// To be done with the next write.
    owed: Batch,
}

impl LedgerFile {
    pub fn open(path: PathBuf) -> Result<(Self, Ledger), LedgerError> {
        let mut file = Self { path, store: None, owed: Batch::new() };
        let ledger = match file.load() {
            Ok(ledger) => ledger,
            Err(
                error @ LedgerError::Store(store::Error::Full { .. } | store::Error::Io { .. }),
            ) => {
                tracing::error!(%error, "going on without the ledger; no new task can start");
                Ledger::default()
            }
            Err(error) => return Err(error),
        };
        Ok((file, ledger))
    }

    fn load(&mut self) -> Result<Ledger, LedgerError> {
        let (store, ledger) = match read(&self.path) {
            Err(
                error @ (LedgerError::BadEntry { .. }
                | LedgerError::Store(store::Error::Damaged { .. })),
            ) => {
                let moved_to = store::set_aside(&self.path)?;
                tracing::warn!(
                    "{error}; set it aside as {}, and rebuilding it from the host and the server",
                    moved_to.display()
                );
                read(&self.path)?
            }
            result => result?,
        };
        self.store = Some(store);
        self.owed = vec![(FORMAT_KEY.to_owned(), Some(FORMAT.to_string().into_bytes()))];
        Ok(ledger)
    }

    pub fn write(&mut self, write: Write) -> Result<(), LedgerError> {
        if self.store.is_none() {
            // The planner began without what is in there, and would never delete it.
            let unseen = self.load()?;
            let allocs = unseen.allocs.into_keys().map(Change::DeleteAlloc);
            for change in allocs.chain(unseen.jobs.into_keys().map(Change::DeleteJob)) {
                self.owed.push(encode(&change)?);
            }
        }
        // A job can fill a batch by itself. All the batches of one commit are one transaction.
        let changes = write.iter().map(encode).collect::<Result<Batch, _>>()?;
        let batches: Vec<_> = self.owed.iter().cloned().chain(changes).map(|it| vec![it]).collect();
        if let Some(store) = &mut self.store {
            store.commit(&batches)?;
        }
        self.owed.clear();
        Ok(())
    }
}

fn read(path: &Path) -> Result<(Store, Ledger), LedgerError> {
    let store = Store::open(path)?;
    let entries = store.load()?;
    let bad_entry = |key: &str| LedgerError::BadEntry { path: path.to_owned(), key: key.into() };
    let (format, entries): (Vec<_>, _) =
        entries.into_iter().partition(|(key, _)| key == FORMAT_KEY);
    if let Some((key, value)) = format.first() {
        let found = serde_json::from_slice(value).map_err(|_| bad_entry(key))?;
        if found > FORMAT {
            return Err(LedgerError::NewerFormat { path: path.to_owned(), found });
        }
    }
    let mut ledger = Ledger::default();
    for (key, value) in &entries {
        ledger.apply(decode(key, value).ok_or_else(|| bad_entry(key))?);
    }
    Ok((store, ledger))
}

fn encode(change: &Change) -> serde_json::Result<(String, Option<Vec<u8>>)> {
    let job_key = |index: Index| format!("job/{index}");
    Ok(match change {
        Change::Position(position) => ("position".to_owned(), Some(serde_json::to_vec(position)?)),
        Change::PutJob(job) => (job_key(job.index), Some(serde_json::to_vec(job)?)),
        Change::DeleteJob(index) => (job_key(*index), None),
        Change::PutAlloc(id, record) => (format!("alloc/{id}"), Some(serde_json::to_vec(record)?)),
        Change::DeleteAlloc(id) => (format!("alloc/{id}"), None),
    })
}

fn decode(key: &str, value: &[u8]) -> Option<Change> {
    Some(match key.split_once('/').unwrap_or((key, "")) {
        ("position", "") => Change::Position(serde_json::from_slice(value).ok()?),
        ("job", _) => Change::PutJob(Arc::new(serde_json::from_slice(value).ok()?)),
        ("alloc", id) => Change::PutAlloc(id.parse().ok()?, serde_json::from_slice(value).ok()?),
        _ => return None,
    })
}
