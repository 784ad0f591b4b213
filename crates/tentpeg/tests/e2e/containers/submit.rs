//! What is said of a container or a network at submit, and where it is placed.

use testkit::isolated;

use crate::harness::*;

const PASSWORD: &str = "hunter2";

/// Each shape that HCL can give a setting. No node ever sees it.
const CONTAINERS: &str = r#"
variable "suffix" { default = "" }

job "app" {
  group "new" {
    network {
      mode     = "cni/mesh"
      hostname = "app-${NOMAD_ALLOC_INDEX}"
      dns { servers = ["127.0.0.53"] }
      cni { args = { region = "${node.datacenter}" } }
      port "http" {
        to           = -1
        host_network = "${meta.edge}"
      }
    }
    task "docker" {
      driver = "docker"
      config {
        image      = "127.0.0.1:1/app:1"
        ports      = ["http"]
        args       = ["-workers", 4]
        privileged = "true"
        volumes    = ["local/app.conf:/etc/app.conf:ro"]
        labels     = { "a.b" = "c" }
        ulimit { nofile = "1024:4096" }
        auth {
          username = "robot"
          password = "hunter2${var.suffix}"
        }
        mount {
          type   = "tmpfs"
          target = "/scratch"
          tmpfs_options { size = 100000 }
        }
        mounts = [{
          source         = "data"
          target         = "/data"
          volume_options = { driver_config = { name = "pxd", options = { size = 1 } } }
        }]
      }
    }
    task "podman" {
      driver = "podman"
      config {
        image       = "docker://127.0.0.1:1/app"
        entrypoint  = "/start"
        working_dir = "/srv"
        devices     = ["/dev/net/tun"]
        shm_size    = "64m"
      }
    }
  }
  group "old" {
    task "docker" {
      driver = "docker"
      config {
        image = "127.0.0.1:1/app"
        port_map { db = 6379 }
      }
      resources {
        network {
          mbits = 10
          port "db" {}
        }
      }
    }
  }
}
"#;

const BRIDGED: &str = r#"
variable "network" { default = "side" }
variable "mode" { default = "bridge" }
variable "driver" { default = "raw_exec" }

job "web" {
  group "group" {
    network {
      mode = var.mode
      port "http" {
        static       = 8080
        to           = 80
        host_network = var.network
      }
    }
    task "main" {
      driver = var.driver
      config {
        command = "/bin/sleep"
        args    = [86400]
      }
    }
  }
}
"#;

const NODE: &str = r#"
client {
  options = { "driver.denylist" = "exec" }
  host_network "side" {
    cidr           = "127.0.0.0/8"
    reserved_ports = "22,80-82"
  }
}
"#;

#[test]
fn a_job_of_containers_reads_back_as_no_change_and_its_password_is_in_no_plan() {
    isolated(|| {
        write_file("app.nomad", CONTAINERS);
        let agent = Agent::server().start();
        let submitted = agent.cli(&["job", "run", "-detach", "app.nomad"]).exits_with(0);
        let said = submitted.stdout + &submitted.stderr;
        assert!(said.contains("mbits is deprecated"), "{said}");

        for (_, cli) in agent.command_lines() {
            cli.says("job run -detach app.nomad", &[]);
            write_file("app.json", &cli.0.run(&["job", "inspect", "app"]).succeeds());
            cli.says("job run -detach -json app.json", &[]);
            assert_eq!(agent.get("job/app")["Version"], 0);

            let plan = ["job", "plan", "-verbose", "-var", "suffix=!", "app.nomad"];
            let plan = cli.0.run(&plan).exits_with(1).stdout;
            assert!(plan.contains(r#""[REDACTED]" => "[REDACTED]""#), "{plan}");
            assert!(!plan.contains(PASSWORD), "{plan}");
        }
    });
}

#[test]
fn a_bad_setting_is_shown_at_its_line_unless_a_password_is_there() {
    isolated(|| {
        let agent = Agent::server().start();
        let refusal = |old, new| {
            write_file("app.nomad", &CONTAINERS.replacen(old, new, 1));
            agent.cli(&["job", "run", "app.nomad"]).exits_with(1).stderr
        };
        let typo = refusal("privileged", "priviledged");
        for part in ["app.nomad:22:", r#"did you mean "privileged"?"#, r#"priviledged = "true""#] {
            assert!(typo.contains(part), "{typo}");
        }
        let listed = refusal(r#""hunter2${var.suffix}""#, r#"["hunter2"]"#);
        assert!(listed.contains("password must be a string"), "{listed}");
        let unclosed = refusal(r#"${var.suffix}""#, "");
        assert!(unclosed.contains("app.nomad:28:"), "{unclosed}");
        assert!(!(listed + &unclosed).contains(PASSWORD));
    });
}

#[test]
fn a_plan_says_what_a_node_lacks_and_a_status_shows_what_it_has() {
    isolated(|| {
        write_file("web.nomad", BRIDGED);
        let agent = Agent::both().config(NODE).start();
        let clis = agent.command_lines();
        for (_, cli) in &clis {
            for (variable, cause) in [
                ("driver=exec", "missing drivers: exec: disabled by driver.allowlist or"),
                ("mode=cni/mesh", "missing network: cni/mesh: it needs a file in cni_config_dir"),
                ("network=public", "missing host network"),
            ] {
                cli.exits_saying(1, &format!("job plan -var {variable} web.nomad"), &[cause]);
            }
        }
        agent.cli(&["job", "run", "-detach", "-var", "driver=exec", "web.nomad"]).succeeds();
        agent.wait_for_why("web", &["missing drivers: exec: disabled"]);

        agent.cli(&["job", "run", "-detach", "web.nomad"]).succeeds();
        let (alloc, node) = (agent.wait_for_alloc("web", "running"), agent.node_id());
        for (_, cli) in &clis {
            let addresses = [r#"Addresses (mode = "bridge")"#, "127.0.0.1:8080 -> 80"];
            cli.says(&format!("alloc status {alloc}"), &addresses);
            cli.says(&format!("node status {node}"), &["Host Networks = side"]);
            let details = ["side 127.0.0.1/32 lo 22,80-82", "exec false false disabled by"];
            cli.says(&format!("node status -verbose {node}"), &details);
        }
        agent.stop_job("web");
        agent.wait_for_alloc("web", "complete");
    });
}

#[test]
fn a_plan_names_the_package_that_a_bridge_needs() {
    isolated(|| {
        write_file("web.nomad", BRIDGED);
        let agent = Agent::both().config(r#"client { cni_path = "/nowhere" }"#).start();
        let plan = agent.cli(&["job", "plan", "web.nomad"]).exits_with(1).stdout;
        for part in ["missing network: bridge: ", "containernetworking-plugins"] {
            assert!(plan.contains(part), "{plan}");
        }
    });
}
