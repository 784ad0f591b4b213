//! Judges whether a gauge has grown.
//!
//! The first third of a run warms up. A gauge has grown if its least value in the last third is over
//! its least in the middle third by more than its slack. Work in flight only ever adds to a reading,
//! so the least is the one without noise, and a leak raises it.

use std::fmt::Write;

use super::gauges::Reading;

/// Three for each third.
pub const FEWEST_SAMPLES: usize = 9;

/// How many of this many samples are not judged.
pub fn warm_up(samples: usize) -> usize {
    samples - 2 * (samples / 3)
}

/// The readings of each round, which are of the same gauges in the same order.
#[derive(Default)]
pub struct Samples(Vec<Vec<Reading>>);

pub struct Verdict {
    pub gauge: String,
    middle: u64,
    last: u64,
    slack: u64,
}

impl Verdict {
    pub fn has_grown(&self) -> bool {
        self.last > self.middle + self.slack
    }
}

impl Samples {
    pub fn add(&mut self, readings: Vec<Reading>) {
        self.0.push(readings);
    }

    pub fn judge(&self) -> Vec<Verdict> {
        let judged = &self.0[warm_up(self.0.len())..];
        let (middle, last) = judged.split_at(judged.len() / 2);
        let verdict = |(index, Reading { gauge, slack, .. }): (usize, &Reading)| {
            let least = |third: &[Vec<Reading>]| third.iter().map(|it| it[index].value).min();
            let [middle, last] = [middle, last].map(|third| least(third).unwrap());
            Verdict { gauge: gauge.clone(), middle, last, slack: *slack }
        };
        self.0[0].iter().enumerate().map(verdict).collect()
    }
}

pub fn table(verdicts: &[Verdict]) -> String {
    let mut table = format!("{:<40}{:>8}{:>8}{:>8}", "least of", "middle", "last", "slack");
    for verdict @ Verdict { gauge, middle, last, slack } in verdicts {
        let word = if verdict.has_grown() { "GROWN" } else { "flat" };
        write!(table, "\n{gauge:<40}{middle:>8}{last:>8}{slack:>8}  {word}").unwrap();
    }
    table
}

#[test]
fn a_leak_is_told_from_a_warm_up_and_from_noise() {
    let has_grown = |values: [u64; 9], slack| {
        let sample = |value| vec![Reading { gauge: String::new(), value, slack }];
        Samples(values.map(sample).into()).judge()[0].has_grown()
    };
    assert!(!has_grown([1, 3, 5, 7, 7, 7, 7, 7, 7], 0));
    assert!(!has_grown([7, 7, 7, 7, 9, 7, 30, 7, 40], 0));
    assert!(has_grown([7, 7, 7, 7, 30, 7, 8, 8, 8], 0));
    assert!(has_grown([1, 2, 3, 4, 5, 6, 7, 8, 9], 2));
    assert!(!has_grown([1, 2, 3, 4, 5, 6, 7, 8, 9], 3));
}
