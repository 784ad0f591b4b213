//! What a route needs of a token.

use model::acl::{Level, NamespaceCapability, PoolCapability, VariableCapability};
use model::{AllocId, Driver, NamespaceName, NodeId, TaskName};
use serde::{Deserialize, Serialize};
use server::State;

use crate::request::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Open to all. The token is not looked at.
    Nothing,
    /// The handler looks at the token itself. Nothing is checked for it.
    OwnJudgement,
    /// Any valid token, or none. The handler shows only what it may see.
    Token,
    Management,
    Node(Level),
    Agent(Level),
    Operator(Level),
    Plugin(Level),
    /// In the namespace of the parameter. For `*`, in some: the handler keeps to a [`Scope`].
    ///
    /// [`Scope`]: super::Scope
    Namespace(NamespaceCapability),
    /// In some namespace. The handler checks the one that the body or the answer turns out to have.
    Somewhere(NamespaceCapability),
    /// In the namespace of the path's allocation.
    Allocation(NamespaceCapability),
    /// In the namespace of the path's evaluation.
    Evaluation(NamespaceCapability),
    /// In the namespace of the path's deployment.
    Deployment(NamespaceCapability),
    /// `alloc-exec` on the path's allocation, and `alloc-node-exec` if the task is not confined.
    Exec,
    /// On the path's node pool. If the body names it, on some: the handler checks which.
    Pool(PoolCapability),
    SomePool(PoolCapability),
    /// `read-job` as for [`Self::Namespace`], or any task's token.
    Services,
    /// On the path's variable.
    Variable(VariableCapability),
    /// Neither of these may hold a need that has an [`Owner`].
    All(&'static [Need]),
    Any(&'static [Need]),
}

/// Whose the allocation, evaluation or deployment in a path is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Owner {
    pub namespace: NamespaceName,
    /// `None` for all but an allocation.
    pub node: Option<NodeId>,
    /// The tasks that see the host's own file system.
    unconfined: Vec<TaskName>,
}

impl Owner {
    pub fn of_allocation(state: &State, id: AllocId) -> Option<Self> {
        let alloc = state.allocation(id)?;
        let group = state.version(alloc.job_index)?.spec.group(&alloc.slot.group)?;
        let unconfined = group.tasks.iter().filter(|it| matches!(it.driver, Driver::RawExec(_)));
        Some(Self {
            namespace: alloc.slot.job.namespace.clone(),
            node: Some(alloc.node),
            unconfined: unconfined.map(|task| task.name.clone()).collect(),
        })
    }
}

impl Need {
    pub fn looks_at_token(self) -> bool {
        !matches!(self, Self::Nothing | Self::OwnJudgement)
    }

    /// The allocation that it is about. An id that is malformed is left for the handler to refuse.
    pub fn allocation(self, request: &Request) -> Option<AllocId> {
        matches!(self, Self::Allocation(_) | Self::Exec).then(|| request.id().ok())?
    }

    pub fn owner(self, state: &State, request: &Request) -> Option<Owner> {
        let job = match self {
            Self::Evaluation(_) => &state.evaluation(request.id().ok()?)?.job,
            Self::Deployment(_) => &state.deployment(request.id().ok()?)?.job,
            _ => return Owner::of_allocation(state, self.allocation(request)?),
        };
        Some(Owner { namespace: job.namespace.clone(), node: None, unconfined: Vec::new() })
    }

    /// What has no owner does not exist, and who could see one of its kind may learn that.
    pub fn is_met(self, request: &Request) -> bool {
        let (may, owner) = (&request.permissions, request.owner.as_ref());
        let within = |namespace: Option<&NamespaceName>, capability| match namespace {
            Some(namespace) => may.in_namespace(namespace, capability),
            None => may.in_some_namespace(capability),
        };
        let on_owner = |capability| within(owner.map(|owner| &owner.namespace), capability);
        match self {
            Self::Nothing | Self::OwnJudgement | Self::Token => true,
            Self::Management => may.is_management(),
            Self::Node(level) => may.node(level),
            Self::Agent(level) => may.agent(level),
            Self::Operator(level) => may.operator(level),
            Self::Plugin(level) => may.plugin(level),
            Self::Namespace(capability) => within(request.namespaces().as_ref(), capability),
            Self::Somewhere(capability) => may.in_some_namespace(capability),
            Self::Allocation(capability)
            | Self::Evaluation(capability)
            | Self::Deployment(capability) => on_owner(capability),
            Self::Exec => {
                let is_asked = |task: &TaskName| request.query.text("task") == Some(task.as_str());
                let is_unconfined = owner.is_some_and(|it| it.unconfined.iter().any(is_asked));
                on_owner(NamespaceCapability::AllocExec)
                    && (!is_unconfined || on_owner(NamespaceCapability::AllocNodeExec))
            }
            Self::Pool(capability) if !request.subject.is_empty() => {
                may.in_node_pool(&request.subject, capability)
            }
            Self::Pool(capability) | Self::SomePool(capability) => {
                may.in_some_node_pool(capability)
            }
            Self::Services => {
                may.is_workload() || Self::Namespace(NamespaceCapability::ReadJob).is_met(request)
            }
            // A namespace of `*` is left for the handler to refuse.
            Self::Variable(capability) => {
                request.variable_key().ok().is_none_or(|key| may.on_variable(&key, capability))
            }
            Self::All(needs) => needs.iter().all(|need| need.is_met(request)),
            Self::Any(needs) => needs.iter().any(|need| need.is_met(request)),
        }
    }
}
