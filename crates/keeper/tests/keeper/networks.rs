//! A program of the host in a network of its allocation's.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use keeper::Launch;

use crate::node::*;
use crate::requests::{ended, exec, read_all};

/// Pins a new network namespace, and returns the pin with what `/proc/self/ns/net` reads there.
pub fn pinned_network(node: &Node, name: &str) -> (PathBuf, String) {
    let pin = node.mount_root().join(name);
    File::create(&pin).unwrap();
    let made = Command::new("unshare").arg(format!("--net={}", pin.display())).arg("true").status();
    assert!(made.unwrap().success());
    let link = format!("net:[{}]\n", pin.metadata().unwrap().ino());
    (pin, link)
}

#[test]
fn a_task_and_its_execs_join_the_network_and_see_its_resolver() {
    on_a_node(|node| {
        let (pin, link) = pinned_network(&node, "net");
        let (etc, resolver) = (Path::new("/etc"), node.home.join("resolver"));
        mount_small_disk(etc);
        fs::write(etc.join("resolv.conf"), "of the host\n").unwrap();
        fs::write(&resolver, "of the group\n").unwrap();
        let script = "readlink /proc/self/ns/net; cat /etc/resolv.conf";
        let launch = node.mounting(1, &[], &format!("{script}; exec sleep 1000"));
        let mut launch = Launch { network: Some(pin.clone()), ..launch };
        launch.mounts.as_mut().unwrap().resolver = Some(resolver);
        let (_, connection) = node.start(&launch);
        node.await_output(&format!("{link}of the group\n"));

        fs::write(etc.join("new"), "renewed\n").unwrap();
        fs::rename(etc.join("new"), etc.join("resolv.conf")).unwrap();
        linux::mount::detach(&pin).unwrap();
        let pipes = exec(&connection, script);
        assert_eq!(event(&connection), ended(0, None));
        assert_eq!(read_all(pipes.stdout), format!("{link}renewed\n"));

        let unpinned = Launch { network: Some(pin), ..node.script(2, "true") };
        node.refuses(&unpinned, "cannot join the network", true);
    });
}
