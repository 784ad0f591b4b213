//! Catches a volume being taken away while a task still has it.

use std::fs;
use std::path::Path;

use crate::gate::{Verdict, forbid};
use crate::state::{State, Volume};

/// Refuses to give up `place` while a process has the volume in a mount namespace of its own.
/// `own_mounts` are the plugin's, of which any namespace may hold a copy.
///
/// Binds of one directory all look alike. So where a volume is shared, a process is matched to its
/// place by its allocation's id, and one that cannot be matched gets the benefit of the doubt.
pub(crate) fn forbid_holders(
    state: &State,
    volume: &Volume,
    place: &str,
    own_mounts: &[String],
) -> Verdict<()> {
    let is_shared = volume.published.iter().any(|mount| mount.place != place);
    let namespace_of = |process: &Path| fs::read_link(process.join("ns/mnt")).ok();
    let common = ["/proc/self", "/proc/1"].map(|process| namespace_of(Path::new(process)));
    for process in testkit::processes() {
        let directory = Path::new("/proc").join(process.pid.to_string());
        if common.contains(&namespace_of(&directory))
            || !has_mounted(&directory, volume, own_mounts)
        {
            continue;
        }
        let alloc = alloc_of(&directory);
        let is_at = |place: &str| alloc.as_ref().is_some_and(|alloc| place.contains(alloc));
        let is_lost = state.lost_targets.iter().any(|target| is_at(target));
        let rule = format!("process {} {:?} still has it mounted", process.pid, process.argv);
        forbid(is_at(place) || !(is_shared || is_lost), &rule)?;
    }
    Ok(())
}

fn has_mounted(process: &Path, volume: &Volume, own_mounts: &[String]) -> bool {
    let unique_name = volume.directory.file_name().unwrap().to_str().unwrap();
    let table = fs::read(process.join("mountinfo")).unwrap_or_default();
    String::from_utf8_lossy(&table).lines().any(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, point) = (fields.next().unwrap_or(""), fields.next().unwrap_or(""));
        root.contains(unique_name) && !own_mounts.contains(&point.replace(r"\040", " "))
    })
}

fn alloc_of(process: &Path) -> Option<String> {
    let environment = fs::read(process.join("environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    environment.split('\0').find_map(|it| it.strip_prefix("NOMAD_ALLOC_ID=")).map(str::to_owned)
}
