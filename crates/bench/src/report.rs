//! Figures set against targets, as Markdown and as JSON.

use std::fmt;

use serde::Serialize;

use crate::machine::Hardware;
use crate::samples::{Figure, Samples};
use crate::trials::Trial;

/// Past this load from other programs, a time says little.
const QUIET_CORES: f64 = 0.1;

#[derive(Serialize)]
pub struct Report {
    pub hardware: Hardware,
    pub tables: Vec<Table>,
}

#[derive(Serialize)]
pub struct Table {
    title: String,
    rows: Vec<Row>,
    subject: Series,
    baseline: Option<Series>,
}

/// The runs of one trial.
#[derive(Serialize)]
pub struct Series {
    pub name: String,
    pub trial: Trial,
    pub samples: Samples,
    pub failure: Option<String>,
}

#[derive(Serialize)]
struct Row {
    what: &'static str,
    figure: Figure,
    value: Option<f64>,
    baseline: Option<f64>,
    ratio: Option<f64>,
    target: Option<Target>,
    met: Option<bool>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The baseline is at least this many times the value.
    TimesLess(f64),
    /// The value is at most this many times the baseline.
    AtMostTimes(f64),
    /// The value exceeds the baseline by at most this.
    AtMostMore(f64),
    AtMost(f64),
    AtLeast(f64),
}

impl Report {
    pub fn has_failures(&self) -> bool {
        self.tables.iter().flat_map(Table::series).any(|series| series.failure.is_some())
    }
}

impl Table {
    pub fn new(title: String, subject: Series, baseline: Option<Series>) -> Self {
        Self { title, rows: Vec::new(), subject, baseline }
    }

    pub fn row(mut self, what: &'static str, figure: Figure, target: Option<Target>) -> Self {
        let value = self.subject.summary(figure);
        let baseline = self.baseline.as_ref().and_then(|series| series.summary(figure));
        let ratio = target.and_then(|target| target.ratio(value?, baseline?));
        let met = target.and_then(|target| target.is_met(value?, baseline));
        self.rows.push(Row { what, figure, value, baseline, ratio, target, met });
        self
    }

    fn series(&self) -> impl Iterator<Item = &Series> {
        std::iter::once(&self.subject).chain(&self.baseline)
    }
}

impl Series {
    /// The runs that came before a failure are not judged without it.
    fn summary(&self, figure: Figure) -> Option<f64> {
        self.samples.summary(figure).filter(|_| self.failure.is_none())
    }
}

impl Target {
    fn ratio(self, value: f64, baseline: f64) -> Option<f64> {
        match self {
            Self::TimesLess(_) => Some(baseline / value.max(0.0)),
            Self::AtMostTimes(_) => Some(value / baseline),
            Self::AtMostMore(_) | Self::AtMost(_) | Self::AtLeast(_) => None,
        }
    }

    fn is_met(self, value: f64, baseline: Option<f64>) -> Option<bool> {
        Some(match self {
            Self::TimesLess(times) => value * times <= baseline?,
            Self::AtMostTimes(times) => value <= baseline? * times,
            Self::AtMostMore(more) => value <= baseline? + more,
            Self::AtMost(most) => value <= most,
            Self::AtLeast(least) => value >= least,
        })
    }

    fn describe(self, figure: Figure) -> String {
        match self {
            Self::TimesLess(times) => format!("{times} times less"),
            Self::AtMostTimes(times) => format!("at most {} times", rounded(times)),
            Self::AtMostMore(more) => format!("at most {} more", with_unit(figure, more)),
            Self::AtMost(most) => format!("at most {}", with_unit(figure, most)),
            Self::AtLeast(least) => format!("at least {}", with_unit(figure, least)),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let baseline = self.baseline.as_ref().map_or("", |series| &series.name);
        line(out, [&self.title, &self.subject.name, baseline, "Ratio", "Target", "Met"])?;
        line(out, ["---", "--:", "--:", "--:", "---", "---"])?;
        self.rows
            .iter()
            .try_for_each(|row| line(out, row.cells().map(Option::unwrap_or_default)))?;
        for Series { trial, samples, failure, .. } in self.series() {
            if let Some(failure) = failure {
                writeln!(out, "\nFAILED {trial}: {failure}")?;
            }
            if let Some(cores) =
                samples.summary(Figure::ForeignCores).filter(|&it| it > QUIET_CORES)
            {
                writeln!(out, "\nOther work took up to {cores:.1} cores beside {trial}")?;
            }
        }
        Ok(())
    }
}

impl Row {
    fn cells(&self) -> [Option<String>; 6] {
        [
            Some(self.what.into()),
            self.value.map(|value| with_unit(self.figure, value)),
            self.baseline.map(|value| with_unit(self.figure, value)),
            self.ratio.map(rounded),
            self.target.map(|target| target.describe(self.figure)),
            self.met.map(|met| if met { "yes" } else { "NO" }.into()),
        ]
    }
}

fn line(out: &mut fmt::Formatter, cells: [impl fmt::Display; 6]) -> fmt::Result {
    let [what, value, baseline, ratio, target, met] = cells;
    writeln!(
        out,
        "| {what:35} | {value:>10} | {baseline:>10} | {ratio:>5} | {target:18} | {met:3} |"
    )
}

fn with_unit(figure: Figure, value: f64) -> String {
    const MIB: f64 = (1 << 20) as f64;
    let (value, unit) = match figure {
        Figure::EmptyBytes | Figure::BytesPerTask if value >= MIB => (value / MIB, " MiB"),
        Figure::EmptyBytes | Figure::BytesPerTask => (value / 1024.0, " KiB"),
        Figure::IdleCores | Figure::ForeignCores => (value * 100.0, "%"),
        Figure::LoggedBytesPerSecond => (value / 1e6, " MB/s"),
        Figure::LostLines => (value, ""),
        _ if value < 1.0 => (value * 1000.0, " ms"),
        _ => (value, " s"),
    };
    rounded(value) + unit
}

/// To three digits, but never within the whole part, and with no trailing zero.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0);
    let scale = 10f64.powf(decimals);
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_up_to_its_bound() {
        let bounds = [
            (Target::TimesLess(25.0), 4.0, 4.1),
            (Target::AtMostTimes(12.0), 1200.0, 1201.0),
            (Target::AtMostMore(1.0), 101.0, 101.1),
            (Target::AtMost(0.0), 0.0, 1.0),
            (Target::AtLeast(198.0), 198.0, 197.0),
        ];
        for (target, within, past) in bounds {
            assert_eq!(target.is_met(within, Some(100.0)), Some(true));
            assert_eq!(target.is_met(past, Some(100.0)), Some(false));
        }
        assert_eq!(Target::TimesLess(25.0).is_met(1.0, None), None);
    }

    #[test]
    fn a_figure_has_three_digits_and_its_unit() {
        assert_eq!(with_unit(Figure::Start, 0.008_126), "8.13 ms");
        assert_eq!(with_unit(Figure::Start, 39.04), "39 s");
        assert_eq!(with_unit(Figure::BytesPerTask, 146_800.0), "143 KiB");
        assert_eq!(with_unit(Figure::IdleCores, 0.000_123), "0.0123%");
        assert_eq!(with_unit(Figure::LostLines, 0.0), "0");
        assert_eq!(with_unit(Figure::LostLines, 12_345.0), "12345");
    }
}
