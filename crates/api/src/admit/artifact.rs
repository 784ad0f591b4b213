//! A task's `artifact` blocks.

use model::{Artifact, ArtifactMode, BadArtifact, TaskPath};

use super::Report;
use super::limits::MAX_PATH_BYTES;
use crate::job::TaskArtifact;
use crate::suggest::quoted;

pub(super) fn artifacts(
    blocks: Vec<TaskArtifact>,
    task: &str,
    report: &mut Report,
) -> Vec<Artifact> {
    let (count, most) = (blocks.len(), Artifact::MAX_PER_TASK);
    if count > most {
        report.problem(format_args!("it has {count} artifacts; the limit is {most}"));
        return Vec::new();
    }
    report.each("artifact", blocks, |block, report| Some(artifact(block, task, report)))
}

fn artifact(block: TaskArtifact, task: &str, report: &mut Report) -> Artifact {
    #[rustfmt::skip]
    let TaskArtifact {
        getter_source, getter_options, getter_headers, getter_mode, getter_insecure, relative_dest,
        chown,
    } = block;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let modes = ArtifactMode::ALL.map(|mode| (mode.name(), mode));
    let mode = given(getter_mode).and_then(|mode| report.choice("mode", &mode, &modes));
    let artifact = Artifact {
        source: getter_source.unwrap_or_default(),
        options: getter_options,
        headers: getter_headers,
        mode: mode.unwrap_or_default(),
        destination: given(relative_dest).unwrap_or_else(|| Artifact::DEFAULT_DESTINATION.into()),
        chown,
        insecure: getter_insecure == Some(true),
    };
    report.name("destination", &artifact.destination, MAX_PATH_BYTES);
    report.require(
        TaskPath::resolve(task, artifact.destination.as_ref()).is_some(),
        format_args!("destination {} leaves the task's directory", quoted(&artifact.destination)),
    );
    match artifact.origin() {
        // What a reference stands for may mend it, and the node looks again.
        Err(BadArtifact::Malformed(_)) if has_references(&artifact) => {}
        Err(problem) => report.problem(problem),
        Ok(_) => {}
    }
    artifact
}

fn has_references(artifact: &Artifact) -> bool {
    artifact.options.values().chain([&artifact.source]).any(|text| text.contains("${"))
}
