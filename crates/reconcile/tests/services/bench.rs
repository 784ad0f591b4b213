//! One allocation, on a host and under a server that do at once whatever they are asked.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use model::protocol::*;
use model::*;
use reconcile::*;
use serde_json::{Value, json};

pub const ALLOC: AllocId = AllocId::MAX;
/// Time moves in steps of this.
const TICK: Duration = Duration::from_millis(250);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn stored<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// A group whose one task, `t`, may restart once, after a second.
pub fn group() -> Group {
    let placement = json!({"constraints": [], "affinities": [], "spreads": []});
    let restart =
        json!({"attempts": 1, "interval": seconds(600), "delay": seconds(1), "mode": "fail"});
    let task = json!({
        "name": "t", "driver": {"raw_exec": {"command": "c", "args": [], "denied_envvars": []}},
        "env": {}, "meta": {}, "placement": placement, "restart": restart, "role": "main",
        "resources": {"cpu": {"mhz": 1}, "memory_mb": 10, "memory_max": "as_reserved"},
        "logs": {"max_files": 1, "max_file_mb": 1, "disabled": true}, "leader": false,
        "kill_timeout": seconds(5), "shutdown_delay": seconds(0),
    });
    stored(json!({
        "name": "g", "count": 1, "meta": {}, "placement": placement, "disk_mb": 10, "ports": [],
        "restart": restart, "shutdown_delay": seconds(0), "tasks": [task],
    }))
}

pub fn job(group: &Group, index: Index) -> Arc<Job> {
    let spec = json!({
        "key": {"namespace": "default", "id": "j"}, "name": "j", "kind": "service", "region": "global",
        "priority": 50, "datacenters": [], "node_pool": "default", "meta": {},
        "placement": group.placement, "groups": [group],
    });
    stored(json!({
        "spec": spec, "version": 0, "stopped": false, "index": index, "create_index": 1, "submitted_at": 0,
    }))
}

pub fn slot() -> Slot {
    stored(json!({"job": {"namespace": "default", "id": "j"}, "group": "g", "index": 0}))
}

pub fn grant() -> Arc<Grant> {
    let port =
        Port { label: "http".into(), address: [10, 0, 0, 1].into(), number: 20_000, to: Some(80) };
    Arc::new(Grant { ports: vec![port], ..Grant::default() })
}

fn settings(run: u128) -> Settings {
    let capacity = json!({
        "cpu_mhz": 1, "cores": [], "core_mhz": 1, "memory_mb": 1, "disk_mb": 1, "address": "127.0.0.1",
        "interface": "lo", "dynamic_ports": {"start": 1, "end": 1},
    });
    let info = json!({
        "id": NodeId::MAX, "name": "n", "datacenter": "dc1", "class": "", "pool": "default",
        "http_address": "", "attributes": {}, "meta": {}, "drivers": {}, "capacity": capacity,
        "reserved": Reserved::default(),
    });
    Settings {
        info: stored(info),
        boot: BootId::MAX,
        first_session: SessionId::from_u128(run << 32),
        traced_cluster: None,
        has_cgroup_kill: true,
        max_kill_timeout: seconds(30),
        gc_max_allocs: 1,
        restart_offline_after: None,
    }
}

/// Knows the one reference `${X}`.
pub struct Plain;

impl Resolver for Plain {
    fn interpolate(&self, text: &str) -> Result<String, String> {
        Ok(text.replace("${X}", "x"))
    }

    fn addresses(&self, _: &Fixture) -> Result<Vec<IpAddr>, String> {
        Ok(vec!["fd00::2".parse().unwrap(), [172, 16, 0, 2].into()])
    }

    fn node_address(&self) -> IpAddr {
        Ipv4Addr::LOCALHOST.into()
    }
}

pub struct Bench {
    pub core: Reconciler,
    pub now: Now,
    /// What every run of a check finds. With `None`, it hangs.
    pub finding: Option<Health>,
    pub is_server_deaf: bool,
    /// What the host gives for every service, in place of its offer.
    pub refusal: Option<OfferError>,
    /// Each status that the server has taken in, and when.
    pub heard: Vec<(Uptime, Arc<AllocStatus>)>,
    /// When a task was sent its kill signal.
    pub kills: Vec<Uptime>,
    pub runs: usize,
    job: Arc<Job>,
    probation: Option<Probation>,
    ledger: Ledger,
    host: BTreeMap<AttemptId, Seen>,
    session: (SessionId, u64),
    agents: u128,
    events: VecDeque<Event>,
}

impl Bench {
    pub fn start(group: &Group, finding: Option<Health>, health: Option<HealthPolicy>) -> Self {
        let now = Now { wall: Timestamp(0), uptime: Uptime(0) };
        let mut bench = Self {
            core: Reconciler::new(settings(0), Ledger::default(), now),
            now,
            finding,
            is_server_deaf: false,
            refusal: None,
            heard: Vec::new(),
            kills: Vec::new(),
            runs: 0,
            job: job(group, Index(1)),
            probation: health.map(|health| Probation { id: Index(1), health }),
            ledger: Ledger::default(),
            host: BTreeMap::new(),
            session: (SessionId::MIN, 0),
            agents: 0,
            events: [Event::Connected].into(),
        };
        bench.settle();
        bench
    }

    pub fn restart_agent(&mut self, away: Duration, keeps_ledger: bool) {
        self.now = Now { wall: self.now.wall + away, uptime: self.now.uptime + away };
        if !keeps_ledger {
            self.ledger = Ledger::default();
        }
        self.agents += 1;
        self.core = Reconciler::new(settings(self.agents), self.ledger.clone(), self.now);
        self.events = [Event::Connected].into();
        self.settle();
    }

    pub fn update_in_place(&mut self, group: &Group) {
        self.job = job(group, self.job.index.next());
        self.probation = self.probation.map(|it| Probation { id: self.job.index, ..it });
        self.assign();
        self.settle();
    }

    pub fn crash(&mut self, task: &str) {
        let id = self.host.keys().rfind(|it| it.task.as_str() == task).unwrap().clone();
        self.end(&id, false);
        self.settle();
    }

    pub fn wait(&mut self, duration: Duration) {
        for _ in 0..duration.as_millis() / TICK.as_millis() {
            self.now = Now { wall: self.now.wall + TICK, uptime: self.now.uptime + TICK };
            self.settle();
        }
    }

    pub fn status(&self) -> Arc<AllocStatus> {
        self.heard.last().map(|(_, status)| status.clone()).unwrap_or_default()
    }

    /// Of the first service, as the server has it.
    pub fn health(&self) -> Option<Health> {
        self.status().services.first().map(|service| service.health)
    }

    pub fn settle(&mut self) {
        loop {
            if let Some(event) = self.events.pop_front() {
                self.core.handle(event, self.now);
            }
            let output = self.core.plan(self.now);
            if let Some(write) = output.write {
                write.into_iter().for_each(|change| self.ledger.apply(change));
                self.events.push_back(Event::Written(Ok(())));
            }
            output.steps.into_iter().for_each(|step| self.perform(step));
            output.inspections.into_iter().for_each(|inspection| self.inspect(inspection));
            output.messages.into_iter().for_each(|message| self.receive(message));
            if self.events.is_empty() {
                return;
            }
        }
    }

    fn inspect(&mut self, inspection: Inspection) {
        self.events.extend(match inspection {
            Inspection::Describe(id, work) => {
                let offers = offers(id, &work, |_| self.refusal.clone().map_or(Ok(Plain), Err));
                Some(Event::Described(id, offers))
            }
            Inspection::Check { run, .. } => {
                self.runs += 1;
                let reading =
                    Reading { health: self.finding, output: String::new(), status_code: None };
                self.finding.map(|_| Event::Checked(run, reading))
            }
        });
    }

    fn perform(&mut self, step: Step) {
        let result = match &step {
            Step::Inventory => StepResult::Found(Found {
                attempts: self.host.keys().cloned().collect(),
                ..Found::default()
            }),
            Step::Attempt(id, action) => self.act(id, action),
            _ => StepResult::Done,
        };
        self.events.push_back(Event::Finished(step, result));
    }

    fn act(&mut self, id: &AttemptId, action: &Action) -> StepResult {
        let seen = self.host.entry(id.clone()).or_insert(Seen::NOTHING);
        match action {
            Action::Observe => return StepResult::Seen(seen.clone()),
            Action::Launch(_) => {
                let running = Running { started_at: self.now.wall, stopping: false };
                (seen.keeper, seen.cgroup) = (KeeperSeen::Running(running), CgroupSeen::Populated);
            }
            Action::AskToStop(_) => {
                self.kills.push(self.now.uptime);
                self.end(id, true);
            }
            Action::Forget => drop(self.host.remove(id)),
            _ => {}
        }
        StepResult::Done
    }

    fn end(&mut self, id: &AttemptId, interrupted: bool) {
        let (seen, at) = (self.host.get_mut(id).unwrap(), self.now.wall);
        let outcome = Outcome::Exited(Exit { code: 1, signal: None, oom_killed: false });
        let ending =
            Ending { outcome, started_at: at, finished_at: at, interrupted, lease_ran_out: false };
        (seen.keeper, seen.cgroup) = (KeeperSeen::Ended(ending), CgroupSeen::Absent);
        self.events.push_back(Event::Changed(ALLOC));
    }

    fn receive(&mut self, FromNode { session, message, .. }: FromNode) {
        match message {
            _ if self.is_server_deaf => {}
            NodeMessage::Register { .. } => {
                self.session = (session, 0);
                self.assign();
            }
            NodeMessage::Report(mut report) => {
                let news = report
                    .statuses
                    .remove(&ALLOC)
                    .filter(|it| it.revision > self.status().revision);
                self.heard.extend(news.map(|status| (self.now.uptime, status)));
                self.say(ServerMessage::Confirmed { report: report.number });
            }
            _ => self
                .say(ServerMessage::Alive { assignments: self.session.1, epoch: Epoch::default() }),
        }
    }

    fn assign(&mut self) {
        let assigned = json!({
            "id": ALLOC, "slot": slot(), "create_index": 1, "job_index": self.job.index, "grant": grant(),
            "status": self.status(), "probation": self.probation,
        });
        let assignment = stored(json!({
            "cluster": ClusterId::MAX, "epoch": Epoch::default(), "index": self.job.index,
            "sequence": self.session.1, "heartbeat_interval": seconds(1), "jobs": [self.job],
            "allocs": [assigned], "forgotten": [],
        }));
        self.session.1 += 1;
        self.say(ServerMessage::Assignment(assignment));
    }

    fn say(&mut self, message: ServerMessage) {
        self.events.push_back(Event::Message(ToNode { session: self.session.0, message }));
    }
}
