//! Plays the executor's calls to plugins, and all that can befall a call.

use std::time::Duration;

use model::controller::{self, Code, Retry};
use model::{AttemptId, Stop};
use reconcile::{Step, StepResult};

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::backend::{Request, Vendor};
use crate::checker::Scene;
use crate::faults::Fault;

/// One of each class that CSI tells apart.
const CODES: [Code; 8] = [
    Code::Unavailable,
    Code::Aborted,
    Code::Internal,
    Code::FailedPrecondition,
    Code::Exhausted,
    Code::Invalid,
    Code::Denied,
    Code::Unimplemented,
];
/// How often a call that is held up by a hang looks whether that is over.
const HANG_POLL: Duration = Duration::from_secs(3);
/// As the executor has it.
const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// One that a plugin has taken, and not finished.
pub(super) struct Call {
    request: Request,
    /// The run of the agent that still waits for the answer.
    caller: Option<u64>,
    /// The plugin's process, if it is a task.
    process: Option<AttemptId>,
}

fn faulted(code: Code, message: &str) -> StepResult {
    StepResult::Faulted(controller::Fault::new(code, message))
}

fn barred() -> StepResult {
    StepResult::Failed("its lease has run out".to_owned())
}

fn attached_elsewhere() -> StepResult {
    faulted(Code::FailedPrecondition, "it is attached to another node")
}

impl World {
    fn is_barred(&self, request: &Request) -> bool {
        let host = &self.machines[request.node].host;
        matches!(&request.step, Step::Volume(handle, action) if host.is_barred(handle, action))
    }

    pub(super) fn call_plugin(&mut self, request: Request) -> Verdict {
        let node = request.node;
        if let Step::Volume(handle, action) = &request.step {
            let marked = self.try_once(node, |host| host.mounts.before_call(handle, action));
            if let Err(error) = marked.and_then(|marked| marked) {
                return self.finish(node, request.step, StepResult::Failed(error));
            }
            if self.strikes(Fault::CrashAtStep, node, 20) {
                self.kill_agent(node);
                return Ok(());
            }
        }
        if self.is_barred(&request) {
            return self.conclude(request, barred());
        }
        if !request.is_offered() {
            return self.conclude(request, StepResult::Done);
        }
        if !self.is_listening(node, &request.endpoint) {
            return self.conclude(request, faulted(Code::Unavailable, "nobody listens"));
        }
        if let Some(earlier) = self.call_ahead_of(&request) {
            // Docker's plugins have no way to say so. They make the later call wait its turn.
            if request.vendor() != Vendor::Docker || self.is_hung(node, Vendor::Docker) {
                return self.conclude(request, faulted(Code::Aborted, "a call is under way"));
            }
            self.carry_out(earlier)?;
        }
        let (state, machines, backend) = (&self.server.durable, &self.machines, &self.backend);
        if self.checker.meets_forgotten_attachment(&request, &Scene { state, machines, backend }) {
            return self.conclude(request, attached_elsewhere());
        }
        self.checker.check_call(&request, &self.backend, &self.machines, &self.server.durable)?;
        if self.strikes(Fault::RefusedCall, node, 12) {
            let code = match CODES[self.rng.usize(..CODES.len())] {
                // CSI has a repeat succeed, once the plugin gets as far as looking.
                code if !code.leaves_doubt() && self.backend.has_done(&request) => Code::Denied,
                code => code,
            };
            if !code.leaves_doubt() {
                self.checker.refused(&request, &self.backend);
            }
            self.plugins.needs_upgrade |= code.retry() == Retry::Never;
            return self.conclude(request, faulted(code, "injected"));
        }
        self.take_call(request);
        // So that the call outlives the agent that made it.
        if self.strikes(Fault::CrashAtStep, node, 20) {
            self.kill_agent(node);
        }
        Ok(())
    }

    fn take_call(&mut self, request: Request) {
        let node = request.node;
        let is_slow = self.strikes(Fault::SlowCall, node, 10);
        self.tickets += 1;
        let ticket = self.tickets;
        if (is_slow || self.is_hung(node, request.vendor())) && !self.faults.is_empty() {
            self.after_ms(0, LONGEST_FAULT_MS / 2, Due::CallDeadline { ticket });
        } else if self.holds_up_a_cleanup(&request) {
            self.after(PROBE_DEADLINE, Due::CallDeadline { ticket });
        }
        self.after_ms(0, if is_slow { LONGEST_FAULT_MS / 2 } else { 5 }, Due::Call { ticket });
        let process = self.machines[node].host.plugin_process(&request.endpoint).cloned();
        let caller = Some(self.machines[node].runs);
        self.calls.insert(ticket, Call { request, caller, process });
    }

    /// Once the faults end no call times out, so that nothing can rest on that. But a node that has
    /// forfeited work starts nothing until it knows whether the plugin can release its volumes.
    fn holds_up_a_cleanup(&self, request: &Request) -> bool {
        let machine = &self.machines[request.node];
        let ordered = self.server.durable.node_allocations(machine.info.id).map(|it| it.stop);
        // The node's record can outlast the server's.
        let recorded = machine.ledger.allocs.values().map(|record| record.stop);
        matches!(request.step, Step::Probe(_))
            && self.is_hung(request.node, request.vendor())
            && ordered.chain(recorded).flatten().any(Stop::is_forfeit)
    }

    fn call_ahead_of(&self, request: &Request) -> Option<u64> {
        let lock = Some(request.lock()?);
        self.calls.iter().find(|(_, it)| it.request.lock() == lock).map(|(id, _)| *id)
    }

    pub(super) fn resume_call(&mut self, ticket: u64) -> Verdict {
        let Some(Call { request, process, .. }) = self.calls.get(&ticket) else {
            return Ok(());
        };
        let host = &self.machines[request.node].host;
        if !request.is_remote() && host.plugin_process(&request.endpoint) != process.as_ref() {
            return self.lose_calls(|id, _| id == ticket);
        }
        if self.is_hung(request.node, request.vendor()) {
            self.after(HANG_POLL, Due::Call { ticket });
            return Ok(());
        }
        self.carry_out(ticket)
    }

    fn carry_out(&mut self, ticket: u64) -> Verdict {
        let Some(Call { request, caller, .. }) = self.calls.remove(&ticket) else {
            return Ok(());
        };
        let node = request.node;
        if self.is_barred(&request) {
            return self.fail_call(request, caller, barred());
        }
        self.checker.check_call(&request, &self.backend, &self.machines, &self.server.durable)?;
        let mut result = self.backend.serve(&request, &mut self.machines[node]);
        self.count_pool_call(&request, &result);
        if !self.still_runs(node, caller) {
            self.tell_of_step(node, "** unheard, ", &request.step, &result);
        } else {
            if self.strikes(Fault::LostAnswer, node, 12) {
                let code = if self.rng.bool() { Code::Unavailable } else { Code::Internal };
                result = faulted(code, "injected after the effect");
            }
            self.conclude(request, result)?;
        }
        self.checker.check_storage(&self.backend, &self.machines, &self.server.durable)
    }

    pub(super) fn time_out(&mut self, ticket: u64) -> Verdict {
        let Some(call) = self.calls.get_mut(&ticket) else { return Ok(()) };
        let (request, caller) = (call.request.clone(), call.caller.take());
        self.fail_call(request, caller, faulted(Code::TimedOut, "no answer in time"))
    }

    /// Their plugin has died before it got to them.
    pub(super) fn lose_calls(&mut self, is_lost: impl Fn(u64, &Request) -> bool) -> Verdict {
        let lost = self.calls.extract_if(.., |id, call| is_lost(*id, &call.request));
        lost.collect::<Vec<_>>().into_iter().try_for_each(|(_, call)| {
            self.fail_call(call.request, call.caller, faulted(Code::Unavailable, "it hung up"))
        })
    }

    fn fail_call(&mut self, request: Request, caller: Option<u64>, fault: StepResult) -> Verdict {
        match self.still_runs(request.node, caller) {
            true => self.conclude(request, fault),
            false => Ok(()),
        }
    }

    fn still_runs(&self, node: usize, caller: Option<u64>) -> bool {
        self.machines[node].agent.is_some() && caller == Some(self.machines[node].runs)
    }

    fn conclude(&mut self, Request { node, step, .. }: Request, mut result: StepResult) -> Verdict {
        if let (Step::Volume(handle, action), StepResult::Done) = (&step, &result) {
            let marked = self.try_once(node, |host| host.mounts.after_call(handle, action));
            result = marked.and_then(|marked| marked).map_or_else(StepResult::Failed, |()| result);
        }
        self.finish(node, step, result)
    }

    pub(super) fn lose_calls_with_power(&mut self, node: usize) {
        self.calls.retain(|_, it| it.request.node != node || it.request.is_remote());
    }
}
