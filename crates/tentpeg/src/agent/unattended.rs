//! Tasks that an earlier agent left, and that this configuration would leave without one.

use std::path::Path;

use anyhow::{Result, ensure};
use node::Unattended;

use crate::cli::format::{counted, shell_word};

/// `node_dir` is this agent's `data_dir`, if it has a node. It fails if that would run them twice.
pub(super) fn check(found: &[Unattended], node_dir: Option<&Path>) -> Result<()> {
    for left in found.iter().filter(|left| Some(&*left.data_dir) != node_dir) {
        let (trouble, fix) = (trouble(left), fix(left));
        ensure!(
            !node_dir.is_some_and(|path| left.have_moved_to(path)),
            "data_dir has been moved under its tasks, and would start each a second time: \
             {trouble}\n{fix}"
        );
        tracing::error!("{trouble}. {fix}");
    }
    Ok(())
}

pub(super) fn trouble(left: &Unattended) -> String {
    let (allocs, path) = (counted(left.allocs.len(), "allocation"), left.data_dir.display());
    format!("no agent looks after the tasks of {allocs} that began with data_dir {path}")
}

pub(super) fn fix(left: &Unattended) -> String {
    let path = shell_word(left.data_dir.to_string_lossy());
    format!(
        "Run an agent with client.enabled and that data_dir, or stop them with \
         `tentpeg agent -client -data-dir={path} -recover=cleanup`"
    )
}
