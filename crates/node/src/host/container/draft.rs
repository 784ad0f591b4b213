//! A container that is being put together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use keeper::{DeviceRule, Root, Source, Stage};
use model::{NamespaceMode, Propagation};
use oci::bundle::{Mount, Namespace, NamespaceKind, Process, Specification};

use super::Error;
use super::network::RESOLV_CONF;

const DEV: &str = "/dev";
const PROC: &str = "/proc";

/// Mounts at or under these come after the others, in this order. The first is often a symlink into
/// another mount. The kernel's file systems cover any mount that a symlink has led to their places.
const LATE: [&str; 4] = [RESOLV_CONF, "/sys", PROC, DEV];

/// The job's own mounts are added first, since each takes the place of a usual one.
pub(super) struct Draft {
    pub specification: Specification,
    /// `None` allows every device.
    pub device_rules: Option<Vec<DeviceRule>>,
    pub holds_input_open: bool,
    stage: Stage,
    sources: Vec<Source>,
    files: BTreeMap<String, String>,
}

/// A path of the host that no task can redirect.
pub(super) fn source(path: impl Into<PathBuf>, read_only: bool) -> Source {
    Source { read_only, ..Source::at(path) }
}

impl Draft {
    pub fn new(mount_root: &Path, process: Process) -> Self {
        let stage = Stage(mount_root.to_owned());
        Self {
            specification: Specification::new(stage.root(), process),
            device_rules: Some(DeviceRule::standard()),
            holds_input_open: false,
            stage,
            sources: Vec::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn owner(&self) -> (u32, u32) {
        let user = &self.specification.process.user;
        (user.uid, user.gid)
    }

    pub fn set_namespace(&mut self, kind: NamespaceKind, mode: NamespaceMode) {
        let own = (mode == NamespaceMode::Private).then(|| Namespace::new(kind));
        self.specification.linux.namespaces.extend(own);
    }

    pub fn join_network(&mut self, pin: &Path) {
        let path = Some(self.take(source(pin, false)));
        self.specification.linux.namespaces.push(Namespace { kind: NamespaceKind::Network, path });
    }

    pub fn has_mount_at(&self, target: impl AsRef<Path>) -> bool {
        self.specification.mounts.iter().any(|mount| mount.destination == target.as_ref())
    }

    pub fn mount(&mut self, mount: Mount) -> Result<(), Error> {
        if self.has_mount_at(&mount.destination) {
            let why = "the task has another mount there";
            return Err(Error::Misplaced { target: mount.destination, why });
        }
        // They hold symlinks, such as `self/root`, that lead anywhere.
        if mount.destination.parent().and_then(Path::parent).is_some_and(|it| it.starts_with(PROC))
        {
            let why = "it is inside a directory of /proc";
            return Err(Error::Misplaced { target: mount.destination, why });
        }
        self.specification.mounts.push(mount);
        Ok(())
    }

    pub fn bind(&mut self, source: Source, target: impl AsRef<Path>) -> Result<(), Error> {
        // The runtime trusts the `/dev/null` that it finds, and binds it over what it masks.
        if target.as_ref() == Path::new(DEV) && source.path != Path::new(DEV) {
            let why = "only the host's own /dev can take its place";
            return Err(Error::Misplaced { target: DEV.into(), why });
        }
        let (propagation, read_only) = (source.propagation, source.read_only);
        let staged = self.take(source);
        self.mount(Mount::bind(staged, target.as_ref(), propagation).read_only_if(read_only))
    }

    pub fn bind_if_free(&mut self, source: Source, target: impl AsRef<Path>) -> Result<(), Error> {
        if self.has_mount_at(&target) { Ok(()) } else { self.bind(source, target) }
    }

    /// Puts a file in `/etc`, unless the job has its own there.
    pub fn add_etc_file(&mut self, name: &str, text: String) {
        let target = Path::new("/etc").join(name);
        if !self.has_mount_at(&target) {
            self.files.insert(name.to_owned(), text);
            let mount = Mount::bind(self.stage.file(name), &target, Propagation::Private);
            self.specification.mounts.push(mount.read_only_if(self.specification.root.readonly));
        }
    }

    /// Adds those that the job has none in place of. A `/dev` or `/sys` of its own comes whole.
    pub fn add_system_mounts(&mut self, mut mounts: Vec<Mount>) {
        mounts.retain(|it| !it.destination.ancestors().any(|place| self.has_mount_at(place)));
        self.specification.mounts.splice(..0, mounts);
    }

    pub fn allow_device(&mut self, rule: DeviceRule) {
        if let Some(rules) = &mut self.device_rules {
            rules.push(rule);
        }
    }

    pub fn finish(mut self, runtime: PathBuf, root: Root) -> Result<keeper::Container, Error> {
        order(&mut self.specification.mounts)?;
        Ok(keeper::Container {
            runtime,
            specification: serde_json::to_value(&self.specification)?,
            root,
            stage: self.stage,
            sources: self.sources,
            files: self.files,
            devices: self.device_rules,
            holds_input_open: self.holds_input_open,
            secrets: None,
        })
    }

    /// Returns where the runtime finds it.
    fn take(&mut self, source: Source) -> PathBuf {
        self.sources.push(source);
        self.stage.source(self.sources.len() - 1)
    }
}

/// Parents go before their children. Shared ones come last, as a mount inside one would spread to the
/// host and outlive the task there.
fn order(mounts: &mut [Mount]) -> Result<(), Error> {
    let depth = |mount: &Mount| mount.destination.components().count();
    let lateness = |mount: &Mount| LATE.iter().position(|it| mount.destination.starts_with(it));
    mounts.sort_by_key(|mount| (mount.is_shared(), lateness(mount), depth(mount)));
    for outer in &*mounts {
        let why = match outer.is_shared() {
            true => "it is inside a bidirectional mount",
            false if outer.destination.parent().is_some_and(|it| it.starts_with(DEV)) => {
                "it is inside another mount in /dev"
            }
            false => continue,
        };
        let mut targets = mounts.iter().map(|mount| &mount.destination);
        let place = &outer.destination;
        if let Some(inner) = targets.find(|it| *it != place && it.starts_with(place)) {
            return Err(Error::Misplaced { target: inner.clone(), why });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use oci::bundle::{Capabilities, User, system_mounts};

    use super::*;

    /// A target that ends with `!` is shared.
    fn targets(own: &str) -> Result<String, Error> {
        let process = Process {
            user: User { uid: 0, gid: 0, additional_gids: Vec::new() },
            args: Vec::new(),
            env: Vec::new(),
            cwd: "/".into(),
            capabilities: Capabilities::for_root(&[]),
            rlimits: Vec::new(),
            no_new_privileges: true,
        };
        let mut draft = Draft::new(Path::new("/stage"), process);
        for target in own.split(' ') {
            let mut source = source(if target == DEV { DEV } else { "/host" }, false);
            if target.ends_with('!') {
                source.propagation = Propagation::Bidirectional;
            }
            draft.bind(source, target.trim_end_matches('!'))?;
        }
        draft.add_system_mounts(system_mounts(None, false));
        let container = draft.finish("runc".into(), Root::Directory("/root".into()))?;
        let mounts = container.specification["mounts"].as_array().unwrap().iter();
        Ok(mounts.map(|it| it["destination"].as_str().unwrap()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_jobs_mounts_replace_the_usual_ones_and_are_made_in_a_safe_order() {
        let ordered = targets("/out! /proc/meminfo /etc/resolv.conf /a/b /dev /a").unwrap();
        let late = "/etc/resolv.conf /sys /sys/fs/cgroup /proc /proc/meminfo /dev";
        assert_eq!(ordered, format!("/a /a/b {late} /out"));
        for (own, why) in [
            ("/a /a/", "another mount"),
            ("/a/b /a!", "inside a bidirectional"),
            ("/proc/self/root/dev", "a directory of /proc"),
            ("/dev/", "only the host's"),
            ("/dev/shm /dev/shm/a", "another mount in /dev"),
        ] {
            assert!(targets(own).unwrap_err().to_string().contains(why), "{own}");
        }
    }
}
