//! Calls that one agent relays to another's node. No agent is trusted to have judged them.

use control::State;
use model::acl::NamespaceCapability::{
    AllocExec, AllocLifecycle, AllocNodeExec, ReadFs, ReadJob, ReadLogs, SubmitJob,
};
use model::acl::{Level, Permissions};
use model::call::{Explanation, Failure, FailureKind, Output, Request};
use model::{AllocId, Driver, NodeId, TaskName};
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
            Some(may) if request == Request::Why => censored(self.call(node, request), may),
            Some(_) => self.call(node, request),
            None => refused(request),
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
        Request::AllocUsage { alloc } | Request::Checks { alloc } => on(alloc, ReadJob),
        Request::HostUsage => may.node(Level::Read),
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

fn refused(request: Request) -> Caller {
    let (caller, call) = Call::new(request);
    let refusal = Failure::new(FailureKind::Forbidden, "Permission denied");
    // A new call's queue has room.
    let _ = call.output.try_send(Output::Failed(refusal));
    caller
}

fn censored(mut from_node: Caller, may: Permissions) -> Caller {
    let (caller, call) = Call::new(Request::Why);
    tokio::spawn(async move {
        let answer = tokio::select! {
            answer = from_node.output.recv() => answer,
            () = call.output.closed() => None,
        };
        let Some(mut answer) = answer else { return };
        if let Output::Explanation(explanation) = &mut answer {
            censor(explanation, &may);
        }
        // A caller that has hung up needs no answer.
        let _ = call.output.send(answer).await;
    });
    caller
}
