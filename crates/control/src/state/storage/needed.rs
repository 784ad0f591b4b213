//! Why an allocation that runs a storage plugin cannot stop yet.

use model::{AllocId, Allocation, Feature, Index, NodeId, Operation, PluginId, PluginTask, Volume};

use crate::state::{InstanceView, Kind, PluginView, State};

impl State {
    /// The plugins of an allocation whose stop may have to wait for their users.
    pub(crate) fn stopping_plugins(&self, alloc: &Allocation) -> impl Iterator<Item = &PluginTask> {
        let is_patient = alloc.stop.is_some_and(|stop| !stop.skip_shutdown_delay);
        let group = (is_patient && alloc.holds_resources()).then(|| self.group_of(alloc)).flatten();
        group.into_iter().flat_map(|group| &group.tasks).filter_map(|task| task.plugin.as_ref())
    }

    pub(crate) fn runs_plugin(&self, alloc: &Allocation) -> bool {
        self.group_of(alloc).is_some_and(|it| it.tasks.iter().any(|task| task.plugin.is_some()))
    }

    /// [`Self::needed_by`] has said the same of each stopping plugin since.
    pub(crate) fn needs_changed(&self) -> Index {
        self.changed(Kind::Volumes).max(self.changed.plugin_runners)
    }

    /// What the stop of a plugin's allocation waits for, in words for people.
    pub fn needed_by(&self, alloc: &Allocation) -> Option<String> {
        self.stopping_plugins(alloc).find_map(|task| {
            let user = task.role.serves_node().then(|| self.user_on_node(alloc, &task.id));
            user.flatten().or_else(|| self.debt_of_controller(alloc, &task.id))
        })
    }

    fn user_on_node(&self, alloc: &Allocation, plugin: &PluginId) -> Option<String> {
        self.depot().attached_by(plugin, alloc.node).find_map(|stock| {
            let id = &stock.volume.spec.key.id;
            let mut claims = stock.claims_on(alloc.node).peekable();
            if claims.peek().is_none() {
                return Some(format!("the detach of volume {id:?}"));
            }
            let user = claims.find(|claim| claim.id.alloc != alloc.id)?.id.alloc;
            Some(format!("allocation {}, which uses volume {id:?}", user.short()))
        })
    }

    /// Work that only this allocation's controller is left to do.
    fn debt_of_controller(&self, alloc: &Allocation, plugin: &PluginId) -> Option<String> {
        let plugin = self.plugin(plugin)?;
        let own =
            plugin.controller_on(alloc.node).filter(|it| it.instance.alloc == Some(alloc.id))?;
        let may_attach = own.instance.facts.as_ref().is_none_or(|it| it.has(Feature::Attach));
        let is_last = |volume: Option<&Volume>| {
            let serves = |view: InstanceView| volume.is_none_or(|volume| view.reaches(volume));
            let stays =
                |view: &InstanceView| view.is_healthy() && !self.is_leaving(view.instance.alloc);
            serves(own) && !plugin.controllers().filter(stays).any(serves)
        };
        let falls_to_it = |operation: &Operation| {
            let is_bound = own.is_monolith() && operation.controller == Some(alloc.node);
            let volume = operation.volume.as_ref().and_then(|key| self.volume(key));
            let is_covered = operation.kind.node().is_some_and(|node| has_monolith(plugin, node));
            // One that waits for room could keep the plugin for ever.
            let can_wait = self.is_growth(operation) && operation.charge.is_none();
            is_bound || (!is_covered && !can_wait && is_last(volume.map(|volume| &**volume)))
        };
        if let Some(operation) = self.pending_at(plugin.id).find(|it| falls_to_it(it)) {
            let of = operation.volume.as_ref().map(|key| format!(" of volume {:?}", key.id));
            return Some(format!(
                "the pending {}{}",
                operation.kind.name(),
                of.unwrap_or_default()
            ));
        }
        let nodes = self.depot().nodes_attached_by(plugin.id).filter(|_| may_attach);
        let mut nodes = nodes.filter(|node| !has_monolith(plugin, *node));
        nodes.find_map(|node| {
            let mut stocks = self.depot().attached_by(plugin.id, node);
            let id = &stocks.find(|stock| is_last(Some(&stock.volume)))?.volume.spec.key.id;
            Some(format!("volume {id:?}, which it has yet to detach from {}", self.name_node(node)))
        })
    }

    pub(crate) fn is_leaving(&self, runner: Option<AllocId>) -> bool {
        runner.and_then(|id| self.allocation(id)).is_some_and(|alloc| !alloc.is_wanted())
    }
}

/// Such a one outstays its own node's attachments.
fn has_monolith(plugin: PluginView, node: NodeId) -> bool {
    plugin.controller_on(node).is_some_and(|it| it.is_monolith() && it.is_healthy())
}
