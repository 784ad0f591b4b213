//! Runs many seeds on every core, or tells the story of one.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::world::World;
use crate::{Faults, Guarantee, Tally, Violation};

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
pub fn trace(seed: u64, faults: Faults) -> Vec<String> {
    let mut world = World::new(seed, faults, true);
    let violation = play(&mut world);
    let mut lines = world.into_trace().into_lines();
    lines.push(violation.map_or_else(|| "no violation".into(), |it| it.to_string()));
    lines
}

/// Runs all the seeds, whichever fail. The failures come by seed.
pub fn run(seeds: &[u64], faults: Faults) -> (Tally, Vec<Failure>) {
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut tally, mut failures) = (Tally::default(), Vec::new());
        while let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut world = World::new(seed, faults, false);
            failures.extend(play(&mut world).map(|violation| Failure { seed, violation }));
            tally.add(&world.into_trace().tally);
        }
        (tally, failures)
    };
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for worker in Vec::from_iter((0..cores).map(|_| scope.spawn(work))) {
            let (its_tally, its_failures) = worker.join().unwrap_or_else(|it| resume_unwind(it));
            tally.add(&its_tally);
            failures.extend(its_failures);
        }
    });
    failures.sort_by_key(|failure| failure.seed);
    (tally, failures)
}

/// A panic fails its seed alone. Only the trace of such a world is used again.
fn play(world: &mut World) -> Option<Violation> {
    match catch_unwind(AssertUnwindSafe(|| world.run())) {
        Ok(verdict) => verdict.err(),
        Err(_) => Some(Guarantee::NoPanic.broken("its message is on the standard error")),
    }
}
