//! Volumes: making them, giving them to jobs, and finding on the host what they have left there.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testkit::{scratch, wait_for, wait_for_ok};

use super::{Agent, Job, Task, write_file};

pub const MOUNT_ROOTS: &str = "/run/tentpeg-mounts";

/// A volume's specification, for one writer on one node.
#[derive(Clone)]
#[must_use]
pub struct Volume {
    pub id: String,
    kind: &'static str,
    plugin: String,
    pub access: &'static str,
    pub attachment: &'static str,
    extra: String,
}

impl Volume {
    /// Of a CSI plugin, or of `docker.NAME`.
    pub fn of_plugin(plugin: &str, id: &str) -> Self {
        let (id, plugin) = (id.to_owned(), plugin.to_owned());
        let (access, attachment) = ("single-node-writer", "file-system");
        Self { id, kind: "csi", plugin, access, attachment, extra: String::new() }
    }

    /// A small one of the built-in plugin.
    pub fn local(id: &str) -> Self {
        Self::of_plugin("local", id).with(r#"capacity_min = "32MiB""#)
    }

    /// A dynamic host volume, or one that a node's configuration names.
    pub fn host(name: &str) -> Self {
        Self { kind: "host", ..Self::of_plugin("mkdir", name) }
    }

    pub fn access(self, access: &'static str) -> Self {
        Self { access, ..self }
    }

    pub fn block_device(self) -> Self {
        Self { attachment: "block-device", ..self }
    }

    /// Adds HCL to the specification, such as `parameters { disk = "fast" }`.
    pub fn with(self, text: &str) -> Self {
        Self { extra: format!("{}{text}\n", self.extra), ..self }
    }

    /// Writes the specification, for `volume create` or `volume register`.
    pub fn file(&self) -> String {
        let Self { id, kind, plugin, access, attachment, extra } = self;
        let own_id = if *kind == "csi" { format!("id = {id:?}") } else { String::new() };
        let text = format!(
            r#"{own_id}
            name      = {id:?}
            type      = {kind:?}
            plugin_id = {plugin:?}
            capability {{
              access_mode     = {access:?}
              attachment_mode = {attachment:?}
            }}
            {extra}"#
        );
        write_file(&format!("{id}.volume.hcl"), &text).display().to_string()
    }
}

impl Job {
    /// Has the group claim a volume, under its id, and each task mount it at `destination` in its
    /// own directory.
    pub fn mounting(self, volume: &Volume, destination: &str) -> Self {
        let Volume { id, kind, access, attachment, .. } = volume;
        let request = json!({
            "Name": id, "Type": kind, "Source": id,
            "AccessMode": access, "AttachmentMode": attachment,
        });
        let mut job = self.with_group(json!({ "Volumes": { id: request } }));
        for task in job.0["TaskGroups"][0]["Tasks"].as_array_mut().unwrap() {
            let mut mounts = task["VolumeMounts"].as_array().cloned().unwrap_or_default();
            mounts.push(json!({ "Volume": id, "Destination": destination }));
            task["VolumeMounts"] = mounts.into();
        }
        job
    }

    /// A probe that, at each start, adds its name to the file `rows` of a volume mounted at `data`.
    pub fn writer(name: &str, volume: &Volume) -> Self {
        let task =
            Task::probe_that(name, "exit 0", &format!(r#"echo {name} >> "$OLDPWD/data/rows""#));
        Self::service(name, task).restarts(5, 0).mounting(volume, "data")
    }
}

impl Agent {
    /// Waits until the plugin has a healthy instance on this many nodes.
    #[track_caller]
    pub fn wait_for_plugin(&self, id: &str, nodes: u64) -> Value {
        wait_for_ok(&format!("plugin {id} is healthy on {nodes} nodes"), || {
            let plugin = self.try_get(&format!("plugin/csi/{id}"))?;
            if plugin["NodesHealthy"] == nodes { Ok(plugin) } else { Err(format!("{plugin:#}")) }
        })
    }

    /// Waits for a node to have its plugin, and then creates it.
    #[track_caller]
    pub fn create_volume(&self, volume: &Volume) {
        if volume.kind == "csi" {
            wait_for_ok(&format!("plugin {} is healthy", volume.plugin), || {
                let plugin = self.try_get(&format!("plugin/csi/{}", volume.plugin))?;
                if plugin["ControllersHealthy"] != 0 { Ok(()) } else { Err(format!("{plugin:#}")) }
            });
        }
        self.cli(&["volume", "create", &volume.file()]).succeeds();
    }

    /// Waits until the server has this many claims on a CSI volume.
    #[track_caller]
    pub fn wait_for_claims(&self, id: &str, count: usize) {
        wait_for_ok(&format!("volume {id} has {count} claims"), || {
            let volume = self.try_get(&format!("volume/csi/{id}"))?;
            let claims = |key: &str| volume[key].as_object().map_or(0, |claims| claims.len());
            let is_so = claims("ReadAllocs") + claims("WriteAllocs") == count;
            if is_so { Ok(()) } else { Err(format!("{volume:#}")) }
        });
    }

    /// The directory of the node's default disk.
    pub fn default_disk(&self) -> PathBuf {
        self.data_dir.with_file_name("data-volumes")
    }

    /// Waits for the process of the node's `local` plugin.
    #[track_caller]
    pub fn local_plugin(&self) -> u32 {
        wait_for("the agent has a local plugin", || {
            let mut processes = testkit::processes().into_iter();
            let plugin =
                processes.find(|it| it.parent == self.process.pid() && is_local_plugin(it));
            plugin.map(|process| process.pid)
        })
    }

    #[track_caller]
    pub fn made(&self, volume: Volume) -> Volume {
        self.create_volume(&volume);
        volume
    }

    #[track_caller]
    pub fn external_id(&self, id: &str) -> String {
        self.get(&format!("volume/csi/{id}"))["ExternalID"].as_str().unwrap().to_owned()
    }
}

pub fn is_local_plugin(process: &testkit::Process) -> bool {
    process.argv.last().is_some_and(|last| last == "-exit-with-stdin")
}

/// What is staged or published under any agent's mount root.
pub fn mounts() -> Vec<PathBuf> {
    let paths = testkit::mounts().into_iter().map(|mount| mount.path);
    let is_under_a_root = |path: &PathBuf| {
        path.strip_prefix(MOUNT_ROOTS).is_ok_and(|rest| rest.components().count() > 1)
    };
    paths.filter(is_under_a_root).collect()
}

/// Where an allocation's one volume is published.
#[track_caller]
pub fn target_of(alloc: &str) -> PathBuf {
    wait_for(&format!("{alloc} has a volume published"), || {
        mounts().into_iter().find(|path| path.to_string_lossy().contains(alloc))
    })
}

/// What each [`Job::writer`] has written on an allocation's one volume.
#[track_caller]
pub fn rows_of(alloc: &str) -> String {
    fs::read_to_string(target_of(alloc).join("rows")).unwrap()
}

/// The configuration of nodes that share a disk, and a volume on it.
pub fn shared_disk() -> (String, Volume) {
    let path = scratch().join("nfs");
    fs::create_dir(&path).unwrap();
    let disk = format!("client {{\n disk \"nfs\" {{\n path = {path:?}\n shared = true\n }}\n}}");
    (disk, Volume::local("data").with(r#"parameters { disk = "nfs" }"#))
}

/// The files of this test that loop devices are attached to. The devices are the whole host's.
pub fn loop_files() -> Vec<PathBuf> {
    let devices = fs::read_dir("/sys/block").into_iter().flatten().flatten();
    let files =
        devices.filter_map(|it| fs::read_to_string(it.path().join("loop/backing_file")).ok());
    let files = files.map(|file| PathBuf::from(file.trim_end()));
    files.filter(|file| file.starts_with(scratch())).collect()
}

/// Waits until no volume has a mount, a mark or a loop device. Agents may still be running.
#[track_caller]
pub fn wait_until_all_are_released() {
    let entries = |directory: &Path| {
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    wait_for_ok("every volume is released", || {
        let places = entries(MOUNT_ROOTS.as_ref())
            .flat_map(|root| ["volumes", "claims", "strays"].map(|name| root.join(name)));
        let left: Vec<_> =
            places.flat_map(|it| entries(&it)).chain(mounts()).chain(loop_files()).collect();
        if left.is_empty() { Ok(()) } else { Err(format!("{left:#?}")) }
    });
}

/// A frozen file system. It is thawed when dropped, unless something else has thawed it.
#[must_use]
pub struct Frozen(#[expect(dead_code, reason = "dropping it thaws")] linux::Freeze);

impl Frozen {
    pub fn at(directory: &Path) -> Self {
        Self(linux::Freeze::begin(directory, 3 * testkit::PATIENCE).unwrap())
    }
}

/// Waits until a thread of the process is in uninterruptible I/O for a frozen file system.
#[track_caller]
pub fn wait_until_caught(pid: u32) {
    testkit::wait_until(&format!("process {pid} waits for a thaw"), || {
        let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        threads.any(|thread| {
            let wait = fs::read_to_string(thread.path().join("wchan")).unwrap_or_default();
            wait.contains("percpu_rwsem_wait")
        })
    });
}

/// Waits until the agent on the default port has measured its disk. A `job run` waits for that too,
/// but not for as long as a machine under load may take.
#[track_caller]
pub fn wait_for_the_default_pool() {
    testkit::wait_until("the default pool is listed", || {
        let answer = super::HTTP.get("http://127.0.0.1:4646/v1/storage/pools").send();
        answer.and_then(|it| it.text()).is_ok_and(|text| text.contains("FreeBytes"))
    });
}
