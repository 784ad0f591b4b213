//! Asking before something that is hard to undo.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail};

use super::output;

/// More than any answer to a question of yes or no.
const MAX_ANSWER_BYTES: u64 = 80;

/// Whether the answer is yes. With no answer at all, it fails with `if_unanswered`.
pub fn confirm(question: &str, if_unanswered: &str) -> Result<bool> {
    Ok(matches!(ask(&format!("{question} [y/N]"), if_unanswered)?.as_str(), "y" | "yes"))
}

/// The answer, trimmed and in lower case. With none at all, it fails with `if_unanswered`.
pub fn ask(question: &str, if_unanswered: &str) -> Result<String> {
    output::write_raw_error(format!("{question} ").as_bytes())?;
    let mut answer = String::new();
    io::stdin()
        .lock()
        .take(MAX_ANSWER_BYTES)
        .read_line(&mut answer)
        .context("cannot read the answer")?;
    if answer.is_empty() {
        output::warn("");
        bail!("{if_unanswered}");
    }
    Ok(answer.trim().to_lowercase())
}
