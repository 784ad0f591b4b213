//! Several servers on one etcd.

use reqwest::Method;
use serde_json::json;
use testkit::{Etcd, EtcdMember, is_alive, wait_for_ok};

use crate::harness::{Agent, write_file};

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

#[test]
fn a_watcher_that_moves_between_servers_sees_no_index_fall_and_misses_no_restore() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let leader = Agent::server().config(&on(&etcd)).start();
        put_namespace(&leader, "watched").unwrap();
        // It knows only that nothing changed after the state that it loaded.
        let newcomer = Agent::server().port(4656).config(&on(&etcd)).start();
        let seen = newcomer.index_of("node/pools?stale");
        assert!(seen > leader.index_of("node/pools"));
        assert_eq!(leader.index_of(&format!("node/pools?index={seen}&wait=10ms")), seen);

        let file = testkit::scratch().join("backup.snap");
        let snapshot = |verb| newcomer.cli(&["operator", "snapshot", verb, file.to_str().unwrap()]);
        snapshot("save").succeeds();
        leader.put("namespace", &json!({ "Name": "watched", "Description": "to be undone" }));
        let seen = leader.index_of("namespace/watched");
        snapshot("restore").succeeds();
        assert!(newcomer.index_of(&format!("namespace/watched?index={seen}&wait=10ms")) > seen);
    });
}

/// Makes a certificate that is its own authority, and returns its path and its key's.
fn certificate(name: &str) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    [("pem", made.cert.pem()), ("key", made.signing_key.serialize_pem())]
        .map(|(ending, text)| write_file(&format!("{name}.{ending}"), &text).display().to_string())
}

#[test]
fn a_server_gets_into_a_secured_etcd_by_its_config_and_shows_its_password_nowhere() {
    testkit::isolated(|| {
        let ([ca, ca_key], [cert, key]) = (certificate("etcd"), certificate("ours"));
        let secret = write_file("jwt.key", "signs the tokens");
        let flags = format!(
            "--cert-file={ca} --key-file={ca_key} --trusted-ca-file={cert} --client-cert-auth \
             --bcrypt-cost=4 --auth-token=jwt,sign-method=HS256,priv-key={}",
            secret.display()
        );
        let client_url = "https://127.0.0.1:2379".to_owned();
        let Some(etcd) = Etcd::start_with(
            vec![EtcdMember { client_url, ..EtcdMember::on_loopback(0) }],
            &flags.split(' ').collect::<Vec<_>>(),
            &["--cacert", &ca, "--cert", &cert, "--key", &key, "--user=root:root"],
        ) else {
            return;
        };
        let run = |command: &str| drop(etcd.ctl(&command.split(' ').collect::<Vec<_>>()));
        run("user add root:root");
        run("user grant-role root root");
        run("role add tentpeg");
        run("role grant-permission tentpeg --prefix readwrite tentpeg/");
        run("user add tentpeg:sesame-right");
        run("user grant-role tentpeg tentpeg");
        run("auth enable");
        let with = |password: &str| {
            let (endpoints, shared) = (etcd.endpoints(), shared_key());
            Agent::server().config(&format!(
                r#"log_level = "trace"
                server {{
                  key_file = {shared:?}
                  store "etcd" {{
                    endpoints = {endpoints:?}
                    ca_file   = {ca:?}
                    cert_file = {cert:?}
                    key_file  = {key:?}
                    username  = "tentpeg"
                    password  = {password:?}
                  }}
                }}"#
            ))
        };

        let refusal = with("sesame-wrong").port(4656).spawn().process.wait().exits_with(1).stderr;
        assert!(refusal.contains("check the user and password"), "{refusal}");
        let server = with("sesame-right").start();
        put_namespace(&server, "before").unwrap();
        // Any change to etcd's users outdates every signed token.
        run("user add another:user");
        put_namespace(&server, "after").unwrap();
        for shown in [refusal, server.get_text("agent/self"), server.process.output()] {
            assert!(!shown.contains("sesame"), "{shown}");
        }
    });
}
