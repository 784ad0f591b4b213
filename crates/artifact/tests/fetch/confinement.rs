use artifact::Opening;
use testkit::{isolated, scratch};

use super::*;
use crate::server::Server;

/// Has the fetcher find `script` as `ssh`, so that it runs where git does. Returns what it said.
fn as_ssh(script: &str, user: Option<Credentials>) -> String {
    shell("mount -t tmpfs tmpfs /usr/local/sbin");
    fs::write("/usr/local/sbin/ssh", format!("#!/bin/sh\nexec >&2\n{script}\nexit 1\n")).unwrap();
    shell("chmod 755 /usr/local/sbin/ssh; mkdir -p open shut; echo o > open/f; echo s > shut/f");
    let extra_paths = vec![Opening { path: scratch().join("open"), is_writable: false }];
    let config = Config { extra_paths, max_unpacked_bytes: 1 << 20, ..Config::default() };
    let source = artifact("git::git@127.0.0.1:r?sshkey=a2V5");
    shelve(&Fetch { user, ..request(&source, &config) }).unwrap_err()
}

fn look_around() -> String {
    format!(
        "exec 3>&2 2>/dev/null; cd {}/open; echo \"<$(id -u) $(cat $HOME/key f ../shut/f | xargs)\
         $(touch new /usr/local/sbin/new; ls new /usr/local/sbin/new)>\" >&3; sleep 987 >/dev/null 3>&- &",
        scratch().display()
    )
}

#[test]
fn the_fetcher_is_nobody_sees_only_what_it_is_shown_and_leaves_no_process() {
    let Some(_) = testkit::program("git") else { return };
    isolated(|| {
        let said =
            as_ssh(&look_around(), Some(Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] }));
        assert!(said.contains("<65534 key o>"), "{said}");
        assert!(testkit::pids_with("987").is_empty());
    });
}

#[test]
fn a_clone_is_cut_off_once_it_outgrows_the_limit() {
    let Some(_) = testkit::program("git") else { return };
    isolated(|| {
        let nobody = Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] };
        let said = as_ssh("yes | head -c 2000000 > $HOME/pack; sleep 986", Some(nobody));
        assert_eq!(said, "it is over this node's decompression_size_limit, 1048576");
        assert!(testkit::pids_with("986").is_empty());
    });
}

#[test]
fn an_abandoned_fetch_ends_at_once() {
    isolated(|| {
        let server = Server::plain();
        let (source, config) =
            (artifact(format!("http://{}/hang", server.address)), Config::default());
        let is_abandoned = &|| !server.requests().is_empty();
        let why = shelve(&Fetch { is_abandoned, ..request(&source, &config) }).unwrap_err();
        assert_eq!(why, "it was abandoned");
        assert!(testkit::pids_with(artifact::FETCHER_ARG).is_empty());
    });
}

#[test]
fn without_a_jail_landlock_confines_it() {
    let Some(_) = testkit::program("git") else { return };
    isolated(|| {
        let source = artifact("http://127.0.0.1:1/f");
        let (config, is_unconfined) = (Config::default(), std::cell::Cell::new(false));
        let progress = &|words: &str| is_unconfined.set(words.contains("not confined"));
        shelve(&Fetch { user: None, progress, ..request(&source, &config) }).unwrap_err();
        let said = as_ssh(&look_around(), None);
        // On a kernel without it, the task's events must say so.
        assert_eq!(said.contains("<0 key o>"), !is_unconfined.get(), "{said}");
    });
}
