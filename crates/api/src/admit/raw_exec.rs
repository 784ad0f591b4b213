//! The `config` block of a `raw_exec` task.

use model::RawExec;
use serde_json::{Map, Value};

use super::Report;
use crate::decode::is_empty;
use crate::suggest::{did_you_mean, quoted};

const KEYS: [&str; 6] =
    ["command", "args", "work_dir", "oom_score_adj", "denied_envvars", "pids_limit"];

/// The kernel's greatest `oom_score_adj`.
const MAX_OOM_SCORE_ADJ: u16 = 1000;

/// The kernel's `PID_MAX_LIMIT`, above which it refuses a `pids.max`.
const MAX_PIDS: u32 = 4 * 1024 * 1024;

pub(super) fn config(block: Map<String, Value>, report: &mut Report) -> RawExec {
    let mut config = RawExec::default();
    let command = block.get("command").filter(|command| !command.is_null() && *command != "");
    report.require(command.is_some(), "command is missing");
    for (key, value) in block.into_iter().filter(|(_, value)| !value.is_null()) {
        match key.as_str() {
            "command" => config.command = text(&key, value, report),
            "args" => config.args = texts(&key, value, report),
            "work_dir" => config.work_dir = work_dir(text(&key, value, report), report),
            "denied_envvars" => config.denied_envvars = texts(&key, value, report),
            "oom_score_adj" => {
                let number = whole(&key, &value, report);
                config.oom_score_adj = Some(report.number(&key, number, 0..=MAX_OOM_SCORE_ADJ));
            }
            "pids_limit" => {
                let number = whole(&key, &value, report);
                let limit = report.number(&key, number, 0..=MAX_PIDS);
                config.pids_limit = Some(limit).filter(|limit| *limit != 0);
            }
            "cgroup_v1_override" | "cgroup_v2_override" => {
                report.refuse(&[(&key, !is_empty(&value))]);
            }
            _ => {
                let hint = did_you_mean(&key, KEYS);
                report.problem(format_args!("{} is not a setting of raw_exec{hint}", quoted(&key)));
            }
        }
    }
    config
}

/// HCL leaves numbers and booleans as they are, even where a string is wanted.
fn text(field: &str, value: Value, report: &mut Report) -> String {
    match value {
        Value::String(text) => {
            report.no_nul(field, &text);
            text
        }
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => {
            report.problem(format_args!("{field} must be a string"));
            String::new()
        }
    }
}

fn texts(field: &str, value: Value, report: &mut Report) -> Vec<String> {
    let Value::Array(items) = value else {
        report.problem(format_args!("{field} must be a list of strings"));
        return Vec::new();
    };
    let items = items.into_iter().enumerate();
    items.map(|(index, item)| text(&format!("{field}[{index}]"), item, report)).collect()
}

fn whole(field: &str, value: &Value, report: &mut Report) -> Option<i64> {
    let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
    report.require(number.is_some(), format_args!("{field} must be a whole number"));
    number
}

fn work_dir(path: String, report: &mut Report) -> Option<String> {
    if path.is_empty() {
        return None;
    }
    // What a reference comes to is known only on the node.
    let may_be_absolute = path.starts_with('/') || path.starts_with("${");
    report.require(may_be_absolute, "work_dir must be an absolute path");
    Some(path)
}
