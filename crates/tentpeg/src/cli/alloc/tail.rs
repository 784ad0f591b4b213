//! Printing a file or a log: whole or only its end, once or as it grows.

use anyhow::Result;
use api::client::routes::Frames;
use api::client::{Client, Route};

const DEFAULT_LINES: usize = 10;

/// The API counts bytes, so lines are looked for in a window at the end, which grows if it must.
const FIRST_WINDOW_BYTES: u64 = 16 << 10;

/// Bounds the memory that a file with no line ends can take.
const LAST_WINDOW_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, clap::Args)]
pub struct Tail {
    /// Wait for more at the end, as tail -f does
    #[arg(long = "f")]
    pub follow: bool,
    /// Print only the end: 10 lines, unless -n or -c says otherwise
    #[arg(long)]
    pub tail: bool,
    /// Print only this many lines from the end
    #[arg(long = "n", conflicts_with = "bytes")]
    lines: Option<usize>,
    /// Print only this many bytes from the end
    #[arg(long = "c")]
    bytes: Option<u64>,
}

impl Tail {
    pub fn is_whole(&self) -> bool {
        !self.tail && self.lines.is_none() && self.bytes.is_none()
    }

    pub fn print(
        &self,
        client: &Client,
        route: &Route<Frames>,
        write: fn(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let open = |origin, offset: u64, follow| {
            client.frames(
                &route.clone().with("origin", origin).with("offset", offset).with("follow", follow),
            )
        };
        let mut chunks = if self.is_whole() {
            open("start", 0, self.follow)?
        } else if let Some(bytes) = self.bytes {
            open("end", bytes, self.follow)?
        } else {
            let read_end =
                |bytes| Ok(open("end", bytes, false)?.collect::<Result<Vec<_>, _>>()?.concat());
            let end = last_lines(self.lines.unwrap_or(DEFAULT_LINES), read_end)?;
            if !self.follow {
                return write(&end);
            }
            open("end", end.len() as u64, true)?
        };
        chunks.try_for_each(|chunk| write(&chunk?))
    }
}

/// `read_end` gives the last so many bytes, or all if there are fewer.
fn last_lines(count: usize, read_end: impl Fn(u64) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(earlier_lines) = count.checked_sub(1) else { return Ok(Vec::new()) };
    let mut window = FIRST_WINDOW_BYTES;
    loop {
        let mut end = read_end(window)?;
        let body = end.strip_suffix(b"\n").unwrap_or(&end);
        let line_end = (0..body.len()).rev().filter(|&at| body[at] == b'\n').nth(earlier_lines);
        match line_end {
            Some(at) => return Ok(end.split_off(at + 1)),
            None if (end.len() as u64) < window || window >= LAST_WINDOW_BYTES => return Ok(end),
            None => window *= 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(count: usize, text: &str) -> String {
        let read_end =
            |bytes: u64| Ok(text.as_bytes()[text.len().saturating_sub(bytes as usize)..].to_vec());
        String::from_utf8(last_lines(count, read_end).unwrap()).unwrap()
    }

    #[test]
    fn lines_are_counted_as_tail_counts_them() {
        assert_eq!(last(2, "a\nb\nc\n"), "b\nc\n");
        assert_eq!(last(2, "a\n\nc"), "\nc");
        assert_eq!(last(9, "a\nb\n"), "a\nb\n");
        assert_eq!(last(0, "a\n"), "");
        assert_eq!(last(1, ""), "");
    }

    #[test]
    fn long_lines_come_whole() {
        let line = "x".repeat(100_000) + "\n";
        assert_eq!(last(2, &line.repeat(5)), line.repeat(2));
    }
}
