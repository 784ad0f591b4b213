//! One workload on one fresh agent. All of this runs inside the isolation.

mod fleet;
mod logs;
mod single;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::agent::{self, Agent};
use crate::machine::Stopwatch;
use crate::samples::{Figure, Samples};
use crate::{api, job};

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub binary: PathBuf,
    pub workload: Workload,
    /// How long idle CPU is watched. The pauses between steps are fractions of it.
    pub rest: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    Single,
    Fleet { tasks: usize },
    Batch { tasks: usize },
    Logs { megabytes_per_second: u32, duration: Duration },
}

impl Trial {
    pub fn run(self) -> Result<Samples> {
        self.measure().map_err(|error| anyhow!("{error:#}\n{}", agent::end_of_log()))
    }

    fn measure(&self) -> Result<Samples> {
        let (mut samples, whole) = (Samples::default(), Stopwatch::start()?);
        let agent = &mut Agent::start(&self.binary)?;
        samples.add(Figure::NodeReady, whole.elapsed());
        let pause = self.rest / 20;
        std::thread::sleep(pause);
        samples.merge(match self.workload {
            Workload::Single => single::run(agent, pause)?,
            Workload::Fleet { tasks } => fleet::run(agent, tasks, self.rest)?,
            Workload::Batch { tasks } => batch(agent, tasks)?,
            Workload::Logs { megabytes_per_second, duration } => {
                logs::run(agent, megabytes_per_second, duration)?
            }
        });
        samples.add(Figure::ForeignCores, whole.foreign_cpu()? / whole.elapsed());
        Ok(samples)
    }
}

fn batch(agent: &mut Agent, tasks: usize) -> Result<Samples> {
    let (mut samples, stopwatch) = (Samples::default(), Stopwatch::start()?);
    api::submit(&job::batch("batch", tasks, "/bin/true", &[]))?;
    agent.wait_for_status("batch", "Complete", tasks)?;
    samples.add(Figure::BatchComplete, stopwatch.elapsed());
    Ok(samples)
}

impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", self.binary.display())?;
        match self.workload {
            Workload::Single => write!(out, "one task at a time"),
            Workload::Fleet { tasks } => write!(out, "{tasks} tasks"),
            Workload::Batch { tasks } => write!(out, "{tasks} batch tasks"),
            Workload::Logs { megabytes_per_second: rate, .. } => write!(out, "logs at {rate} MB/s"),
        }
    }
}
