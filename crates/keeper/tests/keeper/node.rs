//! The little of an agent that these tests need.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keeper::{
    Connection, Ending, Event, ExitsDir, Launch, Launched, Logs, Outcome, Phase, Record, RunDir,
    Spawner, State, Token,
};
use linux::cgroup::Cgroups;
use model::{AllocId, AttemptId, CpuLimit, Exit, Limits, MemoryMax, Signal};
use testkit::{Isolation, PATIENCE, isolated, scratch, wait_for, wait_until};

pub const ALLOC: AllocId = AllocId::from_u128(7);
pub const SPAWNER: &str = env!("CARGO_BIN_EXE_test-spawner");
pub const NOBODY: u32 = 65_534;
pub const LIMITS: Limits = Limits {
    cpu: CpuLimit::Share { mhz: 500 },
    memory_mb: 64,
    memory_max: MemoryMax::AsReserved,
    pids: None,
};

pub struct Node {
    pub home: PathBuf,
    pub run_dir: RunDir,
    pub exits: ExitsDir,
    pub cgroups: Option<Cgroups>,
    pub spawner: Spawner,
}

/// Runs `body` with the host's own cgroups.
pub fn on_a_node(body: impl FnOnce(Node)) {
    isolated(|| body(Node::new(&scratch(), Path::new(SPAWNER))));
}

/// Runs `body` with the host's own cgroups, then with v1 alone.
pub fn on_each_layout(body: fn(Node)) {
    on_a_node(body);
    Isolation::default().cgroup_v1_only().run(|| body(Node::new(&scratch(), Path::new(SPAWNER))));
}

/// Runs `body` as a user who has no cgroups.
pub fn without_root(body: fn(Node)) {
    isolated(|| {
        let spawner = scratch().join("spawner");
        fs::copy(SPAWNER, &spawner).unwrap();
        std::os::unix::fs::chown(scratch(), Some(NOBODY), None).unwrap();
        let thread = std::thread::spawn(move || {
            let nobody = rustix::process::Uid::from_raw(NOBODY);
            rustix::thread::set_thread_res_uid(nobody, nobody, nobody).unwrap();
            let node = Node::new(&scratch(), &spawner);
            assert!(node.cgroups.is_none());
            body(node);
        });
        thread.join().unwrap();
    });
}

impl Node {
    pub fn new(home: &Path, exe: &Path) -> Self {
        for name in ["exits", "logs"] {
            fs::create_dir_all(home.join(name)).unwrap();
        }
        // Far longer than a socket's address.
        let run_dir = RunDir::new(home.join("run").join("long".repeat(40)));
        run_dir.create_alloc(ALLOC).unwrap();
        let exits = ExitsDir::new(home.join("exits"));
        let cgroups = linux::is_root().then(|| Cgroups::open("t").unwrap());
        let keepers = cgroups.as_ref().map(Cgroups::keepers);
        let spawner = Spawner::start(exe, &run_dir, &exits, keepers).unwrap();
        Self { home: home.to_owned(), run_dir, exits, cgroups, spawner }
    }

    /// A launch of a shell script, with its cgroup made.
    pub fn script(&self, number: u32, script: &str) -> Launch {
        let attempt = AttemptId { alloc: ALLOC, task: "web".into(), number };
        let directory = self.home.join("logs");
        Launch {
            program: "sh".to_owned(),
            tried_first: Vec::new(),
            mounts: None,
            network: None,
            container: None,
            args: vec!["-c".to_owned(), script.to_owned()],
            env: [("PATH".to_owned(), "/usr/bin:/bin".to_owned())].into(),
            cwd: self.home.clone(),
            home: self.home.clone(),
            credentials: None,
            oom_score_adj: 0,
            cgroup: self.cgroups.as_ref().map(|all| all.create(&attempt, &LIMITS).unwrap()),
            logs: Some(Logs {
                directory,
                stem: "web".into(),
                max_files: 99,
                max_file_bytes: 1 << 20,
            }),
            kill_signal: Signal::Term,
            kill_timeout: 10 * PATIENCE,
            lease: None,
            note: serde_json::json!({ "job": "a\nb" }),
            attempt,
        }
    }

    /// Launches, and reads the first event.
    pub fn start(&self, launch: &Launch) -> (u32, Connection) {
        let Launched { phase, connection } = self.spawner.launch(launch).unwrap();
        assert_eq!(state(&connection).phase, phase);
        let Phase::Running { pid, .. } = phase else { panic!("{phase:?}") };
        (pid, connection)
    }

    pub fn run(&self, launch: &Launch) -> Outcome {
        outcome(&self.spawner.launch(launch).unwrap().connection)
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.home.join("logs").join(format!("web.{name}"))).unwrap()
    }

    pub fn await_output(&self, text: &str) {
        wait_until(&format!("the task prints {text:?}"), || self.log("stdout.0").contains(text));
    }

    pub fn final_record(&self, launch: &Launch) -> Record {
        wait_for("the keeper is gone", || match self.run_dir.observe(&launch.attempt).unwrap() {
            Token::Gone(record) => Some(record.unwrap()),
            _ => None,
        })
    }
}

pub fn event(connection: &Connection) -> Option<Event> {
    connection.receive_within(PATIENCE).unwrap()
}

pub fn state(connection: &Connection) -> State {
    match event(connection) {
        Some(Event::State(state)) => state,
        other => panic!("{other:?}"),
    }
}

pub fn outcome(connection: &Connection) -> Outcome {
    loop {
        if let Phase::Ended(outcome) = state(connection).phase {
            return outcome;
        }
    }
}

pub const fn exited(code: i32) -> Ending {
    Ending::Exited(Exit { code, signal: None, oom_killed: false })
}

pub const fn signalled(signal: i32) -> Ending {
    Ending::Exited(Exit { code: 128 + signal, signal: Some(signal), oom_killed: false })
}

pub fn impatient(launch: Launch) -> Launch {
    Launch { kill_timeout: Duration::from_millis(20), ..launch }
}

pub fn only_process(argument: &str) -> u32 {
    let pids = testkit::pids_with(argument);
    assert_eq!(pids.len(), 1, "{argument}");
    pids[0]
}

pub fn send(pid: u32, signal: Signal) {
    linux::PidFd::open(pid).unwrap().unwrap().signal(signal).unwrap();
}

pub fn mount_small_disk(path: &Path) {
    let flags = rustix::mount::MountFlags::empty();
    rustix::mount::mount("tmpfs", path, "tmpfs", flags, c"size=256k").unwrap();
}

pub fn fill_disk(path: &Path) {
    let error = fs::write(path.join("filler"), vec![0; 1 << 20]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}
