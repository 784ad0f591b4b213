//! What both stores promise. Each clause is held against a map, by opening the store afresh.

use std::collections::BTreeMap;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use store::etcd::{Config, Term};
use store::{Batch, Error, MAX_BATCH_BYTES, MAX_BATCH_KEYS, Pairs, Store, Writer};

use crate::server::{Server, apply, config, put, with_etcd};

type Contents = BTreeMap<String, Vec<u8>>;

trait Subject {
    fn writer(&mut self) -> &mut dyn Writer;
    fn reopen(&mut self) -> Contents;
}

struct Embedded(PathBuf, Option<Store>);

impl Subject for Embedded {
    fn writer(&mut self) -> &mut dyn Writer {
        self.1.as_mut().expect("it is open")
    }

    fn reopen(&mut self) -> Contents {
        self.1 = None;
        let store = self.1.insert(Store::open(&self.0).expect("it opens"));
        store.load().expect("it loads").into_iter().collect()
    }
}

struct Shared {
    config: Config,
    leader: Option<(Term, Server)>,
    /// Is replaced with each leader, and must have followed it to the same contents.
    follower: Option<Server>,
}

impl Subject for Shared {
    fn writer(&mut self) -> &mut dyn Writer {
        &mut self.leader.as_mut().expect("it is open").0
    }

    fn reopen(&mut self) -> Contents {
        self.leader = None;
        let followed = self.follower.take().map(|mut follower| {
            follower.lead();
            follower.copy
        });
        let mut server = Server::start(&self.config, "leader");
        let (term, contents) = (server.lead(), server.copy.clone());
        assert!(followed.is_none_or(|followed| followed == contents), "the follower differs");
        self.leader = Some((term, server));
        self.follower = Some(Server::seated(&self.config, "follower"));
        contents
    }
}

#[test]
fn sqlite_keeps_the_contract() {
    let directory = tempfile::tempdir().unwrap();
    contract(&mut Embedded(directory.path().join("state.db"), None));
}

#[test]
fn etcd_keeps_the_contract() {
    with_etcd(1, |etcd| {
        // The longest prefix leaves the least room in a request.
        let config = Config { prefix: "p".repeat(256), ..config(etcd.endpoints()) };
        contract(&mut Shared { config, leader: None, follower: None });
    });
}

fn contract(subject: &mut dyn Subject) {
    let mut model = subject.reopen();
    assert!(model.is_empty());
    for clause in [acts_as_a_map, holds_to_the_limits, takes_a_large_plan, is_replaced_whole] {
        clause(subject.writer(), &mut model);
        subject.writer().confirm().expect("it is still the writer");
        assert!(subject.reopen() == model, "the store differs from the map");
    }
}

fn commit(writer: &mut dyn Writer, model: &mut Contents, batches: &[Batch]) {
    writer.commit(batches).expect("the commit succeeds");
    batches.iter().for_each(|batch| apply(model, batch));
}

/// Few keys, so that they recur within a batch and within a commit.
fn acts_as_a_map(writer: &mut dyn Writer, model: &mut Contents) {
    let batch = prop::collection::vec(("[a/\0é]{0,3}", any::<Option<Vec<u8>>>()), 0..40);
    let (commits, mut runner) = (prop::collection::vec(batch, 0..12), TestRunner::deterministic());
    for _ in 0..20 {
        commit(writer, model, &commits.new_tree(&mut runner).expect("a case").current());
    }
    commit(writer, model, &[vec![], put("empty", "")]);
}

fn holds_to_the_limits(writer: &mut dyn Writer, model: &mut Contents) {
    let share = MAX_BATCH_BYTES / MAX_BATCH_KEYS - 3;
    let keys = |count| (0..count).map(|key: usize| (format!("{key:03}"), Some(vec![1; share])));
    let too_many = (0..=MAX_BATCH_KEYS).map(|key| (key.to_string(), None)).collect();
    for batch in [too_many, put("k", vec![0; MAX_BATCH_BYTES])] {
        assert!(matches!(writer.commit(&[put("no", "1"), batch]), Err(Error::TooLarge { .. })));
    }
    let too_large = vec![("k".to_owned(), vec![0; MAX_BATCH_BYTES])];
    assert!(matches!(writer.replace(too_large), Err(Error::TooLarge { .. })));
    // Together they are more than a gRPC message usually may be.
    let largest = ["v", "w", "x", "y", "z"].map(|key| put(key, vec![0; MAX_BATCH_BYTES - 1]));
    commit(writer, model, &largest);
    commit(writer, model, &[keys(MAX_BATCH_KEYS).collect()]);
}

fn takes_a_large_plan(writer: &mut dyn Writer, model: &mut Contents) {
    let batches: Vec<_> = (0..10_000).map(|n| put(&format!("alloc/{n}"), [7; 300])).collect();
    commit(writer, model, &batches);
}

fn is_replaced_whole(writer: &mut dyn Writer, model: &mut Contents) {
    for count in [700, 0, 300] {
        let pairs: Pairs = (0..count).map(|n| (format!("{count}/{n}"), vec![9; 2000])).collect();
        *model = pairs.iter().cloned().collect();
        writer.replace(pairs).expect("the replacement succeeds");
    }
    commit(writer, model, &[put("after", "1"), vec![("300/1".to_owned(), None)]]);
}
