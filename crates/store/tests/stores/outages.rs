//! etcd, or some of it, is away.

use std::time::{Duration, Instant};

use store::Writer;
use testkit::wait_for_ok;

use crate::proxy::Proxy;
use crate::server::{Server, config, put, status, with_etcd};

#[test]
fn commits_and_the_watch_go_on_without_any_one_member() {
    with_etcd(3, |mut etcd| {
        let config = config(etcd.endpoints());
        let [mut a, mut b] = ["a", "b"].map(|name| Server::seated(&config, name));
        let mut term = a.lead();
        for member in 0..3 {
            if member == 1 {
                etcd.kill(member);
            } else {
                etcd.pause(member);
            }
            // etcd's own election can outlast a commit's patience, which ends the term.
            wait_for_ok("a commit succeeds", || {
                let outcome = term.commit(&[put("round", member.to_string())]);
                if outcome.is_err() {
                    std::mem::swap(&mut a, &mut b);
                    term = a.lead();
                }
                outcome
            });
            b.sees("round", &member.to_string());
            if member == 1 {
                etcd.restart(member);
            } else {
                etcd.resume(member);
            }
            etcd.wait_until_healthy();
        }
    });
}

#[test]
fn without_etcd_a_commit_fails_in_bounded_time_and_the_lead_is_taken_again_later() {
    with_etcd(1, |mut etcd| {
        let mut server = Server::start(&config(etcd.endpoints()), "a");
        let mut term = server.lead();
        term.commit(&[put("k", "before")]).unwrap();
        etcd.kill(0);
        let start = Instant::now();
        let error = term.commit(&[put("k", "during")]).unwrap_err();
        assert!(start.elapsed() < Duration::from_secs(20));
        assert!(error.to_string().contains("etcd is unavailable: 127.0.0.1:2379"), "{error}");
        assert!(!error.needs_operator());

        etcd.restart(0);
        server.lead().confirm().unwrap();
        assert_eq!(server.copy["k"], b"before");
    });
}

#[test]
fn a_follower_that_was_cut_off_catches_up_and_reloads_only_after_a_compaction() {
    with_etcd(1, |etcd| {
        let mut leader = Server::start(&config(etcd.endpoints()), "leader");
        let mut term = leader.lead();
        let proxy = Proxy::before(&etcd.endpoints()[0]);
        let mut follower = Server::seated(&config(vec![proxy.endpoint.clone()]), "follower");

        proxy.cut();
        term.commit(&[put("a", "1"), put("b", "1")]).unwrap();
        proxy.heal();
        follower.sees("a", "1");
        assert_eq!(follower.resets, 1);

        proxy.cut();
        term.commit(&[vec![("a".to_owned(), None)]]).unwrap();
        etcd.ctl(&["compact", "--physical", &status(&etcd, "revision").to_string()]);
        term.commit(&[put("b", "2")]).unwrap();
        proxy.heal();
        follower.sees("b", "2");
        assert_eq!((follower.resets, follower.copy.len()), (2, 1));
    });
}
