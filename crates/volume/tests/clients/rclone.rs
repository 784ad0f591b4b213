//! The Docker client, with the real `rclone serve docker`.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use model::controller::{Call, Code};
use model::protocol::MountTerms;
use model::{AccessMode, Feature, Properties, Secrets};
use testkit::{program, scratch, wait_until};
use volume::docker::{Address, Client};

use crate::harness::*;

fn find_rclone() -> Option<PathBuf> {
    program("fusermount3").and(program("rclone"))
}

fn start(rclone: &Path, flags: &[&str]) -> (Child, Client) {
    let socket = scratch().join("rclone.sock");
    let mut command = Command::new(rclone);
    command.args(["serve", "docker", "--socket-addr"]).arg(&socket).args(flags);
    for (flag, name) in [("--base-dir", "mounts"), ("--cache-dir", "cache"), ("--config", "conf")] {
        command.arg(flag).arg(scratch().join(name));
    }
    let child = command.env("HOME", scratch()).spawn().unwrap();
    wait_until("rclone listens", || UnixStream::connect(&socket).is_ok());
    (child, Client::new(Address::Unix(socket)))
}

/// rclone refuses an option that it does not know, which a secret would be.
fn create_plainly(parameters: Properties) -> Call {
    let mut call = create("data", parameters);
    if let Call::Create { secrets, .. } = &mut call {
        *secrets = Secrets::default();
    }
    call
}

/// The volume `data`, over a directory of this machine.
async fn create_data(client: &Client) -> MountTerms {
    let remote = scratch().join("remote");
    fs::create_dir_all(&remote).unwrap();
    let facts = client.probe(node_id()).await.unwrap().unwrap();
    let call = create_plainly(properties([("remote", remote.to_str().unwrap())]));
    let backing = backing(client.call(&call, &facts).await);
    MountTerms { secrets: Secrets::default(), ..terms(&backing, AccessMode::SingleNodeMultiWriter) }
}

#[test]
fn every_call_to_rclone_can_be_repeated() {
    isolated(async {
        let Some(rclone) = find_rclone() else { return };
        let (child, client) = start(&rclone, &[]);
        let facts = client.probe(node_id()).await.unwrap().unwrap();
        assert!(facts.has(Feature::Topology));
        let bad = client.call(&create_plainly(properties([("bogus", "1")])), &facts).await;
        assert_fails(bad, Code::Invalid, "bogus");
        let terms = create_data(&client).await;
        assert_eq!(create_data(&client).await, terms);

        let path = client.mount("data", "one", &terms, false).await.unwrap();
        assert_eq!(client.mount("data", "one", &terms, true).await.unwrap(), path);
        assert_eq!(client.mount("data", "two", &terms, false).await.unwrap(), path);
        fs::write(path.join("row"), "kept").unwrap();
        assert_fails(
            client.call(&delete("data"), &facts).await,
            Code::FailedPrecondition,
            "in use",
        );
        for (id, is_shared) in [("one", true), ("two", false)] {
            assert!(is_mounted(&path));
            client.unmount("data", id, Some(&path), None, false, is_shared).await.unwrap();
            client.unmount("data", id, Some(&path), None, true, is_shared).await.unwrap();
        }
        assert!(!is_mounted(&path));
        for _ in 0..2 {
            client.call(&delete("data"), &facts).await.unwrap();
        }
        assert_eq!(fs::read(scratch().join("remote/row")).unwrap(), b"kept");
        end(child);
    });
}

#[test]
fn a_volume_that_a_killed_rclone_forgot_is_released_and_mounted_again() {
    isolated(async {
        let Some(rclone) = find_rclone() else { return };
        let (child, client) = start(&rclone, &[]);
        let terms = create_data(&client).await;
        let path = client.mount("data", "one", &terms, false).await.unwrap();
        fs::write(path.join("row"), "kept").unwrap();

        // The release removes the dead mount if it knows where that is.
        end(child);
        let (child, _) = start(&rclone, &[]);
        assert!(is_mounted(&path) && fs::read_dir(&path).is_err());
        client.unmount("data", "one", Some(&path), None, false, false).await.unwrap();
        assert!(!is_mounted(&path));
        client.mount("data", "two", &terms, false).await.unwrap();
        assert_eq!(fs::read(path.join("row")).unwrap(), b"kept");

        // If it does not, the next mount does.
        end(child);
        let (child, _) = start(&rclone, &[]);
        client.unmount("data", "two", None, None, false, false).await.unwrap();
        client.mount("data", "three", &terms, false).await.unwrap();
        assert_eq!(fs::read(path.join("row")).unwrap(), b"kept");

        // A mount that is alive stays, whatever the plugin says.
        client.unmount("stranger", "one", Some(&path), None, true, false).await.unwrap();
        assert!(is_mounted(&path));

        // After a reboot, rclone 1.60 hangs at start unless it is told to forget its mounts.
        end(child);
        reboot();
        let (child, _) = start(&rclone, &["--forget-state"]);
        client.unmount("data", "three", Some(&path), None, true, false).await.unwrap();
        client.mount("data", "four", &terms, false).await.unwrap();
        assert_eq!(fs::read(path.join("row")).unwrap(), b"kept");
        client.unmount("data", "four", Some(&path), None, false, false).await.unwrap();
        assert!(!is_mounted(&path));
        end(child);
    });
}
