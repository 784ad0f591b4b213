//! Requests and replies that are lost, or come late.

use std::thread;

use store::Writer;
use store::etcd::Term;
use testkit::{Etcd, wait_until};

use crate::proxy::{BAIT, Proxy, Trap};
use crate::server::{Server, config, depose, put, status, with_etcd};

/// A leader behind a proxy, and a follower that is not.
fn cast(etcd: &Etcd) -> (Proxy, Term, Server, Server) {
    let proxy = Proxy::before(&etcd.endpoints()[0]);
    let mut leader = Server::start(&config(vec![proxy.endpoint.clone()]), "leader");
    let term = leader.lead();
    (proxy, term, leader, Server::seated(&config(etcd.endpoints()), "follower"))
}

/// Lets the held request through, and shows that etcd took it up and changed nothing.
fn release_in_vain(proxy: &Proxy, etcd: &Etcd) {
    let (index, revision) = (status(etcd, "raftAppliedIndex"), status(etcd, "revision"));
    proxy.release();
    wait_until("etcd applies the request", || status(etcd, "raftAppliedIndex") > index);
    assert_eq!(status(etcd, "revision"), revision);
}

#[test]
fn a_commit_happens_once_though_its_reply_is_lost_or_a_copy_comes_late() {
    with_etcd(1, |etcd| {
        let (proxy, mut term, _leader, mut follower) = cast(&etcd);
        for trap in [Trap::LoseReply, Trap::Hold] {
            proxy.set(trap);
            term.commit(&[put("k", BAIT)]).unwrap();
            assert!(proxy.is_sprung());
            term.commit(&[put("k", "later")]).unwrap();
        }
        release_in_vain(&proxy, &etcd);
        term.commit(&[put("k", "last")]).unwrap();
        follower.sees("k", "last");
        assert_eq!(follower.changes, [BAIT, "later", BAIT, "later", "last"].map(|v| put("k", v)));
    });
}

#[test]
fn a_deposed_leaders_request_commits_nothing_even_before_its_successor_has_written() {
    with_etcd(1, |etcd| {
        let (proxy, mut term, _leader, mut follower) = cast(&etcd);
        proxy.set_and_then_cut(Trap::Hold);
        let error = term.commit(&[put("k", BAIT)]).unwrap_err();
        assert!(error.may_be_saved() && term.is_over(), "{error}");
        depose(&etcd);
        let mut successor = follower.lead();
        release_in_vain(&proxy, &etcd);
        successor.commit(&[put("k", "successor's")]).unwrap();
    });
}

#[test]
fn a_leader_deposed_during_a_commit_learns_its_outcome_from_the_successors_header() {
    for (trap, lands) in [(Trap::LoseReply, true), (Trap::Hold, false)] {
        with_etcd(1, |etcd| {
            let (proxy, mut term, _leader, mut follower) = cast(&etcd);
            proxy.set_and_then_cut(trap);
            let committing = thread::spawn(move || term.commit(&[put("k", BAIT)]));
            wait_until("the request is sent", || proxy.is_sprung());
            if lands {
                follower.sees("k", BAIT);
            }
            depose(&etcd);
            let mut successor = follower.lead();
            successor.commit(&[put("other", "1")]).unwrap();
            proxy.heal();
            match committing.join().unwrap() {
                // On a slow machine the leader has stopped asking by now, and claims nothing.
                Err(error) if error.to_string().contains("unavailable") => {
                    assert!(error.may_be_saved());
                }
                Err(error) => assert!(!lands && !error.may_be_saved(), "{error}"),
                Ok(()) => assert!(lands),
            }
        });
    }
}
