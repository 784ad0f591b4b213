//! What overlayfs makes of unpacked layers.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use oci::bundle::root_files::RootFiles;
use oci::layer;
use tar::EntryType::{Block, Char, Fifo};

use crate::support::*;

/// Everything for the owner, the user 7 and the mask, and nothing for the rest.
const ACL: &[u8] = b"\x02\0\0\0\x01\0\x07\0\xff\xff\xff\xff\x02\0\x07\0\x07\0\0\0\
    \x04\0\0\0\xff\xff\xff\xff\x10\0\x07\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff";

fn base() -> Vec<u8> {
    let long = format!("usr/{}", "n".repeat(255));
    let mut entries = vec![
        directory("./"),
        directory("tmp/").mode(0o1777).xattr("user.purpose", "scratch"),
        directory("usr").mode(0o2555).owner(5).record("mtime", "77.125"),
        directory("usr/lib"),
        symlink("lib", "/usr/lib").owner(3),
        file("lib/through-a-symlink", "x"),
        file("/usr/setuid", "x").mode(0o6711).owner(3_000_000),
        file("usr/capable", "x").owner(9).xattr("security.capability", CAPABILITY),
        file("usr/old", "").mode(0).record("mtime", "-1.5").record("uid", "70000"),
        file(&long, vec![7; 300_000]).xattr("user.lines", "a\nb=c"),
        hard_link("usr/linked", &long),
        symlink("usr/far", &long),
        hard_link("usr/linked-symlink", "usr/far"),
        entry(Fifo, "usr/fifo").mode(0o620).owner(4),
        directory("dev"),
        device(Char, "dev/null", 1, 3).mode(0o666),
        device(Block, "dev/disk", 4000, 70_000).owner(6),
        file("twice", "first"),
        hard_link("keeps-the-first", "twice"),
        file("twice", "second"),
        file("removed-file", ""),
        file("becomes-a-directory", ""),
    ];
    for name in ["removed", "emptied", "remade", "becomes-a-file", "becomes-a-symlink", "flips"] {
        entries.extend([directory(name), directory(&format!("{name}/inner"))]);
        entries.extend([file(&format!("{name}/old"), ""), file(&format!("{name}/inner/old"), "")]);
    }
    tar(&entries)
}

fn changes() -> Vec<u8> {
    tar(&[
        file("tmp/has-no-parent-entry", ""),
        file("usr/lib/nor-has-this", ""),
        file(".wh.removed-file", ""),
        file(".wh.removed", ""),
        directory("emptied").mode(0o700),
        file("emptied/inner/new", ""),
        file("emptied/.wh..wh..opq", ""),
        file("emptied/.wh.old", ""),
        directory("emptied/inner"),
        file(".wh.remade", ""),
        directory("remade"),
        file("remade/new", ""),
        file("outlives-its-whiteout", ""),
        file(".wh.outlives-its-whiteout", ""),
        file("becomes-a-file", ""),
        symlink("becomes-a-symlink", "tmp"),
        directory("becomes-a-directory"),
        directory("flips"),
        directory("flips/deep"),
        file("flips", ""),
        directory("flips").owner(1),
        directory("flips").owner(2),
        directory("flips/deep"),
    ])
}

fn unpacked_by_umoci(archives: &[Vec<u8>]) -> Option<PathBuf> {
    let (umoci, work) = (testkit::program("umoci")?, new_directory());
    let umoci = |line: &str| run(Command::new(&umoci).current_dir(&work).args(line.split(' ')));
    umoci("init --layout image");
    umoci("new --image image:x");
    for archive in archives {
        fs::write(work.join("layer.tar"), archive).unwrap();
        umoci("raw add-layer --image image:x layer.tar");
    }
    umoci("raw unpack --image image:x root");
    Some(work.join("root"))
}

#[test]
fn an_overlay_of_layers_is_what_umoci_unpacks() {
    testkit::isolated(|| {
        let archives = [base(), changes(), tar(&[file("usr/.wh.old", ""), directory("removed")])];
        let Some(theirs) = unpacked_by_umoci(&archives) else { return };
        let layers = unpack_all(&archives);
        let ours = mount_overlay(&layers);
        let mut expected = listing(&theirs);
        assert_same(&listing(&ours), &expected);
        assert_eq!(xattrs(&ours.join("usr/capable"))["security.capability"], CAPABILITY);
        assert_eq!(ours.join("tmp").metadata().unwrap().mode(), 0o41777);

        let copy = new_directory();
        assert!(RootFiles::new(&layers).copy_directory("/".as_ref(), &copy).unwrap());
        expected.retain(|name, _| !name.starts_with("dev/"));
        assert_same(&listing(&copy), &expected);
    });
}

#[test]
fn an_opaque_root_hides_every_lower_layer() {
    testkit::isolated(|| {
        let top = tar(&[file("tmp/new", ""), file("twice", ""), file(".wh..wh..opq", "")]);
        let root = mount_overlay(&unpack_all(&[base(), top]));
        assert_eq!(Vec::from_iter(listing(&root).into_keys()), ["tmp", "tmp/new", "twice"]);
        assert_eq!(root.join("tmp").metadata().unwrap().mode(), 0o40755);
    });
}

#[test]
fn a_layer_is_unpacked_apart_from_those_below() {
    testkit::isolated(|| {
        let stands_alone = |entries: &[Entry]| {
            layer::unpack(&tar(entries)[..], &new_directory()).unwrap().stands_alone()
        };
        assert!(stands_alone(&[file("a/b", ""), directory("a"), file(".wh.c", "")]));
        assert!(!stands_alone(&[file("a/b", "")]));
        assert!(!stands_alone(&[file(".wh..wh..opq", "")]));

        let top = tar(&[
            file("lib/new", ""),
            // Some builders list what was in a directory that they replace or remove.
            symlink("becomes-a-symlink", "emptied"),
            file("becomes-a-symlink/.wh.old", ""),
            file("removed/.wh.old", ""),
            file(".wh.removed", ""),
            file(".wh..wh.plnk/1.2", ""),
        ]);
        let root = mount_overlay(&unpack_all(&[base(), top]));
        let names = listing(&root);
        assert!(root.join("lib").symlink_metadata().unwrap().is_dir());
        assert!(names.contains_key("lib/new") && names.contains_key("emptied/old"));
        assert!(!names.contains_key("removed") && !names.keys().any(|name| name.contains(".wh.")));
    });
}

#[test]
fn an_archive_sets_only_attributes_of_its_own() {
    testkit::isolated(|| {
        let steering = directory("d")
            .xattr("trusted.overlay.opaque", "y")
            .xattr("trusted.overlay.redirect", "/elsewhere")
            .xattr("user.overlay.opaque", "y")
            .xattr("security.SMACK64", "_")
            .xattr("com.apple.provenance", "x")
            .xattr("system.posix_acl_default", ACL);
        let entries = [steering, file("d/f", ""), symlink("d/s", "f").xattr("user.a", "b")];
        let layer = unpack_all(&[tar(&entries)]).remove(0);
        assert_eq!(
            xattrs(&layer.join("d")),
            [("system.posix_acl_default".into(), ACL.into())].into()
        );
        assert_eq!(xattrs(&layer.join("d/f")), [].into());
    });
}
