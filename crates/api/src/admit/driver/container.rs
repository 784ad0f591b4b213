//! The `config` of a `docker` or a `podman` task. Each takes the other's spellings too.

use std::collections::BTreeMap;

use model::{
    Container, ContainerNetwork, ContainerNetworkMode, Dns, ExtraHost, NamespaceMode,
    SecurityOption, Ulimit, check_hostname, check_sysctl,
};

use super::{OOM_SCORE_ADJ, Settings, capabilities, image, mounts, pids_limit, work_dir};
use crate::admit::network::check_dns;
use crate::admit::{known_or, literal};
use crate::suggest::{did_you_mean, quoted};

const USE_MEMORY_MAX: &str = "set memory and memory_max in resources";
const USE_CNI: &str = r#"give the group a network in mode "cni/NAME""#;

/// Each key with the values that ask for what happens anyway, and what to do instead.
const UNSUPPORTED: [(&str, &[&str], &str); 27] = [
    ("advertise_ipv6_address", &[], ""),
    ("apparmor_profile", &["unconfined"], ""),
    ("arch", &[], ""),
    ("cgroupns", &["private"], ""),
    ("container_exists_attempts", &["5"], "remove it, as no container is ever in the way"),
    ("cpu_cfs_period", &["100000"], ""),
    ("cpu_hard_limit", &[], "set cores in resources"),
    ("cpuset_cpus", &[], "set cores in resources"),
    ("init_path", &[], "init = true needs no program"),
    ("ipv4_address", &[], USE_CNI),
    ("ipv6_address", &[], USE_CNI),
    ("isolation", &[], ""),
    ("mac_address", &[], USE_CNI),
    ("memory_hard_limit", &[], USE_MEMORY_MAX),
    ("memory_reservation", &[], USE_MEMORY_MAX),
    ("memory_swap", &[], ""),
    ("memory_swappiness", &[], ""),
    ("network_aliases", &[], ""),
    ("os", &["linux"], ""),
    ("selinux_opts", &[], ""),
    ("socket", &["default"], ""),
    ("static_ips", &[], USE_CNI),
    ("storage_opt", &[], ""),
    ("tty", &[], "alloc exec has a terminal without it"),
    ("userns", &["host"], ""),
    ("userns_mode", &["host"], ""),
    ("variant", &[], ""),
];

pub(super) fn container(config: &mut Settings<'_>) -> Container {
    let container = Container {
        image: image::image(config),
        entrypoint: entrypoint(config),
        command: config.text("command"),
        args: config.texts("args"),
        work_dir: either_work_dir(config),
        env: config.map("env"),
        labels: config.map("labels"),
        group_add: config.texts("group_add"),
        interactive: config.flag("interactive"),
        init: config.flag("init"),
        runtime: config.text("runtime"),
        network: network(config),
        volumes: config.texts("volumes"),
        volume_driver: config.text("volume_driver"),
        mounts: mounts::mounts(config),
        devices: mounts::devices(config),
        readonly_rootfs: config.flag("readonly_rootfs"),
        shm_bytes: config.bytes("shm_size"),
        privileged: config.flag("privileged"),
        capabilities: capabilities(config),
        security_opt: config.texts("security_opt"),
        pid_mode: namespace(config, "pid_mode", &[]),
        ipc_mode: namespace(config, "ipc_mode", &["none", "shareable"]),
        uts_mode: namespace(config, "uts_mode", &[]),
        sysctl: config.map("sysctl"),
        ulimit: config.map("ulimit"),
        pids_limit: pids_limit(config),
        oom_score_adj: config.number("oom_score_adj", OOM_SCORE_ADJ),
    };
    refuse_the_rest(config);
    check_texts(&container, config);
    mounts::check(&container, config.report);
    container
}

/// Podman's is one string.
fn entrypoint(config: &mut Settings<'_>) -> Option<Vec<String>> {
    if config.peek("entrypoint").is_array() {
        return Some(config.texts("entrypoint"));
    }
    config.text("entrypoint").map(|program| vec![program])
}

fn either_work_dir(config: &mut Settings<'_>) -> Option<String> {
    let [dockers, podmans] = ["work_dir", "working_dir"].map(|key| work_dir(config, key));
    let has_both = dockers.is_some() && podmans.is_some();
    config.report.require(!has_both, "work_dir and working_dir cannot both be set");
    dockers.or(podmans)
}

/// `synonyms` are Docker's other words for a namespace of the container's own.
fn namespace(config: &mut Settings<'_>, key: &'static str, synonyms: &[&str]) -> NamespaceMode {
    let mut modes = vec![("private", NamespaceMode::Private), ("host", NamespaceMode::Host)];
    modes.extend(synonyms.iter().map(|word| (*word, NamespaceMode::Private)));
    config.choice(key, &modes).unwrap_or_default()
}

fn network(config: &mut Settings<'_>) -> ContainerNetwork {
    ContainerNetwork {
        mode: network_mode(config),
        ports: config.texts("ports"),
        port_map: port_map(config),
        own_ports: Vec::new(),
        hostname: config.text("hostname"),
        dns: Dns {
            servers: config.texts("dns_servers"),
            searches: config.texts("dns_search_domains"),
            options: config.texts("dns_options"),
        },
        extra_hosts: config.texts("extra_hosts"),
    }
}

fn network_mode(config: &mut Settings<'_>) -> Option<ContainerNetworkMode> {
    let word = config.text("network_mode")?;
    let advice = match word.as_str() {
        "bridge" | "default" => return Some(ContainerNetworkMode::Bridge),
        "host" => return Some(ContainerNetworkMode::Host),
        "none" => return Some(ContainerNetworkMode::None),
        _ if word.starts_with("container:") || word.starts_with("task:") => {
            r#"; tasks share a network if their group's is in mode "bridge""#.to_owned()
        }
        _ => Some(did_you_mean(&word, ["bridge", "host", "none"]))
            .filter(|hint| !hint.is_empty())
            .unwrap_or_else(|| format!("; for a network by name, {USE_CNI}")),
    };
    let word = quoted(&word);
    config
        .report
        .problem(format_args!("network_mode must be bridge, host or none, not {word}{advice}"));
    None
}

fn port_map(config: &mut Settings<'_>) -> BTreeMap<String, u16> {
    let entries = config.map("port_map").into_iter();
    let entry = |(label, number): (String, String)| {
        let number = number.parse().ok().filter(|number| *number != 0);
        config.report.require(
            number.is_some(),
            format_args!("port_map: {} must be a number from 1 to 65535", quoted(&label)),
        );
        Some((label, number?))
    };
    entries.filter_map(entry).collect()
}

fn refuse_the_rest(config: &mut Settings<'_>) {
    for (key, harmless, advice) in UNSUPPORTED {
        config.refuse(key, harmless, advice);
    }
    config.block("logging", |logging| {
        let advice = "output goes to the task's log files, which its logs block sets up";
        logging.refuse("type", &["json-file"], advice);
        logging.refuse("driver", &["json-file", "nomad"], advice);
        logging.refuse("config", &[], advice);
        logging.refuse("options", &[], advice);
    });
    // An image's HEALTHCHECK is never run. Under Docker it is, but Nomad takes no notice.
    config.block("healthchecks", |checks| checks.flag("disable"));
}

/// The settings that the node parses again, once it has resolved their references.
fn check_texts(container: &Container, config: &mut Settings<'_>) {
    let (report, network) = (&mut *config.report, &container.network);
    report.variables("env", &container.env);
    for option in container.security_opt.iter().filter_map(|it| literal(it)) {
        report.setting("security_opt", SecurityOption::parse(option));
    }
    for (name, value) in &container.sysctl {
        report.setting("sysctl", check_sysctl(name, value));
    }
    for (name, value) in &container.ulimit {
        report.setting("ulimit", Ulimit::parse(name, known_or(value, "0")));
    }
    for host in network.extra_hosts.iter().filter_map(|it| literal(it)) {
        report.setting("extra_hosts", ExtraHost::parse(host));
    }
    if let Some(name) = &network.hostname {
        report.setting("hostname", check_hostname(known_or(name, "host")));
        report.require(
            container.uts_mode == NamespaceMode::Private,
            r#"hostname cannot be set with uts_mode = "host""#,
        );
    }
    check_dns(&network.dns, ["dns_servers", "dns_search_domains", "dns_options"], report);
}
