//! A deterministic simulator: the server's and the nodes' own cores, on model hosts, under faults.
//!
//! One seed picks the cluster, the jobs, which kinds of fault are on, and when each strikes. A run
//! has three acts. Faults strike while operators work; then the faults end, and everything must
//! come to rest as the jobs ask; then every job is stopped, and nothing may be left. Throughout, the
//! `checker` judges what truly happens on the hosts. It calls no logic of the planners.

mod backend;
mod checker;
mod clock;
mod faults;
pub mod host;
mod machine;
mod server;
mod trace;
pub mod workload;
mod world;

use std::fmt::{self, Display};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

pub use checker::{Guarantee, Violation};
pub use trace::Tally;

/// A seed whose run broke a guarantee.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {}", self.seed, self.violation)
    }
}

/// Runs one seed, and returns the story of its run, up to a violation if there is one.
pub fn trace(seed: u64) -> Vec<String> {
    let mut world = world::World::new(seed, true);
    let verdict = world.run();
    let mut lines = world.into_trace().into_lines();
    lines.push(verdict.map_or_else(|violation| violation.to_string(), |()| "no violation".into()));
    lines
}

/// Runs every `step`th of the seeds on every core, until `max_failures` have failed. The failures come by seed.
pub fn run(seeds: std::ops::Range<u64>, step: u64, max_failures: usize) -> (Tally, Vec<Failure>) {
    let next = AtomicU64::new(seeds.start);
    let results = Mutex::new((Tally::default(), Vec::new()));
    let work = || {
        loop {
            let seed = next.fetch_add(step, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let mut world = world::World::new(seed, false);
            let verdict = world.run();
            let Ok(mut results) = results.lock() else { return };
            let (tally, failures) = &mut *results;
            tally.add(world.into_trace().tally());
            failures.extend(verdict.err().map(|violation| Failure { seed, violation }));
            if failures.len() >= max_failures {
                next.store(seeds.end, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (tally, mut failures) = results.into_inner().unwrap_or_else(|poison| poison.into_inner());
    failures.sort_by_key(|failure| failure.seed);
    (tally, failures)
}
