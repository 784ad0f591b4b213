//! A task's output, line by line, each line after the task's name.

use api::client::{self, Client, routes};
use model::call::LogStream;

use super::console::Console;
use crate::cli::output;

/// A line that grows past this is shown in pieces, so that memory stays bounded.
const MAX_LINE_BYTES: usize = 64 << 10;

/// Shows both of a task's streams from their first byte, until its allocation ends.
pub fn follow(client: &Client, console: &Console, alloc_id: &str, task: &str, label: &str) {
    for stream in [LogStream::Stdout, LogStream::Stderr] {
        let route =
            routes::logs(alloc_id, task, stream).with("origin", "start").with("follow", true);
        let (client, label) = (client.clone(), label.to_owned());
        console.spawn(move |console| {
            let mut lines =
                Lines { prefix: console.prefix(&label, stream), unfinished: Vec::new() };
            let mut show = || {
                client.frames(&route)?.try_for_each(|chunk| output::write_raw(&lines.push(&chunk?)))
            };
            let shown = show();
            output::write_raw(&lines.push(&[]))?;
            match shown {
                // One lost stream is no reason to stop the cluster.
                Err(error) if error.is::<client::Error>() => console
                    .notice(&format!("{label}: cannot follow its {}: {error}", stream.name())),
                shown => shown,
            }
        });
    }
}

struct Lines {
    prefix: String,
    unfinished: Vec<u8>,
}

impl Lines {
    /// The lines that `chunk` completes. An empty chunk is a pause, which completes a line too.
    fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut shown = Vec::new();
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() >= MAX_LINE_BYTES {
                self.finish(&mut shown);
            }
        }
        if chunk.is_empty() && !self.unfinished.is_empty() {
            self.finish(&mut shown);
        }
        shown
    }

    fn finish(&mut self, shown: &mut Vec<u8>) {
        shown.extend(self.prefix.as_bytes());
        shown.append(&mut self.unfinished);
        if !shown.ends_with(b"\n") {
            shown.push(b'\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines() -> Lines {
        Lines { prefix: "t | ".to_owned(), unfinished: Vec::new() }
    }

    #[test]
    fn a_line_waits_for_its_end_or_for_a_pause() {
        let mut lines = lines();
        assert_eq!(lines.push(b"one\n\ntw"), b"t | one\nt | \n");
        assert_eq!(lines.push(b"o\nName? "), b"t | two\n");
        assert_eq!(lines.push(b""), b"t | Name? \n");
        assert_eq!(lines.push(b""), b"");
    }

    #[test]
    fn an_endless_line_is_not_kept() {
        let mut lines = lines();
        assert_eq!(lines.push(&[b'x'; MAX_LINE_BYTES]).len(), MAX_LINE_BYTES + "t | \n".len());
        assert!(lines.unfinished.is_empty());
    }
}
