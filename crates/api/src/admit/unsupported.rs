//! What a [`model::JobSpec`] cannot hold. Each is refused by name, unless it asks for nothing, or
//! only for what happens anyway.

use super::Report;
use crate::Job;
use crate::job::{Consul, Nanoseconds, Task, TaskGroup, UpdateStrategy};
use crate::suggest::quoted;

pub(super) const ONE_REGION: &str = "a cluster is one region; submit the job to each cluster";
pub(super) const NO_CONSUL: &str = "Tentpeg does not talk to Consul";
pub(super) const NO_VAULT: &str =
    "Tentpeg does not talk to Vault; keep secrets in variables, and read them with nomadVar";
pub(super) const NO_DEVICES: &str =
    "Tentpeg has no device plugins; give a container the host's devices in its config";
const NO_CONNECT: &str = "it marks a task of Consul Connect, and Tentpeg has no service mesh";

const SECOND: Nanoseconds = 1_000_000_000;

pub(super) fn in_job(job: &Job, report: &mut Report) {
    let given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    report.rule_out("multiregion", says_something(&job.multiregion), ONE_REGION);
    report.rule_out("ConsulNamespace", given(&job.consul_namespace), NO_CONSUL);
    report.rule_out("VaultNamespace", given(&job.vault_namespace), NO_VAULT);

    let mut has_defaults = rollout(job.update.as_ref(), None, report);
    let max_parallel = job.update.as_ref().and_then(|update| update.max_parallel);
    for group in &job.task_groups {
        let place = format!("group {}", quoted(group.name.as_deref().unwrap_or_default()));
        has_defaults |=
            report.within(place, |report| rollout(group.update.as_ref(), max_parallel, report));
    }
    if has_defaults {
        report.warn(
            "the default update block has no effect: a new version replaces all of a \
             group's allocations at once, with no health checks",
        );
    }
}

/// All but `update`, which [`in_job`] judges.
pub(super) fn in_group(group: &TaskGroup, report: &mut Report) {
    report.rule_out("consul", !group.consul.as_ref().is_none_or(is_default_consul), NO_CONSUL);
}

pub(super) fn in_task(task: &Task, report: &mut Report) {
    report.refuse(&[
        ("secret", !task.secrets.is_empty()),
        ("scaling", !task.scaling_policies.is_empty()),
        ("action", !task.actions.is_empty()),
        ("schedule", says_something(&task.schedule)),
    ]);
    report.rule_out("vault", task.vault.is_some(), NO_VAULT);
    report.rule_out("consul", !task.consul.as_ref().is_none_or(is_default_consul), NO_CONSUL);
    report.rule_out("kind", !task.kind.is_empty(), NO_CONNECT);
}

fn says_something<T: Default + PartialEq>(field: &Option<T>) -> bool {
    field.as_ref().is_some_and(|value| *value != T::default())
}

/// Refuses an `update` block that someone wrote, and tells whether there is one that
/// Nomad filled in by itself.
fn rollout(
    update: Option<&UpdateStrategy>,
    inherited_max_parallel: Option<i64>,
    report: &mut Report,
) -> bool {
    let update = update.filter(|update| !is_all_at_once(update, inherited_max_parallel));
    report.require(
        update.is_none_or(is_default_update),
        "update is not supported yet; remove it, or set max_parallel = 0 with no canary, \
         auto_revert or auto_promote, to replace all allocations at once",
    );
    update.is_some()
}

fn is_all_at_once(update: &UpdateStrategy, inherited_max_parallel: Option<i64>) -> bool {
    #[rustfmt::skip]
    let UpdateStrategy {
        max_parallel, canary, auto_revert, auto_promote,
        // These pace a rolling update, and mean nothing without one.
        stagger: _, health_check: _, min_healthy_time: _, healthy_deadline: _, progress_deadline: _,
    } = update;
    max_parallel.or(inherited_max_parallel) == Some(0)
        && !(says_something(canary) || says_something(auto_revert) || says_something(auto_promote))
}

fn is_default_update(update: &UpdateStrategy) -> bool {
    let in_full = UpdateStrategy {
        stagger: Some(30 * SECOND),
        max_parallel: Some(1),
        health_check: Some("checks".into()),
        min_healthy_time: Some(10 * SECOND),
        healthy_deadline: Some(300 * SECOND),
        progress_deadline: Some(600 * SECOND),
        canary: Some(0),
        auto_revert: Some(false),
        auto_promote: Some(false),
    };
    // At the job's level, a Nomad server keeps only the stagger and `max_parallel`.
    let as_stored = UpdateStrategy {
        health_check: Some(String::new()),
        min_healthy_time: Some(0),
        healthy_deadline: Some(0),
        progress_deadline: Some(0),
        ..in_full
    };
    [in_full, as_stored, UpdateStrategy::default()].contains(update)
}

fn is_default_consul(Consul { namespace, cluster, partition }: &Consul) -> bool {
    [namespace, cluster].iter().all(|name| matches!(name.as_str(), "" | "default"))
        && partition.is_empty()
}
