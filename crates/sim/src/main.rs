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
    let (tally, failures) =
        sim::run(args.from..args.from.saturating_add(args.seeds), args.failures);
    print!("{tally}");
    let Some(first) = failures.first() else {
        println!("{} seeds, no violation", args.seeds);
        return ExitCode::SUCCESS;
    };
    println!("\n{}\n", sim::trace(first.seed).join("\n"));
    failures.iter().for_each(|failure| println!("{failure}"));
    ExitCode::FAILURE
}
