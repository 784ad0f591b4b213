//! Pages follow the cluster without disturbing the user, and stay small however much there is.

use serde_json::json;
use testkit::isolated;

use super::browser::Browser;
use crate::harness::script::{at_gate, open_gate};
use crate::harness::*;

fn idle(id: &str) -> Job {
    Job::service(id, Task::sleeper(&testkit::marker()))
}

#[test]
fn an_update_disturbs_nothing_and_a_lost_connection_mends_itself() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        agent.submit(&idle("web"));
        browser.open("/ui/jobs").shows(&["1 running", "Live"]);

        browser.evaluate("($('td a').focus(), getSelection().selectAllChildren($('td a')))");
        agent.submit(&idle("api"));
        browser.shows(&["api"]);
        let held = browser.evaluate("[document.activeElement.textContent, String(getSelection())]");
        assert_eq!(held, json!(["web", "web"]));

        browser.click("web").click("Stop").shows(&["Stop web?"]);
        agent.submit(&idle("web").count(2));
        browser.shows(&["web.group[1]", "Stop web?"]);
        // The question was about one allocation.
        browser.click("Stop job").shows(&["has changed since you were asked"]).click("Cancel");
        assert_eq!(agent.get("job/web")["Stop"], false);

        agent.kill();
        browser.shows(&["Connection lost", "Reconnecting", "web.group[1]"]);
        agent.restart();
        agent.submit(&idle("web").count(3));
        browser.shows(&["web.group[2]", "Live"]).stops_showing("Connection lost");

        // Were each of these to keep its two streams, the fourth would find no connection free.
        let alloc = agent.wait_for_alloc("api", "running");
        for _ in 0..4 {
            browser.new_tab().open(&format!("/ui/allocations/{alloc}")).click("Logs");
            browser.shows(&["Nothing on stdout yet", "Live"]);
        }
        browser.audit();
    });
}

#[test]
fn a_log_is_bounded_stands_still_to_be_read_and_repeats_no_line() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        let (more, last) = (at_gate("more"), at_gate("last"));
        let script = format!("seq 5000; {more}; echo more; {last}; echo fin; exec sleep 86400");
        agent.submit(&Job::service("talker", Task::shell(&script)));
        let alloc = agent.wait_for_alloc("talker", "running");
        browser.open(&format!("/ui/allocations/{alloc}/logs")).shows(&["\n5000", "Following"]);
        assert_eq!(browser.evaluate("$$('.log div').length"), 2000);

        browser.evaluate("$('.log').scrollTo(0, 100)");
        browser.shows(&["Paused"]);
        open_gate("more");
        agent.wait_for_stdout(&alloc, "main", "more");
        agent.kill();
        browser.shows(&["Connection lost"]);
        agent.restart();
        open_gate("last");
        browser.stops_showing("Connection lost").stops_showing("does not answer");
        assert_eq!(browser.evaluate("$('.log').scrollTop"), 100);

        browser.click("Paused: go to the end").shows(&["4999\n5000\nmore\nfin"]);
        // Lines are keyed by number, so one that was read twice would push this one out.
        assert_eq!(browser.evaluate("$('.log div').textContent"), "3004");
        browser.waits_until("$('.log').scrollTop > 1000").audit();
    });
}

#[test]
fn the_server_pages_and_filters_many_allocations() {
    isolated(|| {
        let server = Agent::server().config(r#"server { heartbeat_grace = "1h" }"#).start();
        let mut node = Agent::client_of(&server).start();
        let Some(browser) = Browser::start(&server.address()) else { return };
        // With their node gone they stay pending, and cost no process.
        let node_id = node.node_id();
        node.kill();
        server.submit(&idle("Fleet").count(120));
        let allocs = server.wait_for_allocs("Fleet", "pending", 120);
        let rows = |count: usize| format!("$$('tbody tr').length === {count}");

        browser.open("/ui/allocations").waits_until(&rows(50)).click("Next");
        browser.shows(&["Previous"]).click("Next").waits_until(&rows(20));
        browser.click("Previous").waits_until(&rows(50));
        browser.fill("[type=search]", "fleet.group[11").waits_until(&rows(11));
        browser.fill("[type=search]", &allocs[0][..8]).waits_until(&rows(1));
        browser.click("Running").shows(&["No allocation matches"]);
        browser.click("Pending").waits_until(&rows(1));
        for request in browser.audit().iter().filter(|it| it.contains("/v1/allocations")) {
            assert!(request.contains("per_page=50"), "{request}");
        }

        let on = |node: &str| {
            server.get(&format!("allocations?node_id={node}")).as_array().unwrap().len()
        };
        assert_eq!((on(&node_id), on("00000000-0000")), (120, 0));
        let why = server.get("job/Fleet/why?allocations=false");
        assert_eq!((&why["Allocations"], &why["Reasons"]), (&json!([]), &json!([])));
    });
}
