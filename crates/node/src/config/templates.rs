//! How long a node lets the changes of a template settle.

use std::time::Duration;

use model::Quiet;

const DEFAULT_MIN: Duration = Duration::from_secs(5);
const DEFAULT_MAX: Duration = Duration::from_mins(4);

#[derive(Debug, Clone, Copy, Default)]
pub struct TemplatesConfig {
    /// For a template that does not say.
    pub wait: Quiet,
    /// No template's `min` is below this one, nor its `max` above.
    pub wait_bounds: Quiet,
}

impl TemplatesConfig {
    /// How long a change must stand before it is written, and the longest that it is held back.
    pub(crate) fn quiet_for(&self, own: Quiet) -> (Duration, Duration) {
        let min = own.min.or(self.wait.min).unwrap_or(DEFAULT_MIN);
        let max = own.max.or(self.wait.max).unwrap_or(DEFAULT_MAX.max(min));
        let Quiet { min: lowest, max: highest } = self.wait_bounds;
        let bounded =
            |it: Duration| it.max(lowest.unwrap_or(it)).min(highest.unwrap_or(Duration::MAX));
        (bounded(min), bounded(max))
    }
}
