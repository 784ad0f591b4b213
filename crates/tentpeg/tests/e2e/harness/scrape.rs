//! An agent's metrics, in Prometheus's text.

use std::collections::BTreeSet;

use testkit::wait_for_ok;

use super::Agent;

pub struct Scrape(pub String);

impl Scrape {
    pub const PATH: &str = "metrics?format=prometheus";

    pub fn names(&self) -> BTreeSet<&str> {
        self.samples().map(|(name, ..)| name).collect()
    }

    /// Over the series of `NAME`, or of `NAME LABEL="VALUE" ...`. `None` if there are none.
    pub fn sum(&self, selector: &str) -> Option<f64> {
        let (wanted, pairs) = selector.split_once(' ').unwrap_or((selector, ""));
        let chosen = self.samples().filter(|(name, line, _)| {
            *name == wanted && pairs.split(' ').all(|pair| line.contains(pair))
        });
        chosen.map(|(.., value)| value).reduce(|sum, value| sum + value)
    }

    fn samples(&self) -> impl Iterator<Item = (&str, &str, f64)> {
        self.0.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let value = line.rsplit(' ').next().unwrap().parse().unwrap();
            (line.split(['{', ' ']).next().unwrap(), line, value)
        })
    }
}

impl Agent {
    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        Scrape(self.get_text(Scrape::PATH))
    }

    /// Waits until one scrape has all of these sums.
    #[track_caller]
    pub fn wait_for_metrics(&self, wanted: &[(&str, u32)]) -> Scrape {
        wait_for_ok("the metrics are as wanted", || {
            let scrape = self.scrape();
            match wanted.iter().find(|(of, sum)| scrape.sum(of) != Some(f64::from(*sum))) {
                Some((of, sum)) => Err(format!("{of} is {:?}, not {sum}", scrape.sum(of))),
                None => Ok(scrape),
            }
        })
    }
}
