//! What a [`model::JobSpec`] cannot hold. Each is refused by name, unless it asks for nothing, or
//! only for what happens anyway.

use super::Report;
use crate::Job;
use crate::job::{Consul, Task, TaskGroup};

pub(super) const ONE_REGION: &str = "a cluster is one region; submit the job to each cluster";
pub(super) const NO_CONSUL: &str = "Tentpeg does not talk to Consul";
pub(super) const NO_VAULT: &str =
    "Tentpeg does not talk to Vault; keep secrets in variables, and read them with nomadVar";
pub(super) const NO_DEVICES: &str =
    "Tentpeg has no device plugins; give a container the host's devices in its config";
const NO_CONNECT: &str = "it marks a task of Consul Connect, and Tentpeg has no service mesh";

pub(super) fn in_job(job: &Job, report: &mut Report) {
    let given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    report.rule_out("multiregion", says_something(&job.multiregion), ONE_REGION);
    report.rule_out("ConsulNamespace", given(&job.consul_namespace), NO_CONSUL);
    report.rule_out("VaultNamespace", given(&job.vault_namespace), NO_VAULT);
}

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

fn is_default_consul(Consul { namespace, cluster, partition }: &Consul) -> bool {
    [namespace, cluster].iter().all(|name| matches!(name.as_str(), "" | "default"))
        && partition.is_empty()
}
