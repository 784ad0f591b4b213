//! Creates, destroys and reservations, while the plugin, the agent or the server dies.

use serde_json::json;
use testkit::{isolated, wait_for_ok};

use super::site::*;

/// Two volumes do not fit, so each create has to follow the destroy before it.
#[test]
fn a_create_follows_the_destroy_that_makes_room_for_it_also_across_restarts() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        site.run(&pool_job("a", "default", 160), "a0\n");
        let turns: [(_, _, fn(&mut Site)); 3] =
            [("a", "b", |_| ()), ("b", "c", Site::restart_node), ("c", "a", Site::restart_server)];
        for (old, new, restart) in turns {
            site.stop(old);
            site.server.submit(&pool_job(new, "default", 160));
            restart(&mut site);
            site.delete(&volume_of(old, 0));
            // The first job's second volume has nothing of its first.
            wait_for_rows(&site.server.wait_for_alloc(new, "running"), &format!("{new}0\n"));
            site.wait_for_rest(&["default"]);
            assert_eq!(site.volume_ids(), [volume_of(new, 0)]);
        }
        assert!(site.operations("create", "failed").is_empty());
    });
}

#[test]
fn an_operation_keeps_its_id_and_its_end_through_the_death_of_any_party() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let mut ids = Vec::new();
        for victim in ["plugin", "agent", "both", "server"] {
            let held = HeldCreates::new();
            site.server.submit(&pool_job(victim, "default", 32));
            held.wait_for_one();
            ids.push(site.operations("create", "pending")[0]["ID"].clone());
            let plugin = site.node.local_plugin();
            match victim {
                "plugin" => host::kill(plugin),
                "agent" => site.restart_node(),
                "both" => {
                    // The plugin of the agent that is starting dies too.
                    site.restart_node();
                    host::kill(site.node.local_plugin());
                }
                _ => site.server.kill(),
            }
            drop(held);
            if victim == "server" {
                site.server.restart();
            }
            wait_for_rows(&site.server.wait_for_alloc(victim, "running"), &format!("{victim}0\n"));
            site.wait_for_rest(&["default"]);
        }
        site.restart_server();
        let finished = site.operations("create", "finished");
        assert_eq!(finished.iter().map(|it| it["ID"].clone()).collect::<Vec<_>>(), ids);
        assert!(finished.iter().all(|it| it["NodeName"] == "agent-5646"), "{finished:#?}");
        assert_eq!(site.backend().len(), ids.len());
    });
}

#[test]
fn the_volume_of_a_job_purged_in_mid_create_is_listed_and_destroyable_though_never_mounted() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let turns: [(_, fn(&mut Site)); 3] = [
            ("undisturbed", |_| ()),
            ("restarted", Site::restart_node),
            ("rebooted", |site| {
                host::reboot(&mut site.node, &[]);
                site.node.restart();
            }),
        ];
        for (job, meanwhile) in turns {
            let (held, id) = (HeldCreates::new(), volume_of(job, 0));
            site.server.submit(&pool_job(job, "default", 32));
            held.wait_for_one();
            site.server.delete(&format!("job/{job}?purge=true"));
            drop(held);
            site.wait_for_rest(&["default"]);
            assert_eq!(site.volume(&id)["State"], "ready");
            assert!(site.operations("attach", "finished").is_empty());
            meanwhile(&mut site);
            site.delete(&id);
            site.wait_for_rest(&["default"]);
            assert!(site.backend().is_empty());
        }
    });
}

#[test]
fn data_survives_restarts_of_the_plugin_the_agent_the_server_and_the_machine() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let alloc = site.run(&pool_job("db", "default", 32), "db0\n");
        host::kill(site.node.local_plugin());
        site.restart_node();
        site.restart_server();
        site.server.wait_until_adopted(&alloc);
        wait_for_rows(&alloc, "db0\n");

        host::reboot(&mut site.node, &[&alloc]);
        site.node.restart();
        wait_for_rows(&alloc, "db0\ndb0\n");
        site.wait_for_rest(&["default"]);
    });
}

#[test]
fn a_reservation_keeps_space_for_its_namespace_until_it_is_given_up() {
    isolated(|| {
        let Some(mut site) = Site::local("") else { return };
        let fast = [on_disk("fast", "default")];
        site.apply(&fast);
        site.wait_for_pools(&[("fast", CAPACITY)]);
        site.server.put("namespace/prod", &json!({ "Name": "prod" }));
        let command = ["storage", "pool", "reserve", "-namespace=prod", "fast", "192MiB"];
        site.server.cli(&command).succeeds();
        site.server.submit(&pool_job("other", "fast", 128));
        site.wait_for_job_status("other", &["fast (64 MiB free)"]);
        site.server.submit(&pool_job("own", "fast", 96).with(json!({ "Namespace": "prod" })));

        let is_held = |site: &Site, is_dormant: bool| {
            let wanted = json!([{
                "Profile": "fast", "Namespace": "prod",
                "Bytes": 192 << 20, "UsedBytes": 96 << 20, "Dormant": is_dormant,
            }]);
            wait_for_ok("the reservation is in use", || {
                equal(&site.list("storage/providers")[0]["Reservations"], &wanted)
            });
        };
        is_held(&site, false);
        site.wait_for_rest(&["fast"]);
        site.apply(&[]);
        site.restart_server();
        site.restart_node();
        is_held(&site, true);
        site.apply(&fast);
        is_held(&site, false);
        site.wait_for_rest(&["fast"]);
        site.wait_for_job_status("other", &["fast (64 MiB free)"]);

        site.server.cli(&["storage", "pool", "unreserve", "-namespace=prod", "fast"]).succeeds();
        site.server.wait_for_alloc("other", "running");
        site.wait_for_pools(&[("fast", 32)]);
    });
}
