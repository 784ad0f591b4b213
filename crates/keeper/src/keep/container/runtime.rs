//! One run of the OCI runtime: its command line, and what it says when it fails.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use linux::process::{Child, Command, SpawnError, Stdio, View, spawn};
use model::Exit;
use rustix::io::Errno;
use rustix::process::Pid;
use serde::Deserialize;

use super::bundle::{Bundle, LOG, PID, REFUSAL, STATE};
use crate::keep::failure::{Refusal, StartError};
use crate::keep::task::Setting;
use crate::{Container, Stage};

/// What runc says of its own workings, ahead of the cause.
const PREAMBLES: [&str; 6] = [
    "runc create failed: ",
    "exec failed: ",
    "unable to start container process: ",
    "error during container init: ",
    "error executing setns process: ",
    "exec: ",
];

/// After this, runc quotes the variable with its value.
const BAD_VARIABLE: &str = "invalid environment variable";

pub(super) struct Runtime {
    program: PathBuf,
    pub stage: Stage,
    /// The host's path of each source, for messages.
    sources: Vec<PathBuf>,
}

/// A run that has not been reaped.
pub(super) struct Run {
    pub child: Child,
    pub bundle: Bundle,
}

impl Runtime {
    pub fn of(container: &Container) -> Self {
        Self {
            program: container.runtime.clone(),
            stage: container.stage.clone(),
            sources: container.sources.iter().map(|source| source.path.clone()).collect(),
        }
    }

    /// `words` are a subcommand and its options, whose paths are relative to the bundle.
    pub fn spawn(
        &self,
        setting: &Setting<'_>,
        bundle: Bundle,
        set_stage: impl Fn(&Bundle) -> Result<(), StartError>,
        words: &[&str],
        stdio: Stdio<'_>,
    ) -> Result<Run, SpawnError> {
        let arrange = || {
            set_stage(&bundle).map_err(|error| {
                let refusal = serde_json::to_vec(&error.into_refusal(&setting.launch.home));
                let _ = bundle.write(REFUSAL, refusal.unwrap_or_default());
                Errno::CANCELED
            })
        };
        let command = Command {
            program: &self.program.to_string_lossy(),
            tried_first: &[],
            args: &self.arguments(words, &bundle.id),
            // Or runc would start a thread for each core, and each counts against the task.
            env: &BTreeMap::from([("GOMAXPROCS".to_owned(), "1".to_owned())]),
            cwd: self.stage.bundle(),
            credentials: None,
            view: View::Arranged(setting.forker, &arrange),
            ..setting.command()
        };
        let child = spawn(&command, stdio)?;
        Ok(Run { child, bundle })
    }

    fn arguments(&self, words: &[&str], id: &str) -> Vec<String> {
        let is_crun =
            self.program.file_name().is_some_and(|it| it.to_string_lossy().starts_with("crun"));
        // As a rootless runtime, runc does without the cgroup that it is not allowed to make.
        let no_cgroup = if is_crun { "--cgroup-manager=disabled" } else { "--rootless=true" };
        let state = self.stage.bundle().join(STATE).to_string_lossy().into_owned();
        let general = [no_cgroup, "--root", &state, "--log", LOG, "--log-format", "json"];
        [&general, words, &["--pid-file", PID, id]]
            .concat()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The process that a run has left in the container, given how the run ended. `last_line` is that
    /// of its errors, for a runtime that fails before it logs.
    pub fn result(
        &self,
        run: &Run,
        exit: Exit,
        home: &Path,
        last_line: impl FnOnce() -> Option<String>,
    ) -> Result<Pid, Refusal> {
        if let Some(error) = run.child.failure() {
            let told = run.bundle.read(REFUSAL).ok();
            let told = told.and_then(|json| serde_json::from_slice(&json).ok());
            return Err(told.unwrap_or_else(|| Refusal::of_node(&error)));
        }
        if let Some(pid) = run.pid().filter(|_| exit.is_success()) {
            return Ok(pid);
        }
        Err(match last_error(&run.bundle.read(LOG).unwrap_or_default()) {
            Some(message) => Refusal::from_message(self.tidy(&message), home),
            None => {
                let why = last_line().unwrap_or_else(|| "it did not say why".to_owned());
                let (program, code) = (self.program.display(), exit.code);
                Refusal::of_node(&format!("{program} ended with code {code}: {}", self.tidy(&why)))
            }
        })
    }

    /// Leaves the cause, with the paths that the job knows.
    fn tidy(&self, message: &str) -> String {
        let bare = PREAMBLES.iter().fold(message, |it, start| it.strip_prefix(start).unwrap_or(it));
        let end = bare.find(BAD_VARIABLE).map_or(bare.len(), |start| start + BAD_VARIABLE.len());
        let mut text = bare[..end].trim().to_owned();
        // Backwards, since `sources/1` is the start of `sources/10`.
        for (index, source) in self.sources.iter().enumerate().rev() {
            let staged = self.stage.source(index);
            text = text.replace(&*staged.to_string_lossy(), &source.to_string_lossy());
        }
        text.replace(&format!("{}/", self.stage.root().display()), "/")
    }
}

impl Run {
    /// The process that it has made in the container, once it has.
    pub fn pid(&self) -> Option<Pid> {
        let text = String::from_utf8(self.bundle.read(PID).ok()?).ok()?;
        Pid::from_raw(text.trim().parse().ok().filter(|pid| *pid > 0)?)
    }
}

fn last_error(log: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Line {
        level: String,
        msg: String,
    }
    let lines = log.rsplit(|byte| *byte == b'\n');
    let mut lines = lines.filter_map(|line| serde_json::from_slice::<Line>(line).ok());
    lines.find(|line| matches!(&*line.level, "error" | "fatal")).map(|line| line.msg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_its_cause_and_loses_the_stage_and_any_secret() {
        let sources = (0..11).map(|index| PathBuf::from(format!("/host/v{index}x"))).collect();
        let runtime = Runtime { program: "runc".into(), stage: Stage("/m".into()), sources };
        let start = "runc create failed: unable to start container process: ";
        let tidy = |rest: &str| runtime.tidy(&format!("{start}{rest}"));
        assert_eq!(
            tidy("error during container init: cannot mount /m/sources/10 on /m/root/etc: no"),
            "cannot mount /host/v10x on /etc: no"
        );
        assert_eq!(tidy("invalid environment variable: \"KEY=se\\x00cret\""), BAD_VARIABLE);
    }
}
