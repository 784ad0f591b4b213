//! What trials measure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each is in seconds, unless it says otherwise.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    NodeReady,
    /// The mean load from outside the trial, in cores.
    ForeignCores,

    SubmitToProcess,
    StopToGone,
    BatchComplete,

    EmptyBytes,
    BytesPerTask,
    IdleCores,
    Start,
    StartCpu,
    RestartToFirstAnswer,
    RestartToLastAnswer,
    RestartCpu,
    Stop,
    StopCpu,

    LoggedBytesPerSecond,
    LostLines,
    NeighbourDelay,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Samples(BTreeMap<Figure, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, figure: Figure, value: f64) {
        self.0.entry(figure).or_default().push(value);
    }

    pub fn merge(&mut self, other: Self) {
        for (figure, values) in other.0 {
            self.0.entry(figure).or_default().extend(values);
        }
    }

    /// The median, but for what no other run can make up for.
    pub fn summary(&self, figure: Figure) -> Option<f64> {
        let mut values = self.0.get(&figure)?.clone();
        values.sort_by(f64::total_cmp);
        match figure {
            Figure::LostLines | Figure::ForeignCores => values.last().copied(),
            _ => values.get(values.len() / 2).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_run_shows_in_lost_lines_and_not_in_a_time() {
        let mut all = Samples::default();
        for value in [0.0, 7.0, 1.0] {
            let mut run = Samples::default();
            run.add(Figure::Start, value);
            run.add(Figure::LostLines, value);
            all.merge(run);
        }
        assert_eq!(all.summary(Figure::Start), Some(1.0));
        assert_eq!(all.summary(Figure::LostLines), Some(7.0));
        assert_eq!(all.summary(Figure::Stop), None);
    }
}
