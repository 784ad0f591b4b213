//! Random archives that aim at files beside their layer.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use oci::bundle::root_files::RootFiles;
use oci::layer;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};

use crate::support::*;

const CASES: u32 = 1500;
const SECRET: &str = "only the host has this";

/// Few names, so that entries meet. No symlink climbs more than two levels, and the layer is deep
/// in the test's own directory, so even broken code harms nothing else.
fn entries(outside: &str) -> impl Strategy<Value = Vec<Entry>> + use<> {
    let targets = [
        "a",
        "b",
        "a/file",
        "b/file",
        "a/b",
        "..",
        "../outside",
        "../outside/file",
        "../../outside",
    ];
    let absolute = [outside.to_owned(), format!("{outside}/file")];
    let target = select([&targets.map(String::from)[..], &absolute].concat());
    let names =
        ["a", "b", "a", "b", "a/file", "b/file", "a/b", "a/new/deep", "a/outside/file", "b/."];
    let markers = [".wh.a", "a/.wh.file", "b/.wh..wh..opq", ".wh..wh..opq"];
    let name = select([&names[..], &markers].concat()).prop_map(String::from);
    let path = prop_oneof![12 => name, 1 => target.clone()];
    let entry = (0..7, path, target).prop_map(|(kind, path, target)| {
        let entry = match kind {
            0 => file(&path, "from the archive"),
            1 => directory(&path),
            2 => hard_link(&path, &target),
            3 => entry(tar::EntryType::Fifo, &path),
            _ => symlink(&path, &target),
        };
        entry.mode(0o4777).owner(7).xattr("user.mark", "x")
    });
    vec(entry, 1..7)
}

/// Any change to a file, even a new link to it, moves its `ctime`.
fn state(outside: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    let changed = |path: &Path| path.metadata().map(|it| (it.ctime(), it.ctime_nsec())).ok();
    (listing(outside), description(outside), changed(outside), changed(&outside.join("file")))
}

#[test]
fn no_archive_reaches_outside_its_layer() {
    testkit::isolated(|| {
        let world = mount("tmpfs", "size=64m").join("deep/".repeat(16));
        let outside = world.join("outside");
        fs::create_dir_all(&outside).unwrap();
        fs::write(outside.join("file"), SECRET).unwrap();
        let before = state(&outside);
        let places = ["lower", "upper", "copy"].map(|name| world.join(name));
        let unpacked = Cell::new(0);

        let config = Config::with_cases(CASES);
        let layer = || {
            (entries(outside.to_str().unwrap()), prop::option::weighted(0.1, any::<(Index, u8)>()))
        };
        let result = TestRunner::new(config).run(&[layer(), layer()], |archives| {
            for place in &places {
                linux::remove_tree(place).unwrap();
                fs::create_dir(place).unwrap();
            }
            for (index, (entries, damage)) in archives.iter().enumerate() {
                let mut archive = tar(entries);
                if let Some((at, byte)) = damage {
                    *at.get_mut(&mut archive) = *byte;
                }
                let lower = listing(&places[0]);
                let result = layer::unpack(&archive[..], &places[index])
                    .and_then(|layer| layer.rest_on(&places[index], &places[..index]));
                unpacked.set(unpacked.get() + u32::from(result.is_ok()));
                prop_assert!(!result.as_ref().is_err_and(layer::Error::may_pass), "{result:?}");
                prop_assert!(index == 0 || listing(&places[0]) == lower);
            }
            let files = RootFiles::new(&places[..2]);
            for path in ["a", "b", "a/file", "b/file", "a/outside/file"] {
                prop_assert_ne!(files.read(path.as_ref()).ok().flatten(), Some(SECRET.into()));
            }
            files.copy_directory("/".as_ref(), &places[2]).unwrap();
            prop_assert_eq!(&state(&outside), &before);
            prop_assert_eq!(fs::read_dir(&world).unwrap().count(), places.len() + 1);
            Ok(())
        });
        result.unwrap();
        assert!(unpacked.get() > CASES / 2, "only {} archives were accepted", unpacked.get());
    });
}
