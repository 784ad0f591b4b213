//! Runs many seeds of the simulator, or tells the story of one.

use std::process::ExitCode;

use clap::Parser;
use sim::{Faults, Tally};

/// How many seeds are run between two lines of progress.
const LEG: usize = 10_000;

#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, default_value_t = 2000)]
    seeds: usize,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// From one to the next. `--from 9 --step 10` runs only those with pools, `--from 2
    /// --step 3` those with containers, `--from 1 --step 20` those with leases, `--from 5
    /// --step 8` those with restores, `--from 1 --step 7` those with deployments and drains,
    /// and `--from 6 --step 11` those with shutdowns
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    step: u16,
    /// Switch on every kind of fault in each seed, in place of the mix that it picks
    #[arg(long)]
    every_fault: bool,
    /// Print the trace of this one seed instead
    #[arg(long, value_name = "SEED")]
    trace: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let faults = if args.every_fault { Faults::Every } else { Faults::Mixed };
    if let Some(seed) = args.trace {
        println!("{}", sim::trace(seed, faults).join("\n"));
        return ExitCode::SUCCESS;
    }
    let mut seeds = (args.from..u64::MAX).step_by(args.step.into()).take(args.seeds).peekable();
    let (mut tally, mut failed, mut done) = (Tally::default(), Vec::new(), 0);
    while seeds.peek().is_some() {
        let leg = Vec::from_iter(seeds.by_ref().take(LEG));
        let (of_leg, failures) = sim::run(&leg, faults);
        failures.iter().for_each(|failure| println!("{failure}"));
        failed.extend(failures.iter().map(|failure| failure.seed));
        tally.add(&of_leg);
        done += leg.len();
        if let Some(next) = seeds.peek() {
            let (failed, left) = (failed.len(), args.seeds - done);
            println!("{done} run, {failed} failed; to resume: --from {next} --seeds {left}");
        }
    }
    println!("\n{tally}");
    if failed.is_empty() {
        println!("{done} seeds, no violation");
        return ExitCode::SUCCESS;
    }
    println!("{} of {done} seeds failed: {failed:?}", failed.len());
    ExitCode::FAILURE
}
