//! Writing to the terminal. Text passes through here, so that none of it can drive the terminal.

use std::env;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::Outcome;

/// Whoever read our standard output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Whether standard output may be styled.
pub fn has_colour() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_refused = ["NO_COLOR", "NOMAD_CLI_NO_COLOR"].into_iter().any(is_set);
    let is_able = env::var_os("TERM").is_some_and(|name| name != "dumb");
    io::stdout().is_terminal() && is_able && !is_refused
}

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
    write_json(&String::from_utf8(json)?)
}

fn write_json(json: &str) -> Outcome {
    let mut text = String::with_capacity(json.len() + 1);
    // JSON lets some dangerous characters through. They can only be inside strings.
    for character in json.chars().chain(['\n']) {
        if character != '\n' && is_dangerous(character) {
            write!(text, "\\u{:04x}", u32::from(character))?;
        } else {
            text.push(character);
        }
    }
    write_raw(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

/// Ends a command by printing a file's text: harmless on a terminal, and byte for byte anywhere else.
pub fn done_with_document(text: &str) -> Outcome {
    if io::stdout().is_terminal() {
        return done(text.trim_end());
    }
    write_raw(text.as_bytes()).map(|()| ExitCode::SUCCESS)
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

/// Ends a command that has printed a page of a list, and says on standard error if that goes on.
pub fn end_page(next_token: Option<String>) -> Outcome {
    if let Some(token) = next_token.filter(|token| !token.is_empty()) {
        warn(format!("\nThere is more. For the next page, add -page-token={token}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints what a server warned of, if anything. `subject` is as in `Job`.
pub fn warnings(subject: &str, text: &str) {
    if !text.trim().is_empty() {
        warn(format!("{subject} Warnings:\n{}\n", text.trim()));
    }
}

/// Writes a file whole or not at all, and never replaces one.
pub fn write_new_file(path: &Path, text: &str) -> Result<()> {
    write_new_file_with_mode(path, text, 0o666)
}

pub fn write_new_file_with_mode(path: &Path, text: &str, mode: u32) -> Result<()> {
    let name = path.display();
    let written = match File::options().write(true).create_new(true).mode(mode).open(path) {
        Ok(mut file) => (file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
            .inspect_err(|_| drop(fs::remove_file(path))),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{name} already exists")
        }
        Err(error) => Err(error),
    };
    written.with_context(|| format!("cannot write {name}"))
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
