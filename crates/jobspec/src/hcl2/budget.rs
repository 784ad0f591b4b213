//! Counts work against a limit.

use std::cell::Cell;
use std::time::Instant;

use super::Outcome;
use crate::limits::{MAX_TIME, MAX_VALUE_BYTES};

/// An allowance of bytes and time. Once it is overdrawn, every later charge fails too.
pub struct Budget {
    what: &'static str,
    limit: usize,
    spent: Cell<usize>,
    started: Instant,
}

impl Budget {
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, spent: Cell::new(0), started: Instant::now() }
    }

    pub fn charge(&self, bytes: usize) -> Outcome<()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > self.limit {
            return Err(format!("{} passes the limit of {} MiB", self.what, self.limit >> 20));
        }
        if self.started.elapsed() > MAX_TIME {
            return Err(format!("reading the job passes the limit of {MAX_TIME:?}"));
        }
        Ok(())
    }

    /// Refuses a value of this size, at best before it is made. The refusal overdraws the budget,
    /// so that `try` cannot hide it.
    pub fn admit_value(&self, bytes: usize) -> Outcome<()> {
        if bytes > MAX_VALUE_BYTES {
            self.spent.set(usize::MAX);
            return Err(format!("this value passes the limit of {} MiB", MAX_VALUE_BYTES >> 20));
        }
        Ok(())
    }

    pub fn is_overdrawn(&self) -> bool {
        self.charge(0).is_err()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_runs_out_though_bytes_are_left() {
        let started = Instant::now() - MAX_TIME * 2;
        let budget = Budget { started, ..Budget::new("the work", usize::MAX) };
        assert_eq!(budget.charge(0), Err("reading the job passes the limit of 10s".into()));
    }
}
