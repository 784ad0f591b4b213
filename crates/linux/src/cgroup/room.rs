//! Raising a cgroup's limits for a short-lived helper that must run in it, and lowering them again.

use std::path::{Path, PathBuf};

use super::hierarchy::Version;
use super::{Cgroup, Controller, files};
use crate::Result;

/// An amount of each of the two things whose limits can keep a program from starting.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    pub memory_bytes: u64,
    pub pids: u64,
}

impl Need {
    pub const fn times(self, count: u64) -> Self {
        Self { memory_bytes: self.memory_bytes * count, pids: self.pids * count }
    }
}

/// The limits that are raised at present.
#[derive(Debug, Default)]
pub struct Room {
    /// Each with its proper value.
    raised: Vec<(Limit, u64)>,
}

impl Room {
    /// Raises whichever limit leaves less than `need` unused, and only by the difference.
    pub fn make(&mut self, cgroup: &Cgroup, need: Need) -> Result<()> {
        for controller in [Controller::Memory, Controller::Pids] {
            let Some((version, directory)) = cgroup.place_of(controller)? else { continue };
            let limit = Limit { controller, version, directory: directory.to_owned() };
            let Some(present) = limit.value()? else { continue };
            let wanted = limit.used()? + limit.part_of(need);
            if wanted > present {
                if self.raised.iter().all(|(other, _)| *other != limit) {
                    self.raised.push((limit.clone(), present));
                }
                limit.files().iter().rev().try_for_each(|file| limit.write(file, wanted))?;
            }
        }
        Ok(())
    }

    /// Lowers those limits that would still leave `spare` unused.
    pub fn give_back_unused(&mut self, spare: Need) {
        self.raised.retain(|(limit, proper)| {
            let fits = limit.used().is_ok_and(|used| used + limit.part_of(spare) <= *proper);
            !(fits && limit.lower(*proper).is_ok())
        });
    }

    /// Lowers them all. If more memory is in use by now, v2 kills, and v1 fails with `EBUSY`.
    pub fn give_back(&mut self) -> Result<()> {
        self.raised.drain(..).try_for_each(|(limit, proper)| limit.lower(proper))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Limit {
    controller: Controller,
    version: Version,
    directory: PathBuf,
}

impl Limit {
    /// None may be below the one before it.
    fn files(&self) -> &'static [&'static str] {
        match (self.controller, self.version) {
            (Controller::Pids, _) => &["pids.max"],
            (_, Version::V1) => &["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"],
            (_, Version::V2) => &["memory.max"],
        }
    }

    fn part_of(&self, need: Need) -> u64 {
        if self.controller == Controller::Pids { need.pids } else { need.memory_bytes }
    }

    /// `None` for `max`.
    fn value(&self) -> Result<Option<u64>> {
        Ok(files::read(&self.directory, self.files()[0])?.and_then(|it| it.trim().parse().ok()))
    }

    fn used(&self) -> Result<u64> {
        match self.controller {
            Controller::Pids => {
                Ok(files::read_number(&self.directory, "pids.current")?.unwrap_or(0))
            }
            _ => memory_held(self.version, &self.directory),
        }
    }

    fn lower(&self, value: u64) -> Result<()> {
        self.files().iter().try_for_each(|file| self.write(file, value))
    }

    fn write(&self, file: &str, value: u64) -> Result<()> {
        files::write_if_present(&self.directory, file, value).map(drop)
    }
}

/// All but the page cache, which the kernel can take back.
fn memory_held(version: Version, directory: &Path) -> Result<u64> {
    let (total, cache) = match version {
        Version::V1 => ("memory.usage_in_bytes", ["total_active_file", "total_inactive_file"]),
        Version::V2 => ("memory.current", ["active_file", "inactive_file"]),
    };
    let cache = files::read_fields(directory, "memory.stat", cache)?.into_iter().flatten().sum();
    Ok(files::read_number(directory, total)?.unwrap_or(0).saturating_sub(cache))
}
