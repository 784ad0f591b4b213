//! What plugins are told of an allocation.

use cni::{Arguments, PortMapping};
use model::{AllocId, Fixture, NetworkMode, Port};
use reconcile::Work;

use super::Error;
use crate::NetworksConfig;

/// Nomad's arguments, and then the job's, which cannot replace them.
pub(crate) fn arguments(
    alloc: AllocId,
    work: &Work,
    region: &str,
    of_job: &[(String, String)],
) -> Result<Arguments, Error> {
    let mut arguments = Arguments::default();
    let standard = [
        ("NOMAD_REGION", region),
        ("NOMAD_NAMESPACE", work.slot.job.namespace.as_str()),
        ("NOMAD_JOB_ID", work.slot.job.id.as_str()),
        ("NOMAD_GROUP_NAME", work.slot.group.as_str()),
        ("NOMAD_ALLOC_ID", &alloc.to_string()),
    ];
    for (key, value) in standard {
        // As in Nomad, a name that cannot be carried is left out.
        let _ = arguments.insert(key, value);
    }
    for (key, value) in of_job {
        if standard.iter().any(|(reserved, _)| reserved == key) {
            return Err(cni::Error::Argument { key: key.clone(), why: "is set by the node" }.into());
        }
        arguments.insert(key, value)?;
    }
    Ok(arguments)
}

/// A group's network has all of its ports. A container's own has those that it lists, and only on
/// their addresses, as under Docker.
pub(crate) fn ports(
    fixture: &Fixture,
    mode: &NetworkMode,
    work: &Work,
    config: &NetworksConfig,
) -> Result<Vec<PortMapping>, Error> {
    let granted = &work.grant.ports;
    let (published, is_wildcard): (Vec<(&Port, u16)>, _) = match fixture {
        _ if *mode == NetworkMode::None => return Ok(Vec::new()),
        Fixture::TaskNetwork(task) => {
            let container = work.task(task).and_then(|task| task.driver.container());
            (container.map(|it| it.network.published(granted)).unwrap_or_default(), false)
        }
        _ => {
            let all = granted.iter().map(|port| (port, port.to.unwrap_or(port.number)));
            // With host networks, one number may be granted on each of several addresses.
            (all.collect(), config.bind_wildcard && config.host_networks.is_empty())
        }
    };
    let lacks_ipv6 = *mode == NetworkMode::Bridge && config.bridge.subnet_ipv6.is_none();
    let mapping = |(port, inside): (&Port, u16)| match (!is_wildcard).then_some(port.address) {
        // The plugin would pass over it in silence.
        Some(address) if address.is_ipv6() && lacks_ipv6 => {
            Err(Error::NoIpv6 { label: port.label.clone(), address })
        }
        address => Ok(PortMapping { address, host: port.number, inside }),
    };
    published.into_iter().map(mapping).collect()
}
