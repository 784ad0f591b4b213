//! How often each fault has struck, and each step and story has come up, in one run or in many.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use crate::faults::Fault;

#[derive(Debug, Clone, Default)]
pub struct Tally {
    stories: BTreeMap<&'static str, u64>,
    faults: BTreeMap<Fault, Strikes>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Strikes {
    total: u64,
    /// The runs that had any.
    runs: u64,
}

impl Tally {
    pub(crate) fn note(&mut self, story: &'static str) {
        *self.stories.entry(story).or_default() += 1;
    }

    /// For the tally of one run.
    pub(crate) fn note_strike(&mut self, fault: Fault) {
        self.faults.entry(fault).or_insert(Strikes { total: 0, runs: 1 }).total += 1;
    }

    pub fn add(&mut self, other: &Self) {
        for (story, count) in &other.stories {
            *self.stories.entry(story).or_default() += count;
        }
        for (fault, theirs) in &other.faults {
            let ours = self.faults.entry(*fault).or_default();
            *ours = Strikes { total: ours.total + theirs.total, runs: ours.runs + theirs.runs };
        }
    }

    pub fn count(&self, story: &str) -> u64 {
        self.stories.get(story).copied().unwrap_or(0)
    }

    /// The kinds of fault that have not struck.
    pub fn missing_faults(&self) -> Vec<&'static str> {
        let missing = Fault::ALL.iter().filter(|(fault, _)| !self.faults.contains_key(fault));
        missing.map(|(fault, _)| fault.name()).collect()
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>12} step or story", "times")?;
        self.stories.iter().try_for_each(|(story, count)| writeln!(f, "{count:>12} {story}"))?;
        writeln!(f, "\n{:>12} {:>10} fault", "strikes", "in seeds")?;
        Fault::ALL.iter().try_for_each(|(fault, _)| {
            let Strikes { total, runs } = self.faults.get(fault).copied().unwrap_or_default();
            writeln!(f, "{total:>12} {runs:>10} {}", fault.name())
        })
    }
}
