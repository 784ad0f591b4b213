//! One server and one node, on which case after case is played. Each case must leave the host as
//! it found it, which is what makes it sound to share them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use node::crash::{STRUCK, VARIABLE};
use rustix::process::Signal;
use serde_json::Value;
use testkit::{Isolation, Mount, wait_for_ok};

use super::backend::{Backend, Kind};
use super::container::{self, Source, Traces};
use super::witness::{Run, Witness};
use crate::harness::*;

pub struct Stage {
    pub server: Agent,
    pub node: Agent,
    pub backend: Backend,
    /// Of its image, if the story has a container.
    pub source: Option<Source>,
    /// Whether the node's agent has been ordered to die, and has yet to.
    doomed: bool,
    /// What the latest agent that had such an order logged.
    pub doomed_log: String,
    baseline: Holdings,
}

/// What the host holds, besides processes, and what the server and the backend know of volumes.
#[derive(Debug, Default, PartialEq)]
struct Holdings {
    cgroups: Vec<PathBuf>,
    mounts: Vec<Mount>,
    /// Marks among them.
    files: Vec<PathBuf>,
    loop_files: Vec<PathBuf>,
    backend: Vec<PathBuf>,
    volumes: Value,
    of_containers: Option<Traces>,
}

impl Stage {
    pub fn new() -> Self {
        Self::on(Backend::start(Kind::Local), None)
    }

    /// For a story that makes volumes. If it cannot, the test is reported as skipped.
    pub fn with(kind: Kind) -> Option<Self> {
        if kind == Kind::Local {
            testkit::program("mkfs.xfs")?;
        }
        Some(Self::on(Backend::start(kind), None))
    }

    /// The first container leaves the bridge and its shared rules, so one is run before the baseline.
    pub fn for_containers() -> Option<Self> {
        let mut stage = Self::on(Backend::start(Kind::Local), Some(Source::start()?));
        let witness = Witness::new();
        container::live(&mut stage, &witness, 0);
        stage.baseline.of_containers = Some(Traces::of_rules_alone());
        stage.collect(&witness);
        Some(stage)
    }

    fn on(backend: Backend, source: Option<Source>) -> Self {
        let server = Agent::server().start();
        let mut node = Agent::client_of(&server).config(&backend.node_config());
        if let Some(source) = &source {
            node = node.registry_and(&source.registry, container::DRIVER_CONFIG);
        }
        let node = node.start();
        let (doomed_log, baseline) = Default::default();
        let mut stage = Self { server, node, backend, source, doomed: false, doomed_log, baseline };
        stage.baseline = stage.holdings();
        stage
    }

    /// Replaces the node's agent with one that has this value of [`VARIABLE`].
    pub fn replace_agent(&mut self, order: &str) {
        if testkit::is_alive(self.node.process.pid()) {
            // It may be dying by itself just now.
            host::signal(self.node.process.pid(), Signal::KILL);
        }
        let _ended = self.node.process.wait();
        if self.doomed {
            self.doomed_log = self.node.process.output();
        }
        self.node.set_env(VARIABLE, order);
        self.node.respawn();
        self.node.forget_earlier_runs(2);
        self.doomed = order.starts_with("agent:");
    }

    /// Takes back an order to die that has not been carried out.
    pub fn reprieve(&mut self) {
        if self.doomed {
            self.replace_agent("");
        }
    }

    /// Polls `probe`, and meanwhile starts the agent again if it dies as it was ordered to.
    #[track_caller]
    pub fn wait<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Result<T, String>) -> T {
        wait_for_ok(what, || {
            if !testkit::is_alive(self.node.process.pid()) {
                assert!(self.node.process.output().contains(STRUCK), "the agent died unasked");
                self.replace_agent("");
            }
            self.backend.assert_no_violations();
            probe(self)
        })
    }

    /// The witness's one allocation.
    pub fn alloc(&self, witness: &Witness) -> Result<Value, String> {
        let mut allocs = self.server.try_get(&format!("job/{}/allocations", witness.id))?;
        assert!(allocs[1].is_null(), "the allocation was replaced: {allocs:#}");
        Ok(allocs[0].take())
    }

    /// Waits until the service is up after this many restarts. Returns its run and its task's state.
    #[track_caller]
    pub fn wait_until_up(&mut self, witness: &Witness, restarts: u32) -> (Run, Value) {
        self.wait(&format!("the task runs after {restarts} restarts"), |stage| {
            let task = stage.alloc(witness)?["TaskStates"]["main"].take();
            assert!(task["State"] != "dead", "the task has ended: {task:#}");
            let is_up = task["State"] == "running" && task["Restarts"] == restarts;
            let run = is_up.then(|| witness.run()).flatten();
            run.map(|run| (run, task.clone())).ok_or_else(|| format!("{task:#}"))
        })
    }

    /// Waits until the allocation ends, which must be well. Returns its task's state.
    #[track_caller]
    pub fn wait_until_complete(&mut self, witness: &Witness) -> Value {
        self.wait("the allocation is complete", |stage| {
            let mut alloc = stage.alloc(witness)?;
            assert!(alloc["ClientStatus"] != "failed", "{alloc:#}");
            if alloc["ClientStatus"] != "complete" {
                return Err(format!("{alloc:#}"));
            }
            assert_eq!(testkit::pids_with(&witness.id), [0; 0], "its daemon has outlived it");
            Ok(alloc["TaskStates"]["main"].take())
        })
    }

    /// Has the node collect what has ended, until the host is as it was at first.
    #[track_caller]
    pub fn wait_for_baseline(&mut self) {
        self.wait("the host and the backend are as at first", |stage| {
            stage.node.try_get("client/gc")?;
            let (now, then) = (stage.holdings(), &stage.baseline);
            if now == *then { Ok(()) } else { Err(format!("{now:#?}\nat first: {then:#?}")) }
        });
        wait_until_no_task_is_left();
    }

    /// Ends a case: passes the judgements that all share, and removes its job.
    #[track_caller]
    pub fn collect(&mut self, witness: &Witness) {
        self.wait_for_baseline();
        self.wait("the node's own audit finds no leak", |stage| {
            let audit = stage.node.cli(&["node", "audit"]);
            if audit.status.success() { Ok(()) } else { Err(audit.stdout + &audit.stderr) }
        });
        assert_eq!(witness.overlaps(), 0, "two copies ran at once");
        self.server.delete(&format!("job/{}?purge=true", witness.id));
        self.server.put("system/gc", &Value::Null);
    }

    pub fn run_dir(&self) -> PathBuf {
        entries(Path::new("/run/tentpeg")).remove(0)
    }

    fn holdings(&self) -> Holdings {
        let data_dir = &self.node.data_dir;
        let places =
            [data_dir.join("alloc"), data_dir.join("exits"), self.run_dir().join("attempts")];
        let of_volumes = entries(volume::MOUNT_ROOTS.as_ref())
            .into_iter()
            .flat_map(|root| ["volumes", "claims", "strays"].map(|name| root.join(name)));
        Holdings {
            cgroups: testkit::cgroups(),
            mounts: testkit::mounts(),
            files: places.into_iter().chain(of_volumes).flat_map(|it| entries(&it)).collect(),
            loop_files: volume::loop_files(),
            backend: self.backend.contents(&self.node),
            volumes: self.server.get("volumes?type=csi"),
            of_containers: self.source.as_ref().map(|_| Traces::of(data_dir)),
        }
    }
}

pub fn entries(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Isolates a test that plays dozens of whole lives, which on a busy machine takes minutes.
pub fn at_length(test: impl FnOnce()) {
    Isolation::default().deadline(Duration::from_secs(1200)).run(test);
}

/// Whether to play a case. `TENTPEG_TEST_CASE` narrows a matrix to those whose names contain it.
pub fn is_chosen(case: &str) -> bool {
    let is_chosen = case.contains(&filter().unwrap_or_default());
    if is_chosen {
        println!("case {case}");
    }
    is_chosen
}

pub fn filter() -> Option<String> {
    std::env::var("TENTPEG_TEST_CASE").ok()
}
