//! Faults that strike at a moment of their own.

use std::time::Duration;

use model::BootId;

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::checker::Loss;
use crate::clock::between;
use crate::faults::Fault;

impl World {
    pub(super) fn make_mischief(&mut self) -> Verdict {
        // Often hard on the last one's heels, since two faults at once are what finds bugs.
        let longest = if self.rng.bool() { 20 } else { 8000 };
        self.after_ms(0, longest, Due::Mischief);
        let Some(fault) = self.faults.pick(&mut self.rng) else { return Ok(()) };
        if matches!(fault, Fault::ServerCrash | Fault::LeaderDeposed) {
            return self.strike_the_server(fault);
        }
        let node = self.rng.usize(..self.machines.len());
        let span = between(&mut self.rng, 0, LONGEST_FAULT_MS);
        if !self.has_target(fault, node) {
            return Ok(());
        }
        self.announce(fault, Some(node));
        let machine = &mut self.machines[node];
        match fault {
            Fault::AgentCrash => self.kill_agent(node),
            Fault::PowerCut => self.cut_power(node, Loss::Power),
            Fault::Shutdown => {
                machine.is_going_down = true;
                self.kill_agent(node);
            }
            Fault::LongOutage => self.switch_off(node, span),
            Fault::PluginAbsent | Fault::PluginKilled | Fault::PluginHung => {
                self.harm_a_plugin(node, fault)?;
            }
            Fault::VanishedMount => self.unmount_from_outside(node),
            Fault::RegistryDown => machine.registry_down_until = self.time + span,
            Fault::NetworksStuck => machine.networks_stuck_until = self.time + span,
            Fault::ImagesCollected => machine.host.fixtures.collect_images(),
            Fault::FullDisk => {
                machine.host.is_disk_full = true;
                self.after(span, Due::FreeDisk { node });
            }
            Fault::LostRunDir => {
                machine.host.wipe_run_directory();
                self.checker.lost(node, Loss::RunDir);
            }
            Fault::Partition => {
                machine.partitioned_until = self.time + span;
                if self.rng.bool() {
                    self.disconnect(node);
                }
            }
            Fault::Replay => {
                if let Some((message, sent_at)) = self.rng.choice(&machine.overheard).cloned() {
                    self.deliver_to_node(node, message, sent_at);
                }
            }
            Fault::ClockJump => {
                let clock =
                    if self.rng.bool() { &mut machine.clock } else { &mut self.server.clock };
                clock.jump(&mut self.rng);
                self.checker.lost(node, Loss::Time);
            }
            _ => self.harm_a_task(node, fault, span),
        }
        self.witness(node)
    }

    fn strike_the_server(&mut self, fault: Fault) -> Verdict {
        if self.server.core.is_none() {
            return Ok(());
        }
        self.announce(fault, None);
        if fault == Fault::ServerCrash { self.crash_server() } else { self.depose_leader() }
    }

    /// A fault that would find nothing to harm is not counted as having struck.
    fn has_target(&self, fault: Fault, node: usize) -> bool {
        let machine = &self.machines[node];
        match fault {
            Fault::AgentCrash => machine.agent.is_some(),
            Fault::FullDisk | Fault::LongOutage => machine.restart_offline_after.is_none(),
            Fault::Replay => !machine.overheard.is_empty(),
            Fault::VanishedMount => machine.host.mounts.all().next().is_some(),
            Fault::KeeperKilled
            | Fault::KeeperPaused
            | Fault::RemovedDirectory
            | Fault::ProcessStuck
            | Fault::FrozenFromOutside => machine.host.kept().next().is_some(),
            _ => true,
        }
    }

    fn harm_a_task(&mut self, node: usize, fault: Fault, span: Duration) {
        let host = &mut self.machines[node].host;
        let Some(attempt) = self.rng.choice(host.kept().cloned().collect::<Vec<_>>()) else {
            return;
        };
        self.trace.say(self.time, Some(node), format_args!("   of {attempt:?}"));
        match fault {
            Fault::KeeperKilled => {
                self.checker.keeper_killed(&attempt);
                host.kill_keeper(&attempt);
            }
            Fault::RemovedDirectory => {
                self.checker.may_be_stopped(attempt.alloc);
                host.remove_task_directories(attempt.alloc);
            }
            Fault::KeeperPaused => {
                self.checker.keeper_paused(&attempt);
                host.pause_keeper(&attempt, span);
            }
            Fault::ProcessStuck => {
                self.checker.stalled(&attempt);
                host.get_stuck(&attempt, span);
            }
            Fault::FrozenFromOutside => host.freeze_from_outside(&attempt),
            _ => {}
        }
    }

    /// It stays off for `span` after it is marked down.
    pub(super) fn switch_off(&mut self, node: usize, span: Duration) {
        let machine = &mut self.machines[node];
        // Fenced, such a node would come back and run what has been replaced.
        if machine.restart_offline_after.is_none() {
            machine.off_until = self.time + Duration::from_secs(20) + span;
            self.cut_power(node, Loss::Power);
            self.after_ms(15_000, 25_000, Due::Fence { node });
        }
    }

    /// `loss` is what the checker is to excuse.
    pub(super) fn cut_power(&mut self, node: usize, loss: Loss) {
        self.kill_agent(node);
        self.lose_calls_with_power(node);
        let machine = &mut self.machines[node];
        self.checker.lost(node, loss);
        machine.host.cut_power();
        machine.clock.reboot(self.time);
        machine.boot = BootId::from_u128(self.rng.u128(..));
    }

    /// A task that nobody has begun to kill is not the agent's to thaw. All others are.
    pub(super) fn thaw_what_was_frozen_from_outside(&mut self) -> Verdict {
        for node in 0..self.machines.len() {
            let host = &mut self.machines[node].host;
            let untouched = host.kept().filter(|attempt| !self.checker.was_disturbed(attempt));
            for attempt in untouched.cloned().collect::<Vec<_>>() {
                host.thaw_from_outside(&attempt);
            }
            self.witness(node)?;
        }
        Ok(())
    }
}
