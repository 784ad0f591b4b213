//! What was answered is in the store, and what is not in the store was never seen.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use model::protocol::ServerMessage;
use rustix::mount::{MountFlags, mount};
use server::{Command, CommandError, Handle, OpenError, Rejection, Reply, Server};
use tokio::task::JoinSet;

use crate::harness::{ScriptedNode, config, listen, put_namespace, soon};

/// Sends many commands at once, so that the core runs ahead of the commits.
async fn put_many(handle: &Handle, prefix: &str) -> Vec<(String, Result<Reply, CommandError>)> {
    let mut commands = JoinSet::new();
    for number in 0..300 {
        let (handle, name) = (handle.clone(), format!("{prefix}-{number}"));
        commands.spawn(async move {
            let answer = handle.command(put_namespace(&name)).await;
            assert_eq!(handle.state().namespace(&name).is_some(), answer.is_ok(), "{name}");
            (name, answer)
        });
    }
    soon(commands.join_all()).await
}

/// Opens the store's files as they are now, which is what a crash would leave.
fn open_copy(directory: &Path) -> Server {
    let copy = config(&directory.join("copy"));
    fs::create_dir_all(&copy.directory).unwrap();
    for file in fs::read_dir(config(directory).directory).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.directory.join(file.file_name())).unwrap();
    }
    Server::open(copy).unwrap()
}

#[tokio::test]
async fn an_answered_command_is_readable_at_once_and_survives_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let before = server.handle().state();
    assert!(before.cluster().is_some() && before.namespace("default").is_some());
    let answers = put_many(&server.handle(), "team").await;

    let after = open_copy(directory.path()).handle().state();
    assert!(answers.iter().all(|(name, _)| after.namespace(name).is_some()));
    assert_eq!(after.cluster(), before.cluster());
    assert!(after.epoch() > before.epoch());
}

#[tokio::test]
async fn a_rejection_is_answered_and_wakes_no_watcher() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let (handle, watcher) = (server.handle(), server.handle().watch());
    let answer = soon(handle.command(Command::DeleteNamespace { name: "absent".into() })).await;
    assert!(matches!(answer, Err(CommandError::Rejected(Rejection::NamespaceNotFound { .. }))));
    assert!(!watcher.has_changed().unwrap());
    soon(handle.command(put_namespace("team"))).await.unwrap();
    assert!(watcher.has_changed().unwrap());
}

#[tokio::test]
async fn a_shutdown_frees_the_store_and_refuses_later_commands() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let handle = server.handle();
    assert!(matches!(Server::open(config(directory.path())), Err(OpenError::Store(_))));
    soon(server.shutdown()).await;
    assert!(matches!(soon(handle.command(put_namespace("a"))).await, Err(CommandError::Stopping)));
    Server::open(config(directory.path())).unwrap();
}

#[test]
fn a_damaged_store_is_refused_with_the_way_out_and_left_as_it_is() {
    let directory = tempfile::tempdir().unwrap();
    let config = config(directory.path());
    let path = config.directory.join("state.db");
    let refusal = || Server::open(config.clone()).err().unwrap().to_string();

    let garbled = vec![("cluster".to_owned(), Some(b"{".to_vec()))];
    store::Store::open(&path).unwrap().commit(&[garbled]).unwrap();
    assert!(refusal().contains("from a backup"));
    fs::write(&path, "").unwrap();
    assert!(refusal().contains("from a backup"));
    assert_eq!(fs::read(&path).unwrap(), b"");
}

#[test]
fn a_full_disk_fails_commands_clearly_until_there_is_room() {
    testkit::isolated(|| {
        let disk = testkit::scratch().join("disk");
        fs::create_dir(&disk).unwrap();
        mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), c"size=8m").unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(fill_and_free(&disk));
    });
}

async fn fill_and_free(disk: &Path) {
    let server = Server::open(config(disk)).unwrap();
    let handle = server.handle();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    let epoch = node.register().await.epoch;

    let ballast = disk.join("ballast");
    assert_eq!(fs::write(&ballast, vec![0; 9 << 20]).unwrap_err().kind(), ErrorKind::StorageFull);
    let refused = put_many(&handle, "refused").await;
    for (_, answer) in &refused {
        let error = answer.as_ref().unwrap_err().to_string();
        assert!(error.contains("the disk is full"), "{error}");
    }

    // With no command to prompt it, the server notices the room and calls its nodes back.
    fs::remove_file(ballast).unwrap();
    assert_eq!(node.message().await, ServerMessage::SessionEnded);
    assert!(node.register().await.epoch > epoch);
    assert!(put_many(&handle, "saved").await.iter().all(|(_, answer)| answer.is_ok()));

    let stored = open_copy(disk).handle().state();
    assert!(stored.namespace("saved-0").is_some());
    assert!(refused.iter().all(|(name, _)| stored.namespace(name).is_none()));
}
