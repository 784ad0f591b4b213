//! What a task may know, and the answers to a node's inquiries.

use std::sync::Arc;

use model::acl::{Level, Permissions, Policy, Rules, VariableCapability};
use model::inquiry::{Finding, Inquiry, NodeSummary};
use model::{Allocation, Index, JobKey, NodeInfo, Variable, VariableKey, Workload};

use super::{Kind, State};

/// No template can hold more. An answer too large to send would end all of its node's inquiries.
const MAX_TREE_BYTES: usize = 16 << 20;
/// About what a variable takes, apart from its items.
const VARIABLE_BYTES: usize = 256;

impl State {
    /// `None` if the allocation has no such task.
    pub fn workload(&self, alloc: &Allocation, task: &str) -> Option<Workload> {
        let spec = &self.version(alloc.job_index)?.spec;
        let task = spec.group(&alloc.slot.group)?.task(task)?.name.clone();
        let job = JobKey { namespace: spec.key.namespace.clone(), id: spec.ancestor().into() };
        Some(Workload { job, group: alloc.slot.group.clone(), task })
    }

    /// By name.
    pub fn acl_policies_on<'a>(
        &'a self,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a Arc<Policy>> {
        let attached = self.acl_policies();
        attached.filter(|policy| policy.workloads.as_ref().is_some_and(|it| it.include(workload)))
    }

    pub fn permissions_of(&self, workload: Workload) -> Permissions {
        let mut rules = Rules::default();
        self.acl_policies_on(&workload).for_each(|policy| rules.merge(&policy.rules));
        Permissions::Workload(Arc::new(rules), Arc::new(workload))
    }

    /// If so, every task may do what it could in `old`. It may say no without cause.
    pub fn has_policies_of(&self, old: &Self) -> bool {
        self.acl.policies.ptr_eq(&old.acl.policies) && self.acl.bootstrap == old.acl.bootstrap
    }

    /// If so, [`Inquiry::Nodes`] has the answer that it had in `old`. It may say no without cause.
    pub fn has_nodes_of(&self, old: &Self) -> bool {
        self.fleet.edition().is(old.fleet.edition())
    }

    /// For an inquiry whose answer is the same to all who may have it, if `may` is one of them: a
    /// commit since which that answer has not changed.
    pub fn public_since(&self, inquiry: &Inquiry, may: &Permissions) -> Option<Index> {
        // An instance names its node's datacenter.
        let nodes = self.changed(Kind::Nodes);
        match inquiry {
            Inquiry::Service { namespace, name } if may.reads_services(namespace) => {
                Some(self.service_changed(namespace, name).max(nodes))
            }
            Inquiry::Services { namespace } if may.reads_services(namespace) => {
                Some(self.service_summaries_changed())
            }
            Inquiry::Nodes if may.node(Level::Read) => Some(nodes),
            _ => None,
        }
    }

    /// The answer for who has these permissions. `None` for a token, which takes a key to sign.
    pub fn find(&self, inquiry: &Inquiry, may: &Permissions) -> Option<Finding> {
        let allows = |key: &VariableKey, capability| may.on_variable(key, capability);
        let under = |prefix: &VariableKey, capability| {
            let all = self.variables_in(&prefix.namespace, &prefix.path);
            all.filter(|variable| allows(&variable.key, capability)).collect::<Vec<_>>()
        };
        Some(match inquiry {
            Inquiry::Variable(key) if allows(key, VariableCapability::Read) => {
                Finding::Variable(self.variable(key).map(without_lock))
            }
            Inquiry::VariableList(prefix) => {
                let listed = under(prefix, VariableCapability::List);
                Finding::VariableList(listed.into_iter().map(|it| it.meta()).collect())
            }
            Inquiry::VariableTree(prefix) if may.may_read_under(prefix) => {
                tree_of(under(prefix, VariableCapability::Read))
            }
            Inquiry::Service { namespace, name } if may.reads_services(namespace) => {
                Finding::Service(self.service_instances(namespace, name).into())
            }
            Inquiry::Services { namespace } if may.reads_services(namespace) => {
                let names = self.service_names(namespace);
                Finding::Services(names.map(|name| self.service_summary(namespace, name)).collect())
            }
            Inquiry::Nodes if may.node(Level::Read) => {
                Finding::Nodes(self.nodes(..).map(|node| summary_of(&node.info)).collect())
            }
            Inquiry::Token { .. } => return None,
            _ => Finding::Denied(format!("no ACL policy lets the task read {inquiry}").into()),
        })
    }
}

fn tree_of(variables: Vec<&Arc<Variable>>) -> Finding {
    let bytes: usize = variables.iter().map(|it| VARIABLE_BYTES + it.items.bytes()).sum();
    if bytes > MAX_TREE_BYTES {
        return Finding::Denied(format!("they take over {MAX_TREE_BYTES} bytes").into());
    }
    Finding::VariableTree(variables.into_iter().map(without_lock).collect())
}

fn summary_of(node: &NodeInfo) -> NodeSummary {
    NodeSummary {
        id: node.id,
        name: node.name.clone(),
        datacenter: node.datacenter.clone(),
        address: node.capacity.address,
        meta: node.meta.clone(),
    }
}

/// A lock's id lets its bearer write.
fn without_lock(variable: &Arc<Variable>) -> Arc<Variable> {
    match variable.lock {
        Some(_) => Arc::new(Variable { lock: None, ..Variable::clone(variable) }),
        None => variable.clone(),
    }
}
