//! Small `raw_exec` jobs, in the API's JSON.

use serde_json::{Value, json};

use super::{Agent, merge};

/// A job with one group, `group`. It has no deployments, unless a test gives it an `Update`.
#[derive(Clone)]
#[must_use]
pub struct Job(pub Value);

/// A task named `main`, with the least of every resource.
#[derive(Clone)]
#[must_use]
pub struct Task(Value);

impl Job {
    pub fn service(id: &str, task: Task) -> Self {
        let group = json!({ "Name": "group", "EphemeralDisk": { "SizeMB": 10 }, "Tasks": [] });
        let update = json!({ "MaxParallel": 0 });
        Self(json!({ "ID": id, "Type": "service", "Update": update, "TaskGroups": [group] }))
            .task(task)
    }

    pub fn batch(id: &str, task: Task) -> Self {
        Self::service(id, task).with(json!({ "Type": "batch" }))
    }

    /// Adds a task to the group.
    pub fn task(mut self, task: Task) -> Self {
        self.0["TaskGroups"][0]["Tasks"].as_array_mut().unwrap().push(task.0);
        self
    }

    pub fn count(self, count: u32) -> Self {
        self.with_group(json!({ "Count": count }))
    }

    /// The first failure is final: nothing restarts or is rescheduled.
    pub fn no_retries(self) -> Self {
        self.with_group(json!({
            "RestartPolicy": { "Attempts": 0, "Mode": "fail" },
            "ReschedulePolicy": { "Attempts": 0, "Unlimited": false },
        }))
    }

    /// Merges in fields of the job.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.0, fields);
        self
    }

    pub fn with_group(mut self, fields: Value) -> Self {
        merge(&mut self.0["TaskGroups"][0], fields);
        self
    }

    /// Only for nodes on which an attribute, such as `${node.class}`, has this value.
    pub fn constrained(self, attribute: &str, value: &str) -> Self {
        let rule = json!({ "LTarget": attribute, "Operand": "=", "RTarget": value });
        self.with(json!({ "Constraints": [rule] }))
    }

    pub fn on_node_named(self, name: &str) -> Self {
        self.constrained("${node.unique.name}", name)
    }

    pub fn on(self, node: &Agent) -> Self {
        self.on_node_named(node.node_name.as_ref().unwrap())
    }

    /// Its first task.
    pub fn task_mut(&mut self) -> &mut Value {
        &mut self.0["TaskGroups"][0]["Tasks"][0]
    }
}

impl Task {
    pub fn command(command: &str, args: &[&str]) -> Self {
        Self(json!({
            "Name": "main",
            "Driver": "raw_exec",
            "Config": { "command": command, "args": args },
            "Resources": { "CPU": 10, "MemoryMB": 64 },
            "LogConfig": { "MaxFiles": 1, "MaxFileSizeMB": 1 },
        }))
    }

    pub fn shell(script: &str) -> Self {
        Self::command("/bin/sh", &["-c", script])
    }

    /// Runs until it is stopped, as one process that has a [`testkit::marker`] for an argument.
    pub fn sleeper(marker: &str) -> Self {
        Self::command("sleep", &["86400", marker])
    }

    pub fn named(self, name: &str) -> Self {
        self.with(json!({ "Name": name }))
    }

    /// Merges in fields of the task.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.0, fields);
        self
    }

    /// Merges in keys of the driver's `config`.
    pub fn config(self, keys: Value) -> Self {
        self.with(json!({ "Config": keys }))
    }
}
