//! The table of results. It is printed row by row, so a run that fails keeps what it had.

use std::time::Duration;

use crate::usage::Usage;

const HEADINGS: [&str; 10] = [
    "Allocations",
    "Work           ",
    "A second",
    "Server µs",
    "Core µs",
    "Commit µs",
    "etcd µs",
    "Written KiB",
    "Memory MiB",
    "KiB each",
];

/// One kind of work, done many times over.
pub struct Row {
    pub work: &'static str,
    pub count: u64,
    pub took: Duration,
    pub usage: Usage,
    /// These three are as at its end.
    pub allocations: u64,
    pub resident_bytes: u64,
    /// How many of those bytes came after the nodes had connected.
    pub grown_bytes: u64,
}

pub fn print_head() {
    println!("| {} |", HEADINGS.join(" | "));
    println!("|--:|---|{}", "--:|".repeat(HEADINGS.len() - 2));
}

impl Row {
    pub fn print(&self) {
        let (count, usage) = (self.count as f64, &self.usage);
        let micros = |time: Duration| format!("{:.0}", time.as_micros() as f64 / count);
        let cells = [
            self.allocations.to_string(),
            format!("{:1$}", self.work, HEADINGS[1].len()),
            format!("{:.0}", count / self.took.as_secs_f64()),
            micros(usage.server),
            micros(usage.core),
            micros(usage.commit),
            micros(usage.etcd),
            kibibytes_each(usage.written_bytes, self.count),
            (self.resident_bytes >> 20).to_string(),
            kibibytes_each(self.grown_bytes, self.allocations),
        ];
        let pad = |(cell, heading): (_, &str)| format!("{cell:>0$}", heading.chars().count());
        println!("| {} |", cells.iter().zip(HEADINGS).map(pad).collect::<Vec<_>>().join(" | "));
    }
}

pub fn kibibytes_each(bytes: u64, count: u64) -> String {
    if count == 0 { String::new() } else { format!("{:.1}", bytes as f64 / 1024.0 / count as f64) }
}
