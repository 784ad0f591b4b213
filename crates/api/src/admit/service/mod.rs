//! A `service` block, and the rules that tie services to their group.

mod check;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use model::{
    AddressMode, CheckKind, Fixture, Group, JobSpec, Labels, NetworkMode, OnUpdate, Task, TaskName,
    Weights,
};

use super::limits::MAX_NAME_BYTES;
use super::{Report, literal};
use crate::canonical::LONGEST_NAME;
use crate::job::{Service, ServiceWeights};
use crate::suggest::{did_you_mean, quoted};

/// `owner` is the task whose blocks they are.
pub(super) fn services(
    blocks: Vec<Service>,
    owner: Option<&TaskName>,
    report: &mut Report,
) -> Vec<model::Service> {
    let admit = |block: Service| report.within(place(&block.name), |it| service(block, owner, it));
    blocks.into_iter().map(admit).collect()
}

fn place(name: &str) -> String {
    format!("service {}", quoted(name))
}

fn service(block: Service, owner: Option<&TaskName>, report: &mut Report) -> model::Service {
    #[rustfmt::skip]
    let Service {
        name, tags, canary_tags, enable_tag_override, port_label, address_mode, address, checks,
        connect, meta, canary_meta, tagged_addresses, task_name, on_update, identity, weights,
        provider, cluster, kind,
        // Merged into each check by `canonicalize`.
        check_restart: _,
    } = block;
    report.rule_out("connect", connect.is_some(), "Tentpeg has no service mesh");
    report.refuse(&[
        ("kind", !kind.is_empty()),
        ("identity", identity.is_some()),
        ("enable_tag_override", enable_tag_override),
        ("cluster", !matches!(cluster.as_str(), "" | "default")),
    ]);
    report.require(
        name.len() <= LONGEST_NAME && model::Service::is_valid_name(&without_references(&name)),
        "name must be 1 to 63 letters, digits and inner hyphens",
    );
    report.require(port_label.len() <= MAX_NAME_BYTES, "port is too long");
    let modes = AddressMode::ALL.map(|mode| (mode.name(), Some(mode)));
    let modes = [&[("auto", None)][..], &modes].concat();
    let address_mode = report.choice("address_mode", &address_mode, &modes).flatten();
    report.require(
        address.is_empty() || address_mode.is_none(),
        r#"address needs address_mode "auto""#,
    );
    let providers = [("consul", true), ("nomad", false)];
    model::Service {
        name,
        is_for_consul: report.choice("provider", &provider, &providers).unwrap_or(false),
        port: port_label,
        address,
        address_mode,
        task: named_task(task_name, owner, report),
        labels: Labels { tags, meta },
        canary_labels: Labels { tags: canary_tags, meta: canary_meta },
        tagged_addresses,
        weights: weights.map(|block| weights_of(block, report)).unwrap_or_default(),
        on_update: on_update_of(&on_update, report),
        checks: checks.into_iter().map(|it| check::check(it, owner, report)).collect(),
    }
}

/// With a letter in place of each reference, which only a node can resolve.
fn without_references(name: &str) -> String {
    let mut parts = name.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| all + "x" + part.split_once('}').map_or("$", |(_, rest)| rest))
}

/// Within a task it can only be that one, and so says nothing.
fn named_task(name: String, owner: Option<&TaskName>, report: &mut Report) -> Option<TaskName> {
    let name = Some(TaskName::from(name)).filter(|name| !name.is_empty());
    if owner.is_some() {
        report.require(
            name.is_none() || name.as_ref() == owner,
            "task cannot name another task here",
        );
    }
    name.filter(|_| owner.is_none())
}

fn on_update_of(word: &str, report: &mut Report) -> OnUpdate {
    report.choice("on_update", word, &OnUpdate::ALL.map(|it| (it.name(), it))).unwrap_or_default()
}

/// The wire cannot tell 0 from unset.
fn weights_of(ServiceWeights { passing, warning }: ServiceWeights, report: &mut Report) -> Weights {
    let mut weight = |field, given| report.number(field, Some(given), 0..=u16::MAX).max(1);
    Weights {
        passing: weight("weights: passing", passing),
        warning: weight("weights: warning", warning),
    }
}

pub(super) fn check_services(group: &Group, report: &mut Report) {
    let (mut seen, mut bytes) = (BTreeSet::new(), 0);
    for (owner, service) in group.all_services() {
        let task = owner.map(|task| format!("task {}: ", quoted(&task.name))).unwrap_or_default();
        report.within(task + &place(&service.name), |report| {
            let is_new = seen.insert((owner.map(|task| &task.name), &service.name, &service.port));
            report.require(is_new, "is defined more than once with this port");
            InGroup { group, owner }.check(service, report);
        });
        bytes += service.listed_bytes();
    }
    let limit = model::Service::MAX_LISTED_BYTES;
    report.require(
        bytes <= limit,
        format_args!("its services' names, tags and meta take {bytes} bytes; the limit is {limit}"),
    );
}

struct InGroup<'a> {
    group: &'a Group,
    owner: Option<&'a Task>,
}

impl InGroup<'_> {
    fn check(&self, service: &model::Service, report: &mut Report) {
        self.check_task(service.task.as_ref(), report);
        self.check_endpoint(service.address_mode, &service.port, report);
        for check in &service.checks {
            report.within(check::place(&check.name), |report| {
                self.check_task(check.task.as_ref(), report);
                if matches!(check.kind, CheckKind::Script { .. }) {
                    let has_task =
                        self.owner.is_some() || check.task.is_some() || service.task.is_some();
                    return report.require(has_task, "a script of a group's service needs a task");
                }
                let has_port = !check.port.is_empty() || !service.port.is_empty();
                report.require(has_port, "needs a port, of its own or of its service");
                self.check_endpoint(check.address_mode, &check.port, report);
            });
        }
    }

    fn check_task(&self, name: Option<&TaskName>, report: &mut Report) {
        if let Some(name) = name.filter(|name| self.group.task(name).is_none()) {
            let hint = did_you_mean(name, self.group.tasks.iter().map(|task| task.name.as_str()));
            report.problem(format_args!("the group has no task {}{hint}", quoted(name)));
        }
    }

    fn check_endpoint(&self, mode: Option<AddressMode>, port: &str, report: &mut Report) {
        match mode {
            Some(AddressMode::Driver) => report.require(
                self.owner.is_some_and(|task| Fixture::network_of(self.group, task).is_some()),
                r#"address_mode "driver" is for a task that has a network namespace"#,
            ),
            Some(mode @ (AddressMode::Alloc | AddressMode::AllocIpv6)) => report.require(
                matches!(self.group.network.mode, NetworkMode::Bridge | NetworkMode::Cni(_)),
                format_args!(
                    r#"address_mode {:?} needs network mode "bridge" or "cni/NAME""#,
                    mode.name()
                ),
            ),
            Some(AddressMode::Host) | None => {}
        }
        let labels = self.group.ports.iter().map(|port| port.label.as_str());
        let is_known = literal(port).is_none_or(|port| {
            port.is_empty() || port.parse::<u16>().is_ok() || labels.clone().any(|it| it == port)
        });
        if !is_known {
            let problem =
                format!("the group has no port {}{}", quoted(port), did_you_mean(port, labels));
            // Nomad lets this pass in a group, so jobs that it accepts can have it.
            match self.owner {
                Some(_) => report.problem(problem),
                None => report.warn(format_args!("{problem}, so the service cannot be registered")),
            }
        }
    }
}

/// Says it once, however many services there are.
pub(super) fn note_consul(spec: &JobSpec, report: &mut Report) {
    if spec.groups.iter().flat_map(Group::all_services).any(|(_, it)| it.is_for_consul) {
        report.warn(
            "services whose provider is unset or \"consul\" go in the built-in catalog, and not to \
             Consul; set provider = \"nomad\" to say so",
        );
    }
}
