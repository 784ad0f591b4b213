//! A volume outlives its profile.

use testkit::isolated;
use testplugin::{Fault, Method};

use super::site::*;

#[test]
fn failure_4_space_freed_under_a_dead_profile_returns_only_under_the_new_one() {
    isolated(|| {
        let Some(site) = Site::strict("old") else { return };
        site.run(&pool_job("db", "old", 192), "db0\n");
        site.stop("db");
        site.apply(&[profile("new", "strict", "")]);
        site.wait_for_pools(&[("new", 64)]);
        // Each of these takes the freed space at once, if it is ever offered under its profile.
        site.server.submit(&pool_job("stale", "old", 16));
        site.server.submit(&pool_job("heir", "new", 128));
        site.wait_for_job_status("stale", &["does not exist"]);
        site.wait_for_job_status("heir", &["is needed"]);

        let plugin = site.plugin();
        let destroy = plugin.inject(Fault::hang_before(Method::Delete));
        let mut command = site.start_deleting(&volume_of("db", 0));
        destroy.wait_until_hit();
        let round = [Method::Capacity, Method::ListVolumes].map(Fault::hang_after);
        let round = round.map(|fault| plugin.inject(fault));
        destroy.release();
        command.wait().succeeds();
        assert_eq!(site.pools(), pools(&[("new", 64)]), "only a round may offer the freed space");

        // The round's answers are already fixed, so a create that ran now would not be in them.
        round.iter().for_each(|call| call.wait_until_hit());
        site.server.submit(&pool_job("racer", "new", 32));
        wait_for_equal("the dropped creates", || site.operations("create", "dropped").len(), 1);
        let [dropped] = &site.operations("create", "dropped")[..] else { unreachable!() };
        assert_eq!(dropped["VolumeID"], volume_of("racer", 0));
        let racer = site.server.wait_for_alloc("racer", "pending");
        site.server.wait_for_why(&racer, &["being measured"]);
        assert!(site.backend().is_empty());

        round.iter().for_each(|call| call.release());
        assert_eq!(site.server.wait_for_alloc("racer", "running"), racer);
        site.server.wait_for_alloc("heir", "running");
        site.wait_for_rest(&["new"]);
        site.wait_for_pools(&[("new", 96)]);
        assert_eq!(site.volume_ids(), [volume_of("heir", 0), volume_of("racer", 0)]);
        assert!(site.list("job/stale/allocations").is_empty());
        assert!(site.operations("create", "failed").is_empty());
    });
}

#[test]
fn a_profile_appears_disappears_and_returns_and_its_volume_works_throughout() {
    isolated(|| {
        let Some(site) = Site::local("") else { return };
        site.server.submit(&pool_job("db", "fast", 64));
        site.wait_for_job_status("db", &["does not exist"]);
        site.apply(&[on_disk("fast", "default")]);
        wait_for_rows(&site.server.wait_for_alloc("db", "running"), "db0\n");
        site.wait_for_pools(&[("fast", 192)]);

        site.apply(&[]);
        assert_eq!(site.pools(), pools(&[]));
        site.stop("db");
        site.run(&pool_job("db", "fast", 64), "db0\ndb0\n");
        site.stop("db");

        site.apply(&[on_disk("other", "default")]);
        site.wait_for_pools(&[("other", 192)]);
        site.delete(&volume_of("db", 0));
        site.wait_for_pools(&[("other", CAPACITY)]);
        site.apply(&[on_disk("fast", "default"), on_disk("other", "default")]);
        site.wait_for_rest(&["fast", "other"]);
    });
}

#[test]
fn a_create_that_has_begun_outlives_its_profile_and_is_counted_under_the_next() {
    isolated(|| {
        let Some(site) = Site::local("") else { return };
        let held = HeldCreates::new();
        site.server.submit(&pool_job("db", "default", 64));
        held.wait_for_one();
        site.apply(&[on_disk("next", "default")]);
        assert_eq!(site.pools(), pools(&[]));
        drop(held);
        wait_for_rows(&site.server.wait_for_alloc("db", "running"), "db0\n");
        site.wait_for_pools(&[("next", 192)]);
        site.wait_for_rest(&["next"]);
    });
}

#[test]
fn a_changed_meaning_is_refused_even_after_a_removal_and_a_restart() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let refuses_a_change = |site: &Site| {
            let file = profiles_file(&[on_disk("extra", "default"), on_disk("fast", "other")]);
            let refusal = site.server.cli(&["storage", "profile", "apply", &file]).exits_with(1);
            assert!(refusal.stderr.contains(r#""fast""#), "{}", refusal.stderr);
            assert!(site.server.get("storage/profiles")["profile_matrix"]["extra"].is_null());
        };
        site.apply(&[on_disk("fast", "default")]);
        refuses_a_change(&site);
        site.wait_for_pools(&[("fast", CAPACITY)]);
        site.apply(&[]);
        site.restart_server();
        refuses_a_change(&site);
    });
}
