//! Changes of a group's count, and the record of them.

use std::collections::BTreeMap;

use model::{Job, ScalingEvent, Trigger};

use crate::core::Core;
use crate::{Rejection, Reply, ScaleOrder, admit, limits};

/// Of each group: as many as Nomad keeps.
const EVENTS_KEPT: usize = 20;
/// Of one event's message and meta.
const MAX_NOTE_BYTES: usize = 16 << 10;
/// Of all of a job's events, which are one record.
const MAX_EVENTS_BYTES: usize = 256 << 10;

impl Core {
    pub(super) fn scale(&mut self, job: &Job, order: ScaleOrder) -> Result<Reply, Rejection> {
        let ScaleOrder { group, count, note, enforce_index } = order;
        let key = &job.spec.key;
        limits::check("a scaling event's message and meta", limits::size(&note), MAX_NOTE_BYTES)?;
        if let Some(expected) = enforce_index {
            admit::check_index(expected, Some(job.index))?;
        }
        let place = job.spec.groups.iter().position(|it| it.name == group);
        let place = place.ok_or_else(|| refusal(job, format!("it has no group {group:?}")))?;
        let reply = match count {
            Some(count) => self.set_count(job, place, count)?,
            None => Reply { job_index: Some(job.index), ..Reply::default() },
        };

        let (previous_count, at) = (job.spec.groups[place].count, self.now.wall);
        let (eval, index) = (reply.eval, self.step(1).index());
        let mut annals = self.annals(key);
        let event = ScalingEvent { group, count, previous_count, note, eval, index, at };
        annals.scaling.insert(0, event);
        keep_newest(&mut annals.scaling, job);
        self.write_annals(annals);
        Ok(reply)
    }

    fn set_count(&mut self, job: &Job, group: usize, count: u32) -> Result<Reply, Rejection> {
        let (key, kind) = (&job.spec.key, job.spec.kind);
        if kind.runs_on_every_node() && count > 1 {
            let reason = format!("a {} job's count must be 0 or 1", kind.name());
            return Err(refusal(job, reason));
        }
        let mut spec = job.spec.clone();
        spec.groups[group].count = count;
        admit::check_job(self.state(), &self.config, &spec)?;
        if self.state().active_deployment(key).is_some() {
            // Autoscalers look for Nomad's words.
            return Err(refusal(job, "job scaling blocked due to active deployment".into()));
        }
        let index =
            if spec == job.spec { job.index } else { self.write_version(spec, job.stopped, None) };
        let eval = self.take_up(key, Trigger::JobScaling, None);
        self.trim_versions(key);
        Ok(Reply { eval, job_index: Some(index), ..Reply::default() })
    }
}

fn refusal(job: &Job, reason: String) -> Rejection {
    Rejection::Invalid { place: format!("job {:?}", job.spec.key.id), reason }
}

fn keep_newest(events: &mut Vec<ScalingEvent>, job: &Job) {
    let (mut counts, mut bytes) = (BTreeMap::new(), 0);
    events.retain(|event| {
        let count = counts.entry(event.group.clone()).or_insert(0);
        *count += 1;
        if *count > EVENTS_KEPT || job.spec.group(&event.group).is_none() {
            return false;
        }
        bytes += limits::size(event);
        bytes <= MAX_EVENTS_BYTES
    });
}
