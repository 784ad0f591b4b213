//! Commands on a job's versions: going back to one, vouching for one, and naming one.

use std::sync::Arc;

use model::{Annals, Index, Job, JobKey, VersionTag};

use crate::core::Core;
use crate::stored::Record;
use crate::{JobCommand, Registration, Rejection, Reply, limits};

/// Of one job. Each keeps a version for good.
const MAX_TAGS: usize = 64;
const MAX_TAG_NAME_BYTES: usize = 128;
/// As stored, so that all of them fit in one step with the job's scaling events.
const MAX_TAG_DESCRIPTION_BYTES: usize = 2048;

impl Core {
    pub(in crate::core) fn job_command(
        &mut self,
        key: &JobKey,
        command: JobCommand,
    ) -> Result<Reply, Rejection> {
        let job = self.current_version(key)?;
        let plain = |()| Reply { job_index: Some(job.index), ..Reply::default() };
        match command {
            JobCommand::ForceLaunch => self.force_launch(&job),
            JobCommand::Dispatch(order) => self.dispatch(&job, order),
            JobCommand::Revert { to, enforce_version } => self.revert(&job, to, enforce_version),
            JobCommand::SetStable { version, is_stable } => {
                let index = self.numbered(key, version)?.index;
                self.set_stable(index, is_stable);
                Ok(plain(()))
            }
            JobCommand::Scale(order) => self.scale(&job, order),
            JobCommand::Tag { name, description, version } => {
                let (version, at) = (version.unwrap_or(job.version), self.now.wall);
                self.tag(key, VersionTag { name, description, version, at }).map(plain)
            }
            JobCommand::Untag { name } => self.untag(key, &name).map(plain),
        }
    }

    /// Makes a new version of an old one, with its text. It is stopped if that one was.
    pub(in crate::core) fn restore_version(&mut self, old: &Job) -> Result<Reply, Rejection> {
        let submission = self.state().submission(old.index).map(|text| (**text).clone());
        let registration = Registration::from(old.spec.clone());
        self.register_job(Registration { stopped: old.stopped, submission, ..registration })
    }

    fn revert(&mut self, job: &Job, to: Index, enforce: Option<u64>) -> Result<Reply, Rejection> {
        let (what, current) = (format!("job {:?}", job.spec.key.id), job.version);
        if let Some(expected) = enforce.filter(|expected| *expected != current) {
            let reason = format!("is at version {current}, and not at version {expected}");
            return Err(Rejection::Conflict { what, reason });
        }
        if to == job.index {
            let reason = format!("cannot revert to version {current}, which is the current one");
            return Err(Rejection::Invalid { place: what, reason });
        }
        let old = self.find_version(&job.spec.key, |old| old.index == to);
        let old = old.ok_or_else(|| missing(&job.spec.key, "that version".into()))?;
        self.restore_version(&old)
    }

    fn tag(&mut self, key: &JobKey, tag: VersionTag) -> Result<(), Rejection> {
        limits::check("a tag's name", tag.name.len(), MAX_TAG_NAME_BYTES)?;
        let description_bytes = limits::size(&tag.description);
        limits::check("a tag's description", description_bytes, MAX_TAG_DESCRIPTION_BYTES)?;
        let what = format!("tag {:?}", tag.name);
        // `job revert` takes either a tag or a number.
        if tag.name.contains(char::is_control) || tag.name.parse::<u64>().is_ok() {
            let reason = "cannot be a number, or hold a control character".into();
            return Err(Rejection::Invalid { place: what, reason });
        }
        self.numbered(key, tag.version)?;
        let mut annals = self.annals(key);
        annals.tags.retain(|old| old.version != tag.version);
        if let Some(other) = annals.tags.iter().find(|other| other.name == tag.name) {
            let reason = format!("is already on version {} of job {:?}", other.version, key.id);
            return Err(Rejection::Conflict { what, reason });
        }
        if annals.tags.len() >= MAX_TAGS {
            let reason = format!("would be one more than the {MAX_TAGS} that a job can have");
            return Err(Rejection::Conflict { what, reason });
        }
        annals.tags.push(tag);
        self.write_annals(annals);
        self.trim_versions(key);
        Ok(())
    }

    fn untag(&mut self, key: &JobKey, name: &str) -> Result<(), Rejection> {
        let mut annals = self.annals(key);
        let place = annals.tags.iter().position(|tag| tag.name == name);
        annals.tags.remove(place.ok_or_else(|| missing(key, format!("tag {name:?}")))?);
        self.write_annals(annals);
        self.trim_versions(key);
        Ok(())
    }

    pub(super) fn annals(&self, key: &JobKey) -> Annals {
        let blank = || Annals { job: key.clone(), tags: Vec::new(), scaling: Vec::new() };
        self.state().annals(key).cloned().unwrap_or_else(blank)
    }

    pub(super) fn write_annals(&mut self, annals: Annals) {
        self.step(1).put(Record::Annals(Arc::new(annals)));
    }

    fn numbered(&self, key: &JobKey, version: u64) -> Result<Arc<Job>, Rejection> {
        let job = self.find_version(key, |job| job.version == version);
        job.ok_or_else(|| missing(key, format!("version {version}")))
    }

    fn find_version(&self, key: &JobKey, is_it: impl Fn(&Job) -> bool) -> Option<Arc<Job>> {
        self.state().job(key)?.versions().find(|job| is_it(job)).cloned()
    }
}

fn missing(job: &JobKey, what: String) -> Rejection {
    Rejection::VersionNotFound { job: job.clone(), what }
}
