//! What rounds find on a node's disks.

use std::fs;

use testkit::{isolated, scratch, wait_for_ok};

use super::site::*;

#[test]
fn a_disk_that_is_full_tiny_or_missing_holds_no_volume_and_hinders_no_other() {
    isolated(|| {
        let path = disk_path(5646, "tiny");
        let tiny = format!("disk \"tiny\" {{\n path = {path:?}\n capacity = \"512KiB\"\n}}");
        let disks = disk(5646, "default", 32) + &disk(5646, "roomy", CAPACITY) + &tiny;
        let Some(site) = Site::with("", &disks) else { return };
        site.run(&pool_job("filler", "default", 32), "filler0\n");
        site.wait_for_pools(&[]);

        let names = ["missing", "roomy", "tiny"];
        let mut set = Vec::from(names.map(|name| on_disk(name, name)));
        set.push(on_disk("full", "default"));
        set.push(profile("broken", "local", r#"parameters { colour = "red" }"#));
        site.apply(&set);
        let wanted = vec![("roomy".to_owned(), CAPACITY << 20), ("tiny".to_owned(), 512 << 10)];
        wait_for_equal("the pools", || site.pools(), wanted);
        for (name, cause) in [
            ("missing", "missing (0 B free)"),
            ("full", "full (0 B free)"),
            ("tiny", "is needed"),
            ("broken", "colour"),
        ] {
            site.server.submit(&pool_job(name, name, 16));
            site.wait_for_job_status(name, &[cause]);
        }
        site.run(&pool_job("roomy", "roomy", 16), "roomy0\n");
        assert_eq!(site.volume_ids(), [volume_of("filler", 0), volume_of("roomy", 0)]);
    });
}

#[test]
fn periodic_rounds_find_what_has_changed_behind_their_back() {
    isolated(|| {
        let Some(site) = Site::local(FREQUENT_ROUNDS) else { return };
        let found = || site.list("storage/pools/volumes").len();
        let version = || site.list("storage/providers")[0]["Version"].clone();
        site.server.create_volume(&Volume::local("stranger"));
        site.server.cli(&["volume", "deregister", "stranger"]).succeeds();
        site.wait_for_pools(&[("default", 224)]);
        wait_for_equal("the pre-existing volumes", found, 1);

        let before = version();
        let moves = volume_files().into_iter();
        let moves: Vec<_> = moves.map(|it| (scratch().join(it.file_name().unwrap()), it)).collect();
        moves.iter().for_each(|(away, home)| fs::rename(home, away).unwrap());
        site.wait_for_rest(&["default"]);
        assert_ne!(version(), before);

        moves.iter().for_each(|(away, home)| fs::rename(away, home).unwrap());
        site.wait_for_pools(&[("default", 224)]);
        wait_for_equal("the pre-existing volumes", found, 1);
    });
}

#[test]
fn a_preexisting_volume_shows_the_metadata_that_its_plugin_has_now() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        site.server.create_volume(&Volume::local("stranger"));
        let id = site.volume("stranger")["ExternalID"].take();
        site.server.cli(&["volume", "deregister", "stranger"]).succeeds();
        let is_on = |site: &Site, disk: &str| {
            wait_for_ok(&format!("the volume is listed on {disk}"), || {
                let found = site.list("storage/pools/volumes").into_iter();
                let found = found.map(|it| (it["ExternalID"].clone(), it["VolumeContext"].clone()));
                let found = found.map(|(id, context)| (id, text(&context["disk"])));
                equal(found.collect(), vec![(id.clone(), disk.to_owned())])
            });
        };
        is_on(&site, "default");

        site.node.terminate();
        let renamed = disk(5646, "default", CAPACITY).replace(r#""default""#, r#""renamed""#);
        site.node = start_node(&site.server, 5646, &renamed);
        is_on(&site, "renamed");
    });
}
