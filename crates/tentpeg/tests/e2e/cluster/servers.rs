//! Several servers on one etcd.

use reqwest::Method;
use serde_json::json;
use testkit::{Etcd, is_alive, wait_for_ok};

use crate::harness::Agent;

/// The configuration of a server that keeps its state in `etcd`.
pub fn on(etcd: &Etcd) -> String {
    let (endpoints, key) = (etcd.endpoints(), shared_key());
    format!(r#"server {{ key_file = {key:?}, store "etcd" {{ endpoints = {endpoints:?} }} }}"#)
}

/// A file for the `key_file` of all of a test's servers.
pub fn shared_key() -> std::path::PathBuf {
    let path = testkit::scratch().join("shared.key");
    if !path.exists() {
        std::fs::write(&path, "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n").unwrap();
    }
    path
}

/// Servers alone, on ports 4646, 4656 and so on.
pub fn start(etcd: &Etcd, count: u16) -> Vec<Agent> {
    let one = |number| Agent::server().port(4646 + 10 * number).config(&on(etcd)).start();
    (0..count).map(one).collect()
}

pub fn rpc_address(server: &Agent) -> String {
    format!("127.0.0.1:{}", server.port + 1)
}

/// Waits until all of `servers` that are alive name one of those as the leader.
#[track_caller]
pub fn leader_of(servers: &[Agent]) -> usize {
    let is_up = |server: &&Agent| is_alive(server.process.pid());
    wait_for_ok("the servers agree on a leader", || {
        let named = servers.iter().filter(is_up).map(|server| server.try_get("status/leader"));
        let named = named.collect::<Result<Vec<_>, _>>()?;
        let is_named = |it: &Agent| is_up(&it) && named.iter().all(|at| *at == rpc_address(it));
        servers.iter().position(is_named).ok_or_else(|| format!("{named:?}"))
    })
}

/// A small write, which can be repeated.
pub fn put_namespace(server: &Agent, name: &str) -> Result<(), String> {
    let request = server.request(Method::PUT, "namespace").json(&json!({ "Name": name }));
    let response = request.send().map_err(|error| format!("{error:?}"))?;
    let status = response.status();
    if status == 200 { Ok(()) } else { Err(format!("{status}: {}", response.text().unwrap())) }
}
