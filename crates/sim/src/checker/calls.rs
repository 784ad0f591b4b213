//! What makes the plugins strict: the order in which calls may reach them.

use control::State;
use model::controller::Call;
use model::protocol::MountTerms;
use model::{ClaimId, Usage, VolumeHandle};
use reconcile::{Step, VolumeAction};

use super::{Checker, Verdict, ensure};
use crate::backend::{Attached, Backend, Disk, Request, Vendor};
use crate::host::Host;
use crate::machine::Machine;

impl Checker {
    /// Judges a call as its plugin takes it, and again as it has its effect.
    pub fn check_call(
        &self,
        request: &Request,
        backend: &Backend,
        machines: &[Machine],
        stored: &State,
    ) -> Verdict {
        let Some(handle) = request.volume() else { return Ok(()) };
        let (node, machine) = (request.node, &machines[request.node]);
        match &request.step {
            Step::Volume(_, action) => {
                check_node_call(node, &handle, action, backend, &machine.host)?;
                self.check_mount_ids(node, &handle, action, backend, machine)
            }
            Step::Errand(id, _, call) => {
                let stored = self.store_behind(id).unwrap_or(stored);
                self.check_controller_call(&handle, call, backend, machines, stored)
            }
            _ => Ok(()),
        }
    }

    fn check_controller_call(
        &self,
        handle: &VolumeHandle,
        call: &Call,
        backend: &Backend,
        machines: &[Machine],
        stored: &State,
    ) -> Verdict {
        let Some(disk) = backend.disks.get(handle) else { return Ok(()) };
        let is_mounted_on =
            |machine: &Machine| machine.host.mounts.all().any(|it| it.handle == *handle);
        let is_named = |node: usize, name: &str| Vendor::node_id(node) == name;
        match call {
            Call::Delete { .. } => {
                let meant = stored
                    .volumes(..)
                    .find(|it| it.is_being_deleted && it.handle().as_ref() == Some(handle));
                let is_ordered = meant.map(|it| it.spec.key.id.as_str()).is_some_and(|id| {
                    self.doomed.contains(id) && !self.pools.borrowed.contains(id)
                });
                ensure!(is_ordered, DataStays, "{handle} is deleted with no order");
                let is_in_use = !disk.attachments.is_empty() || machines.iter().any(is_mounted_on);
                ensure!(!is_in_use, DataStays, "{handle} is deleted while it is in use");
            }
            Call::Attach { node, usage, .. } => {
                let rival = rival_attachments(disk, node, usage).next();
                ensure!(rival.is_none(), OneWriter, "{handle} is attached to {node} and {rival:?}");
            }
            Call::Detach { node, .. } => {
                let mut named = machines.iter().enumerate().filter(|(it, _)| is_named(*it, node));
                let is_staged = named.any(|(_, machine)| is_mounted_on(machine));
                ensure!(
                    !is_staged,
                    OrderedRelease,
                    "{handle} is detached from {node} while staged"
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// A Docker plugin takes each ID once, and gives it back once.
    fn check_mount_ids(
        &self,
        node: usize,
        handle: &VolumeHandle,
        action: &VolumeAction,
        backend: &Backend,
        machine: &Machine,
    ) -> Verdict {
        let is_counted =
            |claim: &ClaimId| backend.ids_of(node, handle).any(|(id, _)| id.claim == *claim);
        match action {
            _ if Vendor::of(&handle.plugin) != Vendor::Docker => {}
            VolumeAction::Publish { claim, is_repeat, .. } => {
                ensure!(*is_repeat || !is_counted(claim), Accounted, "{claim:?} is mounted twice");
                let old = backend
                    .ids_of(node, handle)
                    .find(|(id, boot)| **boot != machine.boot && !self.is_forsaken(id));
                ensure!(old.is_none(), Accounted, "{claim:?} is mounted before {old:?} has gone");
            }
            VolumeAction::Unpublish { claim, is_repeat, .. } => {
                ensure!(*is_repeat || is_counted(claim), Accounted, "{claim:?} is unmounted twice");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Those beside which CSI allows no attachment to the node.
pub(super) fn rival_attachments<'a>(
    disk: &'a Disk,
    node: &str,
    usage: &Usage,
) -> impl Iterator<Item = (&'a usize, &'a Attached)> {
    let spans = |usage: &Usage| usage.capability.access.spans_nodes();
    let others = disk.attachments.iter().filter(move |(it, _)| Vendor::node_id(**it) != node);
    others.filter(move |(_, other)| !spans(usage) || !spans(&other.usage))
}

fn check_node_call(
    node: usize,
    handle: &VolumeHandle,
    action: &VolumeAction,
    backend: &Backend,
    host: &Host,
) -> Verdict {
    let mut targets = host.mounts.targets_of(handle);
    match action {
        VolumeAction::Look => {}
        VolumeAction::Stage(_, terms) => check_reachable(node, handle, terms, backend)?,
        VolumeAction::Publish { claim, terms, .. } => {
            check_reachable(node, handle, terms, backend)?;
            let is_staged = Vendor::of(&handle.plugin) == Vendor::Docker
                || host.mounts.stages.contains_key(handle);
            ensure!(is_staged, OrderedRelease, "{handle} is published before it is staged");
            let is_exclusive = |usage: &Usage| usage.capability.access.is_exclusive();
            let rival = targets.find(|(other, mount)| {
                *other != claim && (is_exclusive(&terms.usage) || is_exclusive(&mount.usage))
            });
            ensure!(rival.is_none(), OneWriter, "{claim:?} is published beside {rival:?}");
        }
        VolumeAction::Grow { claim, .. } => {
            let is_published = targets.any(|(other, _)| other == claim);
            ensure!(is_published, OrderedRelease, "{handle} is grown where it is not published");
        }
        VolumeAction::Unpublish { claim, .. } => check_unused(claim, host)?,
        VolumeAction::Unstage(..) => {
            let target = targets.next().map(|(claim, _)| claim);
            ensure!(target.is_none(), OrderedRelease, "{handle} is unstaged under {target:?}");
        }
    }
    Ok(())
}

pub(super) fn check_unused(claim: &ClaimId, host: &Host) -> Verdict {
    let user = host.binds().find(|(_, bound, _)| *bound == claim).map(|(attempt, ..)| attempt);
    ensure!(user.is_none(), OrderedRelease, "{claim:?} is unpublished under {user:?}");
    Ok(())
}

fn check_reachable(
    node: usize,
    handle: &VolumeHandle,
    terms: &MountTerms,
    backend: &Backend,
) -> Verdict {
    let disk = backend.disk_at(handle, node);
    ensure!(
        disk.is_some(),
        DataStays,
        "{handle} is mounted on node {node}, which does not have it"
    );
    let device = disk.and_then(|disk| disk.attachments.get(&node)).map(|it| &it.device);
    let is_attached = Vendor::of(&handle.plugin) != Vendor::Networked
        || (device.is_some() && device == terms.publish_context.get(Attached::KEY));
    ensure!(is_attached, OrderedRelease, "{handle} is mounted on node {node} before its attach");
    Ok(())
}
