//! Containers, which the real runc sets up.

mod execs;
mod leases;
mod limits;
mod lives;
mod mounts;
mod signals;

use std::fs;
use std::path::{Path, PathBuf};

use keeper::{Container, DeviceRule, Launch, Root, Source, Stage};
use model::{Limits, Propagation};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use serde_json::{Value, json};
use testkit::{Isolation, isolated, scratch};

use crate::node::*;
use crate::volumes::directory;

fn can_run() -> bool {
    ["runc", "busybox"].into_iter().all(|name| testkit::program(name).is_some())
}

fn new_node() -> Node {
    // Every path has the characters that mount options and runc give a meaning.
    Node::new(&directory(scratch().join("a,b:c\\d e")), Path::new(SPAWNER))
}

fn with_runc(body: impl FnOnce(Node)) {
    if can_run() {
        isolated(|| body(new_node()));
    }
}

/// Runs `body` with the host's own cgroups, with v1 alone, and with v2 alone. On a host whose
/// controllers belong to v1, the last has none.
fn with_runc_on_each_layout(body: fn(Node)) {
    if !can_run() {
        return;
    }
    isolated(|| body(new_node()));
    Isolation::default().cgroup_v1_only().run(|| body(new_node()));
    isolated(|| {
        for hierarchy in testkit::cgroup_mounts() {
            unmount(&hierarchy.path, UnmountFlags::DETACH).unwrap();
        }
        mount("cgroup2", "/sys/fs/cgroup", "cgroup2", MountFlags::empty(), c"").unwrap();
        body(new_node());
    });
}

impl Node {
    fn busybox_layer(&self) -> PathBuf {
        let layer = self.home.join("busybox");
        if !layer.exists() {
            testimage::add_busybox(&layer).unwrap();
        }
        layer
    }

    /// A launch of a shell script, as root with few capabilities, in an image of busybox.
    fn container(&self, number: u32, script: &str) -> Launch {
        let stage = Stage(self.mount_root());
        let [upper, work] =
            ["upper", "work"].map(|it| directory(self.home.join(format!("{it}{number}"))));
        let container = Container {
            runtime: testkit::program("runc").unwrap(),
            specification: specification(&stage, script),
            stage,
            root: Root::Overlay { layers: vec![self.busybox_layer()], upper, work },
            sources: Vec::new(),
            files: [].into(),
            devices: Some(DeviceRule::standard()),
            holds_input_open: false,
            secrets: None,
        };
        Launch { container: Some(container), ..self.script(number, "") }
    }

    fn limited(&self, number: u32, limits: &Limits, script: &str) -> Launch {
        let launch = self.container(number, script);
        self.cgroups.as_ref().unwrap().create(&launch.attempt, limits).unwrap();
        launch
    }
}

fn specification(stage: &Stage, script: &str) -> Value {
    let capabilities = ["CAP_KILL", "CAP_MKNOD", "CAP_DAC_OVERRIDE"];
    let of_kernel = |kind: &str, destination: &str, options: &[&str]| json!({ "type": kind, "source": kind, "destination": destination, "options": options });
    let namespaces = ["pid", "mount", "ipc", "uts", "cgroup"].map(|kind| json!({ "type": kind }));
    let rule = json!({ "names": ["sync"], "action": "SCMP_ACT_KILL" });
    json!({
        "ociVersion": "1.0.2",
        "root": { "path": stage.root() },
        "process": {
            "args": ["sh", "-c", script],
            "env": ["PATH=/bin", "WORD=peg"],
            "cwd": "/tmp",
            "user": { "uid": 0, "gid": 0 },
            "capabilities": {
                "bounding": capabilities, "effective": capabilities, "permitted": capabilities,
            },
        },
        "mounts": [
            of_kernel("proc", "/proc", &[]),
            of_kernel("tmpfs", "/dev", &["mode=755"]),
            of_kernel("devpts", "/dev/pts", &["newinstance", "ptmxmode=0666"]),
            of_kernel("sysfs", "/sys", &["ro"]),
            of_kernel("cgroup", "/sys/fs/cgroup", &["ro"]),
        ],
        "linux": {
            "namespaces": namespaces,
            "seccomp": { "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] },
        },
    })
}

/// Changes to a launch of a container.
trait Edit: Sized {
    fn edit(self, change: impl FnOnce(&mut Container)) -> Self;

    fn running(self, command: &[&str]) -> Self {
        self.edit(|it| it.specification["process"]["args"] = json!(command))
    }

    fn with_user(self, uid: u32) -> Self {
        self.edit(|it| it.specification["process"]["user"] = json!({ "uid": uid, "gid": uid }))
    }

    fn privileged(self) -> Self {
        let all = ["CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE"];
        let sets = json!({ "bounding": all, "effective": all, "permitted": all });
        self.edit(|it| {
            it.specification["process"]["capabilities"] = sets;
            it.specification["mounts"][4]["options"] = json!([]);
        })
    }

    fn binding(self, source: Source, destination: &str) -> Self {
        let propagation = match source.propagation {
            Propagation::Private => "rprivate",
            Propagation::HostToTask => "rslave",
            Propagation::Bidirectional => "rshared",
        };
        self.edit(|it| {
            let staged = it.stage.source(it.sources.len());
            it.sources.push(source);
            add_bind(it, &staged, destination, propagation);
        })
    }

    /// With a shell script in place of the runtime.
    fn run_by(self, script: &str) -> Self {
        let path = tempfile::tempdir_in(scratch()).unwrap().keep().join("runtime");
        fs::write(&path, format!("#!/bin/sh\n{script}")).unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        self.edit(|it| it.runtime = path)
    }
}

impl Edit for Launch {
    fn edit(mut self, change: impl FnOnce(&mut Container)) -> Self {
        change(self.container.as_mut().unwrap());
        self
    }
}

fn add_bind(container: &mut Container, source: &Path, destination: &str, propagation: &str) {
    let options = ["rbind", propagation];
    let bind =
        json!({ "type": "bind", "source": source, "destination": destination, "options": options });
    container.specification["mounts"].as_array_mut().unwrap().push(bind);
}

fn claim(path: &Path) -> Source {
    Source { is_claimed: true, ..Source::at(path) }
}
