//! One `tentpeg agent` process, which can be killed and started again on the same data.

use std::path::PathBuf;

use rustix::process::Signal;
use testkit::wait_for_ok;

use super::program::{Outcome, Program, Running};

/// Made by [`Agent::both`], [`Agent::server`] or [`Agent::client_of`]. If the test fails, the log
/// of each of its runs is shown.
pub struct Agent {
    pub(super) host: String,
    pub port: u16,
    pub data_dir: PathBuf,
    /// `None` for a server alone.
    pub node_name: Option<String>,
    program: Program,
    args: Vec<String>,
    earlier_runs: Vec<Running>,
    pub process: Running,
}

impl Agent {
    pub(super) fn spawn(
        program: Program,
        args: Vec<String>,
        port: u16,
        node_name: Option<String>,
        data_dir: PathBuf,
    ) -> Self {
        let process = program.start(&args);
        let host = "127.0.0.1".to_owned();
        Self { host, port, data_dir, node_name, program, args, earlier_runs: Vec::new(), process }
    }

    /// Waits until the API answers, and the agent's node, if it has one, is listed as ready. After a
    /// quick restart, the server may not have noticed that the node was away.
    #[track_caller]
    pub fn wait_ready(&self) {
        wait_for_ok("the agent is ready", || {
            assert!(testkit::is_alive(self.process.pid()), "the agent has exited");
            let nodes = self.try_get("nodes")?;
            let Some(name) = &self.node_name else { return Ok(()) };
            let mut listed = nodes.as_array().into_iter().flatten();
            let is_ready = listed.any(|node| node["Name"] == **name && node["Status"] == "ready");
            if is_ready { Ok(()) } else { Err(nodes.to_string()) }
        });
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        let _killed = self.process.signal(Signal::KILL).wait();
    }

    /// Kills the agent, and removes its ledger.
    #[track_caller]
    pub fn kill_and_wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.data_dir.join("client")).unwrap();
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.process.signal(Signal::TERM).wait().succeeds();
    }

    /// Starts an agent that has ended, and waits until it is ready.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_ready();
    }

    /// Starts an agent that has ended, without waiting for it.
    #[track_caller]
    pub fn respawn(&mut self) {
        assert!(!testkit::is_alive(self.process.pid()), "kill or terminate the agent first");
        let next = self.program.start(&self.args);
        self.earlier_runs.push(std::mem::replace(&mut self.process, next));
    }

    /// Sets a variable for the agent's later runs.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.program = self.program.clone().env(name, value);
    }

    /// Keeps the logs of only the latest `kept` of the runs that have ended.
    pub fn forget_earlier_runs(&mut self, kept: usize) {
        self.earlier_runs.drain(..self.earlier_runs.len().saturating_sub(kept));
    }

    /// Runs `tentpeg agent -recover=cleanup` with this agent's configuration.
    #[track_caller]
    pub fn clean_up(&self) -> Outcome {
        self.recover("cleanup").wait()
    }

    /// Starts `tentpeg agent -recover=MODE` with this agent's configuration.
    pub fn recover(&self, mode: &str) -> Running {
        self.program.start(&[&self.args[..], &[format!("-recover={mode}")]].concat())
    }

    pub fn address(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }

    /// Points a command line, ours or Nomad's, at this agent.
    pub fn client(&self, program: &Program) -> Program {
        program.clone().env("NOMAD_ADDR", &self.address())
    }

    /// Runs our command line against this agent.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Outcome {
        self.client(&Program::tentpeg()).run(args)
    }
}
