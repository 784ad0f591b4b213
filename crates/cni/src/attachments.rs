//! One agent's namespaces: ADD down a chain, and DEL back up it from wherever it got to.
//!
//! Each has a directory, with its mark, its pin and its plugins' input. Only one thread at a time
//! may work on one name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linux::files::{names_in, remove_file};
use linux::mount::is_mount_point;

use crate::error::TRY_AGAIN_LATER;
use crate::mark::{Mark, Progress, make_directory, remove_directory};
use crate::plugins::Call;
use crate::turn::Turn;
use crate::{Error, Outcome, Plugins, Request, Result, namespace};

const PIN: &str = "namespace";
const INPUT: &str = "input";

/// A plugin that cannot use its configuration refuses DEL as it did ADD, for ever. So one that never
/// finished its ADD is taken to hold nothing after this many refusals.
const MAX_REFUSALS: u32 = 4;

#[derive(Debug, Clone)]
pub struct Attachments {
    root: PathBuf,
    lasting: PathBuf,
    pub(crate) plugins: Plugins,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attached {
    /// Where it is pinned.
    pub namespace: PathBuf,
    pub outcome: Outcome,
}

impl Attachments {
    /// `root` must go with a reboot, and `lasting` must not. Each is made when it is first needed.
    pub fn new(root: PathBuf, lasting: PathBuf, plugins: Plugins) -> Self {
        Self { root, lasting, plugins }
    }

    /// Each that has any trace, with the directory that holds it.
    pub fn traces(&self) -> linux::Result<BTreeSet<(String, PathBuf)>> {
        let mut traces = BTreeSet::new();
        for root in [&self.root, &self.lasting] {
            traces.extend(names_in(root)?.into_iter().map(|name| (name.clone(), root.join(name))));
        }
        Ok(traces)
    }

    /// `None` unless it is whole and pinned. It calls no plugin.
    pub fn attached(&self, name: &str) -> Result<Option<Attached>> {
        let namespace = self.pin(name);
        match self.progress_if_up(name)? {
            Some(progress) if is_mount_point(&namespace)? => {
                let outcome = progress.result.as_ref().map(Outcome::of).unwrap_or_default();
                Ok(Some(Attached { namespace, outcome }))
            }
            _ => Ok(None),
        }
    }

    /// Says whether it is whole and pinned, after restoring a lost pin through one of the processes
    /// that `residents` lists. Those must be its own.
    pub fn revive(
        &self,
        name: &str,
        residents: impl FnOnce() -> linux::Result<Vec<u32>>,
    ) -> Result<bool> {
        let Some(progress) = self.progress_if_up(name)? else { return Ok(false) };
        let pin = self.pin(name);
        Ok(is_mount_point(&pin)? || namespace::recover(&pin, progress.namespace, &residents()?)?)
    }

    /// Removes whatever there is of it, and makes it anew. A failure is undone as far as it can be.
    pub fn attach(&self, name: &str, request: Request) -> Result<()> {
        self.attach_and(name, request, || Ok(()))
    }

    /// It counts as whole only once `finish` has succeeded too.
    pub(crate) fn attach_and(
        &self,
        name: &str,
        request: Request,
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.detach(name)?;
        self.plugins.require(&request.chain)?;
        self.add(name, Mark::new(request, Progress::default()), finish).inspect_err(|_| {
            if let Err(error) = self.detach(name) {
                tracing::warn!(network = name, %error, "cannot yet undo a network that was half made");
            }
        })
    }

    /// Undoes however much of it there is. After an error, the next call goes on from there.
    pub fn detach(&self, name: &str) -> Result<()> {
        let directory = self.root.join(name);
        if let Some(mark) = self.mark(name)? {
            self.delete(name, mark)?;
        }
        namespace::remove(&self.pin(name))?;
        remove_file(&directory.join(INPUT))?;
        // The other mark goes last, since it alone says that no DEL is owed.
        if self.lasting.join(name).exists() {
            Mark::erase(&self.lasting.join(name))?;
        }
        Ok(Mark::erase(&directory)?)
    }

    /// Removes both directories, which must be empty.
    pub fn vacate(&self) -> linux::Result<()> {
        [&self.root, &self.lasting].into_iter().try_for_each(|root| remove_directory(root))
    }

    pub(crate) fn mark(&self, name: &str) -> Result<Option<Mark>> {
        match Mark::read(&self.root.join(name))? {
            None => Mark::read(&self.lasting.join(name)),
            mark => Ok(mark),
        }
    }

    pub(crate) fn write_mark(&self, name: &str, mark: &Mark) -> linux::Result<()> {
        mark.write(&self.root.join(name))
    }

    fn write_both_marks(&self, name: &str, mark: &Mark) -> linux::Result<()> {
        if mark.request.outlasts_boot {
            mark.write_lasting(&self.lasting.join(name))?;
        }
        self.write_mark(name, mark)
    }

    fn add(&self, name: &str, mut mark: Mark, finish: impl FnOnce() -> Result<()>) -> Result<()> {
        let (turn, pin) = (self.take_turn(name)?, self.pin(name));
        self.plugins.agree_on_version(&mut mark.request.chain, &turn)?;
        self.write_both_marks(name, &mark)?;
        mark.progress.namespace = namespace::create(&pin)?;
        while let Some(plugin) = mark.request.chain.plugins.get(mark.progress.added) {
            mark.progress.owed += 1;
            self.write_mark(name, &mark)?;
            mark.progress.result = self.plugins.add(plugin, &call(&mark, Some(&pin), &turn))?;
            mark.progress.added += 1;
        }
        finish()?;
        mark.progress.is_up = true;
        Ok(self.write_both_marks(name, &mark)?)
    }

    /// A DEL that succeeded is not repeated: once the address is free, the rules that name it may be
    /// another's.
    fn delete(&self, name: &str, mut mark: Mark) -> Result<()> {
        let (turn, pin) = (self.take_turn(name)?, self.pin(name));
        let namespace = is_mount_point(&pin)?.then_some(&*pin);
        mark.progress.is_up = false;
        self.write_mark(name, &mark)?;
        while let Some(last) = mark.progress.owed.checked_sub(1)
            && let Some(plugin) = mark.request.chain.plugins.get(last)
        {
            match self.plugins.delete(plugin, &call(&mark, namespace, &turn)) {
                Err(error @ Error::Refused { code, .. })
                    if last >= mark.progress.added && code != Some(TRY_AGAIN_LATER) =>
                {
                    mark.progress.refusals += 1;
                    if mark.progress.refusals < MAX_REFUSALS {
                        self.write_mark(name, &mark)?;
                        return Err(error);
                    }
                    tracing::warn!(network = name, %error, "giving up on a plugin that never finished ADD");
                }
                result => result?,
            }
            (mark.progress.owed, mark.progress.refusals) = (last, 0);
            self.write_mark(name, &mark)?;
        }
        Ok(())
    }

    fn progress_if_up(&self, name: &str) -> Result<Option<Progress>> {
        let progress = Mark::read(&self.root.join(name))?.map(|mark| mark.progress);
        Ok(progress.filter(|progress| progress.is_up))
    }

    fn take_turn(&self, name: &str) -> Result<Turn> {
        let directory = self.root.join(name);
        make_directory(&directory)?;
        Turn::take(&directory.join(INPUT), self.plugins.timeout)
    }

    fn pin(&self, name: &str) -> PathBuf {
        self.root.join(name).join(PIN)
    }
}

fn call<'a>(mark: &'a Mark, namespace: Option<&'a Path>, turn: &'a Turn) -> Call<'a> {
    Call { request: &mark.request, namespace, previous: mark.progress.result.as_ref(), turn }
}
