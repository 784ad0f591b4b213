//! Images, from a job's word for one to its collection.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, wait_until};

use crate::harness::*;

const FAILURE: &str = "Driver Failure";

/// Runs a script in a container that needs no network plugin. `config` is merged into its own.
fn task(image: &str, script: &str, config: Value) -> Task {
    Task::docker_on_host(image, script).config(config)
}

fn versioned(version: &str) -> Option<Image> {
    Some(Image::busybox()?.layer(|root| fs::write(root.join("version"), version).unwrap()))
}

/// How many entries one of the store's directories has.
fn count(agent: &Agent, directory: &str) -> usize {
    fs::read_dir(agent.data_dir.join("images/v1").join(directory)).map_or(0, Iterator::count)
}

#[test]
fn an_image_is_pulled_once_kept_while_in_use_and_then_collected() {
    isolated(|| {
        let (Some(mut registry), Some(image)) = (Registry::start(), versioned("one")) else {
            return;
        };
        let kept = registry.push(&image, "kept:latest");
        let image = image.layer(|root| fs::write(root.join("version"), "two").unwrap());
        let passing = registry.push(&image, "passing:2");
        let mut agent =
            Agent::both().registry_and(&registry, r#"gc { image_delay = "0s" }"#).start();

        let service = task("${IMAGE}", "cat /version; exec sleep 86400", json!({}));
        let service = service.with(json!({ "Env": { "IMAGE": kept } }));
        agent.submit(&Job::service("kept", service).count(3).restarts(5, 0));
        let allocs = agent.wait_for_allocs("kept", "running", 3);
        agent.wait_for_stdout(&allocs[0], "main", "one");
        assert!(agent.events(&allocs[0], "main").message("Driver").contains("mage"));
        let links = agent.get(&format!("allocation/{}/chain", allocs[0]))["Links"].take();
        let image = links.as_array().unwrap().iter().find(|link| link["Kind"] == "image");
        assert_eq!(image.map(|link| &link["State"]), Some(&json!("held")), "{links}");
        let downloads = |log: String| log.matches("\"GET /v2/kept/blobs/").count();
        wait_until("the registry has logged the pull", || downloads(registry.log()) >= 3);
        assert_eq!(downloads(registry.log()), 3);

        // Its own layer goes, and the two that it shares stay.
        agent.submit(&Job::batch("passing", task(&passing, "cat /version", json!({}))));
        agent.wait_for_stdout(&agent.wait_for_alloc("passing", "complete"), "main", "two");
        wait_until("its layer is collected", || count(&agent, "layers") == 2);
        assert!(agent.cli(&["node", "audit"]).succeeds().contains("images/v1/pins/"));

        registry.stop();
        agent.kill();
        agent.restart();
        agent.wait_until_adopted(&allocs[0]);
        agent.put(&format!("client/allocation/{}/restart", allocs[0]), &json!({}));
        agent.wait_for_stdout(&allocs[0], "main", "oneone");
        agent.wait_for_task(&allocs[0], "main", |task| {
            task.to_string().contains("Using the image that the task had")
        });

        agent.stop_job("kept");
        wait_until("the store is empty", || {
            ["pins", "names", "layers", "tmp"].map(|it| count(&agent, it)) == [0; 4]
        });
    });
}

#[test]
fn each_failure_is_named_and_only_what_may_pass_is_retried() {
    isolated(|| {
        let (Some(mut registry), Some(image)) = (Registry::start(), versioned("one")) else {
            return;
        };
        let name = registry.push(&image, "app:1");
        let agent = Agent::both().registry(&registry).start();
        let submit = |id: &str, image: &str, config| {
            let job = Job::batch(id, task(image, "cat /version", config));
            agent.submit(&job.no_retries().restarts(100, 0));
        };

        let login = json!({ "auth": [{ "username": Registry::USER, "password": "hunter2" }] });
        for (id, image, config, words) in [
            ("missing", name.replace("app:1", "app:2"), json!({}), "does not have app:2"),
            ("refused", name.clone(), login, "refused the job's login"),
            ("unloaded", name.clone(), json!({ "load": "app.tar" }), "there is no such file"),
        ] {
            submit(id, &image, config);
            let events = agent.events(&agent.wait_for_alloc(id, "failed"), "main");
            let message = events.message(FAILURE);
            assert!(message.contains(&image) && message.contains(words), "{message}");
            assert!(!events.has("Restarting"), "{:?}", events.types());
        }
        assert!(!agent.process.output().contains("hunter2"));

        registry.stop();
        submit("patient", &name, json!({}));
        let alloc = agent.wait_for_alloc("patient", "pending");
        let events = agent.wait_for_event(&alloc, "main", FAILURE);
        assert!(events.message(FAILURE).contains("Connection refused"));
        registry.resume();
        agent.wait_for_stdout(&alloc, "main", "one");
    });
}

#[test]
fn a_hung_pull_holds_up_neither_another_task_nor_its_own_stop() {
    isolated(|| {
        let Some(image) = versioned("loaded") else { return };
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let name = format!("{}/app:1", silent.local_addr().unwrap());
        let agent = Agent::both().start();

        agent.submit(&Job::service("hung", task(&name, "true", json!({}))).count(12));
        for alloc in agent.wait_for_allocs("hung", "pending", 12) {
            agent.wait_for_event(&alloc, "main", "Driver");
        }
        let hasty = task(&name, "true", json!({ "image_pull_timeout": "100ms" }));
        agent.submit(&Job::batch("hasty", hasty).no_retries());
        let events = agent.events(&agent.wait_for_alloc("hasty", "failed"), "main");
        assert!(events.message(FAILURE).contains("timed out after 100ms"));

        let archive = testkit::scratch().join("app.tar");
        image.copy_to(&format!("docker-archive:{}:{name}", archive.display()), &[]);
        let fetch = Task::shell(&format!("cp {} $NOMAD_ALLOC_DIR/data", archive.display()));
        let fetch = fetch.named("fetch").with(json!({ "Lifecycle": { "Hook": "prestart" } }));
        let loaded = task(&name, "cat /version", json!({ "load": "../../alloc/data/app.tar" }));
        agent.submit(&Job::batch("loaded", loaded).task(fetch));
        agent.wait_for_stdout(&agent.wait_for_alloc("loaded", "complete"), "main", "loaded");

        agent.stop_job("hung");
        agent.wait_for_allocs("hung", "complete", 12);
        let (mut connection, _) = silent.accept().unwrap();
        // Left alone, the pull would wait 30 s for its TLS handshake.
        connection.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    });
}
