//! The host's CPU and memory counters.

use std::collections::BTreeMap;
use std::io;

/// Time since boot, in the kernel's ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct CoreTicks {
    pub user: u64,
    pub system: u64,
    pub idle: u64,
    /// The above, and the time that a hypervisor took.
    pub total: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    pub total_bytes: u64,
    pub available_bytes: u64,
    pub free_bytes: u64,
}

/// Every core that is online, by its number.
pub(crate) fn core_ticks() -> io::Result<BTreeMap<u16, CoreTicks>> {
    read("/proc/stat", parse_stat)
}

pub(crate) fn memory() -> io::Result<Memory> {
    read("/proc/meminfo", parse_meminfo)
}

/// The value on the first line that reads `key`, `separator`, value.
pub(crate) fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn read<T>(path: &str, parse: fn(&str) -> Option<T>) -> io::Result<T> {
    std::fs::read_to_string(path)
        .and_then(|text| parse(&text).ok_or_else(|| io::ErrorKind::InvalidData.into()))
        .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
}

fn parse_stat(text: &str) -> Option<BTreeMap<u16, CoreTicks>> {
    let core = |line: &str| {
        let (number, counts) = line.strip_prefix("cpu")?.split_once(' ')?;
        let counts: Vec<u64> = counts.split_whitespace().map_while(|n| n.parse().ok()).collect();
        // The columns after these, for guests, are already part of `user` and `nice`.
        let [user, nice, system, idle, io_wait, irq, soft_irq, steal] = *counts.first_chunk()?;
        let (user, system, idle) = (user + nice, system + irq + soft_irq, idle + io_wait);
        let total = user + system + idle + steal;
        Some((number.parse().ok()?, CoreTicks { user, system, idle, total }))
    };
    Some(text.lines().filter_map(core).collect::<BTreeMap<_, _>>()).filter(|all| !all.is_empty())
}

fn parse_meminfo(text: &str) -> Option<Memory> {
    let bytes = |key| Some(field(text, key, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10);
    Some(Memory {
        total_bytes: bytes("MemTotal")?,
        available_bytes: bytes("MemAvailable")?,
        free_bytes: bytes("MemFree")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_read_by_number_without_the_sum_or_guest_time() {
        let stat = "cpu  9 9 9 9 9 9 9 9 9 9\ncpu2 1 2 4 8 16 32 64 128 256 512\nintr 5\n";
        let ticks = CoreTicks { user: 3, system: 100, idle: 24, total: 255 };
        assert_eq!(parse_stat(stat), Some([(2, ticks)].into()));
        assert_eq!(parse_stat("intr 5\n"), None);
    }

    #[test]
    fn memory_is_read_in_bytes() {
        let text = "MemTotal:     3 kB\nMemFree:  1 kB\nMemAvailable:   2 kB\n";
        let memory = Memory { total_bytes: 3072, available_bytes: 2048, free_bytes: 1024 };
        assert_eq!(parse_meminfo(text), Some(memory));
    }
}
