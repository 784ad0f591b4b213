//! A core with a store in memory, a clock, and nodes that do only what a test makes them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use control::*;
use model::protocol::*;
use model::*;

use crate::fixtures::*;

pub type Store = BTreeMap<String, Vec<u8>>;

pub struct Cluster {
    pub core: Core,
    pub now: Now,
    pub state: State,
    pub store: Store,
    /// Batches that a test has not yet taken, which are already in `store`.
    pub batches: Vec<Batch>,
    /// The nodes that send heartbeats as time passes.
    pub sessions: BTreeMap<NodeId, SessionId>,
    /// The unanswered errands of those nodes.
    pub errands: BTreeMap<ErrandId, (NodeId, Errand)>,
    /// What nodes were last told of each claim and allocation, by this server.
    pub orders: BTreeMap<ClaimId, ClaimOrder>,
    pub assigned: BTreeMap<AllocId, Assigned>,
    messages: Vec<(NodeId, ToNode)>,
    follower: Replica,
    counter: u64,
}

pub fn commit(store: &mut Store, batch: &Batch) {
    let size =
        |(key, value): &(String, Option<Vec<u8>>)| key.len() + value.iter().flatten().count();
    assert!(batch.changes.len() <= MAX_BATCH_KEYS);
    assert!(batch.changes.iter().map(size).sum::<usize>() <= MAX_BATCH_BYTES);
    for (key, value) in &batch.changes {
        match value {
            Some(value) => store.insert(key.clone(), value.clone()),
            None => store.remove(key),
        };
    }
}

impl Cluster {
    pub fn with(nodes: impl IntoIterator<Item = NodeInfo>) -> Self {
        let now = Now { wall: Timestamp(0) + Duration::from_hours(1000), uptime: Uptime(0) };
        let mut cluster = Self {
            core: Core::new(State::default(), Config::default(), 1, now),
            now,
            state: State::default(),
            store: Store::new(),
            batches: Vec::new(),
            sessions: BTreeMap::new(),
            errands: BTreeMap::new(),
            orders: BTreeMap::new(),
            assigned: BTreeMap::new(),
            messages: Vec::new(),
            follower: Replica::default(),
            counter: 0,
        };
        cluster.settle();
        nodes.into_iter().for_each(|node| cluster.join(node));
        cluster
    }

    /// Takes the core's output, as a shell does.
    pub fn flush(&mut self) {
        let Output { batches, messages, state } = self.core.take_output();
        batches.iter().for_each(|batch| commit(&mut self.store, batch));
        self.follow(&batches, &state);
        self.batches.extend(batches);
        messages.iter().for_each(|(node, sent)| self.hear(*node, &sent.message));
        self.messages.extend(messages);
        self.state = state;
    }

    /// Every story also shows that a follower, which sees only the batches, keeps the same state.
    fn follow(&mut self, batches: &[Batch], state: &State) {
        // A store may put several batches into one transaction.
        for together in batches.chunks(1 + state.index().0 as usize % 8) {
            let merged = BTreeMap::from_iter(together.iter().flat_map(|it| it.changes.clone()));
            self.follower = mem::take(&mut self.follower).apply(&Vec::from_iter(merged)).unwrap();
        }
        assert!(batches.is_empty() || self.follower.state() == state, "the follower has strayed");
    }

    fn hear(&mut self, node: NodeId, message: &ServerMessage) {
        let ServerMessage::Assignment(assignment) = message else { return };
        let Assignment { sequence, errands, claims, allocs, .. } = assignment.clone();
        self.errands.retain(|_, (at, _)| *at != node || sequence > 0);
        if self.sessions.contains_key(&node) {
            self.errands.extend(errands.into_iter().map(|errand| (errand.id, (node, errand))));
        }
        self.orders.extend(claims.into_iter().map(|order| (order.id.clone(), order)));
        self.assigned.extend(allocs.into_iter().map(|alloc| (alloc.id, alloc)));
    }

    /// Ticks until nothing is due.
    pub fn settle(&mut self) {
        for _ in 0..1000 {
            self.core.tick(self.now);
            if self.core.next_wake().is_none_or(|wake| wake > self.now.uptime) {
                return self.flush();
            }
        }
        panic!("the core never comes to rest");
    }

    /// A new server takes over from what is in the store. It has not ticked yet.
    pub fn restart(&mut self) {
        self.counter += 1;
        self.follower = Replica::load(control::Loader::of(&self.store)).unwrap();
        let state = self.follower.state().clone();
        assert!(State::load(state.pairs()).unwrap() == state, "a snapshot would lose something");
        self.core = Core::new(state, Config::default(), self.counter, self.now);
        self.sessions.clear();
        self.errands.clear();
        self.orders.clear();
        self.flush();
    }

    /// Restarts the server, and brings back the nodes that had sessions.
    pub fn restart_and_rejoin(&mut self) {
        let nodes = mem::take(&mut self.sessions).into_keys();
        self.restart();
        self.settle();
        for id in nodes {
            if let Some(node) = self.state.node(id) {
                self.join(NodeInfo::clone(&node.info));
            }
        }
    }

    pub fn wait(&mut self, duration: Duration) {
        self.now = Now { wall: self.now.wall + duration, uptime: self.now.uptime + duration };
        for (node, session) in self.sessions.clone() {
            self.core
                .receive(FromNode { node, session, message: NodeMessage::Heartbeat }, self.now);
        }
        self.settle();
    }

    pub fn try_command(&mut self, command: Command) -> Result<Reply, Rejection> {
        let result = self.core.command(command, self.now);
        self.settle();
        result
    }

    pub fn command(&mut self, command: Command) -> Reply {
        self.try_command(command).unwrap()
    }

    /// Asserts that the refusal changed nothing.
    pub fn refusal(&mut self, command: Command) -> Rejection {
        let before = self.state.index();
        let rejection = self.try_command(command).unwrap_err();
        assert_eq!(self.state.index(), before);
        rejection
    }

    /// Registers a job, and returns its evaluation once that has run.
    pub fn run(&mut self, spec: JobSpec) -> Arc<Evaluation> {
        let eval = self.command(register(spec)).eval.unwrap();
        self.state.evaluation(eval).unwrap().clone()
    }

    pub fn send(&mut self, node: NodeId, session: SessionId, message: NodeMessage) {
        self.core.receive(FromNode { node, session, message }, self.now);
        self.settle();
    }

    pub fn join(&mut self, info: NodeInfo) {
        self.counter += 1;
        let session = SessionId::from_u128(self.counter.into());
        self.sessions.insert(info.id, session);
        self.send(info.id, session, NodeMessage::Register { info: Arc::new(info), cluster: None });
    }

    /// The node falls silent for long enough to be marked down.
    pub fn lose(&mut self, node: NodeId) {
        self.sessions.remove(&node);
        self.errands.retain(|_, (at, _)| *at != node);
        self.wait(seconds(20));
    }

    pub fn report_from(
        &mut self,
        node: NodeId,
        statuses: impl IntoIterator<Item = (AllocId, AllocStatus)>,
        strays: Option<BTreeMap<AllocId, Arc<Grant>>>,
    ) {
        self.counter += 1;
        let statuses = statuses.into_iter().map(|(id, status)| (id, Arc::new(status))).collect();
        let report = Report {
            number: self.counter,
            statuses,
            strays,
            stray_volumes: [].into(),
            storage: Default::default(),
        };
        self.send(node, self.sessions[&node], NodeMessage::Report(report));
    }

    /// Strays that are known only by their volumes.
    pub fn report_stray_volumes(&mut self, node: NodeId, stray_volumes: StrayVolumes) {
        self.counter += 1;
        let (statuses, strays, storage) = ([].into(), Some([].into()), Default::default());
        let report = Report { number: self.counter, statuses, strays, stray_volumes, storage };
        self.send(node, self.sessions[&node], NodeMessage::Report(report));
    }

    pub fn report_storage(&mut self, node: NodeId, storage: StorageNews) {
        self.counter += 1;
        let report = Report {
            number: self.counter,
            statuses: [].into(),
            strays: None,
            stray_volumes: [].into(),
            storage,
        };
        self.send(node, self.sessions[&node], NodeMessage::Report(report));
    }

    pub fn report(&mut self, alloc: &Allocation, phase: Phase) {
        let revision = self.alloc(alloc.id).status.revision + 1;
        self.report_from(alloc.node, [(alloc.id, status(revision, phase))], None);
    }

    pub fn take_messages(&mut self, node: NodeId) -> Vec<ServerMessage> {
        let messages = mem::take(&mut self.messages).into_iter();
        messages.filter(|(to, _)| *to == node).map(|(_, sent)| sent.message).collect()
    }

    /// Of the messages not yet taken, the last assignment.
    pub fn take_assignment(&mut self, node: NodeId) -> Assignment {
        let assignment = |message| match message {
            ServerMessage::Assignment(assignment) => Some(assignment),
            _ => None,
        };
        self.take_messages(node).into_iter().rev().find_map(assignment).unwrap()
    }

    pub fn alloc(&self, id: AllocId) -> &Allocation {
        self.state.allocation(id).unwrap()
    }

    pub fn stop_reason(&self, alloc: &Allocation) -> Option<StopReason> {
        self.alloc(alloc.id).stop.map(|stop| stop.reason)
    }

    pub fn wanted(&self, job: &str) -> Vec<Arc<Allocation>> {
        self.state.job_allocations(&key(job)).filter(|alloc| alloc.is_wanted()).cloned().collect()
    }

    /// The job's one wanted allocation.
    #[track_caller]
    pub fn only(&self, job: &str) -> Arc<Allocation> {
        let mut wanted = self.wanted(job);
        assert_eq!(wanted.len(), 1);
        wanted.remove(0)
    }

    /// The numbers of the nodes that the job's wanted allocations are on, in order.
    pub fn homes(&self, job: &str) -> Vec<u128> {
        let mut homes: Vec<_> = self.wanted(job).iter().map(|alloc| alloc.node.as_u128()).collect();
        homes.sort_unstable();
        homes
    }

    pub fn job(&self, job: &str) -> JobView<'_> {
        self.state.job(&key(job)).unwrap()
    }

    pub fn summary(&self, job: &str) -> GroupSummary {
        self.job(job).summary()["main"]
    }
}

pub fn status(revision: u64, phase: Phase) -> AllocStatus {
    AllocStatus { revision, phase, ..AllocStatus::default() }
}

pub fn register(registration: impl Into<Registration>) -> Command {
    Command::RegisterJob(Box::new(registration.into()))
}

pub fn stop(job: &str, purge: bool) -> Command {
    Command::StopJob { job: key(job), purge, skip_shutdown_delay: false, eval_priority: None }
}

pub fn evaluate(job: &str, force_reschedule: bool) -> Command {
    Command::EvaluateJob { job: key(job), force_reschedule }
}

pub fn stop_alloc(alloc: &Allocation) -> Command {
    Command::StopAllocation { alloc: alloc.id, skip_shutdown_delay: false }
}
