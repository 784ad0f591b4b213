//! Tasks that leave their own evidence of having run, and of having run beside another copy.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Job, Task, Volume};

pub struct Witness {
    /// The job's id, and an argument of the task's daemon.
    pub id: String,
    directory: PathBuf,
}

/// The processes of one run of [`Witness::service`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub keeper: u32,
    pub main: u32,
}

impl Witness {
    pub fn new() -> Self {
        let id = testkit::marker();
        let directory = testkit::scratch().join(&id);
        std::fs::create_dir(&directory).unwrap();
        Self { id, directory }
    }

    /// Runs `script` in the witness's directory. Every process of a run inherits its lock.
    fn task(&self, script: &str) -> Task {
        let prologue = "exec 9>>lock; flock --nonblock 9 || echo >>overlaps; echo >>runs";
        Task::shell(&format!("cd '{}'; {prologue}; {script}", self.directory.display()))
    }

    pub fn batch(&self, restarts: u32, script: &str) -> Job {
        allowing(restarts, Job::batch(&self.id, self.task(script)))
    }

    /// Starts a daemon and waits. SIGUSR1 ends it with 7, and its kill signal with 3.
    pub fn service(&self, restarts: u32) -> Job {
        self.daemon_starter(restarts, ":", "exit 3", 30_000)
    }

    /// The same, but each run first adds a line to the file `rows` of a volume.
    pub fn writer(&self, restarts: u32, volume: &Volume) -> Job {
        let write = r#"echo row >>"$OLDPWD/data/rows""#;
        self.daemon_starter(restarts, write, "exit 3", 30_000).mounting(volume, "data")
    }

    /// A service that ignores its kill signal.
    pub fn stubborn_service(&self, restarts: u32) -> Job {
        self.daemon_starter(restarts, ":", "", 20)
    }

    /// A service in a container on the bridge, which serves the witness's directory on its port.
    pub fn container(&self, restarts: u32, image: &str) -> Job {
        let volume = format!("{0}:{0}", self.directory.display());
        let driver =
            json!({ "Driver": "docker", "Config": { "image": image, "volumes": [volume] } });
        let task = self.daemon_task("httpd -p 8080", "exit 3", 30_000).with(driver);
        let network =
            json!({ "Mode": "bridge", "DynamicPorts": [{ "Label": "http", "To": 8080 }] });
        allowing(restarts, Job::service(&self.id, task))
            .with_group(json!({ "Networks": [network] }))
    }

    fn daemon_starter(
        &self,
        restarts: u32,
        first: &str,
        on_term: &str,
        kill_timeout_ms: u64,
    ) -> Job {
        allowing(
            restarts,
            Job::service(&self.id, self.daemon_task(first, on_term, kill_timeout_ms)),
        )
    }

    fn daemon_task(&self, first: &str, on_term: &str, kill_timeout_ms: u64) -> Task {
        let traps = format!("trap '{on_term}' TERM; trap 'exit 7' USR1");
        let task = self.task(&format!("{first}; {traps}; setsid sleep 86400 {} & wait", self.id));
        let terms = json!({ "KillSignal": "SIGTERM", "KillTimeout": kill_timeout_ms * 1_000_000 });
        task.with(terms)
    }

    pub fn runs(&self) -> usize {
        self.lines("runs")
    }

    pub fn overlaps(&self) -> usize {
        self.lines("overlaps")
    }

    fn lines(&self, file: &str) -> usize {
        std::fs::read(self.directory.join(file)).unwrap_or_default().len()
    }

    /// The service's run, once it has set its traps and started its daemon.
    pub fn run(&self) -> Option<Run> {
        let processes = testkit::processes();
        let daemon = processes.iter().find(|process| process.argv.contains(&self.id))?;
        let main = processes.iter().find(|process| process.pid == daemon.parent)?;
        (main.argv.first()? == "/bin/sh").then_some(Run { keeper: main.parent, main: main.pid })
    }
}

/// One restart more than this fails the allocation, so none can be spent unseen.
fn allowing(restarts: u32, job: Job) -> Job {
    let hour = 3_600_000_000_000_u64;
    let policy = json!({ "Attempts": restarts, "Delay": 1_000_000, "Interval": hour });
    job.no_retries().with_group(json!({ "RestartPolicy": policy }))
}

/// Stands for the exit code of a run whose outcome is unknown.
pub const UNKNOWN: i64 = -1;

/// How each run among the task's latest events ended.
pub fn exit_codes(task: &Value) -> Vec<i64> {
    let events = task["Events"].as_array().into_iter().flatten();
    let endings = events.filter(|event| event["Type"] == "Terminated");
    endings.map(|event| event["ExitCode"].as_i64().unwrap()).collect()
}
