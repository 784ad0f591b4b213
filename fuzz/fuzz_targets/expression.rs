//! Expressions of HCL2, evaluated.

#![cfg_attr(fuzzing, no_main)]

use fuzz::hcl::{is_left_out, read_job};
use fuzz::seeds::{self, Seeds};
use serde_json::Value;

fuzz::target!(seeds, check);

/// The expression comes last, where it can change nothing of the rest.
const ROUND_TRIPS: &str = "job j {\ntask t {\nconfig {\nall = [local.value, \
    try(jsondecode(jsonencode([local.value]))[0], \"unread\"), \
    try(yamldecode(yamlencode([local.value]))[0], \"unread\")]\n}\n}\n}\nlocals {\nvalue = ";

fn seeds() -> Seeds {
    let mut lines = seeds::lines("crates/jobspec/tests/files/cases");
    lines.retain(|line| !matches!(line[..], [] | [b'#' | b'=', ..] | [b'!', b'>', ..]));
    lines
}

/// Any value comes back from JSON and from YAML.
fn check(input: &[u8]) {
    if is_left_out(input) {
        return;
    }
    let Ok(job) = read_job([ROUND_TRIPS.as_bytes(), input, b"\n}"].concat()) else { return };
    let all = &job.task_groups[0].tasks[0].config["all"];
    assert_eq!(rounded(&all[0]), rounded(&all[1]), "through JSON");
    assert_eq!(all[0], all[2], "through YAML");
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
