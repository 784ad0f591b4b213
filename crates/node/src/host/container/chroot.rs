//! The parts of the host that an `exec` task sees, and the search for its command among them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::{if_present, path_of};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

/// Something of the host, and where a task sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Place {
    pub on_host: PathBuf,
    pub in_task: PathBuf,
}

#[derive(Debug, Default)]
pub(super) struct Chroot {
    /// Their paths on the host hold no symlink.
    pub binds: Vec<Place>,
    /// Names in the root that are symlinks into a bind, as `bin` is where `/usr` is merged. A second
    /// bind would break the relative symlinks in them.
    pub links: Vec<(OsString, PathBuf)>,
}

impl Chroot {
    /// What the host does not have is left out.
    pub fn survey(wanted: &BTreeMap<PathBuf, PathBuf>) -> linux::Result<Self> {
        let mut found = Vec::new();
        for (source, in_task) in wanted {
            let real = if_present(source.canonicalize().context("resolve", source))?;
            found.extend(real.map(|on_host| Place { on_host, in_task: in_task.clone() }));
        }
        let mut chroot = Self::default();
        for place in &found {
            let is_in_root = place.in_task.parent() == Some(Path::new("/"));
            let holds_it = |other: &Place| {
                other != place
                    && other.on_host == other.in_task
                    && place.on_host.starts_with(&other.on_host)
            };
            match place.in_task.file_name().filter(|_| is_in_root && found.iter().any(holds_it)) {
                Some(name) => chroot.links.push((name.to_owned(), place.on_host.clone())),
                None => chroot.binds.push(place.clone()),
            }
        }
        Ok(chroot)
    }

    /// The names in the root that must be directories, so that each bind is where its masks are.
    pub fn top_directories(&self) -> impl Iterator<Item = &str> {
        let is_link = |name: &&str| self.links.iter().any(|(link, _)| link == *name);
        let in_directories =
            self.binds.iter().filter(|it| it.in_task.iter().count() > 2 || it.on_host.is_dir());
        let names = in_directories.filter_map(|place| place.in_task.iter().nth(1)?.to_str());
        names.filter(move |name| !is_link(name))
    }

    /// Where the host has what a task sees at `path`.
    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let bound = self.binds.iter().map(|place| (place.in_task.clone(), &place.on_host));
        let linked = self.links.iter().map(|(name, target)| (Path::new("/").join(name), target));
        let covering = bound.chain(linked).filter(|(in_task, _)| path.starts_with(in_task));
        let (in_task, on_host) = covering.max_by_key(|(in_task, _)| in_task.iter().count())?;
        Some(on_host.iter().chain(path.strip_prefix(in_task).ok()?).collect())
    }

    /// Each place where a task would see the host's `path`, other than as a bind of its own.
    pub fn sightings<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.binds.iter().filter_map(move |place| {
            let inside = path.strip_prefix(&place.on_host).ok();
            Some(place.in_task.join(inside.filter(|it| !it.as_os_str().is_empty())?))
        })
    }
}

/// A relative `command`, as the task sees it, in the first place that has it. As in Nomad, a file in
/// one of the task's `own` places is made executable.
pub(super) fn find_command(command: &str, own: &[Place], others: &[Place]) -> Option<PathBuf> {
    if command.starts_with('/') {
        return None;
    }
    let look = |place: &Place| Some((entry(&place.on_host, command)?, place.in_task.join(command)));
    if let Some((file, path)) = own.iter().find_map(look) {
        make_executable(&file);
        return Some(path);
    }
    others.iter().find_map(look).map(|(_, path)| path)
}

/// What is at `path` under `directory`, unless that is a directory. A symlink is returned as itself,
/// since it is the task's root that gives it a meaning.
fn entry(directory: &Path, path: &str) -> Option<File> {
    let (flags, mode) = (OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let directory = open(directory, flags, mode).ok()?;
    let file = File::from(openat2(directory, path, flags, mode, ResolveFlags::BENEATH).ok()?);
    (!file.metadata().ok()?.is_dir()).then_some(file)
}

fn make_executable(file: &File) {
    let regular = file.metadata().ok().filter(fs::Metadata::is_file);
    if let Some(mode) = regular.map(|it| it.permissions().mode()).filter(|mode| mode & 0o111 == 0) {
        // If this fails, so does the start, which says why.
        let _ = fs::set_permissions(path_of(file), Permissions::from_mode(mode & 0o777 | 0o111));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn what_is_missing_is_left_out_and_a_merged_directory_is_a_link() {
        let scratch = tempfile::tempdir().unwrap();
        let host = scratch.path().canonicalize().unwrap();
        let usr = host.join("usr");
        fs::create_dir_all(usr.join("bin")).unwrap();
        symlink("usr/bin", host.join("bin")).unwrap();
        let mut wanted: BTreeMap<_, _> =
            ["bin", "lib32"].map(|name| (host.join(name), Path::new("/").join(name))).into();
        let alone = Chroot::survey(&wanted).unwrap();
        assert_eq!(alone.binds, [Place { on_host: usr.join("bin"), in_task: "/bin".into() }]);
        assert_eq!(Vec::from_iter(alone.sightings(&usr.join("bin/x"))), [Path::new("/bin/x")]);

        wanted.insert(usr.clone(), usr.clone());
        let merged = Chroot::survey(&wanted).unwrap();
        assert_eq!(
            (merged.binds.len(), &merged.links),
            (1, &vec![("bin".into(), usr.join("bin"))])
        );
        assert_eq!(merged.on_host("/bin/sh".as_ref()), Some(usr.join("bin/sh")));
        assert_eq!(merged.on_host("/etc".as_ref()), None);
    }

    #[test]
    fn a_command_is_made_executable_but_never_through_a_symlink() {
        let scratch = tempfile::tempdir().unwrap();
        let (local, outside) = (scratch.path().join("local"), scratch.path().join("outside"));
        fs::create_dir(&local).unwrap();
        for file in [&local.join("run"), &outside] {
            fs::write(file, "").unwrap();
        }
        symlink(&outside, local.join("link")).unwrap();
        symlink("..", local.join("up")).unwrap();
        let own = [Place { on_host: local.clone(), in_task: "/local".into() }];
        for (command, expected) in [
            ("run", Some("/local/run")),
            ("link", Some("/local/link")),
            ("up/outside", None),
            ("../outside", None),
            ("/run", None),
        ] {
            assert_eq!(find_command(command, &own, &[]), expected.map(PathBuf::from), "{command}");
        }
        let is_executable =
            |path: &Path| path.metadata().unwrap().permissions().mode() & 0o111 != 0;
        assert!(is_executable(&local.join("run")) && !is_executable(&outside));
    }
}
