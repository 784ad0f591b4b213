//! Submits jobs, and waits on their allocations.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{pids_with, wait_for, wait_for_ok};

use super::{Agent, Job, Task, http};

impl Agent {
    #[track_caller]
    pub fn submit(&self, job: &Job) -> Value {
        self.put("jobs", &json!({ "Job": job.0 }))
    }

    #[track_caller]
    pub fn stop_job(&self, job: &str) {
        self.delete(&format!("job/{job}"));
    }

    /// Waits until exactly `count` of a job's allocations have a client status, such as `running`,
    /// and returns their ids in the order of their names.
    #[track_caller]
    pub fn wait_for_allocs(&self, job: &str, status: &str, count: usize) -> Vec<String> {
        wait_for_ok(&format!("{count} of the allocations of {job} are {status}"), || {
            let all = self.try_get(&format!("job/{job}/allocations"))?;
            let mut allocs = all.as_array().unwrap().clone();
            allocs.retain(|alloc| alloc["ClientStatus"] == status);
            allocs.sort_by_key(|alloc| alloc["Name"].to_string());
            let ids = allocs.iter().map(|alloc| alloc["ID"].as_str().unwrap().to_owned());
            if allocs.len() == count { Ok(ids.collect()) } else { Err(format!("{all:#}")) }
        })
    }

    #[track_caller]
    pub fn wait_for_alloc(&self, job: &str, status: &str) -> String {
        self.wait_for_allocs(job, status, 1).remove(0)
    }

    /// Waits until an entry of the allocation's `TaskStates` meets a condition, and returns it.
    #[track_caller]
    pub fn wait_for_task(&self, alloc: &str, task: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for_ok(&format!("task {task} of {alloc} reaches the wanted state"), || {
            let state = self.try_get(&format!("allocation/{alloc}"))?["TaskStates"][task].take();
            if holds(&state) { Ok(state) } else { Err(format!("{state:#}")) }
        })
    }

    /// Waits until a task's standard output holds `wanted`, and returns all of it.
    #[track_caller]
    pub fn wait_for_stdout(&self, alloc: &str, task: &str, wanted: &str) -> String {
        let path = format!("client/fs/logs/{alloc}?task={task}&type=stdout&plain=true");
        wait_for_ok(&format!("task {task} of {alloc} prints {wanted:?}"), || {
            let log = http::text(self.request(Method::GET, &path))?;
            if log.contains(wanted) { Ok(log) } else { Err(log) }
        })
    }

    /// Runs a service of one [`Task::sleeper`], and returns the pids that have its marker.
    #[track_caller]
    pub fn start_sleeper(&self, id: &str, marker: &str) -> Vec<u32> {
        self.submit(&Job::service(id, Task::sleeper(marker)));
        self.wait_for_alloc(id, "running");
        wait_for("the task runs", || Some(pids_with(marker)).filter(|pids| !pids.is_empty()))
    }

    #[track_caller]
    pub fn node_name_of(&self, alloc: &str) -> Option<String> {
        self.get(&format!("allocation/{alloc}"))["NodeName"].as_str().map(str::to_owned)
    }

    /// Has the server collect all that it can. Nodes remove the directories of what it forgets.
    #[track_caller]
    pub fn collect_garbage(&self) {
        self.cli(&["system", "gc"]).succeeds();
    }
}
