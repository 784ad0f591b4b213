//! Outcomes on durable storage, one file for each attempt, kept until the agent removes them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use linux::files::{if_present, names_in, remove_file};
use linux::{Context, Result, durable};
use model::AttemptId;
use serde::{Deserialize, Serialize};

use crate::crash::{self, Point};
use crate::sealed::{seal, unseal};
use crate::{Damage, Outcome};

/// Marks a file that is not yet whole.
const DRAFT: &str = ".new";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExitsDir {
    path: PathBuf,
}

impl ExitsDir {
    /// `path` is absolute. The agent makes the directory; a keeper never does.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Every attempt that has something here to remove. That includes one whose keeper was cut off
    /// while saving, for which [`Self::read`] finds nothing.
    pub fn attempts(&self) -> Result<BTreeSet<AttemptId>> {
        let names = names_in(&self.path)?;
        Ok(names.iter().filter_map(|name| name.trim_end_matches(DRAFT).parse().ok()).collect())
    }

    /// `None` if there is no record.
    pub fn read(&self, attempt: &AttemptId) -> Result<Option<Result<Outcome, Damage>>> {
        let [path, _] = self.paths(attempt);
        Ok(if_present(fs::read(&path).context("read", &path))?.map(|bytes| unseal(&bytes)))
    }

    pub fn remove(&self, attempt: &AttemptId) -> Result<()> {
        self.paths(attempt).iter().try_for_each(|path| remove_file(path))
    }

    pub(crate) fn save(&self, attempt: &AttemptId, outcome: &Outcome) -> io::Result<()> {
        let [path, draft] = self.paths(attempt);
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&seal(outcome)?)?;
            file.sync_all()?;
            crash::reach(Point::ExitDrafted);
            fs::rename(&draft, &path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        Ok(durable::sync_directory(&self.path)?)
    }

    fn paths(&self, attempt: &AttemptId) -> [PathBuf; 2] {
        ["", DRAFT].map(|suffix| self.path.join(format!("{attempt}{suffix}")))
    }
}
