//! A task that floods its log, and how its neighbours fare meanwhile.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::single;
use crate::agent::Agent;
use crate::samples::{Figure, Samples};
use crate::writer::{self, Account, LINE_BYTES, Pace};
use crate::{api, job};

const NEIGHBOUR_BYTES_PER_SECOND: f64 = 1e5;

/// At a rate of 0 it gives the neighbours' figures with no flood.
pub fn run(agent: &mut Agent, megabytes_per_second: u32, duration: Duration) -> Result<Samples> {
    let flood = Pace::new(f64::from(megabytes_per_second) * 1e6, duration);
    let trickle = Pace::new(NEIGHBOUR_BYTES_PER_SECOND, duration);
    submit_writer("flood", flood)?;
    submit_writer("neighbour", trickle)?;
    // The ten pauses between these starts and stops take up half of the flood.
    std::thread::sleep(duration / 4);
    let mut samples = single::run(agent, duration / 20)?;

    let (flooder, neighbour) = (account(agent, "flood")?, account(agent, "neighbour")?);
    let bytes = flood.lines() as f64 * LINE_BYTES as f64;
    samples.add(Figure::LoggedBytesPerSecond, bytes / flooder.seconds);
    samples.add(Figure::NeighbourDelay, neighbour.delay);
    samples.add(Figure::LostLines, (lost("flood", flood)? + lost("neighbour", trickle)?) as f64);
    Ok(samples)
}

fn submit_writer(id: &str, pace: Pace) -> Result<()> {
    let this_program = std::env::current_exe()?;
    let arguments = [writer::ARGUMENT, &serde_json::to_string(&pace)?];
    let mut job = job::batch(id, 1, &this_program.to_string_lossy(), &arguments);
    job::keep_log(&mut job, pace.lines() * LINE_BYTES as u64 / 1_000_000);
    api::submit(&job)
}

fn account(agent: &mut Agent, id: &str) -> Result<Account> {
    agent.wait_for_status(id, "Complete", 1)?;
    let errors = std::io::read_to_string(api::log(id, "stderr")?)?;
    serde_json::from_str(&errors).with_context(|| format!("the task of {id} said {errors:?}"))
}

fn lost(id: &str, pace: Pace) -> Result<u64> {
    let intact = writer::count_intact(api::log(id, "stdout")?)?;
    ensure!(intact <= pace.lines(), "the log of {id} has lines that were never written");
    Ok(pace.lines() - intact)
}
