//! A group's `volume` blocks, and a task's `volume_mount` and `csi_plugin`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use model::{
    AccessMode, AttachmentMode, Capability, Driver, JobKind, PluginRole, PluginTask, Propagation,
    VolumeSource, check_container_path,
};

use super::pool;
use crate::admit::limits::{MAX_NAME_BYTES, MAX_PATH_BYTES};
use crate::admit::{Report, literal};
use crate::job::{TaskCsiPluginConfig, VolumeMount, VolumeRequest};
use crate::suggest::{did_you_mean, quoted};

/// References to directories inside the task's own, and their names there.
const TASK_DIRECTORIES: [(&str, &str); 2] =
    [("${NOMAD_TASK_DIR}", "local"), ("${NOMAD_SECRETS_DIR}", "secrets")];

pub fn volumes(
    blocks: BTreeMap<String, VolumeRequest>,
    (kind, count): (JobKind, u32),
    report: &mut Report,
) -> Vec<model::VolumeRequest> {
    let read = |(label, block): (String, VolumeRequest)| {
        report.within(format!("volume {}", quoted(&label)), |report| {
            report.require(
                !block.per_alloc || !kind.runs_on_every_node(),
                format_args!("per_alloc cannot be set in a {} job", kind.name()),
            );
            report.require(
                block.r#type != "pool" || !kind.runs_on_every_node(),
                format_args!(
                    "type cannot be pool in a {} job, whose instances have no index",
                    kind.name()
                ),
            );
            let volume = volume(label, block, report);
            let access = volume.capability.access;
            let is_shared = matches!(volume.source, VolumeSource::Csi { per_alloc: false, .. });
            if is_shared && access.is_exclusive() && count > 1 {
                report.warn(format_args!(
                    "{} admits one allocation at a time, and the group has {count}; \
                     per_alloc gives each a volume of its own",
                    access.name()
                ));
            }
            volume
        })
    };
    blocks.into_iter().map(read).collect()
}

fn volume(label: String, block: VolumeRequest, report: &mut Report) -> model::VolumeRequest {
    #[rustfmt::skip]
    let VolumeRequest {
        name, r#type, source, read_only, sticky, access_mode, attachment_mode, mount_options,
        per_alloc, size_mb,
    } = block;
    report.name("name", &label, MAX_NAME_BYTES);
    report.require(name == label, format_args!("Name is {}, unlike its key", quoted(&name)));
    if r#type == "pool" {
        pool::profile_name("source", &source, report);
    } else {
        report.name("source", &source, MAX_NAME_BYTES);
        report.require(size_mb.is_none(), r#"size is for type = "pool""#);
    }
    let mount_options = super::mount_options(mount_options.unwrap_or_default(), report);
    let has_options = mount_options != model::MountOptions::default();

    let (source, capability) = if r#type == "csi" {
        let capability = super::csi_capability(&access_mode, &attachment_mode, report);
        report.require(!sticky, "sticky is for host volumes; use per_alloc");
        report.require(
            !has_options || capability.attachment == AttachmentMode::FileSystem,
            "a block-device cannot have mount_options",
        );
        (VolumeSource::Csi { id: source.into(), per_alloc }, capability)
    } else if r#type == "pool" {
        let (has_access, has_attachment) = (!access_mode.is_empty(), !attachment_mode.is_empty());
        let of_profile = [
            ("access_mode", has_access),
            ("attachment_mode", has_attachment),
            ("mount_options", has_options),
        ];
        for (field, is_set) in of_profile {
            report.require(!is_set, format_args!("{field} belongs to the storage profile"));
        }
        for (field, is_set) in [("per_alloc", per_alloc), ("sticky", sticky)] {
            report.require(
                !is_set,
                format_args!(
                    "{field} is not for a pool, where each instance always has its own volume"
                ),
            );
        }
        let (access, attachment) = (AccessMode::SingleNodeWriter, AttachmentMode::FileSystem);
        let size_mb = pool_size(size_mb, report);
        (VolumeSource::Pool { profile: source.into(), size_mb }, Capability { access, attachment })
    } else {
        report.choice("type", &r#type, &[("host", ()), ("csi", ()), ("pool", ())]);
        let capability = super::host_capability(&access_mode, &attachment_mode, report);
        report.require(!(sticky && per_alloc), "per_alloc and sticky cannot both be set");
        report.require(!has_options, "mount_options is for csi volumes");
        report.require(
            capability.attachment == AttachmentMode::FileSystem,
            "attachment_mode must be file-system, as a host volume is a directory",
        );
        (VolumeSource::Host { name: source, per_alloc, sticky }, capability)
    };
    report.require(
        read_only || !capability.access.is_read_only(),
        format_args!("{} needs read_only = true", capability.access.name()),
    );
    model::VolumeRequest { label: label.into(), source, read_only, capability, mount_options }
}

fn pool_size(size_mb: Option<i64>, report: &mut Report) -> u64 {
    let whole = size_mb.and_then(|size| u64::try_from(size).ok()).unwrap_or(0);
    report
        .require(size_mb.is_some(), r#"size is missing; write size = "10GiB", or in JSON SizeMB"#);
    report.require(size_mb.is_none() || whole > 0, "size must be above zero");
    report.require(whole <= model::VolumeRequest::MAX_SIZE_MB, "size must be less than 8 EiB");
    whole
}

pub fn mounts(
    blocks: Vec<VolumeMount>,
    volumes: &[model::VolumeRequest],
    report: &mut Report,
) -> Vec<model::VolumeMount> {
    let mut taken = BTreeSet::new();
    report.each("volume_mount", blocks, |block, report| {
        let mount = mount(block, volumes, report)?;
        let problem = match place_in_task_directory(&mount.destination) {
            Ok(place) => (!taken.insert(place)).then_some("is that of an earlier volume_mount"),
            Err(problem) => Some(problem),
        };
        if let Some(problem) = problem {
            report.problem(format_args!("destination {} {problem}", quoted(&mount.destination)));
        }
        Some(mount)
    })
}

fn mount(
    block: VolumeMount,
    volumes: &[model::VolumeRequest],
    report: &mut Report,
) -> Option<model::VolumeMount> {
    let VolumeMount { volume, destination, read_only, propagation_mode, selinux_label, subpath } =
        block;
    report.refuse(&[("selinux_label", selinux_label.is_some_and(|label| !label.is_empty()))]);
    let (volume, destination) = (volume.unwrap_or_default(), destination.unwrap_or_default());
    let labels = volumes.iter().map(|volume| volume.label.as_str());
    if volume.is_empty() {
        report.problem("volume is missing");
    } else if !labels.clone().any(|label| label == volume) {
        let hint = did_you_mean(&volume, labels);
        report.problem(format_args!("the group has no volume {}{hint}", quoted(&volume)));
    }
    report.name("destination", &destination, MAX_PATH_BYTES);
    let modes = Propagation::ALL.map(|mode| (mode.name(), mode));
    let propagation =
        report.choice("propagation_mode", &propagation_mode.unwrap_or_default(), &modes);
    let subpath = subpath.filter(|subpath| !subpath.is_empty());
    if let Some(subpath) = &subpath {
        check_subpath(subpath, volumes.iter().find(|it| it.label.as_str() == volume), report);
    }
    (!destination.is_empty()).then(|| model::VolumeMount {
        volume: volume.into(),
        destination,
        read_only: read_only == Some(true),
        propagation: propagation.unwrap_or_default(),
        subpath,
    })
}

fn check_subpath(subpath: &str, volume: Option<&model::VolumeRequest>, report: &mut Report) {
    report.name("subpath", subpath, MAX_PATH_BYTES);
    if let Err(problem) = model::subpath_names(subpath) {
        report.problem(format_args!("subpath {} {problem}", quoted(subpath)));
    }
    report.require(
        volume.is_none_or(|it| it.capability.attachment != model::AttachmentMode::BlockDevice),
        "subpath needs a file system, and the volume is a block device",
    );
}

/// One spelling for all of a destination's, as far as that is known before the node resolves it.
fn place_in_task_directory(destination: &str) -> Result<String, &'static str> {
    let mut steps = Vec::new();
    for step in destination.split('/') {
        let known = TASK_DIRECTORIES.iter().find(|(reference, _)| *reference == step);
        match known.map_or(step, |(_, name)| name) {
            "" | "." => {}
            ".." => match steps.pop() {
                None => return Err("leaves the task's directory"),
                Some(last) if str::contains(last, "${") => {
                    return Err(r#"may leave the task's directory, as ".." follows a reference"#);
                }
                Some(_) => {}
            },
            step => steps.push(step),
        }
    }
    if steps.is_empty() {
        return Err("is the task's directory itself; name a path inside it");
    }
    Ok(steps.join("/"))
}

pub fn plugin(block: TaskCsiPluginConfig, driver: &Driver, report: &mut Report) -> PluginTask {
    let TaskCsiPluginConfig { id, r#type, mount_dir, stage_publish_base_dir, health_timeout } =
        block;
    report.within("csi_plugin", |report| {
        let id = super::plugin_id("id", id, report);
        report.require(
            !id.is_reserved(),
            format_args!(
                "id {} is reserved: local and mkdir are built in, and docker.NAME is Docker's",
                quoted(&id)
            ),
        );
        let role = report.choice("type", &r#type, &PluginRole::ALL.map(|role| (role.name(), role)));
        report.name("mount_dir", &mount_dir, MAX_PATH_BYTES);
        report.name("stage_publish_base_dir", &stage_publish_base_dir, MAX_PATH_BYTES);
        let beneath = Path::new(&stage_publish_base_dir).strip_prefix(&mount_dir);
        report.require(
            !beneath.is_ok_and(|rest| rest != Path::new("")),
            "stage_publish_base_dir cannot be inside mount_dir",
        );
        if !matches!(driver, Driver::RawExec(_)) {
            check_plugin_mounts(&mount_dir, &stage_publish_base_dir, report);
        }
        PluginTask {
            id,
            role: role.unwrap_or(PluginRole::Monolith),
            mount_dir,
            stage_publish_base_dir,
            health_timeout: report.duration("health_timeout", Some(health_timeout)),
        }
    })
}

/// An isolated plugin has a mount at each of its two directories.
fn check_plugin_mounts(mount_dir: &str, base_dir: &str, report: &mut Report) {
    for (field, path) in [("mount_dir", mount_dir), ("stage_publish_base_dir", base_dir)] {
        match literal(path) {
            Some(path) => drop(report.setting(field, check_container_path(path))),
            None => report.problem(format_args!("{field} cannot hold a reference")),
        }
    }
    report.require(
        !Path::new(mount_dir).starts_with(base_dir),
        "mount_dir cannot be stage_publish_base_dir, or inside it",
    );
}
