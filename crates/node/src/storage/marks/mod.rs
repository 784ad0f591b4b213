//! The files that say how far each stage and publish has come. Each holds all that a release needs.
//!
//! | Under the mount root | Is |
//! |---|---|
//! | `volumes/HASH/stage` | the stage's mark |
//! | `volumes/HASH/claim.ALLOC.LABEL` | a claim's mark |
//! | `claims/ALLOC.LABEL/mark` | a link to that, made before anything is mounted beside it |
//!
//! They are not synced: what they describe does not outlast a power cut either. For what does, see
//! [`spares`].

mod spares;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use linux::Context;
use linux::files::{if_present, names_in, remove_file};
use model::{AllocId, BootId, ClaimId, VolumeHandle};
use reconcile::{Level, Tag};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::PRIVATE;
use crate::files::make_directory;
use crate::layout::{Layout, claim_name};

const FORMAT: u32 = 1;
const STAGE: &str = "stage";
const CLAIM_PREFIX: &str = "claim.";
/// One step at a time acts on a volume, so one draft serves all its marks.
const DRAFT: &str = "draft";
const LINK: &str = "mark";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    format: u32,
    pub boot: BootId,
    pub handle: VolumeHandle,
    pub of: Subject,
    pub level: Level,
    /// Its place was seen to be mounted. CSI does not ask that of a stage.
    pub was_mounted: bool,
    /// Where a Docker plugin has the volume, which is bound from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mountpoint: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Subject {
    Stage,
    Claim { id: ClaimId, tag: Tag },
}

#[derive(Debug, Clone)]
pub(super) struct Marks {
    pub layout: Layout,
    pub boot: BootId,
}

impl Marks {
    /// Where the mount is that a mark is about.
    pub fn place(&self, handle: &VolumeHandle, of: &Subject) -> PathBuf {
        match of {
            Subject::Stage => self.layout.staging(handle),
            Subject::Claim { id, .. } => self.layout.claim_target(id),
        }
    }

    pub fn path(&self, handle: &VolumeHandle, of: &Subject) -> PathBuf {
        self.layout.volume(handle).join(match of {
            Subject::Stage => STAGE.to_owned(),
            Subject::Claim { id, .. } => format!("{CLAIM_PREFIX}{}", claim_name(id)),
        })
    }

    /// Makes the mark if there is none, and returns it. One that is unreadable is left as it is,
    /// unless it is damaged.
    pub fn update(
        &self,
        handle: &VolumeHandle,
        of: &Subject,
        change: impl FnOnce(&mut Mark),
    ) -> linux::Result<Mark> {
        let (directory, path) = (self.layout.volume(handle), self.path(handle, of));
        let mut mark = unless_damaged(read(&path))?
            .filter(|mark| mark.boot == self.boot)
            .unwrap_or_else(|| self.new_mark(handle, of, Level::Rising));
        change(&mut mark);
        let (draft, text) = (directory.join(DRAFT), serde_json::to_vec(&mark));
        make_directory(&directory, PRIVATE)?;
        fs::write(&draft, text.context("encode", &path)?).context("write", &draft)?;
        fs::rename(&draft, &path).context("write", &path).map(|()| mark)
    }

    fn new_mark(&self, handle: &VolumeHandle, of: &Subject, level: Level) -> Mark {
        let (boot, handle, of) = (self.boot, handle.clone(), of.clone());
        Mark { format: FORMAT, boot, handle, of, level, was_mounted: false, mountpoint: None }
    }

    /// Lets a claim's mark be found from its allocation's id.
    pub fn link(&self, handle: &VolumeHandle, of: &Subject) -> linux::Result<()> {
        let link = self.place(handle, of).with_file_name(LINK);
        match std::os::unix::fs::symlink(self.path(handle, of), &link).context("create", &link) {
            Err(error) if error.is(Errno::EXIST) => Ok(()),
            result => result,
        }
    }

    pub fn unlink(&self, claim: &ClaimId) -> linux::Result<()> {
        remove_file(&self.layout.claim(claim).join(LINK))
    }

    /// The volume's directory goes with its last mark.
    pub fn clear(&self, handle: &VolumeHandle, of: &Subject) -> linux::Result<()> {
        let directory = self.layout.volume(handle);
        remove_file(&directory.join(DRAFT))?;
        remove_file(&self.path(handle, of))?;
        match fs::remove_dir(&directory).context("remove", &directory) {
            Err(error) if error.is(Errno::NOTEMPTY) => Ok(()),
            result => if_present(result).map(drop),
        }
    }

    /// Fails if any is unreadable, unless it is damaged.
    pub fn of_volume(&self, handle: &VolumeHandle) -> linux::Result<Vec<Mark>> {
        let marks = read_all(&self.layout.volume(handle)).into_iter();
        let marks = marks.filter_map(|mark| unless_damaged(mark.map(Some)).transpose());
        let mut marks = marks.collect::<linux::Result<Vec<_>>>()?;
        let mut spares = self.spares_of(handle);
        spares.retain(|spare| marks.iter().all(|mark| mark.of != spare.of));
        marks.append(&mut spares);
        Ok(marks)
    }

    /// The mark of any one claim on the volume, whatever is in it.
    pub fn any_claim(&self, handle: &VolumeHandle) -> linux::Result<Option<PathBuf>> {
        let directory = self.layout.volume(handle);
        let name = names_in(&directory)?.into_iter().find(|name| name.starts_with(CLAIM_PREFIX));
        Ok(name.map(|name| directory.join(name)))
    }

    /// Those that can be read.
    pub fn of_alloc(&self, alloc: AllocId) -> linux::Result<Vec<Mark>> {
        let (claims, prefix) = (self.layout.claims(), alloc.to_string());
        let names = names_in(&claims)?.into_iter().filter(|name| name.starts_with(&prefix));
        Ok(names.filter_map(|name| read(&claims.join(name).join(LINK)).ok()?).collect())
    }

    /// Each mark on the host, or why it cannot be read.
    pub fn all(&self) -> linux::Result<Vec<linux::Result<Mark>>> {
        let volumes = self.layout.volumes();
        Ok(names_in(&volumes)?.iter().flat_map(|name| read_all(&volumes.join(name))).collect())
    }

    /// A volume none of whose marks can be read has no name to give. An audit shows it.
    pub fn volumes(&self) -> linux::Result<BTreeSet<VolumeHandle>> {
        let readable = self.all()?.into_iter().filter_map(|mark| {
            mark.inspect_err(|error| tracing::warn!(%error, "a volume's mark is unreadable")).ok()
        });
        Ok(readable.chain(self.all_spares()).map(|mark| mark.handle).collect())
    }
}

/// Removes what a crash before a volume's first mark can leave in its directory.
pub(super) fn drop_draft(directory: &Path) -> linux::Result<()> {
    remove_file(&directory.join(DRAFT))
}

fn read_all(directory: &Path) -> Vec<linux::Result<Mark>> {
    let names = match names_in(directory) {
        Ok(names) => names.into_iter(),
        Err(error) => return vec![Err(error)],
    };
    let marks = names.filter(|name| name == STAGE || name.starts_with(CLAIM_PREFIX));
    marks.filter_map(|name| read(&directory.join(name)).transpose()).collect()
}

fn read(path: &Path) -> linux::Result<Option<Mark>> {
    let bytes = if_present(fs::read(path).context("read", path))?;
    bytes.map(|bytes| decode(&bytes).context("read", path)).transpose()
}

/// A damaged mark will never say more than a lost one, and waiting for it would strand its claim.
fn unless_damaged(mark: linux::Result<Option<Mark>>) -> linux::Result<Option<Mark>> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    match mark {
        Err(error) if matches!(error.cause.kind(), InvalidData | UnexpectedEof) => {
            tracing::warn!(%error, "a volume's mark is damaged, and is taken for lost");
            Ok(None)
        }
        mark => mark,
    }
}

fn decode(bytes: &[u8]) -> io::Result<Mark> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(bytes)?.format {
        FORMAT => Ok(serde_json::from_slice(bytes)?),
        found => Err(io::Error::other(format!("it has format {found}, from a newer Tentpeg"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One on each line, as the first release with volumes wrote them.
    #[test]
    fn the_first_format_is_read_and_a_later_one_is_refused() {
        let sample = include_str!("../../../tests/marks-v1.txt");
        let marks: Vec<_> = sample.lines().map(|line| decode(line.as_bytes()).unwrap()).collect();
        assert_eq!((&marks[0].of, marks[0].level), (&Subject::Stage, Level::Up));
        let Subject::Claim { id, tag } = &marks[1].of else { panic!("{marks:?}") };
        assert_eq!((&*id.label, &*tag.volume.id, marks[1].level), ("data", "db", Level::Rising));

        let error = decode(br#"{"format":2}"#).unwrap_err();
        assert!(error.to_string().contains("newer"), "{error}");
    }
}
