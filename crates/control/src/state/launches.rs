//! Reads of launchers and their children, and of what is noted about a job.

use model::{Annals, Job, JobKey, Timestamp, VersionTag};

use super::{JobStatus, JobView, State};
use crate::stored::{Record, Standing};

impl State {
    /// The jobs that this one launched, and that have not been collected.
    pub fn children<'a>(&'a self, parent: &'a JobKey) -> impl Iterator<Item = JobView<'a>> {
        let first = JobKey { id: format!("{}/", parent.id).into(), ..parent.clone() };
        let below = self.jobs(first.clone()..).take_while(move |view| {
            let key = &view.job.spec.key;
            key.namespace == first.namespace && key.id.starts_with(first.id.as_str())
        });
        below.filter(|view| view.job.spec.parent() == Some(&parent.id))
    }

    /// A child that has not ended, or may still have a process.
    pub fn busy_child<'a>(&'a self, parent: &'a JobKey) -> Option<JobView<'a>> {
        self.children(parent).find(|child| child.status() != JobStatus::Dead || child.has_holders())
    }

    /// It is in the past while a launch is overdue.
    pub fn next_launch(&self, key: &JobKey) -> Option<Timestamp> {
        let timetable = &self.job(key)?.job.schedule()?.timetable;
        timetable.next_after(self.standing(key)?.launched_through?)
    }

    /// For a restore. The lost state may have made the launches that a snapshot still owes, and an
    /// operator can force one that is missing, but cannot undo one that is repeated.
    pub(super) fn skip_launches_until(&mut self, now: Timestamp) {
        let before = self.clone();
        for standing in before.job_keys(..).filter_map(|key| before.standing(key)) {
            if standing.launched_through.is_some_and(|through| through < now) {
                let launched_through = Some(now);
                self.put(Record::Standing(Standing { launched_through, ..standing.clone() }));
            }
        }
    }

    pub fn annals(&self, key: &JobKey) -> Option<&Annals> {
        self.jobs.get(key)?.annals.as_deref()
    }

    pub fn tags(&self, key: &JobKey) -> &[VersionTag] {
        self.annals(key).map_or(&[], |annals| &annals.tags)
    }

    /// What a purged job left has none, whatever its number.
    pub fn tag_of(&self, job: &Job) -> Option<&VersionTag> {
        let key = &job.spec.key;
        self.job(key).filter(|view| view.job.create_index == job.create_index)?;
        self.tags(key).iter().find(|tag| tag.version == job.version)
    }
}
