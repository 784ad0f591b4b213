use std::os::unix::fs::symlink;

use linux::vault::Vault;

use super::*;
use crate::files::make_directory;
use crate::task_dirs;

const PLAIN: Access = Access { mode: 0o644, uid: None, gid: None };

fn files_in(root: &Path) -> TaskFiles {
    let alloc_dir = root.join("alloc/id");
    for task in ["db", "web"] {
        task_dirs::create_plain(&alloc_dir, task).unwrap();
    }
    TaskFiles { alloc_dir, task: "db".into(), shared_names: &["/alloc"], secrets: None }
}

#[test]
fn each_spelling_of_a_path_leads_to_its_place_or_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let files = files_in(root.path());
    let on_host = |rest: &str| format!("{}/{rest}", files.alloc_dir.display());
    for (path, place) in [
        ("./local//a/b/c".to_owned(), "db/local/a/b/c"),
        ("/local/d".to_owned(), "db/local/d"),
        ("/etc/e".to_owned(), "db/etc/e"),
        ("../alloc/f".to_owned(), "alloc/f"),
        ("/alloc/data/g".to_owned(), "alloc/data/g"),
        (on_host("db/secrets/h"), "db/secrets/h"),
        (on_host("alloc/i"), "alloc/i"),
    ] {
        files.write(&path, path.as_bytes(), PLAIN).unwrap();
        assert_eq!(std::fs::read_to_string(on_host(place)).unwrap(), path);
        assert_eq!(files.read(&path, 4096).unwrap().unwrap(), path.as_bytes());
    }
    for path in ["../web/local/a", "../../a", "/alloc/../.tentpeg/a", &on_host("web/a"), ".."] {
        assert!(matches!(files.write(path, b"", PLAIN), Err(Error::Outside { .. })), "{path}");
    }
    for path in ["", "local", "local/d/below", "a\0b"] {
        assert!(files.write(path, b"", PLAIN).unwrap_err().is_of_job(), "{path}");
    }
    assert!(matches!(files.read("local/d", 3), Err(Error::TooLarge { .. })));
    assert_eq!(files.read("local/absent", 3).unwrap(), None);
}

#[test]
fn nothing_that_a_task_plants_leads_out_or_blocks() {
    let root = tempfile::tempdir().unwrap();
    let (files, outside) = (files_in(root.path()), root.path().join("outside"));
    let local = files.alloc_dir.join("db/local");
    std::fs::write(&outside, "kept").unwrap();
    symlink(root.path(), local.join("away")).unwrap();
    symlink("../../web", local.join("beside")).unwrap();
    symlink("../tmp", local.join("inside")).unwrap();
    for path in ["local/away/outside", "local/beside/a", "local/away/new/a"] {
        assert!(matches!(files.write(path, b"", PLAIN), Err(Error::Outside { .. })), "{path}");
        assert!(matches!(files.read(path, 9), Err(Error::Outside { .. })), "{path}");
    }
    files.write("local/inside/a", b"", PLAIN).unwrap();

    symlink(&outside, local.join("link")).unwrap();
    std::fs::hard_link(&outside, local.join("twin")).unwrap();
    fs::mkfifoat(fs::CWD, local.join("fifo"), Mode::RWXU).unwrap();
    assert!(matches!(files.read("local/fifo", 9), Err(Error::NotRegular { .. })));
    for path in ["local/link", "local/twin", "local/fifo"] {
        files.write_through(path, b"new", PLAIN).unwrap();
        assert_eq!(files.read(path, 9).unwrap().unwrap(), b"new");
    }
    assert_eq!(std::fs::read(outside).unwrap(), b"kept");
}

#[test]
fn a_file_is_replaced_unless_it_is_unchanged_or_written_through() {
    let root = tempfile::tempdir().unwrap();
    let files = files_in(root.path());
    files.write("local/a", b"first", PLAIN).unwrap();
    let path = files.alloc_dir.join("db/local/a");
    let held = File::open(&path).unwrap();
    let seen = || std::fs::read_to_string(path_of(&held)).unwrap();
    files.write("local/a", b"first", PLAIN).unwrap();
    files.write_through("local/a", b"next", PLAIN).unwrap();
    assert_eq!(seen(), "next");
    files.write("local/a", b"last", Access { mode: 0o460, ..PLAIN }).unwrap();
    assert_eq!((seen().as_str(), path.metadata().unwrap().mode() & 0o7777), ("next", 0o460));
}

#[test]
fn secrets_are_in_memory_of_a_set_size_with_no_mount_on_the_host() {
    testkit::isolated(|| {
        let vault = Vault { root: testkit::scratch().join("vault") };
        std::fs::create_dir(&vault.root).unwrap();
        vault.make().unwrap();
        let compartment = Compartment { vault: vault.clone(), name: "db".into() };
        let files =
            TaskFiles { secrets: Some(compartment.clone()), ..files_in(&testkit::scratch()) };
        let (mounts, wall_in) = (testkit::mounts().len(), || {
            make_directory(&compartment.path(), 0o700).unwrap();
            compartment.wall_in(1 << 20, 0o700, (0, 0)).unwrap();
        });
        wall_in();
        files.write("secrets/key", b"hush", Access { uid: Some(7), ..PLAIN }).unwrap();
        let overflow = files.write("secrets/big", &vec![1; 1 << 20], PLAIN);
        assert!(matches!(overflow, Err(Error::SecretsFull { .. })));

        // As the next agent does.
        vault.make().unwrap();
        wall_in();
        let inside = files.open_directory("secrets").unwrap();
        assert_eq!(linux::files::names_in(&path_of(&inside)).unwrap(), ["key"]);
        assert_eq!(path_of(&inside).join("key").metadata().unwrap().uid(), 7);
        assert!(!files.alloc_dir.join("db/secrets/key").exists());
        assert_eq!(testkit::mounts().len(), mounts);

        linux::remove_tree(&compartment.path()).unwrap();
        wall_in();
        assert_eq!(files.read("secrets/key", 9).unwrap(), None);
        vault.unmake().unwrap();
        assert_eq!(testkit::mounts().len(), mounts - 2);
    });
}
