//! What lies between the nodes and the server.

use std::fmt;
use std::time::Duration;

use model::protocol::{FromNode, NodeMessage, ServerMessage, ToNode};
use model::{ClusterId, Epoch, Stop, StopReason};
use reconcile::Event;

use super::{AgentDue, Due, World};
use crate::clock::{Time, between};
use crate::faults::Fault;

/// The same for every message that nothing befalls, so that those stay in order.
const LATENCY: Duration = Duration::from_millis(1);

/// The runs of the agent and of the server between which a message was sent.
#[derive(Clone, Copy)]
pub(super) struct Route {
    agent: u64,
    server: u64,
}

impl World {
    pub(super) fn connect(&mut self, node: usize) {
        let is_up = self.server.core.is_some() || self.server.empty.is_some();
        let is_reachable = is_up && !self.is_partitioned(node);
        let Some(agent) = &mut self.machines[node].agent else { return };
        if is_reachable {
            agent.is_connected = true;
            self.checker.connected(node, self.time);
            self.tell(node, Event::Connected);
        } else {
            self.after_ms(100, 3000, self.for_agent(node, AgentDue::Connect));
        }
    }

    pub(super) fn disconnect(&mut self, node: usize) {
        if let Some(agent) = self.machines[node].agent.as_mut().filter(|it| it.is_connected) {
            agent.is_connected = false;
            self.tell(node, Event::Disconnected);
            self.after_ms(0, 500, self.for_agent(node, AgentDue::Connect));
        }
    }

    fn is_partitioned(&self, node: usize) -> bool {
        self.time < self.machines[node].partitioned_until
    }

    /// Has the message arrive once, unless the network drops it, holds it back or repeats it.
    fn post<M: Clone>(&mut self, node: usize, message: M, arrival: impl Fn(Box<M>) -> Due) {
        let message = Box::new(message);
        if !self.strikes(Fault::BadNetwork, node, 8) {
            return self.after(LATENCY, arrival(message));
        }
        let late = between(&mut self.rng, 0, 8000);
        for span in [&[][..], &[late], &[LATENCY, late]][self.rng.usize(..3)] {
            self.after(*span, arrival(message.clone()));
        }
    }

    pub(super) fn send_to_server(&mut self, node: usize, message: FromNode) {
        if self.machines[node].agent.as_ref().is_some_and(|agent| agent.is_connected) {
            let route = Route { agent: self.machines[node].runs, server: self.server.runs };
            self.post(node, message, |message| Due::ToServer { node, message, route });
        }
    }

    pub(super) fn deliver_to_server(&mut self, node: usize, message: FromNode, route: Route) {
        // No real message leaves its connection. Here most may, which only makes a run harder.
        let is_orphan = route.agent != self.machines[node].runs && route.server != self.server.runs;
        if is_orphan && matches!(message.message, NodeMessage::Report(_)) {
            return;
        }
        if self.time < self.machines[node].misled_until {
            return self.deliver_to_deposed(message);
        }
        if self.is_partitioned(node) {
            return;
        }
        if self.server.empty.is_some() {
            return self.deliver_to_empty_server(node, message);
        }
        if let Some(core) = &mut self.server.core {
            if matches!(message.message, NodeMessage::Register { .. }) {
                self.trace.say(self.time, None, format_args!("node {node} registers"));
            }
            self.checker.heard(&message);
            core.receive(message, self.server.clock.read(self.time));
            self.queue_commit(None);
        }
    }

    pub(super) fn send_to_node(&mut self, node: usize, message: ToNode) {
        if matches!(message.message, ServerMessage::Assignment(_)) && self.faults.has(Fault::Replay)
        {
            self.machines[node].overheard.push((message.clone(), self.time));
        }
        let sent_at = self.time;
        self.post(node, message, |message| Due::ToNode { node, message, sent_at });
    }

    pub(super) fn deliver_to_node(&mut self, node: usize, message: ToNode, sent_at: Time) {
        let agent = self.machines[node].agent.as_ref();
        let Some(agent) = agent.filter(|it| it.is_connected && !self.is_partitioned(node)) else {
            return;
        };
        let has_obeyed = agent.has_obeyed;
        if let ServerMessage::Assignment(assignment) = &message.message {
            if has_obeyed && self.strikes(Fault::FalseAssignment, node, 8) {
                let forged = self.forge(node, &message);
                self.tell(node, Event::Message(forged));
            }
            let ids = assignment.allocs.iter().map(|alloc| alloc.id);
            let ids = fmt::from_fn(|f| f.debug_list().entries(ids.clone()).finish());
            let story = format_args!("gets assignment {}: {ids:?}", assignment.sequence);
            self.trace.say(self.time, Some(node), story);
            self.checker.delivered(node, assignment, sent_at);
        }
        self.tell(node, Event::Message(message));
    }

    /// The same message with every order reversed: from another cluster, a deposed leader, or the
    /// leader from before a restore.
    fn forge(&mut self, node: usize, genuine: &ToNode) -> ToNode {
        let obeyed = self.machines[node].ledger.position.map(|position| position.epoch);
        let replaced = self.archive.replaced_epoch.filter(|epoch| Some(*epoch) < obeyed);
        let mut forged = genuine.clone();
        if let ServerMessage::Assignment(assignment) = &mut forged.message {
            match self.rng.bool() {
                true => assignment.cluster = ClusterId::from_u128(self.rng.u128(..)),
                false => assignment.epoch = replaced.unwrap_or(Epoch(0)),
            }
            let stop = Stop { reason: StopReason::Operator, skip_shutdown_delay: true };
            assignment.allocs.iter_mut().for_each(|alloc| alloc.stop = alloc.stop.xor(Some(stop)));
        }
        forged
    }
}
