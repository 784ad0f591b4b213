//! One set of stories, told to the simulator's model host and to the real kernel, so that the model
//! stays true.

mod fixtures;
mod volumes;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use model::controller::Code;
use model::{
    AllocId, AttemptId, ClaimId, Driver, Grant, Index, Job, JobKind, MemoryMax, PluginRole,
    RawExec, Role, Slot, TaskGrant, Timestamp, VolumeHandle,
};
use reconcile::{Action, KeeperSeen, Outcome, Step, StepResult, VolumeAction, Work};
use rustix::process::{Pid, Signal, kill_process};
use sim::host::{Behaviour, Offspring};
use sim::workload;
use testplugin::{Fault, Method};

use crate::harness::{BINARY, volume};

/// In the arguments of the daemon that the task `parent` leaves.
const DAEMON: &str = "86399";
const SOCKET: &str = "/run/strict/csi.sock";

#[derive(Clone, Copy)]
enum Mishap {
    AgentRestarts,
    KeeperIsKilled,
    RunDirectoryIsWiped,
    TaskDirectoryIsRemoved,
    TargetIsUnmounted,
    /// The next call, which must be of this method.
    CallFails {
        method: Method,
        has_effect: bool,
    },
}

trait Host {
    fn perform(&mut self, step: &Step) -> StepResult;
    fn suffer(&mut self, mishap: Mishap, attempt: &AttemptId);
}

struct Model {
    host: sim::host::Host,
    time: Duration,
    /// Set if the next call fails: whether it has its effect first.
    failure: Option<bool>,
}

impl Model {
    fn new() -> Self {
        let host = sim::host::Host::new(true, |_, task, _| behaviour(task), 1);
        Self { host, time: Duration::ZERO, failure: None }
    }

    /// As the simulator's world plays a call.
    fn call(&mut self, handle: &VolumeHandle, action: &VolumeAction) -> Result<(), String> {
        let (mounts, failure) = (&mut self.host.mounts, self.failure.take());
        mounts.before_call(handle, action)?;
        if failure != Some(false) {
            mounts.serve(handle, action).map_err(|fault| fault.message)?;
        }
        failure.map_or_else(|| mounts.after_call(handle, action), |_| Err("injected".to_owned()))
    }
}

fn behaviour(task: &str) -> Behaviour {
    let sleeper = Behaviour { obeys_within: Some(Duration::ZERO), ..Behaviour::default() };
    match task {
        "quitter" => Behaviour { exits: Some((Duration::ZERO, 3)), ..sleeper },
        "parent" => Behaviour { offspring: Offspring::Daemon, ..sleeper },
        "missing" => Behaviour { cannot_start: true, ..sleeper },
        _ => sleeper,
    }
}

fn program(task: &str) -> RawExec {
    let script = match task {
        "quitter" => "exit 3".to_owned(),
        "parent" => format!("sleep {DAEMON} & exec sleep 86400"),
        "missing" => return RawExec { command: "/no/such/program".into(), ..RawExec::default() },
        _ => "exec sleep 86400".to_owned(),
    };
    RawExec { command: "/bin/sh".into(), args: vec!["-c".into(), script], ..RawExec::default() }
}

impl Host for Model {
    fn perform(&mut self, step: &Step) -> StepResult {
        self.time += Duration::from_millis(50);
        self.host.advance(self.time, Timestamp::default());
        match step {
            Step::Volume(handle, action) if action.plugin().is_some() => {
                self.call(handle, action).map_or_else(StepResult::Failed, |()| StepResult::Done)
            }
            _ => self.host.perform(step),
        }
    }

    fn suffer(&mut self, mishap: Mishap, attempt: &AttemptId) {
        match mishap {
            Mishap::AgentRestarts => self.host.lose_agent(),
            Mishap::KeeperIsKilled => self.host.kill_keeper(attempt),
            Mishap::RunDirectoryIsWiped => self.host.wipe_run_directory(),
            Mishap::TaskDirectoryIsRemoved => self.host.remove_task_directories(attempt.alloc),
            Mishap::TargetIsUnmounted => {
                let target = self.host.mounts.targets.get_mut(&volumes::claim(attempt));
                target.unwrap().has_vanished = true;
            }
            Mishap::CallFails { has_effect, .. } => self.failure = Some(has_effect),
        }
    }
}

struct Kernel {
    host: node::BareHost,
    data_dir: PathBuf,
    plugin: testplugin::Plugin,
    _instance: testplugin::Running,
}

impl Kernel {
    fn new() -> Self {
        let data_dir = testkit::scratch().join("data");
        std::fs::create_dir_all(&data_dir).unwrap();
        let plugin = testplugin::Plugin::csi(volumes::PLUGIN).without(model::Feature::Attach);
        plugin.add_volume(volumes::NAME);
        let _instance = plugin.start(PluginRole::Monolith, "node", SOCKET.as_ref());
        Self { host: Self::start_agent(&data_dir), data_dir, plugin, _instance }
    }

    fn start_agent(data_dir: &Path) -> node::BareHost {
        let mut config = node::Config::new(data_dir.to_owned());
        let socket = node::PluginSocket { path: SOCKET.into(), role: PluginRole::Monolith };
        config.csi_plugins.insert(volumes::PLUGIN.into(), socket);
        config.raw_exec.enabled = true;
        config.spawner_program = BINARY.into();
        node::BareHost::open(config).unwrap()
    }
}

impl Host for Kernel {
    fn perform(&mut self, step: &Step) -> StepResult {
        let result = self.host.perform(step);
        self.plugin.assert_no_violations();
        result
    }

    fn suffer(&mut self, mishap: Mishap, attempt: &AttemptId) {
        match mishap {
            Mishap::AgentRestarts => self.host = Self::start_agent(&self.data_dir),
            Mishap::KeeperIsKilled => {
                testkit::wait_until("the daemon", || !testkit::pids_with(DAEMON).is_empty());
                let mut pids = testkit::processes().into_iter().map(|process| process.pid);
                let keeper = pids
                    .find(|pid| keeper::attempt_kept_by(*pid).unwrap().as_ref() == Some(attempt));
                let keeper = Pid::from_raw(keeper.unwrap().cast_signed()).unwrap();
                kill_process(keeper, Signal::KILL).unwrap();
            }
            Mishap::RunDirectoryIsWiped => std::fs::remove_dir_all("/run/tentpeg").unwrap(),
            Mishap::TaskDirectoryIsRemoved => {
                std::fs::remove_dir_all(self.data_dir.join("alloc")).unwrap();
            }
            Mishap::TargetIsUnmounted => {
                linux::mount::unmount(&volume::target_of(&attempt.alloc.to_string())).unwrap();
            }
            Mishap::CallFails { method, has_effect } => {
                let fail = if has_effect { Fault::fail_after } else { Fault::fail };
                self.plugin.inject(fail(method, Code::Internal).once());
            }
        }
    }
}

/// One attempt at one task, on one host.
struct Story<'a> {
    host: &'a mut dyn Host,
    attempt: AttemptId,
    work: Arc<Work>,
}

impl Story<'_> {
    fn tries(&mut self, action: Action) -> StepResult {
        self.host.perform(&Step::Attempt(self.attempt.clone(), action))
    }

    #[track_caller]
    fn does(&mut self, action: Action) {
        assert_eq!(self.tries(action), StepResult::Done);
    }

    #[track_caller]
    fn cannot(&mut self, action: Action) {
        assert!(matches!(self.tries(action), StepResult::Failed(_)));
    }

    fn suffers(&mut self, mishap: Mishap) {
        self.host.suffer(mishap, &self.attempt);
    }

    fn prepares(&mut self) {
        self.does(Action::MakeDirectory(self.work.clone()));
        self.does(Action::MakeCgroup(self.work.clone()));
    }

    fn launches(&mut self) {
        self.prepares();
        self.does(Action::Launch(self.work.clone()));
    }

    fn comes_to(&mut self, expected: &str) {
        testkit::wait_for_ok(expected, || {
            let StepResult::Seen(seen) = self.tries(Action::Observe) else {
                return Err("a failed look".to_owned());
            };
            let keeper = match seen.keeper {
                KeeperSeen::Running(_) if seen.directory_lost => "Homeless".to_owned(),
                KeeperSeen::Running(_) if seen.note.is_none() => "Unrecorded".to_owned(),
                KeeperSeen::Running(_) => "Running".to_owned(),
                KeeperSeen::Ended(ending) if ending.interrupted => "Interrupted".to_owned(),
                KeeperSeen::Ended(ending) => match ending.outcome {
                    Outcome::Exited(exit) => format!("Exited {}", exit.code),
                    Outcome::StartFailed(_) => "StartFailed".to_owned(),
                    Outcome::LaunchFailed(_) => "LaunchFailed".to_owned(),
                },
                other => format!("{other:?}"),
            };
            let summary = format!("{keeper}, {:?}", seen.cgroup);
            if summary == expected { Ok(()) } else { Err(summary) }
        });
    }

    fn is_in_inventory(&mut self) -> bool {
        let StepResult::Found(found) = self.host.perform(&Step::Inventory) else { panic!() };
        found.attempts.contains(&self.attempt)
    }
}

fn work(name: &str) -> Arc<Work> {
    let mut task = workload::task(name, Role::Main);
    task.driver = Driver::RawExec(program(name));
    let mut spec = workload::job("contract", JobKind::Service, 1, vec![task]);
    let slot = Slot { job: spec.key.clone(), group: spec.groups[0].name.clone(), index: 0 };
    let memory_max = MemoryMax::AsReserved;
    let limits = TaskGrant { cpu_mhz: 100, cores: [].into(), memory_mb: 64, memory_max };
    let mut grant = Grant { tasks: [(name.into(), limits)].into(), ..Grant::default() };
    if name == volumes::MOUNTER {
        volumes::give_volume(&mut spec, &mut grant);
    }
    if name == fixtures::CONTAINED {
        fixtures::give_container(&mut spec);
    }
    let (index, submitted_at) = (Index(1), Timestamp::default());
    let job = Job { spec, version: 0, stopped: false, index, create_index: index, submitted_at };
    Arc::new(Work { slot, job: Arc::new(job), grant: Arc::new(grant) })
}

fn on_both(task: &str, tell: impl Fn(&mut Story)) {
    testkit::isolated(|| {
        let registry = (task == fixtures::CONTAINED).then(fixtures::start_registry);
        if matches!(registry, Some(None)) {
            return;
        }
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _within = runtime.enter();
        let attempt = AttemptId { alloc: AllocId::from_u128(1), task: task.into(), number: 1 };
        let hosts: [(_, &mut dyn Host); 2] =
            [("model", &mut Model::new()), ("kernel", &mut Kernel::new())];
        for (name, host) in hosts {
            println!("On the {name}:");
            tell(&mut Story { host, attempt: attempt.clone(), work: work(task) });
        }
    });
}

#[test]
fn an_exit_is_kept_until_it_is_forgotten() {
    on_both("quitter", |story| {
        story.comes_to("NoTrace, Absent");
        story.launches();
        story.comes_to("Exited 3, Empty");
        story.cannot(Action::Launch(story.work.clone()));
        story.does(Action::RemoveCgroup);
        story.suffers(Mishap::RunDirectoryIsWiped);
        story.suffers(Mishap::AgentRestarts);
        story.comes_to("Exited 3, Absent");
        assert!(story.is_in_inventory());
        story.does(Action::Forget);
        assert!(!story.is_in_inventory());
    });
}

#[test]
fn a_program_that_is_missing_fails_to_start() {
    on_both("missing", |story| {
        story.launches();
        story.comes_to("StartFailed, Empty");
    });
}

#[test]
fn a_settled_attempt_can_never_start() {
    on_both("sleeper", |story| {
        story.prepares();
        story.comes_to("NoTrace, Empty");
        story.does(Action::Settle);
        story.does(Action::Forget);
        story.cannot(Action::Launch(story.work.clone()));
        story.comes_to("NeverRan, Empty");
    });
}

#[test]
fn a_running_task_is_not_settled_or_removed_and_is_stopped_with_its_daemon() {
    on_both("parent", |story| {
        story.launches();
        story.comes_to("Running, Populated");
        story.does(Action::Settle);
        story.cannot(Action::RemoveCgroup);
        let removal = story.host.perform(&Step::RemoveDirectory(story.attempt.alloc));
        assert!(matches!(removal, StepResult::Failed(_)));
        story.comes_to("Running, Populated");
        story.does(Action::AskToStop(None));
        story.comes_to("Interrupted, Empty");
    });
}

#[test]
fn a_dead_keepers_daemon_is_frozen_killed_and_thawed() {
    on_both("parent", |story| {
        story.launches();
        story.comes_to("Running, Populated");
        story.suffers(Mishap::KeeperIsKilled);
        story.comes_to("Died, Populated");
        story.does(Action::Freeze);
        story.comes_to("Died, Frozen");
        story.does(Action::KillEach);
        story.does(Action::Thaw);
        story.comes_to("Died, Empty");
        story.does(Action::RemoveCgroup);
        story.comes_to("Died, Absent");
    });
}

#[test]
fn a_keeper_with_no_run_directory_is_still_found_and_stopped() {
    on_both("sleeper", |story| {
        story.launches();
        story.comes_to("Running, Populated");
        story.suffers(Mishap::RunDirectoryIsWiped);
        story.suffers(Mishap::AgentRestarts);
        assert!(story.is_in_inventory());
        story.comes_to("Unrecorded, Populated");
        story.suffers(Mishap::TaskDirectoryIsRemoved);
        story.comes_to("Homeless, Populated");
        story.does(Action::AskToStop(None));
        story.comes_to("Interrupted, Empty");
    });
}
