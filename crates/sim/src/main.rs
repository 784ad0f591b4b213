//! Runs many seeds of the simulator, or tells the story of one.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, default_value_t = 2000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// From one to the next. `--from 9 --step 10` runs only those with pools, `--from 2
    /// --step 3` those with containers, `--from 1 --step 20` those with leases, `--from 5
    /// --step 8` those with restores, and `--from 1 --step 7` those with deployments and drains
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    step: u64,
    /// Stop after this many have failed
    #[arg(long, default_value_t = 1)]
    failures: usize,
    /// Print the trace of this one seed instead
    #[arg(long, value_name = "SEED")]
    trace: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(seed) = args.trace {
        println!("{}", sim::trace(seed).join("\n"));
        return ExitCode::SUCCESS;
    }
    let end = args.from.saturating_add(args.seeds.saturating_mul(args.step));
    let (tally, failures) = sim::run(args.from..end, args.step, args.failures);
    print!("{tally}");
    let Some(first) = failures.first() else {
        println!("{} seeds, no violation", args.seeds);
        return ExitCode::SUCCESS;
    };
    println!("\n{}\n", sim::trace(first.seed).join("\n"));
    failures.iter().for_each(|failure| println!("{failure}"));
    ExitCode::FAILURE
}
