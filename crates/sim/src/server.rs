//! The server's machine: its store, and its core if it is running.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use control::{Batch, Config, Core, GcConfig, LoadError, Output, PoolConfig, State};
use model::Index;

use crate::clock::{Clock, Time};

pub(crate) struct Server {
    pub clock: Clock,
    store: BTreeMap<String, Vec<u8>>,
    pub core: Option<Core>,
    /// One that has lost the lead, and does not know it.
    pub deposed: Option<Core>,
    /// One that has come up on an empty store, and so leads a cluster of its own.
    pub empty: Option<Core>,
    /// What the core has run ahead by, oldest first, each with the commands that it answers.
    pub uncommitted: VecDeque<(Output, Option<Index>)>,
    /// What the store holds, or held when it was lost.
    pub durable: State,
    pub runs: u64,
    /// When the core next has work, as of its last output.
    wake_at: Option<Time>,
    pub has_periodic_rounds: bool,
    /// A node is marked down so soon that its leases are what the server waits for.
    pub is_impatient: bool,
}

impl Server {
    pub fn new(clock: Clock) -> Self {
        let (store, uncommitted) = (BTreeMap::new(), VecDeque::new());
        let durable = State::default();
        Self {
            clock,
            store,
            core: None,
            uncommitted,
            durable,
            runs: 0,
            wake_at: None,
            has_periodic_rounds: true,
            deposed: None,
            empty: None,
            is_impatient: false,
        }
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
            deployment_threshold: keep,
        };
        // And that a slow call is overdue.
        let round_interval = keep * u32::from(self.has_periodic_rounds);
        let pools = PoolConfig { round_interval, overdue_after: Duration::from_secs(8) };
        let mut config = Config { gc, pools, ..Config::default() };
        if self.is_impatient {
            config.heartbeat_interval = Duration::from_secs(2);
            config.heartbeat_grace = Duration::from_secs(2);
        }
        self.runs += 1;
        self.core = Some(Core::new(self.durable.clone(), config, seed, self.clock.read(time)));
    }

    pub fn start_empty(&mut self, seed: u64, time: Time) {
        let now = self.clock.read(time);
        self.empty = Some(Core::new(State::default(), Config::default(), seed, now));
    }

    /// Replaces all that the store holds at one stroke, the new core's first changes included.
    pub fn restore(&mut self, snapshot: State, seed: u64, time: Time) {
        let empty = self.empty.take().map(|mut core| core.take_output().state);
        let replaced = empty.as_ref().unwrap_or(&self.durable);
        self.durable = snapshot.restored(replaced, self.clock.read(time).wall);
        self.start(seed, time);
        if let Some(output) = self.take_output() {
            self.durable = output.state;
        }
        self.store = self.durable.pairs().into_iter().collect();
    }

    /// It comes after all that the core is told.
    pub fn take_output(&mut self) -> Option<Output> {
        let core = self.core.as_mut()?;
        let output = core.take_output();
        self.wake_at = core.next_wake().map(|uptime| self.clock.when(uptime));
        Some(output)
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
        self.core.as_ref().and(self.wake_at)
    }
}
