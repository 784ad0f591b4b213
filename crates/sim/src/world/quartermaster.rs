//! Plays the operator who looks after profiles and pools.

use control::{Command, Import, ImportTerms, ReservationKey};
use model::controller::{Call, Code};
use model::{NamespaceName, Profile, ProviderKey, VolumeKey};
use reconcile::{Step, StepResult};

use super::{Due, Verdict, World};
use crate::backend::{Drive, Request, Vendor};
use crate::checker::Checker;
use crate::clock::one_in;
use crate::workload::{self, MIB, PLAIN};

/// It has reservations, and no job.
const NEIGHBOUR: &str = "neighbour";

impl World {
    /// The drives are small, and a node may lack its second.
    pub(super) fn install_drives(&mut self) {
        for node in 0..self.machines.len() {
            let count = if one_in(&mut self.rng, 6) { 1 } else { 2 };
            for name in Drive::NAMES.into_iter().take(count) {
                let drive = Drive { bytes: self.rng.u64(10..=40) * MIB, clutter: 0 };
                self.backend.drives.insert((node, name.to_owned()), drive);
                for _ in 0..self.rng.u32(..=2) {
                    let planted = self.backend.plant(node, name, self.rng.u64(1..=3) * MIB);
                    self.checker.planted(planted);
                }
            }
        }
        // Without them, nothing hides a round that was due and never came.
        self.server.has_periodic_rounds = self.rng.bool();
    }

    pub(super) fn open_pools(&mut self) {
        let (description, meta) = Default::default();
        self.command(Command::PutNamespace { name: NEIGHBOUR.into(), description, meta });
        if !one_in(&mut self.rng, 4) {
            self.command(Command::ApplyProfiles(workload::all_profiles()));
        }
        self.after_ms(0, 3000, Due::Quartermaster);
    }

    pub(super) fn operate_on_pools(&mut self) {
        // Often within the last order's round.
        let longest = if self.rng.bool() { 150 } else { 5000 };
        self.after_ms(0, longest, Due::Quartermaster);
        let chosen = self.rng.usize(..self.jobs.len());
        match self.rng.u32(..16) {
            0..3 => self.change_profiles(),
            3..7 => self.remove_a_volume(),
            7 | 8 => self.scale(chosen),
            9 | 10 => {
                workload::resize(&mut self.jobs[chosen], self.rng.i64(1..=4), &mut self.rng);
                self.run_job(chosen);
            }
            11 => {
                let mut smaller = self.jobs[chosen].clone();
                workload::resize(&mut smaller, -1, &mut self.rng);
                self.command(Command::RegisterJob(Box::new(smaller.into())));
            }
            12 | 13 => self.change_a_reservation(),
            14 => self.import(),
            _ => self.clutter_a_drive(),
        }
    }

    fn change_profiles(&mut self) {
        let mut set = workload::some_profiles(&mut self.rng);
        let fixed = set.iter_mut().filter(|it| self.checker.knows_meaning_of(&it.name));
        if let Some(edited) = self.rng.choice(Vec::from_iter(fixed))
            && one_in(&mut self.rng, 5)
        {
            edited.parameters.insert("edited".to_owned(), "yes".to_owned());
        }
        self.command(Command::ApplyProfiles(set));
    }

    fn scale(&mut self, chosen: usize) {
        if !self.jobs[chosen].kind.runs_on_every_node() {
            let most = workload::most_instances(&self.jobs[chosen]);
            self.jobs[chosen].groups[0].count = self.rng.u32(..=3).min(most);
            self.run_job(chosen);
        }
    }

    /// Mostly one that is not in use, since the others are refused.
    fn remove_a_volume(&mut self) {
        let (state, takes_any) = (&self.server.durable, one_in(&mut self.rng, 5));
        let volumes = state.volumes(..).filter(|it| {
            it.pool.is_some() && (takes_any || state.volume_claims(&it.spec.key).next().is_none())
        });
        let Some(chosen) = self.rng.choice(Vec::from_iter(volumes)) else { return };
        let volume = chosen.spec.key.clone();
        let command = match chosen.owner().is_none() && one_in(&mut self.rng, 3) {
            true => Command::DeregisterVolume { volume, force: false },
            false => Command::DeleteVolume { volume, secrets: Default::default() },
        };
        self.command(command);
    }

    fn change_a_reservation(&mut self) {
        let held = self.server.durable.providers().flat_map(|provider| {
            provider.reservations().map(move |it| ReservationKey {
                provider: provider.record.key.clone(),
                profile: it.profile.clone(),
                namespace: it.namespace.clone(),
            })
        });
        if let Some(reservation) = self.rng.choice(Vec::from_iter(held))
            && self.rng.bool()
        {
            let bytes = self.rng.bool().then_some(MIB);
            return self.command(Command::Unreserve { reservation, bytes });
        }
        let namespace = if self.rng.bool() { NEIGHBOUR.into() } else { NamespaceName::default() };
        let (provider, profile) = (self.any_provider(), self.any_profile().name);
        let bytes = self.rng.u64(1..=10) * MIB;
        let reservation = ReservationKey { provider, profile, namespace };
        self.command(Command::Reserve { reservation, bytes });
    }

    fn import(&mut self) {
        let (provider, profile) = (self.any_provider(), self.any_profile());
        let listed = self.server.durable.provider(&provider).into_iter();
        let ids = listed.flat_map(|it| it.preexisting()).map(|it| it.external_id.clone());
        // The custodian registers that one again.
        let ids = ids.filter(|id| !id.starts_with(PLAIN));
        let Some(external_id) = self.rng.choice(Vec::from_iter(ids)) else { return };
        let id = format!("import{}", self.tickets).as_str().into();
        let terms = match one_in(&mut self.rng, 3) {
            true => ImportTerms::AsItIs(profile.capability),
            false => ImportTerms::Profile(profile.name),
        };
        let volume = VolumeKey { namespace: Default::default(), id };
        let import = Import { provider, external_id, volume, terms };
        self.command(Command::ImportVolume(Box::new(import)));
    }

    /// This is what makes a plugin run out of room that its pool still offers.
    fn clutter_a_drive(&mut self) {
        let drive = self.rng.choice(self.backend.drives.values_mut());
        if let Some(drive) = drive.filter(|_| self.server.has_periodic_rounds) {
            drive.clutter = if self.rng.bool() { self.rng.u64(1..=30) * MIB } else { 0 };
            self.trace.say(self.time, None, format_args!("!! {:?}", self.backend.drives));
        }
    }

    /// What fits must run. Then everything is made to fit.
    pub(super) fn outlast_shortage(&mut self) -> Verdict {
        self.come_to(Checker::check_all_that_fits)?;
        self.trace.say(self.time, None, format_args!("== all profiles return, on larger drives"));
        for node in 0..self.machines.len() {
            for name in Drive::NAMES {
                self.backend.drives.entry((node, name.to_owned())).or_default().bytes += MIB << 20;
            }
        }
        // A plugin that has changed is measured afresh.
        self.backend.version += u32::from(!self.server.has_periodic_rounds);
        self.command(Command::ApplyProfiles(workload::all_profiles()));
        Ok(())
    }

    /// For the seeds' test, which sees to it that runs reach these.
    pub(super) fn count_pool_call(&mut self, request: &Request, result: &StepResult) {
        let Step::Errand(_, _, call) = &request.step else { return };
        let is_full = matches!(result, StepResult::Faulted(it) if it.code == Code::Exhausted);
        let story = match &**call {
            _ if !self.backend.has_pools() => return,
            Call::Create { .. } if is_full => "creates out of room",
            Call::Expand { .. } if is_full => "growths out of room",
            Call::ListVolumes { page } if !page.token.is_empty() => "later pages listed",
            Call::Delete { volume, .. } if self.has_dead_profile(volume) => {
                "deletes under a dead profile"
            }
            _ => return,
        };
        self.trace.count(story);
    }

    fn has_dead_profile(&self, external_id: &str) -> bool {
        let (state, handle) = (&self.server.durable, Some(Vendor::Local.handle(external_id)));
        let volume = state.volumes(..).find(|volume| volume.handle() == handle);
        volume.and_then(|it| it.profile()).is_some_and(|name| state.profile(name).is_none())
    }

    fn any_provider(&mut self) -> ProviderKey {
        let node = self.machines[self.rng.usize(..self.machines.len())].info.id;
        ProviderKey { node, plugin: Vendor::Local.id() }
    }

    fn any_profile(&mut self) -> Profile {
        let mut all = workload::all_profiles();
        all.swap_remove(self.rng.usize(..all.len()))
    }
}
