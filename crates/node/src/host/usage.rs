//! What a task uses. Nothing is sampled until someone asks.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use linux::cgroup::Usage;
use model::call::TaskUsage;
use model::{AttemptId, Timestamp};

use super::Host;
use crate::lock;

/// The kernel counts in ticks of up to 10 ms, so a shorter span would show noise.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);

/// The reading that each attempt's CPU use is next measured from.
#[derive(Default)]
pub(super) struct Samples(Mutex<BTreeMap<AttemptId, (Timestamp, Usage)>>);

impl Samples {
    pub fn forget(&self, attempt: &AttemptId) {
        lock(&self.0).remove(attempt);
    }
}

impl Host {
    /// CPU use is since the last time of asking, or else since the task started.
    pub fn usage(&self, attempt: &AttemptId, started_at: Timestamp) -> linux::Result<TaskUsage> {
        let at = linux::now();
        let Some(usage) = self.cgroup(attempt).map_or(Ok(None), |cgroup| cgroup.usage())? else {
            return Ok(TaskUsage { at, ..TaskUsage::default() });
        };
        let mut samples = lock(&self.samples.0);
        let (since, before) =
            samples.get(attempt).copied().unwrap_or((started_at, Usage::default()));
        if at.since(since) >= SHORTEST_SPAN {
            samples.insert(attempt.clone(), (at, usage));
        }
        let span = at.since(since).max(Duration::from_millis(10));
        let cores = |now: Duration, then| now.saturating_sub(then).div_duration_f64(span);
        Ok(TaskUsage {
            at,
            user_percent: 100.0 * cores(usage.cpu_user, before.cpu_user),
            system_percent: 100.0 * cores(usage.cpu_system, before.cpu_system),
            cpu_mhz: f64::from(self.info.capacity.core_mhz)
                * cores(usage.cpu_total, before.cpu_total),
            throttled_periods: usage.throttled_periods,
            throttled_time: usage.throttled_time,
            memory_bytes: usage.memory_bytes,
            peak_memory_bytes: usage.peak_memory_bytes,
            rss_bytes: usage.rss_bytes,
            cache_bytes: usage.cache_bytes,
            swap_bytes: usage.swap_bytes,
        })
    }
}
