//! Writing to the terminal. Text passes through here, so that none of it can drive the terminal.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::Outcome;

/// Whoever read our standard output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Prints lines of text.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    write_raw(harmless_lines(text.as_ref()).as_bytes())
}

/// Prints a command's last words.
pub fn done(text: impl AsRef<str>) -> Outcome {
    say(text).map(|()| ExitCode::SUCCESS)
}

/// Prints lines of text on standard error. If that fails, there is nowhere left to say so.
pub fn warn(text: impl AsRef<str>) {
    let _ = io::stderr().write_all(harmless_lines(text.as_ref()).as_bytes());
}

/// Ends a command by printing JSON, indented as Nomad indents it.
pub fn json(value: &impl Serialize) -> Outcome {
    let mut json = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(b"    ");
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut json, formatter))?;
    let mut text = String::with_capacity(json.len() + 1);
    // JSON lets some dangerous characters through. They can only be inside strings.
    for character in String::from_utf8(json)?.chars().chain(['\n']) {
        if character != '\n' && is_dangerous(character) {
            write!(text, "\\u{:04x}", u32::from(character))?;
        } else {
            text.push(character);
        }
    }
    write_raw(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

/// Prints a file's text: harmless on a terminal, and byte for byte anywhere else.
pub fn write_document(text: &str) -> Result<()> {
    if io::stdout().is_terminal() { say(text.trim_end()) } else { write_raw(text.as_bytes()) }
}

/// Writes bytes as they are, and at once: a file's contents, or a task's output.
pub fn write_raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// As [`write_raw`], for a task's standard error.
pub fn write_raw_error(bytes: &[u8]) -> Result<()> {
    io::stderr().write_all(bytes).context("cannot write to standard error")
}

/// Says on standard error that a list goes on.
pub fn announce_next_page(token: &str) {
    warn(format!("\nThere is more. For the next page, add -page-token={token}"));
}

/// Writes a file, and never replaces one.
pub fn write_new_file(path: &Path, text: &str) -> Result<()> {
    let name = path.display();
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{name} already exists")
        }
        written => written.with_context(|| format!("cannot write {name}")),
    }
}

/// The text on one line, with each control character spelled out.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_dangerous(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

fn harmless_lines(text: &str) -> String {
    text.split('\n').map(|line| harmless(&line.replace('\t', "    ")) + "\n").collect()
}

/// Control characters, and those that reorder the text around them.
fn is_dangerous(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(harmless("a\x1b[2J\r\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é");
    }

    #[test]
    fn a_message_keeps_its_lines() {
        assert_eq!(harmless_lines("one\n\ttwo\x07"), "one\n    two\\u{7}\n");
    }
}
