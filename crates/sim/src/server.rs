//! The server's machine: its store, and its core if it is running.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use control::{Batch, Config, Core, GcConfig, LoadError, Output, State};
use model::Index;

use crate::clock::{Clock, Time};

pub(crate) struct Server {
    pub clock: Clock,
    store: BTreeMap<String, Vec<u8>>,
    pub core: Option<Core>,
    /// What the core has run ahead by, oldest first, each with the commands that it answers.
    pub uncommitted: VecDeque<(Output, Option<Index>)>,
    /// What the store holds.
    pub durable: State,
    pub runs: u64,
}

impl Server {
    pub fn new(clock: Clock) -> Self {
        let (store, uncommitted) = (BTreeMap::new(), VecDeque::new());
        Self { clock, store, core: None, uncommitted, durable: State::default(), runs: 0 }
    }

    pub fn start(&mut self, seed: u64, time: Time) {
        // Short enough that collection takes part in the runs.
        let keep = Duration::from_secs(20);
        let gc = GcConfig {
            interval: Duration::from_secs(15),
            job_threshold: keep,
            eval_threshold: keep,
            batch_eval_threshold: keep,
            node_threshold: keep,
        };
        let config = Config { gc, ..Config::default() };
        self.runs += 1;
        self.core = Some(Core::new(self.durable.clone(), config, seed, self.clock.read(time)));
    }

    pub fn commit(&mut self, batch: Batch) {
        for (key, value) in batch.changes {
            match value {
                Some(value) => self.store.insert(key, value),
                None => self.store.remove(&key),
            };
        }
    }

    /// The first `survivors` of the batches on their way to the store get there.
    pub fn crash(&mut self, survivors: usize) -> Result<(), LoadError> {
        self.core = None;
        let batches = std::mem::take(&mut self.uncommitted).into_iter().flat_map(|it| it.0.batches);
        batches.take(survivors).for_each(|batch| self.commit(batch));
        self.durable = State::load(&self.store)?;
        Ok(())
    }

    pub fn wake_at(&self) -> Option<Time> {
        self.core.as_ref()?.next_wake().map(|uptime| self.clock.when(uptime))
    }
}
