//! What a node needs for its tasks: cgroups, a runtime, networks, and the tools of volumes.

use std::path::Path;

use linux::LoopDevice;
use linux::cgroup::Survey;
use node::probes::{self, FingerprintError, NetworkError};
use node::{Config, DriversConfig};
use rustix::io::Errno;

use super::check::{Check, Verdict};
use super::{disks, sudo};
use crate::cli::format::mebibytes;

pub(super) fn checks(agent: &crate::agent::Config, node: &Config) -> Vec<Check> {
    let data_dir = agent.data_dir.clone().unwrap_or_default();
    let check = |name, look: fn(&Config) -> Vec<Verdict>| {
        let node = Config { data_dir: data_dir.clone(), ..node.clone() };
        Check::new(name, move || look(&node))
    };
    vec![
        Check::new("cgroups", || vec![cgroups()]),
        check("node", |node| vec![capacity(node)]).of(data_dir.display()),
        check("runtime", runtime),
        check("network", network),
        Check::new("volumes", volumes),
    ]
}

fn cgroups() -> Verdict {
    let Survey { is_unified, unenforced } = match Survey::take() {
        Ok(survey) => survey,
        Err(error) => {
            return Verdict::failure(
                format!("{error}, so tasks would have no limits, and containers could not run"),
                format!(
                    "Run `{}mount -t cgroup2 none /sys/fs/cgroup`. A container must be privileged.",
                    sudo()
                ),
            );
        }
    };
    let version = if is_unified { "v2" } else { "v1" };
    if unenforced.is_empty() {
        return Verdict::ok(format!("{version}, with every controller that limits need"));
    }
    let names = Vec::from_iter(unenforced.iter().map(|it| it.name())).join(", ");
    Verdict::warning(
        format!("{version} lacks {names}, so those limits would be off"),
        "Boot without cgroup_disable=, and with cgroup_enable=memory if memory is lacking. In a \
         container, have its host delegate the controllers.",
    )
}

fn capacity(node: &Config) -> Verdict {
    let existing = disks::nearest_existing(&node.data_dir).to_owned();
    let error = match probes::describe(node, existing, Survey::take().ok().as_ref()) {
        Ok(model::NodeInfo { name, capacity, .. }) => {
            let (mhz, memory) = (capacity.cpu_mhz, mebibytes(capacity.memory_mb));
            let (address, interface) = (capacity.address, capacity.interface);
            return Verdict::ok(format!("{name}: {mhz} MHz, {memory}, {address} on {interface}"));
        }
        Err(error) => error,
    };
    let fix = match &error {
        FingerprintError::Interface { .. } => "Set client.network_interface, or bring it up.",
        FingerprintError::OverReserved { .. } => "Lower client.reserved.",
        FingerprintError::NoSuchCore { .. } => "Name only cores that `lscpu` lists as on-line.",
        _ => "Check that /proc and /sys are mounted, and that data_dir can be reached.",
    };
    Verdict::failure(error, fix)
}

fn runtime(node: &Config) -> Vec<Verdict> {
    if DriversConfig::NAMES.iter().all(|name| node.drivers.disabled.contains(name)) {
        return vec![Verdict::skipped("every driver that needs one is disabled")];
    }
    let lack = |missing: probes::Missing, loss| {
        Verdict::warning(format!("no {}, so {loss}", missing.program), install(&missing.package))
    };
    let runtime = match probes::runtime(Survey::take().is_ok_and(|it| it.is_unified)) {
        Ok(path) => Verdict::ok(path.display()),
        Err(missing) => lack(missing, "docker, podman and exec tasks cannot run"),
    };
    let init = probes::init().err().map(|it| lack(it, "a container cannot have init = true"));
    [runtime].into_iter().chain(init).collect()
}

fn network(node: &Config) -> Vec<Verdict> {
    let lack = |what: String, fix| Verdict::warning(format!("{what}, so there is no bridge"), fix);
    let bridge = probes::bridge(node).err().map(|error| match error {
        NetworkError::NoFirewall { name } => lack(format!("no {name}"), install("iptables")),
        NetworkError::NoPlugin { name, searched } => {
            let fix = match node.networks.cni_path.is_empty() {
                true => install("containernetworking-plugins"),
                false => "Set client.cni_path to where they are, or remove it.".to_owned(),
            };
            lack(format!("no CNI plugin {name:?} in {searched}"), fix)
        }
        other => lack(other.to_string(), install("containernetworking-plugins")),
    });
    let overlaps = probes::overlaps(&node.networks, &node::host_addresses().unwrap_or_default());
    let overlaps = overlaps.into_iter().map(|overlap| {
        Verdict::warning(overlap, "Set client.bridge_network_subnet to a range that is unused.")
    });
    let files = probes::cni_troubles(node).into_iter().map(|trouble| {
        let directory = node.networks.cni_config_dir.display();
        Verdict::warning(trouble, format!("Mend its file in {directory}, or remove that."))
    });
    let well = format!("CNI plugins and iptables, for a bridge on {}", node.networks.bridge.subnet);
    Verdict::ok_unless(bridge.into_iter().chain(overlaps).chain(files), well)
}

fn volumes() -> Vec<Verdict> {
    let loops = LoopDevice::check_available().err().map(|error| {
        if !linux::is_root() && error.is(Errno::ACCESS) {
            return Verdict::skipped("only root can ask for loop devices");
        }
        Verdict::warning(
            format!("{error}, so the local plugin cannot mount a volume"),
            format!("Run `{}modprobe loop`. A container needs the host's /dev.", sudo()),
        )
    });
    let programs = localdisk::missing_programs().into_iter().map(|(program, package)| {
        let message = format!("no {program}, which the local plugin runs for some volumes");
        Verdict::warning(message, install(package))
    });
    Verdict::ok_unless(loops.into_iter().chain(programs), "loop devices, ext4 and XFS")
}

/// The names of packages are Debian's.
fn install(package: &str) -> String {
    let then = "and send a running agent SIGHUP";
    match Path::new("/etc/debian_version").exists() {
        true => format!("Run `{}apt-get install {package}`, {then}.", sudo()),
        false => format!("Install the package {package}, {then}."),
    }
}
