//! The rules that span a group's network and its containers.

use std::collections::BTreeMap;

use model::{Container, Driver, Fixture, Group, NamespaceMode, NetworkMode, Task};

use super::Report;
use super::limits::MAX_PORTS_PER_GROUP;
use crate::suggest::{did_you_mean, quoted};

pub(super) fn check_containers(group: &Group, report: &mut Report) {
    let joins =
        |task: &&Task| matches!(Fixture::network_of(group, task), Some((Fixture::GroupNetwork, _)));
    let members = Vec::from_iter(group.tasks.iter().filter(joins));
    report.require(
        group.network.hostname.is_none()
            || members.iter().any(|it| !matches!(it.driver, Driver::RawExec(_))),
        r#"network: hostname needs a mode other than "host", and a task in it that is not raw_exec"#,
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
            check_sysctls(container, network.is_none(), report);
            if joins(&task) {
                check_port_map(container, group, report);
            }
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

/// The group's network maps a port by its `to` alone.
fn check_port_map(container: &Container, group: &Group, report: &mut Report) {
    for port in &group.ports {
        let mapped = container.network.port_map.get(&port.label).copied();
        report.require(
            mapped.is_none() || mapped == port.to.or(port.fixed),
            format_args!(
                "port_map has no effect in the group's network; give port {} a `to`",
                quoted(&port.label)
            ),
        );
    }
}

fn check_sysctls(container: &Container, is_on_host_network: bool, report: &mut Report) {
    for name in container.sysctl.keys() {
        let (kind, is_the_hosts) = match name.as_str() {
            "kernel.domainname" => ("UTS", container.uts_mode == NamespaceMode::Host),
            _ if name.starts_with("net.") => ("network", is_on_host_network),
            _ => ("IPC", container.ipc_mode == NamespaceMode::Host),
        };
        report.require(
            !is_the_hosts,
            format_args!("sysctl: {} cannot be set in the host's {kind} namespace", quoted(name)),
        );
    }
}
