use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use clap::Parser;

use super::*;

const SERVER: &str = "data_dir = \"/data\"\nserver { enabled = true }\n";
pub(super) const BOTH: &str =
    "data_dir = \"/data\"\nserver { enabled = true }\nclient { enabled = true }\n";
const RAW_EXEC: &str = r#"plugin "raw_exec" { config { enabled = true } }"#;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: Args,
}

/// Loads a directory that holds `files`, and then `flags`.
fn load_named(files: &[(String, &str)], flags: &[&str]) -> Result<Config, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let path = directory.path().to_str().unwrap();
    let words = ["agent", "--config", path].into_iter().chain(flags.iter().copied());
    let line = CommandLine::try_parse_from(words).map_err(|error| error.to_string())?;
    Config::load(line.args).map_err(|error| format!("{error:#}").replace(&format!("{path}/"), ""))
}

pub(super) fn load(texts: &[&str], flags: &[&str]) -> Result<Config, String> {
    let files = texts.iter().enumerate().map(|(number, text)| (format!("{number}.hcl"), *text));
    load_named(&files.collect::<Vec<_>>(), flags)
}

pub(super) fn node(texts: &[&str]) -> node::Config {
    load(&[&[BOTH], texts].concat(), &[]).unwrap().node.unwrap()
}

#[test]
fn settings_reach_the_server_and_the_node() {
    let text = r#"
        name = "db-1"
        datacenter = "east"
        log_level = "DEBUG"
        ports { http = 5646, rpc = "5647" }
        addresses { http = "127.0.0.2 ::1" }
        advertise { rpc = "db-1.example" }
        server { min_heartbeat_ttl = "2s", heartbeat_grace = "3s", job_gc_threshold = "1h30m" }
        client {
          node_pool = "storage"
          memory_total_mb = 4096
          max_dynamic_port = 21000
          restart_offline_after = "5m"
          reserved { cpu = 100, reserved_ports = "22,80-81" }
          options = { "env.denylist" = "A, B" }
        }
        plugin "raw_exec" { config { enabled = true, denied_host_uids = "0,10-15" } }"#;
    let config = load(&[BOTH, text], &[]).unwrap();
    assert_eq!(config.log_level, LevelFilter::DEBUG);
    assert_eq!(config.http.addresses.len(), 2);
    assert_eq!(config.http.advertised(config.http.port), "127.0.0.2:5646");
    assert!(config.ignored.is_empty());

    let ControlPlane::Local { rpc, core } = config.control_plane else { panic!("no server") };
    assert_eq!(rpc.advertised(rpc.port), "db-1.example:5647");
    assert_eq!(core.heartbeat_interval, Duration::from_secs(2));
    assert_eq!(core.heartbeat_grace, Duration::from_secs(3));
    assert_eq!(core.gc.job_threshold, Duration::from_mins(90));

    let node = config.node.unwrap();
    assert_eq!((node.name.as_deref(), &*node.datacenter), (Some("db-1"), "east"));
    assert_eq!(node.pool.as_str(), "storage");
    assert_eq!(node.overrides.memory_mb, Some(4096));
    assert_eq!(node.dynamic_ports, 20_000..=21_000);
    assert_eq!(node.restart_offline_after, Some(Duration::from_mins(5)));
    assert_eq!((node.reserved.cpu_mhz, node.reserved.ports), (100, [22, 80, 81].into()));
    assert_eq!(node.env_denylist, ["A", "B"]);
    assert_eq!(node.raw_exec.denied_host_uids, [0..=0, 10..=15]);
}

#[test]
fn storage_settings_reach_the_node_and_a_later_block_replaces_its_namesake() {
    let earlier = r#"client {
          host_volume "certs" { path = "/old", read_only = true }
          disk "fast" { path = "/mnt/fast", capacity = "2GiB" }
          disk "nfs" { path = "/data-nfs", shared = true }
          csi_plugin "ceph" { endpoint = "unix:///run/ceph.sock", type = "node" }
          host_volumes_dir    = "/srv/volumes"
          plugin_call_timeout = "5s"
        }"#;
    let later = r#"client {
          host_volume "certs" { path = "/etc/ssl" }
          docker_plugin_dirs = []
        }"#;
    let node = node(&[earlier, later]);
    let certs = model::HostVolume { path: "/etc/ssl".into(), read_only: false };
    assert_eq!(node.host_volumes["certs"], certs);
    assert_eq!((node.disks["fast"].capacity, node.disks["nfs"].is_shared), (Some(2 << 30), true));
    let ceph = node::PluginSocket { path: "/run/ceph.sock".into(), role: model::PluginRole::Node };
    assert_eq!(node.csi_plugins["ceph"], ceph);
    assert_eq!(node.host_volumes_dir, Some("/srv/volumes".into()));
    assert_eq!(node.plugin_call_timeout, Duration::from_secs(5));
    assert!(node.docker_plugin_dirs.is_empty());
}

#[test]
fn a_mistake_in_storage_names_its_place() {
    let long = format!(r#"csi_plugin "a" {{ endpoint = "/{}" }}"#, "x".repeat(107));
    for (text, expected) in [
        (r#"disk "a" { pth = "/a" }"#, "did you mean \"path\"?"),
        (r#"host_volume "a" {}"#, "client.host_volume.a.path: this is required"),
        (r#"host_volume "a" { path = "/a", readonly = true }"#, "did you mean \"read_only\"?"),
        (r#"disk "a" { path = "a" }"#, "1.hcl:1:28: client.disk.a.path: \"a\" is not an absolute"),
        (
            r#"disk "a" { path = "/data/a" }"#,
            "1.hcl:1:28: client.disk.a.path: it is inside data_dir",
        ),
        (r#"disk "a" { path = "/x/../data" }"#, "inside data_dir"),
        (r#"disk "a" { path = "/a", capacity = "lots" }"#, "client.disk.a.capacity"),
        (r#"disk "a=b" { path = "/a" }"#, "letters, digits"),
        (r#"disk "a" { path = "/a" }, disk "b" { path = "/a/" }"#, "disk \"a\" has that path"),
        (r#"csi_plugin "local" { endpoint = "/a" }"#, "is reserved"),
        (r#"csi_plugin "a" { endpoint = "tcp://a:1" }"#, "is not unix:///PATH"),
        (r#"csi_plugin "a" { endpoint = "/a", type = "both" }"#, "is not node, controller or"),
        (&long, "107 bytes"),
        (r#"plugin_call_timeout = "121s""#, "1.hcl:1:32: client.plugin_call_timeout: the most is"),
        (r#"docker_plugin_dirs = ["a"]"#, "client.docker_plugin_dirs: \"a\" is not an absolute"),
    ] {
        let error = load(&[BOTH, &format!("client {{ {text} }}")], &[]).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn files_merge_in_the_order_of_their_names_and_flags_come_last() {
    let later = r#"{"region": "two", "name": "",
        "client": {"enabled": false, "servers": ["b"], "meta": {"x": "2", "y": "2"}}}"#;
    let earlier = r#"data_dir = "/data", region = "one", name = "one", datacenter = "one"
        client { enabled = true, servers = ["a:1"], meta { w = 1, x = 1 } }"#;
    let files = [("b.json", later), ("a.hcl", earlier), ("c.hcl~", "}"), (".#a.hcl", "}")];
    let files = files.map(|(name, text)| (name.to_owned(), text));
    let config = load_named(&files, &["--dc=flag", "--meta=y=a=b", "--servers=c,d"]).unwrap();

    assert_eq!([config.name, config.region, config.datacenter], ["one", "two", "flag"]);
    let meta = config.node.unwrap().meta;
    assert_eq!([&meta["w"], &meta["x"], &meta["y"]], ["1", "2", "a=b"]);
    let ControlPlane::Remote { servers } = config.control_plane else { panic!("a server") };
    assert_eq!(servers, ["a:1", "b", "c", "d"]);
}

#[test]
fn raw_exec_runs_only_when_enabled_and_not_listed_out() {
    let option = |key, value| format!("client {{ options {{ {key:?} = {value:?} }} }}");
    let is_on = |texts: &[&str]| node(texts).raw_exec.enabled;
    assert!(!is_on(&[]));
    assert!(is_on(&[RAW_EXEC]));
    assert!(is_on(&[&option("driver.raw_exec.enable", "1")]));
    assert!(is_on(&[RAW_EXEC, &option("driver.allowlist", "exec, raw_exec")]));
    assert!(!is_on(&[RAW_EXEC, &option("driver.allowlist", "docker")]));
    assert!(!is_on(&[&option("driver.blacklist", "raw_exec"), RAW_EXEC]));
    assert!(!is_on(&[RAW_EXEC, r#"plugin "raw_exec" { config {} }"#]));
}

#[test]
fn a_key_without_effect_gets_one_line_that_hides_its_value() {
    let text = r#"disable_update_check = true
        ports { serf = 4648 }
        consul { token = "secret" }
        server { encrypt = "secret" }
        tls { http = false }
        plugin "docker" { config { endpoint = "secret" } }
        plugin "qemu" { config {} }"#;
    let ignored = load(&[BOTH, text, text], &[]).unwrap().ignored;
    let keys: Vec<_> = ignored.iter().map(|line| line.split('"').nth(1).unwrap()).collect();
    assert_eq!(
        keys,
        [
            "consul",
            "disable_update_check",
            "ports.serf",
            "server.encrypt",
            "plugin.docker.config.endpoint",
            "plugin.qemu"
        ]
    );
    assert!(!ignored.concat().contains("secret"));
}

#[test]
fn the_drivers_of_containers_take_nomads_settings() {
    let text = r#"
        client {
          chroot_env { "/opt/tools" = "tools" }
          options = { "driver.denylist" = "docker", "user.denylist" = "postgres" }
        }
        plugin "exec" { config { default_pid_mode = "host", allow_caps = ["CAP_KILL"] } }
        plugin "docker" {
          config {
            allow_privileged = true
            allow_caps       = ["all"]
            pids_limit       = 100
            volumes { enabled = true, selinuxlabel = "z" }
          }
        }"#;
    let drivers = node(&[text]).drivers;
    assert_eq!(drivers.chroot_env, [("/opt/tools".into(), "/tools".into())].into());
    assert_eq!(drivers.disabled, ["docker", "podman"].into());
    assert_eq!(drivers.denied_users.names, ["postgres"]);
    assert_eq!(drivers.exec.default_pid_mode, model::NamespaceMode::Host);
    assert_eq!(drivers.exec.allow_caps, ["kill"]);
    assert!(drivers.docker.allow_privileged && drivers.docker.allow_volumes);
    assert_eq!(drivers.docker.allow_caps, model::capability::ALL);
    assert_eq!((drivers.docker.max_pids_limit, drivers.podman.is_none()), (Some(100), true));

    let later = r#"plugin "docker" {}, plugin "nomad-driver-podman" {}"#;
    let drivers = node(&[text, later]).drivers;
    assert!(!drivers.docker.allow_privileged && drivers.podman.unwrap().allow_volumes);
    assert_eq!(drivers.disabled, ["docker"].into());
}

#[test]
fn a_mistake_in_a_driver_names_its_place() {
    for (text, expected) in [
        (r#"plugin "exec" { config { allow_caps = ["fly"] } }"#, "\"fly\" is not a capability"),
        (r#"plugin "exec" { config { default_ipc_mode = "x" } }"#, "config.default_ipc_mode"),
        (r#"plugin "docker" { config { allow_priviliged = true } }"#, "\"allow_privileged\"?"),
        (r#"client { chroot_env { "bin" = "/bin" } }"#, "is not an absolute"),
        (r#"client { chroot_env { "/bin" = "/../bin" } }"#, "is not a place inside"),
    ] {
        let error = load(&[BOTH, text], &[]).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_mistake_or_a_refusal_names_its_place() {
    for (text, expected) in [
        ("\ndatacentre = \"a\"", "1.hcl:2:1: unknown key \"datacentre\""),
        ("client { node_clas = \"a\" }", "did you mean \"node_class\"?"),
        ("plugin \"raw_exec\" { config { enable = true } }", "did you mean \"enabled\"?"),
        ("ports { http = 70000 }", "1.hcl:1:16: ports.http: 70000 is out of range"),
        ("data_dir = \"data\"", "is not an absolute path"),
        ("log_level = \"3\"", "log_level: \"3\" is not trace"),
        ("bind_addr = \"{{ GetAllIPs }}\"", "bind_addr: {{ GetAllIPs }} is not supported"),
        ("tls { rpc_upgrade_mode = \"true\" }", "tls.rpc_upgrade_mode: a port takes TLS or"),
        ("keyring \"awskms\" {}", "keyring: Tentpeg cannot give"),
        ("client { disable_remote_exec = true }", "client.disable_remote_exec: Tentpeg cannot"),
        ("client { alloc_dir = \"/fast\" }", "client.alloc_dir:"),
        ("client { node_pool = \"all\" }", "no node can join"),
        ("client { min_dynamic_port = 40000 }", "is above client.max_dynamic_port"),
        ("client { reserved { cores = \"3-1\" } }", "client.reserved.cores: \"3-1\" is not"),
        ("client { servers = [\"http://a\"] }", "is not a server's address"),
        ("client { server_join { retry_join = [\"provider=aws\"] } }", "cloud auto-join"),
        ("server { bootstrap_expect = 3 }", "server.bootstrap_expect: Tentpeg runs one server"),
        ("server { server_join { retry_join = [\"a\"] } }", "none to join"),
        ("server { min_heartbeat_ttl = \"1ns\" }", "must be at least 10ms"),
    ] {
        let error = load(&[BOTH, text], &[]).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(load(&[SERVER, "client { alloc_dir = \"/fast\" }"], &[]).is_ok());
}

#[test]
fn peers_are_found_in_etcd_whichever_file_names_it() {
    let peers = r#"server { bootstrap_expect = 3, retry_join = ["a"] }"#;
    let store = |rest: &str| {
        format!(r#"server {{ store "etcd" {{ endpoints = ["http://127.0.0.1:2379"], {rest} }} }}"#)
    };
    let config = load(&[SERVER, peers, &store(r#"prefix = "a/""#)], &["--bootstrap-expect=3"]);
    let config = config.unwrap();
    assert_eq!(config.etcd.unwrap().prefix, "a/");
    assert_eq!(config.ignored.iter().filter(|line| line.contains("in etcd")).count(), 2);
    for (text, expected) in [
        (store(r#"password = "hunter2""#), "username: password needs this"),
        (store(r#"pasword = "hunter2""#), "unknown key"),
        (r#"server { store "etcd" {} }"#.to_owned(), "endpoint"),
        (r#"server { store "consul" {} }"#.to_owned(), "there is no store"),
    ] {
        let error = load(&[SERVER, &text], &[]).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn an_address_may_be_a_template() {
    let text = r#"bind_addr = "{{ GetInterfaceIP \"lo\" }}"
        advertise { http = "{{ GetInterfaceIP `lo` }}:80" }"#;
    let http = load(&[SERVER, text], &[]).unwrap().http;
    assert_eq!(http.addresses, [Ipv4Addr::LOCALHOST]);
    assert_eq!(http.advertised(1), "127.0.0.1:80");
}

#[test]
fn a_directory_may_be_named_where_it_would_be_anyway() {
    let text = r#"server { data_dir = "/data/server" }
        client { alloc_dir = "/data/alloc/", state_dir = "/data/client" }"#;
    assert!(load(&[text, BOTH], &[]).is_ok());
    let error = load(&[text, BOTH], &["--data-dir=/other"]).unwrap_err();
    for key in ["server.data_dir", "client.alloc_dir", "client.state_dir"] {
        assert!(error.contains(key), "{error}");
    }
}

#[test]
fn a_refusal_does_not_quote_credentials() {
    let error = load(&[BOTH, r#"client { servers = ["provider=aws key=hunter2"] }"#], &[]);
    let error = error.unwrap_err();
    assert!(
        error.starts_with("1.hcl:1:20: client.servers") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn an_agent_needs_a_role_a_directory_and_a_server() {
    for (flags, expected) in [
        (&["--data-dir=/data"][..], "nothing to do"),
        (&["--server"], "set data_dir"),
        (&["--client", "--data-dir=/data"], "set client.servers"),
        (&["--dev", "--config=/nonexistent.hcl"], "cannot read configuration /nonexistent.hcl"),
        (&["--dev", "--bootstrap-expect=3"], "must be 1"),
    ] {
        let error = load(&[], flags).unwrap_err();
        assert!(error.contains(expected), "{flags:?}: {error}");
    }
}

#[test]
fn only_loopback_is_bound_without_allow_insecure() {
    assert_eq!(load(&[SERVER], &[]).unwrap().http.addresses, [Ipv4Addr::LOCALHOST]);
    for exposed in [
        "bind_addr = \"0.0.0.0\"",
        "addresses { rpc = \"::\" }",
        "addresses { http = \"127.0.0.1 192.0.2.1\" }",
    ] {
        let (allow, forbid) = ("allow_insecure = true", "allow_insecure = false");
        assert!(load(&[SERVER, exposed], &[]).unwrap_err().contains(allow), "{exposed}");
        assert!(load(&[SERVER, exposed, allow], &[]).is_ok(), "{exposed}");
        assert!(load(&[SERVER, exposed, allow, forbid], &[]).is_err(), "{exposed}");
    }
    assert!(load(&[], &["--dev", "--bind=0.0.0.0"]).is_err());
}

#[test]
fn dev_mode_needs_no_settings_and_keeps_a_port_that_was_asked_for() {
    let config = load(&[], &["--dev"]).unwrap();
    assert!(config.data_dir.is_none() && config.http.may_move);
    assert!(config.node.unwrap().raw_exec.enabled);
    assert!(!load(&["ports { http = 4646 }"], &["--dev"]).unwrap().http.may_move);
}

#[test]
fn a_watch_of_profiles_is_read_and_its_credentials_are_never_shown() {
    let watch = |keys: &str| {
        let text = format!("server {{ storage_profiles {{ {keys} }} }}");
        load(&[SERVER, &text], &[]).map(|config| config.profiles.unwrap())
    };
    let secret = r#"uri = "https://me:hunter2@localhost:8/p.json?key=hunter2""#;
    let polled = watch(&format!(r#"{secret}, poll_interval = "1m", ca_file = "/ca""#)).unwrap();
    assert_eq!(polled.poll_interval, Some(Duration::from_secs(60)));
    assert_eq!(format!("{:?}", polled.uri), "https://localhost:8/p.json");
    assert_eq!(watch(r#"uri = "file:///a%20b""#), watch(r#"uri = "/a b""#));
    for (keys, problem) in [
        ("", "uri: this is required"),
        (r#"uri = "p.json""#, "must be an absolute path"),
        (r#"uri = "ftp://me:hunter2@localhost/""#, "must be an absolute path"),
        (r#"uri = "file://other/p.json""#, "of this host"),
        (r#"uri = "/p", ca_file = "/ca""#, "for an https:// uri"),
        (&format!(r#"{secret}, poll_interval = "1ms""#), "at least 10ms"),
        (&format!(r#"{secret}, pol_interval = "1s""#), r#"did you mean "poll_interval""#),
    ] {
        let error = watch(keys).unwrap_err();
        assert!(error.starts_with("1.hcl:1:") && error.contains(problem), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_periodic_rounds_of_pools_can_be_turned_off() {
    let text = r#"server { storage_round_interval = "0s", storage_overdue_after = "2s" }"#;
    let config = load(&[SERVER, text], &[]).unwrap();
    let ControlPlane::Local { core, .. } = config.control_plane else { panic!("no server") };
    assert_eq!(
        [core.pools.round_interval, core.pools.overdue_after],
        [0, 2].map(Duration::from_secs)
    );
    assert!(load(&[SERVER, &text.replace("0s", "1ms")], &[]).unwrap_err().contains("at least"));
}
