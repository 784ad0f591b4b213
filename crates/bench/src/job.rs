//! The jobs that trials submit. Each has one group of one `raw_exec` task.

use serde_json::{Value, json};

pub const GROUP: &str = "group";
pub const TASK: &str = "task";

/// As many as fit in the memory that `agent.hcl` declares.
pub const MOST_TASKS: u16 = 3000;

/// A service whose processes can be found by `marker`.
pub fn sleepers(id: &str, count: usize, marker: &str) -> Value {
    job(id, "service", count, "/bin/sleep", &["86400", marker])
}

pub fn batch(id: &str, count: usize, command: &str, arguments: &[&str]) -> Value {
    job(id, "batch", count, command, arguments)
}

/// Makes the job keep a log of this size, in files of the default size.
pub fn keep_log(job: &mut Value, megabytes: u64) {
    const FILE_MB: u64 = 10;
    let files = megabytes / FILE_MB + 2;
    let group = &mut job["TaskGroups"][0];
    group["EphemeralDisk"]["SizeMB"] = json!((files + 1) * FILE_MB);
    group["Tasks"][0]["LogConfig"] = json!({ "MaxFiles": files, "MaxFileSizeMB": FILE_MB });
}

fn job(id: &str, kind: &str, count: usize, command: &str, arguments: &[&str]) -> Value {
    json!({
        "ID": id,
        "Type": kind,
        "Datacenters": ["dc1"],
        "TaskGroups": [{
            "Name": GROUP,
            "Count": count,
            "EphemeralDisk": { "SizeMB": 10 },
            "Tasks": [{
                "Name": TASK,
                "Driver": "raw_exec",
                "Config": { "command": command, "args": arguments },
                "Resources": { "CPU": 10, "MemoryMB": 32 },
                "LogConfig": { "MaxFiles": 1, "MaxFileSizeMB": 1 },
            }],
        }],
    })
}
