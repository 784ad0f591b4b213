//! Volumes that a plugin has, and Tentpeg has no record of.

use std::fs;

use serde_json::{Value, json};
use testkit::{isolated, wait_for_ok};

use super::site::*;

/// Leaves a volume with one row, and nothing in the node's `data_dir`. Returns its external id.
fn write_and_wipe_the_node(site: &mut Site) -> String {
    site.run(&pool_job("db", "default", 32), "db0\n");
    site.stop("db");
    site.node.terminate();
    site.node.clean_up().succeeds();
    fs::remove_dir_all(&site.node.data_dir).unwrap();
    text(&site.volume(&volume_of("db", 0))["ExternalID"])
}

#[track_caller]
fn wait_until_listed(site: &Site, external_id: &str) -> Value {
    let node = site.node.node_id();
    wait_for_ok("the volume is pre-existing", || {
        match &site.list(&format!("storage/pools/volumes?node_id={node}"))[..] {
            [only] if only["ExternalID"] == external_id => Ok(only.clone()),
            others => Err(format!("{others:#?}")),
        }
    })
}

#[test]
fn what_a_lost_server_made_can_be_used_let_go_imported_and_only_then_destroyed() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let external_id = write_and_wipe_the_node(&mut site);
        site.server.kill();
        fs::remove_dir_all(&site.server.data_dir).unwrap();
        site.server.restart();
        site.node.restart();
        let listed = wait_until_listed(&site, &external_id);
        assert_eq!(listed["CapacityBytes"], 32 << 20);
        site.wait_for_pools(&[("default", 224)]);

        let import = |more: &[&str]| {
            let args = [&["storage", "pool", "import"], more, &[external_id.as_str(), "found"]];
            site.server.cli(&args.concat())
        };
        let use_it = |job: &str, rows: &str| {
            let request = json!({
                "Name": "data", "Type": "csi", "Source": "found",
                "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
            });
            site.run(&job_with(job, request), rows);
            site.server.stop_job(job);
            site.wait_until_released("found");
        };
        import(&[]).succeeds();
        site.wait_for_rest(&["default"]);
        use_it("guest", "db0\nguest0\n");
        site.delete("found");
        assert_eq!(wait_until_listed(&site, &external_id), listed);

        let xfs = profile("xfs", "local", r#"mount_options { fs_type = "xfs" }"#);
        site.apply(&[on_disk("plain", "default"), xfs]);
        let _unsuited = import(&["-profile=xfs"]).exits_with(1);
        assert_eq!(wait_until_listed(&site, &external_id), listed);
        import(&["-profile=plain"]).succeeds();
        use_it("owner", "db0\nguest0\nowner0\n");
        site.delete("found");
        site.wait_for_rest(&["plain", "xfs"]);
        assert!(site.backend().is_empty());
    });
}

#[test]
fn an_instance_gets_its_volume_back_from_a_node_that_has_a_new_id() {
    isolated(|| {
        let Some(mut site) = Site::local(FREQUENT_ROUNDS) else { return };
        let (old_id, id) = (site.node.node_id(), volume_of("db", 0));
        let external_id = write_and_wipe_the_node(&mut site);
        fs::remove_file(disk_path(5646, "default").join("node-id")).unwrap();
        site.node.restart();
        assert_ne!(site.node.node_id(), old_id);

        site.server.cli(&["volume", "deregister", &id]).succeeds();
        wait_until_listed(&site, &external_id);
        let node = format!("-node={}", site.node.node_id());
        let import = ["storage", "pool", "import", &node, "-profile=default", &external_id, &id];
        site.server.cli(&import).succeeds();
        site.run(&pool_job("db", "default", 32), "db0\ndb0\n");
        assert_eq!(site.volume(&id)["Owner"]["JobID"], "db");
        assert_eq!(site.backend().len(), 1);
    });
}
