//! The rules that span a group's network and its containers.

use std::collections::BTreeMap;

use model::{Container, Fixture, Group, NamespaceMode, NetworkMode, Task};

use super::Report;
use super::limits::MAX_PORTS_PER_GROUP;
use crate::suggest::{did_you_mean, quoted};

pub(super) fn check_containers(group: &Group, report: &mut Report) {
    let joins =
        |task: &&Task| matches!(Fixture::network_of(group, task), Some((Fixture::GroupNetwork, _)));
    let members = Vec::from_iter(group.tasks.iter().filter(joins));
    report.require(
        group.network.hostname.is_none()
            || members.iter().any(|it| it.driver.container().is_some()),
        r#"network: hostname needs a mode other than "host", and a docker or podman task in it"#,
    );
    let mut publishers = BTreeMap::new();
    if !members.is_empty() {
        publishers.extend(group.ports.iter().map(|port| (&port.label, Fixture::GroupNetwork)));
    }
    for task in &group.tasks {
        let Some(container) = task.driver.container() else { continue };
        report.within(format!("task {}: config", quoted(&task.name)), |report| {
            let network = Fixture::network_of(group, task);
            check_labels(container, group, report);
            check_sharing(container, network.as_ref().map(|(fixture, _)| fixture), report);
            let Some((own @ Fixture::TaskNetwork(_), NetworkMode::Bridge)) = network else {
                return;
            };
            for label in labels(container) {
                let other = publishers.entry(label).or_insert_with(|| own.clone());
                let label = quoted(label);
                report
                    .require(*other == own, format_args!("port {label} already leads to {other}"));
            }
        });
    }
}

fn labels(container: &Container) -> impl Iterator<Item = &String> {
    let network = &container.network;
    network.ports.iter().chain(network.port_map.keys()).chain(&network.own_ports)
}

fn check_labels(container: &Container, group: &Group, report: &mut Report) {
    let known = || group.ports.iter().map(|port| port.label.as_str());
    let count = labels(container).count();
    // Each of three lists may name every port. The search for a hint is slow beyond that.
    if count > 3 * MAX_PORTS_PER_GROUP || group.ports.len() > MAX_PORTS_PER_GROUP {
        return report
            .problem(format_args!("has too many ports; the limit is {MAX_PORTS_PER_GROUP}"));
    }
    if let Some(label) = labels(container).find(|label| !known().any(|it| it == *label)) {
        let (label, hint) = (quoted(label), did_you_mean(label, known()));
        report.problem(format_args!("port {label} is in no network block of the group{hint}"));
    }
}

/// What a container cannot set in a namespace that is not its own. `None` is the host's network.
fn check_sharing(container: &Container, network: Option<&Fixture>, report: &mut Report) {
    report.require(
        container.network.port_map.is_empty() || network != Some(&Fixture::GroupNetwork),
        "port_map has no effect in the group's network; give the port a `to`",
    );
    for name in container.sysctl.keys() {
        let (kind, is_the_hosts) = match name.as_str() {
            "kernel.domainname" => ("UTS", container.uts_mode == NamespaceMode::Host),
            _ if name.starts_with("net.") => ("network", network.is_none()),
            _ => ("IPC", container.ipc_mode == NamespaceMode::Host),
        };
        report.require(
            !is_the_hosts,
            format_args!("sysctl: {} cannot be set in the host's {kind} namespace", quoted(name)),
        );
    }
}
