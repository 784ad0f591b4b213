//! The story of a run, for people, and a count of what it exercised.

mod brief;
mod tally;

use std::collections::BTreeSet;
use std::fmt::Arguments;

pub(crate) use self::brief::{Brief, maintenance_story, part_in_rollout, storage_story};
pub use self::tally::Tally;
use crate::clock::Time;

pub(crate) struct Trace {
    /// `None` unless asked for: a seed that fails is simply run again.
    lines: Option<Vec<String>>,
    pub tally: Tally,
    facts: BTreeSet<String>,
}

impl Trace {
    pub fn new(is_kept: bool) -> Self {
        Self { lines: is_kept.then(Vec::new), tally: Tally::default(), facts: BTreeSet::new() }
    }

    pub fn is_kept(&self) -> bool {
        self.lines.is_some()
    }

    /// `node` is `None` for the server and the operator.
    pub fn say(&mut self, time: Time, node: Option<usize>, text: Arguments) {
        if let Some(lines) = &mut self.lines {
            let who = node.map_or("server".to_owned(), |node| format!("node {node}"));
            lines.push(format!("{:>9.4} {who}  {text}", time.as_secs_f64()));
        }
    }

    /// Tells which of the server's facts have come and gone since it was last called.
    pub fn say_changes(&mut self, time: Time, facts: BTreeSet<String>) {
        let before = std::mem::take(&mut self.facts);
        before.difference(&facts).for_each(|it| self.say(time, None, format_args!("- {it}")));
        facts.difference(&before).for_each(|it| self.say(time, None, format_args!("+ {it}")));
        self.facts = facts;
    }

    pub fn count(&mut self, what: &'static str) {
        self.tally.note(what);
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines.unwrap_or_default()
    }
}
