//! What an agent's `telemetry` block asks for.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Telemetry {
    /// The value of a `host` label on every series.
    pub host: Option<String>,
    pub publishes_host_usage: bool,
    pub publishes_task_usage: bool,
    pub summarizes_dispatched_jobs: bool,
    /// Prefixes of dotted names, and whether each is published.
    pub prefixes: Vec<(String, bool)>,
    /// For a name that has none of `prefixes`.
    pub publishes_by_default: bool,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            host: None,
            publishes_host_usage: true,
            publishes_task_usage: false,
            summarizes_dispatched_jobs: true,
            prefixes: Vec::new(),
            publishes_by_default: true,
        }
    }
}

impl Telemetry {
    /// The longest prefix decides and, of two alike, the one that blocks.
    pub(super) fn publishes(&self, name: &str) -> bool {
        let matching = self.prefixes.iter().filter(|(prefix, _)| name.starts_with(prefix));
        let deciding = matching.max_by_key(|(prefix, allows)| (prefix.len(), !allows));
        deciding.map_or(self.publishes_by_default, |(_, allows)| *allows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_prefix_decides() {
        let prefixes = [("a", false), ("a.b", true), ("c", false), ("c", true)];
        let prefixes = prefixes.map(|(prefix, allows)| (prefix.to_owned(), allows)).into();
        let telemetry = Telemetry { prefixes, ..Telemetry::default() };
        let published = ["a.x", "a.b.x", "c.x", "d"].map(|name| telemetry.publishes(name));
        assert_eq!(published, [false, true, false, true]);
    }
}
