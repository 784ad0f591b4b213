//! The real fetcher, against servers and repositories of the tests' own.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail as it does")]

mod confinement;
mod downloads;
mod repositories;
mod server;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use artifact::{Config, Fetch, Shelf, Stock};
use linux::Credentials;
use model::Artifact;

const NOBODY: u32 = 65_534;

fn artifact(source: impl Into<String>) -> Artifact {
    Artifact { source: source.into(), destination: "local/".into(), ..Artifact::default() }
}

/// Runs a script in the scratch directory, which is also what is served. Returns what it prints.
fn shell(script: &str) -> String {
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", script]).current_dir(testkit::scratch()).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap().trim().to_owned()
}

fn new_shelf() -> Shelf {
    let parent = tempfile::tempdir_in(testkit::scratch()).unwrap().keep();
    Shelf { path: parent.join("shelf"), boot: linux::boot_id().unwrap() }
}

fn request<'a>(artifact: &'a Artifact, config: &'a Config) -> Fetch<'a> {
    Fetch {
        program: Path::new(env!("CARGO_BIN_EXE_test-fetcher")),
        config,
        artifact,
        user: Some(Credentials { uid: NOBODY, gid: NOBODY, groups: Vec::new() }),
        is_abandoned: &|| false,
        progress: &|_| {},
    }
}

fn shelve(fetch: &Fetch<'_>) -> Result<Shelf, String> {
    let shelf = new_shelf();
    let directory = shelf.clear(fetch.user.as_ref()).unwrap();
    let fetched = fetch.run(directory.clone()).map_err(|error| error.to_string());
    assert_eq!(shelf.stock().unwrap(), Stock::Absent);
    assert!(fetched.as_ref().err().is_none_or(|why| !why.contains("hunter2")), "{fetched:?}");
    fetched.map(|()| shelf.accept(&directory, Some((0, 0))).unwrap()).map(|()| shelf)
}

/// Returns the directory that it was delivered to.
fn fetch_with(artifact: &Artifact, config: &Config) -> Result<PathBuf, String> {
    let shelf = shelve(&request(artifact, config))?;
    let local = shelf.path.with_file_name("local");
    fs::create_dir(&local).unwrap();
    shelf.deliver(File::open(&local).unwrap(), None).unwrap();
    Ok(local)
}

fn fetch(source: impl Into<String>) -> Result<PathBuf, String> {
    fetch_with(&artifact(source), &Config::default())
}

#[track_caller]
fn assert_fails(outcome: Result<PathBuf, String>, words: &str) {
    let why = outcome.unwrap_err();
    assert!(why.contains(words), "{why}");
}
