//! Quota, compaction, and keys that someone else has changed.

use std::time::Duration;

use store::etcd::{self, Config};
use store::{Error, Writer};
use testkit::{Etcd, EtcdMember, scratch, wait_until};

use crate::server::{Server, config, put, status, with_etcd};

#[test]
fn a_full_etcd_is_named_with_the_way_out_and_loses_nothing() {
    testkit::isolated(|| {
        let (members, quota) = (vec![EtcdMember::on_loopback(0)], "--quota-backend-bytes=3000000");
        let Some(etcd) = Etcd::start_with(members, &[quota], &[]) else { return };
        let mut server = Server::start(&config(etcd.endpoints()), "a");
        let mut term = server.lead();
        let mut fill = (0..=u8::MAX).map(|n| (n, term.commit(&[put("k", vec![n; 200_000])])));
        let (failed, error) = fill.find_map(|(n, outcome)| Some((n, outcome.err()?))).unwrap();
        assert!(error.to_string().contains("alarm disarm"), "{error}");
        assert!(matches!(server.complaint(), Error::Etcd(etcd::Error::NoSpace)));
        let saved = server.copy["k"][0];
        assert!(saved == failed - 1 || (saved == failed && error.may_be_saved()));

        etcd.ctl(&["compact", "--physical", &status(&etcd, "revision").to_string()]);
        etcd.ctl(&["defrag", "--cluster"]);
        etcd.ctl(&["alarm", "disarm"]);
        server.lead().commit(&[put("k", "small")]).unwrap();
    });
}

#[test]
fn the_leader_compacts_a_history_that_it_has_made_large() {
    with_etcd(1, |etcd| {
        etcd.ctl(&["put", "a neighbour's", "kept"]);
        let config = Config { history: Some(Duration::from_secs(1)), ..config(etcd.endpoints()) };
        let mut server = Server::start(&config, "a");
        let mut term = server.lead();
        let has_history = || etcd.try_ctl(&["get", "--rev=2", "a neighbour's"]).is_ok();
        for megabytes in 0..17 {
            assert!(megabytes < 16 || has_history());
            term.commit(&[put("k", vec![0; 1_000_000])]).unwrap();
        }
        wait_until("the history is compacted", || !has_history());
        assert!(etcd.ctl(&["get", "a neighbour's"]).contains("kept"));
        term.commit(&[put("k", "after")]).unwrap();
    });
}

#[test]
fn keys_that_a_stranger_has_changed_are_refused_by_running_and_by_starting_servers() {
    with_etcd(1, |etcd| {
        let cases: [(&[&str], &str); 7] = [
            (&["del", "0/data/0/a"], "there are 1, not 2"),
            (&["put", "1/data/0/c", "1"], "there are 3, not 2"),
            (&["put", "2/data/0/a", "2"], "has changed them"),
            (&["del", "3/header"], "the header is missing"),
            (&["put", "4/header", "{"], "the header is unreadable"),
            (&["put", "5/header", r#"{"format":2}"#], "from a newer Tentpeg"),
            (&["del", "--prefix", "6/"], "0 of the 1 commits"),
        ];
        for (number, (damage, expected)) in cases.into_iter().enumerate() {
            let name = number.to_string();
            let config = Config { prefix: name.clone(), ..config(etcd.endpoints()) };
            let mut leader = Server::start(&config, "leader");
            let mut term = leader.lead();
            let mut follower = Server::seated(&config, &name);
            term.commit(&[put("a", "1"), put("b", "1")]).unwrap();
            follower.sees("a", "1");
            etcd.ctl(damage);
            let running = follower.complaint();
            assert_eq!((follower.resets, follower.changes.len()), (1, 1), "{damage:?}");
            wait_until("the leader steps down", || term.is_over());
            drop((leader, follower));
            let mut restarted = Server::start(&config, &name);
            for error in [running, restarted.complaint()] {
                assert!(error.needs_operator() && error.to_string().contains(expected), "{error}");
            }
            assert_eq!(restarted.resets, 0);
            std::fs::remove_file(scratch().join("leader/etcd-commits")).unwrap();
        }
        let emptied = Config { prefix: "6".into(), ..config(etcd.endpoints()) };
        Server::start(&emptied, "leader").lead().confirm().expect("the way out works");
    });
}
