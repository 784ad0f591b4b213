//! Commands on variables, and the timers of their locks.
//!
//! A renewal writes nothing. A new leader counts every lock as just renewed, so a lock may last
//! longer through a change of leader, and never less long.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use model::{Index, Items, Lock, Uptime, Variable, VariableKey};

use super::Core;
use crate::stored::{Key, Record};
use crate::{Rejection, Reply, VariableCommand, VariableEdit, limits};

// All of these are Nomad's.
const MAX_PATH_BYTES: usize = 128;
const MAX_ITEMS_BYTES: usize = 64 << 10;
const LOCK_TIMES: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_secs(86_400);

impl Core {
    pub(super) fn variable_command(
        &mut self,
        command: VariableCommand,
    ) -> Result<Reply, Rejection> {
        let VariableCommand { key, check_index, holder, edit } = command;
        check_edit(&key, &edit)?;
        let old = self.state().variable(&key).cloned();
        let lock = old.as_ref().and_then(|old| old.lock);
        if lock.is_some_and(|lock| Some(lock.id) != holder) {
            return Err(Rejection::VariableLocked { key });
        }
        let index = old.as_ref().map_or(Index(0), |old| old.stamps.modify_index);
        if check_index.is_some_and(|expected| expected != index) {
            return Err(Rejection::VariableChanged { key, found: old });
        }
        // Its holder may still let go of a lock that has lapsed, but no longer act under it.
        let has_lapsed = (lock.zip(self.locks.get(&key)))
            .is_some_and(|(lock, due)| due - lock.delay <= self.now.uptime);
        if has_lapsed && edit != VariableEdit::Release {
            return Err(Rejection::VariableLocked { key });
        }
        let variable = match (edit, old, lock) {
            (VariableEdit::Put(items), ..) => Some(self.write_variable(key, items, lock)?),
            (VariableEdit::Delete, None, _) => None,
            (VariableEdit::Delete, Some(_), _) => {
                self.locks.set(&key, None);
                self.step(1).delete(&Key::Variable(key));
                None
            }
            (VariableEdit::Acquire(asked, items), old, _) => {
                let kept = old.filter(|_| items.0.is_empty()).map(|old| old.items.clone());
                let lock = lock.unwrap_or(asked);
                let variable = self.write_variable(key, kept.unwrap_or(items), Some(lock))?;
                self.locks.set(&variable.key, Some(removal(lock, self.now.uptime)));
                Some(variable)
            }
            (VariableEdit::Renew, old, Some(lock)) => {
                self.locks.set(&key, Some(removal(lock, self.now.uptime)));
                old
            }
            (VariableEdit::Release, Some(old), Some(_)) => Some(self.unlock(&old)),
            (_, None, _) => return Err(Rejection::VariableNotFound { key }),
            (_, Some(_), None) => {
                let reason = "doesn't hold a lock".into();
                return Err(Rejection::Conflict { what: key.to_string(), reason });
            }
        };
        Ok(Reply { variable, ..Reply::default() })
    }

    pub(super) fn resume_locks(&mut self) {
        for variable in self.journal.state().variables() {
            if let Some(lock) = variable.lock {
                self.locks.set(&variable.key, Some(removal(lock, self.now.uptime)));
            }
        }
    }

    pub(super) fn expire_locks(&mut self, budget: usize) {
        for _ in 0..budget {
            let Some((_, key)) = self.locks.pop_due(self.now.uptime) else { return };
            if let Some(variable) = self.state().variable(&key).cloned() {
                self.unlock(&variable);
            }
        }
    }

    fn unlock(&mut self, old: &Variable) -> Arc<Variable> {
        self.locks.set(&old.key, None);
        let mut step = self.step(1);
        let stamps = step.modified(old.stamps);
        let variable = Arc::new(Variable { lock: None, stamps, ..old.clone() });
        step.put(Record::Variable(variable.clone()));
        variable
    }

    fn write_variable(
        &mut self,
        key: VariableKey,
        items: Items,
        lock: Option<Lock>,
    ) -> Result<Arc<Variable>, Rejection> {
        if self.state().namespace(&key.namespace).is_none() {
            return Err(Rejection::NamespaceNotFound { name: key.namespace });
        }
        let old = self.state().variable(&key).map(|old| old.stamps);
        let mut step = self.step(1);
        let variable = Arc::new(Variable { key, items, lock, stamps: step.stamps(old) });
        step.put(Record::Variable(variable.clone()));
        Ok(variable)
    }
}

fn removal(lock: Lock, renewed_at: Uptime) -> Uptime {
    renewed_at + lock.ttl + lock.delay
}

fn check_edit(key: &VariableKey, edit: &VariableEdit) -> Result<(), Rejection> {
    let invalid =
        |reason: &str| Rejection::Invalid { place: key.to_string(), reason: reason.into() };
    let items = match edit {
        VariableEdit::Put(items) if items.0.is_empty() => {
            Err(invalid("it needs at least one item"))
        }
        VariableEdit::Acquire(Lock { ttl, delay, .. }, _)
            if !LOCK_TIMES.contains(ttl) || !LOCK_TIMES.contains(delay) =>
        {
            Err(invalid("a lock's TTL and delay must each be between 10 seconds and 24 hours"))
        }
        VariableEdit::Put(items) | VariableEdit::Acquire(_, items) => Ok(items),
        VariableEdit::Delete | VariableEdit::Renew | VariableEdit::Release => return Ok(()),
    }?;
    check_path(&key.path).map_err(invalid)?;
    limits::check(key.to_string(), items.bytes(), MAX_ITEMS_BYTES)
}

fn check_path(path: &str) -> Result<(), &'static str> {
    // Consul's keys are often the names of files.
    let marks = if path.starts_with(Variable::KV_PREFIX) { "-_~/." } else { "-_~/" };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    if !(1..=MAX_PATH_BYTES).contains(&path.len()) || !path.chars().all(is_allowed) {
        return Err(
            "invalid path: use 1 to 128 letters, digits or \"-_~/\", and dots only under kv/",
        );
    }
    match path.split('/').collect::<Vec<_>>()[..] {
        ref parts if parts.iter().any(|part| matches!(*part, "." | "..")) => {
            Err("invalid path: no part of it can be \".\" or \"..\"")
        }
        ["nomad", "jobs", ..] | ["nomad", "job-templates", _, ..] => Ok(()),
        ["nomad", ..] => Err(
            "invalid path: \"nomad\" is reserved, but for nomad/jobs, what is under it, and what is \
             under nomad/job-templates",
        ),
        _ => Ok(()),
    }
}
