//! What a node asks the leader on behalf of a task, and is told again whenever it changes.

use std::fmt::{self, Debug, Display};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AllocId, Meta, NamespaceName, NodeId, ServiceInstance, TaskName, Variable, VariableKey,
    VariableMeta,
};

/// Whose rights an inquiry is judged by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asker {
    /// It may ask only about services.
    Node,
    /// Of one of the node's own allocations that has not ended.
    Task { alloc: AllocId, task: TaskName },
}

/// Each is answered by the [`Finding`] of the same name, or by [`Finding::Denied`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inquiry {
    Variable(VariableKey),
    /// Those whose paths start with this one, and that the asker may list.
    VariableList(VariableKey),
    /// Those whose paths start with this one, and that the asker may read. It is denied if the
    /// asker could read none there.
    VariableTree(VariableKey),
    /// The instances of a service, whatever their health.
    Service {
        namespace: NamespaceName,
        name: String,
    },
    Services {
        namespace: NamespaceName,
    },
    /// All that are registered, whether up or down.
    Nodes,
    /// The token of the task's identity of this name. It is answered once.
    Token {
        identity: String,
    },
}

impl Display for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(key) => Display::fmt(key, f),
            Self::VariableList(prefix) | Self::VariableTree(prefix) => {
                let VariableKey { namespace, path } = prefix;
                write!(f, "the variables under {path:?} in namespace {namespace:?}")
            }
            Self::Service { namespace, name } => {
                write!(f, "service {name:?} in namespace {namespace:?}")
            }
            Self::Services { namespace } => write!(f, "the services in namespace {namespace:?}"),
            Self::Nodes => f.write_str("the nodes"),
            Self::Token { identity } => write!(f, "a token for identity {identity:?}"),
        }
    }
}

/// The leader's word. Cloning is cheap. While no server answers there is no finding at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// `None` if there is no such variable. Its lock is left out.
    Variable(Option<Arc<Variable>>),
    /// By path.
    VariableList(Arc<[VariableMeta]>),
    /// By path.
    VariableTree(Arc<[Arc<Variable>]>),
    /// By id.
    Service(Arc<[ServiceInstance]>),
    /// By name.
    Services(Arc<[ServiceSummary]>),
    /// By id.
    Nodes(Arc<[NodeSummary]>),
    Token(SignedToken),
    /// Why, in words for people. A change of policy can lift it.
    Denied(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceSummary {
    pub name: String,
    /// Those of all of its instances, in order and each once.
    pub tags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSummary {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub address: IpAddr,
    pub meta: Meta,
}

/// Its text is kept out of debug output.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedToken {
    pub text: Arc<str>,
    /// Until then the same inquiry gets the same text. `None` if it never expires.
    pub renew_in: Option<Duration>,
}

impl Debug for SignedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SignedToken")
    }
}
