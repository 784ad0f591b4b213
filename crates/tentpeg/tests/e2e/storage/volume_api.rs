//! The routes of volumes and plugins on `local` and `mkdir`, by hand and through the real Nomad's
//! command line.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, marker, wait_for_ok};

use crate::harness::*;

const MIB: u64 = 1 << 20;
const SECRET: &str = "hunter2";

fn spec(id: &str) -> Value {
    json!({
        "ID": id, "Name": id, "PluginID": "local", "RequestedCapacityMin": 16 * MIB,
        "RequestedCapabilities": [{ "AccessMode": "single-node-writer", "AttachmentMode": "file-system" }],
    })
}

fn path(id: &str) -> String {
    let escaped: String = id.bytes().map(|byte| format!("%{byte:02X}")).collect();
    format!("volume/csi/{escaped}")
}

#[track_caller]
fn create(agent: &Agent, spec: &Value) -> Value {
    let path = path(spec["ID"].as_str().unwrap());
    agent.put(&format!("{path}/create"), &json!({ "Volumes": [spec] }))["Volumes"][0].take()
}

#[track_caller]
fn assert_refused(request: reqwest::blocking::RequestBuilder, status: u16, phrase: &str) {
    let body = crate::harness::assert_refused(request, status, phrase);
    assert!(!body.contains(SECRET), "{body}");
}

fn wait_for_local(agent: &Agent, nodes: u64) {
    wait_for_ok("local to be healthy", || {
        let plugin = agent.try_get("plugin/csi/local")?;
        let is_healthy = plugin["NodesHealthy"] == nodes && plugin["ControllersHealthy"] == nodes;
        is_healthy.then_some(()).ok_or(plugin.to_string())
    });
}

fn started() -> Agent {
    let agent = Agent::both().start();
    wait_for_local(&agent, 1);
    agent
}

/// Runs a job on a volume, and gives its allocation.
fn hold(agent: &Agent, job: &str, mut volume: Value) -> String {
    volume["AccessMode"] = "single-node-writer".into();
    volume["AttachmentMode"] = "file-system".into();
    let mount = json!({ "VolumeMounts": [{ "Volume": "data", "Destination": "/data" }] });
    let task = Task::sleeper(&marker()).with(mount);
    agent.submit(&Job::service(job, task).with_group(json!({ "Volumes": { "data": volume } })));
    agent.wait_for_alloc(job, "running")
}

fn release(agent: &Agent, job: &str, path: &str) {
    agent.stop_job(job);
    wait_for_ok("the volume to be let go", || {
        let volume = agent.get(path);
        let is_free = ["Claims", "Operations"].iter().all(|key| volume[key] == json!([]));
        is_free.then_some(()).ok_or(volume.to_string())
    });
}

#[test]
fn volumes_are_listed_filtered_paged_and_searched_whatever_their_ids() {
    isolated(|| {
        let agent = started();
        let ids = ["a b/create?é", "db[0]", "db[1]"];
        for id in ids {
            assert_eq!(create(&agent, &spec(id))["State"], "ready");
            assert_eq!(agent.get(&path(id))["ID"], id);
        }
        agent.put("namespace/prod", &json!({}));
        let mut other = spec("elsewhere");
        other["Namespace"] = "prod".into();
        create(&agent, &other);

        let listed = |query: &str| column(&agent.get(&format!("volumes?type=csi&{query}")), "ID");
        assert_eq!(listed("plugin_id=local"), ids);
        assert_eq!(listed("prefix=db%5B"), ids[1..]);
        assert_eq!(listed("namespace=*&filter=Namespace==prod"), ["elsewhere"]);
        assert!(listed("plugin_id=other").is_empty());
        assert_eq!(agent.get("volumes?type=host"), json!([]));
        let first = agent.request(Method::GET, "volumes?type=csi&per_page=1").send().unwrap();
        let token = first.headers()["x-nomad-nexttoken"].to_str().unwrap();
        assert_eq!(listed(&format!("next_token={token}")), ids[1..]);

        let search = |prefix| agent.put("search", &json!({ "Prefix": prefix, "Context": "all" }));
        assert_eq!(search("db")["Matches"]["volumes"], json!(ids[1..]));
        assert_eq!(search("")["Matches"]["plugins"], json!(["local"]));
        assert_refused(agent.request(Method::GET, "plugin/csi/mkdir"), 404, "plugin not found");
        assert_refused(agent.request(Method::GET, "volume/host/db%5B0%5D"), 404, "not found");
        let operations = agent.get("storage/operations?status=finished");
        assert_eq!(column(&operations, "VolumeID"), ids);

        let index = first.headers()["x-nomad-index"].to_str().unwrap();
        std::thread::scope(|scope| {
            let address = agent.request(Method::GET, &format!("volumes?type=csi&index={index}"));
            let blocked = scope.spawn(|| address.send().unwrap());
            agent.delete(&format!("{}/delete", path(ids[0])));
            assert_ne!(blocked.join().unwrap().headers()["x-nomad-index"], index);
        });
        assert_eq!(listed(""), ids[1..]);
    });
}

#[test]
fn secrets_and_mount_flags_are_in_no_answer_and_no_filter_finds_them() {
    isolated(|| {
        let agent = started();
        let mut volume = spec("db");
        volume["Secrets"] = json!({ "password": SECRET });
        volume["MountOptions"] = json!({ "MountFlags": [format!("x-password={SECRET}")] });
        let created = create(&agent, &volume);
        assert_eq!(created["MountOptions"]["MountFlags"], json!(["[REDACTED]"]));
        let snapshot = json!({ "SourceVolumeID": "db", "Secrets": { "password": SECRET } });
        let snapshot = agent.put("volumes/snapshot", &json!({ "Snapshots": [snapshot] }));

        let reads =
            ["volume/csi/db", "volume/csi/db/why", "volumes?type=csi", "storage/operations"];
        for answer in reads.map(|path| agent.get(path)).into_iter().chain([created, snapshot]) {
            assert!(!answer.to_string().contains(SECRET), "{answer}");
        }
        for filter in ["Secrets is not empty", "MountOptions.MountFlags.0 matches hunter"] {
            assert_eq!(agent.get(&format!("volumes?type=csi&filter={filter}")), json!([]));
        }
        let list = agent.request(Method::GET, "volumes/snapshot?plugin_id=local");
        assert_refused(list.header("X-Nomad-CSI-Secrets", SECRET), 400, "key=value");
        assert!(!agent.process.output().contains(SECRET));
    });
}

#[test]
fn a_write_is_answered_with_its_plugins_fault_or_with_what_holds_it_up() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        wait_for_local(&server, 1);
        let put = |query: &str, volume: &Value| {
            let path = format!("{}/create{query}", path(volume["ID"].as_str().unwrap()));
            server.request(Method::PUT, &path).json(&json!({ "Volumes": [volume] }))
        };
        let mut volume = spec("db");
        volume["MountOptions"] = json!({ "FSType": "nofs" });
        assert_refused(put("", &volume), 400, r#"create of volume "db" failed: plugin "local""#);
        volume["PluginID"] = "absent".into();
        assert_refused(put("", &volume), 400, r#"no node has plugin "absent""#);

        let fence = format!("node/{}/fence", node.node_id());
        assert_refused(server.request(Method::PUT, &fence), 409, "is not down");
        node.kill();
        assert_refused(put("?wait=10ms", &spec("late")), 504, "goes on as operation");
        assert_eq!(column(&server.get("storage/operations?status=pending"), "VolumeID"), ["late"]);
        node.restart();
        wait_for_ok("the create to go on", || {
            let volume = server.get("volume/csi/late");
            (volume["State"] == "ready").then_some(()).ok_or(volume.to_string())
        });
    });
}

#[test]
fn a_volume_in_use_names_its_holder_grows_and_cannot_be_deleted() {
    isolated(|| {
        let agent = started();
        let mut volume = spec("db");
        create(&agent, &volume);
        let alloc = hold(&agent, "web", json!({ "Type": "csi", "Source": "db" }));
        let held = wait_for_ok("the claim to be mounted", || {
            let held = agent.get("volume/csi/db");
            (held["Claims"][0]["Phase"] == "mounted").then(|| held.clone()).ok_or(held.to_string())
        });
        let claim = &held["Claims"][0];
        assert_eq!([&claim["AllocID"], &claim["JobID"], &claim["Mode"]], [&alloc, "web", "write"]);
        assert_eq!(held["WriteAllocs"], json!({ &alloc: null }));
        assert_eq!(column(&held["Allocations"], "ID"), [alloc.as_str()]);
        let on_node = agent.get(&format!("volumes?type=csi&node_id={}", agent.node_id()));
        assert_eq!(on_node[0]["CurrentWriters"], 1);
        assert!(agent.get("volume/csi/db/why")["Reasons"].to_string().contains(&alloc[..8]));
        for path in ["volume/csi/db/delete", "volume/csi/db?force=true"] {
            assert_refused(agent.request(Method::DELETE, path), 409, &alloc[..8]);
        }

        // Whether a mounted file system can grow depends on the kernel and its capabilities.
        volume["RequestedCapacityMin"] = (32 * MIB).into();
        let grown = agent.put("volume/csi/db/create", &json!({ "Volumes": [volume] }));
        assert_eq!(grown["Volumes"][0]["Capacity"], 32 * MIB);
        let has_trouble = grown["Volumes"][0]["Claims"][0]["WaitingFor"] != "";
        assert_eq!(grown["Warnings"] != "", has_trouble, "{grown}");

        release(&agent, "web", "volume/csi/db");
        agent.delete("volume/csi/db/delete");
        assert_eq!(agent.get("volumes/external?plugin_id=local")["Volumes"], json!([]));
    });
}

#[test]
fn external_volumes_of_every_node_are_merged_and_paged() {
    isolated(|| {
        let server = Agent::both().start();
        let node = Agent::client_of(&server).start();
        wait_for_local(&server, 2);
        let mut made = Vec::new();
        for (id, agent) in [("a", &server), ("b", &node), ("c", &node)] {
            let mut volume = spec(id);
            let place = json!({ "Segments": { "tentpeg/node": agent.node_id() } });
            volume["RequestedTopologies"] = json!({ "Required": [place] });
            made.push(create(&node, &volume)["ExternalID"].as_str().unwrap().to_owned());
        }
        made.sort();

        let page = |token: &str| {
            node.get(&format!("volumes/external?plugin_id=local&per_page=2&next_token={token}"))
        };
        let first = page("");
        let second = page(first["NextToken"].as_str().unwrap());
        assert_eq!(column(&first["Volumes"], "ExternalID"), made[..2]);
        assert_eq!(column(&second["Volumes"], "ExternalID"), made[2..]);
        assert_eq!(second["NextToken"], "");

        // The server sees the header, though another agent was asked.
        let list = node.request(Method::GET, "volumes/snapshot?plugin_id=local");
        assert_refused(list.header("X-Nomad-CSI-Secrets", SECRET), 400, "key=value");
    });
}

#[test]
fn a_read_of_a_node_wakes_when_its_host_volumes_change() {
    isolated(|| {
        let agent = started();
        let node = format!("node/{}", agent.node_id());
        let next = |change: &dyn Fn()| {
            let before = agent.request(Method::GET, &node).send().unwrap();
            let index = before.headers()["x-nomad-index"].to_str().unwrap();
            change();
            agent.get(&format!("{node}?index={index}"))["HostVolumes"]["made"].take()
        };
        let made = next(&|| agent.create_volume(&Volume::host("made")));
        let route = format!("volume/host/{}", made["ID"].as_str().unwrap());
        assert_eq!(next(&|| drop(agent.delete(&route))), Value::Null);
    });
}

const CSI_SPEC: &str = r#"
type      = "csi"
id        = "db[0]"
name      = "db"
plugin_id = "local"
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
mount_options {
  fs_type     = "ext4"
  mount_flags = ["noatime"]
}
secrets {
  password = "hunter2"
}
"#;

fn with_nomad(story: fn(&Agent, &CommandLine)) {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        let agent = started();
        story(&agent, &CommandLine(agent.client(&nomad)));
    });
}

#[test]
fn nomad_takes_a_csi_volume_through_its_life() {
    with_nomad(|agent, nomad| {
        nomad.says("plugin status", &["local"]);
        nomad.says("plugin status -verbose local", &["Nodes Healthy = 1", "CREATE_DELETE_VOLUME"]);
        write_file("create.hcl", &format!("{CSI_SPEC}capacity_min = \"16MiB\""));
        nomad.says("volume create create.hcl", &["Created external volume", "with ID db[0]"]);
        let external = agent.get(&path("db[0]"))["ExternalID"].as_str().unwrap().to_owned();
        nomad.says("volume status", &["db[0] db default local true"]);
        nomad.says("volume status -verbose", &[&external[..8]]);

        let alloc = hold(agent, "web", json!({ "Type": "csi", "Source": "db[0]" }));
        let (alloc, node) = (&alloc[..8], agent.node_id());
        nomad.says("volume status -verbose db[0]", &["Capacity = 16 MiB", "[REDACTED]", alloc]);
        nomad.says("status db[0]", &["Schedulable = true"]);
        nomad.says("node status -self -verbose", &["CSI Drivers = local", "CSI Volumes", "db[0]"]);
        nomad.says(&format!("alloc status -verbose {alloc}"), &["CSI Volumes", "db[0] local"]);
        for refused in ["delete db[0]", "deregister db[0]", &format!("detach db[0] {node}")] {
            nomad.exits_saying(1, &format!("volume {refused}"), &[alloc]);
        }

        nomad.says("volume snapshot create -secret a=b db[0] nightly", &["16 MiB", "true"]);
        let snapshots = || agent.get("volumes/snapshot?plugin_id=local")["Snapshots"].take();
        let snapshot = column(&snapshots(), "ID").remove(0);
        nomad.says("volume snapshot list -verbose -plugin local -secret a=b", &[&snapshot]);
        nomad.says(&format!("volume snapshot delete -secret a=b local {snapshot}"), &[]);
        assert_eq!(snapshots(), json!([]));

        release(agent, "web", &path("db[0]"));
        nomad.says(&format!("volume detach db[0] {node}"), &[]);
        nomad.says("volume deregister db[0]", &["Successfully deregistered"]);
        nomad.exits_saying(1, "volume status db[0]", &[]);
        write_file("register.hcl", &format!("{CSI_SPEC}external_id = {external:?}"));
        nomad.says("volume register register.hcl", &[]);
        nomad.says("volume status db[0]", &[&external, "Schedulable = true"]);
        nomad.says("volume delete -secret a=b db[0]", &["Successfully deleted"]);
        assert_eq!(agent.get("volumes/external?plugin_id=local")["Volumes"], json!([]));
    });
}

#[test]
fn nomad_creates_registers_and_deletes_host_volumes() {
    with_nomad(|agent, nomad| {
        let named = |name: &str| {
            let id = agent.get(&format!("volumes?type=host&filter=Name=={name}"))[0]["ID"].take();
            id.as_str().unwrap().to_owned()
        };
        let head = |name: &str| format!("type = \"host\"\nname = {name:?}\n");
        write_file("lvm.hcl", &(head("made") + r#"plugin_id = "lvm""#));
        nomad.exits_saying(1, "volume create lvm.hcl", &["mkdir"]);
        write_file("create.hcl", &(head("made") + r#"plugin_id = "mkdir""#));
        nomad.says("volume create create.hcl", &["Created host volume made"]);
        let (made, node) = (named("made"), agent.node_id());
        let route = format!("volume/host/{made}");
        let directory = agent.get(&route)["HostPath"].as_str().unwrap().to_owned();

        let alloc = hold(agent, "web", json!({ "Type": "host", "Source": "made" }));
        let alloc = &alloc[..8];
        nomad.says("volume status -type host", &["made default mkdir", "ready"]);
        nomad.says(&format!("volume status -type host {made}"), &[&directory, alloc]);
        nomad.says("node status -self -verbose", &["Host Volumes", &directory]);
        nomad.says(&format!("alloc status -verbose {alloc}"), &["Host Volumes", "data false"]);
        nomad.exits_saying(1, &format!("volume delete -type host {made}"), &[alloc]);
        release(agent, "web", &route);
        nomad.says(&format!("volume delete -type host {made}"), &["Successfully deleted"]);
        assert!(!std::fs::exists(directory).unwrap());

        let kept = write_file("own/kept", "");
        let place = format!("node_id = {node:?}\nhost_path = {:?}", kept.parent().unwrap());
        write_file("register.hcl", &(head("own") + &place));
        nomad.says("volume register register.hcl", &["Registered host volume own"]);
        nomad.says(&format!("volume delete -type host {}", named("own")), &["deleted"]);
        assert!(kept.exists());
        assert_eq!(agent.get("volumes?type=host"), json!([]));
    });
}
