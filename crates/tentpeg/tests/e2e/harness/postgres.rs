//! Real PostgreSQL as a job, and a client that notes each row that it is told is committed. The
//! scripts also work in busybox.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use super::{Job, Task, Volume};

const DIRECTORY_VARIABLE: &str = "TENTPEG_TEST_POSTGRES_BIN";
/// Small segments keep the database small. Its durability is as it comes.
const INITDB_OPTIONS: &str = "--no-locale --auth=trust --username=test --wal-segsize=1";
const SETTINGS: [&str; 7] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "dynamic_shared_memory_type=sysv",
    "shared_buffers=8MB",
    "max_wal_size=16MB",
    "min_wal_size=2MB",
    // One sync in place of one for each file, which takes an emulator minutes.
    "recovery_init_sync_method=syncfs",
];

pub struct Postgres {
    /// The directory of its programs.
    pub bin: PathBuf,
}

impl Postgres {
    pub const USER: &str = "nobody";

    /// Without it, the test is reported as skipped.
    pub fn find() -> Option<Self> {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed = versions.map(|version| version.path().join("bin"));
        let newest = installed.filter(|bin| bin.join("postgres").exists()).max();
        let bin = std::env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from).or(newest);
        if bin.is_none() {
            testkit::skip(&format!("needs Debian's PostgreSQL, or one in {DIRECTORY_VARIABLE}"));
        }
        bin.map(|bin| Self { bin })
    }

    pub fn volume() -> Volume {
        Volume::of_plugin("local", "pgdata").with(r#"capacity_min = "128MiB""#)
    }

    /// The command that makes a database, whose configuration names no file of this host.
    pub fn initdb(&self, directory: &str) -> String {
        let initdb = format!("{}/initdb {INITDB_OPTIONS} --no-sync", self.bin.display());
        format!("{initdb} {directory} && : >{directory}/postgresql.conf")
    }

    /// The job `postgres`. If its volume has no database, `make` is run to put one in `data/new`.
    pub fn job(&self, make: &str) -> Job {
        let settings = SETTINGS.map(|setting| format!("-c {setting}")).join(" ");
        let first_time =
            format!("rm -rf data/new && {make} && sync -f data && mv data/new data/db");
        let server = format!("exec {}/postgres -D data/db {settings}", self.bin.display());
        let script = format!("[ -e data/db ] || {{ {first_time} && sync data; }} && {server}");
        let terms = json!({ "User": Self::USER, "Resources": { "MemoryMB": 256 } });
        let task = Task::shell(&script).with(terms).killed_by("SIGINT", 60);
        Job::service("postgres", task).restarts(5, 0).mounting(&Self::volume(), "data")
    }

    /// Takes its statements from standard input, and ends at the first error.
    fn psql(&self) -> String {
        let options = "-X -qAt -v ON_ERROR_STOP=1 -h 127.0.0.1 -U test postgres";
        format!("{}/psql {options}", self.bin.display())
    }

    /// Inserts row after row, and prints each once it is committed. It reconnects for half an hour.
    /// Rows are random, since a sequence could hand out a lost row's number again.
    pub fn writer(&self) -> String {
        let table = "echo 'CREATE TABLE IF NOT EXISTS rows (id uuid);'";
        let insert = "echo 'INSERT INTO rows VALUES (gen_random_uuid()) RETURNING id;'";
        let session =
            format!("{{ {table}; while {insert}; do sleep 0.01; done; }} | {}", self.psql());
        format!("for try in $(seq 9000); do {session}; sleep 0.2; done 2>/dev/null")
    }

    /// The command that prints every row.
    pub fn reader(&self) -> String {
        format!("echo 'SELECT id FROM rows;' | {}", self.psql())
    }

    /// The rows among what a writer has printed. A power cut may leave half of one.
    pub fn rows_in<'a>(lines: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
        let is_row = |line: &&str| line.len() == 36 && line.split('-').count() == 5;
        lines.into_iter().filter(is_row).map(String::from).collect()
    }

    #[track_caller]
    pub fn assert_none_lost(acknowledged: &BTreeSet<String>, read: &str) {
        let stored = Self::rows_in(read.lines());
        let lost: Vec<_> = acknowledged.difference(&stored).collect();
        assert!(lost.is_empty(), "of {} acknowledged rows, {lost:?} are lost", acknowledged.len());
        println!("all {} acknowledged rows are there", acknowledged.len());
    }
}
