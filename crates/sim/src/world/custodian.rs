//! Plays the operator who looks after volumes.

use control::Command;
use model::{JobKind, NodeStatus, Phase, VolumeSpec};

use super::{Due, World};
use crate::backend::Vendor;
use crate::clock::one_in;
use crate::workload::{self, RIVAL};

impl World {
    pub(super) fn operate_on_volumes(&mut self) {
        self.after_ms(0, 10_000, Due::Custodian);
        let chosen = self.rng.usize(..self.volumes.len());
        let VolumeSpec { key: volume, plugin, .. } = self.volumes[chosen].clone();
        let secrets = Default::default();
        match self.rng.u32(..8) {
            0 | 1 => self.command(Command::DeleteVolume { volume, secrets }),
            2 => self.command(Command::DeregisterVolume { volume, force: false }),
            3 | 4 if plugin != Vendor::Docker.id() => {
                self.volumes[chosen].size.min *= 2;
                self.provide(self.volumes[chosen].clone());
            }
            5 => match self.backend.snapshots.keys().next().filter(|_| self.rng.bool()).cloned() {
                Some(snapshot) => {
                    self.command(Command::DeleteSnapshot { plugin, snapshot, secrets })
                }
                None => {
                    let (name, parameters) = Default::default();
                    self.command(Command::CreateSnapshot { volume, name, parameters, secrets });
                }
            },
            _ => self.move_a_job(),
        }
    }

    /// Each node is a datacenter of its own.
    pub(super) fn move_a_job(&mut self) {
        let (chosen, node) =
            (self.rng.usize(..self.jobs.len()), self.rng.usize(..self.machines.len()));
        let spec = &mut self.jobs[chosen];
        let is_tied = spec.kind.runs_on_every_node()
            || workload::uses(spec, Vendor::Local, &self.volumes)
            || workload::must_share_a_node(spec);
        if !is_tied {
            spec.datacenters = vec![self.machines[node].info.datacenter.clone()];
            self.run_job(chosen);
        }
    }

    /// Brings back what jobs cannot do without, and Tentpeg is not meant to bring back by itself.
    pub(super) fn provision(&mut self) {
        let longest = if self.time.as_secs() < 3 { 1000 } else { 8000 };
        self.after_ms(100, longest, Due::Provision);
        for spec in self.volumes.clone() {
            let state = &self.server.durable;
            let is_made = state.volume(&spec.key).is_some_and(|volume| volume.backing.is_some());
            if !is_made && state.pending_operations(&spec.key).next().is_none() {
                self.provide(spec);
            }
        }
        for chosen in 0..self.jobs.len() {
            if workload::is_plugin(&self.jobs[chosen]) && self.needs_running_again(chosen) {
                workload::release(&mut self.jobs[chosen], &mut self.rng);
                self.run_job(chosen);
            }
        }
    }

    /// It was stopped, or it is a system job and has failed, which nothing reschedules.
    fn needs_running_again(&self, chosen: usize) -> bool {
        let (state, spec) = (&self.server.durable, &self.jobs[chosen]);
        let has_failed_on = |node| {
            let here = state.job_allocations(&spec.key).filter(|alloc| alloc.node == node);
            here.max_by_key(|alloc| alloc.stamps.create_index)
                .is_some_and(|alloc| alloc.status.phase == Phase::Failed)
        };
        let mut nodes = self.machines.iter().map(|machine| machine.info.id);
        state.job(&spec.key).is_none_or(|view| view.job.stopped)
            || (spec.kind == JobKind::System && nodes.any(has_failed_on))
    }

    /// Creates or updates a volume, or registers one that was deregistered.
    fn provide(&mut self, spec: VolumeSpec) {
        let is_listed = self.server.durable.volume(&spec.key).is_some();
        let found =
            self.backend.disks.iter().find(|(_, disk)| disk.name == spec.name && !is_listed);
        let spec = Box::new(spec);
        self.command(match found {
            Some((handle, disk)) => {
                let home = disk.home.map(|node| self.machines[node].info.id);
                Command::RegisterVolume { spec, backing: disk.backing(handle, home) }
            }
            None => Command::CreateVolume(spec),
        });
    }

    /// An operator who knows that the machine is off fences it, or one of its volumes.
    pub(super) fn fence(&mut self, node: usize) {
        let (machine, state) = (&self.machines[node], &self.server.durable);
        if machine.off_until <= self.time {
            return;
        }
        let id = machine.info.id;
        let is_down = state.node(id).is_some_and(|node| node.status == NodeStatus::Down);
        if is_down && state.is_unheard(id) {
            self.trace.count("fences after a restore");
        }
        let volume = state.node_volumes(id).next().map(|volume| volume.spec.key.clone());
        match volume.filter(|_| one_in(&mut self.rng, 4)) {
            _ if !is_down => return self.after_ms(0, 3000, Due::Fence { node }),
            Some(volume) => self.command(Command::DetachVolume { volume, node: id }),
            None => self.command(Command::FenceNode { node: id }),
        }
        self.trace.count("fences");
        self.checker.fenced(node, &self.backend, &self.server.durable);
    }

    /// What is left is work that can all run at once, on plugins that will take any call.
    pub(super) fn set_storage_right(&mut self) {
        if let Some(rival) = self.jobs.iter().find(|spec| spec.key.id.as_str() == RIVAL) {
            self.purge(rival.key.clone());
        }
        self.backend.version += u32::from(self.plugins.needs_upgrade);
    }
}
