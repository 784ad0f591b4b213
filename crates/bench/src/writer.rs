//! This program as a task: it logs numbered lines at a steady pace, and says how well it kept that.

use std::fs::File;
use std::io::{BufRead, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub const ARGUMENT: &str = "--write-lines";

/// So a line for each tick is 0.1 MB a second.
pub const LINE_BYTES: usize = 100;
const DIGITS: usize = 12;
const TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pace {
    lines_per_tick: usize,
    ticks: u32,
}

/// The writer's last words, on its stream of errors.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub seconds: f64,
    /// From when a tick was due until its lines were written: the 99th percentile, in seconds.
    pub delay: f64,
}

impl Pace {
    pub fn new(bytes_per_second: f64, duration: Duration) -> Self {
        let lines_per_tick = bytes_per_second * TICK.as_secs_f64() / LINE_BYTES as f64;
        let ticks = duration.div_duration_f64(TICK);
        Self { lines_per_tick: lines_per_tick.round() as usize, ticks: ticks.round() as u32 }
    }

    pub fn lines(self) -> u64 {
        self.lines_per_tick as u64 * u64::from(self.ticks)
    }
}

pub fn run(pace: Pace) -> Result<()> {
    // `Stdout` itself would search each block for its last newline.
    let mut output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let mut block = vec![blank_line(); pace.lines_per_tick];
    let (mut numbers, mut delays, began) = (0.., Vec::new(), Instant::now());
    for tick in 1..=pace.ticks {
        block.iter_mut().zip(&mut numbers).for_each(|(line, number)| stamp(line, number));
        let due = began + TICK * tick;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        output.write_all(block.as_flattened())?;
        delays.push(due.elapsed());
    }
    let seconds = began.elapsed().as_secs_f64();
    delays.sort();
    let delay = delays.get(delays.len() * 99 / 100).context("there was no tick")?.as_secs_f64();
    eprintln!("{}", serde_json::to_string(&Account { seconds, delay })?);
    Ok(())
}

/// How many lines the log has whole, once and in order.
pub fn count_intact(mut log: impl BufRead) -> Result<u64> {
    let (mut intact, mut next, mut line, mut expected) = (0, 0, Vec::new(), blank_line());
    while log.read_until(b'\n', &mut line)? > 0 {
        if let Some(number) = number_of(&line).filter(|&number| number >= next) {
            stamp(&mut expected, number);
            if line == expected {
                intact += 1;
                next = number + 1;
            }
        }
        line.clear();
    }
    Ok(intact)
}

fn blank_line() -> [u8; LINE_BYTES] {
    let mut line = [b'.'; LINE_BYTES];
    line[LINE_BYTES - 1] = b'\n';
    line
}

fn stamp(line: &mut [u8; LINE_BYTES], mut number: u64) {
    for digit in line[..DIGITS].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn number_of(line: &[u8]) -> Option<u64> {
    str::from_utf8(line.get(..DIGITS)?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(numbers: &[u64]) -> Vec<u8> {
        let mut lines = vec![blank_line(); numbers.len()];
        lines.iter_mut().zip(numbers).for_each(|(line, &number)| stamp(line, number));
        lines.concat()
    }

    #[test]
    fn a_line_that_is_missing_repeated_late_or_torn_does_not_count() {
        let intact = |log: Vec<u8>| count_intact(&log[..]).unwrap();
        assert_eq!(intact(log(&[0, 1, 2, 3])), 4);
        assert_eq!(intact(log(&[0, 1, 3])), 3);
        assert_eq!(intact(log(&[0, 1, 1, 3])), 3);
        assert_eq!(intact(log(&[0, 2, 1, 3])), 3);
        let mut torn = log(&[0, 1, 2, 3]);
        torn.remove(LINE_BYTES + 50);
        assert_eq!(intact(torn), 3);
    }
}
