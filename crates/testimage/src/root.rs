//! Fills a root file system with programs of the host.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::run;

const PASSWD: &str = "\
root:x:0:0::/root:/bin/sh
app:x:1000:1000::/home/app:/bin/sh
nobody:x:65534:65534::/:/bin/sh
";
const GROUP: &str = "root:x:0:\nstaff:x:50:app\napp:x:1000:\nnogroup:x:65534:\n";

/// Adds every applet, `/tmp`, and the users `root`, `nobody` and `app`, who is 1000 and in `staff`.
/// Without busybox, the test is reported as skipped.
#[must_use]
pub fn add_busybox(root: &Path) -> Option<()> {
    let busybox = testkit::program("busybox")?;
    add_program(root, &busybox, "bin/busybox");
    for applet in run(Command::new(busybox).arg("--list")).lines().filter(|it| *it != "busybox") {
        symlink("busybox", root.join("bin").join(applet)).unwrap();
    }
    fs::write(place(root, "etc/passwd"), PASSWD).unwrap();
    fs::write(place(root, "etc/group"), GROUP).unwrap();
    fs::create_dir(root.join("tmp")).unwrap();
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777)).unwrap();
    Some(())
}

/// Copies a program to `path` under `root`, with the libraries that it needs.
pub fn add_program(root: &Path, program: &Path, path: &str) {
    fs::copy(program, place(root, path)).unwrap();
    // It fails for a static program, and then lists nothing.
    let libraries = Command::new("ldd").arg(program).output().unwrap().stdout;
    let libraries = String::from_utf8(libraries).unwrap();
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        fs::copy(library, place(root, library)).unwrap();
    }
}

fn place(root: &Path, path: &str) -> PathBuf {
    let place = root.join(path.trim_start_matches('/'));
    fs::create_dir_all(place.parent().unwrap()).unwrap();
    place
}
