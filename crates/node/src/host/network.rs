//! The steps that make a network, and remove it.

use model::{Fixture, FixtureId, Group, NetworkMode, Task};
use reconcile::{FixtureAction, StepResult, Work};

use super::{Host, HostError, done};
use crate::networks::{self, Error};

impl Host {
    pub(super) fn network_step(
        &self,
        id: &FixtureId,
        action: &FixtureAction,
    ) -> Result<StepResult, HostError> {
        let FixtureAction::Acquire(work) = action else { return done(self.networks.release(id)) };
        match self.acquire_network(id, work) {
            Err(HostError::Network(error)) if error.is_final() => {
                Ok(StepResult::Unfit(error.to_string()))
            }
            result => done(result),
        }
    }

    fn acquire_network(&self, id: &FixtureId, work: &Work) -> Result<(), HostError> {
        let users = work.group().map(|group| users(group, &id.fixture)).unwrap_or_default();
        let (first, mode) = users.first().ok_or_else(|| Error::Unused(id.clone()))?;
        self.storage.prepare_root()?;
        if self.networks.revive(id, || self.residents(id, &users))? {
            return Ok(());
        }
        let mut of_job = Vec::new();
        if let (Fixture::GroupNetwork, Some(group)) = (&id.fixture, work.group()) {
            for (key, value) in &group.network.cni_args {
                let field = format!("CNI argument {key:?}");
                let resolve = |text| self.interpolate(id.alloc, work, &first.name, &field, text);
                of_job.push((resolve(key)?, resolve(value)?));
            }
        }
        let arguments = networks::arguments(id.alloc, work, &self.config().region, &of_job)?;
        let ports = networks::ports(&id.fixture, mode, work, &self.config().networks)?;
        Ok(self.networks.make(id, mode, arguments, ports)?)
    }

    fn residents(&self, id: &FixtureId, users: &[(&Task, NetworkMode)]) -> linux::Result<Vec<u32>> {
        let mut pids = Vec::new();
        let Some(cgroups) = &self.cgroups else { return Ok(pids) };
        for attempt in cgroups.attempts()?.iter().filter(|attempt| attempt.alloc == id.alloc) {
            if users.iter().any(|(task, _)| task.name == attempt.task) {
                pids.extend(cgroups.attempt(attempt).pids()?);
            }
        }
        Ok(pids)
    }
}

/// The tasks that join `network`, each with its mode, which is the same for all.
fn users<'a>(group: &'a Group, network: &Fixture) -> Vec<(&'a Task, NetworkMode)> {
    let user = |task| {
        let (joined, mode) = Fixture::network_of(group, task)?;
        (joined == *network).then_some((task, mode))
    };
    group.tasks.iter().filter_map(user).collect()
}
