//! Reads whole files through the crate's public interface.

mod evaluation;
mod hcl1;
mod jobs;
mod limits;
mod policies;
mod profiles;
mod properties;
mod saving;
mod variables;
mod volumes;

use jobspec::{Diagnostics, Options, Parsed, Source};
use serde_json::Value;

fn parse(text: &str, options: &Options) -> Result<Parsed, Diagnostics> {
    jobspec::parse_job(Source::new("job.hcl", text), options)
}

fn job(text: &str) -> api::Job {
    parse(text, &Options::default()).unwrap_or_else(|error| panic!("{error}")).job
}

/// The value of `expression` in a file that starts with `preamble`, or the error as it is shown.
fn evaluate_with(preamble: &str, expression: &str, options: &Options) -> Result<Value, String> {
    let text = format!(
        "{preamble}\nlocals {{\nresult = {expression}\n}}\n\
         job j {{\ntask t {{\nconfig {{ result = [local.result] }}\n}}\n}}"
    );
    let job = parse(&text, options).map_err(|error| error.to_string())?.job;
    Ok(job.task_groups[0].tasks[0].config["result"][0].clone())
}

fn evaluate(expression: &str) -> Result<Value, String> {
    evaluate_with("", expression, &Options::default())
}

/// Looks for `part` in the error's own words, and not in the source line that it quotes.
#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, impl ToString>, part: &str) {
    let error = result.map_err(|error| error.to_string()).expect_err(part);
    let mut words = error.lines().filter(|line| !line.contains(" | "));
    assert!(words.any(|line| line.contains(part)), "{part:?} is not in:\n{error}");
}
