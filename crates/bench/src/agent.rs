//! The agent under trial, which is server and node in one. The trial's isolation cleans up after it.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::time::ClockId;

use crate::{api, machine};

const CONFIG: &str = include_str!("agent.hcl");
const PATIENCE: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);

/// A count costs the agent more than the asker, so [`Agent::wait`] would ask too often.
const PAUSE_BEFORE_A_COUNT: Duration = Duration::from_millis(10);

pub struct Agent {
    binary: PathBuf,
    process: Child,
}

impl Agent {
    /// Returns once its node is ready.
    pub fn start(binary: &Path) -> Result<Self> {
        let home = testkit::scratch();
        let config = CONFIG.replace("DATA_DIR", &home.join("data").to_string_lossy());
        fs::write(home.join("agent.hcl"), config).context("write the agent's configuration")?;
        let mut agent = Self { binary: binary.to_owned(), process: spawn(binary)? };
        agent.wait("a ready node", || {
            ensure!(api::get("nodes")?[0]["Status"] == "ready", "there is none");
            Ok(())
        })?;
        Ok(agent)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        Ok(())
    }

    /// Returns at once.
    pub fn start_again(&mut self) -> Result<()> {
        self.process = spawn(&self.binary)?;
        Ok(())
    }

    /// Polls until `probe` succeeds.
    ///
    /// The probe shares the cores with what it times. So it gets a tenth of one at most, however
    /// many processes it looks at, and a long wait is timed only to a hundredth of its length.
    pub fn wait<T>(&mut self, what: &str, mut probe: impl FnMut() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            let before = machine::clock(ClockId::ThreadCPUTime);
            let error = match probe() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let cost = machine::clock(ClockId::ThreadCPUTime) - before;
            if let Some(status) = self.process.try_wait()? {
                bail!("the agent ended ({status}) during the wait for {what}");
            }
            ensure!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}: {error:#}");
            std::thread::sleep(SHORTEST_PAUSE.max(cost * 9).max(began.elapsed() / 100));
        }
    }

    /// Waits until the job's summary has `count` allocations under `status`, such as `Running`.
    pub fn wait_for_status(&mut self, job: &str, status: &str, count: usize) -> Result<()> {
        self.wait(&format!("{count} allocations of {job} to be {status}"), || {
            std::thread::sleep(PAUSE_BEFORE_A_COUNT);
            let summary = &api::get(&format!("job/{job}/summary"))?["Summary"][crate::job::GROUP];
            ensure!(summary[status] == count, "its summary is {summary}");
            Ok(())
        })
    }
}

fn spawn(binary: &Path) -> Result<Child> {
    let home = testkit::scratch();
    let log = File::options().create(true).append(true).open(log_path())?;
    Command::new(binary)
        .args(["agent", "-config", "agent.hcl"])
        .current_dir(&home)
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("HOME", &home)
        .env("TMPDIR", &home)
        .env("CHECKPOINT_DISABLE", "1")
        // Nomad dials Docker even when that driver is not allowed.
        .env("DOCKER_HOST", format!("unix://{}/absent.sock", home.display()))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .process_group(0)
        .spawn()
        .with_context(|| format!("run {binary:?}"))
}

fn log_path() -> PathBuf {
    testkit::scratch().join("agent.log")
}

pub fn end_of_log() -> String {
    const LINES: usize = 20;
    let log = fs::read_to_string(log_path()).unwrap_or_default();
    let lines = Vec::from_iter(log.lines());
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}
