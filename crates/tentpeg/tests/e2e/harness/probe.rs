//! A task that keeps its own journal, outside all that Tentpeg owns, so that a test can tell how
//! often it started and which signals it got without asking Tentpeg.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use testkit::{is_alive, scratch, wait_for_ok, wait_until};

use super::{Agent, Job, Task, host};

impl Task {
    /// Notes its start and each signal in the journal `name`, and exits 0 at the first of them.
    /// [`Probe::exit_with_42`] ends it too.
    pub fn probe(name: &str) -> Self {
        Self::probe_that(name, "exit 0", "")
    }

    /// A probe that only SIGKILL stops.
    pub fn stubborn_probe(name: &str) -> Self {
        Self::probe_that(name, ":", "")
    }

    /// `on_signal` and `at_start` are shell, and run in the scratch directory.
    pub fn probe_that(name: &str, on_signal: &str, at_start: &str) -> Self {
        Self::shell(&format!(
            r#"cd {scratch:?}
            for signal in INT TERM HUP USR1; do
                trap "echo $signal >> {name}.journal; {on_signal}" $signal
            done
            trap 'exit 42' USR2
            {at_start}
            sleep 86400 &
            echo "start $$" >> {name}.journal
            while :; do wait $! || [ $? -gt 128 ] || exit 1; kill -0 $! || exit 1; done"#,
            scratch = scratch(),
        ))
    }

    pub fn killed_by(self, signal: &str, timeout_seconds: u64) -> Self {
        self.with(json!({ "KillSignal": signal, "KillTimeout": timeout_seconds * SECOND }))
    }
}

/// In the API's nanoseconds.
pub const SECOND: u64 = 1_000_000_000;

impl Job {
    /// A service of one ordinary probe, whose journal has the job's name.
    pub fn probe(name: &str) -> Self {
        Self::service(name, Task::probe(name)).restarts(5, 0)
    }

    /// Fails for good once the attempts are spent.
    pub fn restarts(self, attempts: u32, delay_seconds: u64) -> Self {
        let (delay, interval) = (delay_seconds * SECOND, 86_400 * SECOND);
        self.with_group(json!({
            "RestartPolicy":
                { "Attempts": attempts, "Delay": delay, "Interval": interval, "Mode": "fail" },
        }))
    }
}

/// The file that a probe writes.
pub struct Journal(pub String);

impl Journal {
    pub fn lines(&self) -> Vec<String> {
        let text = fs::read_to_string(scratch().join(format!("{}.journal", self.0)));
        text.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// The pid of each copy that ever started.
    pub fn starts(&self) -> Vec<u32> {
        self.lines().iter().filter_map(|line| line.strip_prefix("start ")?.parse().ok()).collect()
    }

    pub fn signals(&self) -> Vec<String> {
        self.lines().into_iter().filter(|line| !line.starts_with("start ")).collect()
    }

    /// Waits for the start with this number, from 1, and returns its pid.
    #[track_caller]
    pub fn wait_for_start(&self, number: usize) -> u32 {
        wait_for_ok(&format!("{} starts {number} times", self.0), || {
            let starts = self.starts();
            assert!(starts.len() <= number, "{} started too often: {starts:?}", self.0);
            starts.get(number - 1).copied().ok_or_else(|| format!("{starts:?}"))
        })
    }

    #[track_caller]
    pub fn wait_for_signal(&self, name: &str) {
        wait_until(&format!("{} gets {name}", self.0), || self.signals().contains(&name.into()));
    }
}

/// A probe that has started.
pub struct Probe {
    pub alloc: String,
    pub pid: u32,
    pub journal: Journal,
}

impl Agent {
    /// Submits a job with a probe of the same name, and waits until the server knows that it runs.
    #[track_caller]
    pub fn launch(&self, job: &Job) -> Probe {
        let journal = Journal(job.0["ID"].as_str().unwrap().to_owned());
        self.submit(job);
        let alloc = self.wait_for_alloc(&journal.0, "running");
        Probe { alloc, pid: journal.wait_for_start(1), journal }
    }
}

impl Probe {
    /// It is the one copy that ever ran, it still runs, and it got no signal.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        assert_eq!(self.journal.lines(), [format!("start {}", self.pid)]);
        assert!(is_alive(self.pid), "{} has died", self.journal.0);
    }

    /// Has its latest copy exit, and waits until that copy's keeper has finished too.
    #[track_caller]
    pub fn exit_with_42(&self) {
        let pid = *self.journal.starts().last().unwrap();
        let keeper = host::parent_of(pid);
        host::signal(pid, Signal::USR2);
        host::wait_until_dead(keeper);
    }

    /// `kill -9` of its first copy's keeper, whose pid it returns. The probe's main process dies
    /// with it, and the probe's child lives on.
    #[track_caller]
    pub fn kill_keeper(&self) -> u32 {
        let keeper = host::parent_of(self.pid);
        host::kill(keeper);
        keeper
    }
}
