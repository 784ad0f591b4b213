//! What the targets for HCL share.

use std::fmt::Display;

use jobspec::{Diagnostics, Options, Source};

use crate::seeds::{self, Seeds};

/// These are slow on purpose, or give another result each time.
const LEFT_OUT: [&str; 3] = ["bcrypt", "rsadecrypt", "uuidv4"];

pub fn files() -> Seeds {
    [seeds::files("examples"), seeds::literals("crates/jobspec/tests/files", "{")].concat()
}

/// With no base directory, so that no function reaches a file.
pub fn read_job(bytes: Vec<u8>) -> Result<api::Job, String> {
    let parsed = jobspec::parse_job(Source::new("file", bytes), &Options::default());
    parsed.map(|parsed| parsed.job).map_err(shown::<Diagnostics>)
}

/// No error may drive the reader's terminal.
pub fn shown<E: Display>(error: E) -> String {
    let text = error.to_string();
    assert!(!text.contains(|next: char| next.is_control() && next != '\n'), "{text:?}");
    text
}

pub fn is_left_out(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).replace('\0', "");
    LEFT_OUT.iter().any(|name| text.contains(name))
}

/// In UTF-16 with CRLF. `None` unless `input` is plain UTF-8 with LF.
pub fn as_windows_saves(input: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(input).ok().filter(|text| !text.contains(['\r', '\u{feff}']))?;
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
}
