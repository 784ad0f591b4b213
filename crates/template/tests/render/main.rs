//! Templates and what they give, in a world that a test sets up.

#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod as_nomad;
mod cluster;
mod helpers;
mod language;
mod limits;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use model::inquiry::{Finding, Inquiry, NodeSummary, ServiceSummary};
use model::{
    AllocId, Health, Index, Items, JobKey, NodeId, ServiceInstance, Stamps, Timestamp, Variable,
    VariableKey, Weights,
};
use template::{Delimiters, HostAddress, Limits, Outcome, Rendering, Template, World};

const SECRET: &str = "hunter2";
const NOW: Timestamp = Timestamp(1_798_696_798_148_000_000);

struct Sample {
    /// By path.
    variables: Vec<Arc<Variable>>,
    instances: Vec<ServiceInstance>,
    has_server: bool,
}

fn variable(path: &str, items: &[(&str, &str)]) -> Arc<Variable> {
    let items = items.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    let (index, time) = (Index(10), Timestamp(1_798_696_783_186_751_310));
    Arc::new(Variable {
        key: VariableKey { namespace: "default".into(), path: path.into() },
        items: Items(items.collect()),
        lock: None,
        stamps: Stamps {
            create_index: index,
            modify_index: index,
            created_at: time,
            modified_at: time,
        },
    })
}

fn instance(number: u16, health: Health, tags: &[&str]) -> ServiceInstance {
    ServiceInstance {
        id: format!("i{number}"),
        name: "web".into(),
        job: JobKey { namespace: "default".into(), id: "w".into() },
        alloc: AllocId::MAX,
        node: NodeId::MAX,
        node_name: format!("n{number}"),
        datacenter: format!("dc{}", number % 2),
        address: format!("10.0.0.{number}"),
        port: 8000 + number,
        tags: tags.iter().map(|tag| tag.to_string()).collect(),
        meta: BTreeMap::from([("shard".into(), number.to_string())]),
        tagged_addresses: BTreeMap::new(),
        weights: Weights::default(),
        health,
        create_index: Index(1),
        modify_index: Index(1),
    }
}

fn node(id: NodeId, name: &str, number: u8) -> NodeSummary {
    NodeSummary {
        id,
        name: name.into(),
        datacenter: format!("dc{number}"),
        address: [10, 0, 0, number].into(),
        meta: BTreeMap::from([("rack".into(), format!("r{number}"))]),
    }
}

impl Sample {
    fn new() -> Self {
        let variables = vec![
            variable("kv/app", &[("a.conf", "x"), ("max", "loses"), ("min", "5"), ("blank", "")]),
            variable("kv/app/db", &[("host", "h"), ("port", "1")]),
            variable("kv/app/max", &[("value", "15")]),
            variable("kv/apple", &[("value", "no")]),
            variable("nomad/jobs/p", &[("a", "1"), ("b", "two"), ("empty", "")]),
            variable("private", &[("word", SECRET)]),
        ];
        let instances = vec![
            instance(1, Health::Passing, &["b", "a"]),
            instance(2, Health::Passing, &["b"]),
            instance(3, Health::Warning, &[]),
            instance(4, Health::Pending, &[]),
        ];
        Self { variables, instances, has_server: true }
    }

    fn rendering(&mut self, text: &str, limits: Limits) -> Rendering {
        match Template::parse(text, Delimiters::default()) {
            Ok(template) => template.render(self, limits),
            Err(error) => Rendering { outcome: Outcome::Failed(error), inquiries: Vec::new() },
        }
    }
}

impl World for Sample {
    fn env(&self, name: &str) -> Option<String> {
        let own = NodeId::MAX.to_string();
        let all =
            [("EMPTY", ""), ("NOMAD_JOB_ID", "p"), ("PASSWORD", SECRET), ("node.unique.id", &own)];
        all.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    }

    fn file(&mut self, path: &str, _: usize) -> io::Result<Vec<u8>> {
        let absent = io::Error::new(io::ErrorKind::NotFound, path);
        (path == "local/word").then(|| SECRET.into()).ok_or(absent)
    }

    fn now(&self) -> Timestamp {
        NOW
    }

    fn namespace(&self) -> &str {
        "default"
    }

    fn finding(&mut self, inquiry: &Inquiry) -> Option<Finding> {
        let under = |prefix| self.variables.iter().filter(move |it| it.key.starts_with(prefix));
        self.has_server.then(|| match inquiry {
            Inquiry::Variable(key) if key.path.contains("locked") => {
                Finding::Denied(format!("no policy covers {}", key.path).into())
            }
            Inquiry::Variable(key) => {
                Finding::Variable(under(key).find(|it| it.key == *key).cloned())
            }
            Inquiry::VariableList(key) => {
                Finding::VariableList(under(key).map(|it| it.meta()).collect())
            }
            Inquiry::VariableTree(key) => Finding::VariableTree(under(key).cloned().collect()),
            Inquiry::Service { namespace, name } => {
                let is_meant =
                    |it: &&ServiceInstance| it.name == *name && it.job.namespace == *namespace;
                Finding::Service(self.instances.iter().filter(is_meant).cloned().collect())
            }
            Inquiry::Nodes => {
                Finding::Nodes([node(NodeId::MIN, "west", 1), node(NodeId::MAX, "east", 2)].into())
            }
            _ => {
                let tags = vec!["a".into(), "b".into()];
                Finding::Services([ServiceSummary { name: "web".into(), tags }].into())
            }
        })
    }

    fn addresses(&self) -> io::Result<Vec<HostAddress>> {
        let all = [
            ("eth0", "192.0.2.1"),
            ("lo", "127.0.0.1"),
            ("lan", "192.168.50.7"),
            ("lan", "fd00::7"),
        ];
        let describe = |(interface, ip): (&str, &str)| HostAddress {
            interface: interface.into(),
            ip: ip.parse().unwrap(),
            has_default_route: interface == "eth0",
        };
        Ok(all.map(describe).into())
    }
}

fn describe(outcome: Outcome) -> String {
    match outcome {
        Outcome::Rendered(text) => String::from_utf8_lossy(&text).into_owned(),
        Outcome::Waiting(wait) => format!("waiting: {wait}"),
        Outcome::Failed(error) => format!("failed: {error}"),
    }
}

fn render(text: &str) -> String {
    describe(Sample::new().rendering(text, Limits::default()).outcome)
}

/// Reports all that differ, and not only the first.
#[track_caller]
fn assert_each(cases: &[(&str, &str)], fits: fn(&str, &str) -> bool) {
    let results = cases.iter().map(|(text, expected)| (text, expected, render(text)));
    let wrong = results.filter(|(_, expected, given)| !fits(given, expected));
    let wrong = wrong
        .map(|(text, expected, given)| format!("{text:.200}\n  {given:.600?}\n  {expected:?}\n"));
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "each template, what it gave, and what it should:\n{wrong}");
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    assert_each(cases, |given, expected| given == expected);
}

#[track_caller]
fn assert_fails(cases: &[(&str, &str)]) {
    assert_each(cases, |given, part| given.starts_with("failed: ") && given.contains(part));
}
