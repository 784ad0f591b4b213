//! Puts the tasks of a run in containers, and its groups on networks.

use fastrand::Rng;
use model::{
    Container, ContainerNetworkMode, Driver, Group, JobSpec, NetworkMode, PortRequest, VolumeSource,
};

use super::storage::{is_plugin, most_instances};
use crate::clock::one_in;

/// The CNI network that every node has.
pub(super) const CUSTOM_NETWORK: &str = "custom";
const FIRST_FIXED_PORT: u16 = 8000;
const PORT: &str = "http";

/// Each job's fixed port is its own, so only its earlier allocations contend for it.
pub(crate) fn add_containers(jobs: &mut [JobSpec], rng: &mut Rng) {
    for (spec, port) in jobs.iter_mut().zip(FIRST_FIXED_PORT..) {
        let fixed = (rng.bool() && !is_scaled_freely(spec)).then_some(port);
        let group = &mut spec.groups[0];
        group.network.mode = match rng.u32(..5) {
            0 | 1 => NetworkMode::Host,
            2 | 3 => NetworkMode::Bridge,
            _ => NetworkMode::Cni(CUSTOM_NETWORK.to_owned()),
        };
        group.ports.push(PortRequest { label: PORT.into(), fixed, to: None, host_network: None });
        contain_tasks(group, rng);
        spec.groups[0].count = spec.groups[0].count.min(most_instances(spec));
    }
}

/// Operators give these more instances than there may be nodes.
fn is_scaled_freely(spec: &JobSpec) -> bool {
    let mut sources = spec.groups[0].volumes.iter().map(|request| &request.source);
    is_plugin(spec) || sources.any(|source| matches!(source, VolumeSource::Pool { .. }))
}

/// Outside a group's network, the port leads to the first task.
fn contain_tasks(group: &mut Group, rng: &mut Rng) {
    for (place, task) in group.tasks.iter_mut().enumerate() {
        task.payload_file = (place == 1).then(|| "payload".to_owned());
        if one_in(rng, 4) {
            continue;
        }
        let mut container = Container::default();
        container.image.name = format!("registry.test/image-{}", rng.u32(..3));
        container.image.load = one_in(rng, 6).then(|| "image.tar".to_owned());
        container.network.mode = match rng.u32(..10) {
            0 => Some(ContainerNetworkMode::Host),
            1 => Some(ContainerNetworkMode::None),
            _ => None,
        };
        if place == 0 && container.network.mode.is_none() {
            container.network.ports.push(PORT.to_owned());
        }
        task.driver = Driver::Docker(Box::new(container));
    }
}
