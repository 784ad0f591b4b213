//! A server and a node with a small disk, and what that disk holds when asked behind Tentpeg's back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use model::PluginRole;
use serde_json::{Value, json};
use testkit::{scratch, wait_for_ok, wait_until};
use testplugin::Plugin;

pub use crate::harness::*;

/// Of every disk, unless a story says otherwise. All sizes here are in MiB.
pub const CAPACITY: u64 = 256;

/// No round comes, or ends, merely because time has passed.
const NO_TIMERS: &str = r#"server {
  storage_round_interval = "0s"
  storage_overdue_after  = "10m"
}"#;
pub const FREQUENT_ROUNDS: &str = r#"server { storage_round_interval = "200ms" }"#;

pub struct Site {
    pub server: Agent,
    pub node: Agent,
    strict: Option<(Plugin, testplugin::Running)>,
}

impl Site {
    /// Returns once the built-in profile has its pool. Without e2fsprogs, the test is skipped.
    #[track_caller]
    pub fn local(server_config: &str) -> Option<Self> {
        let site = Self::with(server_config, &disk(5646, "default", CAPACITY))?;
        site.wait_for_pools(&[("default", CAPACITY)]);
        Some(site)
    }

    /// `client` goes inside the node's block of that name.
    #[track_caller]
    pub fn with(server_config: &str, client: &str) -> Option<Self> {
        testkit::program("mkfs.ext4")?;
        let server = Agent::server().config(NO_TIMERS).config(server_config).start();
        let node = start_node(&server, 5646, client);
        Some(Self { server, node, strict: None })
    }

    /// Its one profile is for the strict plugin.
    #[track_caller]
    pub fn strict(name: &str) -> Option<Self> {
        let (plugin, socket) = (Plugin::csi("strict"), "/run/strict/csi.sock");
        plugin.configure(|settings| settings.capacity = CAPACITY << 20);
        let instance = plugin.start(PluginRole::Monolith, "node", Path::new(socket));
        let client = format!(r#"csi_plugin "strict" {{ endpoint = "unix://{socket}" }}"#);
        let site = Self { strict: Some((plugin, instance)), ..Self::with("", &client)? };
        site.apply(&[profile(name, "strict", "")]);
        site.wait_for_pools(&[(name, CAPACITY)]);
        Some(site)
    }

    #[track_caller]
    pub fn plugin(&self) -> &Plugin {
        &self.strict.as_ref().expect("the site has the strict plugin").0
    }

    #[track_caller]
    pub fn add_node(&self) -> Agent {
        start_node(&self.server, 6646, &disk(6646, "default", CAPACITY))
    }

    #[track_caller]
    pub fn restart_node(&mut self) {
        self.node.kill();
        self.node.restart();
    }

    #[track_caller]
    pub fn restart_server(&mut self) {
        self.server.kill();
        self.server.restart();
    }

    #[track_caller]
    pub fn apply(&self, profiles: &[String]) {
        self.server.cli(&["storage", "profile", "apply", &profiles_file(profiles)]).succeeds();
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.server.get(path)).unwrap()
    }

    /// Each node's, as the profile and its free bytes.
    #[track_caller]
    pub fn pools(&self) -> Vec<(String, u64)> {
        let pools = self.list("storage/pools").into_iter();
        let mut pools: Vec<_> =
            pools.map(|it| (text(&it["Profile"]), it["FreeBytes"].as_u64().unwrap())).collect();
        pools.sort();
        pools
    }

    #[track_caller]
    pub fn wait_for_pools(&self, wanted: &[(&str, u64)]) {
        wait_for_equal("the pools", || self.pools(), pools(wanted));
    }

    /// Oldest first.
    #[track_caller]
    pub fn operations(&self, kind: &str, status: &str) -> Vec<Value> {
        let mut operations = self.list(&format!("storage/operations?namespace=*&status={status}"));
        operations.retain(|operation| operation["Kind"] == kind);
        operations
    }

    #[track_caller]
    pub fn volume_ids(&self) -> Vec<String> {
        self.list("volumes?type=csi&namespace=*").iter().map(|it| text(&it["ID"])).collect()
    }

    #[track_caller]
    pub fn volume(&self, id: &str) -> Value {
        self.server.get(&format!("volume/csi/{id}"))
    }

    /// Submits a job of one instance, and returns its allocation once its volume has these rows.
    #[track_caller]
    pub fn run(&self, job: &Job, rows: &str) -> String {
        self.server.submit(job);
        let alloc = self.server.wait_for_alloc(&text(&job.0["ID"]), "running");
        wait_for_rows(&alloc, rows);
        alloc
    }

    /// Stops a job of one instance, and waits until its volume is in use nowhere.
    #[track_caller]
    pub fn stop(&self, job: &str) {
        self.server.stop_job(job);
        self.wait_until_released(&volume_of(job, 0));
    }

    #[track_caller]
    pub fn wait_until_released(&self, id: &str) {
        wait_for_ok(&format!("{id} is released"), || is_released(self.volume(id)));
    }

    #[track_caller]
    pub fn delete(&self, id: &str) {
        self.server.cli(&["volume", "delete", id]).succeeds();
    }

    pub fn start_deleting(&self, id: &str) -> Running {
        self.server.client(&Program::tentpeg()).start(&["volume", "delete", id])
    }

    #[track_caller]
    pub fn wait_for_job_status(&self, job: &str, wanted: &[&str]) {
        self.server.wait_until_it_says(&["job", "status", job], wanted);
    }

    /// The bytes of each volume that the first node's backend has, whole or not, by its name there.
    pub fn backend(&self) -> BTreeMap<String, u64> {
        if let Some((plugin, _)) = &self.strict {
            let names = plugin.volume_names().into_iter();
            return names.map(|name| (name.clone(), plugin.volume(&name).bytes)).collect();
        }
        let entry = |file: PathBuf| {
            let manifest = fs::read(file.with_extension("json")).unwrap_or_default();
            let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
            let id = file.file_stem().unwrap().to_str().unwrap().to_owned();
            (id, manifest["bytes"].as_u64().unwrap_or_default())
        };
        volume_files().into_iter().map(entry).collect()
    }

    /// Whether nothing is pending, the backend has exactly the volumes that Tentpeg lists, and each
    /// of `profiles`, and no other, has a pool of exactly the backend's free space.
    pub fn is_at_rest(&self, profiles: &[&str]) -> Result<(), String> {
        equal(self.list("storage/operations?namespace=*&status=pending"), vec![])?;
        equal(self.list("storage/pools/volumes"), vec![])?;
        let (backend, listed) = (self.backend(), self.list("volumes?type=csi&namespace=*"));
        let is_listed = |name| listed.iter().any(|it| text(&it["ExternalID"]).contains(name));
        if backend.len() != listed.len() || !backend.keys().all(is_listed) {
            return Err(format!("the backend has {backend:#?}, and Tentpeg lists {listed:#?}"));
        }
        let free = (CAPACITY << 20).checked_sub(backend.values().sum()).expect("over-committed");
        self.strict.iter().for_each(|(plugin, _)| plugin.assert_no_violations());
        equal(self.pools(), profiles.iter().map(|name| (name.to_string(), free)).collect())
    }

    #[track_caller]
    pub fn wait_for_rest(&self, profiles: &[&str]) {
        wait_for_ok("the pools and the backend agree", || self.is_at_rest(profiles));
    }
}

#[track_caller]
pub fn start_node(server: &Agent, port: u16, client: &str) -> Agent {
    let node = Agent::client_of(server).port(port).config(&format!("client {{\n{client}\n}}"));
    node.env("LOCALDISK_PAUSES", scratch().to_str().unwrap()).start()
}

pub fn disk_path(port: u16, name: &str) -> PathBuf {
    scratch().join(format!("disk-{port}-{name}"))
}

pub fn disk(port: u16, name: &str, capacity: u64) -> String {
    let path = disk_path(port, name);
    format!("disk {name:?} {{\n path = {path:?}\n capacity = \"{capacity}MiB\"\n}}\n")
}

/// The images and manifests on the first node's default disk.
pub fn volume_files() -> Vec<PathBuf> {
    let entries = disk_path(5646, "default").join("volumes").read_dir();
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub fn profile(name: &str, plugin: &str, rest: &str) -> String {
    format!("profile {name:?} {{\n plugin_id = {plugin:?}\n {rest}\n}}\n")
}

/// A profile of `local`.
pub fn on_disk(name: &str, disk: &str) -> String {
    profile(name, "local", &format!("parameters {{ disk = {disk:?} }}"))
}

pub fn profiles_file(profiles: &[String]) -> String {
    let document = if profiles.is_empty() { "{}".to_owned() } else { profiles.concat() };
    write_file("profiles.hcl", &document).display().to_string()
}

pub fn pools(sizes: &[(&str, u64)]) -> Vec<(String, u64)> {
    sizes.iter().map(|(name, size)| (name.to_string(), size << 20)).collect()
}

/// A service that, at each start, adds its name and index to the file `rows` of its pool volume.
pub fn pool_job(name: &str, profile: &str, size: u64) -> Job {
    let request = json!({ "Name": "data", "Type": "pool", "Source": profile, "SizeMB": size });
    job_with(name, request)
}

/// The same, on whatever volume `request` asks for.
pub fn job_with(name: &str, request: Value) -> Job {
    let script = format!("echo {name}$NOMAD_ALLOC_INDEX >> data/rows; sync data/rows");
    let task = Task::shell(&format!("{script}; exec sleep 86400"))
        .with(json!({ "VolumeMounts": [{ "Volume": "data", "Destination": "data" }] }));
    Job::service(name, task).restarts(5, 0).with_group(json!({ "Volumes": { "data": request } }))
}

pub fn volume_of(job: &str, index: usize) -> String {
    format!("{job}.group.data.{index}")
}

#[track_caller]
pub fn wait_for_rows(alloc: &str, rows: &str) {
    let read = || fs::read_to_string(volume::target_of(alloc).join("rows")).unwrap_or_default();
    wait_for_equal("the rows", read, rows.to_owned());
}

pub fn is_released(volume: Value) -> Result<(), String> {
    let is_empty = |key: &str| volume[key].as_array().is_none_or(Vec::is_empty);
    let is_free = ["Claims", "Attachments", "Operations"].into_iter().all(is_empty);
    if is_free { Ok(()) } else { Err(format!("{volume:#}")) }
}

/// Holds each create of `local` once its image is there, until this is dropped.
pub struct HeldCreates(PathBuf);

impl HeldCreates {
    pub fn new() -> Self {
        Self(write_file("filled", ""))
    }

    #[track_caller]
    pub fn wait_for_one(&self) {
        wait_until("a create is held", || self.0.with_extension("reached").exists());
    }
}

impl Drop for HeldCreates {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        let _ = fs::remove_file(self.0.with_extension("reached"));
    }
}
