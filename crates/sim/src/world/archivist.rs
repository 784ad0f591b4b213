//! Plays the operator who saves snapshots and restores them, and the shell's part in a restore.

use std::time::Duration;

use control::{Command, State};
use model::protocol::{FromNode, NodeMessage};
use model::{Epoch, Fate, Index, NodeId, NodeStatus};

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::checker::Guarantee;
use crate::clock::between;
use crate::faults::Fault;
use crate::workload;

#[derive(Default)]
pub(super) struct Archive {
    /// The snapshot that is yet to be restored, as its file has it.
    pub saved: Option<Vec<(String, Vec<u8>)>>,
    /// The last leader before the latest restore.
    pub replaced_epoch: Option<Epoch>,
}

pub(super) enum Chore {
    Save,
    /// A change that the snapshot will not have.
    Diverge,
    /// The reason for a restore: half the time, the store is lost.
    Disaster,
    Restore,
    Settle,
}

impl World {
    pub(super) fn do_chore(&mut self, chore: Chore) -> Verdict {
        match chore {
            Chore::Save => self.save(),
            Chore::Diverge => self.diverge(),
            Chore::Disaster => return self.suffer_disaster(),
            Chore::Restore => return self.restore(),
            Chore::Settle => self.settle(),
        }
        Ok(())
    }

    pub(super) fn chore_after_ms(&mut self, least: u64, most: u64, chore: Chore) {
        self.after_ms(least, most, Due::Archivist(chore));
    }

    /// No restore can wait for a node that its snapshot lacks, so each has them all.
    fn save(&mut self) {
        let state = &self.server.durable;
        let has_all = self.machines.iter().all(|machine| state.node(machine.info.id).is_some());
        if self.server.core.is_none() || !has_all {
            return self.chore_after_ms(0, 2000, Chore::Save);
        }
        // An operator's change is often still under way.
        if self.rng.bool() {
            self.diverge();
            return self.chore_after_ms(0, 100, Chore::Save);
        }
        self.trace.say(self.time, None, format_args!("== a snapshot is saved"));
        self.archive.saved = Some(self.server.durable.pairs());
        self.chore_after_ms(0, 2000, Chore::Diverge);
        self.chore_after_ms(0, 10_000, Chore::Diverge);
        self.chore_after_ms(0, 25_000, Chore::Disaster);
    }

    fn diverge(&mut self) {
        if self.rng.bool() {
            return self.move_a_job();
        }
        let chosen = self.rng.usize(..self.jobs.len());
        workload::release(&mut self.jobs[chosen], &mut self.rng);
        self.run_job(chosen);
    }

    fn suffer_disaster(&mut self) -> Verdict {
        if self.server.core.is_none() {
            self.chore_after_ms(0, 2000, Chore::Disaster);
            return Ok(());
        }
        if self.rng.bool() || !self.clock_is_past_the_cluster() {
            return self.restore();
        }
        self.trace.count("empty stores");
        self.trace.say(self.time, None, format_args!("== the server comes up on an empty store"));
        self.server.crash(0).map_err(|error| Guarantee::Durable.broken(error.to_string()))?;
        self.server.start_empty(self.rng.u64(..), self.time);
        (0..self.machines.len()).for_each(|node| self.disconnect(node));
        let longest = if self.rng.bool() { 20_000 } else { 2000 };
        self.chore_after_ms(0, longest, Chore::Restore);
        Ok(())
    }

    /// With the store lost, only the clock puts a restore past an earlier one. It may yet jump.
    fn clock_is_past_the_cluster(&self) -> bool {
        let wall = self.server.clock.read(self.time).wall;
        let may_jump = self.faults.has(Fault::ClockJump) && self.archive.replaced_epoch.is_some();
        !may_jump && Index(wall.0.unsigned_abs() / 1000) > self.server.durable.index()
    }

    /// A node that names no cluster would join this one, so operators keep such nodes away.
    pub(super) fn deliver_to_empty_server(&mut self, node: usize, message: FromNode) {
        let is_new = matches!(message.message, NodeMessage::Register { cluster: None, .. });
        let Some(core) = self.server.empty.as_mut().filter(|_| !is_new) else { return };
        core.receive(message, self.server.clock.read(self.time));
        for (_, message) in core.take_output().messages {
            self.send_to_node(node, message);
        }
    }

    fn restore(&mut self) -> Verdict {
        let Some(saved) = self.archive.saved.take() else { return Ok(()) };
        let snapshot = State::load(saved.iter().map(|(key, value)| (key, value)));
        let snapshot = snapshot.map_err(|error| Guarantee::Durable.broken(error.to_string()))?;
        while !self.server.uncommitted.is_empty() {
            self.commit()?;
        }
        self.trace.count("restores");
        self.trace.say(self.time, None, format_args!("== the snapshot is restored"));
        let lost = self.server.durable.clone();
        self.server.restore(snapshot, self.rng.u64(..), self.time);
        self.checker.restored(&lost, &self.server.durable, &self.machines)?;
        self.keep_a_node_away();

        if self.archive.replaced_epoch.replace(lost.epoch()).is_none() {
            self.chore_after_ms(0, 10_000, Chore::Settle);
        }
        match self.rng.u32(..8) {
            _ if self.faults.is_empty() => {}
            0 => self.chore_after_ms(0, 10_000, Chore::Save),
            1 => {
                self.archive.saved = Some(saved);
                self.chore_after_ms(0, 15_000, Chore::Disaster);
            }
            _ => {}
        }
        self.judge_store()
    }

    fn keep_a_node_away(&mut self) {
        if !self.faults.is_empty() && self.rng.bool() {
            let node = self.rng.usize(..self.machines.len());
            self.announce(Fault::Partition, Some(node));
            let span = between(&mut self.rng, 0, LONGEST_FAULT_MS);
            self.machines[node].partitioned_until = self.time + span;
        }
    }

    /// Deals with what the server does not know: work on nodes, and attachments at plugins.
    fn settle(&mut self) {
        self.after(Duration::from_secs(7), Due::Archivist(Chore::Settle));
        for node in 0..self.machines.len() {
            self.settle_work(self.machines[node].info.id);
        }
        for command in self.detaches_owed() {
            self.command(command);
        }
    }

    /// Once the faults have ended nothing is kept, since it may stand in the way of what jobs ask.
    fn settle_work(&mut self, node: NodeId) {
        let work = self.server.durable.unknown_work(node);
        let undecided = work.iter().filter(|(_, fate)| **fate != Some(Fate::Stop));
        let Some(one) = self.rng.choice(Vec::from_iter(undecided.map(|(id, _)| *id))) else {
            return;
        };
        let (fate, story) = match self.faults.is_empty() || self.rng.bool() {
            true => (Fate::Stop, "unknown work stopped"),
            false => (Fate::Keep, "unknown work kept"),
        };
        self.trace.count(story);
        let only = self.rng.bool().then(|| [one].into());
        self.command(Command::RejoinNode { node, fate, only });
    }

    fn detaches_owed(&self) -> Vec<Command> {
        let state = &self.server.durable;
        let mut owed = Vec::new();
        for volume in state.volumes(..) {
            let disk = volume.handle().and_then(|handle| self.backend.disks.get(&handle));
            let nodes = disk.into_iter().flat_map(|disk| disk.attachments.keys());
            for node in nodes.map(|node| self.machines[*node].info.id) {
                let volume = volume.spec.key.clone();
                // On a down node, that would be the operator's word that it is off.
                let is_up = state.node(node).is_some_and(|it| it.status == NodeStatus::Ready);
                if is_up && state.attachment(&volume, node).is_none() {
                    owed.push(Command::DetachVolume { volume, node });
                }
            }
        }
        owed
    }
}
