//! `/v1/metrics` and the example rules, before real Prometheus.

use std::collections::BTreeSet;
use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, marker, scratch, wait_for_ok};

use crate::harness::*;

/// promtool 2.42 has a remark on these names, which are Nomad's, and which dashboards ask for.
const JOB_SUMMARY: &str = "nomad_nomad_job_summary_";
const REMARK: &str = "metric name should not include type 'summary'";
const CONFIG: &str = r#"
telemetry { publish_allocation_metrics = true }
tls {
  rpc       = true
  ca_file   = "nomad-agent-ca.pem"
  cert_file = "global-server-nomad.pem"
  key_file  = "global-server-nomad-key.pem"
}"#;

fn read(path: &str) -> String {
    fs::read_to_string(in_checkout(path)).unwrap()
}

/// The metrics that a text names. In `a_{b,c}` it names two.
fn names_in(text: &str) -> BTreeSet<String> {
    let is_part = |it: char| it.is_ascii_lowercase() || it == '_';
    let starts = ["nomad_nomad_", "nomad_client_", "tentpeg_", "process_"].into_iter();
    let mut names = BTreeSet::new();
    for (start, _) in starts.flat_map(|start| text.match_indices(start)) {
        let rest = text[start..].trim_start_matches(is_part);
        let stem = &text[start..text.len() - rest.len()];
        match rest.strip_prefix('{').filter(|_| stem.ends_with('_')) {
            Some(list) => {
                let ends = list.split('}').next().unwrap().split(',');
                names.extend(ends.map(|end| format!("{stem}{end}")));
            }
            None => names.extend((!stem.ends_with('_')).then(|| stem.to_owned())),
        }
    }
    names
}

/// It has at least one of everything that has series of its own.
fn busy_agent() -> Agent {
    Program::tentpeg().run(&["tls", "ca", "create"]).succeeds();
    Program::tentpeg().run(&["tls", "cert", "create", "-server"]).succeeds();
    let (agent, data) = (Agent::both().config(CONFIG).start(), Volume::local("data"));
    agent.wait_for_plugin("local", 1);
    agent.create_volume(&data);
    agent.submit(&Job::writer("db", &data).with(json!({ "Update": { "MaxParallel": 1 } })));
    agent.submit(&Job::batch(r#"a"}\n"#, Task::shell("exit 3")).no_retries());
    let huge = Task::sleeper(&marker()).with(json!({ "Resources": { "MemoryMB": 200_000 } }));
    agent.submit(&Job::service("huge", huge).count(2));
    agent
}

#[test]
fn the_series_tell_the_truth_and_are_those_of_the_manual_and_the_rules() {
    isolated(|| {
        let Some(promtool) = testkit::program("promtool").map(Program::new) else { return };
        let Some(_) = testkit::program("mkfs.ext4") else { return };
        let mut agent = busy_agent();
        let scrape = agent.wait_for_metrics(&[
            (r#"nomad_nomad_job_summary_running job="db" task_group="group""#, 1),
            (r#"nomad_nomad_job_summary_failed job="a\"}\\n""#, 1),
            (r#"nomad_nomad_job_summary_queued job="huge""#, 2),
            (r#"nomad_nomad_blocked_evals_job_memory job="huge""#, 400_000),
            ("nomad_nomad_blocked_evals_total_blocked", 1),
            ("nomad_nomad_heartbeat_active", 1),
            (r#"nomad_client_allocated_memory node_class="none""#, 64),
            ("nomad_client_unallocated_cpu", 99_990),
            (r#"nomad_client_allocs_memory_allocated job="db" task="main""#, 64 << 20),
            ("nomad_client_allocs_running", 2),
            ("nomad_client_allocs_failed", 1),
            (r#"tentpeg_cluster_plugin_healthy plugin="local" role="node""#, 1),
            (r#"tentpeg_cluster_pool_reserved_bytes profile="default""#, 0),
            ("tentpeg_scrape_complete", 1),
        ]);

        let expires_at = scrape.sum("tentpeg_agent_certificate_expiry_timestamp_seconds").unwrap();
        let days_left = (expires_at - jiff::Timestamp::now().as_second() as f64) / 86_400.0;
        assert_eq!(days_left.round(), 365.0);

        let check = promtool.clone().stdin(&scrape.0).run(&["check", "metrics"]);
        let is_old = promtool.run(&["--version"]).succeeds().contains("version 2.42.");
        let is_known =
            |line: &str| is_old && line.starts_with(JOB_SUMMARY) && line.ends_with(REMARK);
        assert!(check.stderr.lines().all(is_known), "{}", check.stderr);
        let renamed = scrape.0.replace(JOB_SUMMARY, "nomad_nomad_job_tally_");
        promtool.stdin(&renamed).run(&["check", "metrics"]).succeeds();

        let served: BTreeSet<_> = scrape.names().into_iter().map(str::to_owned).collect();
        let documented = names_in(&read("docs/reference/monitoring.md"));
        assert_eq!(&documented ^ &served, BTreeSet::new());
        assert_eq!(&names_in(&read("examples/prometheus/alerts.yml")) - &served, BTreeSet::new());

        let asked = agent.request(Method::GET, "metrics").header("Accept", "text/plain");
        assert!(asked.send().unwrap().text().unwrap().starts_with("# HELP "));
        let text = agent.cli(&["operator", "metrics", "-format=prometheus"]).succeeds();
        assert_eq!(Scrape(text).sum("tentpeg_server_leader"), Some(1.0));
        for program in [Some(Program::tentpeg()), Program::nomad()].into_iter().flatten() {
            let summary = agent.client(&program).run(&["operator", "metrics", "-json"]).succeeds();
            assert!(summary.contains(r#""Name": "nomad.client.allocated.cpu""#), "{summary}");
        }

        agent.kill();
        agent.restart();
        agent.wait_for_metrics(&[("tentpeg_node_adopted_tasks", 1)]);
    });
}

#[test]
fn promtool_accepts_the_rules_and_each_passes_its_cases() {
    isolated(|| {
        let Some(promtool) = testkit::program("promtool").map(Program::new) else { return };
        let path = |name| in_checkout(&format!("examples/prometheus/{name}")).display().to_string();
        promtool.run(&["check", "config", &path("prometheus.yml")]).succeeds();
        promtool.run(&["test", "rules", &path("alerts.test.yml")]).succeeds();

        let rules = read("examples/prometheus/alerts.yml");
        let cases = read("examples/prometheus/alerts.test.yml");
        for rule in rules.split("- alert: ").skip(1) {
            let name = rule.lines().next().unwrap();
            assert!(rule.contains("runbook:") && cases.contains(name), "{name}");
        }
    });
}

/// With the example's configuration and rules, less their waits.
fn start_prometheus(program: &Program) -> Running {
    let rules = read("examples/prometheus/alerts.yml");
    let at_once = rules.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("for:"));
    write_file("alerts.yml", &at_once.collect::<String>());
    write_file("prometheus.yml", &read("examples/prometheus/prometheus.yml").replace("15s", "1s"));
    program.start(&[
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address=127.0.0.1:9090",
    ])
}

#[track_caller]
fn wait_until_true(query: &str) {
    wait_for_ok(&format!("Prometheus finds {query}"), || {
        let request = HTTP.get("http://127.0.0.1:9090/api/v1/query").query(&[("query", query)]);
        let answer: Value = request.send().and_then(|it| it.json()).map_err(|it| it.to_string())?;
        if answer["data"]["result"][0].is_null() { Err(answer.to_string()) } else { Ok(()) }
    });
}

#[test]
fn prometheus_raises_an_alarm_over_a_kill_that_a_hung_mount_holds_up() {
    isolated(|| {
        let Some(prometheus) = testkit::program("prometheus").map(Program::new) else { return };
        let Some(mut mount) = host::HungMount::over(&scratch().join("nfs")) else { return };
        let agent = Agent::both().start();
        let _prometheus = start_prometheus(&prometheus);
        let task = Task::probe_that("db", ":", "cat nfs/file &").killed_by("SIGTERM", 1);
        agent.launch(&Job::service("db", task).no_retries());
        mount.swallow_request();
        agent.stop_job("db");

        let alarm = r#"ALERTS{alertname="TentpegKillStuck",alertstate="firing"}"#;
        wait_until_true(alarm);
        wait_until_true(r#"nomad_client_allocs_running{exported_job="db"} == 1"#);
        drop(mount);
        wait_until_true(&format!("absent({alarm}) and on() tentpeg_node_stuck_kills == 0"));
    });
}

#[test]
fn a_hung_disk_costs_a_scrape_only_the_hosts_figures() {
    isolated(|| {
        let agent = Agent::both().start();
        let Some(mount) = host::HungMount::over(&agent.data_dir.join("alloc")) else { return };
        let partial = [("tentpeg_scrape_complete", 0), ("nomad_client_allocations_running", 0)];
        assert_eq!(agent.wait_for_metrics(&partial).sum("nomad_client_host_disk_size"), None);
        drop(mount);
        agent.wait_for_metrics(&[("tentpeg_scrape_complete", 1)]);
    });
}
