//! Lists all that this agent's instance has on the host, from the host alone.

use std::collections::BTreeSet;

use model::call::HoldingKind;
use model::{AllocId, AttemptId, ClaimId, FixtureId, VolumeHandle};

use super::Host;

/// One thing on the host, and whose it says it is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sighting {
    pub owner: Owner,
    pub kind: HoldingKind,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    Agent,
    Alloc(AllocId),
    Attempt(AttemptId),
    Fixture(FixtureId),
    Volume(VolumeHandle),
    Claim(ClaimId),
    Nobody,
}

impl Host {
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
        let spawner = super::lock(&self.spawner).as_ref().map(|spawner| spawner.pid());
        for pid in cgroups.keepers().pids()? {
            match keeper::attempt_kept_by(pid)? {
                Some(attempt) => add(Owner::Attempt(attempt), HoldingKind::Keeper, pid.to_string()),
                None if spawner == Some(pid) => {
                    add(Owner::Agent, HoldingKind::Spawner, pid.to_string())
                }
                None => add(Owner::Nobody, HoldingKind::Process, pid.to_string()),
            };
        }
        Ok(seen)
    }
}
