//! Secrets at rest, and snapshots.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use model::protocol::ServerMessage;
use serde_json::json;
use server::snapshot::{Error, Snapshot};
use server::{Command, Config, KeyError, OpenError, Server};

use crate::harness::{KEY, ScriptedNode, config, listen, put_namespace, soon};

const SECRET: &str = "hunter2-hunter2";

fn job_with_secret() -> Command {
    let config = json!({ "command": "/bin/true", "args": [SECRET] });
    let task = json!({ "Name": "main", "Driver": "raw_exec", "Config": config });
    let job = json!({ "ID": "db", "TaskGroups": [{ "Name": "group", "Tasks": [task] }] });
    let defaults = api::Defaults { namespace: "default", region: "global" };
    let admitted = api::admit(&serde_json::from_value(job).unwrap(), defaults).unwrap();
    Command::RegisterJob(Box::new(admitted.spec.into()))
}

fn shows_secret(bytes: &[u8]) -> bool {
    bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
}

fn any_file_shows_secret(directory: &Path) -> bool {
    fs::read_dir(directory).unwrap().any(|it| shows_secret(&fs::read(it.unwrap().path()).unwrap()))
}

fn open_with_known_key(directory: &Path) -> Server {
    let key_file = directory.join("key");
    fs::write(&key_file, KEY).unwrap();
    Server::open(Config { key_file: Some(key_file), ..config(directory) }).unwrap()
}

#[tokio::test]
async fn a_sealed_store_opens_with_its_own_key_only() {
    let directory = tempfile::tempdir().unwrap();
    let config = config(directory.path());
    let (open, path) = (|| Server::open(config.clone()), config.directory.join("key"));
    let server = open().unwrap();
    soon(server.handle().command(job_with_secret())).await.unwrap();
    soon(server.shutdown()).await;
    assert!(!any_file_shows_secret(&config.directory));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    let key = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert!(matches!(open(), Err(OpenError::Key(KeyError::Lost { .. }))) && !path.exists());
    fs::write(&path, KEY).unwrap();
    assert!(matches!(open(), Err(OpenError::Key(KeyError::Wrong { .. }))));
    fs::write(&path, "").unwrap();
    assert!(matches!(open(), Err(OpenError::Key(KeyError::Malformed { .. }))));
    fs::write(&path, key).unwrap();
    assert_eq!(open().unwrap().handle().state().jobs(..).count(), 1);
}

#[tokio::test]
async fn a_store_in_the_clear_is_sealed_as_it_opens() {
    let directory = tempfile::tempdir().unwrap();
    let source = Server::open(config(&directory.path().join("source"))).unwrap();
    soon(source.handle().command(job_with_secret())).await.unwrap();
    let (state, config) = (source.handle().state(), config(directory.path()));
    let clear = state.pairs().into_iter().map(|(key, value)| (key, Some(value))).collect();
    store::Store::open(config.directory.join("state.db")).unwrap().commit(&[clear]).unwrap();
    assert!(any_file_shows_secret(&config.directory));

    for _ in 0..2 {
        let server = Server::open(config.clone()).unwrap();
        assert!(!any_file_shows_secret(&config.directory));
        assert!(
            server.handle().state().jobs(..).map(|it| it.job).eq(state.jobs(..).map(|it| it.job))
        );
        soon(server.shutdown()).await;
    }
}

/// Leaves the secret in the file's free pages, as a value that was deleted does.
fn leave_secret_behind(store: &mut store::Store) {
    for value in [Some(SECRET.repeat(10_000).into_bytes()), None] {
        store.commit(&[vec![("version/1".to_owned(), value)]]).unwrap();
    }
    store.load().unwrap();
}

#[tokio::test]
async fn secrets_that_are_gone_are_scrubbed_too_even_after_a_crash_in_the_midst_of_sealing() {
    let never_sealed = ("seal".to_owned(), None);
    let cut_short = ("unscrubbed".to_owned(), Some(Vec::new()));
    for change in [never_sealed, cut_short] {
        let directory = tempfile::tempdir().unwrap();
        let config = config(directory.path());
        let open_store = || store::Store::open(config.directory.join("state.db")).unwrap();
        soon(Server::open(config.clone()).unwrap().shutdown()).await;
        let mut store = open_store();
        store.commit(&[vec![change]]).unwrap();
        leave_secret_behind(&mut store);
        drop(store);
        assert!(any_file_shows_secret(&config.directory));

        soon(Server::open(config.clone()).unwrap().shutdown()).await;
        assert!(!any_file_shows_secret(&config.directory));
        assert!(open_store().load().unwrap().iter().all(|(key, _)| key != "unscrubbed"));
    }
}

#[tokio::test]
async fn a_restore_replaces_the_state_for_good_and_calls_nodes_back() {
    let directory = tempfile::tempdir().unwrap();
    let server = open_with_known_key(directory.path());
    let handle = server.handle();
    soon(handle.command(job_with_secret())).await.unwrap();
    let file = handle.save(&handle.state());
    assert!(!shows_secret(&file));
    soon(handle.command(put_namespace("later"))).await.unwrap();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    let before = node.register().await;

    soon(handle.restore(handle.verify(&file).unwrap())).await.unwrap();
    while node.message().await != ServerMessage::SessionEnded {}
    let after = node.register().await;
    assert!(after.cluster == before.cluster && after.epoch > before.epoch);
    soon(server.shutdown()).await;
    let state = open_with_known_key(directory.path()).handle().state();
    assert!(state.namespace("later").is_none() && state.jobs(..).count() == 1);
}

#[test]
fn a_snapshot_of_the_first_format_is_read_whole_or_refused() {
    let file =
        &fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shell/format-1.snap")).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let server = open_with_known_key(directory.path());
    assert!(server.handle().verify(file).is_ok());
    assert_eq!(Snapshot::read(file).unwrap().counts()["job"], 1);
    for at in 0..file.len() {
        let mut damaged = file.clone();
        damaged[at] ^= 1;
        assert!(Snapshot::read(&damaged).is_err() && Snapshot::read(&file[..at]).is_err(), "{at}");
    }
    assert!(matches!(Snapshot::read(b"\x1f\x8b\x08"), Err(Error::Gzipped)));
    assert!(matches!(Snapshot::read(b"tentpeg snapshot\0\0\0\x02"), Err(Error::Newer { .. })));
    let stranger = Server::open(config(&directory.path().join("other"))).unwrap();
    assert!(matches!(stranger.handle().verify(file), Err(Error::WrongKey { .. })));
}
