//! Reads that are narrowed to one node or job, and those that a token's rights narrow.

use serde_json::json;
use testkit::{isolated, wait_for_ok};

use super::acl::{ACLS, Bearer, QA_WRITER, ROOT, Site, job};
use crate::harness::*;

#[test]
fn a_read_keeps_to_the_node_the_job_and_the_rights_that_it_is_given() {
    isolated(|| {
        let site = Site::start(ACLS);
        let (root, node) = (site.root(), site.node_id.as_str());
        let mode = json!({ "AccessMode": "single-node-writer", "AttachmentMode": "file-system" });
        let volume = json!({
            "ID": "data", "Name": "data", "PluginID": "local", "RequestedCapacityMin": 16 << 20,
            "RequestedCapabilities": [mode],
        });
        wait_for_ok("the plugin makes the volume", || {
            let (status, text) =
                root.try_put("volume/csi/data/create", json!({ "Volumes": [volume] }));
            if status == 200 { Ok(()) } else { Err(text) }
        });
        let holder = job("we", "default").mounting(&Volume::local("data"), "data");
        let nowhere = job("lost", "default").with(json!({ "Datacenters": ["nowhere"] }));
        for job in [holder, nowhere] {
            root.put("jobs", json!({ "Job": job.0 }));
        }
        let cli = |secret: &str, line: &str| {
            let words = Vec::from_iter(line.split(' ').chain(["-token", secret]));
            site.server.cli(&words).succeeds()
        };
        wait_for_ok("three allocations run, and one job waits", || {
            let (nodes, attention) = (cli(ROOT, "node status -allocs"), root.get("attention"));
            let is_so = nodes.trim_end().ends_with(" 3") && attention["Items"][0]["ID"] == "lost";
            if is_so { Ok(()) } else { Err(format!("{nodes} {attention}")) }
        });

        // A whole id is served from an index, and a prefix by a walk.
        let tenant = site.token("tenant", QA_WRITER);
        let mut all = root.list("allocations?namespace=*", "JobID");
        for id in [node, &node[..5]] {
            let allocations = format!("allocations?namespace=*&node_id={id}");
            assert_eq!(root.list(&allocations, "JobID"), all);
            assert_eq!(Bearer(&site.server, &tenant).list(&allocations, "JobID"), ["test"]);
            let volumes = format!("volumes?type=csi&namespace=*&node_id={id}");
            assert_eq!(root.list(&volumes, "ID"), ["data"]);
            assert_eq!(Bearer(&site.server, &tenant).get(&volumes), json!([]));
        }
        // Jobs that waited for the node may be placed in either order.
        all.sort_by_key(|job| job.as_str().map(str::to_owned));
        assert_eq!(all, ["test", "we", "web"]);
        let elsewhere = "node_id=00000000-0000-4000-8000-000000000000";
        assert_eq!(root.get(&format!("allocations?{elsewhere}")), json!([]));
        assert_eq!(root.get(&format!("volumes?type=csi&{elsewhere}")), json!([]));
        assert_eq!(root.get("attention?job=lost")["Items"][0]["Cause"], "job-unplaced");
        for other in ["job=web".to_owned(), format!("node_id={node}")] {
            assert_eq!(root.get(&format!("attention?{other}"))["Items"], json!([]));
        }
        assert_eq!(cli(ROOT, "job inspect -t={{.ID}} we"), "we\n");
        assert_eq!(cli(ROOT, "job inspect -t={{.ID}} lo"), "lost\n");
        assert_eq!(cli(ROOT, "alloc status -t={{range.}}{{.JobID}},{{end}}"), "web,we,\n");

        let of_nodes = site.token("nodes", r#"node { policy = "read" }"#);
        assert!(cli(&of_nodes, &format!("node status {node}")).contains("Allocated Resources"));

        let rules = r#"namespace "default" { capabilities = ["csi-list-volume"] }"#;
        let lister = site.token("lister", rules);
        let by_holder = "volumes?type=csi&filter=Claims.0.JobID == we";
        assert_eq!(root.list(by_holder, "ID"), ["data"]);
        assert_eq!(Bearer(&site.server, &lister).get(by_holder), json!([]));
    });
}
