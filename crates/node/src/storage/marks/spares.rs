//! Synced copies of the marks of named volumes' claims, beside the default disk.
//!
//! A Docker plugin may count a mount's ID across a reboot, which takes the marks. If the ledger is
//! lost too, the server still names its own claims, but it never knew these.

use std::path::PathBuf;

use linux::files::{if_present, names_in, remove_file};
use linux::{Context, apart};
use model::{PluginId, VolumeHandle};
use reconcile::Level;

use super::{Mark, Marks, Subject, read};
use crate::files::{make_directory, sync_directory};
use crate::layout::{claim_name, digest};
use crate::storage::PRIVATE;

const DRAFT_SUFFIX: &str = ".draft";

impl Marks {
    /// A spare is read only where its mark is lost, so it says that the claim must be undone.
    pub fn keep_spare(&self, handle: &VolumeHandle, of: &Subject) -> linux::Result<()> {
        let Some(path) = self.spare(handle, of) else { return Ok(()) };
        let text = serde_json::to_vec(&self.new_mark(handle, of, Level::Falling));
        let (text, directory) = (text.context("encode", &path)?, self.spares());
        let draft = self.spare_draft(handle);
        apart(move || {
            if path.exists() {
                return sync_directory(&directory);
            }
            make_directory(&directory, PRIVATE)?;
            linux::durable::put_in_place(&path, &draft, &text)?;
            directory.ancestors().take(3).try_for_each(sync_directory)
        })
    }

    pub fn drop_spare(&self, handle: &VolumeHandle, of: &Subject) -> linux::Result<()> {
        let Some(path) = self.spare(handle, of) else { return Ok(()) };
        let (directory, draft) = (self.spares(), self.spare_draft(handle));
        apart(move || {
            remove_file(&draft)?;
            remove_file(&path)?;
            if_present(sync_directory(&directory)).map(drop)
        })
    }

    pub(super) fn spares_of(&self, handle: &VolumeHandle) -> Vec<Mark> {
        match handle.plugin.starts_with(PluginId::DOCKER_PREFIX) {
            true => self.read_spares(prefix(handle)),
            false => Vec::new(),
        }
    }

    pub(super) fn all_spares(&self) -> Vec<Mark> {
        self.read_spares(String::new())
    }

    /// They are a last resort, so a disk that has failed holds up nothing for their sake.
    fn read_spares(&self, prefix: String) -> Vec<Mark> {
        let directory = self.spares();
        let found = apart(move || {
            let names = names_in(&directory)?.into_iter();
            let names = names.filter(|it| it.starts_with(&prefix) && !it.ends_with(DRAFT_SUFFIX));
            Ok(names.filter_map(|name| read(&directory.join(name)).transpose()).collect())
        });
        let warn = |error: &linux::Error| tracing::warn!(%error, "a spare mark is unreadable");
        let found: Vec<_> = found.unwrap_or_else(|error| vec![Err(error)]);
        found.into_iter().filter_map(|mark| mark.inspect_err(warn).ok()).collect()
    }

    /// No volume's name starts with a dot.
    fn spares(&self) -> PathBuf {
        self.layout.named_volumes().join(".marks")
    }

    /// `None` for what needs no spare.
    fn spare(&self, handle: &VolumeHandle, of: &Subject) -> Option<PathBuf> {
        let Subject::Claim { id, tag } = of else { return None };
        tag.is_named().then(|| self.spares().join(format!("{}.{}", prefix(handle), claim_name(id))))
    }

    fn spare_draft(&self, handle: &VolumeHandle) -> PathBuf {
        self.spares().join(prefix(handle) + DRAFT_SUFFIX)
    }
}

fn prefix(handle: &VolumeHandle) -> String {
    digest(format!("{}/{}", handle.plugin, handle.id).as_bytes(), 32)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use model::{AllocId, BootId, ClaimId};
    use reconcile::{NamedClaim, Tag};

    use super::*;
    use crate::layout::Layout;

    /// The sample has a spare's name and its content, as the first release with them wrote it.
    #[test]
    fn a_spare_stands_in_for_a_lost_mark_and_keeps_its_format() {
        testkit::isolated(|| {
            let data_dir = testkit::scratch().join("data");
            fs::create_dir(&data_dir).unwrap();
            let marks = Marks { layout: Layout::open(&data_dir).unwrap(), boot: BootId::MAX };
            let handle = VolumeHandle { plugin: "docker.disks".into(), id: "data".into() };
            let label = NamedClaim::label(&"main".into(), &handle);
            let id = ClaimId { alloc: AllocId::from_u128(1), label };
            let of = Subject::Claim { id, tag: Tag::named(&handle) };
            let levels =
                || Vec::from_iter(marks.of_volume(&handle).unwrap().iter().map(|it| it.level));

            let sample = include_str!("../../../tests/spare-mark-v1.txt");
            let (name, text) = sample.split_once(' ').unwrap();
            make_directory(&marks.spares(), PRIVATE).unwrap();
            fs::write(marks.spares().join(name), text).unwrap();
            assert_eq!(marks.volumes().unwrap(), [handle.clone()].into());
            marks.drop_spare(&handle, &of).unwrap();
            assert_eq!(levels(), []);

            marks.update(&handle, &of, |mark| mark.level = Level::Up).unwrap();
            marks.keep_spare(&handle, &of).unwrap();
            assert_eq!(levels(), [Level::Up]);
            marks.clear(&handle, &of).unwrap();
            assert_eq!(levels(), [Level::Falling]);
        });
    }
}
