//! What a node says of itself. It comes from local files and system calls alone, and holds no figure
//! that moves with the load, so that a restarted agent registers as it did before.

mod drivers;
mod network;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use linux::cgroup::{Cgroups, Controller};
use model::{Capacity, CoreSet, NOMAD_VERSION, NodeId, NodeInfo, Reserved, Signal, VERSION};
use rustix::fs::{AtFlags, CWD, StatxFlags};

pub use self::network::{HostAddress, host_addresses};
use crate::Config;
use crate::procfs::{self, field};

/// For hosts that do not tell their speed, as many ARM machines do not.
const FALLBACK_CORE_MHZ: u64 = 1000;

/// What the agent can enforce with cgroups.
#[derive(Debug, Clone, Copy)]
pub struct CgroupFacts<'a> {
    /// `"1"` or `"2"`: the version that holds the controllers.
    pub version: &'a str,
    pub cpuset: bool,
}

impl CgroupFacts<'static> {
    pub fn new(is_unified: bool, unenforced: &[Controller]) -> Self {
        let version = if is_unified { "2" } else { "1" };
        Self { version, cpuset: !unenforced.contains(&Controller::Cpuset) }
    }

    pub fn of(cgroups: &Cgroups) -> Self {
        Self::new(cgroups.is_unified(), &cgroups.unenforced())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot inspect the host: {source}")]
    Host { source: io::Error },
    #[error("cannot measure the disk of data_dir {path:?}: {source}")]
    Disk { path: PathBuf, source: io::Error },
    #[error(
        "network interface {name:?} does not exist or has no address; \
         set client.network_interface to one of {usable:?}"
    )]
    Interface { name: String, usable: Vec<String> },
    #[error("client.reserved sets aside {reserved} {unit}, but this node has only {capacity}")]
    OverReserved { unit: &'static str, reserved: u64, capacity: u64 },
    #[error("client.{setting} names core {core}, which this host does not have")]
    NoSuchCore { setting: &'static str, core: u16 },
    #[error(transparent)]
    Networks(#[from] crate::networks::Error),
}

pub fn fingerprint(
    config: &Config,
    id: NodeId,
    cgroups: Option<CgroupFacts>,
) -> Result<NodeInfo, Error> {
    let host = Host::inspect(&config.data_dir)?;
    let capacity = capacity(config, &host, cgroups.is_some_and(|cgroups| cgroups.cpuset))?;
    let usable_mhz = check_reserved(&config.reserved, &capacity)?;
    let hostname = linux::host_name();
    let or_overridden = |bytes, megabytes: Option<u64>| {
        megabytes.map_or(bytes, |megabytes| megabytes.saturating_mul(1 << 20)).to_string()
    };
    let facts = [
        ("cpu.arch", go_architecture().to_owned()),
        ("cpu.frequency", host.core_mhz.to_string()),
        ("cpu.modelname", host.cpu_model),
        ("cpu.numcores", host.cores.len().to_string()),
        ("cpu.reservablecores", (&capacity.cores - &config.reserved.cores).len().to_string()),
        ("cpu.totalcompute", capacity.cpu_mhz.to_string()),
        ("cpu.usablecompute", usable_mhz.to_string()),
        ("memory.totalbytes", or_overridden(host.memory_bytes, config.overrides.memory_mb)),
        ("nomad.version", NOMAD_VERSION.to_owned()),
        ("os.cgroups.version", cgroups.map_or("", |cgroups| cgroups.version).to_owned()),
        ("tentpeg.version", VERSION.to_owned()),
        ("unique.advertise.address", config.http_address.clone()),
        ("unique.hostname", hostname.clone()),
        ("unique.network.ip-address", capacity.address.to_string()),
        ("unique.storage.bytestotal", or_overridden(host.disk_bytes, config.overrides.disk_mb)),
        ("unique.storage.volume", volume(&config.data_dir).unwrap_or_default()),
    ];
    let facts = facts.into_iter().chain(system()).map(|(name, value)| (name.to_owned(), value));
    let (networks, network_facts) = crate::networks::fingerprint(config)?;
    let drivers = drivers::detect(config, cgroups);
    let facts = facts.chain(network_facts).chain(drivers::attributes(&config.drivers, &drivers));
    let facts = facts.chain([model::Dialect::LATEST.attribute()]);
    // A lease needs a pid namespace, and so root, as cgroups do.
    let facts =
        facts.chain(cgroups.map(|_| (model::Lease::ATTRIBUTE.to_owned(), "true".to_owned())));
    Ok(NodeInfo {
        networks,
        id,
        name: config.name.clone().unwrap_or(hostname),
        datacenter: config.datacenter.clone(),
        class: config.class.clone(),
        pool: config.pool.clone(),
        http_address: config.http_address.clone(),
        serves_https: config.serves_https,
        secret: None,
        attributes: facts.chain(numa()).filter(|(_, value)| !value.is_empty()).collect(),
        meta: config.meta.clone(),
        drivers,
        capacity,
        reserved: config.reserved.clone(),
        host_volumes: config.host_volumes.clone(),
    })
}

struct Host {
    cores: CoreSet,
    core_mhz: u64,
    cpu_model: String,
    memory_bytes: u64,
    disk_bytes: u64,
}

impl Host {
    fn inspect(data_dir: &Path) -> Result<Self, Error> {
        let disk = rustix::fs::statvfs(data_dir)
            .map_err(|errno| Error::Disk { path: data_dir.to_owned(), source: errno.into() })?;
        let cpuinfo = read_optional("/proc/cpuinfo");
        let rated_mhz = |file| {
            let text = read_optional(format!("/sys/devices/system/cpu/cpu0/cpufreq/{file}"));
            Some(text.trim().parse::<u64>().ok()? / 1000)
        };
        // This is the speed of the moment, but a host without cpufreq has only the one.
        let shown_mhz = || field(&cpuinfo, "cpu MHz", ':')?.split('.').next()?.parse().ok();
        let core_mhz = rated_mhz("base_frequency")
            .or_else(|| rated_mhz("cpuinfo_max_freq"))
            .or_else(shown_mhz);
        let failed = |source| Error::Host { source };
        Ok(Self {
            cores: procfs::core_ticks().map_err(failed)?.into_keys().collect(),
            core_mhz: core_mhz.filter(|mhz| *mhz > 0).unwrap_or(FALLBACK_CORE_MHZ),
            cpu_model: field(&cpuinfo, "model name", ':').unwrap_or_default().to_owned(),
            memory_bytes: procfs::memory().map_err(failed)?.total_bytes,
            disk_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }
}

fn capacity(config: &Config, host: &Host, cpuset: bool) -> Result<Capacity, Error> {
    let overrides = &config.overrides;
    let reservable = overrides.reservable_cores.as_ref().unwrap_or(&host.cores);
    for (setting, cores) in
        [("reservable_cores", reservable), ("reserved.cores", &config.reserved.cores)]
    {
        if let Some(&core) = cores.difference(&host.cores).next() {
            return Err(Error::NoSuchCore { setting, core });
        }
    }
    let core_count = host.cores.len() as u64;
    let cpu_mhz = overrides.cpu_mhz.unwrap_or(host.core_mhz * core_count);
    let (interface, address) = network::choose(config)?;
    Ok(Capacity {
        cpu_mhz,
        cores: if cpuset { reservable.clone() } else { CoreSet::new() },
        core_mhz: u32::try_from(cpu_mhz / core_count).unwrap_or(u32::MAX),
        memory_mb: overrides.memory_mb.unwrap_or(host.memory_bytes >> 20),
        disk_mb: overrides.disk_mb.unwrap_or(host.disk_bytes >> 20),
        address,
        interface,
        dynamic_ports: config.dynamic_ports.clone(),
    })
}

/// Returns the CPU that is left for tasks.
fn check_reserved(reserved: &Reserved, capacity: &Capacity) -> Result<u64, Error> {
    let cores_mhz = reserved.cores.len() as u64 * u64::from(capacity.core_mhz);
    let reserved_mhz = reserved.cpu_mhz.saturating_add(cores_mhz);
    for (unit, reserved, capacity) in [
        ("MHz of CPU", reserved_mhz, capacity.cpu_mhz),
        ("MB of memory", reserved.memory_mb, capacity.memory_mb),
        ("MB of disk", reserved.disk_mb, capacity.disk_mb),
    ] {
        if reserved > capacity {
            return Err(Error::OverReserved { unit, reserved, capacity });
        }
    }
    Ok(capacity.cpu_mhz - reserved_mhz)
}

fn system() -> [(&'static str, String); 6] {
    let kernel = rustix::system::uname();
    let release = read_optional("/etc/os-release") + &read_optional("/usr/lib/os-release");
    let value = |key| field(&release, key, '=').unwrap_or_default().trim_matches(['"', '\'']);
    let version = match value("ID") {
        // Debian keeps its point release out of os-release.
        "debian" => read_optional("/etc/debian_version").trim().to_owned(),
        _ => value("VERSION_ID").to_owned(),
    };
    let signals: Vec<_> = Signal::ALL.iter().map(|signal| signal.name()).collect();
    [
        ("kernel.arch", kernel.machine().to_string_lossy().into_owned()),
        ("kernel.name", "linux".to_owned()),
        ("kernel.version", kernel.release().to_string_lossy().into_owned()),
        ("os.name", value("ID").to_owned()),
        ("os.signals", signals.join(",")),
        ("os.version", version),
    ]
}

fn numa() -> BTreeMap<String, String> {
    let entries = std::fs::read_dir("/sys/devices/system/node").into_iter().flatten().flatten();
    let mut attributes: BTreeMap<_, _> = entries
        .filter_map(|entry| {
            let number: u16 = entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()?;
            let cores = read_optional(entry.path().join("cpulist")).trim().to_owned();
            Some((format!("numa.node{number}.cores"), cores))
        })
        .collect();
    attributes.insert("numa.node.count".to_owned(), attributes.len().max(1).to_string());
    attributes
}

/// The device, or other source, of the mount that holds `path`.
fn volume(path: &Path) -> Option<String> {
    let id = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok()?.stx_mnt_id;
    let mounts = read_optional("/proc/self/mountinfo");
    let (_, source) = field(&mounts, &id.to_string(), ' ')?.split_once(" - ")?;
    source.split(' ').nth(1).map(str::to_owned)
}

/// Job files constrain on Go's names.
fn go_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        same => same,
    }
}

/// Empty where the host does not have the file.
fn read_optional(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CGROUPS: CgroupFacts = CgroupFacts { version: "2", cpuset: true };

    fn inspect(cgroups: Option<CgroupFacts>, change: fn(&mut Config)) -> Result<NodeInfo, Error> {
        let mut config = Config::new(std::env::temp_dir());
        change(&mut config);
        fingerprint(&config, NodeId::from_u128(1), cgroups)
    }

    #[test]
    fn a_host_has_nomads_attributes_and_gives_the_same_answer_twice() {
        let node = inspect(Some(CGROUPS), |config| config.raw_exec.enabled = true).unwrap();
        let names = "cpu.arch cpu.frequency cpu.numcores cpu.reservablecores cpu.totalcompute \
            cpu.usablecompute driver.raw_exec kernel.arch kernel.name kernel.version \
            memory.totalbytes nomad.version numa.node.count os.cgroups.version os.signals \
            unique.advertise.address unique.hostname unique.network.ip-address \
            unique.storage.bytestotal unique.storage.volume";
        for name in names.split(' ') {
            assert!(node.attributes.contains_key(name), "{name}");
        }
        assert_eq!(node.name, read_optional("/proc/sys/kernel/hostname").trim());
        assert_eq!(node.attributes["cpu.numcores"], node.capacity.cores.len().to_string());
        assert_eq!(node, inspect(Some(CGROUPS), |config| config.raw_exec.enabled = true).unwrap());
    }

    #[test]
    fn what_cannot_be_used_is_not_offered() {
        let node = inspect(None, |_| {}).unwrap();
        assert!(node.capacity.cores.is_empty() && !node.drivers["raw_exec"].usable);
        assert!(node.drivers["docker"].description.contains("as root"));
        for name in ["driver.raw_exec", "driver.exec", "driver.docker", "os.cgroups.version"] {
            assert!(!node.attributes.contains_key(name), "{name}");
        }
    }

    #[test]
    fn overrides_show_in_capacity_and_attributes() {
        let node = inspect(Some(CGROUPS), |config| {
            config.overrides.cpu_mhz = Some(100_000);
            config.overrides.memory_mb = Some(100_000);
            config.overrides.reservable_cores = Some([0].into());
            config.reserved.cpu_mhz = 500;
        })
        .unwrap();
        assert_eq!((node.capacity.cpu_mhz, node.capacity.memory_mb), (100_000, 100_000));
        assert_eq!(node.attributes["memory.totalbytes"], "104857600000");
        assert_eq!(node.attributes["cpu.usablecompute"], "99500");
        assert_eq!(node.attributes["cpu.reservablecores"], "1");
    }

    #[test]
    fn a_setting_that_the_host_cannot_meet_is_named() {
        let refusal = |change| inspect(Some(CGROUPS), change).unwrap_err().to_string();
        assert!(
            refusal(|c| c.network_interface = Some("nope0".into())).contains(r#""nope0" does"#)
        );
        assert!(refusal(|c| c.reserved.memory_mb = u64::MAX).contains("MB of memory"));
        assert!(refusal(|c| c.reserved.cpu_mhz = u64::MAX).contains("MHz of CPU"));
        assert!(refusal(|c| c.reserved.disk_mb = u64::MAX).contains("MB of disk"));
        assert!(refusal(|c| c.reserved.cores = [60_000].into()).contains("core 60000"));
    }

    #[test]
    fn a_host_with_no_route_uses_loopback() {
        testkit::isolated(|| {
            let Capacity { interface, address, .. } = inspect(None, |_| {}).unwrap().capacity;
            assert_eq!((interface.as_str(), address), ("lo", [127, 0, 0, 1].into()));
        });
    }
}
