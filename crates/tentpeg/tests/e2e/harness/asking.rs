//! Asks an agent for its reasons. A reason proves that the node has decided, which no sleep can.

use serde_json::Value;
use testkit::wait_for_ok;

use super::Agent;

/// What `why` says of a task that may not start until the leader has spoken.
pub const AWAITS_ASSIGNMENT: &str = "waiting for the leader's assignment";

/// A server's configuration, by which a silent node is down in a few seconds.
pub const QUICK_HEARTBEATS: &str = r#"server {
  min_heartbeat_ttl = "250ms"
  heartbeat_grace   = "3s"
}"#;

impl Agent {
    /// A server alone and a node alone, so that either can be taken away.
    #[track_caller]
    pub fn apart() -> (Self, Self) {
        let server = Self::server().start();
        let node = Self::client_of(&server).start();
        (server, node)
    }

    /// Waits until `tentpeg why` says all of `wanted`, and returns its whole answer.
    #[track_caller]
    pub fn wait_for_why(&self, id: &str, wanted: &[&str]) -> String {
        self.wait_until_it_says(&["why", id], wanted)
    }

    /// Waits until the node has heard that the allocation is wanted, and sees its task running.
    #[track_caller]
    pub fn wait_until_adopted(&self, alloc: &str) {
        self.wait_for_why(alloc, &["Node: wanted\n", "Task \"main\": running\n"]);
    }

    /// The id of the agent's own node. It needs no server.
    #[track_caller]
    pub fn node_id(&self) -> String {
        let own = wait_for_ok("the agent answers", || self.try_get("agent/self"));
        own["stats"]["client"]["node_id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_node(&self, id: &str, status: &str) -> Value {
        wait_for_ok(&format!("node {id} is {status}"), || {
            let node = self.try_get(&format!("node/{id}"))?;
            if node["Status"] == status { Ok(node) } else { Err(node["Status"].to_string()) }
        })
    }

    /// Lets another node fall silent and be marked down, which shows that `id` outlasted the same
    /// deadline. Call it on a server with [`QUICK_HEARTBEATS`].
    #[track_caller]
    pub fn assert_heartbeats_go_on(&self, id: &str) {
        let changed_at = self.wait_for_node(id, "ready")["ModifyIndex"].take();
        let elsewhere = Self::client_of(self).port(7646).config(r#"client { node_pool = "idle" }"#);
        let mut silent = elsewhere.start();
        let silent_id = silent.node_id();
        silent.kill();
        self.wait_for_node(&silent_id, "down");
        assert_eq!(self.get(&format!("node/{id}"))["ModifyIndex"], changed_at);
    }

    /// Waits until the server has an event of the task `main` whose message holds `wanted`.
    #[track_caller]
    pub fn wait_for_message(&self, alloc: &str, wanted: &str) -> Value {
        self.wait_for_task(alloc, "main", |task| {
            let mut events = task["Events"].as_array().into_iter().flatten();
            events.any(|event| event["DisplayMessage"].as_str().unwrap().contains(wanted))
        })
    }
}
