//! Jobs and generators that this crate's tests share.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{Admitted, Defaults, Invalid, Job, admit, decode};

pub const SECOND: i64 = 1_000_000_000;
pub const DEFAULTS: Defaults<'static> = Defaults { namespace: "default", region: "global" };

/// The least job, with more fields for the job, its group and its task.
pub fn job(job: Value, group: Value, task: Value) -> Value {
    let with = |mut base: Value, more: Value| {
        for (key, value) in more.as_object().unwrap() {
            base[key] = value.clone();
        }
        base
    };
    let task = with(json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "c"}}), task);
    let group = with(json!({"Name": "g", "Tasks": [task]}), group);
    with(json!({"ID": "j", "TaskGroups": [group]}), job)
}

pub fn admitted(job: &Value) -> Result<Admitted, Invalid> {
    admit(&decode::from_value::<Job>(job).unwrap(), DEFAULTS)
}

/// Any JSON, with keys and words that lead deep into a job.
pub fn any_json() -> impl Strategy<Value = Value> {
    let keys = "Job ID taskgroups Tasks Name Count Config args Meta Resources CPU x";
    let word = select(keys.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(7, 48, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(word.clone(), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// A job that is admitted, and in which each supported field varies.
pub fn valid_job() -> impl Strategy<Value = Value> {
    select(&["service", "batch", "system", "sysbatch"][..]).prop_flat_map(|kind| {
        let is_placed = !kind.starts_with("sys");
        let own = some_of(json!({
            "Name": ["A name"], "Priority": [1, 100], "Namespace": ["prod"], "NodePool": ["all"],
            "Datacenters": [["a", "b*"]], "Meta": [{"k": "", "K": "é"}],
            "UI": [{}, {"Description": "d"}, {"Links": [{"Label": "l", "URL": "u"}]}],
            "Constraints": [[{"Operand": "distinct_hosts"}]],
        }));
        let rolling = some_of(json!({
            "MaxParallel": [2], "HealthCheck": ["manual", "task_states"], "Stagger": [SECOND],
            "ProgressDeadline": [0], "AutoRevert": [true],
        }));
        let update = prop_oneof![Just(json!({"MaxParallel": 0})), rolling];
        (own, update, vec(valid_group(is_placed), 1..3)).prop_map(
            move |(mut job, update, groups)| {
                if !kind.ends_with("batch") {
                    job["Update"] = update;
                }
                (job["ID"], job["Type"], job["TaskGroups"]) =
                    ("j".into(), kind.into(), named(groups));
                job
            },
        )
    })
}

fn valid_group(is_placed: bool) -> impl Strategy<Value = Value> {
    let mut choices = json!({
        "Volumes": [{
            "h": {"Type": "host", "Source": "h", "ReadOnly": true, "Sticky": true},
            "Config": {
                "Type": "csi", "Source": "a[0]", "AccessMode": "multi-node-multi-writer",
                "AttachmentMode": "file-system", "MountOptions": {"FSType": "xfs", "MountFlags": ["a"]},
            },
        }],
        "Count": [0, 1], "Meta": [{"a": "b"}], "ShutdownDelay": [0, 1],
        "EphemeralDisk": [{"SizeMB": 4000}],
        "RestartPolicy": [{"Attempts": 9}, {"Mode": "delay", "Interval": 900 * SECOND}],
        "Networks": [[{}], [
            {"DynamicPorts": [{"Label": "a", "To": -1}, {"Label": "b", "To": 80}]},
            {"ReservedPorts": [{"Label": "c", "Value": 65535}]},
        ], [{"DNS": {"Servers": ["::1", "${attr.a}"]}}], [{"DNS": {"Servers": ["${attr.a}", "::1"]}}],
        [{"Mode": "none"}], [{"Mode": "cni/n", "CNI": {"Args": {"a": "${meta.a}"}}}],
        [{"Mode": "bridge", "DNS": {"Options": ["o"]}, "ReservedPorts": [
            {"Label": "a", "Value": 1, "HostNetwork": "${meta.n}"}, {"Label": "b", "Value": 1},
        ]}]],
    });
    if is_placed {
        choices["Count"] = json!([0, 7]);
        choices["Affinities"] =
            json!([[{"LTarget": "${meta.a}", "Operand": "is", "RTarget": "b", "Weight": -100}]]);
        choices["Spreads"] = json!([[{"Attribute": "${node.class}", "SpreadTarget": [{"Value": "a", "Percent": 9}]}]]);
        choices["ReschedulePolicy"] = json!([
            {"Attempts": 0, "Unlimited": false, "DelayFunction": ""},
            {"Attempts": 0, "Unlimited": true, "DelayFunction": "fibonacci", "MaxDelay": 99 * SECOND},
            {"Attempts": 2, "Unlimited": false, "Interval": 999 * SECOND},
        ]);
    }
    (some_of(choices), vec(valid_task(), 1..3), any::<bool>()).prop_map(
        |(mut group, mut tasks, leader)| {
            (tasks[0]["Lifecycle"], tasks[0]["Leader"]) = (Value::Null, leader.into());
            if group["Volumes"].is_object() {
                tasks[0]["VolumeMounts"] = json!([
                    {"Volume": "h", "Destination": "/h", "PropagationMode": "host-to-task"},
                    {"Volume": "Config", "Destination": "${NOMAD_TASK_DIR}/c", "ReadOnly": true},
                ]);
            }
            let is_plain = group["Networks"].is_null();
            if let Some(last) = tasks.last_mut().filter(|it| is_plain && it["Driver"] == "docker") {
                last["Resources"] = json!({"Networks": [{"DynamicPorts": [{"Label": "old"}]}]});
                last["Config"]["port_map"] = json!([{"old": 80}]);
            }
            group["Tasks"] = named(tasks);
            group
        },
    )
}

fn valid_task() -> impl Strategy<Value = Value> {
    let task = some_of(json!({
        "User": ["nobody"], "Env": [{"A": "${B}"}], "Meta": [{"m": "n"}], "ShutdownDelay": [5],
        "KillSignal": ["term"], "KillTimeout": [0, i64::MAX], "RestartPolicy": [{"Delay": 0}],
        "CSIPluginConfig": [{"ID": "p", "Type": "node"}, {"ID": "q", "Type": "monolith", "MountDir": "/m"}],
        "LogConfig": [{"Disabled": true}, {"MaxFiles": 2, "MaxFileSizeMB": 3}],
        "Resources": [{"Cores": 2, "MemoryMaxMB": -1}, {"CPU": 1, "MemoryMB": 10, "MemoryMaxMB": 10}],
        "Constraints": [[{"LTarget": "${attr.v}", "Operand": "version", "RTarget": "~> 1.2"}]],
        "Lifecycle": [{"Hook": "prestart"}, {"Hook": "poststart", "Sidecar": true}, {"Hook": "poststop"}],
    }));
    (task, prop_oneof![valid_program(), valid_container()]).prop_map(
        |(mut task, (driver, config))| {
            (task["Driver"], task["Config"]) = (driver.into(), config);
            task
        },
    )
}

fn valid_program() -> impl Strategy<Value = (&'static str, Value)> {
    let raw_exec = some_of(json!({
        "args": [[], ["", 1, true]], "work_dir": ["", "/w"], "oom_score_adj": [0, "7"],
        "denied_envvars": [["*_TOKEN"]], "pids_limit": [0, 64],
    }));
    let exec = some_of(json!({
        "args": [["a"]], "work_dir": ["/w"], "pid_mode": ["host", "private"], "pids_limit": [64],
        "ipc_mode": ["", "private"], "cap_add": [["CAP_KILL"]], "cap_drop": [["all"]],
    }));
    let either = prop_oneof![(Just("raw_exec"), raw_exec), (Just("exec"), exec)];
    (either, "[^\0]{1,8}").prop_map(|((driver, mut config), command)| {
        config["command"] = command.into();
        (driver, config)
    })
}

fn valid_container() -> impl Strategy<Value = (&'static str, Value)> {
    let process = some_of(json!({
        "load": ["a.tar"], "force_pull": [true, "false"], "image_pull_timeout": ["90m", "1.5s"],
        "auth": [{}, [{"username": "u", "password": "p"}], {"password": "q"}],
        "entrypoint": [[], [""], "/e"], "command": ["", "c"], "args": [[1]], "working_dir": ["/w"],
        "env": [{"A": ""}], "labels": [[{}], {"": "a"}], "group_add": [[5]], "init": [true],
        "interactive": [true], "runtime": ["crun"], "cap_add": [["kill"]], "privileged": ["true"],
        "ulimit": [{"core": -1}], "pids_limit": [0, 1], "oom_score_adj": [0, 1000],
    }));
    let surroundings = some_of(json!({
        "network_mode": ["host", "none", "default"], "hostname": ["h"], "dns_servers": [["::1"]],
        "extra_hosts": [["a:host-gateway"]], "volumes": [["a:/a:ro"]], "volume_driver": ["local"],
        "mount": [[{"target": "/m"}], {"type": "bind", "source": ".", "target": "/m", "bind_options": {"propagation": "shared"}}],
        "mounts": [[{"source": "n", "target": "/n", "volume_options": {"driver_config": {"name": "p"}}}]],
        "tmpfs": [["/t", "/u:ro,size=1g,mode=700"]], "devices": [["/a:r"], [{"host_path": "/a:b"}]],
        "shm_size": [0, "1m"], "readonly_rootfs": [true], "security_opt": [["label=disable"]],
        "pid_mode": ["host"], "ipc_mode": ["shareable"], "sysctl": [{"kernel.shmmax": 1}],
    }));
    let images = select(&["i", "docker://r.test:1/a/b:c", "${meta.image}"][..]);
    (select(&["docker", "podman"][..]), images, process, surroundings).prop_map(
        |(driver, image, mut config, mut more)| {
            config["image"] = image.into();
            config.as_object_mut().unwrap().append(more.as_object_mut().unwrap());
            (driver, config)
        },
    )
}

/// An object in which each key has one of its listed values, or is null.
fn some_of(choices: Value) -> impl Strategy<Value = Value> {
    let entry = |(key, values): (&String, &Value)| {
        let values = [&values.as_array().unwrap()[..], &[Value::Null]].concat();
        (Just(key.clone()), select(values))
    };
    choices.as_object().unwrap().iter().map(entry).collect::<Vec<_>>().prop_map(Value::from_iter)
}

fn named(mut blocks: Vec<Value>) -> Value {
    for (number, block) in blocks.iter_mut().enumerate() {
        block["Name"] = format!("n{number}").into();
    }
    blocks.into()
}
