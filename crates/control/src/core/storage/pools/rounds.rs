//! When a provider's rounds begin and end.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use model::controller::{Answer, Fault};
use model::protocol::Errand;
use model::{ErrandId, Provider, ProviderKey, Uptime};

use super::round::{Question, Round};
use crate::core::Core;
use crate::core::storage::back_off;

/// Lets the changes of one burst share a round.
const FOLLOW_UP_DELAY: Duration = Duration::from_millis(100);
/// How long a slow answer may hold up what waits for its round.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
const REFUSAL_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(5));

impl Core {
    pub(in crate::core) fn tend_providers(&mut self, budget: usize) {
        for key in self.docket.watches.take_due(self.now.uptime, budget) {
            let round = self.tend_round(&key).or_else(|| self.consider_round(&key));
            let refusals = self.tend_refusals(&key);
            self.docket.watches.set_timer(&key, round.into_iter().chain(refusals).min());
            if let Some(watch) = self.docket.watches.get(&key)
                && mem::take(&mut watch.has_new_room)
            {
                mem::take(&mut watch.cramped).into_iter().for_each(|lane| self.docket.add(lane));
            }
        }
    }

    /// Returns whether the errand was a round's.
    pub(in crate::core) fn is_of_round(&self, errand: ErrandId) -> bool {
        self.docket.watches.errands.contains_key(&errand)
    }

    pub(in crate::core) fn take_round_answer(
        &mut self,
        id: ErrandId,
        result: Result<Answer, Fault>,
    ) {
        let Some(key) = self.docket.watches.errands.remove(&id) else { return };
        self.docket.watches.look_at(&key);
        let round = self.docket.watches.get(&key).and_then(|watch| watch.running.as_mut());
        let Some(round) = round else { return };
        let Some(question) = round.errands.remove(&id) else { return };
        if round.is_whole {
            round.cut_at = Some(self.now.uptime + STRAGGLER_PATIENCE);
        }
        if round.hear(self.journal.state(), &question, result) {
            self.put_question(&key, question);
        }
    }

    /// Returns the round, which no answer reaches from now on.
    pub(super) fn abandon_round(&mut self, key: &ProviderKey) -> Option<Round> {
        let round = self.docket.watches.get(key)?.running.take()?;
        for errand in round.errands.keys() {
            self.docket.watches.errands.remove(errand);
            self.sessions.withdraw_errand(key.node, *errand);
        }
        Some(round)
    }

    /// Ends the round that is running, or else returns when it has to end.
    fn tend_round(&mut self, key: &ProviderKey) -> Option<Uptime> {
        let (watch, now) = (self.docket.watches.get(key)?, self.now.uptime);
        let round = watch.running.as_mut()?;
        if !round.is_whole && (watch.is_queued || !watch.held.is_empty()) {
            round.cut_at.get_or_insert(now + STRAGGLER_PATIENCE);
        }
        let end = round.cut_at.map_or(round.deadline, |cut_at| cut_at.min(round.deadline));
        if now < end && !round.errands.is_empty() {
            return Some(end);
        }
        let mut round = self.abandon_round(key)?;
        if now >= round.deadline {
            let why = format!("the plugin gave no answer in {:?}", self.config.pools.overdue_after);
            mem::take(&mut round.errands).values().for_each(|it| round.fail(it, why.clone()));
        }
        self.record_round(key, &round);
        self.plan_after(key, round);
        None
    }

    fn record_round(&mut self, key: &ProviderKey, round: &Round) {
        let state = self.state().clone();
        if state.pools().provider(key).is_some() {
            return self.revise_provider(key, |provider| round.apply(&state, provider));
        }
        let (pools, reservations, listing, stamps) = Default::default();
        let (key, version) = (key.clone(), self.new_version());
        let mut provider = Provider { key, version, pools, reservations, listing, stamps };
        round.apply(&state, &mut provider);
        self.put_provider(provider);
    }

    fn plan_after(&mut self, key: &ProviderKey, round: Round) {
        let (now, interval) = (self.now.uptime, self.config.pools.round_interval);
        let Some(watch) = self.docket.watches.get(key) else { return };
        if round.is_whole && !interval.is_zero() {
            // Providers that were measured together at start drift apart.
            watch.periodic_at = Some(now + (interval / 100).saturating_mul(self.rng.u32(90..=110)));
        }
        watch.unanswered = round.unanswered;
        if watch.unanswered.is_empty() {
            watch.failed_rounds = 0;
        } else {
            watch.retry_at = Some(now + back_off(RETRY_PAUSES, watch.failed_rounds));
            watch.failed_rounds += 1;
        }
        watch.released = mem::take(&mut watch.held);
        watch.released.clone().into_iter().for_each(|lane| self.docket.add(lane));
    }

    /// Begins a round if it is time to. Returns when to look again.
    fn consider_round(&mut self, key: &ProviderKey) -> Option<Uptime> {
        let (now, patience) = (self.now.uptime, self.config.pools.overdue_after);
        let mut released = mem::take(&mut self.docket.watches.get(key)?.released);
        released.retain(|lane| self.docket.is_due(lane));
        let watch = self.docket.watches.get(key)?;
        watch.released = released;
        if !watch.is_queued && !watch.released.is_empty() {
            return Some(now);
        }
        // These two wait for a lull, so that they drop nothing, but they do not wait for ever.
        let follow_up = watch.changed_at.map(|at| at + FOLLOW_UP_DELAY);
        let polite = follow_up.into_iter().chain(watch.retry_at).min();
        let firm = polite.map(|at| at + patience).into_iter().chain(watch.periodic_at).min();
        watch.is_queued |= firm.is_some_and(|at| at <= now);
        let is_queued = watch.is_queued;
        if !is_queued && polite.is_none_or(|at| now < at) {
            return polite.into_iter().chain(firm).min();
        }
        let awaited = self.awaited_until(key);
        let is_lull = || self.state().charged_to(key).all(|it| it.controller.is_some());
        if awaited.is_some() || !self.sessions.is_open(key.node) || !(is_queued || is_lull()) {
            return awaited.into_iter().chain(firm.filter(|_| !is_queued)).min();
        }
        self.begin_round(key, is_queued || follow_up.is_some())
    }

    /// When one of the operations that are under way, and not overdue, will be.
    fn awaited_until(&mut self, key: &ProviderKey) -> Option<Uptime> {
        let mut begun = self.journal.state().charged_to(key).filter(|it| it.controller.is_some());
        begun.find_map(|operation| {
            let until = self.docket.tries(operation.id).begun_at? + self.config.pools.overdue_after;
            (self.now.uptime < until).then_some(until)
        })
    }

    fn begin_round(&mut self, key: &ProviderKey, is_whole: bool) -> Option<Uptime> {
        let deadline = self.now.uptime + self.config.pools.overdue_after;
        let watch = self.docket.watches.get(key)?;
        let only = (!is_whole).then_some(&watch.unanswered);
        let round = Round::new(self.journal.state(), key, only, deadline)?;
        let questions = round.unanswered.clone();
        (watch.running, watch.retry_at) = (Some(round), None);
        if is_whole {
            (watch.is_queued, watch.changed_at, watch.periodic_at) = (false, None, None);
        }
        let end = if questions.is_empty() { self.now.uptime } else { deadline };
        questions.into_iter().for_each(|question| self.put_question(key, question));
        Some(end)
    }

    fn put_question(&mut self, key: &ProviderKey, question: Question) {
        let id = ErrandId::from_u128(self.new_id());
        let round = self.docket.watches.get(key).and_then(|watch| watch.running.as_mut());
        let Some(round) = round else { return };
        let call = Arc::new(round.call_for(&question));
        round.errands.insert(id, question);
        self.docket.watches.errands.insert(id, key.clone());
        self.sessions.send_errand(key.node, Errand { id, plugin: key.plugin.clone(), call });
    }

    /// Offers refused sizes again, or else returns when to.
    fn tend_refusals(&mut self, key: &ProviderKey) -> Option<Uptime> {
        let (provider, now) = (self.journal.state().pools().provider(key)?, self.now.uptime);
        let watch = self.docket.watches.get(key)?;
        let due =
            watch.forgive_at.take().unwrap_or(now + back_off(REFUSAL_PAUSES, watch.times_forgiven));
        if provider.pools.values().all(|pool| pool.refusal.is_none()) {
            return None;
        } else if now < due {
            watch.forgive_at = Some(due);
            return Some(due);
        }
        watch.times_forgiven += 1;
        self.edit_provider(key, |it| it.pools.values_mut().for_each(|pool| pool.refusal = None));
        None
    }
}
