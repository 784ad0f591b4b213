//! Who leads, and what a successor knows.

use store::Writer;
use store::etcd::Config;

use crate::proxy::Proxy;
use crate::server::{Server, config, put, with_etcd};

#[test]
fn the_lead_passes_down_the_line_at_once_with_all_that_was_committed() {
    with_etcd(1, |etcd| {
        let config = config(etcd.endpoints());
        let [mut a, mut b, mut c] = ["a", "b", "c"].map(|name| Server::seated(&config, name));
        let mut neighbour = Server::start(&Config { prefix: "tent".into(), ..config }, "other");
        neighbour.lead().commit(&[put("theirs", "1")]).unwrap();
        assert_eq!(c.names(), ["a", "b", "c"]);
        assert_eq!(c.members.iter().position(|member| member.is_me), Some(2));

        let mut term = a.lead();
        term.commit(&[put("x", "1"), put("y", "1"), put("x", "2")]).unwrap();
        drop(term);
        let mut term = b.lead();
        assert_eq!(b.changes, [[put("x", "2"), put("y", "1")].concat()], "one transaction");
        a.until("it is last in line", |a| a.names() == ["b", "c", "a"]);
        assert_eq!((a.resets, b.resets, &a.copy), (2, 1, &b.copy));

        term.commit(&[put("z", "3")]).unwrap();
        drop(b);
        c.lead().confirm().unwrap();
        assert_eq!(c.copy.keys().collect::<Vec<_>>(), ["x", "y", "z"]);
        assert!(term.is_over() && term.confirm().is_err());
    });
}

#[test]
fn a_silent_leader_is_succeeded_when_its_lease_runs_out_and_returns_as_a_follower() {
    with_etcd(1, |etcd| {
        let proxy = Proxy::before(&etcd.endpoints()[0]);
        let usual = Config { endpoints: vec![proxy.endpoint.clone()], ..Config::default() };
        let mut a = Server::start(&usual, "a");
        let mut old = a.lead();
        let mut b = Server::seated(&config(etcd.endpoints()), "b");

        proxy.cut();
        let mut new = b.lead();
        new.commit(&[put("by", "b")]).unwrap();
        assert!(old.confirm().is_err() && old.is_over());
        assert!(a.complaint().to_string().contains("etcd is unavailable"));

        proxy.heal();
        a.sees("by", "b");
        a.until("it is in line again", |a| a.names() == ["b", "a"]);
    });
}
