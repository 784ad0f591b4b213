//! One simulated node. It speaks the real protocol on a connection of its own, and runs nothing.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use model::protocol::{Assignment, FromNode, NodeMessage, Report, ServerMessage, ToNode};
use model::{AllocId, AllocStatus, ClusterId, NodeInfo, Phase, SessionId};
use rpc::{LinkEvent, Sender};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use uuid::Uuid;

use crate::cluster::RPC_ADDRESS;
use crate::fleet::SharedTally;
use crate::workload::running_status;

struct Node {
    info: Arc<NodeInfo>,
    heartbeat_interval: Duration,
    sender: Sender,
    tally: SharedTally,
    cluster: Option<ClusterId>,
    session: Session,
    known: HashSet<AllocId>,
    unconfirmed: VecDeque<(AllocId, Arc<AllocStatus>)>,
}

struct Session {
    id: SessionId,
    assignments: u64,
    reports: u64,
    /// Whether the first of the unconfirmed statuses has been sent.
    is_reporting: bool,
    /// When each heartbeat that has no answer yet was sent.
    heartbeats: VecDeque<Instant>,
}

impl Session {
    fn new() -> Self {
        let (id, heartbeats) = (Uuid::new_v4().into(), VecDeque::new());
        Self { id, assignments: 0, reports: 0, is_reporting: false, heartbeats }
    }

    fn is_open(&self) -> bool {
        self.assignments > 0
    }
}

pub async fn run(
    info: NodeInfo,
    heartbeat_interval: Duration,
    mut may_report: watch::Receiver<bool>,
    tally: SharedTally,
) {
    // Ids are random, so the fleet's heartbeats are spread over the interval.
    let offset = heartbeat_interval.mul_f64(info.id.as_u128() as f64 / u128::MAX as f64);
    let mut beats = interval_at(Instant::now() + offset, heartbeat_interval);
    beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut link = rpc::connect(vec![RPC_ADDRESS.into()]);
    let mut node = Node {
        info: Arc::new(info),
        heartbeat_interval,
        sender: link.sender,
        tally,
        cluster: None,
        session: Session::new(),
        known: HashSet::new(),
        unconfirmed: VecDeque::new(),
    };
    loop {
        tokio::select! {
            Some(event) = link.events.recv() => node.handle(event),
            Ok(()) = may_report.changed() => {}
            _ = beats.tick() => node.beat(),
        }
        if *may_report.borrow() {
            node.report();
        }
    }
}

impl Node {
    fn handle(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Connected => {
                self.send(NodeMessage::Register { info: self.info.clone(), cluster: self.cluster });
            }
            LinkEvent::Disconnected => {
                self.tally.lock().in_session -= u64::from(self.session.is_open());
                self.session = Session::new();
            }
            LinkEvent::Message(ToNode { session, message }) if session == self.session.id => {
                self.receive(message);
            }
            LinkEvent::Message(_) | LinkEvent::Call(_) => {}
        }
    }

    fn receive(&mut self, message: ServerMessage) {
        match message {
            ServerMessage::Assignment(it) if it.sequence == self.session.assignments => {
                self.take(it);
            }
            ServerMessage::Assignment(_) => self.fail("lost an assignment"),
            ServerMessage::Alive { .. } => self.count_heartbeat(),
            ServerMessage::Confirmed { .. } => {
                self.session.is_reporting = false;
                self.unconfirmed.pop_front();
                self.tally.lock().running += 1;
            }
            ServerMessage::SessionEnded => self.fail("had its session ended by the server"),
            ServerMessage::Refused { reason, .. } => self.fail(&format!("was refused: {reason}")),
            ServerMessage::Renewed { .. } | ServerMessage::Invitation { .. } => {}
        }
    }

    fn take(&mut self, assignment: Assignment) {
        if assignment.allocs.iter().any(|alloc| alloc.stop.is_some()) {
            return self.fail("was told to stop an allocation");
        }
        let (now, mut tally) = (SystemTime::now().into(), self.tally.lock());
        for alloc in assignment.allocs.iter().filter(|alloc| self.known.insert(alloc.id)) {
            self.unconfirmed.push_back((alloc.id, Arc::new(running_status(alloc, now))));
            tally.placed += 1;
        }
        if !self.session.is_open() {
            let running = assignment.allocs.iter().filter(|it| it.status.phase == Phase::Running);
            tally.found_running += running.count() as u64;
            tally.in_session += 1;
        }
        self.cluster = Some(assignment.cluster);
        self.session.assignments += 1;
    }

    /// One status to a report, which is what costs the server most.
    fn report(&mut self) {
        let is_free = self.session.is_open() && !self.session.is_reporting;
        let Some(status) = self.unconfirmed.front().filter(|_| is_free) else { return };
        self.session.is_reporting = true;
        self.session.reports += 1;
        self.send(NodeMessage::Report(Report {
            number: self.session.reports,
            statuses: [status.clone()].into(),
            strays: None,
            stray_volumes: Default::default(),
            storage: Default::default(),
        }));
    }

    fn beat(&mut self) {
        if self.session.is_open() {
            self.session.heartbeats.push_back(Instant::now());
            self.send(NodeMessage::Heartbeat);
        }
    }

    fn count_heartbeat(&mut self) {
        let Some(sent_at) = self.session.heartbeats.pop_front() else { return };
        let (waited, mut tally) = (sent_at.elapsed(), self.tally.lock());
        tally.heartbeats += 1;
        tally.late_heartbeats += u64::from(waited > self.heartbeat_interval);
        tally.longest_heartbeat = tally.longest_heartbeat.max(waited);
    }

    fn send(&self, message: NodeMessage) {
        self.sender.send(FromNode { node: self.info.id, session: self.session.id, message });
    }

    fn fail(&self, what: &str) {
        self.tally.lock().failure.get_or_insert_with(|| format!("{} {what}", self.info.name));
    }
}
