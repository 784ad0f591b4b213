//! Kubernetes' hostpath driver, a CSI plugin that knows nothing of Tentpeg. It answers no probe
//! unless it is built with a version: `go build -ldflags "-X main.version=1"`.

use model::PluginRole;
use testkit::{isolated, scratch};

use super::cast::*;

#[test]
#[ignore = "needs the Kubernetes hostpath driver's binary in TENTPEG_TEST_HOSTPATH"]
fn the_hostpath_driver_works_as_a_raw_exec_job() {
    isolated(|| {
        let Some(driver) = testkit::program("hostpath") else { return };
        let mut agent = Agent::both().start();
        let state = format!("--statedir={}", scratch().join("hostpath").display());
        let flags = [
            "--endpoint=${CSI_ENDPOINT}",
            "--nodeid=n1",
            &state,
            "--enable-attach",
            "--check-volume-lifecycle",
            "--capacity=fast=4Gi",
        ];
        let task = Task::command(driver.to_str().unwrap(), &flags);
        agent.submit(&Job::service("plugin", task.serving("hostpath", PluginRole::Monolith)));
        let sized = |id: &str, size: &str| {
            Volume::of_plugin("hostpath", id)
                .with(&format!("capacity_min = {size:?}"))
                .with(r#"parameters { kind = "fast" }"#)
        };
        let db = agent.launch(&Job::writer("db", &agent.made(sized("data", "32MiB"))));

        agent.kill_and_wipe();
        agent.restart();
        agent.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();

        let snapshot = agent.snapshot("data");
        let copy = agent.made(sized("copy", "32MiB").with(&format!("snapshot_id = {snapshot:?}")));
        assert_eq!(rows_of(&agent.launch(&Job::writer("heir", &copy)).alloc), "db\nheir\n");
        agent.create_volume(&sized("data", "64MiB"));
        assert_eq!(agent.get("volume/csi/data")["Capacity"], 64 << 20);

        agent.cli(&["volume", "snapshot", "delete", "hostpath", &snapshot]).succeeds();
        for (job, id) in [("db", "data"), ("heir", "copy")] {
            agent.stop_job(job);
            agent.wait_for_claims(id, 0);
            agent.cli(&["volume", "delete", id]).succeeds();
        }
        volume::wait_until_all_are_released();
        let left = scratch().join("hostpath").read_dir().unwrap().map(|it| it.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["state.json"]);
    });
}
