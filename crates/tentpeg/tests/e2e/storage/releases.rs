//! Whatever may have been done to a volume is undone, in order, however long that takes.

use model::controller::Code;
use testkit::{isolated, wait_until};
use testplugin::Outcome;

use super::cast::*;

const SETUP: [(Method, Method); 3] = [
    (Method::Attach, Method::Detach),
    (Method::Stage, Method::Unstage),
    (Method::Publish, Method::Unpublish),
];

/// dvdi #93.
#[test]
fn a_mount_that_the_agent_died_before_recording_is_not_leaked() {
    isolated(|| {
        let mut it = Cluster::start();
        for (method, undo) in SETUP {
            let id = format!("{method:?}");
            let unanswered = it.plugin.inject(Fault::hang_after(method).on(&id));
            it.server.submit(&Job::writer(&id, &it.create(&id)));
            unanswered.wait_until_hit();
            it.node.kill_and_wipe();
            unanswered.release();
            it.server.stop_job(&id);
            it.node.restart();

            it.wait_until_released(&id);
            assert!(it.plugin.history(&id).contains(&undo));
            volume::wait_until_all_are_released();
        }
    });
}

/// k8s #82190.
#[test]
fn a_call_that_succeeds_after_its_deadline_is_undone() {
    isolated(|| {
        let it = Cluster::with(Plugin::csi(STRICT), QUICK_CALLS);
        for (method, undo) in SETUP {
            let id = format!("{method:?}");
            let late = it.plugin.inject(Fault::hang_before(method).on(&id));
            it.server.submit(&Job::writer(&id, &it.create(&id)));
            late.wait_until_hit();
            it.server.stop_job(&id);
            it.server.wait_for_alloc(&id, "complete");
            wait_until("the call has been given up, and another made", || {
                let mut calls = it.plugin.calls().into_iter().filter(|call| call.volume == id);
                calls.any(|call| call.outcome == Some(Outcome::Failed(Code::Aborted)))
            });

            late.release();
            it.plugin.wait_for(method, &id, 1);
            it.wait_until_released(&id);
            assert!(it.plugin.history(&id).contains(&undo));
            assert_eq!(rows(&it.plugin, &id), "");
        }
        volume::wait_until_all_are_released();
    });
}

/// k8s #121937.
#[test]
fn a_crash_between_unpublish_and_unstage_skips_no_unstage() {
    isolated(|| {
        let mut it = Cluster::start();
        it.launch_writer("db");
        let gap = it.plugin.inject(Fault::fail(Method::Unstage, Code::Unavailable));
        it.server.stop_job("db");
        gap.wait_until_hit();
        it.node.kill_and_wipe();
        gap.release();
        it.node.restart();

        it.wait_until_released("db");
        assert_eq!(steps(&it.plugin, "db")[4..], RELEASED);
    });
}

/// k8s #106710.
#[test]
fn nothing_is_detached_while_the_unmount_fails_and_status_says_why() {
    isolated(|| {
        let it = Cluster::start();
        let db = it.launch_writer("db");
        let failing = it.plugin.inject(Fault::fail(Method::Unpublish, Code::Internal));
        it.server.stop_job("db");
        it.server
            .wait_for_status("db", &[&db.alloc[..8], "unmounting it failed", "an injected fault"]);
        let _whatever_it_answers = it.server.cli(&["volume", "detach", "db", &it.node.node_id()]);
        let tries = failing.hits();
        wait_until("it is tried again", || failing.hits() > tries);
        assert!(it.plugin.calls().iter().all(|call| call.method != Method::Detach));

        failing.release();
        it.wait_until_released("db");
    });
}

/// nomad #10052.
#[test]
fn a_release_outlives_its_allocation_its_job_and_restarts_of_everything() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.launch_writer("db");
        let failing =
            RELEASED.map(|method| it.plugin.inject(Fault::fail(method, Code::Unavailable)));
        it.server.delete("job/db?purge=true");
        wait_until("the allocation is collected", || {
            it.server.collect_garbage();
            it.server.try_get(&format!("allocation/{}", db.alloc)).is_err()
        });

        for (step, listed) in failing.iter().zip(["unmounting it", "unstaging it", "detaching"]) {
            step.wait_until_hit();
            it.server.kill();
            it.node.kill();
            it.server.restart();
            it.node.restart();
            it.server.collect_garbage();
            it.server.wait_for_status("db", &[listed, "an injected fault"]);
            step.release();
        }
        it.wait_until_released("db");
        assert_eq!(steps(&it.plugin, "db")[4..], RELEASED);
        it.server.cli(&["volume", "delete", "db"]).succeeds();
        assert!(it.plugin.volume_names().is_empty());
    });
}

/// nomad #26831.
#[test]
fn a_task_that_is_slow_to_stop_makes_its_last_write_despite_collections() {
    isolated(|| {
        let it = Cluster::start();
        let db = it.server.launch(&Job::slow_to_stop("db", &it.create("data")));
        it.server.delete("job/db?purge=true");
        db.journal.wait_for_signal("TERM");
        it.server.collect_garbage();
        it.node.put("client/gc", &serde_json::json!({}));
        it.launch_writer("other");
        assert_eq!(it.plugin.history("data"), MOUNTED);

        script::open_gate("db");
        it.wait_until_released("data");
        assert_eq!(rows(&it.plugin, "data"), "db\nlast\n");
    });
}

/// MESOS-9281.
#[test]
fn a_volume_that_was_made_as_the_server_died_is_known_afterwards() {
    isolated(|| {
        let mut it = Cluster::start();
        let unanswered = it.plugin.inject(Fault::hang_after(Method::Create));
        let data = Volume::of_plugin(STRICT, "data");
        let _asking =
            it.server.client(&Program::tentpeg()).start(&["volume", "create", &data.file()]);
        unanswered.wait_until_hit();
        it.server.kill();
        it.node.kill();
        unanswered.release();
        it.server.restart();
        it.node.restart();

        it.server.launch(&Job::writer("db", &data));
        assert_eq!(it.plugin.volume_names(), ["data"]);
        it.plugin.assert_no_violations();
    });
}
