//! Finding Docker plugins, and noticing when they change.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;

use testkit::PATIENCE;
use volume::docker::{Address, Plugins, Watcher, scan};

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Binds by a short path, which the test's directory may not be.
fn listen(path: &Path) -> UnixListener {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let directory = fs::File::open(path.parent().unwrap()).unwrap();
    UnixListener::bind(linux::files::path_of(&directory).join(path.file_name().unwrap())).unwrap()
}

async fn next_where(watcher: &mut Watcher, is_wanted: impl Fn(&Plugins) -> bool) -> Plugins {
    loop {
        let plugins = tokio::time::timeout(PATIENCE, watcher.next()).await.unwrap().unwrap();
        if is_wanted(&plugins) {
            return plugins;
        }
    }
}

#[test]
fn the_first_match_wins() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    let managed = format!("run/{}/managed.sock", "0a".repeat(32));
    for socket in ["run/a.sock", "run/a/a.sock", "run/b/b.sock", "run/c/stray.sock", &managed] {
        listen(&at(socket));
    }
    for spec in ["run/b.spec", "etc/a.spec", "etc/d.v2.spec", "lib/e.spec"] {
        write(&at(spec), "unix:///elsewhere.sock\n");
    }
    for json in ["etc/d.v2.json", "etc/e.json"] {
        write(&at(json), r#"{"Addr": "tcp://localhost:1"}"#);
    }
    write(&at("run/plain-file.sock"), "");
    write(&at("lib/bad.spec"), "nonsense");
    write(&at("lib/huge.spec"), &" ".repeat(1 << 20));

    let plugins = scan(&["missing", "run", "etc", "lib"].map(at));
    let found: Vec<_> = plugins.iter().map(|(id, it)| (id.as_str(), it.file.clone())).collect();
    let expected = [
        ("docker.a", "run/a.sock"),
        ("docker.b", "run/b/b.sock"),
        ("docker.bad", "lib/bad.spec"),
        ("docker.d.v2", "etc/d.v2.spec"),
        ("docker.e", "etc/e.json"),
        ("docker.huge", "lib/huge.spec"),
        ("docker.managed", &managed),
    ];
    assert_eq!(found, expected.map(|(id, file)| (id, at(file))));
    assert_eq!(plugins["docker.d.v2"].address, Ok(Address::Unix("/elsewhere.sock".into())));
    let complaint = |id: &str| plugins[id].address.clone().unwrap_err();
    assert!(complaint("docker.bad").contains("bad.spec: it holds no URL"));
    assert!(complaint("docker.huge").contains("longer than"));
}

#[tokio::test]
async fn a_directory_may_come_and_go() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("docker/plugins");
    let mut watcher = Watcher::new(vec![directory.clone()]).unwrap();
    assert!(watcher.next().await.unwrap().is_empty());
    for socket in ["a.sock", "a/a.sock", "a.sock"] {
        // While it is open, it keeps its directories from reporting their own deletion.
        let _listener = listen(&directory.join(socket));
        next_where(&mut watcher, |plugins| plugins.contains_key("docker.a")).await;
        fs::remove_dir_all(root.path().join("docker")).unwrap();
        next_where(&mut watcher, Plugins::is_empty).await;
    }
    write(&directory.join("b.spec"), "tcp://localhost:1");
    next_where(&mut watcher, |plugins| plugins.contains_key("docker.b")).await;
    fs::rename(root.path().join("docker"), root.path().join("moved")).unwrap();
    next_where(&mut watcher, Plugins::is_empty).await;
}

#[tokio::test]
async fn a_socket_that_is_made_anew_is_a_change_wherever_it_is() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    let sockets = ["plugins/direct.sock", "far/named.sock", "farther/linked.sock"].map(at);
    let _listeners = sockets.each_ref().map(|socket| listen(socket));
    write(&at("plugins/named.spec"), &format!("\u{feff}unix://{}\r\n", sockets[1].display()));
    symlink("../farther/linked.sock", at("plugins/linked.sock")).unwrap();
    let mut watcher = Watcher::new(vec![at("plugins")]).unwrap();
    let mut last = watcher.next().await.unwrap();
    for (id, socket) in ["docker.direct", "docker.named", "docker.linked"].iter().zip(&sockets) {
        fs::remove_file(socket).unwrap();
        listen(socket);
        last = next_where(&mut watcher, |now| now[*id] != last[*id]).await;
    }
    write(&at("plugins/named.spec"), "tcp://localhost:1");
    let is_tcp = |now: &Plugins| matches!(now["docker.named"].address, Ok(Address::Tcp { .. }));
    next_where(&mut watcher, is_tcp).await;
}
