//! The past that the event stream is told from.

use model::Index;
use server::Server;
use tokio::task::JoinSet;

use crate::harness::{config, put_namespace};

#[tokio::test]
async fn a_reader_within_the_buffer_misses_nothing_and_one_behind_it_is_told() {
    let directory = tempfile::tempdir().unwrap();
    let mut config = config(directory.path());
    config.core.event_buffer_size = 2;
    let server = Server::open(config).unwrap();
    let handle = server.handle();
    let mut indexes = vec![handle.state().index()];
    for name in ["a", "b", "c"] {
        indexes.push(handle.command(put_namespace(name)).await.unwrap().index);
    }

    let history = handle.history();
    assert!(history.after(indexes[0]).is_err());
    assert_eq!(history.nearest(Index(0)), indexes[1]);
    assert_eq!(history.nearest(Index(u64::MAX)), indexes[3]);
    for (seen, name) in [(indexes[1], "b"), (indexes[2], "c")] {
        let next = history.after(seen).unwrap().unwrap();
        assert!(next.before.namespace(name).is_none() && next.after.namespace(name).is_some());
    }
    assert!(history.after(indexes[3]).unwrap().is_none());
}

#[tokio::test]
async fn large_commits_are_kept_for_less_long() {
    let directory = tempfile::tempdir().unwrap();
    let mut config = config(directory.path());
    config.core.event_buffer_size = 4;
    let server = Server::open(config).unwrap();
    let (handle, history) = (server.handle(), server.handle().history().clone());
    let mut commands = JoinSet::new();
    for number in 0..700 {
        let handle = handle.clone();
        commands.spawn(async move { handle.command(put_namespace(&format!("n{number}"))).await });
    }
    commands.join_all().await;
    let file = handle.save(&handle.state());
    let mut indexes = Vec::new();
    for _ in 0..2 {
        indexes.push(handle.state().index());
        handle.restore(handle.verify(&file).unwrap()).await.unwrap();
    }
    handle.command(put_namespace("last")).await.unwrap();

    // One restore of 700 keys is within what four syncs may hold, and two are not.
    assert!(history.after(indexes[0]).is_err() && history.after(indexes[1]).is_ok());
}
