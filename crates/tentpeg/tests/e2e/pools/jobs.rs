//! Jobs that ask for `type = "pool"`.

use std::fs;

use reqwest::Method;
use serde_json::json;
use testkit::{isolated, wait_until};

use super::site::*;

#[test]
fn each_instance_keeps_its_own_volume_through_a_scale_down_a_stop_and_a_purge() {
    isolated(|| {
        let Some(site) = Site::local("") else { return };
        let ids = [0, 1].map(|index| volume_of("db", index));
        let runs = |starts: &[usize]| {
            site.server.submit(&pool_job("db", "default", 32).count(starts.len() as u32));
            let allocs = site.server.wait_for_allocs("db", "running", starts.len());
            for (index, alloc) in allocs.iter().enumerate() {
                wait_for_rows(alloc, &format!("db{index}\n").repeat(starts[index]));
            }
        };
        runs(&[1, 1]);
        let made = site.backend();
        let status = site.server.cli(&["volume", "status"]).succeeds();
        assert!(ids.iter().all(|id| status.contains(id)), "{status}");
        runs(&[1]);
        site.wait_until_released(&ids[1]);
        runs(&[1, 2]);
        for (path, starts) in [("job/db", [2, 3]), ("job/db?purge=true", [3, 4])] {
            site.server.delete(path);
            ids.iter().for_each(|id| site.wait_until_released(id));
            site.server.cli(&["system", "gc"]).succeeds();
            runs(&starts);
        }
        assert_eq!((site.backend(), site.volume_ids()), (made, ids.to_vec()));
        site.wait_for_rest(&["default"]);
    });
}

#[test]
fn an_instance_waits_for_the_node_that_has_its_volume() {
    isolated(|| {
        let Some(mut site) = Site::local(QUICK_HEARTBEATS) else { return };
        let (home, id) = (site.node.node_id(), volume_of("db", 0));
        let first = site.run(&pool_job("db", "default", 32), "db0\n");
        let _roomy = site.add_node();
        site.wait_for_pools(&[("default", 224), ("default", CAPACITY)]);

        host::reboot(&mut site.node, &[&first]);
        site.server.wait_for_node(&home, "down");
        site.wait_for_job_status("db", &["Placement Failure", &id]);
        site.node.restart();
        let second = site.server.wait_for_alloc("db", "running");
        assert_eq!(site.server.get(&format!("allocation/{second}"))["NodeID"], home);
        wait_for_rows(&second, "db0\ndb0\n");
        assert_eq!(site.operations("create", "finished").len(), 1);
    });
}

#[test]
fn raising_the_size_grows_a_mounted_volume_and_lowering_it_is_refused() {
    isolated(|| {
        let Some(_) = testkit::program("mkfs.xfs") else { return };
        let Some(site) = Site::with("", &disk(5646, "default", 512)) else { return };
        site.apply(&[profile("xfs", "local", r#"mount_options { fs_type = "xfs" }"#)]);
        let alloc = site.run(&pool_job("db", "xfs", 300), "db0\n");
        assert_eq!(site.run(&pool_job("db", "xfs", 400), "db0\n"), alloc);
        wait_until("the file system has grown", || {
            let size = rustix::fs::statvfs(volume::target_of(&alloc)).unwrap();
            size.f_blocks * size.f_frsize > 300 << 20
        });
        site.wait_for_pools(&[("xfs", 112)]);

        let lower = json!({ "Job": pool_job("db", "xfs", 350).0 });
        let answer = site.server.request(Method::PUT, "jobs").json(&lower).send().unwrap();
        assert_eq!(answer.status(), 400);
        let refusal = answer.text().unwrap();
        assert!(refusal.contains(r#"volume "data""#) && refusal.contains("400 MiB"), "{refusal}");
        assert_eq!(site.volume(&volume_of("db", 0))["Capacity"], 400 << 20);
        wait_for_rows(&alloc, "db0\n");
    });
}

#[test]
fn a_job_that_waits_names_the_profiles_and_the_space_that_there_are() {
    isolated(|| {
        let Some(site) = Site::local("") else { return };
        let offers = "profiles: default (256 MiB free)";
        site.server.submit(&pool_job("typo", "defualt", 32));
        site.wait_for_job_status("typo", &[r#"storage profile "defualt" does not exist"#, offers]);
        site.server.submit(&pool_job("huge", "default", 300));
        site.wait_for_job_status("huge", &["300 MiB is needed", offers]);
        site.server.wait_for_why("huge", &["300 MiB is needed", offers]);
        assert!(site.volume_ids().is_empty());

        let _roomy = start_node(&site.server, 6646, &disk(6646, "default", 300));
        site.server.wait_for_alloc("huge", "running");
    });
}

#[test]
fn profiles_that_share_a_disk_do_not_over_commit_it() {
    isolated(|| {
        let Some(site) = Site::local("") else { return };
        site.apply(&[profile("one", "local", ""), on_disk("two", "default")]);
        site.wait_for_pools(&[("one", CAPACITY), ("two", CAPACITY)]);
        let held = HeldCreates::new();
        site.server.submit(&pool_job("first", "one", 160));
        held.wait_for_one();
        site.server.submit(&pool_job("second", "two", 160));
        site.wait_for_job_status("second", &["160 MiB is needed", "two (96 MiB free)"]);
        drop(held);
        site.server.wait_for_alloc("first", "running");
        site.wait_for_rest(&["one", "two"]);
        assert_eq!(site.volume_ids(), [volume_of("first", 0)]);
        assert!(site.operations("create", "failed").is_empty());
    });
}

#[test]
fn a_create_that_runs_out_of_room_is_placed_elsewhere_with_no_failure() {
    isolated(|| {
        let cramped = disk_path(5646, "default");
        let _mount = host::Mounted::new("tmpfs", &cramped, "size=48m");
        let Some(site) = Site::with("", &disk(5646, "default", 32)) else { return };
        site.wait_for_pools(&[("default", 32)]);
        let _roomy = site.add_node();
        site.wait_for_pools(&[("default", 32), ("default", CAPACITY)]);
        fs::write(cramped.join("stranger"), vec![1; 40 << 20]).unwrap();

        let (name, preferred) = ("${node.unique.name}", "agent-5646");
        let liking =
            json!({ "LTarget": name, "Operand": "=", "RTarget": preferred, "Weight": 100 });
        let job =
            pool_job("db", "default", 24).no_retries().with(json!({ "Affinities": [liking] }));
        site.run(&job, "db0\n");
        let [alloc] = &site.list("job/db/allocations")[..] else { panic!("there were several") };
        assert_eq!(alloc["NodeName"], "agent-6646");
        let [failed] = &site.operations("create", "failed")[..] else { panic!("not one failed") };
        assert_eq!(failed["NodeName"], preferred);
        assert!(site.backend().is_empty());
    });
}
