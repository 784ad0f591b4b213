//! Plays the operator who saves snapshots and restores them, and the shell's part in a restore.

use std::time::Duration;

use control::{Command, State};
use model::protocol::{FromNode, NodeMessage};
use model::{AttachmentStage, Epoch, Fate, Index, NodeId, NodeStatus};

use super::{Due, LONGEST_FAULT_MS, PATIENCE, Verdict, World};
use crate::checker::Guarantee;
use crate::clock::{between, one_in};
use crate::faults::Fault;
use crate::machine::Machine;
use crate::server::Server;
use crate::workload;

#[derive(Default)]
pub(super) struct Archive {
    /// The snapshot that is yet to be restored, as its file has it.
    pub saved: Option<Vec<(String, Vec<u8>)>>,
    /// The last leader before the latest restore.
    pub replaced_epoch: Option<Epoch>,
    /// What a server that came up on an empty store has learnt.
    of_empty_store: State,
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

    fn chore_after_ms(&mut self, least: u64, most: u64, chore: Chore) {
        self.after_ms(least, most, Due::Archivist(chore));
    }

    /// In some runs, the last node is first switched on at about the time of the snapshot.
    pub(super) fn plan_a_restore(&mut self) {
        let wait = between(&mut self.rng, 500, 25_000);
        self.after(wait, Due::Archivist(Chore::Save));
        if let Some(last) = self.machines.last_mut().filter(|_| one_in(&mut self.rng, 4)) {
            last.off_until = self.time + wait + between(&mut self.rng, 0, 1000);
        }
    }

    fn save(&mut self) {
        if self.server.core.is_none() {
            return self.chore_after_ms(0, 2000, Chore::Save);
        }
        // A delete that is yet to be committed would fall between the snapshot and its restore.
        let deletes = |state: &State| state.volumes(..).filter(|it| it.is_being_deleted).count();
        let Server { durable, uncommitted, .. } = &self.server;
        if uncommitted.iter().any(|(output, _)| deletes(&output.state) > deletes(durable)) {
            return self.chore_after_ms(0, 100, Chore::Save);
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
        let output = core.take_output();
        self.archive.of_empty_store = output.state;
        output.messages.into_iter().for_each(|(_, message)| self.send_to_node(node, message));
    }

    /// No restore can wait for a node that neither the snapshot nor the running server lists, so
    /// the operator does.
    fn misses_a_member(&self, snapshot: &State) -> bool {
        let running = match self.server.empty {
            Some(_) => &self.archive.of_empty_store,
            None => &self.server.durable,
        };
        let members = self.machines.iter().filter(|machine| machine.has_a_past());
        members.map(|it| it.info.id).any(|id| snapshot.node(id).or(running.node(id)).is_none())
    }

    /// The cluster is not left on an empty store.
    pub(super) fn await_restore(&mut self) -> Verdict {
        let deadline = self.time + PATIENCE;
        while self.server.empty.is_some() {
            if self.time >= deadline {
                return Err(Guarantee::Convergence.broken("the empty store never lists a node"));
            }
            self.run_until(self.time + Duration::from_secs(1))?;
        }
        Ok(())
    }

    fn restore(&mut self) -> Verdict {
        let Some(saved) = self.archive.saved.clone() else { return Ok(()) };
        let snapshot = State::load(saved.iter().map(|(key, value)| (key, value)));
        let snapshot = snapshot.map_err(|error| Guarantee::Durable.broken(error.to_string()))?;
        while !self.server.uncommitted.is_empty() {
            self.commit()?;
        }
        if self.misses_a_member(&snapshot) {
            let retry = if self.server.empty.is_some() { Chore::Restore } else { Chore::Disaster };
            self.chore_after_ms(500, 3000, retry);
            return Ok(());
        }
        (self.archive.saved, self.archive.of_empty_store) = Default::default();
        self.trace.count("restores");
        let is_new = |it: &Machine| it.has_a_past() && snapshot.node(it.info.id).is_none();
        if self.machines.iter().any(is_new) {
            self.trace.count("restores that lack a node");
        }
        self.trace.say(self.time, None, format_args!("== the snapshot is restored"));
        let lost = self.server.durable.clone();
        self.prepare_for_restore(&lost);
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

    /// Rules out two things that no restored server could cope with, and no real one meets.
    fn prepare_for_restore(&mut self, lost: &State) {
        // A connection repeats nothing. A late copy would open a session anew, and a report that
        // answers the replaced server would then pass for an answer to this one.
        self.queue.retain(|_, due| match due {
            Due::ToServer { message, .. } => {
                !matches!(message.message, NodeMessage::Register { .. })
            }
            _ => true,
        });
        // Only a periodic round finds what a forgotten call does after the round of the restore.
        let mut calls = lost.operations(..).filter(|it| it.controller.is_some());
        self.server.has_periodic_rounds |= calls.any(|it| !it.status.has_ended());
    }

    fn keep_a_node_away(&mut self) {
        if self.faults.is_empty() || self.rng.bool() {
            return;
        }
        let node = self.rng.usize(..self.machines.len());
        let span = between(&mut self.rng, 0, LONGEST_FAULT_MS);
        if self.strikes(Fault::LongOutage, node, 3) {
            self.switch_off(node, span);
        } else {
            self.announce(Fault::Partition, Some(node));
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
        self.detach_by_hand();
    }

    /// Once a claim waits behind a forgotten attachment of another kind, the server will not detach.
    fn detach_by_hand(&mut self) {
        let state = &self.server.durable;
        for volume in state.volumes(..) {
            let Some(handle) = volume.handle() else { continue };
            let Some(disk) = self.backend.disks.get_mut(&handle) else { continue };
            disk.attachments.retain(|&node, attached| {
                let machine = &self.machines[node];
                let is_refused =
                    state.attachment(&volume.spec.key, machine.info.id).is_some_and(|it| {
                        it.stage == AttachmentStage::Attaching && it.usage != attached.usage
                    });
                let is_unused = machine.host.mounts.all().all(|mount| mount.handle != handle);
                !(is_refused && is_unused && self.checker.was_attached(&handle, node))
            });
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
