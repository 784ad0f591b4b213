//! The command line, the trials that it asks for, and the targets.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum, value_parser};

use crate::job::MOST_TASKS;
use crate::machine::Hardware;
use crate::report::Target::{AtLeast, AtMost, AtMostMore, AtMostTimes, TimesLess};
use crate::report::{Report, Series, Table};
use crate::samples::{Figure, Samples};
use crate::trials::{Trial, Workload};

/// Measures one node of Tentpeg, and of Nomad if it is given. It needs root.
///
/// Tables go to standard error, and JSON with every sample to standard output. The exit status is
/// 1 if a trial failed, and does not depend on the targets.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
pub struct Plan {
    /// A release build of Tentpeg
    #[arg(value_parser = binary)]
    tentpeg: PathBuf,
    /// Nomad's binary, for the ratios
    #[arg(value_parser = binary)]
    nomad: Option<PathBuf>,
    /// Take only these measures
    #[arg(long, value_delimiter = ',', value_name = "MEASURES")]
    only: Vec<Measure>,
    /// How often to run each trial
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// The tasks of `fleet`, and the smaller size of `scale`
    #[arg(long, default_value_t = 200, value_parser = count())]
    tasks: usize,
    /// The larger size of `scale`
    #[arg(long, default_value_t = 2000, value_parser = count())]
    many_tasks: usize,
    /// The tasks of `batch`
    #[arg(long, default_value_t = 300, value_parser = count())]
    batch_tasks: usize,
    /// How long `fleet` watches idle CPU. The pauses of all trials shrink with it
    #[arg(long, default_value = "20", value_parser = seconds)]
    idle_seconds: Duration,
    /// The flood of `logs`, in MB a second
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=10_000))]
    log_rate: u32,
    /// How long the flood lasts. All of it is kept on disk until the trial ends
    #[arg(long, default_value = "5", value_parser = seconds)]
    log_seconds: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// One task's start and stop
    Single,
    /// Many tasks: their start, memory, idle CPU, and the agent's restart
    Fleet,
    /// Many tasks that exit at once
    Batch,
    /// How costs grow with the number of tasks. Tentpeg only
    Scale,
    /// A task that floods its log. Tentpeg only
    Logs,
}

impl Plan {
    /// Prints each table as soon as it is known, so that a run that is cut short is not wasted.
    pub fn carry_out(&self) -> Result<Report> {
        let hardware = Hardware::describe()?;
        eprintln!("{hardware}\n");
        let all = Measure::value_variants().iter();
        let wanted = all.filter(|measure| self.only.is_empty() || self.only.contains(measure));
        let tables = wanted.map(|measure| match measure {
            Measure::Single => self.single(),
            Measure::Fleet => self.fleet(),
            Measure::Batch => self.batch(),
            Measure::Scale => self.scale(),
            Measure::Logs => self.logs(),
        });
        Ok(Report { hardware, tables: tables.inspect(|table| eprintln!("\n{table}")).collect() })
    }

    fn single(&self) -> Table {
        self.against_nomad("One task".into(), Workload::Single)
            .row("Submit to process", Figure::SubmitToProcess, Some(TimesLess(25.0)))
            .row("Stop until the process is gone", Figure::StopToGone, None)
            .row("Agent's first start to a ready node", Figure::NodeReady, None)
    }

    fn fleet(&self) -> Table {
        self.against_nomad(format!("{} tasks", self.tasks), Workload::Fleet { tasks: self.tasks })
            .row("All started", Figure::Start, Some(TimesLess(70.0)))
            .row("Memory with no task", Figure::EmptyBytes, None)
            .row("Memory per task", Figure::BytesPerTask, Some(TimesLess(250.0)))
            .row("Idle CPU", Figure::IdleCores, Some(TimesLess(100.0)))
            .row(
                "Restart until a task answers",
                Figure::RestartToFirstAnswer,
                Some(TimesLess(20.0)),
            )
            .row("All stopped", Figure::Stop, None)
    }

    fn batch(&self) -> Table {
        let tasks = self.batch_tasks;
        let table = self.against_nomad(format!("{tasks} batch tasks"), Workload::Batch { tasks });
        table.row("All complete", Figure::BatchComplete, Some(TimesLess(30.0)))
    }

    fn scale(&self) -> Table {
        let [many, few] = [self.many_tasks, self.tasks].map(|tasks| {
            // Nothing that is measured at rest is in this table.
            let (workload, rest) = (Workload::Fleet { tasks }, self.idle_seconds / 5);
            self.series(format!("{tasks} tasks"), &self.tentpeg, workload, rest)
        });
        let about_linear = Some(AtMostTimes(1.2 * self.many_tasks as f64 / self.tasks as f64));
        Table::new("Scale".into(), many, Some(few))
            .row("Start", Figure::Start, about_linear)
            .row("Start, CPU time", Figure::StartCpu, about_linear)
            .row("Restart until a task answers", Figure::RestartToFirstAnswer, about_linear)
            .row("Restart until all have answered", Figure::RestartToLastAnswer, about_linear)
            .row("Restart, CPU time", Figure::RestartCpu, about_linear)
            .row("Stop", Figure::Stop, about_linear)
            .row("Stop, CPU time", Figure::StopCpu, about_linear)
    }

    fn logs(&self) -> Table {
        let [flood, calm] = [("Flood", self.log_rate), ("No flood", 0)].map(|(name, rate)| {
            let workload =
                Workload::Logs { megabytes_per_second: rate, duration: self.log_seconds };
            self.series(name.into(), &self.tentpeg, workload, self.idle_seconds)
        });
        // A paced writer can only come near its rate.
        let kept_pace = AtLeast(0.99 * f64::from(self.log_rate) * 1e6);
        Table::new("Logs".into(), flood, Some(calm))
            .row("Logged", Figure::LoggedBytesPerSecond, Some(kept_pace))
            .row("Lines lost", Figure::LostLines, Some(AtMost(0.0)))
            .row("A neighbour's delay, p99", Figure::NeighbourDelay, Some(AtMostMore(0.001)))
            .row("A neighbour's start", Figure::SubmitToProcess, Some(AtMostTimes(2.0)))
    }

    fn against_nomad(&self, title: String, workload: Workload) -> Table {
        let of = |name: &str, binary| self.series(name.into(), binary, workload, self.idle_seconds);
        let tentpeg = of("Tentpeg", &self.tentpeg);
        Table::new(title, tentpeg, self.nomad.as_deref().map(|nomad| of("Nomad", nomad)))
    }

    /// A failure ends the series, and the other series go on.
    fn series(&self, name: String, binary: &Path, workload: Workload, rest: Duration) -> Series {
        let trial = Trial { binary: binary.to_owned(), workload, rest };
        let mut samples = Samples::default();
        let outcome = (1..=self.runs).try_for_each(|run| {
            eprintln!("{trial}, run {run} of {}", self.runs);
            testkit::ask_in_isolation(&trial).map(|more| samples.merge(more))
        });
        Series { name, trial, samples, failure: outcome.err().map(|error| format!("{error:#}")) }
    }
}

fn binary(path: &str) -> std::io::Result<PathBuf> {
    Path::new(path).canonicalize()
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=u64::from(MOST_TASKS))
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=240.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("expected a number from 0.01 to 240")
}
