//! Prints the findings, for people or as JSON.

use std::process::ExitCode;

use serde_json::json;

use super::check::{Finding, Status};
use crate::cli::format::counted;
use crate::cli::output::harmless;
use crate::cli::{Outcome, output};

/// 1 is for a command that could not run at all.
const A_CHECK_FAILED: u8 = 2;

const STATUS_WIDTH: usize = 6;
const CHECK_WIDTH: usize = 14;

pub(super) fn print(findings: &[Finding], as_json: bool) -> Outcome {
    let worst = findings.iter().map(|it| it.verdict.status).fold(Status::Ok, Status::max);
    if as_json {
        output::json(&json!({ "Status": worst, "Findings": findings }))?;
    } else {
        let has_colour = output::has_colour();
        let lines: String = findings.iter().map(|it| lay_out(it, has_colour)).collect();
        output::write_raw(format!("{lines}\n{}\n", summary(findings)).as_bytes())?;
    }
    Ok(if worst == Status::Failure { A_CHECK_FAILED.into() } else { ExitCode::SUCCESS })
}

fn lay_out(Finding { check, verdict }: &Finding, has_colour: bool) -> String {
    let (word, colour) = match verdict.status {
        Status::Skipped => ("skip", "2"),
        Status::Ok => ("ok", "32"),
        Status::Warning => ("WARN", "1;33"),
        Status::Failure => ("FAIL", "1;31"),
    };
    let word = format!("{word:STATUS_WIDTH$}");
    let word = if has_colour { format!("\x1b[{colour}m{word}\x1b[0m") } else { word };
    let fix = verdict.fix.as_ref().map(|fix| format!("Fix: {fix}"));
    let lines = verdict.message.lines().chain(fix.iter().flat_map(|fix| fix.lines()));
    let next_line = format!("\n{}", " ".repeat(STATUS_WIDTH + CHECK_WIDTH));
    format!("{word}{check:CHECK_WIDTH$}{}\n", Vec::from_iter(lines.map(harmless)).join(&next_line))
}

fn summary(findings: &[Finding]) -> String {
    let count = |status| findings.iter().filter(|it| it.verdict.status == status).count();
    match (count(Status::Failure), count(Status::Warning)) {
        (0, 0) => "All is well.".to_owned(),
        (0, warnings) => format!("No failures, {}.", counted(warnings, "warning")),
        (failures, warnings) => {
            format!("{}, {}.", counted(failures, "failure"), counted(warnings, "warning"))
        }
    }
}
