//! Admission: the one way from a submitted job to a [`JobSpec`], and likewise for a volume.
//!
//! Every wire struct is taken apart without `..`, so a new field does not compile until it is
//! honoured or refused. After a problem the walk goes on with a stand-in value, to find the rest.

mod artifact;
#[cfg(test)]
mod artifact_tests;
mod container_networks;
mod disconnect;
mod driver;
mod group;
mod identity;
mod job;
mod launcher;
pub mod limits;
mod migrate;
mod network;
mod placement;
mod policy;
mod report;
mod scaling;
#[cfg(test)]
mod schedule_tests;
mod service;
mod task;
mod template;
#[cfg(test)]
mod tests;
mod unsupported;
mod update;
mod volume;

use model::JobSpec;

use crate::{Job, canonicalize};
use report::Report;
pub use volume::csi::{AdmittedSnapshot, admit_csi_volume, admit_secrets_header, admit_snapshot};
pub use volume::host::admit_host_volume;
pub use volume::pool::{
    AdmittedImport, AdmittedReservation, admit_import, admit_reservation, check_profile,
};
pub use volume::{AdmittedVolume, Intent};

/// What a job gets if it does not say.
#[derive(Debug, Clone, Copy)]
pub struct Defaults<'a> {
    pub namespace: &'a str,
    /// The cluster's region. A job that names another is refused, save for Nomad's own default,
    /// `global`, which clients fill in by themselves.
    pub region: &'a str,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Admitted {
    pub spec: JobSpec,
    pub stopped: bool,
    pub warnings: Vec<String>,
}

/// The `Warnings` of an answer: empty if there are none.
pub fn warnings_text(warnings: &[String]) -> String {
    listed(warnings, "warning")
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", listed(problems, "error"))]
pub struct Invalid {
    /// Each begins with its place, as in `group "web": task "app": resources: `.
    pub problems: Vec<String>,
}

/// Fills in a job's defaults and checks it. Whether its namespace and node pool exist is left to
/// the server.
pub fn admit(job: &Job, defaults: Defaults<'_>) -> Result<Admitted, Invalid> {
    limits::check(job).map_err(|problem| Invalid { problems: vec![problem] })?;
    let mut job = job.clone();
    if job.namespace.as_deref().is_none_or(str::is_empty) {
        job.namespace = Some(defaults.namespace.into());
    }
    canonicalize(&mut job);

    let stopped = job.stop == Some(true);
    let mut report = Report::default();
    let spec = job::job(job, defaults.region, &mut report);
    service::note_consul(&spec, &mut report);
    Ok(Admitted { spec, stopped, warnings: report.finish()? })
}

/// `text`, unless it holds a reference, which only a node can resolve.
fn literal(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.contains("${"))
}

/// What to check in place of `text`: itself, or a valid stand-in if it holds a reference.
fn known_or<'a>(text: &'a str, stand_in: &'a str) -> &'a str {
    literal(text).unwrap_or(stand_in)
}

fn listed(lines: &[String], noun: &str) -> String {
    match lines.len() {
        0 => String::new(),
        1 => format!("1 {noun}:\n\n* {}", lines[0]),
        count => format!("{count} {noun}s:\n\n* {}", lines.join("\n* ")),
    }
}
