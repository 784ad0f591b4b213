//! A server, two nodes, the strict CSI plugin on each, and a registry.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use model::PluginRole;
use serde_json::{Value, json};
use testimage::{Image, Registry, add_program};
use testkit::{Process, wait_for_ok};
use testplugin::Plugin;

use crate::harness::{self, Agent, Job, Program, Running, Task, Volume};
use crate::pools::site::{CAPACITY, disk, is_released, on_disk, profile, profiles_file, text};
use crate::storage::cast::STRICT;

/// The profile of `local` that is always there. The strict plugin's has that plugin's name.
pub const LASTING_PROFILE: &str = "lasting";
pub const POOL_VOLUME_MIB: u64 = 16;

/// The host's own, which the image has at the same paths. Busybox may lack the first, and have the
/// second flush the whole machine.
const TOOLS: [&str; 2] = ["flock", "sync"];
const POLL_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    /// Its agent lives through the whole run, so that a slow leak can show.
    Steady,
    Abused,
}

impl Node {
    pub const BOTH: [Self; 2] = [Self::Steady, Self::Abused];

    pub fn name(self) -> &'static str {
        ["steady", "abused"][self as usize]
    }

    pub fn port(self) -> u16 {
        [5646, 6646][self as usize]
    }
}

pub struct Cluster {
    pub server: Agent,
    pub nodes: [Agent; 2],
    pub instances: [testplugin::Running; 2],
    pub plugin: Plugin,
    image: String,
    registry: Registry,
    tentpeg: Program,
}

impl Cluster {
    /// Without what containers and volumes need, the test is reported as skipped.
    pub fn start(binary: &Path) -> Option<Self> {
        for program in ["runc", "iptables-save", "mkfs.ext4"] {
            testkit::program(program)?;
        }
        let (registry, mut image) = (Registry::start()?, Image::busybox()?);
        for tool in TOOLS {
            let path = testkit::program(tool)?;
            image = image.layer(|root| add_program(root, &path, path.to_str().unwrap()));
        }
        let image = registry.push(&image, "soak:1");

        let plugin = Plugin::csi(STRICT);
        let instances =
            Node::BOTH.map(|node| plugin.start(PluginRole::Monolith, node.name(), &socket(node)));
        let server = Agent::server().installed_at(binary).start();
        let nodes = Node::BOTH.map(|node| {
            let agent = Agent::client_of(&server).installed_at(binary).port(node.port());
            let agent = agent.registry_and(&registry, "volumes { enabled = true }");
            agent.config(&storage_config(node)).start()
        });
        server.wait_for_plugin(STRICT, 2);
        let tentpeg = Program::new(binary);
        Some(Self { server, nodes, instances, plugin, image, registry, tentpeg })
    }

    pub fn node(&self, node: Node) -> &Agent {
        &self.nodes[node as usize]
    }

    pub fn agents(&self) -> impl Iterator<Item = (&'static str, &Agent)> {
        let nodes = Node::BOTH.map(|node| (node.name(), self.node(node)));
        [("server", &self.server)].into_iter().chain(nodes)
    }

    /// The command line of the binary under test.
    pub fn cli(&self, agent: &Agent, args: &[&str]) -> Result<String, String> {
        let outcome = agent.client(&self.tentpeg).run(args);
        match outcome.status.success() {
            true => Ok(outcome.stdout),
            false => Err(outcome.stdout + &outcome.stderr),
        }
    }

    pub fn list(&self, path: &str) -> Result<Vec<Value>, String> {
        Ok(self.server.try_get(path)?.as_array().cloned().unwrap_or_default())
    }

    pub fn volume_ids(&self) -> Result<Vec<String>, String> {
        Ok(self.list("volumes?type=csi")?.iter().map(|volume| text(&volume["ID"])).collect())
    }

    /// Polls slowly, to leave the machine to others. It fails at once if an agent has exited, or the
    /// plugin has been wronged.
    #[track_caller]
    pub fn wait<T, E: Display>(&self, what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
        wait_for_ok(what, || {
            for (name, agent) in self.agents() {
                assert!(testkit::is_alive(agent.process.pid()), "{name} has exited unasked");
            }
            self.plugin.assert_no_violations();
            probe().inspect_err(|_| thread::sleep(POLL_PAUSE))
        })
    }

    /// Replaces the set of profiles with the two that last, and `passing`, which is on `local`.
    #[track_caller]
    pub fn apply_profiles(&self, passing: Option<&str>) {
        let mut profiles = vec![on_disk(LASTING_PROFILE, "default"), profile(STRICT, STRICT, "")];
        profiles.extend(passing.map(|name| on_disk(name, "default")));
        self.cli(&self.server, &["storage", "profile", "apply", &profiles_file(&profiles)])
            .unwrap();
    }

    #[track_caller]
    pub fn create(&self, volume: &Volume) {
        let file = volume.file();
        self.wait("a volume is created", || self.cli(&self.server, &["volume", "create", &file]));
        std::fs::remove_file(file).unwrap();
    }

    #[track_caller]
    pub fn wait_until_released(&self, id: &str) {
        let volume = || self.server.try_get(&format!("volume/csi/{id}"));
        self.wait(&format!("{id} is released"), || is_released(volume()?));
    }

    pub fn start_deleting(&self, volumes: &[String]) -> Vec<(String, Running)> {
        let cli = self.server.client(&self.tentpeg);
        volumes.iter().map(|id| (id.clone(), cli.start(&["volume", "delete", id]))).collect()
    }

    /// A command that a fault has cut short is given again.
    #[track_caller]
    pub fn finish_deleting(&self, deletions: Vec<(String, Running)>) {
        for (id, mut command) in deletions {
            let _may_have_failed = command.wait();
            self.wait(&format!("{id} is deleted"), || match self.volume_ids()?.contains(&id) {
                true => self.cli(&self.server, &["volume", "delete", &id]).map(drop),
                false => Ok(()),
            });
        }
    }

    pub fn in_container(&self, task: Task) -> Task {
        task.with(json!({ "Driver": "docker", "Config": { "image": self.image } }))
    }

    /// Ends every agent, and holds the host to being empty.
    #[track_caller]
    pub fn take_down(self) {
        let Self { mut server, mut nodes, instances, plugin, registry, .. } = self;
        harness::wait_until_no_task_is_left();
        server.terminate();
        for node in &mut nodes {
            node.terminate();
            node.clean_up().succeeds();
        }
        plugin.assert_no_violations();
        drop((instances, registry));
        harness::wait_until_nothing_is_left();
    }
}

fn socket(node: Node) -> PathBuf {
    format!("/run/strict/{}.sock", node.name()).into()
}

fn storage_config(node: Node) -> String {
    let endpoint = format!("unix://{}", socket(node).display());
    let disk = disk(node.port(), "default", CAPACITY);
    format!("client {{\n{disk}csi_plugin {STRICT:?} {{ endpoint = {endpoint:?} }}\n}}")
}

/// A task whose shell has `marker` as an argument, by which [`keepers_of`] finds it.
pub fn marked(marker: &str, script: &str) -> Task {
    Task::command("/bin/sh", &["-c", &format!("trap 'exit 0' INT TERM; {script}"), marker])
}

pub fn is_keeper(process: &Process) -> bool {
    process.argv.first().is_some_and(|title| title.starts_with("tentpeg-keeper"))
}

pub fn keepers_of(marker: &str) -> Vec<u32> {
    let all = testkit::processes();
    let parent = |child: &&Process| all.iter().find(|process| process.pid == child.parent);
    let marked = all.iter().filter(|process| process.argv.iter().any(|word| word == marker));
    let keeper = |process| std::iter::successors(Some(process), parent).find(|it| is_keeper(it));
    marked.filter_map(keeper).map(|keeper| keeper.pid).collect()
}

pub fn spawner_of(agent: &Agent) -> Option<u32> {
    child_of(agent, |it| it.argv.first().is_some_and(|title| title.starts_with("tentpeg-spawner")))
}

pub fn local_plugin_of(agent: &Agent) -> Option<u32> {
    child_of(agent, harness::volume::is_local_plugin)
}

fn child_of(agent: &Agent, is_wanted: impl Fn(&Process) -> bool) -> Option<u32> {
    let mut children =
        testkit::processes().into_iter().filter(|it| it.parent == agent.process.pid());
    children.find(is_wanted).map(|child| child.pid)
}

impl Job {
    /// No number of faults spends its restarts.
    pub fn tireless(self) -> Self {
        self.restarts(10_000, 1)
    }

    /// Mounts a volume from the profile's pool at `data`.
    pub fn with_pool_volume(mut self, profile: &str) -> Self {
        self.task_mut()["VolumeMounts"] = json!([{ "Volume": "data", "Destination": "/data" }]);
        let request =
            json!({ "Name": "data", "Type": "pool", "Source": profile, "SizeMB": POOL_VOLUME_MIB });
        self.with_group(json!({ "Volumes": { "data": request } }))
    }

    /// The dynamic port `http` leads to 8080.
    pub fn on_the_bridge(self) -> Self {
        let network =
            json!({ "Mode": "bridge", "DynamicPorts": [{ "Label": "http", "To": 8080 }] });
        self.with_group(json!({ "Networks": [network] }))
    }
}
