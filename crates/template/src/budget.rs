//! What one rendering may spend.

use crate::error::Fallible;
use crate::format::Sink;
use crate::value::Value;

/// Reading this much data counts as one step.
const BYTES_PER_STEP: usize = 128;
/// Of lists and maps in one another. Printing and dropping a value recurse this deep.
pub const MAX_VALUE_DEPTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub output_bytes: usize,
    /// Of all the values that are made, freed or not. One value may take a quarter of it.
    pub memory_bytes: usize,
    /// One for each action, operand and round of a loop, and more for a call on much data.
    pub steps: usize,
    /// Of blocks, parentheses and templates that run in one another. The default fits a thread's
    /// default stack.
    pub depth: usize,
    pub inquiries: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            output_bytes: 8 << 20,
            memory_bytes: 64 << 20,
            steps: 5_000_000,
            depth: 150,
            inquiries: 512,
        }
    }
}

pub struct Budget {
    pub limits: Limits,
    steps: usize,
    memory_bytes: usize,
    depth: usize,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, steps: 0, memory_bytes: 0, depth: 0 }
    }

    pub fn step(&mut self, steps: usize) -> Fallible<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > self.limits.steps {
            return Err(format!("the template takes over {} steps", self.limits.steps).into());
        }
        Ok(())
    }

    pub fn read(&mut self, bytes: usize) -> Fallible<()> {
        self.step(bytes / BYTES_PER_STEP)
    }

    pub fn allocate(&mut self, bytes: usize) -> Fallible<()> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        self.foresee(0)
    }

    /// Refuses a result as it grows, though it is paid for only once it is whole.
    pub fn foresee(&self, bytes: usize) -> Fallible<()> {
        let limit = self.limits.memory_bytes;
        if self.memory_bytes.saturating_add(bytes) > limit {
            return Err(format!("the template makes over {limit} bytes of values").into());
        }
        Ok(())
    }

    pub fn largest_value(&self) -> usize {
        self.limits.memory_bytes / 4
    }

    /// Refuses a value before it is made.
    pub fn allow(&self, bytes: usize) -> Fallible<()> {
        if bytes > self.largest_value() {
            return Err(format!("a value is over {} bytes", self.largest_value()).into());
        }
        Ok(())
    }

    /// Pays for a result, while what it was made from is still held.
    pub fn admit(&mut self, value: Value) -> Fallible<Value> {
        let fresh = value.unshared_bytes();
        if fresh > 0 {
            if value.depth() > MAX_VALUE_DEPTH {
                return Err(format!("a value is nested over {MAX_VALUE_DEPTH} deep").into());
            }
            self.allow(value.weight())?;
        }
        self.allocate(fresh).map(|()| value)
    }

    pub fn sink(&self) -> Sink {
        Sink::new("a value", self.largest_value())
    }

    pub fn descend(&mut self) -> Fallible<()> {
        self.depth += 1;
        if self.depth > self.limits.depth {
            return Err(format!("the template runs nested over {} deep", self.limits.depth).into());
        }
        self.step(1)
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }
}
