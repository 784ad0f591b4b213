//! Figures that are printed and not judged, since they depend on the machine.

mod containers;
mod failover;
mod storage;

use std::time::{Duration, Instant};

const SAMPLES: usize = 21;
const POLL_PAUSE: Duration = Duration::from_micros(500);

fn time(begin: impl FnOnce(), is_done: impl Fn() -> bool) -> Duration {
    let start = Instant::now();
    begin();
    while !is_done() {
        assert!(start.elapsed() < testkit::PATIENCE, "it never happened");
        std::thread::sleep(POLL_PAUSE);
    }
    start.elapsed()
}

fn report(what: &str, times: impl IntoIterator<Item = Duration>) {
    let mut times = Vec::from_iter(times);
    times.sort();
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{what}: median {median:.1?}, worst of {} {worst:.1?}", times.len());
}

fn keepers() -> Vec<u32> {
    let is_keeper = |name: &String| name.starts_with("tentpeg-keeper");
    let keepers = testkit::processes().into_iter().filter(|it| it.argv.iter().any(is_keeper));
    keepers.map(|keeper| keeper.pid).collect()
}
