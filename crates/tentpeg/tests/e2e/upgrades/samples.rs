//! Opens the files that earlier releases wrote. Other samples are read by their own crates' tests.

use std::fs;
use std::path::Path;
use std::time::Duration;

use model::{AttemptId, Exit, Uptime};
use serde_json::Value;
use testkit::{Etcd, isolated, sample, wait_for_ok};

use crate::harness::*;

/// The `data_dir` of the agent that wrote them. What it left on its host is named after this path.
const DATA_DIR: &str = "/run/sample/one";
const RUN_DIR: &str = "/run/tentpeg/9a0184fff6ec5c12";
const NODE: &str = "5cc4b68b-6944-4467-a03f-3d29222505d9";

fn put(name: &str, path: impl AsRef<Path>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, sample(name)).unwrap();
}

#[track_caller]
fn assert_unseals(agent: &Agent) {
    assert_eq!(agent.get("var/sample")["Items"]["password"], "sealed at rest");
}

fn start_on_data_dir() -> Agent {
    Agent::both().config(&format!("data_dir = {DATA_DIR:?}")).start()
}

#[test]
fn an_agent_starts_on_the_data_dir_of_an_earlier_release() {
    isolated(|| {
        for (name, place) in [
            ("key-v1.txt", "server/key"),
            ("state-v4.db", "server/state.db"),
            ("state-v4.db-commits", "server/state.db-commits"),
            ("identity-v1.json", "client/identity"),
            ("ledger-v4.db", "client/ledger.db"),
        ] {
            put(name, Path::new(DATA_DIR).join(place));
        }
        for note in ["owner-v1.json", "providers-v1.json", "descriptions-v1.json"] {
            put(note, Path::new(RUN_DIR).join(note));
        }
        let agent = start_on_data_dir();
        assert_unseals(&agent);
        agent.wait_for_alloc("once", "complete");
        // The server has let it in by its secret, and it would tell of a ledger or a note that it dropped.
        assert_eq!(agent.node_id(), NODE);
        assert!(!agent.process.output().contains("damaged"));
    });
}

#[test]
fn a_wiped_node_finds_its_id_and_its_disk_as_an_earlier_release_left_them() {
    isolated(|| {
        if testkit::program("mkfs.ext4").is_none() {
            return;
        }
        put("identity-on-disk-v1.json", format!("{DATA_DIR}-volumes/node-id"));
        put("disk-v1.json", format!("{DATA_DIR}-volumes/disk.json"));
        fs::create_dir(format!("{DATA_DIR}-volumes/volumes")).unwrap();
        let agent = start_on_data_dir();
        assert_eq!(agent.node_id(), NODE);
        agent.create_volume(&Volume::local("data"));
        let id = agent.get("volume/csi/data")["ExternalID"].to_string();
        assert!(id.contains("bfa08fb1"), "{id} does not name the disk");
    });
}

#[test]
fn a_server_takes_over_the_etcd_of_an_earlier_release() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let endpoints = etcd.endpoints();
        for pair in String::from_utf8(sample("etcd-v1.txt")).unwrap().lines() {
            let request = HTTP.post(format!("{}/v3/kv/put", endpoints[0])).body(pair.to_owned());
            request.send().unwrap().error_for_status().unwrap();
        }
        let key = testkit::scratch().join("key");
        put("key-v1.txt", &key);
        let store = format!(r#"store "etcd" {{ endpoints = {endpoints:?} }}"#);
        let config = format!("server {{ key_file = {key:?}, {store} }}");
        let server = Agent::server().port(4656).config(&config).start();
        assert_unseals(&server);

        let seat = String::from_utf8(sample("seat-v1.json")).unwrap();
        etcd.ctl(&["put", "tentpeg/seats/0000000000000001", &seat]);
        wait_for_ok("the older server is a member", || {
            let members = server.try_get("agent/members")?.to_string();
            if members.contains("first.global") { Ok(()) } else { Err(members) }
        });
    });
}

#[test]
fn an_exit_record_is_read() {
    let directory = tempfile::tempdir().unwrap();
    let name = "9abe46c4-5edd-b0d6-31fd-90e428027bca.t.1";
    put("exit-v1.txt", directory.path().join(name));
    let attempt: AttemptId = name.parse().unwrap();
    let outcome = keeper::ExitsDir::new(directory.path()).read(&attempt).unwrap().unwrap().unwrap();
    let exit = Exit { code: 7, signal: None, oom_killed: false };
    assert_eq!(outcome.ending, keeper::Ending::Exited(exit));
}

#[test]
fn a_leases_page_is_read_in_its_own_boot_alone() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let mut bytes = sample("lease-v1.bin");
    let boot = linux::boot_id().unwrap().to_string();
    let mut open_in = |boot: &str| {
        bytes.splice(bytes.len() - boot.len().., boot.bytes());
        fs::write(&page, &bytes).unwrap();
        linux::Lease::open(page.path()).unwrap()
    };
    assert!(open_in(NODE).is_none());
    let term = open_in(&boot).unwrap().check();
    assert_eq!((term.expires_at, term.grace), (Uptime(25_699_210_894_429), Duration::from_secs(5)));
}

#[test]
fn a_pinned_image_is_found() {
    let directory = tempfile::tempdir().unwrap();
    put("pin-v1.json", directory.path().join("v1/pins/task"));
    let pin: Value = serde_json::from_slice(&sample("pin-v1.json")).unwrap();
    let digest = pin["layers"][0].as_str().unwrap().strip_prefix("sha256:").unwrap();
    let layer = directory.path().join("v1/layers").join(digest);
    fs::create_dir_all(&layer).unwrap();
    let image = oci::Store::new(directory.path()).pinned("task").unwrap().unwrap();
    assert_eq!((image.layers, image.config.command), (vec![layer], vec!["/sh".to_owned()]));
}
