//! Reads a task's events.

use std::time::Duration;

use serde_json::Value;

use super::Agent;

/// The events of one entry of an allocation's `TaskStates`.
pub struct Events(Vec<Value>);

impl Agent {
    /// Waits until a task has an event of some type, such as `Started`.
    #[track_caller]
    pub fn wait_for_event(&self, alloc: &str, task: &str, kind: &str) -> Events {
        Events::of(&self.wait_for_task(alloc, task, |task| Events::of(task).has(kind)))
    }

    #[track_caller]
    pub fn events(&self, alloc: &str, task: &str) -> Events {
        Events::of(&self.get(&format!("allocation/{alloc}"))["TaskStates"][task])
    }
}

impl Events {
    pub fn of(task: &Value) -> Self {
        Self(task["Events"].as_array().cloned().unwrap_or_default())
    }

    pub fn types(&self) -> Vec<&str> {
        self.0.iter().map(|event| event["Type"].as_str().unwrap()).collect()
    }

    pub fn has(&self, kind: &str) -> bool {
        self.types().contains(&kind)
    }

    #[track_caller]
    pub fn last(&self, kind: &str) -> &Value {
        let found = self.0.iter().rfind(|event| event["Type"] == kind);
        found.unwrap_or_else(|| panic!("no {kind:?} among {:#?}", self.0))
    }

    #[track_caller]
    pub fn message(&self, kind: &str) -> &str {
        self.last(kind)["DisplayMessage"].as_str().unwrap()
    }

    /// When the last event of a type happened, since 1970.
    #[track_caller]
    pub fn time(&self, kind: &str) -> Duration {
        Duration::from_nanos(self.last(kind)["Time"].as_u64().unwrap())
    }
}
