//! The steps of one volume. Each marks where it is going, calls the plugin, checks the host against
//! what the plugin said, and only then marks where it has got to.

use std::path::{Path, PathBuf};

use model::protocol::MountTerms;
use model::{ClaimId, Feature, VolumeHandle};
use reconcile::{Level, Plugin, StepResult, Tag, VolumeAction, VolumeSeen};

use super::driver::{Driver, Publication};
use super::liveness::Pulse;
use super::marks::{Mark, Marks, Subject};
use super::{Error, PRIVATE, Storage, places};
use crate::files::make_directory;

pub(super) struct Volume<'a> {
    pub storage: &'a Storage,
    pub handle: &'a VolumeHandle,
}

/// One mark, and the place that it is about. Its methods block.
struct Site {
    marks: Marks,
    handle: VolumeHandle,
    of: Subject,
    place: PathBuf,
}

impl Volume<'_> {
    pub async fn act(&self, action: &VolumeAction) -> Result<StepResult, Error> {
        match action {
            VolumeAction::Look => return self.look().await.map(StepResult::VolumeSeen),
            VolumeAction::Stage(plugin, terms) => self.stage(plugin, terms).await?,
            VolumeAction::Publish { plugin, claim, tag, terms, is_repeat } => {
                self.publish(self.publication(plugin, claim, tag, *is_repeat), terms).await?
            }
            VolumeAction::Grow { plugin, claim, terms } => self.grow(plugin, claim, terms).await?,
            VolumeAction::Unpublish { plugin, claim, tag, terms, is_repeat, is_shared } => {
                let publication = self.publication(plugin, claim, tag, *is_repeat);
                self.unpublish(publication, terms.as_deref(), *is_shared).await?
            }
            VolumeAction::Unstage(plugin, terms) => self.unstage(plugin, terms.as_deref()).await?,
        }
        Ok(StepResult::Done)
    }

    async fn look(&self) -> Result<VolumeSeen, Error> {
        let read = |site: Site| {
            let marks = site.marks.of_volume(&site.handle)?.into_iter();
            let with_levels = marks.map(|mark| Ok((level_of(&site.marks, &mark)?, mark)));
            Ok((with_levels.collect::<linux::Result<Vec<_>>>()?, places::is_mounted(&site.place)?))
        };
        let (marks, is_staged) = self.at(&Subject::Stage, read).await?;
        // A mount that has lost its mark is still there to be taken down.
        let stage = if is_staged { Level::Falling } else { Level::Down };
        let mut seen = VolumeSeen { stage, ..VolumeSeen::default() };
        let mut pulse = Pulse::Alive;
        for (mut level, mark) in marks {
            // Where one mount hangs the rest would too, each at the cost of a wait and a thread.
            if level == Level::Up && mark.was_mounted && pulse != Pulse::Hung {
                pulse = self.pulse(&mark.of).await?;
                if pulse == Pulse::Dead {
                    level = Level::Falling;
                }
            }
            match mark.of {
                Subject::Stage => seen.stage = level,
                Subject::Claim { id, tag } => drop(seen.claims.insert(id, (level, tag))),
            }
        }
        Ok(seen)
    }

    async fn stage(&self, plugin: &Plugin, terms: &MountTerms) -> Result<(), Error> {
        let driver = self.storage.driver(&plugin.endpoint)?;
        let (root, has_stage) = (self.storage.root.clone(), plugin.facts.has(Feature::Stage));
        let leases = self.storage.leases.clone();
        let begin = move |site: Site| {
            root.prepare()?;
            if leases.has_run_out(&site.handle)? {
                return Err(Error::Lapsed { path: site.place });
            }
            site.mark(Level::Rising, false)?;
            if has_stage && !places::is_mounted(&site.place)? {
                make_directory(&site.place, PRIVATE)?;
            }
            Ok(())
        };
        self.at(&Subject::Stage, begin).await?;
        if let Driver::Csi(client) = driver {
            let terms = &self.storage.with_guard_terms(self.handle, terms).await?;
            client.stage(&self.handle.id, &self.staging(plugin), terms, &plugin.facts).await?;
        }
        self.prove_up(&Subject::Stage).await
    }

    async fn publish(&self, publication: Publication<'_>, terms: &MountTerms) -> Result<(), Error> {
        let driver = self.storage.driver(&publication.plugin.endpoint)?;
        let begin = |site: Site| {
            site.mark(Level::Rising, false)?;
            site.marks.keep_spare(&site.handle, &site.of)?;
            make_directory(site.parent(), PRIVATE)?;
            Ok(site.marks.link(&site.handle, &site.of)?)
        };
        self.at(&publication.subject, begin).await?;
        let terms = &self.storage.with_guard_terms(self.handle, terms).await?;
        driver.publish(self.storage, &publication, terms).await?;
        self.prove_up(&publication.subject).await
    }

    /// A plugin that finds a mount in place reports success, even if that mount has died.
    async fn prove_up(&self, of: &Subject) -> Result<(), Error> {
        let is_mounted = self.at(of, |site| Ok(places::is_mounted(&site.place)?)).await?;
        let is_dead = is_mounted && self.pulse(of).await? == Pulse::Dead;
        let prove = move |site: Site| {
            if is_dead {
                site.mark(Level::Falling, true)?;
                Err(Error::Dead { path: site.place })
            } else if is_mounted || site.of == Subject::Stage {
                site.mark(Level::Up, is_mounted).map(drop)
            } else {
                Err(Error::NotMounted { path: site.place })
            }
        };
        self.at(of, prove).await
    }

    async fn pulse(&self, of: &Subject) -> Result<Pulse, Error> {
        let Storage { liveness, lanes, marks, .. } = self.storage;
        liveness.ask(lanes, marks.place(self.handle, of)).await
    }

    async fn grow(
        &self,
        plugin: &Plugin,
        claim: &ClaimId,
        terms: &MountTerms,
    ) -> Result<(), Error> {
        if let Driver::Csi(client) = self.storage.driver(&plugin.endpoint)? {
            let target = self.storage.as_seen_by(plugin, &self.storage.layout.claim_target(claim));
            client
                .grow(&self.handle.id, &self.staging(plugin), &target, terms, &plugin.facts)
                .await?;
        }
        Ok(())
    }

    async fn unpublish(
        &self,
        publication: Publication<'_>,
        terms: Option<&MountTerms>,
        is_shared: bool,
    ) -> Result<(), Error> {
        let driver = self.storage.driver(&publication.plugin.endpoint)?;
        let claim = publication.claim.clone();
        let mark = self.at(&publication.subject, |site| site.mark(Level::Falling, false)).await?;
        let mountpoint = mark.mountpoint.as_deref();
        driver.unpublish(self.storage, &publication, mountpoint, terms, is_shared).await?;
        let prove = move |site: Site| {
            site.remove(&site.place)?;
            site.marks.unlink(&claim)?;
            site.remove(site.parent())?;
            site.marks.drop_spare(&site.handle, &site.of)?;
            Ok(site.marks.clear(&site.handle, &site.of)?)
        };
        self.at(&publication.subject, prove).await
    }

    async fn unstage(&self, plugin: &Plugin, terms: Option<&MountTerms>) -> Result<(), Error> {
        let driver = self.storage.driver(&plugin.endpoint)?;
        let begin = |site: Site| match site.marks.any_claim(&site.handle)? {
            Some(path) => Err(Error::Left { path }),
            None => site.mark(Level::Falling, false),
        };
        self.at(&Subject::Stage, begin).await?;
        if let Driver::Csi(client) = driver {
            client.unstage(&self.handle.id, &self.staging(plugin), terms, &plugin.facts).await?;
        }
        let leases = self.storage.leases.clone();
        let prove = move |site: Site| {
            site.remove(&site.place)?;
            leases.remove_volume(&site.handle)?;
            site.marks.clear(&site.handle, &site.of)?;
            // Some plugins keep a file of their own beside the staging directory.
            site.remove(site.parent())
        };
        self.at(&Subject::Stage, prove).await
    }

    fn staging(&self, plugin: &Plugin) -> PathBuf {
        self.storage.as_seen_by(plugin, &self.storage.layout.staging(self.handle))
    }

    fn publication<'a>(
        &'a self,
        plugin: &'a Plugin,
        claim: &'a ClaimId,
        tag: &Tag,
        is_repeat: bool,
    ) -> Publication<'a> {
        let target = self.storage.layout.claim_target(claim);
        let subject = Subject::Claim { id: claim.clone(), tag: tag.clone() };
        Publication { plugin, handle: self.handle, claim, subject, target, is_repeat }
    }

    async fn at<T: Send + 'static>(
        &self,
        of: &Subject,
        work: impl FnOnce(Site) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (marks, handle) = (self.storage.marks.clone(), self.handle.clone());
        let site = Site { place: marks.place(&handle, of), marks, handle, of: of.clone() };
        self.storage.blocking(move || work(site)).await
    }
}

impl Site {
    fn mark(&self, level: Level, was_mounted: bool) -> Result<Mark, Error> {
        let change = |mark: &mut Mark| (mark.level, mark.was_mounted) = (level, was_mounted);
        Ok(self.marks.update(&self.handle, &self.of, change)?)
    }

    fn parent(&self) -> &Path {
        self.place.parent().unwrap_or(&self.place)
    }

    fn remove(&self, path: &Path) -> Result<(), Error> {
        places::remove(path, &self.marks.layout.strays())
    }
}

/// What a mark says, as far as it can be checked without entering its mount.
fn level_of(marks: &Marks, mark: &Mark) -> linux::Result<Level> {
    let is_lost = mark.was_mounted && !places::is_mounted(&marks.place(&mark.handle, &mark.of))?;
    Ok(if is_lost || mark.boot != marks.boot { Level::Falling } else { mark.level })
}
