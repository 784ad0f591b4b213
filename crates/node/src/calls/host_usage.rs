//! How busy the host is. It is measured only when someone asks.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use model::call::{CoreUsage, DiskUsage, Failure, FailureKind, HostUsage};
use rustix::time::{ClockId, clock_gettime};

use super::threads::{apart, blocking};
use crate::lock;
use crate::procfs::{self, CoreTicks};

/// The kernel counts 100 ticks a second. Over fewer than these, a percentage is mostly rounding.
const MIN_TICKS: u64 = 10;

/// Remembers its last sample, against which the next one's CPU percentages are taken. Those of the
/// first are since boot. Clones share that memory.
#[derive(Debug, Clone)]
pub struct HostSampler {
    data_dir: PathBuf,
    core_mhz: u32,
    previous: Arc<Mutex<Samples>>,
}

type Samples = BTreeMap<u16, (CoreTicks, CoreUsage)>;

impl HostSampler {
    /// `data_dir` is any directory on the file system that holds the allocations.
    pub fn new(data_dir: PathBuf, core_mhz: u32) -> Self {
        Self { data_dir, core_mhz, previous: Arc::default() }
    }

    pub async fn sample(&self) -> Result<HostUsage, Failure> {
        let sampler = self.clone();
        let measure = move || {
            sampler.measure().map_err(|error| {
                Failure::new(FailureKind::Internal, format!("cannot measure the host: {error}"))
            })
        };
        blocking(&self.data_dir, move || apart(measure)).await
    }

    fn measure(&self) -> io::Result<HostUsage> {
        let cores = {
            let mut previous = lock(&self.previous);
            advance(&mut previous, procfs::core_ticks()?)
        };
        let busy_cores: f64 = cores.iter().map(|core| 1.0 - core.idle_percent / 100.0).sum();
        let memory = procfs::memory()?;
        Ok(HostUsage {
            at: SystemTime::now().into(),
            uptime: Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default(),
            cores,
            cpu_mhz: busy_cores * f64::from(self.core_mhz),
            memory_total_bytes: memory.total_bytes,
            memory_available_bytes: memory.available_bytes,
            memory_free_bytes: memory.free_bytes,
            disk: disk_usage(&self.data_dir)?,
        })
    }
}

fn advance(samples: &mut Samples, cores: BTreeMap<u16, CoreTicks>) -> Vec<CoreUsage> {
    let usage = |(core, now): (u16, CoreTicks)| {
        let (before, usage) = samples.entry(core).or_insert_with(|| {
            let name = format!("cpu{core}");
            (CoreTicks::default(), CoreUsage { name, idle_percent: 100.0, ..CoreUsage::default() })
        });
        let elapsed = now.total.saturating_sub(before.total);
        if elapsed >= MIN_TICKS {
            // The count of I/O waits, which is part of idle time, can step back.
            let share = |now: u64, then| percent(now.saturating_sub(then).min(elapsed), elapsed);
            usage.user_percent = share(now.user, before.user);
            usage.system_percent = share(now.system, before.system);
            usage.idle_percent = share(now.idle, before.idle);
            *before = now;
        }
        usage.clone()
    };
    cores.into_iter().map(usage).collect()
}

fn disk_usage(path: &Path) -> io::Result<DiskUsage> {
    let disk = rustix::fs::statvfs(path)
        .map_err(|errno| io::Error::new(errno.kind(), format!("{path:?}: {errno}")))?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Ok(DiskUsage {
        path: path.to_string_lossy().into_owned(),
        size_bytes: bytes(disk.f_blocks),
        used_bytes: bytes(disk.f_blocks.saturating_sub(disk.f_bfree)),
        available_bytes: bytes(disk.f_bavail),
        inodes_used_percent: percent(disk.f_files.saturating_sub(disk.f_ffree), disk.f_files),
    })
}

/// Some file systems count no inodes, and JSON has no NaN.
fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_cover_the_time_since_the_last_sample_that_was_long_enough() {
        let mut samples = Samples::new();
        let mut sample = |user, system, idle| {
            let ticks = CoreTicks { user, system, idle, total: user + system + idle };
            let core = advance(&mut samples, [(3, ticks)].into()).remove(0);
            assert_eq!(core.name, "cpu3");
            [core.user_percent, core.system_percent, core.idle_percent]
        };
        assert_eq!(sample(100, 100, 800), [10.0, 10.0, 80.0]);
        assert_eq!(sample(101, 100, 800), [10.0, 10.0, 80.0]);
        assert_eq!(sample(150, 125, 825), [50.0, 25.0, 25.0]);
    }

    #[tokio::test]
    async fn the_real_host_gives_figures_that_fit_together() {
        let usage = HostSampler::new(std::env::temp_dir(), 1000).sample().await.unwrap();
        assert!(usage.cores.len() >= std::thread::available_parallelism().unwrap().get());
        assert!((0.0..=1000.0 * usage.cores.len() as f64).contains(&usage.cpu_mhz));
        assert!((1..usage.memory_total_bytes).contains(&usage.memory_available_bytes));
        assert!(usage.disk.used_bytes + usage.disk.available_bytes <= usage.disk.size_bytes);
        assert!(usage.disk.size_bytes > 0 && !usage.uptime.is_zero());
    }
}
