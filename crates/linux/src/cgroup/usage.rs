//! What a cgroup has used.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{exists, nested, read_fields, read_number};
use super::group::nested_in;
use super::{Cgroup, Controller};
use crate::Result;

/// Totals since the cgroup was made, and its memory now. What the host does not count is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_total: Duration,
    pub cpu_user: Duration,
    pub cpu_system: Duration,
    pub throttled_periods: u64,
    pub throttled_time: Duration,
    /// All that is charged to it, page cache included.
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub rss_bytes: u64,
    pub cache_bytes: u64,
    pub swap_bytes: u64,
}

impl Cgroup {
    /// How many of its processes the kernel has killed for want of memory.
    pub fn oom_kills(&self) -> Result<u64> {
        let count = |directory: &Path, file| fields(directory, file, ["oom_kill"]).map(|[it]| it);
        let sum = |directories: Vec<PathBuf>, file| -> Result<u64> {
            directories.iter().map(|directory| count(directory, file)).sum()
        };
        // v1 counts only in the victim's own cgroup.
        let mut kills =
            sum(nested_in(self.owned_in_v1(Controller::Memory))?, "memory.oom_control")?;
        for top in self.owned_in_v2() {
            // v2 adds up nested ones, removed ones too, unless it is mounted `memory_localevents`.
            kills += count(top, "memory.events")?.max(sum(nested(top)?, "memory.events.local")?);
        }
        Ok(kills)
    }

    /// `None` if the cgroup is absent.
    pub fn usage(&self) -> Result<Option<Usage>> {
        let mut usage = Usage::default();
        for directory in self.owned_in_v2() {
            if exists(directory)? {
                usage.read_v2(directory)?;
            }
        }
        let mut v1 = |controller, read: fn(&mut Usage, &Path) -> Result<()>| {
            self.owned_in_v1(controller).try_for_each(|directory| read(&mut usage, directory))
        };
        v1(Controller::Cpuacct, Usage::read_v1_cpu_time)?;
        v1(Controller::Cpu, Usage::read_v1_throttling)?;
        v1(Controller::Memory, Usage::read_v1_memory)?;
        Ok((!self.directories()?.is_empty()).then_some(usage))
    }
}

impl Usage {
    fn read_v2(&mut self, directory: &Path) -> Result<()> {
        let keys = ["usage_usec", "user_usec", "system_usec", "throttled_usec", "nr_throttled"];
        let [times @ .., periods] = fields(directory, "cpu.stat", keys)?;
        [self.cpu_total, self.cpu_user, self.cpu_system, self.throttled_time] =
            times.map(Duration::from_micros);
        self.throttled_periods = periods;
        self.memory_bytes = number(directory, "memory.current")?;
        self.peak_memory_bytes = number(directory, "memory.peak")?;
        self.swap_bytes = number(directory, "memory.swap.current")?;
        [self.rss_bytes, self.cache_bytes] = fields(directory, "memory.stat", ["anon", "file"])?;
        Ok(())
    }

    fn read_v1_cpu_time(&mut self, directory: &Path) -> Result<()> {
        let time = |file| number(directory, file).map(Duration::from_nanos);
        self.cpu_total = time("cpuacct.usage")?;
        self.cpu_user = time("cpuacct.usage_user")?;
        self.cpu_system = time("cpuacct.usage_sys")?;
        Ok(())
    }

    fn read_v1_throttling(&mut self, directory: &Path) -> Result<()> {
        let [periods, time] = fields(directory, "cpu.stat", ["nr_throttled", "throttled_time"])?;
        (self.throttled_periods, self.throttled_time) = (periods, Duration::from_nanos(time));
        Ok(())
    }

    fn read_v1_memory(&mut self, directory: &Path) -> Result<()> {
        self.memory_bytes = number(directory, "memory.usage_in_bytes")?;
        self.peak_memory_bytes = number(directory, "memory.max_usage_in_bytes")?;
        [self.rss_bytes, self.cache_bytes, self.swap_bytes] =
            fields(directory, "memory.stat", ["total_rss", "total_cache", "total_swap"])?;
        Ok(())
    }
}

fn number(directory: &Path, file: &str) -> Result<u64> {
    Ok(read_number(directory, file)?.unwrap_or(0))
}

fn fields<const N: usize>(directory: &Path, file: &str, keys: [&str; N]) -> Result<[u64; N]> {
    Ok(read_fields(directory, file, keys)?.map(|value| value.unwrap_or(0)))
}
