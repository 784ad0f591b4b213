//! The routes and commands of storage profiles and pools, on `local`.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, scratch, wait_for_ok};

use crate::harness::*;

const MIB: u64 = 1 << 20;

/// Mesos's document, with these profiles on the default disk.
pub fn document(names: &[&str]) -> Value {
    let profile = json!({
        "csi_plugin_type_selector": { "plugin_type": "local" },
        "volume_capabilities": { "mount": {}, "access_mode": { "mode": "SINGLE_NODE_WRITER" } },
    });
    json!({ "profile_matrix": Value::from_iter(names.iter().map(|name| (*name, profile.clone()))) })
}

pub fn profile_names(set: &Value) -> Vec<String> {
    set["profile_matrix"].as_object().unwrap().keys().cloned().collect()
}

/// An agent whose default disk has 256 MiB.
fn started() -> Agent {
    let path = scratch().join("disk");
    let disk = format!(r#"client {{ disk "default" {{ path = {path:?}, capacity = "256MiB" }} }}"#);
    let agent = Agent::both().config(&disk).start();
    wait_for_free(&agent, "default", 256);
    agent
}

#[track_caller]
fn wait_for_free(agent: &Agent, profile: &str, mebibytes: u64) -> Value {
    wait_for_ok(&format!("{profile} has {mebibytes} MiB free"), || {
        let pools = agent.get(&format!("storage/pools?profile={profile}"));
        (pools[0]["FreeBytes"] == mebibytes * MIB)
            .then(|| pools[0].clone())
            .ok_or(pools.to_string())
    })
}

/// Runs a command until it prints each phrase, whatever the spaces between their words.
#[track_caller]
fn says(agent: &Agent, code: i32, line: &str, phrases: &[&str]) {
    wait_for_ok(&format!("`{line}` says {phrases:?}"), || {
        let text = agent.type_in(line, code);
        let words = squeezed(&text);
        phrases.iter().all(|phrase| words.contains(phrase)).then_some(()).ok_or(text)
    });
}

fn on_pool(profile: &str, size_mb: u64) -> Job {
    let mount = json!({ "VolumeMounts": [{ "Volume": "data", "Destination": "data" }] });
    let volume = json!({ "Type": "pool", "Source": profile, "SizeMB": size_mb });
    Job::service("db", Task::shell("exec sleep 86400").with(mount))
        .with_group(json!({ "Volumes": { "data": volume } }))
}

#[test]
fn a_set_is_applied_in_either_form_and_what_is_read_can_be_put_back() {
    isolated(|| {
        let (_server, agent) = Agent::apart();
        let built_in = agent.get("storage/profiles");
        assert_eq!(built_in["tentpeg"]["source"], "built-in");
        agent.put("storage/profiles", &built_in);

        write_file("set.hcl", include_str!("../../../../../examples/profiles.hcl"));
        says(&agent, 0, "storage profile apply set.hcl", &["Applied 2 storage profiles"]);
        says(
            &agent,
            0,
            "storage profile list",
            &["fast local single-node-writer file-system fs_type: xfs flags: [REDACTED]"],
        );
        let set = agent.get("storage/profiles");
        assert!(set["tentpeg"]["source"] == "api" && !set.to_string().contains("noatime"));
        assert_eq!(agent.put("storage/profiles", &set)["Warnings"], "");
        says(&agent, 0, "storage profile apply set.hcl", &["Applied 2"]);

        write_file("other.json", &document(&["other"]).to_string().replacen('{', r#"{"x":1,"#, 1));
        says(
            &agent,
            0,
            "storage profile apply other.json",
            &["other.json:1:2: ignoring unknown field"],
        );
        says(&agent, 0, "storage profile status", &["Source = api", "Removed = default, fast"]);
        assert_refused(
            agent.request(Method::PUT, "storage/profiles").json(&document(&["fast"])),
            400,
            r#""fast""#,
        );
        assert_refused(
            agent.request(Method::PUT, "storage/profiles").json(&json!({ "profile_matrix": [] })),
            400,
            "body:1:",
        );
        write_file("bad.hcl", "profile \"a\" {\n  plugin = 1\n}");
        says(&agent, 1, "storage profile apply bad.hcl", &["bad.hcl:2:3: unknown key"]);
        agent.put("storage/profiles", &set);
        assert_eq!(agent.get("storage/profiles")["profile_matrix"], set["profile_matrix"]);
    });
}

#[test]
fn pools_are_listed_filtered_paged_and_waited_for_and_trouble_is_named() {
    isolated(|| {
        let agent = started();
        let pool = wait_for_free(&agent, "default", 256);
        assert_eq!([&pool["NodeID"], &pool["PluginID"]], [agent.node_id().as_str(), "local"]);
        let get = |query: &str| {
            agent.request(Method::GET, &format!("storage/pools?{query}")).send().unwrap()
        };
        let index = get("").headers()["x-nomad-index"].to_str().unwrap().to_owned();
        let mut set = document(&["a", "b", "broken"]);
        set["profile_matrix"]["broken"]["create_parameters"] = json!({ "no-such": "key" });
        std::thread::scope(|scope| {
            let address = agent.request(Method::GET, &format!("storage/pools?index={index}"));
            let blocked = scope.spawn(|| address.send().unwrap().text().unwrap());
            agent.put("storage/profiles", &set);
            assert!(!blocked.join().unwrap().contains(r#""default""#));
        });
        assert_ne!(wait_for_free(&agent, "b", 256)["Version"], pool["Version"]);
        wait_for_free(&agent, "a", 256);

        let listed = |query: &str| {
            let pools: Vec<Value> = get(query).json().unwrap();
            Vec::from_iter(pools.iter().map(|it| it["Profile"].as_str().unwrap().to_owned()))
        };
        assert_eq!(
            listed(&format!("plugin_id=local&node_id={}", &agent.node_id()[..3])),
            ["a", "b"]
        );
        assert_eq!(listed("filter=Profile!=a"), ["b"]);
        assert!(listed("plugin_id=other").is_empty());
        let token = get("per_page=1").headers()["x-nomad-nexttoken"].to_str().unwrap().to_owned();
        assert_eq!(listed(&format!("next_token={token}")), ["b"]);
        says(&agent, 0, "storage pool list", &["local a 256 MiB 0 B", "Trouble", "local broken"]);
        says(
            &agent,
            0,
            "storage profile status br",
            &["no-such = key", "No storage pool", "Trouble"],
        );
    });
}

#[test]
fn a_pool_volume_shows_its_profile_and_owner_and_a_waiting_job_says_why() {
    isolated(|| {
        let agent = started();
        agent.submit(&on_pool("fast", 32));
        says(&agent, 0, "why db", &["fast", "default"]);
        agent.submit(&on_pool("default", 1024));
        says(&agent, 0, "why db", &["1 GiB", "256 MiB"]);

        agent.submit(&on_pool("default", 32));
        let alloc = agent.wait_for_alloc("db", "running");
        wait_for_free(&agent, "default", 224);
        says(
            &agent,
            0,
            "volume status db.group.data.0",
            &["Profile = default", r#"Owner = db.group[0], as "data""#],
        );
        says(
            &agent,
            0,
            &format!("alloc status {alloc}"),
            &["CSI Volumes", "db.group.data.0 false"],
        );
        let create = agent.get("storage/operations?status=finished&filter=Kind==create")[0].take();
        assert_eq!([&create["Profile"], &create["Bytes"]], [&json!("default"), &json!(32 * MIB)]);

        write_file("grown.json", &on_pool("default", 64).0.to_string());
        says(&agent, 0, "job plan grown.json", &[r#"SizeMB: "32" => "64""#]);
        write_file("shrunk.json", &on_pool("default", 16).0.to_string());
        says(&agent, 1, "job run shrunk.json", &["32 MiB"]);
        let example = include_str!("../../../../../examples/counter.nomad.hcl");
        write_file("zero.hcl", &example.replace("64MiB", "0GiB"));
        says(&agent, 1, "job validate zero.hcl", &["zero.hcl:18:7:", "size must be above zero"]);
    });
}

#[test]
fn space_is_reserved_for_a_namespace_and_given_up() {
    isolated(|| {
        let agent = started();
        agent.put("namespace/prod", &json!({}));
        says(&agent, 0, "storage pool reserve -namespace prod default 96MiB", &["Reserved 96 MiB"]);
        says(
            &agent,
            0,
            "storage pool unreserve -namespace prod default 32MiB",
            &["Gave up 32 MiB"],
        );
        let pool = wait_for_free(&agent, "default", 256);
        assert_eq!([&pool["ReservedBytes"], &pool["Reservations"][0]["Bytes"]], [64 * MIB; 2]);
        let finished = |namespace| {
            agent.get(&format!("storage/operations?status=finished&namespace={namespace}"))
        };
        assert_eq!(
            [&finished("prod")[0]["Kind"], &finished("prod")[1]["Kind"]],
            ["reserve", "unreserve"]
        );
        assert_eq!(finished("default"), json!([]));

        for (key, value, status, phrase) in [
            ("Bytes", Value::Null, 400, "Bytes is missing"),
            ("Bytes", json!(0), 400, "above zero"),
            ("Bytes", json!(200 * MIB), 409, "192 MiB"),
            ("NodeID", json!("abc"), 400, "NodeID"),
            ("Profile", json!("fast"), 404, "fast"),
        ] {
            let mut body = json!({ "NodeID": pool["NodeID"], "PluginID": "local", "Profile": "default", "Bytes": 1 });
            body[key] = value;
            assert_refused(
                agent.request(Method::PUT, "storage/pools/reserve").json(&body),
                status,
                phrase,
            );
        }
        says(&agent, 1, "storage pool unreserve default", &["No matching node"]);

        agent.put("storage/profiles", &document(&[]));
        says(
            &agent,
            0,
            "storage pool list",
            &["No storage pool", "default prod 64 MiB 0 B dormant"],
        );
        says(&agent, 0, "storage pool unreserve -namespace prod default", &["Gave up all"]);
        assert_eq!(agent.get("storage/providers")[0]["Reservations"], json!([]));
    });
}

#[test]
fn a_preexisting_volume_is_imported_let_go_and_under_a_profile_destroyed() {
    isolated(|| {
        let agent = started();
        agent.create_volume(&Volume::local("old"));
        let external = agent.get("volume/csi/old")["ExternalID"].as_str().unwrap().to_owned();
        agent.delete("volume/csi/old");
        // A change of profiles starts a round.
        agent.put("storage/profiles", &document(&["a"]));
        says(&agent, 0, "storage pool volumes", &[&external, "local 32 MiB"]);
        says(&agent, 1, &format!("storage pool import {} kept", &external[..8]), &["No matching"]);

        says(&agent, 0, &format!("storage pool import {external} kept"), &["Imported"]);
        assert_eq!(agent.get("storage/pools/volumes"), json!([]));
        says(&agent, 0, "volume delete kept", &[]);
        says(&agent, 0, "storage pool volumes", &[&external]);

        says(&agent, 0, &format!("storage pool import -profile a {external} kept"), &["Imported"]);
        assert_eq!(agent.get("volumes?type=csi")[0]["Profile"], "a");
        says(&agent, 0, "volume delete kept", &[]);
        wait_for_free(&agent, "a", 256);
        assert_eq!(agent.get("volumes/external?plugin_id=local")["Volumes"], json!([]));
    });
}
