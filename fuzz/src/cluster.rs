//! A small cluster, for templates and DNS queries to ask about.

use std::sync::Arc;

use model::inquiry::{Finding, Inquiry, NodeSummary, ServiceSummary};
use model::{
    AllocId, Health, Index, Items, JobKey, Meta, NodeId, ServiceInstance, Stamps, Timestamp,
    Variable, VariableKey, Weights,
};

/// What every variable holds.
pub const SECRET: &str = "x7Qm2-secret-Vk9";
pub const NOW: Timestamp = Timestamp(1_800_000_000_123_000_000);

/// More than a plain DNS reply has room for.
const INSTANCES: u8 = 12;

pub fn finding(inquiry: &Inquiry) -> Finding {
    match inquiry {
        Inquiry::Variable(key) if key.path.contains("absent") => Finding::Variable(None),
        Inquiry::Variable(key) => Finding::Variable(Some(variable(key, ""))),
        Inquiry::VariableList(key) => Finding::VariableList([variable(key, "a").meta()].into()),
        Inquiry::VariableTree(key) => {
            Finding::VariableTree(["a", "a/b"].map(|name| variable(key, name)).into())
        }
        Inquiry::Service { .. } => Finding::Service((0..INSTANCES).map(instance).collect()),
        Inquiry::Services { .. } => {
            Finding::Services([ServiceSummary { name: "web".into(), tags: tags() }].into())
        }
        Inquiry::Nodes => Finding::Nodes([node()].into()),
        Inquiry::Token { .. } => Finding::Denied("no identity".into()),
    }
}

fn variable(under: &VariableKey, name: &str) -> Arc<Variable> {
    let path = format!("{}{name}", under.path);
    Arc::new(Variable {
        key: VariableKey { namespace: under.namespace.clone(), path: path.as_str().into() },
        items: Items(["value", "word"].map(|key| (key.into(), SECRET.into())).into()),
        lock: None,
        stamps: Stamps {
            create_index: Index(1),
            modify_index: Index(1),
            created_at: NOW,
            modified_at: NOW,
        },
    })
}

fn instance(number: u8) -> ServiceInstance {
    ServiceInstance {
        id: format!("i{number}"),
        name: "web".into(),
        job: JobKey { namespace: "default".into(), id: "web".into() },
        alloc: AllocId::MAX,
        node: NodeId::MAX,
        node_name: "n".into(),
        datacenter: format!("dc{}", number % 2),
        address: match number {
            0 => "host.test".into(),
            1 => "fd00::1".into(),
            _ => format!("10.0.0.{number}"),
        },
        port: 8000,
        tags: tags(),
        meta: [("shard".into(), number.to_string())].into(),
        tagged_addresses: Default::default(),
        weights: Weights::default(),
        health: if number == 2 { Health::Warning } else { Health::Passing },
        create_index: Index(1),
        modify_index: Index(1),
    }
}

fn tags() -> Vec<String> {
    vec!["a".into(), "b".into()]
}

fn node() -> NodeSummary {
    NodeSummary {
        id: NodeId::MAX,
        name: "n".into(),
        datacenter: "dc1".into(),
        address: [10, 0, 0, 1].into(),
        meta: Meta::new(),
    }
}
