//! Who may see which series, and which of several servers gives them.

use testkit::{Etcd, isolated};

use super::acl::{ACLS, Bearer, QA_WRITER, ROOT, Site};
use super::servers;
use crate::harness::*;

fn scrape(agent: &Agent, secret: &str) -> Scrape {
    let (status, text) = Bearer(agent, secret).try_get(Scrape::PATH);
    assert_eq!(status, 200, "{text}");
    Scrape(text)
}

/// On a busy machine, the check of a token can outlast a scrape's patience.
fn complete_scrape(agent: &Agent, secret: &str) -> Scrape {
    testkit::wait_for("a scrape is complete", || {
        Some(scrape(agent, secret)).filter(|it| it.sum("tentpeg_scrape_complete") == Some(1.0))
    })
}

#[test]
fn a_scrape_names_only_what_its_token_may_read_and_outlasts_the_servers() {
    isolated(|| {
        let mut site = Site::start(ACLS);
        let tester = site.token("qa", QA_WRITER);
        for agent in [&site.server, &site.node] {
            let sees = |secret: &str| {
                let scrape = complete_scrape(agent, secret);
                let withholds = scrape.sum("tentpeg_scrape_withheld") > Some(0.0);
                ([r#"job="web""#, r#"job="test""#].map(|it| scrape.0.contains(it)), withholds)
            };
            assert_eq!(sees(""), ([false, false], true));
            assert_eq!(sees(&tester), ([false, true], true));
            assert_eq!(sees(ROOT), ([true, true], false));
        }
        let open = scrape(&site.server, "");
        assert_eq!(open.sum("nomad_nomad_job_status_running"), Some(2.0));
        assert!(!open.0.contains("node_id") && !open.0.contains("plugin="), "{}", open.0);

        let unchecked = site.token("late", QA_WRITER);
        site.server.kill();
        let alone = scrape(&site.node, &unchecked);
        assert_eq!(alone.sum("tentpeg_scrape_complete"), Some(0.0));
        assert_eq!(alone.sum("nomad_client_allocations_running"), Some(2.0));
        assert!(!alone.0.contains("job="), "{}", alone.0);
        site.node.wait_for_metrics(&[("tentpeg_agent_has_leader", 0)]);
    });
}

#[test]
fn only_the_leader_speaks_for_the_cluster() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let mut servers = servers::start(&etcd, 2);
        let first = servers::leader_of(&servers);
        let mut leader = servers.remove(first);
        leader.submit(&Job::service("web", Task::shell("true")));
        let leading = [("tentpeg_server_leader", 1), ("nomad_nomad_job_summary_queued", 1)];
        leader.wait_for_metrics(&leading);
        let following = [("tentpeg_server_leader", 0), ("tentpeg_server_members", 2)];
        let quiet = servers[0].wait_for_metrics(&following).0;
        assert!(!quiet.contains("nomad_nomad_") && !quiet.contains("tentpeg_cluster_"), "{quiet}");

        leader.terminate();
        servers[0].wait_for_metrics(&leading);
    });
}
