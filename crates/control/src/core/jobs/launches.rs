//! Launches of periodic jobs.
//!
//! A job's standing says up to when its schedule has been dealt with, and moves in the batch that
//! makes the child. So no crash or change of leader repeats a launch, or loses one.

use std::time::Duration;

use model::{Job, JobKey, JobSpec, Parentage, Timestamp, Trigger};

use crate::core::Core;
use crate::core::timers::Timers;
use crate::stored::{Record, Standing};
use crate::{Rejection, Reply};

/// Each launch is a batch of its own.
const LAUNCHES_PER_TICK: usize = 16;
/// As for cron, a clock that goes back by more than this was wrong, and is not waited for.
const LONGEST_SETBACK: Duration = Duration::from_hours(3);

/// When each schedule is next due.
#[derive(Default)]
pub(in crate::core) struct Alarms {
    pub timers: Timers<JobKey, Timestamp>,
    /// The latest that the clock has shown since it was last found to have been wrong.
    furthest: Timestamp,
}

impl Core {
    /// As in Nomad, all the launches that were missed for want of a leader come to one, made now.
    pub(super) fn set_alarm(&mut self, key: &JobKey) {
        let now = self.now.wall;
        let is_ahead = |it: &&Standing| it.launched_through > Some(now + LONGEST_SETBACK);
        if let Some(ahead) = self.state().standing(key).filter(is_ahead).cloned() {
            self.step(1).put(Record::Standing(Standing { launched_through: Some(now), ..ahead }));
        }
        let due = self.state().next_launch(key).map(|due| due.max(now));
        self.alarms.timers.set(key, due);
    }

    pub(in crate::core) fn set_alarms(&mut self) {
        self.alarms.furthest = self.now.wall;
        self.state().clone().job_keys(..).for_each(|job| self.set_alarm(job));
    }

    pub(in crate::core) fn launch_due(&mut self) {
        self.alarms.furthest = self.alarms.furthest.max(self.now.wall);
        if self.alarms.furthest.since(self.now.wall) > LONGEST_SETBACK {
            self.set_alarms();
        }
        for _ in 0..LAUNCHES_PER_TICK {
            let Some((due, key)) = self.alarms.timers.pop_due(self.now.wall) else { return };
            self.keep_schedule(&key, due);
            self.set_alarm(&key);
        }
    }

    fn keep_schedule(&mut self, key: &JobKey, due: Timestamp) {
        let Ok(job) = self.current_version(key) else { return };
        let Some(schedule) = job.schedule() else { return };
        let Some(standing) = self.state().standing(key).cloned() else { return };
        let is_skipped = schedule.prohibit_overlap && self.state().busy_child(key).is_some();
        let child = (!is_skipped).then(|| self.periodic_child(&job, due));
        let child = child.inspect(|child| {
            self.write_version(child.clone(), false, None);
        });
        let standing = Standing { launched_through: Some(self.now.wall), ..standing };
        self.journal.continue_step(self.now.wall).put(Record::Standing(standing));
        if let Some(child) = child {
            self.evaluate_all(&child.key, Trigger::PeriodicJob, None);
        }
    }

    /// Where the schedule of a job's next version starts. One that goes on unchanged keeps its
    /// place, so that a launch that is due is not lost to an update.
    pub(super) fn schedule_start(&self, spec: &JobSpec) -> Option<Timestamp> {
        let periodic = spec.periodic()?;
        let through = self.state().standing(&spec.key).and_then(|it| it.launched_through);
        let old = self.state().job(&spec.key).and_then(|view| view.job.schedule());
        match old {
            Some(old) if old.timetable == periodic.timetable => through,
            _ => through.max(Some(self.now.wall)),
        }
    }

    pub(super) fn force_launch(&mut self, job: &Job) -> Result<Reply, Rejection> {
        let obstacle = match job.spec.periodic() {
            None => "it is not periodic",
            Some(_) if job.stopped => "it is stopped",
            Some(periodic) if !periodic.enabled => "its periodic block is not enabled",
            Some(_) if job.spec.parameters().is_some() => {
                "it is parameterized: force one of the jobs that were dispatched from it"
            }
            Some(_) => {
                let child = self.periodic_child(job, self.now.wall);
                return Ok(self.launch(child, Trigger::PeriodicJob));
            }
        };
        let place = format!("job {:?} cannot be launched", job.spec.key.id);
        Err(Rejection::Invalid { place, reason: obstacle.into() })
    }

    /// For a plan: launches a child of a launcher, on a core whose batches go nowhere.
    pub(crate) fn rehearse_launch(&mut self, job: &Job) -> Option<Reply> {
        job.spec.launcher.as_ref().filter(|_| !job.stopped)?;
        let child = self.periodic_child(job, self.now.wall);
        Some(self.launch(child, Trigger::PeriodicJob))
    }

    pub(super) fn launch(&mut self, child: JobSpec, trigger: Trigger) -> Reply {
        let key = child.key.clone();
        let job_index = Some(self.write_version(child, false, None));
        let eval = self.take_up(&key, trigger, None);
        Reply { eval, job_index, child: Some(key), ..Reply::default() }
    }

    /// It is named for its second or, if a job has that name, for the next one that is free.
    fn periodic_child(&self, parent: &Job, at: Timestamp) -> JobSpec {
        let JobKey { namespace, id: parent_id } = &parent.spec.key;
        let key_at = |second: i64| JobKey {
            namespace: namespace.clone(),
            id: format!("{parent_id}{}{second}", Parentage::PERIODIC).into(),
        };
        let mut second = at.second();
        while self.state().job(&key_at(second)).is_some() {
            second += 1;
        }
        let (key, dispatch) = (key_at(second), parent.spec.dispatch().cloned());
        JobSpec {
            name: key.id.to_string(),
            key,
            launcher: None,
            parentage: Some(Parentage { parent: parent_id.clone(), dispatch }),
            ..parent.spec.clone()
        }
    }
}
