//! Real PostgreSQL on a `local` volume, under a client that never stops writing. Whatever befalls
//! its node, no acknowledged row is lost. `power_cuts` adds the loss of power.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use testkit::{is_alive, isolated, wait_for, wait_until};

use crate::harness::postgres::Postgres;
use crate::harness::*;

/// How many more rows show that the database is at work.
const SOME_ROWS: usize = 20;

struct Database {
    postgres: Postgres,
    server: Agent,
    node: Agent,
    job: Job,
    writer: Running,
}

fn with_database(story: impl FnOnce(&mut Database, u32)) {
    isolated(|| {
        let Some(postgres) = Postgres::find() else { return };
        let (server, node) = Agent::apart();
        server.create_volume(&Postgres::volume());
        let job = postgres.job(&postgres.initdb("data/new"));
        server.submit(&job);
        let writer = Program::new("/bin/sh").start(&["-c", &postgres.writer()]);
        let mut database = Database { postgres, server, node, job, writer };
        let postmaster = database.wait_for_rows();
        assert_ne!(fs::metadata(format!("/proc/{postmaster}")).unwrap().uid(), 0);
        story(&mut database, postmaster);
        database.finish();
    });
}

impl Database {
    fn acknowledged(&self) -> BTreeSet<String> {
        Postgres::rows_in(self.writer.output().lines())
    }

    /// Waits until more rows are committed, and returns the pid of the one postmaster.
    #[track_caller]
    fn wait_for_rows(&self) -> u32 {
        let wanted = self.acknowledged().len() + SOME_ROWS;
        wait_until("more rows are acknowledged", || self.acknowledged().len() >= wanted);
        // A child looks like the postmaster until it has changed its title.
        wait_for("there is one postmaster", || match testkit::pids_with("data/db")[..] {
            [postmaster] => Some(postmaster),
            _ => None,
        })
    }

    #[track_caller]
    fn wait_for_successor(&self, postmaster: u32) -> u32 {
        host::wait_until_dead(postmaster);
        self.wait_for_rows()
    }

    /// It may fail, if a running agent makes files as fast as it removes them.
    fn wipe(&self) {
        let _ = Program::new("rm").run(&["-rf", self.node.data_dir.to_str().unwrap()]);
    }

    fn finish(&self) {
        let acknowledged = self.acknowledged();
        let read = Program::new("/bin/sh").run(&["-c", &self.postgres.reader()]).succeeds();
        Postgres::assert_none_lost(&acknowledged, &read);
        self.server.stop_job("postgres");
        self.server.wait_for_claims("pgdata", 0);
        volume::wait_until_all_are_released();
        self.node.cli(&["node", "audit"]).succeeds();
    }
}

#[test]
fn it_commits_undisturbed_while_its_agent_is_killed_again_and_again() {
    with_database(|database, postmaster| {
        let alloc = database.server.wait_for_alloc("postgres", "running");
        for _ in 0..3 {
            database.node.kill();
            assert_eq!(database.wait_for_rows(), postmaster);
            database.node.restart();
            database.node.wait_until_adopted(&alloc);
            assert_eq!(database.wait_for_rows(), postmaster);
        }
    });
}

#[test]
fn it_starts_afresh_on_its_volume_when_data_dir_is_removed() {
    with_database(|database, first| {
        let node_id = database.node.node_id();
        database.wipe();
        let second = database.wait_for_successor(first);

        database.node.kill();
        assert!(is_alive(second));
        database.wipe();
        // With no agent, it is the keeper that kills it.
        host::wait_until_dead(second);
        database.node.restart();
        database.wait_for_rows();
        assert_eq!(database.node.node_id(), node_id);
    });
}

#[test]
fn its_rows_outlast_a_stop_and_an_update_of_its_job() {
    with_database(|database, first| {
        // With no pause, the new allocation must wait for the old one's release.
        database.server.stop_job("postgres");
        database.server.submit(&database.job);
        let second = database.wait_for_successor(first);

        let mut update = database.job.clone();
        update.0["TaskGroups"][0]["Tasks"][0]["Env"] = json!({ "VERSION": "2" });
        database.server.submit(&update);
        database.wait_for_successor(second);
        database.server.wait_for_allocs("postgres", "complete", 2);
    });
}
