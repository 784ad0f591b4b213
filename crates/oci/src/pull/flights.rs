//! Work that one does while others who want the same wait.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;

use tokio::sync::watch;

use crate::error::Result;
use crate::lock;
use crate::patience::Patience;

pub(super) struct Flights<K, V>(Mutex<HashMap<K, watch::Receiver<Option<V>>>>);

pub(super) enum Seat<'a, K: Eq + Hash, V> {
    Leader(Leader<'a, K, V>),
    Follower(Follower<V>),
}

impl<K: Eq + Hash + Clone, V> Flights<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn join(&self, key: &K) -> Seat<'_, K, V> {
        let mut flights = lock(&self.0);
        if let Some(outcome) = flights.get(key) {
            return Seat::Follower(Follower(outcome.clone()));
        }
        let (outcome, receiver) = watch::channel(None);
        flights.insert(key.clone(), receiver);
        Seat::Leader(Leader { flights: self, key: key.clone(), outcome })
    }
}

/// The flight ends when this is dropped.
pub(super) struct Leader<'a, K: Eq + Hash, V> {
    flights: &'a Flights<K, V>,
    key: K,
    outcome: watch::Sender<Option<V>>,
}

impl<K: Eq + Hash, V> Leader<'_, K, V> {
    pub fn share(self, outcome: V) {
        self.outcome.send_replace(Some(outcome));
    }
}

impl<K: Eq + Hash, V> Drop for Leader<'_, K, V> {
    fn drop(&mut self) {
        lock(&self.flights.0).remove(&self.key);
    }
}

pub(super) struct Follower<V>(watch::Receiver<Option<V>>);

impl<V: Clone> Follower<V> {
    /// `None` if the leader had nothing to share.
    pub fn wait(mut self, patience: &Patience) -> Result<Option<V>> {
        patience.wait(async { while self.0.changed().await.is_ok() {} })?;
        Ok(self.0.borrow().clone())
    }
}
