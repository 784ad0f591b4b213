//! Pools of Kubernetes' hostpath driver, a CSI plugin that knows nothing of Tentpeg.

use testkit::{isolated, scratch};

use super::site::*;

#[test]
#[ignore = "needs the Kubernetes hostpath driver's binary in TENTPEG_TEST_HOSTPATH"]
fn space_freed_under_a_vanished_profile_returns_under_the_new_one() {
    isolated(|| {
        let Some(driver) = testkit::program("hostpath") else { return };
        let (endpoint, state) = ("unix:///run/hostpath.sock", scratch().join("hostpath"));
        let _driver = Program::new(driver).start(&[
            &format!("--endpoint={endpoint}"),
            &format!("--statedir={}", state.display()),
            "--nodeid=n1",
            "--enable-attach",
            "--check-volume-lifecycle",
            "--capacity=fast=256Mi",
            "--capacity=slow=1Gi",
        ]);
        let client = format!(r#"csi_plugin "hostpath" {{ endpoint = {endpoint:?} }}"#);
        let Some(site) = Site::with("", &client) else { return };
        let of_kind =
            |name, kind| profile(name, "hostpath", &format!("parameters {{ kind = {kind:?} }}"));
        site.apply(&[of_kind("old", "fast"), of_kind("slow", "slow")]);
        site.wait_for_pools(&[("old", 256), ("slow", 1024)]);
        site.run(&pool_job("db", "old", 192), "db0\n");
        site.wait_for_pools(&[("old", 64), ("slow", 1024)]);

        site.apply(&[of_kind("new", "fast"), of_kind("slow", "slow")]);
        site.wait_for_pools(&[("new", 64), ("slow", 1024)]);
        site.stop("db");
        site.run(&pool_job("db", "old", 192), "db0\ndb0\n");
        site.stop("db");
        site.server.submit(&pool_job("stale", "old", 16));
        site.server.submit(&pool_job("heir", "new", 128));
        site.wait_for_job_status("heir", &["128 MiB is needed", "new (64 MiB free)"]);

        let mut destroy = site.start_deleting(&volume_of("db", 0));
        site.run(&pool_job("racer", "new", 32), "racer0\n");
        destroy.wait().succeeds();
        wait_for_rows(&site.server.wait_for_alloc("heir", "running"), "heir0\n");
        site.wait_for_pools(&[("new", 96), ("slow", 1024)]);
        assert!(site.list("job/stale/allocations").is_empty());

        for job in ["heir", "racer"] {
            site.stop(job);
            site.delete(&volume_of(job, 0));
        }
        site.wait_for_pools(&[("new", 256), ("slow", 1024)]);
        let left = state.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["state.json"]);
    });
}
