//! A plugin or a mount hangs, and only its own volumes wait.

use rustix::process::Signal;
use testkit::isolated;

use super::cast::*;

/// MESOS-5365.
#[test]
fn a_call_that_is_never_answered_is_named_and_retried_and_stalls_no_other_volume() {
    isolated(|| {
        let it = Cluster::with(Plugin::csi(STRICT), QUICK_CALLS);
        let silence = it.plugin.inject(Fault::hang_before(Method::Publish).on("stuck"));
        it.server.submit(&Job::writer("stuck", &it.create("stuck")).no_retries());
        it.server.wait_for_why("stuck", &["mounting it failed, and will be tried again"]);

        it.launch_writer("other");
        it.server.stop_job("other");
        it.wait_until_released("other");
        silence.release();
        it.server.wait_for_alloc("stuck", "running");
    });
}

#[test]
fn a_plugin_that_is_frozen_stalls_no_other_plugin_across_a_restart() {
    isolated(|| {
        let mut it = Cluster::start();
        it.launch_writer("stuck");
        host::signal(it.instance.pid(), Signal::STOP);
        it.server.stop_job("stuck");
        it.server.wait_for_alloc("stuck", "complete");
        it.node.kill();
        it.node.restart();

        it.server.launch(&Job::writer("other", &it.server.made(Volume::local("other"))));
        it.server.wait_for_claims("stuck", 1);
        host::signal(it.instance.pid(), Signal::CONT);
        it.wait_until_released("stuck");
    });
}

/// k8s #101622.
#[test]
fn with_a_volumes_mount_hung_the_agent_restarts_and_mounts_others() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.launch_writer("db");
        let Some(_hung) = host::HungMount::over(&volume::target_of(&db.alloc)) else { return };
        it.node.kill_and_wipe();
        it.node.restart();

        it.node.wait_until_adopted(&db.alloc);
        it.launch_writer("other");
        db.assert_undisturbed();
    });
}

/// k8s #74135.
#[test]
fn a_task_that_cannot_die_on_its_hung_volume_keeps_its_claim_and_its_node_stays_ready() {
    isolated(|| {
        let it = Cluster::with(Plugin::csi(STRICT), QUICK_HEARTBEATS);
        let data = it.create("data");
        let share = it.plugin.volume("data").directory.join("share");
        std::fs::create_dir(&share).unwrap();
        let task = Task::probe_that("db", "ls $OLDPWD/data/share", "").killed_by("SIGTERM", 1);
        let mut job = Job::service("db", task).mounting(&data, "data");
        job.task_mut()["VolumeMounts"][0]["PropagationMode"] = "host-to-task".into();
        let db = it.server.launch(&job);
        let share = volume::target_of(&db.alloc).join("share");
        let Some(mut hung) = host::HungMount::over(&share) else { return };
        host::signal(db.pid, Signal::USR1);
        hung.swallow_request();
        it.server.stop_job("db");

        host::wait_until_dead(db.pid);
        it.server.assert_heartbeats_go_on(&it.node.node_id());
        it.launch_writer("other");
        it.server.wait_for_status("data", &[&db.alloc[..8], "waiting for its processes to end"]);
        assert_eq!(it.plugin.history("data"), MOUNTED);
        drop(hung);
        it.wait_until_released("data");
    });
}
