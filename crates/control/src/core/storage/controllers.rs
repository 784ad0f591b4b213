//! Which controller an operation goes to, if it needs one at all.

use fastrand::Rng;
use model::controller::{Answer, Code, Fault};
use model::{
    Content, Feature, NodeId, Operation, OperationKind, Properties, Topology, Uptime, VolumeHandle,
};
use scheduler::Stock;

use super::docket::Tries;
use crate::{InstanceView, PluginView, State};

pub(super) enum Verdict {
    Ask(NodeId),
    /// For this, in words for people.
    Wait(String),
    /// With no call.
    Settled(Result<Answer, Fault>),
}

pub(super) fn judge(
    state: &State,
    operation: &Operation,
    tries: &Tries,
    now: Uptime,
    rng: &mut Rng,
) -> Verdict {
    if let Some(risk) = state.risk_of(operation) {
        return Verdict::Wait(risk);
    }
    let stock = operation.volume.as_ref().and_then(|key| state.stock(key));
    if let Some(verdict) = stock.and_then(|stock| judge_removal(state, operation, stock)) {
        return verdict;
    }
    let Some(plugin) = state.plugin(&operation.plugin) else {
        return Verdict::Wait(format!("no node has plugin {:?}", operation.plugin));
    };
    let search =
        Search { state, plugin, operation, stock, source: source(state, operation, stock), tries };
    if let Some(node) = stock.and_then(|stock| stock.volume.host()).or_else(|| search.bound_to(now))
    {
        return search.only(node);
    }
    match search.needs_no_call() {
        Some(result) => Verdict::Settled(result),
        None => search.choose(rng),
    }
}

/// What a controller must be able to do for an operation.
pub(super) fn feature_for(kind: &OperationKind) -> Option<Feature> {
    use OperationKind::*;
    match kind {
        Create | Delete => Some(Feature::CreateDelete),
        Validate | Deregister { .. } | Reserve { .. } | Unreserve { .. } => None,
        Expand { .. } => Some(Feature::Expand),
        Attach { .. } | Detach { .. } => Some(Feature::Attach),
        CreateSnapshot { .. } | DeleteSnapshot { .. } => Some(Feature::Snapshot),
    }
}

/// Nothing says which monolith has a snapshot, and the wrong one answers that it is deleted. So one
/// in each place is asked. Returns whether this one's place is still to do.
pub(super) fn is_unswept(state: &State, view: InstanceView, tries: &Tries) -> bool {
    let facts = view.instance.facts.as_ref();
    !state.is_fenced(view.node.info.id)
        && facts.is_none_or(|it| it.has(Feature::Snapshot) && !tries.swept.contains(&it.topology))
}

fn judge_removal(state: &State, operation: &Operation, stock: &Stock) -> Option<Verdict> {
    if !operation.kind.removes_volume() {
        return None;
    }
    let volume = &stock.volume;
    let claim = stock.claims().next().map(|claim| state.name_holder(claim));
    let stray = || {
        state.depot().strays(&volume.spec.key).next().map(|(node, id)| state.name_stray(node, id))
    };
    let node = || stock.attachments().next().map(|attachment| state.name_node(attachment.node));
    if let Some(holder) = claim.or_else(stray).or_else(node) {
        return Some(Verdict::Wait(format!("waiting for {holder} to release the volume")));
    }

    let only_forgets = operation.kind != OperationKind::Delete || volume.is_borrowed();
    only_forgets.then_some(Verdict::Settled(Ok(Answer::Done)))
}

/// The volume that a create clones, if it is one of ours.
fn source<'a>(state: &'a State, operation: &Operation, stock: Option<&Stock>) -> Option<&'a Stock> {
    match (&operation.kind, &stock?.volume.spec.content) {
        (OperationKind::Create, Some(Content::Volume(id))) => {
            state.owner_of(VolumeHandle { plugin: operation.plugin.clone(), id: id.clone() }, None)
        }
        _ => None,
    }
}

struct Search<'a> {
    state: &'a State,
    plugin: PluginView<'a>,
    operation: &'a Operation,
    stock: Option<&'a Stock>,
    source: Option<&'a Stock>,
    tries: &'a Tries,
}

impl Search<'_> {
    /// The monolith on which a call is in doubt. Only it can say what became of that.
    fn bound_to(&self, now: Uptime) -> Option<NodeId> {
        let node = self.operation.controller.filter(|node| !self.state.is_written_off(*node))?;
        let is_bound = if self.operation.kind == OperationKind::Create {
            // Anywhere else it would make a second volume, and the first would be lost.
            self.plugin.controllers().all(InstanceView::is_monolith)
        } else {
            self.plugin.controller_on(node).is_some_and(InstanceView::is_monolith)
                && self.tries.lapses_at.is_none_or(|lapses_at| now < lapses_at)
        };
        let has_any = self.plugin.controllers().next().is_some();
        (is_bound && has_any).then_some(node)
    }

    fn only(&self, node: NodeId) -> Verdict {
        match self.plugin.controller_on(node) {
            Some(view) if view.is_healthy() => Verdict::Ask(node),
            Some(view) => self.wait_for(view),
            None => {
                let node = self.state.name_node(node);
                Verdict::Wait(format!("plugin {:?} is missing from {node}", self.plugin.id))
            }
        }
    }

    fn needs_no_call(&self) -> Option<Result<Answer, Fault>> {
        let (plugin, kind) = (self.plugin, &self.operation.kind);
        let is_unbegun = self.state.is_unbegun(self.operation);
        let is_attached = self.stock.is_some_and(|it| it.active_attachments().next().is_some());
        let Some(feature) = feature_for(kind) else {
            return (plugin.has_controller() == Some(false)).then_some(Ok(Answer::Done));
        };
        if feature == Feature::Expand && is_unbegun && is_attached && plugin.expands_only_offline()
        {
            let why = format!("plugin {:?} cannot expand a volume that is in use", plugin.id);
            return Some(Err(Fault::new(Code::FailedPrecondition, why)));
        }
        if plugin.controller_can(feature) != Some(false) {
            return None;
        }
        // It could attach when this was begun. That it now cannot is taken only from a controller.
        let has_changed = plugin.controllers().next().is_some();
        match kind {
            OperationKind::Attach { .. } => {
                has_changed.then_some(Ok(Answer::Attached { publish_context: Properties::new() }))
            }
            OperationKind::Detach { .. } => has_changed.then_some(Ok(Answer::Done)),
            OperationKind::Expand { size } if plugin.nodes_can(Feature::NodeExpand) => {
                Some(Ok(Answer::Expanded { bytes: size.min, grows_on_nodes: true }))
            }
            _ => {
                let why = format!("plugin {:?} does not support {}", plugin.id, kind.name());
                is_unbegun.then(|| Err(Fault::new(Code::Unimplemented, why)))
            }
        }
    }

    fn choose(&self, rng: &mut Rng) -> Verdict {
        let is_usable = |view: &InstanceView| view.is_healthy() && self.may_serve(*view);
        let mut favourites = self.favourites().filter_map(|node| self.plugin.controller_on(node));
        if let Some(view) = favourites.find(is_usable) {
            return Verdict::Ask(view.node.info.id);
        }
        let usable: Vec<_> = self.plugin.controllers().filter(is_usable).collect();
        let best = usable.iter().map(|view| self.rank(*view)).min();
        let best: Vec<_> =
            usable.into_iter().filter(|view| Some(self.rank(*view)) == best).collect();
        if let Some(view) = rng.choice(best) {
            return Verdict::Ask(view.node.info.id);
        }
        let ailing = self.plugin.controllers().filter(|view| self.may_serve(*view));
        let ailing = ailing.min_by_key(|view| !self.state.is_ready(view.node.info.id));
        let may_recover = ailing.is_some_and(|view| self.state.is_ready(view.node.info.id));
        let refusal = self.tries.last_fault.as_ref().filter(|_| !self.tries.refusers.is_empty());
        let has_any = self.plugin.controllers().next().is_some();
        let place = if has_any { " within the volume's topology" } else { "" };
        let none = format!("plugin {:?} has no controller{place}", self.plugin.id);
        // Whether a pool's create that is in doubt is given up is decided with its instance.
        let is_owed = self.operation.controller.is_some()
            && self.stock.is_some_and(|stock| stock.volume.pool.is_some());
        match (refusal, ailing) {
            (Some(fault), _) if !may_recover => Verdict::Settled(Err(fault.clone())),
            (_, Some(view)) => self.wait_for(view),
            _ if has_any && self.operation.kind == OperationKind::Create && !is_owed => {
                Verdict::Settled(Err(Fault::new(Code::Exhausted, none)))
            }
            _ if has_any && !self.tries.swept.is_empty() => Verdict::Settled(Ok(Answer::Done)),
            _ => Verdict::Wait(none),
        }
    }

    /// Best first. A snapshot or a clone is consistent only if it is taken where the volume is.
    fn favourites(&self) -> impl Iterator<Item = NodeId> {
        let stock = self.source.or(self.stock);
        let attached = stock.into_iter().flat_map(Stock::active_attachments).map(|it| it.node);
        let home = stock.and_then(|stock| stock.volume.home);
        let nodes = self.operation.kind.node().into_iter().chain(attached).chain(home);
        // One that is on its way out is asked only if no other will do.
        nodes.filter(|node| {
            let view = self.plugin.controller_on(*node);
            view.is_some_and(|it| it.is_monolith() || !self.state.is_leaving(it.instance.alloc))
        })
    }

    /// Lower is better.
    fn rank(&self, view: InstanceView) -> (bool, usize, bool) {
        let preferred = self.stock.map_or(&[][..], |it| &it.volume.spec.topology.preferred);
        let place = view.instance.facts.as_ref().map(|facts| &facts.topology);
        let matches = |wanted: &Topology| place.is_some_and(|place| wanted.contains(place));
        let preference = preferred.iter().position(matches).unwrap_or(preferred.len());
        let has_failed = self.operation.controller == Some(view.node.info.id);
        (self.state.is_leaving(view.instance.alloc), preference, has_failed)
    }

    /// Whether it could do the operation if it were healthy, for all that is known.
    fn may_serve(&self, view: InstanceView) -> bool {
        let kind = &self.operation.kind;
        let lacks = |feature| view.instance.facts.as_ref().is_some_and(|it| !it.has(feature));
        let is_sweep = matches!(kind, OperationKind::DeleteSnapshot { .. }) && view.is_monolith();
        !feature_for(kind).is_some_and(lacks)
            && !self.tries.refusers.contains(&view.node.info.id)
            && self.stock.iter().chain(&self.source).all(|stock| view.reaches(&stock.volume))
            && (!is_sweep || is_unswept(self.state, view, self.tries))
    }

    fn wait_for(&self, view: InstanceView) -> Verdict {
        let (plugin, node) = (self.plugin.id, self.state.name_node(view.node.info.id));
        let trouble = view.trouble().unwrap_or_default();
        Verdict::Wait(format!(
            "the controller of plugin {plugin:?} on {node} is unhealthy: {trouble}"
        ))
    }
}
