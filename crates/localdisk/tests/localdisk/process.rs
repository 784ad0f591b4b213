//! The plugin as a process: its socket, its threads, and what it lacks.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use testkit::{PATIENCE, scratch};
use tonic::Code;
use volume::csi::wire::NodeGetInfoRequest;

use crate::calls::{copying, creation, refused};
use crate::rig::*;

#[test]
fn a_new_plugin_takes_the_socket_from_one_that_still_lives() {
    on_kernel(|| {
        let (old, new) = (Setup::new().start(), Setup::new().start());
        drop(old);
        assert!(new.has_its_socket());
        assert_eq!(new.socket.metadata().unwrap().mode() & 0o777, 0o600);
    });
}

#[test]
fn a_hung_call_holds_up_only_its_own_volume_in_every_process() {
    on_kernel(|| {
        let (one, two) = (Setup::shared("n1").start(), Setup::shared("n2").start());
        let hung = one.create("hung", "", 16 * MIB);
        let pause = Pause::at("expansion-reserved");
        thread::scope(|scope| {
            scope.spawn(|| one.expand(&hung, 32 * MIB).unwrap());
            pause.wait();
            for plugin in [&one, &two] {
                refused(plugin.delete(&hung), Code::Aborted, "another call");
                refused(plugin.unstage(&hung), Code::Aborted, "another call");
                refused(plugin.call(creation("hung", "", 1)), Code::Aborted, "another call");
            }
            one.up(&one.create("other", "", 16 * MIB));
            assert_eq!(one.list().len(), 2);
            drop(pause);
        });
        two.delete(&hung).unwrap();
    });
}

#[test]
fn a_hung_disk_holds_up_no_other() {
    on_kernel(|| {
        // Opening a pipe that has no writer waits as a dead NFS server makes one wait.
        let hung = scratch().join("hung");
        fs::create_dir(&hung).unwrap();
        mknodat(CWD, hung.join("disk.json"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        let mut setup = Setup::new();
        setup.disks.insert(0, format!("nfs={},shared", hung.display()));
        let plugin = setup.start();
        let info = plugin.call(NodeGetInfoRequest {}).unwrap();
        assert_eq!(info.accessible_topology.unwrap().segments.len(), 1);
        let volume = plugin.create("v", "", 16 * MIB);
        plugin.up(&volume);
        plugin.down(&volume);
    });
}

#[test]
fn a_missing_program_is_named_with_its_package() {
    on_kernel(|| {
        let plugin = Setup { search_path: Some(scratch()), ..Setup::new() }.start();
        refused(plugin.call(creation("v", "", 1)), Code::FailedPrecondition, "e2fsprogs");
        refused(plugin.call(creation("v", "xfs", 1)), Code::FailedPrecondition, "xfsprogs");
        assert_eq!(names_in(&disk().join("volumes")), [""; 0]);
    });
}

#[test]
fn without_root_a_volume_is_a_plain_directory() {
    on_kernel(|| {
        let setup = Setup::with("n1", &format!(",capacity={}", 10 * MIB));
        let plugin = Setup { user: Some(NOBODY), ..setup }.start();
        refused(plugin.call(creation("b", "block", 1)), Code::InvalidArgument, "root");
        let volume = plugin.create("v", "ext4", 2 * MIB);
        let target = plugin.up(&volume);
        assert_eq!(fs::read_link(plugin.up(&volume)).unwrap(), file_of(&volume.id, "dir"));
        fs::write(target.join("row"), "plain").unwrap();
        assert!(plugin.stats(&volume).unwrap()[0].total > 0);
        assert!(!plugin.expand(&volume, 3 * MIB).unwrap().node_expansion_required);
        refused(plugin.snapshot(&volume, "s"), Code::FailedPrecondition, "cannot be frozen");
        plugin.down(&volume);
        assert!(!target.is_symlink());

        let snapshot = plugin.snapshot(&volume, "s").unwrap();
        let restored = plugin.make(copying("restored", "", 0, &snapshot)).unwrap();
        assert_eq!((read(plugin.up(&restored).join("row")), plugin.free()), ("plain".into(), MIB));
        plugin.delete(&volume).unwrap();
        assert!(!file_of(&volume.id, "dir").exists());
    });
}

#[test]
fn a_client_may_give_the_sockets_path_as_its_authority() {
    const DATA: u8 = 0;
    const RST_STREAM: u8 = 3;
    let frame = |kind, flags, stream, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    on_kernel(|| {
        let plugin = Setup::new().start();
        let headers = [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", "/csi.v1.Identity/GetPluginInfo"),
            (":authority", "/run/a%20b/csi.sock"),
            ("content-type", "application/grpc"),
        ];
        let block =
            loona_hpack::Encoder::new().encode(headers.map(|it| (it.0.as_ref(), it.1.as_ref())));
        let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        let request =
            [preface, frame(4, 0, 0, &[]), frame(1, 4, 1, &block), frame(DATA, 1, 1, &[0; 5])];
        let mut stream = UnixStream::connect(&plugin.socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&request.concat()).unwrap();
        let answer = loop {
            let mut head = [0; 9];
            stream.read_exact(&mut head).unwrap();
            let mut payload = vec![0; usize::from(u16::from_be_bytes([head[1], head[2]]))];
            stream.read_exact(&mut payload).unwrap();
            if [DATA, RST_STREAM].contains(&head[3]) {
                break payload;
            }
        };
        assert!(String::from_utf8_lossy(&answer).contains("local.tentpeg"), "{answer:?}");
    });
}
