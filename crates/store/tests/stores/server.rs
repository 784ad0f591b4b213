//! A seat, with the copy of the contents that its events add up to.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use store::etcd::{Config, Event, Member, Seat, Term};
use store::{Batch, Error};
use testkit::{Etcd, PATIENCE, scratch};

/// Runs an isolated test beside etcd.
pub fn with_etcd(members: usize, body: impl FnOnce(Etcd)) {
    testkit::isolated(|| Etcd::start(members).map(body).unwrap_or_default());
}

/// With a lease that outlasts the test's patience, so that no story is saved by its running out.
pub fn config(endpoints: Vec<String>) -> Config {
    Config { endpoints, lease: 2 * PATIENCE, ..Config::default() }
}

pub fn put(key: &str, value: impl Into<Vec<u8>>) -> Batch {
    vec![(key.to_owned(), Some(value.into()))]
}

/// Ends the leader's lease, as its running out would.
pub fn depose(etcd: &Etcd) {
    let oldest = ["get", "--prefix", "tentpeg/seats/", "--sort-by=CREATE", "--keys-only"];
    let seats = etcd.ctl(&oldest);
    let (_, lease) = seats.lines().next().and_then(|key| key.rsplit_once('/')).expect("a seat");
    etcd.ctl(&["lease", "revoke", lease]);
}

/// A number from the first member's status, such as `revision` or `raftIndex`.
pub fn status(etcd: &Etcd, field: &str) -> u64 {
    let text = etcd.ctl(&["endpoint", "status", "--write-out=json"]);
    let all: serde_json::Value = serde_json::from_str(&text).expect("JSON");
    let status = &all[0]["Status"];
    status[field].as_u64().or(status["header"][field].as_u64()).expect("a number")
}

pub struct Server {
    seat: Seat,
    pages: BTreeMap<String, Vec<u8>>,
    pub copy: BTreeMap<String, Vec<u8>>,
    pub resets: usize,
    pub changes: Vec<Batch>,
    pub members: Vec<Member>,
    pub trouble: Option<Error>,
    pub term: Option<Term>,
}

impl Server {
    /// Servers of one name share a directory, as one server does with its next run.
    pub fn start(config: &Config, name: &str) -> Self {
        Self {
            seat: Seat::open(config, &scratch().join(name), name.into()).expect("a good config"),
            pages: BTreeMap::new(),
            copy: BTreeMap::new(),
            resets: 0,
            changes: Vec::new(),
            members: Vec::new(),
            trouble: None,
            term: None,
        }
    }

    pub fn seated(config: &Config, name: &str) -> Self {
        let mut server = Self::start(config, name);
        server.until("it has a seat", |server| !server.members.is_empty());
        server
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(Instant::now() < deadline, "in vain: {what}; trouble: {:?}", self.trouble);
            match self.seat.next(Duration::from_millis(100)) {
                Some(Event::Loading) => self.pages.clear(),
                Some(Event::Page(pairs)) => self.pages.extend(pairs),
                Some(Event::Reset) => {
                    self.copy = std::mem::take(&mut self.pages);
                    self.resets += 1;
                }
                Some(Event::Changed(batch)) => {
                    apply(&mut self.copy, &batch);
                    self.changes.push(batch);
                }
                Some(Event::Members(members)) => (self.members, self.trouble) = (members, None),
                Some(Event::OutOfTouch(error)) => self.trouble = Some(error),
                Some(Event::Elected(term)) => self.term = Some(term),
                Some(Event::Deposed) => self.term = None,
                None => {}
            }
        }
    }

    #[track_caller]
    pub fn lead(&mut self) -> Term {
        self.until("it leads", |server| server.term.is_some());
        self.term.take().expect("a term")
    }

    #[track_caller]
    pub fn sees(&mut self, key: &str, value: &str) {
        self.until(key, |server| server.copy.get(key).is_some_and(|v| v == value.as_bytes()));
    }

    #[track_caller]
    pub fn complaint(&mut self) -> Error {
        self.until("it complains", |server| server.trouble.is_some());
        self.trouble.take().expect("an error")
    }

    pub fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| String::from_utf8_lossy(&member.record).into()).collect()
    }
}

pub fn apply(map: &mut BTreeMap<String, Vec<u8>>, batch: &Batch) {
    for (key, value) in batch.iter().cloned() {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}
