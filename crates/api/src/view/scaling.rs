//! Scaling policies and events, and the tags of versions.

use model::{Job, Scaling, VersionTag};

use crate::ScalingEvent;
use crate::job::{JobVersionTag, ScalingPolicy};

/// The block, without the fields that a server sets.
pub(super) fn block(scaling: &Scaling) -> ScalingPolicy {
    ScalingPolicy {
        min: Some(scaling.min.into()),
        max: Some(scaling.max.into()),
        policy: serde_json::from_str(&scaling.policy).unwrap_or_default(),
        enabled: Some(scaling.enabled),
        r#type: "horizontal".into(),
        ..Default::default()
    }
}

/// The policy of each group that has one. As in Nomad, a stopped job's are disabled.
pub fn scaling_policies(job: &Job) -> impl Iterator<Item = ScalingPolicy> {
    let key = &job.spec.key;
    job.spec.groups.iter().filter_map(move |group| {
        let scaling = group.scaling.as_ref()?;
        let target = [("Namespace", &*key.namespace), ("Job", &*key.id), ("Group", &*group.name)];
        Some(ScalingPolicy {
            id: Scaling::id(key, &group.name),
            enabled: Some(scaling.enabled && !job.stopped),
            namespace: key.namespace.to_string(),
            target: target.map(|(part, name)| (part.to_owned(), name.to_owned())).into(),
            create_index: job.create_index.0,
            modify_index: job.index.0,
            ..block(scaling)
        })
    })
}

pub fn scaling_event(event: &model::ScalingEvent) -> ScalingEvent {
    ScalingEvent {
        count: event.count,
        previous_count: event.previous_count,
        error: event.note.is_error,
        message: event.note.message.clone(),
        meta: event.note.meta.as_deref().and_then(|meta| serde_json::from_str(meta).ok()),
        eval_id: event.eval.map(|eval| eval.to_string()),
        time: event.at.0,
        create_index: event.index.0,
    }
}

pub fn version_tag(tag: &VersionTag) -> JobVersionTag {
    let (name, description) = (tag.name.clone(), tag.description.clone());
    JobVersionTag { name, description, tagged_time: tag.at.0 }
}
