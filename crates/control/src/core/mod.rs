//! The state machine's entry points.
//!
//! Nothing that is held only in memory needs recovering. A new core looks at every seat of every
//! job and at every volume, and so finishes whatever its predecessor left half done.

mod acl;
mod agenda;
mod assignment;
mod catalog;
mod collect;
mod deployments;
mod jobs;
mod maintenance;
mod nodes;
mod pass;
mod rejoin;
mod reports;
mod restore;
mod sessions;
mod silence;
mod storage;
mod tenancy;
mod timers;
mod turns;
mod variables;

use fastrand::Rng;
use model::protocol::{FromNode, NodeMessage, ToNode};
use model::{ClusterId, NodeId, Now, SessionId, Uptime, VariableKey};
use scheduler::Scheduler;

use self::agenda::Agenda;
use self::collect::Collector;
use self::jobs::Alarms;
use self::sessions::Sessions;
use self::silence::Silences;
use self::storage::Docket;
use self::timers::Timers;
use crate::journal::{Journal, Step};
use crate::{Batch, Command, Config, Rejection, Reply, State};

/// The seats or records that one tick looks at: a few milliseconds' work.
const TICK_BUDGET: usize = 256;

pub struct Core {
    config: Config,
    journal: Journal,
    rng: Rng,
    /// As last told.
    now: Now,
    sessions: Sessions,
    silences: Silences,
    agenda: Agenda,
    scheduler: Scheduler,
    alarms: Alarms,
    docket: Docket,
    drains: maintenance::Drains,
    collector: Collector,
    /// When each variable's lock is to be removed.
    locks: Timers<VariableKey, Uptime>,
    /// No node is down and no deployment late before this, as nodes must first find a new leader.
    deadlines_from: Now,
    /// At seats, nodes and records, by passes and by collection.
    looks: u64,
}

/// Commit `batches`, in order. Only then publish `state`, send `messages` and answer commands.
#[derive(Debug)]
pub struct Output {
    pub batches: Vec<Batch>,
    pub messages: Vec<(NodeId, ToNode)>,
    pub state: State,
}

impl Core {
    /// Takes the lead. `seed` must be fresh each time, as ids come from it.
    pub fn new(state: State, config: Config, seed: u64, now: Now) -> Self {
        let mut core = Self::idle(state, config, seed, now);
        let cluster = core.state().cluster().unwrap_or_else(|| ClusterId::from_u128(core.new_id()));
        core.step(0).take_lead(cluster);
        core.make_built_ins();
        core.resume_nodes();
        core.resume_storage();
        core.resume_locks();
        let state = core.state().clone();
        state.job_keys(..).for_each(|job| core.agenda.resume(&state, job));
        core.set_alarms();
        core.resume_maintenance();
        core.journal.seal();
        core
    }

    /// A core that has nothing on its agenda, and does not lead.
    pub(crate) fn idle(state: State, config: Config, seed: u64, now: Now) -> Self {
        // With the index mixed in, a seed that is used twice still repeats no id.
        let rng = Rng::with_seed(seed ^ Rng::with_seed(state.index().0).u64(..));
        let grace = config.takeover_grace(state.allocation_count());
        Self {
            collector: Collector::new(now.uptime + config.gc.interval),
            deadlines_from: Now { wall: now.wall + grace, uptime: now.uptime + grace },
            config,
            journal: Journal::new(state),
            rng,
            now,
            sessions: Sessions::default(),
            silences: Silences::default(),
            agenda: Agenda::default(),
            scheduler: Scheduler::default(),
            looks: 0,
            alarms: Alarms::default(),
            docket: Docket::default(),
            drains: Default::default(),
            locks: Timers::default(),
        }
    }

    pub fn command(&mut self, command: Command, now: Now) -> Result<Reply, Rejection> {
        self.now = now;
        let plain = |()| Reply::default();
        let reply = match command {
            Command::RegisterJob(registration) => self.register_job(*registration),
            Command::StopJob { job, purge, skip_shutdown_delay, eval_priority } => {
                self.stop_job(&job, purge, skip_shutdown_delay, eval_priority)
            }
            Command::EvaluateJob { job, force_reschedule } => {
                self.evaluate_job(&job, force_reschedule)
            }
            Command::OnJob(job, command) => self.job_command(&job, *command),
            Command::StopAllocation { alloc, skip_shutdown_delay } => {
                self.stop_allocation(alloc, skip_shutdown_delay)
            }
            Command::Deployment { id, order } => self.order_deployment(id, order),
            Command::DelistService { namespace, name, id } => {
                self.delist(&namespace, &name, id).map(plain)
            }
            Command::PutNamespace { name, description, meta } => {
                self.put_namespace(name, description, meta).map(plain)
            }
            Command::DeleteNamespace { name } => self.delete_namespace(name).map(plain),
            Command::PutNodePool { name, description, meta } => {
                self.put_node_pool(name, description, meta).map(plain)
            }
            Command::DeleteNodePool { name } => self.delete_node_pool(name).map(plain),
            Command::PurgeNode { node } => self.purge_node(node).map(plain),
            Command::RejoinNode { node, fate, only } => {
                self.rejoin_node(node, fate, only).map(plain)
            }
            Command::CollectGarbage => {
                self.collect_now();
                Ok(Reply::default())
            }
            Command::Acl(command) => self.acl_command(*command).map(plain),
            Command::Maintenance(command) => self.maintain(*command),
            Command::Variable(command) => self.variable_command(*command),
            Command::CreateVolume(spec) => self.define_volume(*spec, None),
            Command::RegisterVolume { spec, backing } => self.define_volume(*spec, Some(backing)),
            Command::DeregisterVolume { volume, force } => self.deregister_volume(&volume, force),
            Command::DeleteVolume { volume, secrets } => self.delete_volume(&volume, secrets),
            Command::DetachVolume { volume, node } => self.detach_volume(&volume, node),
            Command::CreateSnapshot { volume, name, parameters, secrets } => {
                self.create_snapshot(&volume, name, parameters, secrets)
            }
            Command::DeleteSnapshot { plugin, snapshot, secrets } => {
                self.delete_snapshot(plugin, snapshot, secrets)
            }
            Command::FenceNode { node } => self.fence_node(node).map(plain),
            Command::ApplyProfiles(profiles) => self.apply_profiles(profiles).map(plain),
            Command::Reserve { reservation, bytes } => self.reserve(&reservation, bytes),
            Command::Unreserve { reservation, bytes } => self.unreserve(&reservation, bytes),
            Command::ImportVolume(import) => self.import_volume(*import),
        }?;
        self.journal.seal();
        Ok(Reply { index: self.state().index(), ..reply })
    }

    pub fn receive(&mut self, FromNode { node, session, message }: FromNode, now: Now) {
        self.now = now;
        match message {
            NodeMessage::Register { info, cluster } => self.register(node, session, info, cluster),
            NodeMessage::Petition { info, cluster, work } => {
                self.petition(node, session, info, (cluster, work));
            }
            NodeMessage::Heartbeat => self.heartbeat(node, session),
            NodeMessage::Renew { sent_at } => self.renew(node, session, sent_at),
            NodeMessage::Report(report) => self.report(node, session, report),
        }
        self.journal.seal();
    }

    /// The connection that carried this session has closed. The node keeps its grace period.
    pub fn disconnected(&mut self, node: NodeId, session: SessionId) {
        if self.sessions.is_current(node, session) {
            self.sessions.end(node);
        }
    }

    /// Does a bounded amount of the work that is due.
    pub fn tick(&mut self, now: Now) {
        self.now = now;
        self.expire_nodes(TICK_BUDGET);
        self.tend_silences(TICK_BUDGET);
        self.launch_due();
        self.schedule(TICK_BUDGET);
        self.tend_turns(TICK_BUDGET);
        self.tend_storage(TICK_BUDGET);
        self.tend_providers(TICK_BUDGET);
        self.tend_drains();
        self.expire_locks(TICK_BUDGET);
        self.collect_due(TICK_BUDGET);
        self.journal.seal();
    }

    /// When to tick next. It is not in the future while work remains.
    pub fn next_wake(&self) -> Option<Uptime> {
        let Now { wall, uptime } = self.now;
        let work = (self.agenda.has_work() || self.docket.has_work()).then_some(uptime);
        let follow_up = self.agenda.next_follow_up().map(|due| uptime + due.since(wall));
        let deadlines = [
            work,
            follow_up,
            self.alarms.timers.next().map(|due| uptime + due.since(wall)),
            self.drains.has_work(self.state()).then_some(uptime),
            self.drains.next_deadline().map(|due| uptime + due.since(wall)),
            self.has_turn_to_give().then_some(uptime),
            self.docket.next_timer(),
            self.sessions.deadlines.next(),
            self.silences.next_timer(),
            self.locks.next(),
            Some(self.collector.due()),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn take_output(&mut self) -> Output {
        let batches = self.journal.take_batches();
        let state = self.state().clone();
        let messages = self.sessions.take_messages(&state, &self.config);
        Output { batches, messages, state }
    }

    /// How often it has looked at a seat, a node or a record, in its loops that could grow with the
    /// cluster. Unlike time, this is the same on every machine.
    pub fn effort(&self) -> u64 {
        self.looks + self.scheduler.recounted() + self.sessions.plugin_checks
    }

    pub(crate) fn state(&self) -> &State {
        self.journal.state()
    }

    fn step(&mut self, keys: usize) -> Step<'_> {
        self.journal.step(keys, self.now.wall)
    }

    fn new_id(&mut self) -> u128 {
        self.rng.u128(..)
    }
}
