//! The series of one scrape, and the two forms in which they are served.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use api::{MetricsCounter, MetricsGauge, MetricsSummary};
use model::Timestamp;

use super::Telemetry;

pub type Label = (&'static str, String);

pub struct Sheet<'a> {
    pub telemetry: &'a Telemetry,
    /// By name, with dots as in Nomad's manual.
    families: BTreeMap<&'static str, Family>,
    withheld: usize,
}

struct Family {
    help: &'static str,
    is_counter: bool,
    samples: Vec<(Rc<[Label]>, f64)>,
}

/// Adds series that have the same labels.
pub struct Row<'s, 'a> {
    sheet: &'s mut Sheet<'a>,
    labels: Rc<[Label]>,
}

pub trait Number {
    fn value(self) -> f64;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            fn value(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(u32, u64, i64, usize, f64);

impl Number for bool {
    fn value(self) -> f64 {
        self.into()
    }
}

pub fn label(name: &'static str, value: impl ToString) -> Label {
    (name, value.to_string())
}

impl<'a> Sheet<'a> {
    pub fn new(telemetry: &'a Telemetry) -> Self {
        Self { telemetry, families: BTreeMap::new(), withheld: 0 }
    }

    pub fn row(&mut self, labels: impl IntoIterator<Item = Label>) -> Row<'_, 'a> {
        let host = self.telemetry.host.iter().map(|host| label("host", host));
        Row { labels: host.chain(labels).collect(), sheet: self }
    }

    /// Passes on whether an object may be shown, and counts one that may not.
    pub fn admits(&mut self, is_allowed: bool) -> bool {
        self.withheld += usize::from(!is_allowed);
        is_allowed
    }

    /// Adds the series about the scrape itself, without which a missing series would look healthy.
    pub fn finish(&mut self, is_complete: bool) {
        let withheld = self.withheld;
        self.row([])
            .gauge("tentpeg.scrape.withheld", "Objects that the token may not see.", withheld)
            .gauge("tentpeg.scrape.complete", "0 if a part did not answer in time.", is_complete);
    }

    pub fn summary(&self, now: Timestamp) -> MetricsSummary {
        let mut summary = MetricsSummary::at(now);
        for (name, family) in &self.families {
            for (labels, value) in &family.samples {
                let labels = labels.iter().map(|(key, text)| (key.to_string(), text.clone()));
                let (name, labels) = (name.to_string(), labels.collect());
                if family.is_counter {
                    summary.counters.push(MetricsCounter { name, labels, sum: *value });
                } else {
                    summary.gauges.push(MetricsGauge { name, labels, value: *value });
                }
            }
        }
        summary
    }
}

impl Row<'_, '_> {
    pub fn gauge(self, name: &'static str, help: &'static str, value: impl Number) -> Self {
        self.add(name, help, false, value.value())
    }

    pub fn counter(self, name: &'static str, help: &'static str, value: impl Number) -> Self {
        self.add(name, help, true, value.value())
    }

    fn add(self, name: &'static str, help: &'static str, is_counter: bool, value: f64) -> Self {
        if self.sheet.telemetry.publishes(name) {
            let new = || Family { help, is_counter, samples: Vec::new() };
            let family = self.sheet.families.entry(name).or_insert_with(new);
            family.samples.push((self.labels.clone(), value));
        }
        self
    }
}

/// Prometheus's text format.
impl Display for Sheet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, Family { help, is_counter, samples }) in &self.families {
            let name = name.replace('.', "_");
            // Prometheus wants `_total` on counters alone, and some of Nomad's names differ.
            let kind = match (is_counter, name.ends_with("_total")) {
                (true, true) => "counter",
                (false, false) => "gauge",
                _ => "untyped",
            };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, value) in samples {
                f.write_str(&name)?;
                write_labels(f, labels)?;
                writeln!(f, " {value}")?;
            }
        }
        Ok(())
    }
}

fn write_labels(f: &mut fmt::Formatter<'_>, labels: &[Label]) -> fmt::Result {
    for (index, (name, text)) in labels.iter().enumerate() {
        write!(f, "{}{name}=\"", if index == 0 { '{' } else { ',' })?;
        for character in text.chars() {
            match character {
                '\n' => f.write_str("\\n")?,
                '"' | '\\' => write!(f, "\\{character}")?,
                _ => fmt::Write::write_char(f, character)?,
            }
        }
        f.write_str("\"")?;
    }
    f.write_str(if labels.is_empty() { "" } else { "}" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_familys_samples_stay_together_and_a_label_stays_text() {
        let telemetry = Telemetry::default();
        let mut sheet = Sheet::new(&telemetry);
        sheet.row([]).gauge("a.up", "Up.", true).counter("b.done", "Done.", 7_u32);
        sheet.row([label("job", "x\"} 1\n\\"), label("task", "é")]).gauge("a.up", "Up.", 0.5);
        let expected = r#"# HELP a_up Up.
# TYPE a_up gauge
a_up 1
a_up{job="x\"} 1\n\\",task="é"} 0.5
# HELP b_done Done.
# TYPE b_done untyped
b_done 7
"#;
        assert_eq!(sheet.to_string(), expected);
    }
}
