//! Mount tables.

#![cfg_attr(fuzzing, no_main)]

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fuzz::seeds::{self, Seeds};
use linux::mount::{Mount, MountTable};

fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let own = MountTable::own().expect("the table is readable");
    let own = own.mounts.iter().flat_map(line).collect();
    [vec![own], seeds::lines("/proc/self/mountinfo"), seeds::literals("crates/linux/src", " - ")]
        .concat()
}

/// A mount reads back as it is written, and the walk to it ends, whatever its parents.
fn check(input: &[u8]) {
    let Ok(table) = MountTable::parse(input) else { return };
    for mount in &table.mounts {
        let again = MountTable::parse(&line(mount)).expect("a mount that was written is read");
        assert_eq!(Vec::from_iter(again.mounts.iter().map(line)), [line(mount)]);
        assert_eq!((&again.mounts[0].root, &again.mounts[0].point), (&mount.root, &mount.point));
        assert!(again.is_visible(&again.mounts[0]));
    }
    if let Some(last) = table.mounts.last() {
        table.is_visible(last);
        table.is_peer_of_parent(&last.point);
    }
}

/// As the kernel writes it.
fn line(mount: &Mount) -> Vec<u8> {
    let Mount { id, device, root, point, filesystem, options, .. } = mount;
    let start = format!("{id} 0 {device} ");
    let end = format!(" {} - {filesystem} none {}\n", options[0], options[1..].join(","));
    [start.as_bytes(), &escape(root), b" ", &escape(point), end.as_bytes()].concat()
}

fn escape(path: &Path) -> Vec<u8> {
    let escape = |byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![*byte],
    };
    path.as_os_str().as_bytes().iter().flat_map(escape).collect()
}
