//! The files that a run writes as it goes, outside its scratch directory, so that they outlast it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::faults::Fault;
use super::gauges::Reading;

pub struct Journal {
    directory: PathBuf,
    start: Instant,
    notes: File,
    samples: File,
    struck: BTreeMap<String, u32>,
}

impl Journal {
    pub fn create(directory: &Path) -> Self {
        fs::create_dir_all(directory).unwrap();
        let [notes, samples] =
            ["journal", "samples.tsv"].map(|name| File::create(directory.join(name)).unwrap());
        let (directory, start) = (directory.to_owned(), Instant::now());
        Self { directory, start, notes, samples, struck: BTreeMap::new() }
    }

    pub fn note(&self, text: impl AsRef<str>) {
        let seconds = self.start.elapsed().as_secs_f64();
        for line in text.as_ref().lines() {
            writeln!(&self.notes, "{seconds:9.3}  {line}").unwrap();
        }
    }

    pub fn note_fault(&mut self, fault: Fault, has_struck: bool) {
        let name = format!("{fault:?}");
        self.note(format!("    {name}{}", if has_struck { "" } else { " found no target" }));
        let kind = name.split('(').next().unwrap();
        *self.struck.entry(kind.to_owned()).or_default() += u32::from(has_struck);
    }

    pub fn note_tally(&self) {
        self.note(format!(
            "{} faults struck: {:?}",
            self.struck.values().sum::<u32>(),
            self.struck
        ));
    }

    pub fn record(&self, round: u32, readings: &[Reading]) {
        if round == 0 {
            let gauges: Vec<_> = readings.iter().map(|it| it.gauge.as_str()).collect();
            writeln!(&self.samples, "round\t{}", gauges.join("\t")).unwrap();
        }
        let values: Vec<_> = readings.iter().map(|it| it.value.to_string()).collect();
        writeln!(&self.samples, "{round}\t{}", values.join("\t")).unwrap();
        self.note("  at rest");
    }

    pub fn keep_log(&self, agent: &str, log: &str) {
        fs::write(self.directory.join(format!("{agent}.log")), log).unwrap();
    }
}
