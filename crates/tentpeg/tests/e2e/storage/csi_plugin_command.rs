//! `tentpeg csi-plugin` on its own. What it serves is tested in `localdisk`.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use testkit::{wait_for, wait_for_ok, wait_until};

use crate::harness::BINARY;

#[test]
fn the_plugin_serves_its_disks_until_its_input_ends() {
    let home = tempfile::tempdir().unwrap();
    let (socket, disks) =
        (home.path().join("csi.sock"), ["a,b", "c"].map(|it| home.path().join(it)));
    let mut plugin = Command::new(BINARY)
        .args(["csi-plugin", "-exit-with-stdin"])
        .arg(format!("-disk=default={},capacity=1048576", disks[0].display()))
        .arg(format!("-disk=other={}", disks[1].display()))
        .env("CSI_ENDPOINT", format!("unix://{}", socket.display()))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_for_ok("the plugin listens", || UnixStream::connect(&socket));
    wait_until("both are disks", || disks.iter().all(|disk| disk.join("disk.json").exists()));
    drop(plugin.stdin.take());
    assert!(wait_for("the plugin exits", || plugin.try_wait().unwrap()).success());
}
