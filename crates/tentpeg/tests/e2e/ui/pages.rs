//! What each page shows, and how the pages are served.

use serde_json::json;
use testkit::{isolated, scratch, wait_for};

use super::browser::Browser;
use crate::harness::*;
use crate::pools::site::pool_job;

const FITS: &str = "document.documentElement.scrollWidth <= innerWidth \
    && $$('.card').every((card) => card.scrollWidth <= card.clientWidth)";

/// The server has no node, and the UI is asked of the node's agent, which has no server.
#[test]
fn every_page_tells_its_part_and_fits_a_phone() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let Some(browser) = Browser::start(&node.address()) else { return };
        browser.open("/").shows(&["Overview", "There are no jobs yet"]);
        server.put("namespace/qa", &json!({}));
        // The same load of the sidebar finds the namespaces, and that there are no ACLs.
        browser.reload().shows(&["All namespaces"]).stops_showing("Sign in");

        let volume = Volume::local("rows");
        server.create_volume(&volume);
        let writer = Task::shell("echo first row | tee local/notes; exec sleep 86400");
        server.submit(&Job::service("db", writer).mounting(&volume, "data"));
        let idle = || Task::sleeper(&testkit::marker());
        let huge = json!({ "Resources": { "MemoryMB": 900_000 } });
        server.submit(&Job::service("huge", idle().with(huge)));
        let template = r#"{{ with nomadVar "nomad/jobs/shy" }}{{ .key }}{{ end }}"#;
        let templates =
            json!({ "Templates": [{ "EmbeddedTmpl": template, "DestPath": "local/key" }] });
        server.submit(&Job::service("shy", idle().with(templates)));
        let (db, shy) =
            (server.wait_for_alloc("db", "running"), server.wait_for_alloc("shy", "pending"));
        let setups = || {
            let tasks = server.get(&format!("allocation/{shy}"))["TaskStates"].take();
            tasks["main"]["Events"].to_string().matches("it does not exist").count()
        };
        let before = wait_for("its template waits", || Some(setups()).filter(|count| *count > 0));
        node.kill();
        node.restart();
        wait_for("it waits again", || (setups() > before).then_some(()));
        let start = wait_for("the start settles", || {
            node.try_get("client/start").ok().filter(|start| !start["SettledAt"].is_null())
        });
        assert_eq!(start["Ended"]["Total"], 0, "what never started has not ended");

        let on_node = format!("nodes/{}", node.node_id());
        let pages: &[(&str, &[&str])] = &[
            ("", &["huge cannot be placed", "memory", "Capacity"]),
            ("jobs", &["db", "1 running", "1 unplaced"]),
            ("jobs/huge@default", &["Why it waits", "1 node short of memory"]),
            ("jobs/db@default/versions", &["Version 0", "current"]),
            ("jobs/db@default/deployments", &["No deployments"]),
            ("run", &["Job file", "No plan yet"]),
            ("allocations", &["db.group[0]", "shy.group[0]"]),
            (
                &format!("allocations/{db}"),
                &["waits for nothing", "Claim", "Cgroup", "pid ", "peak", "Started"],
            ),
            (
                &format!("allocations/{shy}"),
                &["Waiting at the files of main", "nomad/jobs/shy", "Not held"],
            ),
            (&format!("allocations/{db}/logs"), &["first row"]),
            (&format!("allocations/{db}/files?path=main/local/notes"), &["first row"]),
            ("nodes", &["agent-5646", "Ready"]),
            (&on_node, &["Capacity", "Adopted", "db / main", "db.group[0]"]),
            (&format!("{on_node}/audit"), &["Nothing is leaked", "cgroup"]),
            (&format!("{on_node}/details"), &["kernel.name", "raw_exec"]),
            ("storage", &[" free of ", "rows", "db.group[0]", "No volume waits", "Finished"]),
            ("volumes/rows@default/csi", &["db.group[0]", "Mounted"]),
            ("sign-in", &["Access control is off"]),
            ("jobs/absent@default", &["Not found"]),
            ("jobs/%ff", &["No page has this address"]),
        ];
        browser.become_a_phone();
        for (path, texts) in pages {
            browser.open(&format!("/ui/{path}")).shows(texts);
            assert_eq!(browser.evaluate(FITS), true, "/ui/{path} is wider than a phone");
        }

        // The node told twice what the template waits for.
        browser.open(&format!("/ui/allocations/{shy}")).shows(&["Task Setup"]);
        let moments = browser.evaluate("$$('.timeline p').map((it) => it.textContent)");
        assert!(moments.as_array().unwrap().windows(2).all(|it| it[0] != it[1]), "{moments}");

        browser.open("/ui/storage").click("rows").click("db.group[0]").click("Files");
        browser.click("main").click("local").click("notes").shows(&["first row"]);
        browser.evaluate("history.back()");
        browser.stops_showing("first row").reload().shows(&["notes"]);

        // With its node gone, the chain still has the server's half.
        let browser = browser.turn_to(&server.address());
        node.kill();
        browser
            .open(&format!("/ui/allocations/{db}"))
            .shows(&["half of the chain is missing", "Claim"]);
        node.restart();
        server.stop_job("db");
        browser.shows(&["Complete", "Told to stop"]).audit();
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_pool_tells_free_from_reserved_and_still_shows_when_it_is_full() {
    isolated(|| {
        let path = scratch().join("disk");
        let disk = format!(r#"disk "default" {{ path = {path:?}, capacity = "256MiB" }}"#);
        let agent = Agent::both().config(&format!("client {{ {disk} }}")).start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        browser.open("/ui/storage").shows(&["256 MiB free of 256 MiB"]);
        let reservation = json!({
            "NodeID": agent.node_id(), "PluginID": "local", "Profile": "default", "Bytes": 64 << 20,
        });
        agent.put("storage/pools/reserve", &reservation);
        browser.reload().shows(&["192 MiB free of 256 MiB, 64 MiB reserved"]);

        agent.submit(&pool_job("db", "default", 256));
        agent.wait_for_alloc("db", "running");
        browser.reload().shows(&["None on offer, 256 MiB in volumes"]).audit();
        assert_eq!(agent.get("storage/pools"), json!([]));
        assert_eq!(agent.get("storage/pools?all=true")[0]["TotalBytes"], 256 << 20);
        agent.stop_job("db");
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_link_from_elsewhere_opens_it_unless_it_is_turned_off() {
    isolated(|| {
        let on = Agent::server().start();
        let off = Agent::server().port(5646).config("ui { enabled = false }").start();
        let follow = |agent: &Agent, path: &str| {
            let request = HTTP.get(format!("{}{path}", agent.address()));
            request.header("sec-fetch-site", "cross-site").send().unwrap()
        };
        let page = follow(&on, "/");
        assert_eq!((page.status().as_u16(), page.url().path()), (200, "/ui/"));
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(
            policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"),
            "{policy}"
        );
        assert_eq!(follow(&on, "/v1/jobs").status(), 403);

        assert_eq!(HTTP.get(format!("{}/ui/", off.address())).send().unwrap().status(), 404);
        let says = |agent: &Agent| agent.get("agent/self")["config"]["UI"]["Enabled"].take();
        assert_eq!((says(&on), says(&off)), (json!(true), json!(false)));
    });
}

#[test]
fn it_is_live_over_tls() {
    isolated(|| {
        let tentpeg = Program::tentpeg();
        tentpeg.run(&["tls", "ca", "create"]).succeeds();
        tentpeg.run(&["tls", "cert", "create", "-server"]).succeeds();
        let tls = r#"tls {
          http = true, rpc = true, ca_file = "nomad-agent-ca.pem"
          cert_file = "global-server-nomad.pem", key_file = "global-server-nomad-key.pem"
        }"#;
        let _agent = Agent::both().config(tls).spawn();
        let origin = "https://127.0.0.1:4646";
        let cli = tentpeg.env("NOMAD_ADDR", origin).env("NOMAD_CACERT", "nomad-agent-ca.pem");
        testkit::wait_for("the agent answers", || {
            cli.run(&["node", "status"]).status.success().then_some(())
        });
        let Some(browser) = Browser::start(origin) else { return };
        browser.open("/ui/nodes").shows(&["agent-4646", "Live"]).audit();
    });
}
