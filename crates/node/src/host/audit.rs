//! Lists all that this agent's instance has on the host, from the host alone.

use std::collections::BTreeSet;
use std::path::PathBuf;

use model::call::HoldingKind;
use model::{AttemptId, PluginId, VolumeHandle};

use super::Host;
use crate::lock;
use crate::sighting::{Owner, Sighting};

impl Host {
    /// For showing, never for signalling. With its keeper's record gone, any of its processes.
    pub fn main_pid(&self, attempt: &AttemptId) -> Option<u32> {
        match self.run_dir.observe(attempt) {
            Ok(keeper::Token::Alive(Ok(record))) if record.outcome.is_none() => record.pid,
            _ => self.cgroup(attempt)?.pids().ok()?.first().copied(),
        }
    }

    /// With cgroup v1, that of the first hierarchy.
    pub fn cgroup_path(&self, attempt: &AttemptId) -> Option<PathBuf> {
        self.cgroup(attempt)?.directories().ok()?.into_iter().next()
    }

    pub fn survey(&self) -> linux::Result<BTreeSet<Sighting>> {
        let mut seen = BTreeSet::from_iter(self.storage.survey()?);
        seen.extend(self.networks.survey()?);
        seen.extend(self.images.survey()?);
        let mut add = |owner, kind, name| seen.insert(Sighting { owner, kind, name });
        for alloc in self.alloc_directories()? {
            let path = self.layout.alloc(alloc).display().to_string();
            add(Owner::Alloc(alloc), HoldingKind::Directory, path);
        }
        for alloc in self.run_dir.allocs()? {
            let path = self.run_dir.alloc_path(alloc).display().to_string();
            add(Owner::Alloc(alloc), HoldingKind::Directory, path);
        }
        for alloc in self.storage.leases.allocs()? {
            let path = self.storage.leases.of_alloc(alloc).display().to_string();
            add(Owner::Alloc(alloc), HoldingKind::Lease, path);
        }
        for alloc in self.secrets.allocs()? {
            let path = self.secrets.of_alloc(alloc).display().to_string();
            add(Owner::Alloc(alloc), HoldingKind::Secrets, path);
        }
        for attempt in self.exits.attempts()? {
            let path = self.layout.exits().join(attempt.to_string()).display().to_string();
            add(Owner::Attempt(attempt), HoldingKind::ExitRecord, path);
        }
        let Some(cgroups) = &self.cgroups else { return Ok(seen) };
        for attempt in cgroups.attempts()? {
            let (cgroup, owner) = (cgroups.attempt(&attempt), Owner::Attempt(attempt));
            for directory in cgroup.directories()? {
                add(owner.clone(), HoldingKind::Cgroup, directory.display().to_string());
            }
            for pid in cgroup.pids()? {
                add(owner.clone(), HoldingKind::Process, pid.to_string());
            }
        }
        let spawner = lock(&self.spawner).as_ref().map(|spawner| spawner.pid());
        for pid in cgroups.keepers().pids()? {
            let (owner, kind) = match spawner == Some(pid) {
                true => (Owner::Agent, HoldingKind::Spawner),
                false => role_of(pid)?,
            };
            add(owner, kind, pid.to_string());
        }
        Ok(seen)
    }
}

/// What a process in the keepers' cgroup says it is.
fn role_of(pid: u32) -> linux::Result<(Owner, HoldingKind)> {
    Ok(if let Some(attempt) = keeper::attempt_kept_by(pid)? {
        (Owner::Attempt(attempt), HoldingKind::Keeper)
    } else if let Some(attempt) = keeper::attempt_leased_by(pid)? {
        (Owner::Attempt(attempt), HoldingKind::Init)
    } else if let Some(id) = volume::guard::volume_guarded_by(pid)? {
        (Owner::Volume(VolumeHandle { plugin: PluginId::LOCAL.into(), id }), HoldingKind::Guard)
    } else {
        (Owner::Nobody, HoldingKind::Process)
    })
}
