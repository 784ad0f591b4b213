//! A throwaway cluster inside this process.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::runtime::Runtime;
use tracing::level_filters::LevelFilter;

use super::{Agent, Args, Config, DevOptions};

/// What `tentpeg agent -dev` runs, for a caller that has no runtime. It catches no signal.
///
/// Dropping it stops it too, so that an error on the way out leaves nothing behind.
pub struct DevCluster {
    address: String,
    limitations: Vec<String>,
    kept_in: Option<PathBuf>,
    running: Option<(Agent, Runtime)>,
}

impl DevCluster {
    /// Returns once the node is ready for jobs.
    pub fn start(mut options: DevOptions) -> Result<Self> {
        options.log_level.get_or_insert(LevelFilter::WARN);
        let config = Config::load(Args { options, dev: true, ..Args::default() })?;
        let advice = "run \"tentpeg agent -dev\" instead";
        ensure!(!config.tls.http, "this command cannot use tls.http: {advice}");
        super::start_log(&config, super::make_room_for_descriptors());

        let kept_in = config.data_dir.clone();
        let runtime = super::runtime()?;
        let agent = runtime.block_on(async { Agent::start(config) })?;
        let ready = runtime.block_on(agent.node_ready());
        let cluster = Self {
            address: format!("http://{}", agent.http_address()),
            limitations: agent.limitations(),
            kept_in,
            running: Some((agent, runtime)),
        };
        ready.map(|()| cluster)
    }

    /// The API's URL, as `NOMAD_ADDR` takes it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The isolation that this host, or this user, cannot give to tasks.
    pub fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }

    /// The `data_dir` that was asked for, which outlasts the cluster.
    pub fn kept_in(&self) -> Option<&Path> {
        self.kept_in.as_deref()
    }

    /// Runs `wait` on another thread, and gives its result unless the cluster halts first.
    pub fn run_until(&mut self, wait: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let Some((agent, runtime)) = &mut self.running else { return Ok(()) };
        runtime.block_on(async {
            tokio::select! {
                reason = tokio::task::spawn_blocking(wait) => reason?,
                error = agent.halted() => Err(error),
            }
        })
    }

    /// Stops every task, releases all that they held, and removes a temporary directory.
    pub fn stop(mut self) -> Result<()> {
        self.stop_once()
    }

    fn stop_once(&mut self) -> Result<()> {
        let Some((agent, runtime)) = self.running.take() else { return Ok(()) };
        let stopped = runtime.block_on(agent.stop());
        runtime.shutdown_background();
        stopped
    }
}

impl Drop for DevCluster {
    fn drop(&mut self) {
        if let Err(error) = self.stop_once() {
            tracing::error!("{error:#}");
        }
    }
}
