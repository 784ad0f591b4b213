//! Sets what the host shows against what the planner accounts for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use model::call::{Failure, Holding, HoldingKind};
use reconcile::{Level, Reconciler, Refusal};

use super::volumes::{claim_standing, stage_standing};
use super::{Handle, LOOK_PATIENCE, internal, refused};
use crate::sighting::{Owner, Sighting};

/// The host and the planner cannot be looked at in one instant, so what is being made or removed
/// can seem to have no owner. A leak is what still has none after this long.
const SECOND_LOOK: Duration = Duration::from_millis(500);

impl Handle {
    pub(super) async fn audit(&self) -> Result<Vec<Holding>, Failure> {
        let inventory = self.planner().until(None, |core| core.has_inventory().then_some(()));
        let inventory = tokio::time::timeout(LOOK_PATIENCE, inventory).await;
        inventory.map_err(|_| refused(Refusal::NotYet))?;
        let first = self.holdings().await?;
        if first.iter().all(|holding| holding.standing.is_some()) {
            return Ok(first.into_iter().collect());
        }
        tokio::time::sleep(SECOND_LOOK).await;
        let second = self.holdings().await?.into_iter();
        Ok(second.filter(|holding| holding.standing.is_some() || first.contains(holding)).collect())
    }

    async fn holdings(&self) -> Result<BTreeSet<Holding>, Failure> {
        let sightings = self.blocking(|node| node.host().survey()).await?.map_err(internal)?;
        Ok(self.planner().read(|core| {
            let volumes = volume_standings(core);
            sightings.into_iter().map(|it| account(core, &volumes, it)).collect()
        }))
    }
}

/// Of each stage and claim that the planner knows may be on the host.
fn volume_standings(core: &Reconciler) -> BTreeMap<Owner, String> {
    let mut standings = BTreeMap::new();
    for volume in core.volumes() {
        // Until its marks have been read, its levels say nothing.
        let counts = |level| level != Level::Down || volume.wait.is_some();
        for claim in volume.claims.iter().filter(|claim| counts(claim.level)) {
            standings.insert(Owner::Claim(claim.id.clone()), claim_standing(claim));
        }
        if counts(volume.stage) {
            standings.insert(Owner::Volume(volume.handle.clone()), stage_standing(&volume));
        }
    }
    standings
}

fn account(core: &Reconciler, volumes: &BTreeMap<Owner, String>, sighting: Sighting) -> Holding {
    let Sighting { owner, kind, name } = sighting;
    let of = |alloc| core.standing(alloc).ok().map(|standing| standing.to_string());
    let (alloc, task, standing) = match owner {
        Owner::Nobody => (None, None, None),
        Owner::Agent => (None, None, Some("the agent's own".to_owned())),
        Owner::Alloc(alloc) => (Some(alloc), None, of(alloc)),
        Owner::Volume(_) => (None, None, volumes.get(&owner).cloned()),
        Owner::Claim(ref claim) => (Some(claim.alloc), None, volumes.get(&owner).cloned()),
        Owner::Attempt(attempt) => {
            let is_counted = kind == HoldingKind::ExitRecord || core.holds(&attempt);
            let standing = of(attempt.alloc).filter(|_| is_counted);
            (Some(attempt.alloc), Some((attempt.task, Some(attempt.number))), standing)
        }
        Owner::Fixture(id) => {
            let standing = of(id.alloc).filter(|_| core.holds_fixture(&id));
            let task = id.fixture.task().map(|task| (task.clone(), None));
            (Some(id.alloc), task, standing)
        }
    };
    let (task, attempt) = task.unzip();
    Holding { alloc, task, attempt: attempt.flatten(), kind, name, standing }
}
