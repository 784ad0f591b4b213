//! Writes an agent's configuration file.

use std::path::Path;

use super::{Agent, Program, write_file};

/// An agent that has not started yet. Its RPC port is the one after its HTTP port.
#[must_use]
pub struct Builder {
    server: bool,
    client: bool,
    host: Option<String>,
    port: u16,
    server_rpc_port: u16,
    extra: Vec<String>,
    program: Program,
}

impl Agent {
    /// A server and a node in one process, on port 4646.
    pub fn both() -> Builder {
        let (extra, program) = (Vec::new(), Program::tentpeg());
        Builder {
            server: true,
            client: true,
            host: None,
            port: 4646,
            server_rpc_port: 4647,
            extra,
            program,
        }
    }

    /// A server alone, on port 4646.
    pub fn server() -> Builder {
        Builder { client: false, ..Self::both() }
    }

    /// A node alone, on port 5646.
    pub fn client_of(server: &Self) -> Builder {
        Builder { server: false, port: 5646, server_rpc_port: server.port + 1, ..Self::both() }
    }
}

impl Builder {
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Adds a configuration file that overrides the usual one, such as `client { node_class = "a" }`.
    pub fn config(mut self, text: &str) -> Self {
        self.extra.push(text.to_owned());
        self
    }

    /// In a network namespace that `ip netns` has made, where it listens at `address`.
    pub fn on(self, namespace: &str, address: &str) -> Self {
        let (host, program) = (Some(address.to_owned()), self.program.in_network(namespace));
        let listening = format!("bind_addr = {address:?}\nallow_insecure = true");
        Self { host, program, ..self }.config(&listening)
    }

    /// Runs this file in place of the binary that was built. Call it first.
    pub fn installed_at(self, path: &Path) -> Self {
        Self { program: Program::new(path), ..self }
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        Self { program: self.program.env(name, value), ..self }
    }

    /// Starts the agent, and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Agent {
        let agent = self.spawn();
        agent.wait_ready();
        agent
    }

    /// Starts the agent without waiting for it.
    pub fn spawn(self) -> Agent {
        let name = format!("agent-{}", self.port);
        let data_dir = testkit::scratch().join(&name).join("data");
        let mut args = vec!["agent".to_owned()];
        for (index, text) in [self.text(&name, &data_dir)].iter().chain(&self.extra).enumerate() {
            let file = write_file(&format!("{name}/{index}.hcl"), text);
            args.push(format!("-config={}", file.display()));
        }
        let node_name = self.client.then_some(name);
        let mut agent = Agent::spawn(self.program, args, self.port, node_name, data_dir);
        agent.host = self.host.unwrap_or(agent.host);
        agent
    }

    /// The node claims ample CPU and memory, so that no test depends on the size of its machine.
    fn text(&self, name: &str, data_dir: &Path) -> String {
        let Self { server, client, port, server_rpc_port, .. } = self;
        let rpc_port = port + 1;
        let server_rpc_port = if *server { &rpc_port } else { server_rpc_port };
        format!(
            r#"
name      = "{name}"
data_dir  = {data_dir:?}
bind_addr = "127.0.0.1"
ports {{
  http = {port}
  rpc  = {rpc_port}
}}
server {{
  enabled          = {server}
  bootstrap_expect = 1
}}
client {{
  enabled           = {client}
  servers           = ["127.0.0.1:{server_rpc_port}"]
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb   = 100000
}}
plugin "raw_exec" {{
  config {{
    enabled = true
  }}
}}
"#
        )
    }
}
