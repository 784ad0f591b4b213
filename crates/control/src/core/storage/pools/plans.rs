//! Whether an operation that changes a provider's capacity may begin, or is dropped and planned again.

use model::controller::{Code, Fault};
use model::{
    Bytes, Charge, Feature, NodeId, Operation, OperationKind, OperationStatus, ProviderKey,
};

use super::charge_at;
use crate::core::Core;
use crate::core::storage::Lane;
use crate::{State, limits};

impl Core {
    /// For one that is planned against a pool. Returns it as it now stands, if it may begin.
    pub(in crate::core) fn check_plan(&mut self, operation: &Operation) -> Option<Operation> {
        let mut operation = match self.state().is_growth(operation) {
            true => self.charge_growth(operation)?,
            false => operation.clone(),
        };
        let key = operation.provider()?;
        let current = self.state().pools().provider(&key).map(|provider| provider.version);
        let planned = operation.charge.as_ref()?.version;
        if self.docket.watches.has_round(&key) {
            self.yield_to_round(&operation, &key, planned.is_some());
            return None;
        }
        if planned.is_some() && planned != current {
            self.plan_again(&operation, &key, "changed after it was planned");
            return None;
        }
        if planned.is_none() {
            if let Some(why) = objection(self.state(), &operation, &key) {
                self.turn_down(&operation, &key, why);
                return None;
            }
            operation.charge.as_mut()?.version = current;
            self.open_step(1).put_operation(operation.clone());
        }
        Some(operation)
    }

    /// For any other that `node` is about to be asked. Returns whether it has to wait for a round.
    pub(in crate::core) fn awaits_round(&mut self, operation: &Operation, node: NodeId) -> bool {
        let (state, key) = (self.state(), ProviderKey { node, plugin: operation.plugin.clone() });
        if operation.controller.is_some()
            || !self.docket.watches.has_round(&key)
            || state.is_planned(operation)
            || charge_at(state, operation, Some(node)).is_none()
        {
            return false;
        }
        let volume = operation.volume.as_ref().and_then(|key| state.volume(key));
        let is_new = operation.status == OperationStatus::Pending { trouble: None };
        let is_of_pool = volume.is_some_and(|volume| volume.pool.is_some());
        // A successor would not be in doubt.
        let drops = is_new && is_of_pool && state.is_unbegun(operation);
        self.yield_to_round(operation, &key, drops);
        true
    }

    /// One that is already waiting to be planned again is not dropped a second time.
    fn yield_to_round(&mut self, operation: &Operation, key: &ProviderKey, drops: bool) {
        if drops {
            return self.plan_again(operation, key, "were being measured");
        }
        self.note(operation, None, Some(awaiting_round(self.state(), key)));
        self.docket.watches.edit(key, |watch| {
            watch.held.insert(Lane::of(operation));
        });
    }

    /// Its successor takes over its charge in the same step, so nothing else can take the space.
    fn plan_again(&mut self, operation: &Operation, key: &ProviderKey, why: &str) {
        let state = self.state();
        let why = format!("the pools of {} {why}", state.name_provider(key));
        let trouble = Some(limits::fit_message(awaiting_round(state, key)));
        let charge = operation.charge.clone().map(|charge| Charge { version: None, ..charge });
        let Operation { plugin, volume, kind, .. } = operation.clone();
        let mut step = self.open_step(2);
        let draft = step.draft_operation(plugin, volume, kind);
        let dropped = Operation { successor: Some(draft.id), ..operation.clone() };
        step.end_operation(&dropped, OperationStatus::Dropped(limits::fit_message(why)));
        step.begin_operation(Operation {
            charge,
            status: OperationStatus::Pending { trouble },
            ..draft
        });
    }

    fn turn_down(&mut self, operation: &Operation, key: &ProviderKey, why: String) {
        let why = limits::fit_message(why);
        match operation.kind {
            OperationKind::Create => self.remove_volume(operation, OperationStatus::Dropped(why)),
            OperationKind::Expand { .. } => self.await_room(operation, key, why),
            _ => {
                let fault = Fault::new(Code::Exhausted, why);
                self.take_setback(operation, &fault);
                self.open_step(1).end_operation(operation, OperationStatus::Failed(fault));
            }
        }
    }

    /// Returns it with a charge, unless it has to wait.
    fn charge_growth(&mut self, operation: &Operation) -> Option<Operation> {
        let state = self.state();
        let stock = state.stock(operation.volume.as_ref()?)?;
        let node = stock.active_attachments().map(|it| it.node).chain(stock.volume.home).next()?;
        let key = ProviderKey { node, plugin: operation.plugin.clone() };
        match growth_charge(state, operation, &key) {
            Ok(charge) if charge == operation.charge => Some(operation.clone()),
            Ok(charge) => {
                let operation = Operation { charge, ..operation.clone() };
                self.open_step(1).put_operation(operation.clone());
                Some(operation)
            }
            Err(why) => {
                self.await_room(operation, &key, limits::fit_message(why));
                None
            }
        }
    }

    fn await_room(&mut self, operation: &Operation, key: &ProviderKey, why: String) {
        let status = OperationStatus::Pending { trouble: Some(why) };
        let waiting = Operation { charge: None, status, ..operation.clone() };
        if waiting != *operation {
            self.open_step(1).put_operation(waiting);
        }
        if let Some(watch) = self.docket.watches.get(key) {
            watch.cramped.insert(Lane::of(operation));
        }
    }
}

fn awaiting_round(state: &State, key: &ProviderKey) -> String {
    format!("the pools of {} are being measured", state.name_provider(key))
}

/// Why an operation, whose charge is still counted, cannot be planned again as it was.
fn objection(state: &State, operation: &Operation, key: &ProviderKey) -> Option<String> {
    let profile = operation.charge.as_ref()?.profile.as_ref()?;
    if matches!(operation.kind, OperationKind::Unreserve { .. }) {
        return None;
    }
    let provider = match state.offering(key, profile) {
        Ok(provider) => provider,
        Err(why) => return Some(why),
    };
    let namespace = operation.volume.as_ref().map(|volume| volume.namespace.as_str());
    let is_overdrawn = state.pools().is_overdrawn(provider, profile, namespace);
    is_overdrawn.then(|| format!("{} no longer has the room", state.name_pool(key, profile)))
}

/// The charge that an expansion has or can have, or why it has to wait.
fn growth_charge(
    state: &State,
    operation: &Operation,
    key: &ProviderKey,
) -> Result<Option<Charge>, String> {
    let stock = operation.volume.as_ref().and_then(|key| state.stock(key));
    let Some((stock, profile)) = stock.and_then(|it| Some((it, it.volume.profile()?))) else {
        return Ok(None);
    };
    let OperationKind::Expand { size } = operation.kind else { return Ok(None) };
    let provider = state.offering(key, profile)?;
    if let Some(plugin) = state.plugin(&key.plugin) {
        if plugin.controller_can(Feature::Expand) == Some(false)
            && !plugin.nodes_can(Feature::NodeExpand)
        {
            return Err(format!("plugin {:?} does not support expanding volumes", key.plugin));
        }
        if plugin.expands_only_offline() && stock.active_attachments().next().is_some() {
            return Err(format!("plugin {:?} cannot expand a volume that is in use", key.plugin));
        }
    }
    if operation.charge.is_some() {
        return Ok(operation.charge.clone());
    }
    let bytes = size.min.saturating_sub(stock.volume.bytes());
    let offer = state.pools().offer(provider, profile, Some(&stock.volume.spec.key.namespace));
    if offer < bytes {
        let (pool, offer, bytes) = (state.name_pool(key, profile), Bytes(offer), Bytes(bytes));
        return Err(format!("it needs {bytes} more, and {pool} has {offer} free"));
    }
    let (profile, version) = (Some(profile.clone()), Some(provider.version));
    Ok(Some(Charge { node: key.node, bytes, profile, version }))
}
