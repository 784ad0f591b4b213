//! Containers and their networks, from JSON as a client sends it. No image here is ever pulled.

use model::{Container, ContainerNetworkMode, Driver, MountSource, NamespaceMode, Propagation};
use serde_json::{Value, json};

use crate::admit::tests::{in_group, in_task, refused};
use crate::samples::{admitted, job};
use crate::{diff, view};

const CONFIG: &str = r#"group "g": task "t": config: "#;

fn docker_task(mut config: Value) -> Value {
    config.as_object_mut().unwrap().entry("image").or_insert("i".into());
    json!({"Name": "t", "Driver": "docker", "Config": config})
}

fn docker(config: Value) -> Value {
    in_task(docker_task(config))
}

fn container(job: &Value) -> Container {
    admitted(job).unwrap().spec.groups[0].tasks[0].driver.container().unwrap().clone()
}

#[test]
fn each_shape_and_spelling_of_a_setting_means_the_same() {
    let bind = json!({"type": "bind", "source": "s", "target": "/t"});
    for (one, other) in [
        (json!({"labels": [{"a": "1"}, {"b": "true"}]}), json!({"labels": {"a": 1, "b": true}})),
        (json!({"mount": [bind]}), json!({"mounts": [bind]})),
        (json!({"mount": [bind]}), json!({"mount": bind})),
        (
            json!({"privileged": true, "init": false}),
            json!({"privileged": "true", "init": "false"}),
        ),
        (json!({"shm_size": 2048, "pids_limit": 9}), json!({"shm_size": "2k", "pids_limit": "9"})),
        (json!({"entrypoint": ["/e"]}), json!({"entrypoint": "/e"})),
        (json!({"work_dir": "/w"}), json!({"working_dir": "/w"})),
        (json!({"network_mode": "bridge"}), json!({"network_mode": "default"})),
        (
            json!({"devices": [{"host_path": "/a"}, {"host_path": "/b", "container_path": "/c", "cgroup_permissions": "r"}]}),
            json!({"devices": ["/a", "/b:/c:r"]}),
        ),
        (
            json!({"mount": [{"type": "tmpfs", "target": "/t", "tmpfs_options": [{"size": 1024, "mode": 0o1777}]}]}),
            json!({"tmpfs": ["/t:rw,size=1k,mode=1777"]}),
        ),
        (
            json!({}),
            json!({
                "tty": "false", "cgroupns": "private", "userns_mode": "host", "ipc_mode": "none",
                "storage_opt": [{}], "healthchecks": [{"disable": true}], "auth": [{}],
                "logging": [{"type": "json-file"}], "command": "", "hostname": null,
            }),
        ),
    ] {
        assert_eq!(container(&docker(one)), container(&docker(other.clone())), "{other}");
    }
}

#[test]
fn a_config_reads_back_as_it_was_written() {
    let config = r#"{
        "image": "https://r.test:5000/a/b_c:1.0-X", "load": "a.tar", "force_pull": true,
        "image_pull_timeout": "1m30s", "auth_soft_fail": true,
        "auth": [{"username": "u", "password": "p", "server_address": "r.test"}],
        "entrypoint": [], "command": "c", "args": ["a"], "work_dir": "/w", "env": [{"A": "b"}],
        "labels": [{"a.b": "c"}], "group_add": ["audio"], "interactive": true, "init": true,
        "runtime": "crun", "network_mode": "bridge", "ports": ["p"], "port_map": [{"p": 80}],
        "hostname": "h", "dns_servers": ["::1"], "dns_search_domains": ["d"],
        "dns_options": ["ndots:2"], "extra_hosts": ["a:${NOMAD_IP_p}"],
        "volumes": ["v:/v:ro"], "volume_driver": "local",
        "mount": [
            {"type": "bind", "source": "/", "target": "/b", "readonly": true, "bind_options": [{"propagation": "rslave"}]},
            {"type": "volume", "source": "n", "target": "/n", "volume_options": [
                {"no_copy": true, "driver_config": [{"name": "pxd", "options": [{"k": "v"}]}]}
            ]}
        ],
        "devices": [{"host_path": "/dev/a", "cgroup_permissions": "rw"}],
        "readonly_rootfs": true, "shm_size": 1, "privileged": true, "cap_add": ["NET_RAW"],
        "cap_drop": ["all"], "security_opt": ["no-new-privileges"], "pid_mode": "host",
        "ipc_mode": "host", "sysctl": [{"net.core.somaxconn": "9"}], "ulimit": [{"nofile": "1:2"}],
        "pids_limit": 5, "oom_score_adj": 7
    }"#;
    let config: Value = serde_json::from_str(config).unwrap();
    let group = json!({"Networks": [{"DynamicPorts": [{"Label": "p"}]}]});
    let job = job(json!({}), group, json!({"Driver": "podman", "Config": config}));
    let shown = view::job_spec(&admitted(&job).unwrap().spec).task_groups.remove(0).tasks.remove(0);
    assert_eq!((shown.driver.as_str(), Value::from(shown.config)), ("podman", config));

    let container = container(&job);
    assert_eq!(container.network.mode, Some(ContainerNetworkMode::Bridge));
    assert_eq!(
        (container.pid_mode, container.uts_mode),
        (NamespaceMode::Host, NamespaceMode::Private)
    );
    let source = MountSource::Bind { path: "/".into(), propagation: Propagation::HostToTask };
    assert_eq!(container.mounts[0].source, source);
}

#[test]
fn exec_has_namespaces_and_capabilities() {
    let exec = |mut config: Value| {
        config["command"] = "c".into();
        in_task(json!({"Driver": "exec", "Config": config}))
    };
    let spec = admitted(&exec(json!({"pid_mode": "host", "cap_drop": ["all"]}))).unwrap().spec;
    let Driver::Exec(config) = &spec.groups[0].tasks[0].driver else { panic!("{spec:?}") };
    assert_eq!((config.pid_mode, config.ipc_mode), (Some(NamespaceMode::Host), None));
    assert_eq!(config.capabilities.drop, ["all"]);
    for (config, text) in [
        (json!({"image": "i"}), r#""image" is not a setting of exec"#),
        (json!({"ipc_mode": "none"}), "ipc_mode must be one of private, host"),
    ] {
        assert!(admitted(&exec(config)).unwrap_err().to_string().contains(text), "{text}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    let mount = |fields: Value| json!({"mount": [fields]});
    refused(
        docker,
        CONFIG,
        json!([
            [{"image": ""}, "image is missing"],
            [{"image": "Redis"}, "NAME in lower case"],
            [{"image": "a//b"}, "image must be"],
            [{"image": "oci-archive:a.tar"}, "give the archive as load"],
            [{"image_pull_timeout": 300}, "image_pull_timeout must be a duration"],
            [{"volume": []}, r#""volume" is not a setting of docker; did you mean "volumes"?"#],
            [{"auth": [{"usernam": "u"}]}, r#"auth: "usernam" is not a setting of auth; did you"#],
            [{"auth": [{}, {}]}, "auth is given more than once"],
            [{"privileged": "yes"}, "privileged must be true or false"],
            [{"labels": ["a"]}, "labels must be a block"],
            [{"labels": {"a": {}}}, r#"labels: the value of "a" must be a string"#],
            [{"env": {"A=": ""}}, "cannot name a variable"],
            [{"shm_size": -1}, "shm_size must be a number of bytes"],
            [{"shm_size": "9000000000000g"}, "shm_size must be a number of bytes"],
            [{"work_dir": "w"}, "work_dir must be an absolute path"],
            [{"cap_add": ["net_admn"]}, r#"did you mean "net_admin"?"#],
            [{"pid_mode": "container:a"}, "pid_mode must be one of private, host"],
            [{"network_mode": "hots"}, r#"did you mean "host"?"#],
            [{"network_mode": "backend"}, "cni/NAME"],
            [{"network_mode": "container:a"}, "tasks share a network if"],
            [{"ports": ["http"]}, r#"port "http" is in no network block"#],
            [{"port_map": {"a": 65536}}, "from 1 to 65535"],
            [{"dns_servers": ["dns"]}, r#"dns_servers: "dns" is not an IP address"#],
            [{"extra_hosts": ["a"]}, "extra_hosts: "],
            [{"hostname": "a b"}, "is not a host name"],
            [{"hostname": "a", "uts_mode": "host"}, "hostname cannot be set"],
            [{"ulimit": {"nofile": "2:1"}}, "ulimit: "],
            [{"sysctl": {"vm.swappiness": 1}}, "its own copy"],
            [{"sysctl": {"net.a": 1}, "network_mode": "host"}, "the host's network namespace"],
            [{"security_opt": ["apparmor=a"]}, "security_opt: "],
            [{"devices": ["/a:rx"]}, "is not some of r, w and m"],
            [{"devices": [":r"]}, "is not an absolute path"],
            [{"volumes": ["/a"]}, "volumes: \"/a\" is not SOURCE:TARGET"],
            [{"volumes": ["a:/t/"], "tmpfs": ["/t"]}, r#""/t" is defined more than once"#],
            [{"volumes": vec!["${a}:/t"; 65]}, "the limit is 64"],
            [{"tmpfs": ["/t:exec"]}, r#"tmpfs: "exec" is not"#],
            [{"tmpfs": [""]}, "tmpfs: "],
            [mount(json!({"type": "bind", "target": "/t"})), "mount 1: source is missing"],
            [mount(json!({"type": "bnid", "source": "s", "target": "/t"})), r#"did you mean "bind"?"#],
            [mount(json!({"source": "a/b", "target": "/t"})), "is not a volume's name"],
            [mount(json!({"target": "t"})), "is not an absolute path"],
            [mount(json!({"target": "/t", "read_only": true})), r#"did you mean "readonly"?"#],
            [mount(json!({"target": "/t", "volume_options": {"driver_config": {"name": "p"}}})), "needs a name"],
            [mount(json!({"target": "/t", "volume_options": {"driver_config": {"options": {"type": "nfs"}}}})), "the local driver"],
        ]),
    );
}

#[test]
fn a_setting_that_is_not_honoured_is_refused_by_name() {
    refused(
        docker,
        CONFIG,
        json!([
            [{"tty": true}, "tty is not supported yet"],
            [{"memory_hard_limit": 512}, "memory_max in resources"],
            [{"cgroupns": "host"}, "cgroupns is not"],
            [{"logging": [{"type": "journald"}]}, "logging: type is not"],
            [{"auth": [{"tls_verify": false}]}, "auth: tls_verify = false is not"],
        ]),
    );
}

#[test]
fn a_value_with_a_reference_is_left_to_the_node() {
    let config = json!({
        "image": "${meta.Registry}/a", "volumes": ["${A}"], "dns_servers": ["${attr.a}"],
        "extra_hosts": ["${A}"], "hostname": "${A}", "ulimit": {"core": "${A}"},
        "security_opt": ["${A}"], "devices": ["${A}:${B}"],
        "mount": [{"source": "${A}", "target": "${B}"}],
    });
    assert_eq!(admitted(&docker(config)).unwrap().warnings, [""; 0]);
}

#[test]
fn a_password_is_in_no_problem_diff_or_debug_output() {
    const SECRET: &str = "hunter2";
    for config in [
        json!({"auth": format!("user:{SECRET}")}),
        json!({"auth": {"password": [SECRET]}}),
        json!({"auth": {"password": format!("{SECRET}\0")}}),
        json!({"auth": {"pasword": SECRET}}),
        json!({"image": format!("https://user:{SECRET}@r.test/i")}),
    ] {
        assert!(!admitted(&docker(config)).unwrap_err().to_string().contains(SECRET));
    }
    let [old, new] = [1, 2].map(|version| {
        admitted(&docker(json!({"auth": {"password": format!("{SECRET}{version}")}}))).unwrap().spec
    });
    let [added, edited] = [None, Some(&old)].map(|old| diff::jobs(old, Some(&new), true));
    assert!(!format!("{added:?}{edited:?}{new:?}").contains(SECRET));
    let field = &edited.task_groups[0].tasks[0].objects[0].fields[0];
    assert_eq!((field.r#type, field.new.as_str()), (crate::DiffType::Edited, crate::REDACTED));
}

#[test]
fn a_bad_network_is_named() {
    let port = |network| json!([{"Label": "a", "HostNetwork": network}]);
    refused(
        |network| in_group(json!({"Networks": [network]})),
        r#"group "g": network: "#,
        json!([
            [{"Mode": "brigde"}, r#"did you mean "bridge"?"#],
            [{"Mode": "cni/../a"}, "mode must be"],
            [{"Hostname": "h"}, "hostname needs a mode"],
            [{"Hostname": "h", "Mode": "bridge"}, "that is not raw_exec"],
            [{"DNS": {"Searches": ["a\nb"]}}, "dns: searches: "],
            [{"CNI": {"Args": {"a": "b"}}}, "cni needs mode"],
            [{"Mode": "cni/n", "CNI": {"Args": {"a;": "b"}}}, r#"cni: args: "a;" cannot"#],
            [{"Mode": "cni/n", "CNI": {"Args": {"a": "b="}}}, r#"args: the value of "a" cannot"#],
            [{"DynamicPorts": port("${NOMAD_DC}")}, "host_network can refer only to"],
            [{"DynamicPorts": port("${meta.a")}, "host_network can refer only to"],
        ]),
    );
    let two = json!({"Networks": [{"Mode": "bridge"}, {"Mode": "host"}]});
    refused(in_group, "", json!([[two, "a second block can only add ports"]]));
}

#[test]
fn a_port_leads_to_one_place() {
    let pair = |case: Value| {
        let mut second = docker_task(case[2].clone());
        second["Name"] = "u".into();
        let network = json!({"Mode": case[0], "DynamicPorts": [{"Label": "web"}]});
        in_group(json!({"Networks": [network], "Tasks": [docker_task(case[1].clone()), second]}))
    };
    let (listed, mapped) = (json!({"ports": ["web"]}), json!({"port_map": {"web": 80}}));
    refused(
        pair,
        r#"group "g": task "u": config: "#,
        json!([
            [["host", listed, mapped], r#"port "web" already leads to the network of task "t""#],
            [["bridge", {}, {"ports": ["web"], "network_mode": "bridge"}], "the group's network"],
            [["bridge", {}, mapped], r#"give port "web" a `to`"#],
            [["host", {}, {"ports": ["wbe"]}], r#"did you mean "web"?"#],
        ]),
    );
    let mut named = pair(json!(["bridge", listed, mapped]));
    named["TaskGroups"][0]["Networks"][0]["DynamicPorts"][0]["To"] = 80.into();
    named["TaskGroups"][0]["Networks"][0]["Hostname"] = "h".into();
    assert_eq!(
        view::job_spec(&admitted(&named).unwrap().spec).task_groups[0].networks[0].hostname,
        "h"
    );
    admitted(&pair(json!(["host", listed, {"ports": ["web"], "network_mode": "host"}]))).unwrap();
}

#[test]
fn a_containers_old_ports_stay_its_own() {
    let mut task = docker_task(json!({"port_map": [{"db": 6379}]}));
    task["Resources"] = json!({"Networks": [{
        "MBits": 10, "DynamicPorts": [{"Label": "db"}], "ReservedPorts": [{"Label": "a", "Value": 1}],
    }]});
    let job = job(json!({}), json!({"Networks": [{"DynamicPorts": [{"Label": "g"}]}]}), task);
    assert_eq!(container(&job).network.own_ports, ["a", "db"]);
    let first = admitted(&job).unwrap();
    assert!(first.warnings[0].contains("mbits") && first.warnings[1].contains("deprecated here"));

    let shown = json!(view::job_spec(&first.spec));
    let group = &shown["TaskGroups"][0];
    assert_eq!(group["Networks"][0]["DynamicPorts"].as_array().unwrap().len(), 1);
    assert_eq!(group["Tasks"][0]["Resources"]["Networks"][0]["DynamicPorts"][0]["Label"], "db");
    assert_eq!(admitted(&shown).unwrap().spec, first.spec);
}

#[test]
fn an_isolated_plugin_needs_two_places_to_mount_at() {
    refused(
        |mut plugin| {
            (plugin["ID"], plugin["Type"]) = ("p".into(), "node".into());
            in_task(
                json!({"Driver": "docker", "Config": {"image": "i"}, "CSIPluginConfig": plugin}),
            )
        },
        r#"group "g": task "t": csi_plugin: "#,
        json!([
            [{"MountDir": "csi"}, r#"mount_dir: "csi" is not an absolute path"#],
            [{"MountDir": "/${A}"}, "cannot hold a reference"],
            [{"MountDir": "/local/csi/a"}, "or inside it"],
        ]),
    );
}
