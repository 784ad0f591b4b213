//! The embedded store: one SQLite table, with a checksum on each row.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Row};

use crate::batch::{self, Batch, checksum};
use crate::error::{At, Error};
use crate::files::{self, Witness};
use crate::writer::{Pairs, Writer};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"TPEG");
const FORMAT: i32 = 1;
const PAGE_BYTES: u64 = 4096;

/// Rows lie in the order in which they were made, apart from the index of their keys. Keys are
/// mostly random, so this keeps the values out of the pages that commits scatter their writes over.
const PAIRS: &str = "
    CREATE TABLE pairs (
        key TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER NOT NULL
    ) STRICT;";
const HISTORY: &str = "
    CREATE TABLE history (commits INTEGER NOT NULL) STRICT;
    INSERT INTO history VALUES (0);";
/// Unlike `INSERT OR REPLACE`, it leaves the index alone if the key is there.
const PUT: &str = "
    INSERT INTO pairs VALUES (?1, ?2, ?3)
    ON CONFLICT DO UPDATE SET value = excluded.value, checksum = excluded.checksum";

/// How long the log may grow before it is folded into the database. The least is SQLite's default.
const LOG_PAGES: RangeInclusive<u32> = 1000..=16_000;

/// An open store, which no other process can open until this is dropped.
#[derive(Debug)]
pub struct Store {
    path: PathBuf,
    connection: Connection,
    witness: Witness,
    commits: i64,
    log_pages: u32,
}

impl Store {
    /// Opens the store at `path`. If nothing is there, makes an empty one, and its directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let log_length = files::length(&files::with_suffix(path, files::LOG_SUFFIX))?;
        let witness_length = files::length(&files::with_suffix(path, files::WITNESS_SUFFIX))?;
        match files::length(path)? {
            None if log_length.is_some_and(|length| length > 0) => {
                return Err(Error::damaged(path, "it is missing, though its log is there"));
            }
            None if witness_length.is_some_and(|length| length > 0) => {
                return Err(Error::damaged(path, "it is missing, though it has had commits"));
            }
            None => create(path)?,
            // SQLite would take an empty file for a new database, and delete its log.
            Some(length) if length < PAGE_BYTES => {
                return Err(Error::damaged(path, format!("it has only {length} bytes")));
            }
            Some(_) => {}
        }

        let connection = connect(path).at(path)?;
        check_format(&connection, path)?;
        let commits = connection.query_one("SELECT commits FROM history", [], |row| row.get(0));
        let commits = commits.at(path)?;
        let witness = Witness::open(path)?;
        let acknowledged = witness.commits();
        if commits < acknowledged {
            let reason = format!("it holds {commits} of the {acknowledged} commits made to it");
            return Err(Error::damaged(path, reason));
        }
        Ok(Self {
            path: path.to_owned(),
            connection,
            witness,
            commits,
            log_pages: *LOG_PAGES.start(),
        })
    }

    /// Every key with its value, in the order of the keys. Damage may first be noticed here.
    pub fn load(&self) -> Result<Pairs, Error> {
        let mut pairs = Pairs::new();
        self.scan(|key, value| pairs.push((key.to_owned(), value.to_vec())))?;
        pairs.sort_unstable();
        Ok(pairs)
    }

    /// As [`Self::load`], but one pair at a time, and in no order.
    pub fn scan(&self, mut take: impl FnMut(&str, &[u8])) -> Result<(), Error> {
        let Self { path, connection, .. } = self;
        // A scan alone would not notice a page that has lost some of its rows, or of their keys.
        let verdict: String = connection.pragma_query_one(None, "integrity_check").at(path)?;
        if verdict != "ok" {
            return Err(Error::damaged(path, verdict.replace('\n', " ")));
        }
        let mut select = connection.prepare("SELECT key, value, checksum FROM pairs").at(path)?;
        let mut rows = select.query([]).at(path)?;
        while let Some(row) = rows.next().at(path)? {
            let (key, value, sum) = columns(row).at(path)?;
            if sum != checksum(key, value) {
                return Err(Error::damaged(path, format!("the checksum of {key:?} is wrong")));
            }
            take(key, value);
        }
        // It is sound, so closing may now fold the log into the database.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).at(path)?;
        Ok(())
    }

    /// Moves the rows of a store that was made with its values inside the index, where writing them
    /// costs several times as much. It is one transaction, and every release reads either layout.
    ///
    /// Call it once the contents have proved sound. After a failure the store works as it did.
    pub fn rearrange(&mut self) -> Result<(), Error> {
        self.rearrange_within(files::free_bytes(&self.path)?)
    }

    fn rearrange_within(&mut self, free_bytes: u64) -> Result<(), Error> {
        let Self { path, connection, .. } = self;
        let layout = "SELECT wr FROM pragma_table_list('pairs')";
        if !connection.query_one(layout, [], |row| row.get::<_, bool>(0)).at(path)? {
            return Ok(());
        }
        // With room for a copy in the log but not for another in the database, the move would be
        // committed, and leave the disk full for good. The third copy is a margin.
        let pages: u32 = connection.pragma_query_one(None, "page_count").at(path)?;
        let needed = 3 * u64::from(pages) * PAGE_BYTES;
        if free_bytes < needed {
            let cause = io::Error::other(format!("a new layout needs {needed} bytes of free disk"));
            return Err(Error::Io { path: path.clone(), cause });
        }
        let moved = connection.transaction().and_then(|transaction| {
            transaction.execute_batch(&format!(
                "ALTER TABLE pairs RENAME TO former; {PAIRS}
                 INSERT INTO pairs SELECT * FROM former; DROP TABLE former;"
            ))?;
            transaction.commit()
        });
        // The log has grown to the size of the store, and may have filled the disk.
        let emptied = self.empty_log();
        moved.at(&self.path).and(emptied)
    }

    /// Applies all of the batches, in order, with one sync.
    ///
    /// After a failure the store reads as it did before, and can be tried again. But if the
    /// process ends first, the failed commit may turn out to have happened, as a whole.
    pub fn commit(&mut self, batches: &[Batch]) -> Result<(), Error> {
        batches.iter().try_for_each(batch::check_size)?;
        if batches.iter().all(Vec::is_empty) {
            return Ok(());
        }
        self.write(Onto::Contents, batches)
    }

    /// Rewrites the files, so that nothing is left in them of values that were replaced.
    pub fn scrub(&self) -> Result<(), Error> {
        self.connection.execute_batch("VACUUM").at(&self.path)?;
        self.empty_log()
    }

    fn empty_log(&self) -> Result<(), Error> {
        self.connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).at(&self.path)
    }

    fn write(&mut self, onto: Onto, batches: &[Batch]) -> Result<(), Error> {
        self.fit_log().at(&self.path)?;
        write(&mut self.connection, onto, batches, self.commits + 1).at(&self.path)?;
        self.commits += 1;
        self.witness.record(self.commits);
        Ok(())
    }

    /// Folding the log in takes two syncs and scattered writes, so a large store does it less often,
    /// and caches more. A small one keeps a short log, which is quick to recover and to sync.
    fn fit_log(&mut self) -> rusqlite::Result<()> {
        let pages: u32 = self.connection.pragma_query_one(None, "page_count")?;
        let log_pages = (pages / 4000 * 1000).clamp(*LOG_PAGES.start(), *LOG_PAGES.end());
        if log_pages != self.log_pages {
            self.connection.pragma_update(None, "wal_autocheckpoint", log_pages)?;
            self.connection.pragma_update(None, "cache_size", log_pages / 2)?;
            self.log_pages = log_pages;
        }
        Ok(())
    }
}

impl Writer for Store {
    fn commit(&mut self, batches: &[Batch]) -> Result<(), Error> {
        Store::commit(self, batches)
    }

    /// The lock on the file cannot be lost.
    fn confirm(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn replace(&mut self, pairs: Pairs) -> Result<(), Error> {
        self.write(Onto::Nothing, &batch::singly(pairs)?)
    }
}

/// What a write's batches are applied to.
enum Onto {
    Contents,
    Nothing,
}

/// Builds the database under another name, so that a file at `path` is always a whole store.
fn create(path: &Path) -> Result<(), Error> {
    files::create_parents(path)?;
    let draft = files::with_suffix(path, ".new");
    files::remove(&draft)?;
    files::remove(&files::with_suffix(&draft, files::LOG_SUFFIX))?;
    files::remove(&files::with_suffix(path, files::WITNESS_SUFFIX))?;

    // SQLite gives its log the database's permissions.
    let file = files::open_private(&draft)?;
    let setup = format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         BEGIN;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {PAIRS} {HISTORY}
         COMMIT;
         PRAGMA journal_mode = WAL;"
    );
    open_exclusively(&draft).and_then(|connection| connection.execute_batch(&setup)).at(path)?;
    file.sync_all().at(&draft)?;
    fs::rename(&draft, path).at(path)?;
    files::sync_parent(path)
}

fn open_exclusively(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    // Until the file has proved sound, closing it must leave the evidence as it is.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Set before the first read, this also spares the log a shared-memory file.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(connection)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = open_exclusively(path)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cell_size_check = ON")?;
    Ok(connection)
}

fn check_format(connection: &Connection, path: &Path) -> Result<(), Error> {
    let number = |name| connection.pragma_query_one::<i32>(None, name).at(path);
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(()),
        (APPLICATION_ID, found) if found > FORMAT => {
            Err(Error::NewerFormat { path: path.to_owned(), found, supported: FORMAT })
        }
        _ => Err(Error::damaged(path, "it is not a Tentpeg store")),
    }
}

fn columns<'a>(row: &'a Row) -> rusqlite::Result<(&'a str, &'a [u8], u32)> {
    Ok((row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_blob()?, row.get(2)?))
}

fn write(
    connection: &mut Connection,
    onto: Onto,
    batches: &[Batch],
    commits: i64,
) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    if let Onto::Nothing = onto {
        transaction.execute("DELETE FROM pairs", [])?;
    }
    {
        let mut put = transaction.prepare(PUT)?;
        let mut delete = transaction.prepare("DELETE FROM pairs WHERE key = ?1")?;
        // Only the last word on a key counts, and some keys are in every batch.
        let changes = batches.iter().flatten().map(|(key, value)| (key, value));
        for (key, value) in BTreeMap::from_iter(changes) {
            match value {
                Some(value) => put.execute((key, value, checksum(key, value)))?,
                None => delete.execute([key])?,
            };
        }
    }
    transaction.execute("UPDATE history SET commits = ?1", [commits])?;
    transaction.commit()
}

#[cfg(test)]
mod tests;
