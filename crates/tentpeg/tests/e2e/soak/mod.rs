//! A long run of mixed work under faults, which must leave nothing behind and grow nothing.
//! `scripts/soak` runs it. The clock paces the rounds and the faults, and judges nothing.

mod cast;
mod churn;
mod faults;
mod flatness;
mod gauges;
mod journal;
mod residents;
mod rest;
mod schedule;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

use testkit::{Isolation, PATIENCE};

use self::cast::Cluster;
use self::churn::Churn;
use self::flatness::Samples;
use self::journal::Journal;
use self::residents::Residents;
use self::schedule::{Blow, Round};

#[test]
#[ignore = "scripts/soak runs it"]
fn nothing_leaks_or_grows_under_churn_and_faults() {
    let seed = number("TENTPEG_TEST_SOAK_SEED", 1);
    let length = Duration::from_secs(number("TENTPEG_TEST_SOAK_SECONDS", 3600));
    let binary = path("TENTPEG_TEST_SOAK_BINARY", env!("CARGO_BIN_EXE_tentpeg"));
    let reports = path("TENTPEG_TEST_SOAK_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/soak"));
    let rounds = schedule::deal(seed, length);

    Isolation::default().deadline(4 * length + 10 * PATIENCE).run(|| {
        // A plugin's outage can leave several pauses of 30 s, one after another.
        testkit::lengthen_waits(2 * PATIENCE);
        let journal = Journal::create(&reports);
        journal.note(format!("seed {seed}: {} rounds of {}", rounds.len(), binary.display()));
        let Some(cluster) = Cluster::start(&binary) else { return };
        let residents = Residents::settle(&cluster);
        let mut soak = Soak { cluster, residents, journal, samples: Samples::default() };

        let start = Instant::now();
        for round in &rounds {
            thread::sleep(round.due().saturating_sub(start.elapsed()));
            soak.play(round);
        }
        soak.finish();
    });
}

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect("a whole number"))
}

fn path(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or(default.into(), PathBuf::from)
}

struct Soak {
    cluster: Cluster,
    residents: Residents,
    journal: Journal,
    samples: Samples,
}

impl Soak {
    /// Every round ends with the same work running, so its samples can be compared with any other's.
    fn play(&mut self, round: &Round) {
        let [at_start, at_stop, at_deletion] = &round.blows;
        let churn = Churn::new(round);

        self.journal.note(format!("round {}: start jobs", round.number));
        churn.start(&self.cluster);
        self.suffer(at_start);
        churn.wait_until_up(&self.cluster);

        self.journal.note("  stop jobs");
        churn.stop(&self.cluster);
        self.suffer(at_stop);
        churn.wait_until_released(&self.cluster);

        self.journal.note("  delete volumes");
        let deletions = self.cluster.start_deleting(&churn.volumes());
        self.suffer(at_deletion);
        self.cluster.finish_deleting(deletions);

        self.residents.check();
        rest::wait_for_rest(&self.cluster, &self.residents);
        let readings = gauges::read(&self.cluster);
        self.journal.record(round.number, &readings);
        self.samples.add(readings);
    }

    fn suffer(&mut self, blow: &Blow) {
        if blow.faults.is_empty() {
            return;
        }
        thread::sleep(blow.after);
        for fault in &blow.faults {
            let has_struck = fault.strike(&mut self.cluster, &mut self.residents);
            self.journal.note_fault(*fault, has_struck);
        }
        thread::sleep(blow.lasts);
        faults::heal(&mut self.cluster);
        self.journal.note("    healed");
    }

    fn finish(self) {
        let Self { cluster, mut residents, journal, samples } = self;
        let verdicts = samples.judge();
        journal.note(flatness::table(&verdicts));

        residents.check_on_fresh_mounts(&cluster);
        journal.note(residents.summary());
        journal.note_tally();
        rest::empty(&cluster, &residents);
        journal.note("every job is stopped, and each node's audit is clean");
        cluster.agents().for_each(|(name, agent)| journal.keep_log(name, &agent.process.output()));
        cluster.take_down();
        journal.note("nothing is left on the host");

        let grown = verdicts.iter().filter(|it| it.has_grown()).map(|it| &it.gauge);
        let grown: Vec<_> = grown.collect();
        assert!(grown.is_empty(), "these have grown: {grown:?}");
        journal.note("passed");
    }
}
