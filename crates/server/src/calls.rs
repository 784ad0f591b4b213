//! Calls that one agent relays to another's node. No agent is trusted to have judged them.

use control::State;
use model::acl::NamespaceCapability::{
    AllocExec, AllocLifecycle, AllocNodeExec, ReadFs, ReadJob, ReadLogs, SubmitJob,
};
use model::acl::{Level, Permissions};
use model::call::{Explanation, Failure, FailureKind, Output, Request};
use model::{AllocId, Driver, Find, NodeId, Startup, TaskName};
use rpc::{Call, Caller};

use crate::Handle;

impl Handle {
    /// Servers that share a store keep its ACLs once those are bootstrapped, so that a line missing
    /// from one server's configuration does not open the cluster.
    pub fn has_acls(&self) -> bool {
        self.config.acl.enabled
            || self.peerage.is_some() && self.published.borrow().acl_bootstrap().is_some()
    }

    pub(crate) fn call_for_agent(
        &self,
        node: NodeId,
        request: Request,
        secret: Option<&str>,
    ) -> Caller {
        if let Request::Inherit { alloc, resume } = request {
            return self.bequeath((node, secret.map(model::acl::SecretHash::of)), alloc, resume);
        }
        let state = self.state();
        let may = match self.has_acls() {
            true => self.access(&state, secret).ok().map(|it| it.permissions),
            false => Some(Permissions::Management),
        };
        match may.filter(|may| allows(&state, may, &request)) {
            Some(may) if matches!(request, Request::Why | Request::Startup) => {
                censored(self.call(node, request.clone()), request, may)
            }
            Some(_) => self.call(node, request),
            None => failed(request, Failure::new(FailureKind::Forbidden, "Permission denied")),
        }
    }
}

/// Leaves out of a node's account of itself what the token may not see.
pub fn censor(explanation: &mut Explanation, may: &Permissions) {
    let reads_nodes = may.node(Level::Read);
    explanation.troubles.retain(|_| reads_nodes);
    explanation.allocs.retain(|_, alloc| match &alloc.slot {
        Some(slot) => may.in_namespace(&slot.job.namespace, ReadJob),
        None => reads_nodes,
    });
}

/// The counts stay whole, as they name nothing.
pub fn censor_startup(startup: &mut Startup, may: &Permissions) {
    let may_see = |find: &Find| find.namespace.iter().all(|it| may.in_namespace(it, ReadJob));
    startup.lists_mut().into_iter().for_each(|finds| finds.listed.retain(may_see));
}

/// Why a node is not asked what its release could not read.
pub(crate) fn too_new(state: &State, node: NodeId, request: &Request) -> Option<Failure> {
    let is_too_new = state.node(node)?.info.dialect() < request.dialect();
    let message = "the node's agent is of an earlier release, which cannot answer this";
    is_too_new.then(|| Failure::new(FailureKind::Unsupported, message))
}

/// The same as the API's routes need for these calls.
fn allows(state: &State, may: &Permissions, request: &Request) -> bool {
    let on = |alloc: &AllocId, capability| match state.allocation(*alloc) {
        Some(alloc) => may.in_namespace(&alloc.slot.job.namespace, capability),
        None => may.is_management(),
    };
    match request {
        Request::Signal { alloc, .. } | Request::Restart { alloc, .. } => on(alloc, AllocLifecycle),
        Request::Collect { alloc: Some(alloc) } => on(alloc, SubmitJob),
        Request::Collect { alloc: None } => may.node(Level::Write),
        Request::List { alloc, .. } | Request::Stat { alloc, .. } | Request::Read { alloc, .. } => {
            on(alloc, ReadFs)
        }
        Request::Logs { alloc, .. } => on(alloc, ReadLogs),
        Request::Exec { alloc, task, .. } => {
            let is_confined = is_unconfined(state, *alloc, task) == Some(false);
            on(alloc, AllocExec) && (is_confined || on(alloc, AllocNodeExec))
        }
        Request::AllocUsage { alloc } | Request::Checks { alloc } | Request::Chain { alloc } => {
            on(alloc, ReadJob)
        }
        Request::HostUsage | Request::Startup => may.node(Level::Read),
        Request::Why => may.node(Level::Read) || may.in_some_namespace(ReadJob),
        Request::Audit => may.node(Level::Read) && may.agent(Level::Read),
        // Only a server has cause to make these.
        Request::Controller { .. } | Request::SendDisk { .. } => false,
        // A node proves itself for this, and no token will do.
        Request::Inherit { .. } => false,
    }
}

fn is_unconfined(state: &State, alloc: AllocId, task: &TaskName) -> Option<bool> {
    let alloc = state.allocation(alloc)?;
    let group = state.version(alloc.job_index)?.spec.group(&alloc.slot.group)?;
    Some(group.task(task).is_some_and(|task| matches!(task.driver, Driver::RawExec(_))))
}

pub(crate) fn failed(request: Request, failure: Failure) -> Caller {
    let (caller, call) = Call::new(request);
    // A new call's queue has room.
    let _ = call.output.try_send(Output::Failed(failure));
    caller
}

fn censored(mut from_node: Caller, request: Request, may: Permissions) -> Caller {
    let (caller, call) = Call::new(request);
    tokio::spawn(async move {
        let answer = tokio::select! {
            answer = from_node.output.recv() => answer,
            () = call.output.closed() => None,
        };
        let Some(mut answer) = answer else { return };
        match &mut answer {
            Output::Explanation(explanation) => censor(explanation, &may),
            Output::Startup(startup) => censor_startup(startup, &may),
            _ => {}
        }
        // A caller that has hung up needs no answer.
        let _ = call.output.send(answer).await;
    });
    caller
}
