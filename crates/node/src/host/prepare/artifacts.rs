//! A task's artifacts, one after another, each at most once.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use artifact::{Fetch, FetchError, Shelf, Stock};
use linux::{Context, Credentials, apart};
use model::{Artifact, ArtifactMode, Driver, Task, Timestamp};

use super::{Failure, Preparing};
use crate::environment::{self, Environment};
use crate::host::launch::PrepareError;
use crate::task_dirs::{self, Owner};
use crate::task_files;

/// The kernel's overflow id, which is `nobody` nearly everywhere, and is meant to own nothing.
const FETCHER_ID: u32 = 65_534;

impl Preparing<'_> {
    pub(super) fn fetch_artifacts(&self) -> Result<(), Failure> {
        let (task, alloc_dir) = (self.task()?, self.alloc_dir());
        let name = task.name.clone();
        let shelves = apart(move || shelves(&alloc_dir, &name)).map_err(Failure::passing)?;
        let boot = linux::boot_id().map_err(Failure::passing)?;
        // A change to a task's artifacts makes a new allocation, so their numbers name them.
        for (number, artifact) in (1..).zip(&task.artifacts) {
            let shelf = Shelf { path: shelves.join(number.to_string()), boot };
            let stock = on(&shelf, Shelf::stock)?;
            if stock == Stock::Delivered {
                continue;
            }
            let settle = |it: &Environment<'_>| {
                Ok::<_, PrepareError>((
                    resolve(artifact, number, it)?,
                    self.owner(task, artifact, it)?,
                ))
            };
            let (artifact, owner) =
                self.host.with_environment(self.id.alloc, self.work, task, settle)??;
            let source = artifact
                .origin()
                .map_err(|why| Failure::for_good(format_args!("artifact {number}: {why}")))?;
            self.host.task_files(self.id.alloc, task).resolve(&artifact.destination)?;
            if stock == Stock::Absent {
                self.fetch(&artifact, &source.shown(), &shelf, owner)?;
            }
            self.deliver(task, &artifact, shelf)?;
        }
        Ok(())
    }

    /// As in Nomad, the user of a task that runs from an image is looked up on the host.
    fn owner(
        &self,
        task: &Task,
        artifact: &Artifact,
        environment: &Environment<'_>,
    ) -> Result<Option<Owner>, PrepareError> {
        let user = match task.driver {
            _ if !linux::is_root() => return Ok(None),
            _ if !artifact.chown => None,
            Driver::RawExec(_) | Driver::Exec(_) => self.host.host_user(task, environment)?,
            _ => environment.user()?.as_deref().map(linux::lookup_user).transpose()?,
        };
        Ok(Some(user.map_or((0, 0), |user| (user.credentials.uid, user.credentials.gid))))
    }

    fn fetch(
        &self,
        artifact: &Artifact,
        source: &str,
        shelf: &Shelf,
        owner: Option<Owner>,
    ) -> Result<(), Failure> {
        self.tell(format_args!("Downloading {source}"));
        let user = linux::is_root().then(|| Credentials {
            uid: FETCHER_ID,
            gid: FETCHER_ID,
            groups: Vec::new(),
        });
        let config = self.host.config();
        let fetch = Fetch {
            program: &config.spawner_program,
            config: &config.artifacts,
            artifact,
            user: user.clone(),
            is_abandoned: &|| self.abandoned.is_cancelled(),
            progress: &|words| self.tell(format_args!("Downloading {source}: {words}")),
        };
        let directory = on(shelf, move |shelf| shelf.clear(user.as_ref()))?;
        let fetched = match fetch.run(directory.clone()) {
            Ok(()) => on(shelf, move |shelf| shelf.accept(&directory, owner)),
            Err(FetchError::Abandoned) => Err(Failure::Abandoned),
            Err(why) => Err(Failure::passing(format_args!("cannot fetch {source}: {why}"))),
        };
        fetched.and(on(shelf, Shelf::discard))
    }

    fn deliver(&self, task: &Task, artifact: &Artifact, shelf: Shelf) -> Result<(), Failure> {
        let (files, destination) =
            (self.host.task_files(self.id.alloc, task), artifact.destination.clone());
        let is_file = artifact.mode == ArtifactMode::File;
        Ok(apart(move || {
            let (directory, name) = match destination.rsplit_once('/').unwrap_or(("", &destination))
            {
                (directory, name) if is_file && !matches!(name, "" | "." | "..") => {
                    (directory, Some(name))
                }
                _ => (destination.as_str(), None),
            };
            Ok::<_, task_files::Error>(shelf.deliver(files.open_directory(directory)?, name)?)
        })?)
    }
}

/// They are named for the task's directory as it is now, so that one which was removed and made anew
/// gets its artifacts again.
fn shelves(alloc_dir: &Path, task: &str) -> Result<PathBuf, task_dirs::Error> {
    let home = alloc_dir.join(task);
    let found = home.symlink_metadata().context("look at", &home)?;
    let Timestamp(born) = found.created().map(Timestamp::from).unwrap_or_default();
    let of_task = task_dirs::hidden(alloc_dir)?.join("artifacts").join(task);
    Ok(of_task.join(format!("{}-{born}", found.ino())))
}

fn on<T: Send + 'static>(
    shelf: &Shelf,
    work: impl FnOnce(&Shelf) -> linux::Result<T> + Clone + Send + 'static,
) -> Result<T, Failure> {
    let shelf = shelf.clone();
    apart(move || work(&shelf)).map_err(Failure::passing)
}

fn resolve(
    artifact: &Artifact,
    number: usize,
    environment: &Environment<'_>,
) -> Result<Artifact, environment::Error> {
    let text = |field: &str, text: &str| {
        environment.plain_value(&format!("the {field} of artifact {number}"), text)
    };
    let values = |field, map: &BTreeMap<String, String>| {
        map.iter()
            .map(|(key, value)| Ok((key.clone(), text(field, value)?)))
            .collect::<Result<_, environment::Error>>()
    };
    Ok(Artifact {
        source: text("source", &artifact.source)?,
        options: values("options", &artifact.options)?,
        headers: values("headers", &artifact.headers)?,
        destination: text("destination", &artifact.destination)?,
        ..*artifact
    })
}
