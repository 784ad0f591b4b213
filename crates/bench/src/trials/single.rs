//! Starting and stopping one task at a time.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::agent::Agent;
use crate::machine::Stopwatch;
use crate::samples::{Figure, Samples};
use crate::{api, job, processes};

const TASKS: usize = 5;

pub fn run(agent: &mut Agent, pause: Duration) -> Result<Samples> {
    let mut samples = Samples::default();
    for number in 0..TASKS {
        let (id, marker) = (format!("single-{number}"), testkit::marker());
        let start = Stopwatch::start()?;
        api::submit(&job::sleepers(&id, 1, &marker))?;
        let task = processes::wait_until_started(agent, &marker, 1)?;
        samples.add(Figure::SubmitToProcess, start.elapsed());
        agent.wait_for_status(&id, "Running", 1)?;
        sleep(pause);

        let stop = Stopwatch::start()?;
        api::stop(&id)?;
        processes::wait_until_gone(agent, &task)?;
        samples.add(Figure::StopToGone, stop.elapsed());
        agent.wait_for_status(&id, "Complete", 1)?;
        sleep(pause);
    }
    Ok(samples)
}
