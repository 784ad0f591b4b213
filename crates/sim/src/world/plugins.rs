//! Which plugins are there to answer, and what keeps them from it.

use std::collections::BTreeMap;

use model::JobSpec;
use reconcile::{Endpoint, Event};

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::backend::Vendor;
use crate::clock::{Time, between, one_in};
use crate::faults::Fault;
use crate::workload;

#[derive(Default)]
pub(super) struct Plugins {
    absent_until: BTreeMap<(usize, Vendor), Time>,
    hung_until: BTreeMap<(usize, Vendor), Time>,
    /// A call was refused in a way that nobody retries until the plugin changes.
    pub needs_upgrade: bool,
}

impl World {
    pub(super) fn is_listening(&self, node: usize, endpoint: &Endpoint) -> bool {
        !self.is_absent(node, Vendor::of(&endpoint.plugin))
            && (endpoint.task.is_none()
                || self.machines[node].host.plugin_process(endpoint).is_some())
    }

    fn is_absent(&self, node: usize, vendor: Vendor) -> bool {
        self.plugins.absent_until.get(&(node, vendor)).is_some_and(|until| self.time < *until)
    }

    pub(super) fn is_hung(&self, node: usize, vendor: Vendor) -> bool {
        self.plugins.hung_until.get(&(node, vendor)).is_some_and(|until| self.time < *until)
    }

    /// Docker's plugins are found by their sockets. `local` is listed whether or not it runs.
    pub(super) fn list_plugins(&mut self, node: usize) {
        let is_listed =
            |vendor: &Vendor| *vendor != Vendor::Docker || !self.is_absent(node, *vendor);
        let listed = self.vendors().into_iter().filter(is_listed);
        self.tell(node, Event::Plugins(listed.filter_map(Vendor::standing_endpoint).collect()));
    }

    pub(super) fn vendors(&self) -> Vec<Vendor> {
        let is_used = |vendor: &Vendor| self.volumes.iter().any(|it| it.plugin == vendor.id());
        Vendor::ALL.into_iter().filter(is_used).collect()
    }

    pub(super) fn harm_a_plugin(&mut self, node: usize, fault: Fault) -> Verdict {
        let Some(vendor) = self.rng.choice(self.vendors()) else { return Ok(()) };
        let longest = if one_in(&mut self.rng, 3) { LONGEST_FAULT_MS } else { 3000 };
        let span = between(&mut self.rng, 0, longest);
        self.trace.say(self.time, Some(node), format_args!("   {vendor:?}, for {span:?}"));
        match (fault, vendor) {
            (Fault::PluginHung, _) => {
                self.plugins.hung_until.insert((node, vendor), self.time + span);
                return Ok(());
            }
            (Fault::PluginKilled, Vendor::Networked) => self.machines[node].host.kill_plugins(),
            _ => {
                self.plugins.absent_until.insert((node, vendor), self.time + span);
                self.after(span, Due::ListPlugins { node });
                self.list_plugins(node);
            }
        }
        self.lose_calls(|_, it| it.node == node && it.vendor() == vendor && !it.is_remote())
    }

    pub(super) fn hang_everywhere(&mut self, vendor: Vendor) {
        self.trace.say(self.time, None, format_args!("== but {vendor:?} hangs on every node"));
        let nodes = 0..self.machines.len();
        self.plugins.hung_until.extend(nodes.map(|node| ((node, vendor), Time::MAX)));
    }

    /// The hang ends only once every job that does without the plugin runs as asked.
    pub(super) fn outlast_hang(&mut self, vendor: Vendor) -> Verdict {
        let is_spared = |spec: &&JobSpec| {
            !workload::is_plugin(spec) && !workload::uses(spec, vendor, &self.volumes)
        };
        let spared: Vec<_> = self.jobs.iter().filter(is_spared).map(|it| it.key.clone()).collect();
        self.come_to(|checker, scene| checker.check_spared(&spared, scene))?;
        self.trace.say(self.time, None, format_args!("== the hang ends"));
        self.plugins.hung_until.clear();
        Ok(())
    }

    pub(super) fn unmount_from_outside(&mut self, node: usize) {
        let mounts = &mut self.machines[node].host.mounts;
        let all: Vec<_> = mounts.stages.values_mut().chain(mounts.targets.values_mut()).collect();
        if let Some(mount) = self.rng.choice(all) {
            mount.has_vanished = true;
        }
    }

    /// Whether a release on the node waits for a plugin that is not there to make it.
    pub(super) fn lacks_a_plugin(&self, node: usize) -> bool {
        let machine = &self.machines[node];
        let debts = machine.ledger.debts.values().map(|debt| &debt.handle);
        debts.chain(machine.host.mounts.marks.keys()).any(|handle| {
            let vendor = Vendor::of(&handle.plugin);
            let is_dead = vendor == Vendor::Networked && !machine.host.has_node_plugin();
            is_dead || self.is_hung(node, vendor)
        })
    }
}
