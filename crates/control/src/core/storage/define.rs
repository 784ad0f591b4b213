//! Creating and registering volumes, and doing either again to update one.

use model::{
    Backing, Content, Feature, NodeStatus, OperationKind, Origin, PluginId, SizeRange, Topology,
    Volume, VolumeHandle, VolumeId, VolumeKey, VolumeKind, VolumeSpec,
};

use super::{conflict, hosts, title_beside};
use crate::admit::volume::{check_growth, check_update};
use crate::core::Core;
use crate::limits::MAX_PENDING_OPERATIONS;
use crate::{Rejection, Reply, admit};

impl Core {
    /// With a `backing`, this is a registration.
    pub(in crate::core) fn define_volume(
        &mut self,
        mut spec: VolumeSpec,
        backing: Option<Backing>,
    ) -> Result<Reply, Rejection> {
        let is_host = spec.kind != VolumeKind::Csi;
        if is_host {
            hosts::complete(&mut spec, backing.as_ref())?;
            if spec.key.id.is_empty() {
                spec.key.id = VolumeId::random(self.new_id());
            } else {
                self.find_volume(&spec.key)?;
            }
        } else if spec.plugin.as_str() == PluginId::MKDIR {
            return Err(Rejection::invalid(
                "plugin_id",
                "mkdir makes only volumes of type \"host\"",
            ));
        }
        let old = self.state().volume(&spec.key).cloned();
        if spec.name.is_empty() && !is_host {
            spec.name = old.as_ref().map_or(spec.key.id.to_string(), |old| old.spec.name.clone());
        }
        admit::volume::check_spec(self.state(), &spec)?;
        if let Some(backing) = &backing {
            admit::volume::check_backing(backing)?;
            admit::volume::check_map("context", &backing.context)?;
        }
        match old {
            Some(old) if old.host().is_some() != is_host => {
                Err(Rejection::invalid("type", "cannot be updated"))
            }
            Some(old) => self.update_volume(&old, spec, backing),
            None => self.add_volume(spec, backing),
        }
    }

    fn add_volume(
        &mut self,
        spec: VolumeSpec,
        mut backing: Option<Backing>,
    ) -> Result<Reply, Rejection> {
        let state = self.state();
        let home = match spec.kind {
            VolumeKind::Host { .. } => Some(hosts::choose_node(state, &spec, backing.is_some())?),
            VolumeKind::Csi => self.check_plugin(&spec.plugin).map(|()| None)?,
        };
        // Two records of one disk would each let a writer in. Some plugins use the name as the id.
        let id = backing.as_ref().map_or(&spec.name, |backing| &backing.external_id);
        let owner =
            state.owner_of(VolumeHandle { plugin: spec.plugin.clone(), id: id.clone() }, home);
        let namesake = || state.created_as(&spec.plugin, id).filter(|_| backing.is_none());
        if let Some(other) = owner.or_else(namesake) {
            let other = &other.volume.spec.key;
            let has_acls = self.config.acl.enabled || state.acl_bootstrap().is_some();
            let own = if has_acls { &spec.key } else { other };
            let reason = format!("is already {}", title_beside(other, own));
            return Err(Rejection::Conflict {
                what: format!("{id:?} of plugin {:?}", spec.plugin),
                reason,
            });
        }
        let has_controller = state.plugin(&spec.plugin).and_then(|plugin| plugin.has_controller());
        let (origin, kind) = match (&mut backing, home) {
            (Some(backing), Some(node)) => {
                backing.topologies = vec![Topology::of_node(node)];
                (Origin::Unvalidated, Some(OperationKind::Validate))
            }
            (Some(_), None) if has_controller == Some(false) => (Origin::Registered, None),
            (Some(_), None) => (Origin::Unvalidated, Some(OperationKind::Validate)),
            (None, _) => {
                self.check_can_create(&spec)?;
                (Origin::Created, Some(OperationKind::Create))
            }
        };
        let key = spec.key.clone();
        let mut step = self.open_step(2);
        let (is_being_deleted, grows_on_nodes, stamps) = (false, false, step.created());
        step.put_volume(Volume {
            spec,
            backing,
            home,
            origin,
            is_being_deleted,
            grows_on_nodes,
            pool: None,
            stamps,
        });
        let operation = kind.and_then(|kind| step.add_operation(&key, kind));
        self.volume_changed(&key);
        Ok(Reply { volume: Some(key), operation, ..Reply::default() })
    }

    fn update_volume(
        &mut self,
        old: &Volume,
        mut spec: VolumeSpec,
        given: Option<Backing>,
    ) -> Result<Reply, Rejection> {
        let (state, key) = (self.state(), &old.spec.key);
        if old.is_being_deleted {
            return Err(conflict(key, "is being removed"));
        }
        if let Some(owner) = old.owner() {
            return Err(conflict(
                key,
                format!("belongs to {}: change that job instead", owner.slot),
            ));
        } else if old.profile().is_some()
            && (&spec.capabilities, &spec.mount_options)
                != (&old.spec.capabilities, &old.spec.mount_options)
        {
            return Err(Rejection::invalid(
                "capability or mount_options",
                "must stay those of the volume's profile",
            ));
        }
        let mut volume = old.clone();
        if let Some(given) = given {
            let backing = volume.backing.as_mut().filter(|it| it.external_id == given.external_id);
            let field = if old.host().is_some() { "host_path" } else { "external_id" };
            let backing = backing.ok_or_else(|| Rejection::invalid(field, "cannot be updated"))?;
            if !given.context.is_empty() {
                backing.context = given.context;
            }
            if old.host().is_some() && given.bytes != 0 {
                backing.bytes = given.bytes;
            }
            // A registration has no way to repeat this.
            spec.content.clone_from(&old.spec.content);
        }
        hosts::check_update(state, old, &spec)?;
        state.stock(key).map_or(Ok(()), |stock| check_update(stock, &spec))?;
        let (size, has_to_grow) = self.new_size(old, spec.size)?;
        volume.spec = VolumeSpec { size: if has_to_grow { old.spec.size } else { size }, ..spec };

        let is_awaited = |kind: &OperationKind| match kind {
            OperationKind::Expand { size: pending } => has_to_grow && pending.min == size.min,
            kind => matches!(kind, OperationKind::Create | OperationKind::Validate),
        };
        let mut operation =
            state.pending_operations(key).find(|it| is_awaited(&it.kind)).map(|it| it.id);
        // CSI wants a call repeated exactly.
        let but_for_secrets =
            VolumeSpec { secrets: old.spec.secrets.clone(), ..volume.spec.clone() };
        if !old.is_ready() && (has_to_grow || but_for_secrets != old.spec) {
            return Err(conflict(key, "cannot be updated until it is ready"));
        }
        let expands = has_to_grow && operation.is_none();
        if expands {
            self.check_can_expand(old)?;
        }
        if volume != *old || expands {
            let mut step = self.open_step(2);
            step.put_volume(volume);
            if expands {
                operation = step.add_operation(key, OperationKind::Expand { size });
            }
            self.terms_changed(key);
        }
        self.journal.state().pending_operations(key).for_each(|it| self.docket.hurry(it));
        Ok(Reply { volume: Some(key.clone()), operation, ..Reply::default() })
    }

    /// Also says whether a plugin has to grow the volume first. `mkdir` makes nothing of sizes.
    fn new_size(&self, old: &Volume, new: SizeRange) -> Result<(SizeRange, bool), Rejection> {
        if new == SizeRange::default() {
            return Ok((old.spec.size, false));
        }
        let pending =
            self.state().pending_operations(&old.spec.key).filter_map(|it| match it.kind {
                OperationKind::Expand { size } => Some(size.min),
                _ => None,
            });
        let asked = pending.fold(old.spec.size.min, u64::max);
        let actual = old.backing.as_ref().map_or(0, |backing| backing.bytes);
        // A plugin may have made it larger than the most that it was asked for.
        check_growth(asked, if new == old.spec.size { 0 } else { actual }, new)?;
        let size = SizeRange { min: new.min.max(old.spec.size.min), ..new };
        Ok((size, old.host().is_none() && size.min > actual.max(old.spec.size.min)))
    }

    fn check_can_create(&self, spec: &VolumeSpec) -> Result<(), Rejection> {
        self.check_feature(&spec.plugin, Feature::CreateDelete, "creating volumes")?;
        match spec.content {
            Some(Content::Snapshot(_)) => {
                self.check_feature(&spec.plugin, Feature::Snapshot, "snapshots")
            }
            Some(Content::Volume(_)) => self.check_feature(&spec.plugin, Feature::Clone, "clones"),
            None => Ok(()),
        }
    }

    fn check_can_expand(&self, volume: &Volume) -> Result<(), Rejection> {
        let (state, VolumeSpec { key, plugin: id, .. }) = (self.state(), &volume.spec);
        let plugin =
            state.plugin(id).ok_or_else(|| Rejection::UnknownPlugin { plugin: id.clone() })?;
        if !plugin.nodes_can(Feature::NodeExpand) {
            self.check_feature(id, Feature::Expand, "expanding volumes")?;
        }
        if plugin.expands_only_offline() && state.volume_attachments(key).next().is_some() {
            return Err(conflict(
                key,
                format!("is in use, and plugin {id:?} expands only offline"),
            ));
        }
        self.check_queue(key)
    }

    pub(super) fn check_plugin(&self, plugin: &PluginId) -> Result<(), Rejection> {
        // A node that has only just registered has yet to say that it has the built-in one.
        let may_come = || {
            let mut nodes = self.state().nodes(..);
            plugin.as_str() == PluginId::LOCAL
                && nodes.any(|node| node.status == NodeStatus::Ready && node.plugins.is_empty())
        };
        let is_known = self.state().plugin(plugin).is_some() || may_come();
        is_known.then_some(()).ok_or_else(|| Rejection::UnknownPlugin { plugin: plugin.clone() })
    }

    /// Refuses only what the plugin is known to lack.
    pub(super) fn check_feature(
        &self,
        plugin: &PluginId,
        feature: Feature,
        what: &'static str,
    ) -> Result<(), Rejection> {
        match self.state().plugin(plugin).and_then(|view| view.controller_can(feature)) {
            Some(false) => Err(Rejection::Unsupported { plugin: plugin.clone(), what }),
            _ => Ok(()),
        }
    }

    pub(super) fn check_queue(&self, key: &VolumeKey) -> Result<(), Rejection> {
        let asked = self.state().pending_operations(key).filter(|it| it.kind.node().is_none());
        if asked.count() >= MAX_PENDING_OPERATIONS {
            return Err(conflict(
                key,
                format!("already has {MAX_PENDING_OPERATIONS} operations pending"),
            ));
        }
        Ok(())
    }
}
