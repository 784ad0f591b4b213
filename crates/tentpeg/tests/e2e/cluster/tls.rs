//! TLS between agents and to the API, and what a node must prove.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{isolated, scratch};

use crate::harness::*;

const CA: &str = "nomad-agent-ca.pem";
const JOB: &str = r#"
job "web" {
  group "group" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo hello; exec sleep 86400"]
      }
    }
  }
}
"#;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
fn run(program: &Program, line: &str) -> String {
    program.run(&words(line)).succeeds()
}

#[track_caller]
fn assert_fails(program: &Program, line: &str, phrase: &str) {
    let said = program.run(&words(line)).exits_with(1).stderr;
    assert!(said.contains(phrase), "`{line}` does not say {phrase:?}:\n{said}");
}

#[track_caller]
fn wait_until_it_says(program: &Program, line: &str, phrase: &str) {
    program.wait_until_it_says(&words(line), &[phrase]);
}

/// Replaces every certificate in the scratch directory.
fn make_certificates(founder: &Program, signer: &Program) {
    for path in fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "pem") {
            fs::remove_file(path).unwrap();
        }
    }
    run(founder, "tls ca create");
    for role in ["server", "client", "cli"] {
        run(signer, &format!("tls cert create -{role}"));
    }
}

fn tls_block(role: &str) -> String {
    format!(
        r#"tls {{
          http = true
          rpc  = true
          ca_file   = "{CA}"
          cert_file = "global-{role}-nomad.pem"
          key_file  = "global-{role}-nomad-key.pem"
          verify_server_hostname = true
          verify_https_client    = true
        }}"#
    )
}

fn anonymous(program: &Program, agent: &Agent) -> Program {
    program.clone().env("NOMAD_ADDR", &format!("https://127.0.0.1:{}", agent.port))
}

fn certified(program: &Program, agent: &Agent) -> Program {
    anonymous(program, agent)
        .env("NOMAD_CACERT", CA)
        .env("NOMAD_CLIENT_CERT", "global-cli-nomad.pem")
        .env("NOMAD_CLIENT_KEY", "global-cli-nomad-key.pem")
}

/// A server and a node, with a job that has said hello.
fn secured_cluster(program: &Program) -> (Agent, Agent) {
    let server = Agent::server().config(&tls_block("server")).spawn();
    let node = Agent::client_of(&server).config(&tls_block("client")).spawn();
    let cli = certified(program, &server);
    wait_until_it_says(&cli, "node status", "ready");
    write_file("web.hcl", JOB);
    run(&cli, "job run -detach web.hcl");
    wait_until_it_says(&cli, "alloc logs -job web", "hello");
    (server, node)
}

#[test]
fn a_secured_cluster_keeps_strangers_out_and_changes_its_authority_while_it_runs() {
    isolated(|| {
        let ours = Program::tentpeg();
        make_certificates(&ours, &ours);
        let key = fs::metadata(scratch().join("nomad-agent-ca-key.pem")).unwrap();
        assert_eq!(key.permissions().mode() & 0o777, 0o600);
        assert_fails(&ours, "tls ca create", "already exists");
        let info = run(&ours, "tls cert info global-cli-nomad.pem");
        assert!(info.contains("cli.global.nomad, localhost"), "{info}");

        let (mut server, mut node) = secured_cluster(&ours);
        let cli = certified(&ours, &server);
        wait_until_it_says(&cli, "alloc exec -job web echo inside", "inside");
        let typed = "typed\n".repeat(100_000);
        assert!(run(&cli.clone().stdin(&typed), "alloc exec -job web cat") == typed);
        wait_until_it_says(&certified(&ours, &node), "job status", "running");

        assert_fails(&server.client(&ours), "job status", "use https://");
        assert_fails(&anonymous(&ours, &server), "job status", "-ca-cert");
        assert_fails(&anonymous(&ours, &server), &format!("job status -ca-cert {CA}"), "failed");
        assert_fails(&cli, "job status -tls-server-name client.global.nomad", "not valid for name");
        run(&cli, "job status -tls-server-name server.global.nomad");
        run(&cli, "job status -tls-server-name elsewhere -tls-skip-verify");

        let _plain = Agent::client_of(&server).port(6646).spawn();
        let mut posing = Agent::server().port(7646).config(&tls_block("client")).spawn();
        let refusal = posing.process.wait().exits_with(1).stderr;
        assert!(refusal.contains("needs a certificate for server.global.nomad"), "{refusal}");

        write_file("global-server-nomad-key.pem", "damaged");
        server.process.signal(Signal::HUP).wait_for_output("keeping the old configuration");
        assert!(!run(&cli, "node status").contains("agent-6646"));

        make_certificates(&ours, &ours);
        server.process.signal(Signal::HUP).wait_for_output("applied certificates");
        node.process.wait_for_output("lost the connection to a server");
        node.process.signal(Signal::HUP).wait_for_output("applied certificates");
        wait_until_it_says(&cli, "alloc logs -job web", "hello");
    });
}

#[test]
fn nomads_command_line_and_ours_take_each_others_certificates() {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        let ours = Program::tentpeg();
        make_certificates(&nomad, &ours);
        assert!(run(&nomad, "tls cert info global-cli-nomad.pem").contains("localhost"));
        assert!(run(&ours, &format!("tls ca info {CA}")).contains("Nomad Agent CA"));
        let (mut server, mut node) = secured_cluster(&nomad);

        make_certificates(&ours, &nomad);
        for agent in [&mut server, &mut node] {
            agent.process.signal(Signal::HUP).wait_for_output("applied certificates");
        }
        for program in [&ours, &nomad] {
            let cli = certified(program, &server);
            wait_until_it_says(&cli, "alloc exec -job web echo inside", "inside");
        }
    });
}

#[test]
fn a_node_keeps_its_secret_through_a_wipe_and_another_cannot_take_its_id() {
    isolated(|| {
        let id = "7e57ab1e-0000-4000-8000-000000000001";
        let earlier_release = json!({ "format": 1, "node": id, "cluster": null }).to_string();
        let server = Agent::server().start();
        let file = write_file("agent-5646/data/client/identity", &earlier_release);
        let mut node = Agent::client_of(&server).start();
        let secret = || {
            let identity: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            identity["secret"].as_str().unwrap().to_owned()
        };
        let first = secret();
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

        node.kill();
        fs::remove_dir_all(&node.data_dir).unwrap();
        fs::remove_dir_all(host::run_dir()).unwrap();
        node.restart();
        server.launch(&Job::service("web", Task::probe("web")));
        assert_eq!(secret(), first);

        write_file("agent-6646/data/client/identity", &earlier_release);
        let impostor = Agent::client_of(&server).port(6646).spawn();
        impostor.process.wait_for_output("first registered with another secret");
        let shown = server.get(&format!("node/{id}"));
        assert_eq!(shown["Name"], "agent-5646");
        assert!(!(shown.to_string() + &node.process.output()).contains(&first));
    });
}

#[test]
fn a_follower_passes_requests_to_its_leader_over_tls_and_a_certificate_is_no_token() {
    isolated(|| {
        let Some(etcd) = testkit::Etcd::start(1) else { return };
        let ours = Program::tentpeg();
        make_certificates(&ours, &ours);
        let acl = "acl { enabled = true }";
        let servers = [4646, 4656].map(|port| {
            let server = Agent::server().port(port).config(&super::servers::on(&etcd));
            server.config(&tls_block("server")).config(acl).spawn()
        });
        let node = Agent::client_of(&servers[0]).config(&tls_block("client")).config(acl).spawn();
        node.process.wait_for_output("registered with cluster");

        let token = "7e57ab1e-0000-4000-8000-000000000002";
        write_file("token", token);
        wait_until_it_says(&certified(&ours, &node), "acl bootstrap token", token);
        for agent in servers.iter().chain([&node]) {
            let cli = certified(&ours, agent);
            wait_until_it_says(&cli.clone().env("NOMAD_TOKEN", token), "node status", "ready");
            assert_fails(&cli, "node status", "Permission denied");
        }
    });
}
