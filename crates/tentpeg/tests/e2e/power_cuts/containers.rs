//! Containers on cgroup v2 alone, and through a power cut.

use testimage::{Image, Registry};

use super::*;

const REGISTRY: &str = r#"{
  "version": 0.1,
  "storage": { "filesystem": { "rootdirectory": "/registry" } },
  "http": { "addr": "127.0.0.1:5000" }
}"#;

/// Says what it can see and do. As root it may make a device, and must not be able to open it.
const REPORT: &str = r#"
    echo pid $$ as $(id -u)
    echo memory $(cat /sys/fs/cgroup/memory.max)
    [ -e /disk ] || echo no host files
    mknod /dev/disk b 259 0 && head -c1 /dev/disk || echo no disk
    exec sleep 86400"#;

/// Gives the guest a registry that holds one image, and returns that image's name.
fn add_registry(machine: &Machine) -> Option<String> {
    machine.add_runtime()?;
    machine.add_program(&testkit::program("docker-registry")?, "bin/docker-registry");
    let registry = Registry::start()?;
    let image = registry.push(&Image::busybox()?, "busybox:1");
    machine.add_tree(&registry.storage(), "registry");
    machine.add_file("registry.json", REGISTRY);
    Some(image)
}

fn container(id: &str, image: &str, script: &str) -> Job {
    let alone = json!({ "Config": { "network_mode": "none" } });
    Job::service(id, Task::docker(image, script).with(alone))
}

#[track_caller]
fn wait_for_stdout(guest: &Guest, alloc: &Value, wanted: &str) {
    let path = format!("/disk/old/alloc/{}/alloc/logs/main.stdout.0", id_of(alloc));
    wait_for_ok(&format!("the task prints {wanted:?}"), || {
        let printed = guest.try_run(&format!("cat {path}"))?;
        if printed.trim() == wanted.trim() { Ok(()) } else { Err(printed) }
    });
}

fn id_of(alloc: &Value) -> &str {
    alloc["ID"].as_str().unwrap()
}

#[test]
fn containers_are_confined_on_cgroup_v2_and_restart_after_a_power_cut_with_no_registry() {
    with_machine(|machine| {
        let Some(image) = add_registry(machine) else { return };
        let report = |uid| format!("pid 1 as {uid}\nmemory {}\nno host files\nno disk\n", 64 << 20);
        let guest = machine.boot();
        guest.run("docker-registry serve /registry.json >/dev/null 2>&1 &");
        wait_for_ok("the registry listens", || guest.try_run("wget -qO- 127.0.0.1:5000/v2/"));
        start_agent(&guest, "old", SERVER, "-server -client");
        wait_for_answer(&guest, SERVER, "nodes", |nodes| nodes[0]["Status"] == "ready");

        let jobs = [
            ("docker", container("docker", &image, REPORT), 0),
            ("exec", Job::service("exec", Task::exec(REPORT)), 65534),
        ];
        for (id, job, uid) in &jobs {
            guest.run(&submission(&job.clone().restarts(5, 0)));
            let alloc = wait_for_alloc(&guest, SERVER, id, "old", "running");
            wait_for_stdout(&guest, &alloc, &report(*uid));
            let enter = format!("tentpeg alloc exec -t=false {} cat /proc/1/comm", id_of(&alloc));
            assert_eq!(guest.run(&enter).trim(), "sleep");
        }

        let greedy = container("greedy", &image, "exec dd if=/dev/zero of=/dev/null bs=200M");
        guest.run(&submission(&greedy.no_retries()));
        let greedy = wait_for_alloc(&guest, SERVER, "greedy", "old", "failed");
        assert!(greedy["TaskStates"].to_string().contains("OOM"), "{greedy:#}");
        guest.run("sync /disk/old/alloc/*/alloc/logs/*");
        guest.cut_power();

        let guest = machine.boot();
        start_agent(&guest, "old", SERVER, "-server -client");
        for (id, _, uid) in &jobs {
            let alloc = wait_for_alloc(&guest, SERVER, id, "old", "running");
            wait_for_stdout(&guest, &alloc, &report(*uid).repeat(2));
            guest.run(&format!("tentpeg job stop -detach {id}"));
            wait_for_alloc(&guest, SERVER, id, "old", "complete");
        }
        assert_eq!(guest.run("find /sys/fs/cgroup -name '*.main.*'; pidof runc sleep; true"), "");
        guest.run("tentpeg node audit");
    });
}
