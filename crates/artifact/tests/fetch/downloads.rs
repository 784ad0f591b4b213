use std::os::unix::fs::{MetadataExt, symlink};

use model::ArtifactMode;
use testkit::{Cap, isolated, scratch};

use super::*;
use crate::server::Server;

const MAKE_TREE: &str = "mkdir -p app-1/bin; echo hello > app-1/bin/run; chmod 4777 app-1/bin/run
    ln -s bin/run app-1/link; ln app-1/bin/run app-1/twin; tar cf a.tar app-1";

/// The fetcher inherits the cap.
fn capped(body: impl FnOnce()) {
    isolated(|| Cap { memory_mib: 128, cpu_seconds: 20 }.run(body));
}

/// Writes one header of a tar archive, and `size` zeros after it, compressed.
fn write_bomb(name: &str, kind: tar::EntryType, size: u64) {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_path("a").unwrap();
    header.set_cksum();
    let megabyte = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap();
    let start = zstd::encode_all(&header.as_bytes()[..], 1).unwrap();
    let whole = [start, megabyte.repeat((size >> 20) as usize)].concat();
    std::fs::write(scratch().join(name), whole).unwrap();
}

#[test]
fn each_kind_of_archive_is_unpacked_with_its_links_and_no_set_id_bit() {
    if ["bzip2", "xz", "zstd", "zip"].iter().any(|name| testkit::program(name).is_none()) {
        return;
    }
    isolated(|| {
        let at = Server::plain().address;
        shell(MAKE_TREE);
        shell(
            "zip -qry a.zip app-1; echo rows > b; for z in gzip bzip2 xz zstd; do $z -qk a.tar b; done",
        );
        for name in ["tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "zip"] {
            let local = fetch(format!("http://{at}/a.{name}//app-*")).unwrap();
            assert!(local.join("link").is_symlink(), "{name}");
            assert_eq!([read(local.join("link")), read(local.join("twin"))], ["hello"; 2]);
            let program = local.join("bin/run").metadata().unwrap();
            assert_eq!((program.mode() & 0o7777, program.uid()), (0o755, 0), "{name}");
        }
        for name in ["gz", "bz2", "xz", "zst"] {
            assert_eq!(read(fetch(format!("http://{at}/b.{name}")).unwrap().join("b")), "rows");
        }
        assert!(fetch(format!("http://{at}/a.zip?archive=false")).unwrap().join("a.zip").is_file());
        assert_fails(fetch(format!("http://{at}/a.tar//none")), "matches 0");
        assert_fails(fetch(format!("http://{at}/b?archive=tgz")), "cannot unpack");

        let as_file =
            |name| Artifact { mode: ArtifactMode::File, ..artifact(format!("http://{at}/{name}")) };
        assert_eq!(
            read(fetch_with(&as_file("a.zip//app-1/bin"), &Config::default()).unwrap().join("run")),
            "hello"
        );
        assert_fails(fetch_with(&as_file("a.zip"), &Config::default()), "one file");
    });
}

#[test]
fn checksums_and_limits_are_held_to() {
    capped(|| {
        let at = Server::plain().address;
        shell(MAKE_TREE);
        let sum =
            shell("head -c 99999 /dev/zero | gzip > z.gz; sha256sum a.tar | tee SUMS | cut -c-64");
        fetch(format!("http://{at}/a.tar?checksum=sha256:{sum}")).unwrap();
        fetch(format!("http://{at}/a.tar?checksum=file:http://{at}/SUMS")).unwrap();
        assert_fails(fetch(format!("http://{at}/z.gz?checksum={sum}")), &format!("and not {sum}"));
        assert_fails(
            fetch(format!("http://{at}/z.gz?checksum=file:http://{at}/SUMS")),
            "does not name",
        );

        let detour = |hops| format!("http://{at}/{}a.tar", format!("to/http:~{at}/").repeat(hops));
        fetch(detour(10)).unwrap();
        assert_fails(fetch(detour(11)), "redirects more than 10 times");

        write_bomb("fifo.tar.zst", tar::EntryType::Fifo, 8 << 30);
        write_bomb("name.tar.zst", tar::EntryType::GNULongName, 8 << 30);
        assert_fails(fetch(format!("http://{at}/name.tar.zst")), "out of memory");

        let (all, http_timeout) = (Config::default, std::time::Duration::from_millis(200));
        for (name, config, setting) in [
            ("a.tar", Config { max_download_bytes: 999, ..all() }, "http_max_size"),
            ("z.gz", Config { max_unpacked_bytes: 99_998, ..all() }, "decompression_size_limit"),
            (
                "fifo.tar.zst",
                Config { max_unpacked_bytes: 999, ..all() },
                "decompression_size_limit",
            ),
            ("a.tar", Config { max_unpacked_files: 2, ..all() }, "decompression_file_count_limit"),
            ("hang", Config { http_timeout, ..all() }, "http_read_timeout"),
        ] {
            assert_fails(fetch_with(&artifact(format!("http://{at}/{name}")), &config), setting);
        }
    });
}

#[test]
fn credentials_go_to_their_own_server_alone_and_into_no_error() {
    isolated(|| {
        let (own, other) = (Server::plain(), Server::plain());
        shell("mkdir private; echo mine | tee private/f > f");
        let fetch = |path: &str| {
            let source = format!("http://me:hunter2@{}/{path}?token=hunter2", own.address);
            let headers = [("X-Token".to_owned(), "hunter2".to_owned())].into();
            fetch_with(&Artifact { headers, ..artifact(source) }, &Config::default())
        };
        assert_eq!(
            read(fetch(&format!("to/http:~{}/private/f", own.address)).unwrap().join("f")),
            "mine"
        );
        assert!(own.requests().iter().all(|head| head.contains("x-token: hunter2")));
        fetch(&format!("to/http:~{}/f", other.address)).unwrap();
        let [head] = &other.requests()[..] else { panic!() };
        assert!(!head.contains("hunter2") && !head.contains("authorization"), "{head}");

        assert_fails(fetch("missing"), "404");
        assert_fails(fetch("to/http:~127.0.0.1:1/f"), "refused");
    });
}

#[test]
fn a_certificate_is_verified_unless_the_job_says_insecure() {
    isolated(|| {
        shell("echo hello > f");
        let secure = artifact(format!("https://{}/f", Server::with_tls().address));
        assert_fails(fetch_with(&secure, &Config::default()), "certificate");
        let local = fetch_with(&Artifact { insecure: true, ..secure }, &Config::default());
        assert_eq!(read(local.unwrap().join("f")), "hello");
    });
}

#[test]
fn a_delivery_follows_no_link_of_the_tasks_and_is_finished_after_a_failure() {
    isolated(|| {
        shell(MAKE_TREE);
        shell("mkdir -p outside local/app-1/twin; echo kept > local/app-1/own");
        let local = scratch().join("local");
        symlink(scratch().join("outside"), local.join("app-1/bin")).unwrap();
        let source = artifact(format!("http://{}/a.tar", Server::plain().address));
        let shelf = shelve(&request(&source, &Config::default())).unwrap();
        let deliver = || shelf.deliver(File::open(&local).unwrap(), None);

        assert!(deliver().unwrap_err().to_string().contains("a directory is in the way"));
        assert_eq!(shelf.stock().unwrap(), Stock::Whole);
        shell("rmdir local/app-1/twin");
        deliver().unwrap();
        assert_eq!(shelf.stock().unwrap(), Stock::Delivered);
        assert_eq!(
            shell("ls outside; cat local/app-1/own local/app-1/link local/app-1/twin"),
            "kept\nhello\nhello"
        );
    });
}

#[test]
fn what_is_delivered_into_memory_is_fetched_again_after_a_reboot() {
    isolated(|| {
        shell(MAKE_TREE);
        let source = artifact(format!("http://{}/a.tar", Server::plain().address));
        let shelf = shelve(&request(&source, &Config::default())).unwrap();
        shelf.deliver(File::open("/run").unwrap(), None).unwrap();
        assert_eq!(
            (read("/run/app-1/link"), shelf.stock().unwrap()),
            ("hello".into(), Stock::Delivered)
        );
        assert_eq!(
            Shelf { boot: model::BootId::from_u128(1), ..shelf }.stock().unwrap(),
            Stock::Absent
        );
    });
}
