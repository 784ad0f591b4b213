//! Judges what is left on the host by looking at the host, never by asking Tentpeg.

use std::fmt::Debug;
use std::path::Path;

use testkit::{Process, wait_for_ok};

use super::volume;

/// Waits until no task has a process, a keeper or a cgroup. Agents may still be running.
#[track_caller]
pub fn wait_until_no_task_is_left() {
    wait_for_ok("no task is left", || {
        let mut processes = testkit::processes();
        processes.retain(|process| !is_agent_or_spawner(process) && !is_standing_plugin(process));
        processes.retain(|process| !is_registry(process));
        let mut cgroups = testkit::cgroups();
        cgroups.retain(|cgroup| in_an_agents_tree(cgroup) && !is_an_agents_own(cgroup));
        none(processes).and(none(cgroups))
    });
}

/// Waits until there is no process at all, and no cgroup, mount, loop device or run directory of an
/// agent.
#[track_caller]
pub fn wait_until_nothing_is_left() {
    wait_for_ok("nothing is left", || {
        let mut cgroups = testkit::cgroups();
        cgroups.retain(|cgroup| in_an_agents_tree(cgroup));
        let mut mounts = testkit::mounts();
        let [run, secrets] = ["/run/tentpeg", "/run/tentpeg-secrets"].map(Into::into);
        let places = [testkit::scratch(), run, secrets, volume::MOUNT_ROOTS.into()];
        mounts.retain(|mount| places.iter().any(|place| mount.path.starts_with(place)));
        let run_dirs = places[1..].iter().flat_map(|it| it.read_dir()).flatten().collect();
        let files = none(mounts).and(none(run_dirs)).and(none(volume::loop_files()));
        none(testkit::processes()).and(none(cgroups)).and(files)
    });
}

fn is_agent_or_spawner(process: &Process) -> bool {
    let word = |index: usize| process.argv.get(index).map_or("", |word| word.trim());
    word(0) == "tentpeg-spawner" || matches!(word(1), "agent" | "dev")
}

/// One that an agent or the test has started, and so no task.
fn is_standing_plugin(process: &Process) -> bool {
    let is_strict = process.argv.iter().any(|word| word == "testplugin");
    volume::is_local_plugin(process) || (is_strict && process.parent == std::process::id())
}

fn is_registry(process: &Process) -> bool {
    process.argv.first().is_some_and(|program| program.ends_with("/docker-registry"))
}

fn in_an_agents_tree(cgroup: &Path) -> bool {
    cgroup.ancestors().any(is_tree_root)
}

fn is_an_agents_own(cgroup: &Path) -> bool {
    is_tree_root(cgroup)
        || (cgroup.parent().is_some_and(is_tree_root)
            && ["keepers", "shared"].iter().any(|name| cgroup.ends_with(name)))
}

fn is_tree_root(cgroup: &Path) -> bool {
    cgroup.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tentpeg."))
}

fn none<T: Debug>(left: Vec<T>) -> Result<(), String> {
    if left.is_empty() { Ok(()) } else { Err(format!("{left:#?}")) }
}
