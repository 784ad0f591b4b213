//! The ledger on disk. A damaged one is set aside and an unreadable one is done without: the
//! planner rebuilds its records from the host and the server. One that turns out damaged while in
//! use is written anew from memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::{ClaimId, Index};
use reconcile::{Change, Ledger, Write};
use store::{Batch, Store};

/// Of the keys and values. The store has a version of its own, for the file. Format 1 has no debts,
/// format 2 no containers or networks, and format 3 no services, templates or artifacts. A release
/// would take what it does not know for damage.
const FORMAT: u32 = 4;
const DEBT_PREFIX: &str = "debt/";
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
    /// What the planner believes to be stored, and so would not write again.
    contents: Contents,
    /// Whether the file has yet to be set aside.
    is_damaged: bool,
}

type Contents = BTreeMap<String, Vec<u8>>;

impl LedgerFile {
    pub fn open(path: PathBuf) -> Result<(Self, Ledger), LedgerError> {
        let mut file = Self {
            path,
            store: None,
            owed: Batch::new(),
            contents: Contents::new(),
            is_damaged: false,
        };
        let ledger = match file.load() {
            Ok((ledger, contents)) => {
                file.contents = contents;
                ledger
            }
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

    fn load(&mut self) -> Result<(Ledger, Contents), LedgerError> {
        let (store, ledger, contents) = match read(&self.path) {
            Err(
                error @ (LedgerError::BadEntry { .. }
                | LedgerError::Store(store::Error::Damaged { .. })),
            ) => {
                let moved_to = store::set_aside(&self.path)?;
                tracing::warn!(
                    path = %moved_to.display(),
                    %error,
                    "the ledger is damaged: set it aside; rebuilding it from the host and the server"
                );
                read(&self.path)?
            }
            result => result?,
        };
        self.store = Some(store);
        self.owed = vec![(FORMAT_KEY.to_owned(), Some(FORMAT.to_string().into_bytes()))];
        Ok((ledger, contents))
    }

    pub fn write(&mut self, write: Write) -> Result<(), LedgerError> {
        self.apply(write.iter().map(encode).collect::<Result<_, _>>()?)
    }

    fn apply(&mut self, changes: Batch) -> Result<(), LedgerError> {
        match self.commit(&changes) {
            Err(error @ LedgerError::Store(store::Error::Damaged { .. })) => {
                tracing::warn!(%error, "setting the ledger aside, and writing it anew");
                (self.store, self.is_damaged) = (None, true);
                self.commit(&changes)?;
            }
            result => result?,
        }
        for (key, value) in changes {
            match value {
                Some(value) => self.contents.insert(key, value),
                None => self.contents.remove(&key),
            };
        }
        Ok(())
    }

    fn commit(&mut self, changes: &Batch) -> Result<(), LedgerError> {
        if self.store.is_none() {
            self.reopen()?;
        }
        // A job can fill a batch by itself. All the batches of one commit are one transaction.
        let batches: Vec<_> = self.owed.iter().chain(changes).map(|it| vec![it.clone()]).collect();
        if let Some(store) = &mut self.store {
            store.commit(&batches)?;
        }
        self.owed.clear();
        Ok(())
    }

    /// Owes the file whatever makes it hold what the planner believes.
    fn reopen(&mut self) -> Result<(), LedgerError> {
        if self.is_damaged && self.path.exists() {
            store::set_aside(&self.path)?;
        }
        self.is_damaged = false;
        // The planner began without what is in there, and would never delete it.
        let (unseen, stored) = self.load()?;
        let allocs = unseen.allocs.into_keys().map(Change::DeleteAlloc);
        for change in allocs.chain(unseen.jobs.into_keys().map(Change::DeleteJob)) {
            self.owed.push(encode(&change)?);
        }
        // After a reboot a debt is all that is left of a mount, so it stays for the next agent.
        for (key, debt) in stored.into_iter().filter(|(key, _)| key.starts_with(DEBT_PREFIX)) {
            self.contents.entry(key).or_insert(debt);
        }
        self.owed.extend(self.contents.clone().into_iter().map(|(key, value)| (key, Some(value))));
        Ok(())
    }
}

fn read(path: &Path) -> Result<(Store, Ledger, Contents), LedgerError> {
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
    Ok((store, ledger, entries.into_iter().collect()))
}

fn encode(change: &Change) -> serde_json::Result<(String, Option<Vec<u8>>)> {
    let job_key = |index: Index| format!("job/{index}");
    let debt_key = |id: &ClaimId| format!("{DEBT_PREFIX}{}/{}", id.alloc, id.label);
    Ok(match change {
        Change::Position(position) => ("position".to_owned(), Some(serde_json::to_vec(position)?)),
        Change::PutJob(job) => (job_key(job.index), Some(serde_json::to_vec(job)?)),
        Change::DeleteJob(index) => (job_key(*index), None),
        Change::PutAlloc(id, record) => (format!("alloc/{id}"), Some(serde_json::to_vec(record)?)),
        Change::DeleteAlloc(id) => (format!("alloc/{id}"), None),
        Change::PutDebt(id, debt) => (debt_key(id), Some(serde_json::to_vec(debt)?)),
        Change::DeleteDebt(id) => (debt_key(id), None),
    })
}

fn decode(key: &str, value: &[u8]) -> Option<Change> {
    Some(match key.split_once('/').unwrap_or((key, "")) {
        ("position", "") => Change::Position(serde_json::from_slice(value).ok()?),
        ("job", _) => Change::PutJob(Arc::new(serde_json::from_slice(value).ok()?)),
        ("alloc", id) => Change::PutAlloc(id.parse().ok()?, serde_json::from_slice(value).ok()?),
        ("debt", id) => {
            let (alloc, label) = id.split_once('/')?;
            let id = ClaimId { alloc: alloc.parse().ok()?, label: label.into() };
            Change::PutDebt(id, serde_json::from_slice(value).ok()?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A sample has one key and its value on each line.
    fn store_sample(path: &Path, sample: &str) {
        let pairs = sample.lines().map(|line| line.split_once(' ').unwrap());
        let batch = pairs.map(|(key, value)| (key.to_owned(), Some(value.into()))).collect();
        Store::open(path).unwrap().commit(&[batch]).unwrap();
    }

    fn read_sample(sample: &str) -> Ledger {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        store_sample(&path, sample);
        LedgerFile::open(path).unwrap().1
    }

    #[test]
    fn the_first_format_is_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v1.txt"));
        let record = ledger.allocs.values().next().unwrap();
        assert_eq!((record.open["t"].number, record.status.tasks["t"].restarts), (2, 1));
        assert!(record.stop.is_some() && record.open["t"].stopping.is_some());
        assert_eq!(ledger.jobs[&record.job_index].spec.name, "db");
        assert_eq!(ledger.position.unwrap().index, Index(14));
    }

    #[test]
    fn the_second_format_is_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v2.txt"));
        let (claim, debt) = ledger.debts.first_key_value().unwrap();
        assert_eq!((&*claim.label, &*debt.handle.plugin), ("data/1", "local"));
        assert!(
            debt.tag.sharing == model::Sharing::Exclusive
                && ledger.allocs.contains_key(&claim.alloc)
        );
    }

    #[test]
    fn the_third_format_is_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v3.txt"));
        let record = ledger.allocs.values().next().unwrap();
        let group = &ledger.jobs[&record.job_index].spec.groups[0];
        assert_eq!(group.network.mode, model::NetworkMode::Cni("lan".into()));
        let container = group.tasks[0].driver.container().unwrap();
        assert_eq!((&*container.image.name, container.volumes.len()), ("registry.test/db:1", 1));
        assert_eq!(record.status.tasks["t"].events[2].kind.to_string(), "Downloading image");
        assert_eq!(group.disconnect, model::Disconnect::default());
    }

    #[test]
    fn artifacts_and_a_prestop_in_the_fourth_format_are_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v4-artifacts.txt"));
        let record = ledger.allocs.values().next().unwrap();
        let group = &ledger.jobs[&record.job_index].spec.groups[0];
        let task = &group.tasks[0];
        assert!(
            task.role.is_prestop()
                && task.artifacts[0].chown
                && task.volume_mounts[0].subpath.is_some()
        );
        assert_eq!(group.disk_carry, model::DiskCarry::AnyNode);
        assert_eq!(record.prestop.as_ref().unwrap().paused.len(), 1);
    }

    #[test]
    fn a_lease_in_the_third_format_is_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v3-lease.txt"));
        let record = ledger.allocs.values().next().unwrap();
        let lease = ledger.jobs[&record.job_index].spec.groups[0].lease().unwrap();
        assert_eq!((lease.period.as_secs(), lease.grace.as_secs()), (20, 5));
        assert!(record.stop.unwrap().is_forfeit());
        assert_eq!(record.status.tasks["t"].events[4].kind, model::EventKind::LeaseExpired);
    }

    #[test]
    fn services_in_the_fourth_format_are_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v4-services.txt"));
        let record = ledger.allocs.values().next().unwrap();
        assert_eq!(ledger.jobs[&record.job_index].spec.groups[0].services[0].checks.len(), 4);
        assert_eq!(record.status.services[0].checks[0].health, model::Health::Warning);
        assert_eq!(record.open["t"].stopping.unwrap().cause, reconcile::StopCause::Unhealthy);
    }

    #[test]
    fn rendered_files_in_the_fourth_format_are_read() {
        let ledger = read_sample(include_str!("../../tests/ledger-v4-templates.txt"));
        let record = ledger.allocs.values().next().unwrap();
        let file = record.rendered["t"][&0];
        assert_eq!((file.written.findings, file.written.output, file.told), (u64::MAX, 3, 4));
        assert!(record.status.turns.is_asking);
    }

    #[test]
    fn a_ledger_that_opens_late_keeps_its_debts_even_if_it_is_then_written_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        let (mut file, _) = LedgerFile::open(path.clone()).unwrap();
        file.store = None;
        store_sample(&path, include_str!("../../tests/ledger-v2.txt"));

        for is_damaged in [false, true] {
            file.is_damaged = is_damaged;
            file.write(Vec::new()).unwrap();
            file.store = None;
            let (_, ledger, _) = read(&path).unwrap();
            assert_eq!((ledger.allocs.len(), ledger.debts.len()), (0, 1));
        }
    }

    #[test]
    fn a_ledger_that_is_damaged_while_in_use_is_set_aside_and_written_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        let (mut file, _) = LedgerFile::open(path.clone()).unwrap();
        // More than SQLite caches, so that it has to read the damage.
        let pair = |number: u8| (number.to_string(), vec![number; 900 << 10]);
        file.apply((0..6).map(pair).map(|(key, value)| (key, Some(value))).collect()).unwrap();
        file.apply(vec![("5".to_owned(), None)]).unwrap();
        for path in [path.clone(), path.with_extension("db-wal")] {
            fs::write(&path, vec![0xff; path.metadata().unwrap().len() as usize]).unwrap();
        }

        file.apply(vec![("0".to_owned(), None)]).unwrap();
        drop(file);
        assert!(path.with_extension("db.damaged-1").exists());
        let format = (FORMAT_KEY.to_owned(), FORMAT.to_string().into_bytes());
        let expected: Vec<_> = (1..5).map(pair).chain([format]).collect();
        assert!(Store::open(&path).unwrap().load().unwrap() == expected);
    }
}
