//! Job files, their expressions, and the files that are in HCL1.

use std::fmt::Display;

use jobspec::{Diagnostics, Options, Source, hcl1};
use serde_json::Value;

use crate::seeds::{self, Seeds};

/// These are slow on purpose, or give another result each time.
const LEFT_OUT: [&str; 3] = ["bcrypt", "rsadecrypt", "uuidv4"];

/// The expression comes last, where it can change nothing of the rest.
const ROUND_TRIPS: &str = "job j {\ntask t {\nconfig {\nall = [local.value, \
    try(jsondecode(jsonencode([local.value]))[0], \"unread\"), \
    try(yamldecode(yamlencode([local.value]))[0], \"unread\")]\n}\n}\n}\nlocals {\nvalue = ";

pub fn files() -> Seeds {
    [seeds::files("examples"), seeds::literals("crates/jobspec/tests/files", "{")].concat()
}

pub fn expressions() -> Seeds {
    let mut lines = seeds::lines("crates/jobspec/tests/files/cases");
    lines.retain(|line| !matches!(line[..], [] | [b'#' | b'=', ..] | [b'!', b'>', ..]));
    lines
}

/// A job reads the same as Windows saves it, and admission takes whatever is read.
pub fn check_job(input: &[u8]) {
    if is_left_out(input) {
        return;
    }
    let job = read_job(input.to_vec());
    if let Some(saved) = as_windows_saves(input) {
        assert_eq!(job, read_job(saved));
    }
    if let Ok(job) = job {
        drop(api::admit(&job, api::Defaults { namespace: "default", region: "global" }));
    }
}

/// Any value comes back from JSON and from YAML.
pub fn check_expression(input: &[u8]) {
    if is_left_out(input) {
        return;
    }
    let Ok(job) = read_job([ROUND_TRIPS.as_bytes(), input, b"\n}"].concat()) else { return };
    let all = &job.task_groups[0].tasks[0].config["all"];
    assert_eq!(rounded(&all[0]), rounded(&all[1]), "through JSON");
    assert_eq!(all[0], all[2], "through YAML");
}

/// A document reads the same as Windows saves it, and each reader of one takes it or refuses it.
pub fn check_hcl1(input: &[u8]) {
    let read = |bytes: Vec<u8>| {
        hcl1::parse(Source::new("file", bytes)).map(|it| it.root.to_json()).map_err(shown)
    };
    let document = read(input.to_vec());
    if let Some(saved) = as_windows_saves(input) {
        assert_eq!(document, read(saved));
    }
    if document.is_ok() {
        let source = Source::new("file", input);
        let errors = [
            jobspec::parse_volume(&source).err().map(shown),
            jobspec::parse_variable(&source).err().map(shown),
            jobspec::parse_profiles(&source, |_| None).err().map(shown),
            jobspec::parse_policy(source).err().map(shown),
        ];
        assert!(errors.iter().flatten().all(|error| !error.is_empty()));
    }
}

/// `jsondecode` may be off in the last bit of a number that is no 64-bit integer.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().map(|float| float as f32).into(),
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key, rounded(item))).collect(),
        other => other.clone(),
    }
}

/// With no base directory, so that no function reaches a file.
fn read_job(bytes: Vec<u8>) -> Result<api::Job, String> {
    let parsed = jobspec::parse_job(Source::new("file", bytes), &Options::default());
    parsed.map(|parsed| parsed.job).map_err(shown::<Diagnostics>)
}

/// No error may drive the reader's terminal.
fn shown<E: Display>(error: E) -> String {
    let text = error.to_string();
    assert!(!text.contains(|next: char| next.is_control() && next != '\n'), "{text:?}");
    text
}

fn is_left_out(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).replace('\0', "");
    LEFT_OUT.iter().any(|name| text.contains(name))
}

/// In UTF-16 with CRLF. `None` unless `input` is plain UTF-8 with LF.
fn as_windows_saves(input: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(input).ok().filter(|text| !text.contains(['\r', '\u{feff}']))?;
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
}
