//! Sets space of a pool aside for a namespace, and gives it up again. No plugin is involved.

use model::{Bytes, Charge, Operation, OperationKind, OperationStatus, Provider};

use crate::core::Core;
use crate::core::storage::Lane;
use crate::limits::MAX_RESERVATIONS;
use crate::{Rejection, Reply, ReservationKey, State};

impl Core {
    pub(in crate::core) fn reserve(
        &mut self,
        key: &ReservationKey,
        bytes: u64,
    ) -> Result<Reply, Rejection> {
        let (state, ReservationKey { provider: at, profile, namespace }) = (self.state(), key);
        if bytes == 0 {
            return Err(Rejection::invalid("size", "must be more than zero"));
        }
        if state.namespace(namespace).is_none() {
            return Err(Rejection::NamespaceNotFound { name: namespace.clone() });
        }
        let (what, pools) = (state.name_pool(at, profile), state.pools());
        if pools.provider(at).and_then(|provider| pools.pool(provider, profile)).is_none() {
            return Err(Rejection::StorageNotFound { what });
        }
        let conflict = |reason| Rejection::Conflict { what: what.clone(), reason };
        let provider = state
            .offering(at, profile)
            .map_err(|why| conflict(format!("offers nothing: {why}")))?;
        let held = reserved(state, key);
        let pending: Vec<_> = state.pending_reservations(at).collect();
        let count = provider.reservations.values().map(|holders| holders.len()).sum::<usize>();
        if pending.len() + if held.is_none() { count } else { 0 } >= MAX_RESERVATIONS {
            return Err(conflict(format!(
                "is at its plugin's limit of {MAX_RESERVATIONS} reservations"
            )));
        }
        // The namespace's volumes may already have more than was reserved, but only once.
        let covered = pools.used(at, profile, namespace).saturating_sub(held.unwrap_or(0));
        let covered = if pending.is_empty() { covered.min(bytes) } else { 0 };
        let offer = pools.offer(provider, profile, None);
        if offer < bytes - covered {
            let (offer, needed) = (Bytes(offer), Bytes(bytes - covered));
            return Err(conflict(format!(
                "has {offer} free and unreserved, and {needed} is needed"
            )));
        }
        let warning = (covered > 0).then(|| {
            format!("the namespace's volumes in this pool already use {} of that", Bytes(covered))
        });
        let kind = OperationKind::Reserve { namespace: namespace.clone(), bytes };
        let reply = self.begin_reservation(key, kind, bytes - covered);
        Ok(Reply { warnings: warning.into_iter().collect(), ..reply })
    }

    pub(in crate::core) fn unreserve(
        &mut self,
        key: &ReservationKey,
        bytes: Option<u64>,
    ) -> Result<Reply, Rejection> {
        let pool = self.state().name_pool(&key.provider, &key.profile);
        let what = format!("the reservation of namespace {:?} in {pool}", key.namespace);
        let Some(held) = reserved(self.state(), key) else {
            return Err(Rejection::StorageNotFound { what });
        };
        let bytes = bytes.unwrap_or(held);
        if bytes == 0 {
            return Err(Rejection::invalid("size", "must be more than zero"));
        } else if bytes > held {
            return Err(Rejection::Conflict { what, reason: format!("is only {held} bytes") });
        }
        let kind = OperationKind::Unreserve { namespace: key.namespace.clone(), bytes };
        Ok(self.begin_reservation(key, kind, 0))
    }

    /// Returns whether it was such an operation.
    pub(in crate::core) fn settle_reservation(&mut self, operation: &Operation) -> bool {
        let (namespace, bytes, change): (_, _, fn(u64, u64) -> u64) = match &operation.kind {
            OperationKind::Reserve { namespace, bytes } => (namespace, *bytes, u64::saturating_add),
            OperationKind::Unreserve { namespace, bytes } => {
                (namespace, *bytes, u64::saturating_sub)
            }
            _ => return false,
        };
        let provider = operation.provider().and_then(|key| self.state().pools().provider(&key));
        let profile = operation.charge.as_ref().and_then(|charge| charge.profile.as_ref());
        let changed = provider.zip(profile).map(|(provider, profile)| {
            let mut provider = Provider::clone(provider);
            let holders = provider.reservations.entry(profile.clone()).or_default();
            let held = holders.entry(namespace.clone()).or_default();
            *held = change(*held, bytes);
            holders.retain(|_, held| *held > 0);
            provider.reservations.retain(|_, holders| !holders.is_empty());
            provider
        });
        let mut step = self.open_step(2);
        step.end_operation(operation, OperationStatus::Finished { snapshot: None });
        if let Some(provider) = changed {
            step.put_provider(provider);
        }
        true
    }

    fn begin_reservation(
        &mut self,
        key: &ReservationKey,
        kind: OperationKind,
        bytes: u64,
    ) -> Reply {
        let ReservationKey { provider, profile, .. } = key.clone();
        let version = self.state().pools().provider(&provider).map(|provider| provider.version);
        let charge = Charge { node: provider.node, bytes, profile: Some(profile), version };
        let mut step = self.open_step(1);
        let draft = step.draft_operation(provider.plugin, None, kind);
        let id = step.begin_operation(Operation { charge: Some(charge), ..draft });
        self.tend(&Lane::Alone(id));
        Reply { operation: Some(id), ..Reply::default() }
    }
}

fn reserved(state: &State, key: &ReservationKey) -> Option<u64> {
    let provider = state.pools().provider(&key.provider)?;
    provider.reservations.get(&key.profile)?.get(&key.namespace).copied()
}
