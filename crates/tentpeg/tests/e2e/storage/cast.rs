//! What the stories of storage have in common.

use std::fs;
use std::path::PathBuf;

use model::PluginRole;
use serde_json::{Value, json};
use testkit::wait_until;
pub use testplugin::{Fault, Method, Plugin};

pub use crate::harness::*;

/// The id of the strict CSI plugin.
pub const STRICT: &str = "strict";

/// A node's configuration, by which a call that hangs is soon given up.
pub const QUICK_CALLS: &str = r#"client { plugin_call_timeout = "1s" }"#;

/// A server, and apart from it a node that has the strict plugin at a configured socket.
pub struct Cluster {
    pub server: Agent,
    pub node: Agent,
    pub instance: testplugin::Running,
    pub plugin: Plugin,
}

impl Cluster {
    #[track_caller]
    pub fn start() -> Self {
        Self::with(Plugin::csi(STRICT), "")
    }

    /// `config` goes to both agents.
    #[track_caller]
    pub fn with(plugin: Plugin, config: &str) -> Self {
        let server = Agent::server().config(config).start();
        let (node, instance) = start_node(&server, &plugin, 5646, config);
        server.wait_for_plugin(STRICT, 1);
        Self { server, node, instance, plugin }
    }

    #[track_caller]
    pub fn add_node(&self) -> (Agent, testplugin::Running) {
        let added = start_node(&self.server, &self.plugin, 6646, "");
        self.server.wait_for_plugin(STRICT, 2);
        added
    }

    #[track_caller]
    pub fn create(&self, id: &str) -> Volume {
        self.server.made(Volume::of_plugin(STRICT, id))
    }

    /// Launches a writer on a new volume. Both have this name.
    #[track_caller]
    pub fn launch_writer(&self, name: &str) -> Probe {
        self.server.launch(&Job::writer(name, &self.create(name)))
    }

    /// Waits until neither the plugin nor the server has the volume in use.
    #[track_caller]
    pub fn wait_until_released(&self, id: &str) {
        self.server.wait_for_claims(id, 0);
        wait_until_released(&self.plugin, id);
    }
}

fn start_node(
    server: &Agent,
    plugin: &Plugin,
    port: u16,
    config: &str,
) -> (Agent, testplugin::Running) {
    let socket = PathBuf::from(format!("/run/strict/{port}.sock"));
    let instance = plugin.start(PluginRole::Monolith, &format!("agent-{port}"), &socket);
    let endpoint = format!("unix://{}", socket.display());
    let own = format!("client {{\n csi_plugin {STRICT:?} {{ endpoint = {endpoint:?} }}\n}}");
    (Agent::client_of(server).port(port).config(&own).config(config).start(), instance)
}

/// Waits until the plugin has the volume nowhere, and has that in its history.
#[track_caller]
pub fn wait_until_released(plugin: &Plugin, id: &str) {
    plugin.wait_until_released(id);
    wait_until("the last call has ended", || {
        plugin.calls().iter().rfind(|call| call.volume == id).is_some_and(|it| it.outcome.is_some())
    });
}

/// What the writers of a strict plugin's volume have written.
pub fn rows(plugin: &Plugin, id: &str) -> String {
    fs::read_to_string(plugin.volume(id).directory.join("rows")).unwrap_or_default()
}

/// The calls that changed a volume, with repeats counted once.
pub fn steps(plugin: &Plugin, id: &str) -> Vec<Method> {
    let mut history = plugin.history(id);
    history.dedup();
    history
}

pub const MOUNTED: [Method; 4] = [Method::Create, Method::Attach, Method::Stage, Method::Publish];
pub const RELEASED: [Method; 3] = [Method::Unpublish, Method::Unstage, Method::Detach];

impl Job {
    /// A writer with a daemon. Told to stop, it waits at the gate of its name and writes a last row.
    pub fn slow_to_stop(name: &str, volume: &Volume) -> Self {
        let on_signal = format!("{}; echo last >&3; exit 0", script::at_gate(name));
        let at_start =
            format!("exec 3>> $OLDPWD/data/rows; echo {name} >&3; (setsid sleep 86400 &)");
        let task = Task::probe_that(name, &on_signal, &at_start).killed_by("SIGTERM", 600);
        Self::service(name, task).restarts(5, 0).mounting(volume, "data")
    }

    /// The strict plugin on every node, in a job named for its role. `first` is shell to run before.
    pub fn plugin(plugin: &Plugin, role: PluginRole, first: &str) -> Self {
        let command = plugin.command(role, "${node.unique.name}");
        let script = format!("{first}\nexec \"$@\"");
        let mut args = vec!["-c", &script, "sh"];
        args.extend(command.iter().map(String::as_str));
        Self::service(role.name(), Task::command("/bin/sh", &args).serving(STRICT, role))
            .restarts(5, 0)
            .with(json!({ "Type": "system" }))
    }

    /// Merges fields into the group's request for a volume.
    pub fn asking(self, volume: &Volume, fields: Value) -> Self {
        self.with_group(json!({ "Volumes": { &volume.id: fields } }))
    }
}

impl Task {
    pub fn serving(self, plugin: &str, role: PluginRole) -> Self {
        self.with(json!({
            "CSIPluginConfig": { "ID": plugin, "Type": role.name(), "MountDir": "/csi" },
            "Resources": { "MemoryMB": 512 },
        }))
    }
}

impl Agent {
    /// Waits until `volume status` says all of `wanted`.
    #[track_caller]
    pub fn wait_for_status(&self, id: &str, wanted: &[&str]) {
        self.wait_until_it_says(&["volume", "status", id], wanted);
    }

    /// Runs shell in an allocation's task, and returns its output, with its errors.
    #[track_caller]
    pub fn exec(&self, alloc: &str, shell: &str) -> String {
        let shell = format!("cd $NOMAD_TASK_DIR/..; {{ {shell}; }} 2>&1; true");
        self.cli(&["alloc", "exec", alloc, "/bin/sh", "-c", &shell]).succeeds()
    }

    /// Returns the snapshot's id.
    #[track_caller]
    pub fn snapshot(&self, id: &str) -> String {
        let taken = self.cli(&["volume", "snapshot", "create", "-json", id, "copy"]).succeeds();
        serde_json::from_str::<Value>(&taken).unwrap()[0]["ID"].as_str().unwrap().to_owned()
    }
}
