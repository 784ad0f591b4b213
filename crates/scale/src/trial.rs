//! One run: connect the nodes, place in steps, kill the server, and see that it lost nothing.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use api::client::{Client, Settings, routes};

use crate::cluster::{API_ADDRESS, Cluster};
use crate::fleet::{Fleet, Tally};
use crate::table::{self, Row, kibibytes_each};
use crate::usage::{Usage, peak_resident_bytes, process_time, resident_bytes};
use crate::{Args, workload};

/// Few enough for a listener's backlog.
const NODES_AT_ONCE: u64 = 100;
/// Enough that the scheduler does not wait for a submission's commit.
const SUBMITTERS: usize = 8;
const POLL: Duration = Duration::from_millis(5);
/// How long a wait may see no progress.
const PATIENCE: Duration = Duration::from_mins(5);

struct Trial<'a> {
    args: &'a Args,
    fleet: Fleet,
    cluster: Cluster,
    client: Client,
    submitted: u64,
    /// The server's memory with every node connected, and no allocation.
    base_bytes: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    let address = API_ADDRESS.parse().map_err(|error| anyhow!("{error}"))?;
    let mut trial = Trial {
        args,
        fleet: Fleet::new(args.heartbeat_interval())?,
        cluster: Cluster::start(args)?,
        client: Client::new(Settings::new(address))?,
        submitted: 0,
        base_bytes: None,
    };
    let outcome = trial.run();
    outcome
        .inspect_err(|_| eprintln!("The server's log ends:\n{}", trial.cluster.server.last_words()))
}

impl Trial<'_> {
    fn run(&mut self) -> Result<()> {
        let Args { nodes, allocations, steps, sample, .. } = *self.args;
        self.await_leader()?;
        table::print_head();
        self.measure("Register", nodes, Self::connect)?;
        self.base_bytes = Some(resident_bytes(&self.cluster.server)?);

        let sample = sample.min(allocations.div_ceil(2 * steps));
        self.sample(sample)?;
        for size in (1..=steps).map(|step| allocations * step / steps) {
            let more = size.saturating_sub(self.submitted);
            self.measure("Place and start", more.saturating_sub(sample), |trial, count| {
                trial.place(count)?;
                trial.await_running()
            })?;
            self.sample(more.min(sample))?;
        }
        self.summarize()?;
        self.restart()
    }

    /// Measures placements, status updates and heartbeats, each with as little else as can be.
    fn sample(&mut self, count: u64) -> Result<()> {
        self.measure("Place", count, |trial, count| {
            trial.fleet.let_report(false);
            trial.place(count)
        })?;
        self.measure("Status update", count, |trial, _| {
            trial.fleet.let_report(true);
            trial.await_running()
        })?;
        self.measure("Heartbeat", self.args.nodes, |trial, count| {
            let goal = trial.fleet.tally().heartbeats + count;
            trial.await_count("heartbeats", goal, |tally| tally.heartbeats)
        })
    }

    fn measure(
        &mut self,
        work: &'static str,
        count: u64,
        perform: impl FnOnce(&mut Self, u64) -> Result<()>,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let (before, began) = (Usage::of(&self.cluster)?, Instant::now());
        perform(self, count)?;
        let (took, usage) = (began.elapsed(), Usage::of(&self.cluster)?.since(&before));
        let resident_bytes = resident_bytes(&self.cluster.server)?;
        let (allocations, grown_bytes) = (self.submitted, self.above_base(resident_bytes));
        Row { work, count, took, usage, allocations, resident_bytes, grown_bytes }.print();
        Ok(())
    }

    fn connect(&mut self, count: u64) -> Result<()> {
        for wave in chunks(0..count, NODES_AT_ONCE) {
            wave.clone().for_each(|number| self.fleet.add(workload::node(self.args, number)));
            self.await_count("nodes in session", wave.end, |tally| tally.in_session)?;
        }
        Ok(())
    }

    fn place(&mut self, count: u64) -> Result<()> {
        let (args, client, goal) = (self.args, &self.client, self.submitted + count);
        let jobs = chunks(self.submitted..goal, args.job_size);
        let submit = |instances: Range<u64>| {
            let id = format!("load-{}", instances.start);
            let job = workload::job(args, &id, instances.end - instances.start);
            client.put(&routes::register_job(), &job).map(drop).context("cannot submit a job")
        };
        thread::scope(|scope| {
            let start = |first| {
                let mut share = jobs.clone().skip(first).step_by(SUBMITTERS);
                scope.spawn(move || share.try_for_each(submit))
            };
            let threads: Vec<_> = (0..SUBMITTERS).map(start).collect();
            threads.into_iter().try_for_each(|it| it.join().expect("a submitter does not panic"))
        })?;
        self.submitted = goal;
        self.await_count("placements", goal, |tally| tally.placed)
    }

    fn summarize(&self) -> Result<()> {
        let Tally { heartbeats, late_heartbeats, longest_heartbeat, .. } = self.fleet.tally();
        println!(
            "\nHeartbeats: {heartbeats} answered, {late_heartbeats} after the next was due, the \
             slowest in {longest_heartbeat:.2?}. No node was taken for down."
        );
        let stored = self.cluster.stored_bytes()?;
        let each = kibibytes_each(stored, self.submitted);
        println!("Store: {} MiB, or {each} KiB for each allocation.", stored >> 20);
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        let (nodes, found_before) = (self.args.nodes, self.fleet.tally().found_running);
        self.cluster.server.kill();
        while self.fleet.tally().in_session > 0 {
            thread::sleep(POLL);
        }
        let began = Instant::now();
        self.cluster.server.start_again()?;
        self.await_leader()?;
        let leads = began.elapsed();
        self.await_count("nodes in session", nodes, |tally| tally.in_session)?;

        let server = &self.cluster.server;
        let (back, cpu) = (began.elapsed(), process_time(server)?);
        let (resident, peak) = (resident_bytes(server)?, peak_resident_bytes(server)?);
        let each = kibibytes_each(self.above_base(resident), self.submitted);
        println!("Restart: it leads after {leads:.2?}, and has every node after {back:.2?}.");
        println!(
            "That took {cpu:.2?} of CPU and at most {} MiB. It holds {} MiB, or {each} KiB each.",
            peak >> 20,
            resident >> 20
        );
        let (found, submitted) = (self.fleet.tally().found_running - found_before, self.submitted);
        ensure!(found == submitted, "{found} of {submitted} allocations run after the restart");
        println!("All {found} allocations are still running.");
        Ok(())
    }

    fn above_base(&self, bytes: u64) -> u64 {
        self.base_bytes.map_or(0, |base| bytes.saturating_sub(base))
    }

    fn await_leader(&mut self) -> Result<()> {
        let client = self.client.clone();
        let leads = || client.get(&routes::leader()).is_ok_and(|leader| !leader.is_empty());
        self.await_count("leaders", 1, |_| leads().into())
    }

    fn await_running(&mut self) -> Result<()> {
        self.await_count("confirmed reports", self.submitted, |tally| tally.running)
    }

    fn await_count(&mut self, what: &str, goal: u64, count: impl Fn(&Tally) -> u64) -> Result<()> {
        let (mut most, mut rose_at) = (0, Instant::now());
        loop {
            self.cluster.check()?;
            let tally = self.fleet.tally();
            if let Some(failure) = tally.failure {
                bail!(failure);
            }
            match count(&tally) {
                seen if seen >= goal => return Ok(()),
                seen if seen > most => (most, rose_at) = (seen, Instant::now()),
                seen => ensure!(rose_at.elapsed() < PATIENCE, "stuck at {seen} of {goal} {what}"),
            }
            thread::sleep(POLL);
        }
    }
}

fn chunks(all: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    let end = all.end;
    all.step_by(size as usize).map(move |start| start..end.min(start + size))
}
