use std::process::Command;

use model::Timestamp;
use model::disk::{Parcel, Piece};
use proptest::prelude::*;
use testkit::{isolated, scratch};

use super::*;
use crate::task_dirs;

fn tasks() -> [TaskName; 1] {
    ["db".into()]
}

fn estate(allocs: &Path, number: u128) -> Estate {
    let estate = Estate { allocs: allocs.to_owned(), alloc: AllocId::from_u128(number) };
    task_dirs::create_plain(&estate.directory(), "db").unwrap();
    estate
}

fn shell(estate: &Estate, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).current_dir(estate.directory()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

const FILL: &str = r#"echo log > alloc/logs/db; cd db/local; mkdir -p a/b a.b; echo x > a/b/f; echo y > a.b/"$(printf '\377')"
    head -c 3500000 /dev/urandom > big; truncate -s 64M sparse; echo end >> sparse; : > empty
    ln big twin; ln a/b/f ../../alloc/data/twin; ln -s /etc link; mkfifo fifo
    chown -h 7:8 big link a; chmod 4750 big; chmod 500 a/b"#;

fn describe(estate: &Estate) -> String {
    let script = "find alloc/data db/local -printf '%p %y %m %U:%G %T@ %l\\n' -type f -printf '%p %n %s\\n' \
        -size -9M -exec cksum {} + | LC_ALL=C sort; tail -c 4 db/local/sparse";
    shell(estate, script)
}

#[test]
fn a_copy_is_exact_though_each_side_dies_after_every_other_parcel() {
    isolated(|| {
        let (old, new) = (estate(&scratch(), 1), estate(&scratch(), 2));
        shell(&old, FILL);
        let (mut tries, mut bytes) = (0, 0);
        while let Stage::Awaited(resume) = new.stage().unwrap() {
            let mut packer = Packer::new(&old, resume).unwrap();
            for syncs in [true, false] {
                let parcel = packer.pack().unwrap();
                bytes += serde_json::to_string(&parcel).unwrap().len();
                new.receive(&parcel, syncs).unwrap();
                if parcel.next.is_none() {
                    break;
                }
            }
            tries += 1;
            assert!(tries < 6, "it starts over");
        }
        assert_eq!(shell(&new, "ls db/local"), "");
        new.install(&tasks()).unwrap();
        assert_eq!(describe(&new), describe(&old));
        assert!(tries > 1 && bytes < 12 << 20, "{tries} tries, {bytes} bytes");
        assert_eq!(
            (new.stage().unwrap(), shell(&new, "ls alloc/logs")),
            (Stage::Settled, String::new())
        );
    });
}

#[test]
fn a_disk_is_taken_back_from_an_heir_that_never_started() {
    isolated(|| {
        let [first, second, third] = [1, 2, 3].map(|number| estate(&scratch(), number));
        shell(&first, FILL);
        let expected = describe(&first);
        for heir in [&second, &second, &third] {
            heir.take_from(first.alloc, &tasks()).unwrap();
            assert_eq!(describe(heir), expected);
        }
        linux::remove_tree(&third.directory()).unwrap();
        assert!(matches!(Packer::new(&first, None), Err(Error::Gone(_))));
    });
}

#[test]
fn no_mount_is_entered_and_no_link_in_a_parts_place_is_followed() {
    isolated(|| {
        let [old, copy, heir] = [1, 2, 3].map(|number| estate(&scratch(), number));
        let script = "mkdir -p ../host alloc/data/mount; echo s > ../host/secret
            mount --bind ../host alloc/data/mount; rmdir db/local; ln -s ../../host db/local";
        shell(&old, script);
        copy.receive(&Packer::new(&old, None).unwrap().pack().unwrap(), true).unwrap();
        copy.install(&tasks()).unwrap();
        assert_eq!(shell(&copy, "find alloc/data db/local"), "alloc/data\ndb/local\n");
        shell(&old, "umount alloc/data/mount");
        heir.take_from(old.alloc, &tasks()).unwrap();
        assert_eq!(shell(&heir, "ls db/local/ ../host"), "../host:\nsecret\n\ndb/local/:\n");
    });
}

fn any_path() -> impl Strategy<Value = Data> {
    r"(\.\./)?(a|b|victim|\.\.)(/(a|victim|\.\.))?".prop_map(|path| Data(path.into_bytes()))
}

fn any_piece() -> impl Strategy<Value = Piece> {
    prop_oneof![
        Just(Piece::Directory),
        Just(Piece::File { size: 1 }),
        Just(Piece::Fifo),
        Just(Piece::Bytes { offset: 0, data: Data(b"new".to_vec()) }),
        Just(Piece::Attributes { uid: 7, gid: 7, mode: 0o777, modified_at: Timestamp(-1) }),
        any_path().prop_map(|target| Piece::Symlink { target }),
        any_path().prop_map(|original| Piece::HardLink { original }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_parcels_reach_outside_the_copy(pieces in prop::collection::vec((any_path(), any_piece()), 1..24)) {
        use std::os::unix::fs::MetadataExt;
        let allocs = tempfile::tempdir().unwrap();
        let new = Estate { allocs: allocs.path().to_owned(), alloc: AllocId::from_u128(1) };
        fs::create_dir(new.directory()).unwrap();
        let victim = new.make_notes().unwrap().join("victim");
        fs::write(&victim, "kept").unwrap();
        let look = || victim.metadata().map(|it| (it.mode(), it.uid(), it.nlink(), it.mtime())).unwrap();
        let before = look();
        for piece in pieces {
            let next = Some(Bookmark { of: new.alloc, path: piece.0.clone(), offset: 0 });
            let _ = new.receive(&Parcel { pieces: vec![piece], next }, false);
        }
        prop_assert_eq!((look(), fs::read(&victim).unwrap()), (before, b"kept".to_vec()));
        let names = names_in(&new.notes()).unwrap();
        prop_assert!(names.iter().all(|name| name == "victim" || name == INCOMING));
    }
}
