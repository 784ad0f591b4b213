//! A real load balancer, which knows of the service only through its Nomad provider.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde_json::json;
use testkit::{isolated, wait_for_ok, wait_until};

use crate::harness::*;

const FRONT: &str = "127.0.0.1:8000";

/// Each instance answers with its id. It is slow to listen, and dies at once of its kill signal.
fn web(busybox: &str, version: &str) -> Job {
    let script = format!(
        "echo $NOMAD_ALLOC_ID > local/index.html; sleep 0.3; \
         exec {busybox} httpd -f -p $NOMAD_ADDR_http -h local"
    );
    let task = Task::shell(&script).with(json!({ "Env": { "VERSION": version } }));
    let pace = json!({ "MaxParallel": 1, "MinHealthyTime": SECOND / 10 });
    let check = json!({ "Type": "http", "Path": "/", "Interval": SECOND, "Timeout": 30 * SECOND });
    Job::service("web", task).count(2).with_group(json!({
        "Update": pace,
        "Migrate": pace,
        // The time that Traefik has to learn that an instance has left the catalog.
        "ShutdownDelay": 2 * SECOND,
        "Networks": [{ "DynamicPorts": [{ "Label": "http" }] }],
        "Services": [{
            "Name": "web",
            "Provider": "nomad",
            "PortLabel": "http",
            "Tags": ["traefik.enable=true", "traefik.http.routers.web.rule=PathPrefix(`/`)"],
            "Checks": [check],
        }],
    }))
}

fn request() -> Result<String, String> {
    let response = HTTP.get(format!("http://{FRONT}/")).send().and_then(|it| it.error_for_status());
    let body = response.and_then(|it| it.text()).map_err(|error| format!("{error:?}"))?;
    Ok(body.trim().to_owned())
}

/// Requests, one after another, until it is dropped.
struct Traffic(Arc<Mutex<Vec<Result<String, String>>>>);

impl Traffic {
    fn start() -> Self {
        let answers = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::downgrade(&answers);
        thread::spawn(move || {
            while let Some(log) = Weak::upgrade(&log) {
                let answer = request();
                log.lock().unwrap().push(answer);
                // It sets the rate, and waits for nothing.
                thread::sleep(Duration::from_millis(10));
            }
        });
        Self(answers)
    }

    /// Waits for 20 more answers in a row from these instances alone, and from each of them.
    #[track_caller]
    fn settles_on(&self, allocs: &[String]) {
        let start = self.0.lock().unwrap().len();
        wait_until("requests reach just the wanted instances", || {
            let answers = self.0.lock().unwrap();
            let failures: Vec<_> = answers.iter().filter_map(|it| it.as_ref().err()).collect();
            assert!(failures.is_empty(), "of {} requests: {failures:#?}", answers.len());
            let latest = answers[start..].last_chunk::<20>().into_iter().flatten().flatten();
            latest.collect::<BTreeSet<_>>() == allocs.iter().collect()
        });
    }
}

/// Waits until two instances run, neither of them among `former`.
#[track_caller]
fn successors(server: &Agent, former: &[String]) -> Vec<String> {
    wait_for_ok("both instances are new", || {
        let allocs = server.wait_for_allocs("web", "running", 2);
        let are_new = allocs.iter().all(|alloc| !former.contains(alloc));
        if are_new { Ok(allocs) } else { Err(format!("{allocs:?}")) }
    })
}

#[test]
fn no_request_fails_while_a_service_is_rolled_drained_and_its_agents_killed() {
    isolated(|| {
        let Some(traefik) = testkit::program("traefik") else { return };
        let Some(busybox) = testkit::program("busybox") else { return };
        let busybox = busybox.to_str().unwrap();
        let (mut server, first) = Agent::apart();
        server.submit(&web(busybox, "1"));
        let _traefik = Program::new(traefik).start(&[
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            &format!("--entryPoints.web.address={FRONT}"),
            &format!("--providers.nomad.endpoint.address={}", server.address()),
            "--providers.nomad.exposedByDefault=false",
            "--providers.nomad.watch=true",
            "--providers.providersThrottleDuration=1ms",
        ]);
        wait_for_ok("Traefik has a route", request);
        let traffic = Traffic::start();
        let original = successors(&server, &[]);
        traffic.settles_on(&original);

        server.submit(&web(busybox, "2"));
        let rolled = successors(&server, &original);
        traffic.settles_on(&rolled);

        let apart = "client { min_dynamic_port = 10000, max_dynamic_port = 11000 }";
        let mut second = Agent::client_of(&server).port(6646).config(apart).start();
        server.cli(&["node", "drain", "-enable", "-yes", &first.node_id()]).succeeds();
        let moved = successors(&server, &rolled);
        traffic.settles_on(&moved);

        for agent in [&mut second, &mut server] {
            agent.kill();
            traffic.settles_on(&moved);
            agent.restart();
            moved.iter().for_each(|alloc| agent.wait_until_adopted(alloc));
            traffic.settles_on(&moved);
        }
    });
}
