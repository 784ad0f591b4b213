//! What a container's `config` adds to its file system: mounts and devices.

use model::{Container, ContainerMount, Device, MountSource, NamedVolume, Propagation};
use serde_json::Value;

use super::settings::parse_bytes;
use super::{Report, Settings};
use crate::admit::limits::MAX_MOUNTS_PER_TASK;
use crate::admit::{known_or, literal};
use crate::suggest::quoted;

/// The permission bits, with setuid, setgid and sticky.
const MAX_MODE: u32 = 0o7777;

const ALL_PERMISSIONS: &str = "rwm";

type ReadSource = fn(&mut Settings<'_>) -> MountSource;

pub(super) fn mounts(config: &mut Settings<'_>) -> Vec<ContainerMount> {
    let mut mounts = [config.blocks("mounts", mount), config.blocks("mount", mount)].concat();
    for text in config.texts("tmpfs") {
        mounts.push(config.report.within("tmpfs", |report| tmpfs(&text, report)));
    }
    mounts
}

fn mount(block: &mut Settings<'_>) -> ContainerMount {
    let readers: [(&str, ReadSource); 3] =
        [("volume", volume_source), ("bind", bind_source), ("tmpfs", tmpfs_source)];
    let is_typed = !block.peek("type").is_null() && block.peek("type") != "";
    let source = match block.choice("type", &readers) {
        Some(read) => read(block),
        None if is_typed => {
            block.text("source");
            MountSource::Tmpfs { bytes: None, mode: None }
        }
        None => volume_source(block),
    };
    let (target, read_only) = (block.required("target"), block.flag("readonly"));
    let mount = ContainerMount { source, target, read_only };
    check_mount(&mount, block.report);
    mount
}

fn bind_source(block: &mut Settings<'_>) -> MountSource {
    let propagation = |options: &mut Settings<'_>| {
        let word = options.text("propagation")?;
        Propagation::from_docker(&word).or_else(|| {
            let modes = Propagation::ALL.map(|mode| (mode.docker_name(), mode));
            options.report.choice("propagation", &word, &modes)
        })
    };
    MountSource::Bind {
        path: block.required("source"),
        propagation: block.block("bind_options", propagation).flatten().unwrap_or_default(),
    }
}

fn tmpfs_source(block: &mut Settings<'_>) -> MountSource {
    let has_source = block.text("source").is_some();
    block.report.require(!has_source, "a tmpfs has no source");
    let options = block.block("tmpfs_options", |options| {
        (options.bytes("size"), options.number("mode", 0..=MAX_MODE).filter(|mode| *mode != 0))
    });
    let (bytes, mode) = options.unwrap_or_default();
    MountSource::Tmpfs { bytes, mode }
}

fn volume_source(block: &mut Settings<'_>) -> MountSource {
    let name = block.text("source").unwrap_or_default();
    let volume = block.block("volume_options", volume_options).unwrap_or_default();
    block.report.require(
        !name.is_empty() || volume.driver.is_none(),
        "source is missing: a plugin's volume needs a name",
    );
    MountSource::Volume(NamedVolume { name, ..volume })
}

fn volume_options(block: &mut Settings<'_>) -> NamedVolume {
    let has_labels = !block.map("labels").is_empty();
    block.report.refuse(&[("labels", has_labels)]);
    let driver = block.block("driver_config", |driver| {
        let name = driver.text("name").filter(|name| name != NamedVolume::LOCAL_DRIVER);
        let options = driver.map("options");
        driver.report.require(
            name.is_some() || options.is_empty(),
            "options is not supported for the local driver, whose volumes are plain directories",
        );
        (name, options)
    });
    let (driver, options) = driver.unwrap_or_default();
    NamedVolume { name: String::new(), driver, options, no_copy: block.flag("no_copy") }
}

/// Podman's `TARGET[:OPTION,...]`.
fn tmpfs(text: &str, report: &mut Report) -> ContainerMount {
    let (target, options) = text.split_once(':').unwrap_or((text, ""));
    report.require(!target.is_empty(), "an entry has no path");
    let (mut bytes, mut mode, mut read_only) = (None, None, false);
    for option in options.split_terminator(',') {
        let is_valid = match option.split_once('=').unwrap_or((option, "")) {
            ("size", size) => {
                bytes = parse_bytes(size).filter(|bytes| *bytes != 0);
                bytes.is_some()
            }
            ("mode", octal) => {
                mode = u32::from_str_radix(octal, 8).ok().filter(|it| (1..=MAX_MODE).contains(it));
                mode.is_some()
            }
            ("ro", "") => {
                read_only = true;
                true
            }
            // Every tmpfs is mounted so.
            (flag, value) => matches!((flag, value), ("rw" | "noexec" | "nosuid" | "nodev", "")),
        };
        let option = quoted(option);
        report.require(is_valid, format_args!("{option} is not size=SIZE, mode=OCTAL or ro"));
    }
    let source = MountSource::Tmpfs { bytes, mode };
    let mount = ContainerMount { source, target: target.to_owned(), read_only };
    check_mount(&mount, report);
    mount
}

fn check_mount(mount: &ContainerMount, report: &mut Report) {
    let source = match &mount.source {
        MountSource::Volume(volume) if literal(&volume.name).is_some() => mount.source.clone(),
        _ => MountSource::Volume(NamedVolume::default()),
    };
    // One that is empty has been reported as missing.
    let target = literal(&mount.target).filter(|target| !target.is_empty()).unwrap_or("/target");
    if let Err(problem) = (ContainerMount { source, target: target.into(), ..*mount }).check() {
        report.problem(problem);
    }
}

/// Docker's are blocks, and Podman's are strings.
pub(super) fn devices(config: &mut Settings<'_>) -> Vec<Device> {
    let devices: Vec<_> = match config.peek("devices").get(0) {
        Some(Value::String(_)) => config.texts("devices").iter().map(|it| device_in(it)).collect(),
        _ => config.blocks("devices", device),
    };
    for device in &devices {
        let known = Device {
            host_path: known_or(&device.host_path, "/dev/null").into(),
            container_path: device.container_path.clone().filter(|path| literal(path).is_some()),
            permissions: known_or(&device.permissions, ALL_PERMISSIONS).into(),
        };
        config.report.setting("devices", known.check());
    }
    devices
}

fn device(block: &mut Settings<'_>) -> Device {
    Device {
        host_path: block.required("host_path"),
        container_path: block.text("container_path"),
        permissions: block.text("cgroup_permissions").unwrap_or_else(|| ALL_PERMISSIONS.into()),
    }
}

/// `HOST_PATH[:CONTAINER_PATH][:PERMISSIONS]`
fn device_in(text: &str) -> Device {
    let (paths, permissions) = text
        .rsplit_once(':')
        .filter(|(_, last)| !last.starts_with(['/', '$']))
        .unwrap_or((text, ALL_PERMISSIONS));
    let (host_path, container_path) = match paths.split_once(':') {
        Some((host, container)) => (host, Some(container.to_owned())),
        None => (paths, None),
    };
    Device { host_path: host_path.to_owned(), container_path, permissions: permissions.to_owned() }
}

/// `volumes`, and the mounts as a whole.
pub(super) fn check(container: &Container, report: &mut Report) {
    let count = container.volumes.len() + container.mounts.len() + container.devices.len();
    report.require(
        count <= MAX_MOUNTS_PER_TASK,
        format_args!("has {count} volumes, mounts and devices; the limit is {MAX_MOUNTS_PER_TASK}"),
    );
    let driver = container.volume_driver.as_deref();
    let entries = container.volumes.iter().filter_map(|text| literal(text));
    let parsed =
        entries.filter_map(|text| report.setting("volumes", ContainerMount::parse(text, driver)));
    let mounts = [parsed.collect(), container.mounts.clone()].concat();
    let targets = mounts.iter().map(|mount| mount.target.trim_end_matches('/'));
    report.distinct("the mount at", targets.filter(|target| !target.is_empty()));
}
