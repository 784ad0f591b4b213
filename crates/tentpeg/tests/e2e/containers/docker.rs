//! The `docker` driver: what an image says, what a job says over it, and what the operator allows.

use std::fs;
use std::os::unix::fs::symlink;

use reqwest::Method;
use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, marker, scratch, wait_until};

use super::exec::{assert_refused, lines_of};
use super::networks::story;
use crate::harness::host::Mounted;
use crate::harness::script::IDLE;
use crate::harness::*;

/// Pushes busybox, with the flags of `umoci config`. Returns the name to pull it by.
fn serve(flags: &[&str]) -> Option<(Registry, String)> {
    testkit::program("runc")?;
    let image = Image::busybox()?;
    let image = if flags.is_empty() { image } else { image.config(flags) };
    let registry = Registry::start()?;
    let name = registry.push(&image, "app:1");
    Some((registry, name))
}

/// It is on the host's network, unless `config` says otherwise.
fn container(image: &str, script: &str, config: Value) -> Task {
    Task::docker_on_host(image, script).config(config)
}

#[track_caller]
fn run(agent: &Agent, task: Task) -> Vec<String> {
    lines_of(agent, Job::batch(&marker(), task))
}

#[test]
fn an_image_runs_as_it_asks_to_unless_its_job_says_otherwise() {
    isolated(|| {
        let describe = "--config.cmd=id; pwd; echo $HOME $FROM $INHERITED $NOMAD_TASK_DIR";
        let Some((registry, image)) = serve(&[
            "--config.entrypoint=sh",
            "--config.entrypoint=-c",
            describe,
            "--config.env=FROM=image",
            "--config.user=app",
            "--config.workingdir=/work",
            "--config.volume=/tmp",
            "--config.stopsignal=SIGUSR1",
        ]) else {
            return;
        };
        let agent = Agent::both().registry(&registry).env("INHERITED", "yes").start();
        let plain = container(&image, "", json!({ "command": null, "args": [] }));
        assert_eq!(
            run(&agent, plain.clone()),
            [
                "uid=1000(app) gid=1000(app) groups=50(staff),1000(app)",
                "/work",
                "/home/app image /local"
            ]
        );
        let config = json!({
            "work_dir": "${NOMAD_ALLOC_DIR}", "group_add": ["staff", "7"],
            "env": { "FROM": "config", "HOME": "/own" },
        });
        let fields = json!({
            "Driver": "podman", "User": "nobody", "Env": { "FROM": "task" }, "Config": config,
        });
        assert_eq!(
            run(&agent, plain.clone().with(fields)),
            [
                "uid=65534(nobody) gid=65534(nogroup) groups=7,50(staff),65534(nogroup)",
                "/alloc",
                "/own task /local"
            ]
        );
        assert_refused(&agent, plain.clone().with(json!({ "User": "ghost" })), "ghost");

        // Its volume and its directories outlast a restart, and its root does not.
        let script = format!(
            "cat /tmp/kept /local/kept /secrets/kept /gone; echo started
             if [ ! -e /tmp/kept ]; then
                 for it in /tmp/kept /local/kept /secrets/kept /gone; do echo $it > $it; done; exit 1
             fi
             trap 'echo stopped by USR1; exit' USR1; echo waiting; {IDLE}"
        );
        let task = plain.with(json!({ "User": "root", "Config": { "args": [script] } }));
        agent.submit(&Job::service("lasting", task).restarts(5, 0));
        let alloc = agent.wait_for_alloc("lasting", "running");
        let expected = "started\n/tmp/kept\n/local/kept\n/secrets/kept\nstarted\nwaiting\n";
        assert_eq!(agent.wait_for_stdout(&alloc, "main", "waiting\n"), expected);
        let listing = agent.get(&format!("client/fs/ls/{alloc}?path=/")).to_string();
        assert!(listing.contains("main") && !listing.contains(".tentpeg"), "{listing}");
        let inside = format!("client/fs/ls/{alloc}?path=.tentpeg/layers");
        assert_eq!(agent.request(Method::GET, &inside).send().unwrap().status(), 403);

        agent.stop_job("lasting");
        agent.wait_for_stdout(&alloc, "main", "stopped by USR1");
        let layers = agent.data_dir.join("alloc").join(&alloc).join(".tentpeg/layers/main");
        wait_until("its writable layer is gone", || layers.read_dir().unwrap().count() == 0);
    });
}

#[test]
fn a_job_shapes_its_container_with_no_consent_needed() {
    isolated(|| {
        let (Some((registry, image)), Some(_)) = (serve(&[]), testkit::program("tini-static"))
        else {
            return;
        };
        let agent = Agent::both().registry(&registry).start();
        let script = "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status
            echo $$ $(wc -c < /proc/keys) $(df -k /dev/shm | awk 'END { print $2 }')
            echo 1 2> /dev/null > /proc/sys/kernel/shmmni || echo guarded; cat /etc/hostname";
        let node = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        assert_eq!(
            run(&agent, container(&image, script, json!({}))),
            [
                "CapEff: 00000000a80405fb",
                "NoNewPrivs: 0",
                "Seccomp: 2",
                "1 0 65536",
                "guarded",
                node.trim()
            ]
        );

        let script = "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status
            echo $(cat /proc/1/comm) $(hostname) $HOSTNAME $(ls /sys/class/net | grep -c eth)
            echo $(ulimit -n) $(ulimit -Hn) $(cat /proc/sys/net/core/somaxconn /proc/self/oom_score_adj)
            echo $(cat /sys/fs/cgroup/pids/pids.max /sys/fs/cgroup/pids.max 2> /dev/null)
            echo $(df -k /dev/shm /scratch | awk 'NR > 1 { print $2 }')
            cat /etc/resolv.conf; tail -n 1 /etc/hosts
            echo bound > /data/file; cat /local/made/file /again/made/file
            for it in / /again /scratch; do touch $it/x 2> /dev/null && echo $it is writable; done
            timeout 0.1 cat || echo input is open";
        let config = json!({
            "network_mode": "none", "hostname": "${NOMAD_TASK_NAME}-box", "init": true,
            "extra_hosts": ["db:127.0.0.8"], "dns_servers": ["127.0.0.9"],
            "dns_search_domains": ["own"], "dns_options": ["ndots:3"],
            "cap_drop": ["all"], "cap_add": ["kill"], "interactive": true,
            "security_opt": ["no-new-privileges", "seccomp=unconfined", "label=disable"],
            "ulimit": [{ "nofile": "100:200" }], "sysctl": [{ "net.core.somaxconn": "77" }],
            "pids_limit": 50, "oom_score_adj": 300, "shm_size": 1 << 20, "readonly_rootfs": true,
            "volumes": ["local/made:/data", "local:/again:ro"],
            "mount": [{ "type": "tmpfs", "target": "/scratch", "tmpfs_options": [{ "size": 8192 }] }],
        });
        let expected = [
            "CapEff: 0000000000000020",
            "NoNewPrivs: 1",
            "Seccomp: 0",
            "docker-init main-box main-box 0",
            "100 200 77 300",
            "50",
            "1024 8",
            "nameserver 127.0.0.9",
            "search own",
            "options ndots:3",
            "127.0.0.8 db",
            "bound",
            "bound",
            "/scratch is writable",
            "input is open",
        ];
        assert_eq!(run(&agent, container(&image, script, config)), expected);
    });
}

#[test]
fn a_missing_source_beside_the_tasks_directory_is_made() {
    isolated(|| {
        let Some((registry, image)) = serve(&[]) else { return };
        let agent = Agent::both().registry(&registry).start();
        let volumes = json!({ "volumes": ["../data/db:/db", "../data:/all"] });
        let task = container(&image, "touch /db/rows; ls /all/db", volumes);
        assert_eq!(run(&agent, task), ["rows"]);
    });
}

#[test]
fn the_host_is_out_of_reach_until_the_operator_consents() {
    isolated(|| {
        let Some((registry, image)) = serve(&[]) else { return };
        let secret = write_file("host/secret", "of the host\n");
        let host = scratch().join("host").display().to_string();
        let strict = Agent::both().registry(&registry).start();
        let (privileged, volumes) = ("allow_privileged = true", "volumes { enabled = true }");
        for (config, setting) in [
            (json!({ "privileged": true }), privileged),
            (json!({ "security_opt": ["systempaths=unconfined"] }), privileged),
            (json!({ "volumes": ["${HIDDEN}:/host"] }), volumes),
            (json!({ "volumes": ["..:/alloc-dir"] }), volumes),
            (json!({ "volumes": ["local:/out:rshared"] }), privileged),
            (json!({ "cap_add": ["net_admin"] }), "allow_caps"),
        ] {
            let task = container(&image, "true", config).with(json!({ "Env": { "HIDDEN": host } }));
            assert_refused(&strict, task, setting);
        }
        let alias = container(&image, "true", json!({ "pid_mode": "host" }));
        assert_refused(&strict, alias.with(json!({ "Driver": "podman" })), privileged);

        // A symlink in place of what it binds is not followed when it starts again.
        let script = "cat /data/secret; until [ -L /local/data ]; do sleep 0.05; done; exit 1";
        let task = container(&image, script, json!({ "volumes": ["local/data:/data"] }));
        strict.submit(&Job::service("planter", task).restarts(1, 0));
        let alloc = strict.wait_for_alloc("planter", "running");
        let bound = strict.data_dir.join("alloc").join(&alloc).join("main/local/data");
        fs::rename(&bound, bound.with_extension("old")).unwrap();
        symlink(&host, bound).unwrap();
        let task = strict.wait_for_task(&alloc, "main", |task| task["State"] == "dead");
        assert_eq!(Events::of(&task).types().iter().filter(|it| **it == "Started").count(), 1);
        assert_eq!(strict.wait_for_stdout(&alloc, "main", ""), "");

        let keys = format!("{privileged}\n{volumes}\nallow_caps = [\"all\"]");
        let lenient = Agent::both().port(5646).registry_and(&registry, &keys).start();
        let attributes = lenient.get(&format!("node/{}", lenient.node_id()))["Attributes"].take();
        assert_eq!(attributes["driver.docker.privileged.enabled"], "true");
        let rule = json!({ "names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO" });
        let profile = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] });
        let profile = write_file("profile.json", &profile.to_string());
        let config = json!({
            "volumes": [format!("{host}:/host:ro"), format!("{host}/new:/new")],
            "mount": [{ "type": "bind", "source": secret, "target": "/etc/hosts" }],
            "devices": [{ "host_path": "/dev/zero", "container_path": "/dev/nothing" }],
            "security_opt": [format!("seccomp={}", profile.display())],
            "cap_add": ["net_admin"], "cap_drop": ["all"], "pid_mode": "host", "runtime": "runc",
        });
        let script = "cat /host/secret /etc/hosts; touch /new/file; head -c 3 /dev/nothing | wc -c
            grep ^CapEff /proc/self/status; mkdir /made || touch /host/x || test $$ != 1";
        assert_eq!(
            run(&lenient, container(&image, script, config)),
            ["of the host", "of the host", "3", "CapEff: 0000000000001000"]
        );
        assert!(scratch().join("host/new/file").exists() && !scratch().join("host/x").exists());

        let script =
            "mount -t tmpfs own /tmp && test -c /dev/loop-control && grep ^Seccomp: /proc/1/status";
        let task = container(&image, script, json!({ "privileged": true }));
        assert_eq!(run(&lenient, task), ["Seccomp: 0"]);
    });
}

#[test]
fn a_user_of_the_image_is_given_its_new_volume_and_its_block_device() {
    isolated(|| {
        let Some((registry, image)) = serve(&[]) else { return };
        let agent = Agent::both().registry(&registry).start();
        let (files, device) = (Volume::local("files"), Volume::local("device").block_device());
        agent.create_volume(&files);
        agent.create_volume(&device);
        let script = "echo row > /data/rows && dd if=/data/rows of=/dev/disk conv=fsync &&
            head -n 1 /dev/disk";
        let task = container(&image, script, json!({})).with(json!({ "User": "app" }));
        let job = Job::batch("db", task).mounting(&files, "/data").mounting(&device, "/dev/disk");
        assert_eq!(lines_of(&agent, job), ["row"]);
        volume::wait_until_all_are_released();
    });
}

#[test]
fn under_every_driver_a_task_in_a_bridge_knows_its_address_and_a_resolver_it_can_reach() {
    story(|_| {
        let Some((registry, image)) = serve(&[]) else { return };
        let upstream = "nameserver 127.0.0.1\nnameserver 192.0.2.53\n";
        fs::create_dir_all("/run/systemd/resolve").unwrap();
        fs::write("/run/systemd/resolve/resolv.conf", upstream).unwrap();
        // On a host with systemd-resolved, it is where `/etc/resolv.conf` leads.
        fs::write("/run/systemd/resolve/stub-resolv.conf", "").unwrap();
        let stub = write_file("stub", "nameserver 127.0.0.53\nsearch site\n");
        let _stub = Mounted::bind(&stub, "/etc/resolv.conf".as_ref());
        let agent = Agent::both().registry(&registry).start();

        let script = "cat /etc/resolv.conf; uname -n
            echo $NOMAD_ALLOC_INTERFACE_web ${NOMAD_ALLOC_ADDR_web#$NOMAD_ALLOC_IP_web}
            grep -qw $NOMAD_ALLOC_IP_web /proc/net/fib_trie";
        let in_image = format!("{script} && grep -qx \"$NOMAD_ALLOC_IP_web.box\" /etc/hosts");
        let node = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        for (task, hostname, expected) in [
            (Task::docker(&image, &in_image), "box", "box"),
            (Task::exec(script), "box", "box"),
            (Task::shell(script), "", node.trim()),
        ] {
            let ports = json!([{ "Label": "web", "To": 80 }]);
            let network = json!({ "Mode": "bridge", "Hostname": hostname, "DynamicPorts": ports });
            let job = Job::batch(&marker(), task).with_group(json!({ "Networks": [network] }));
            assert_eq!(
                lines_of(&agent, job),
                ["nameserver 192.0.2.53", "search site", expected, "eth0 :80"]
            );
        }
    });
}
