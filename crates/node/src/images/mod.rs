//! Tasks' images: getting them, pinning them, and collecting those that no task pins.

mod archive;
mod collector;
mod reporter;

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::call::HoldingKind;
use model::{AllocId, Fixture, FixtureId, ImageRequest, TaskName};
use oci::{BadReference, Proxies, PullError, Puller, Registries, Request};
use reconcile::Event;
use tokio::sync::mpsc::UnboundedSender;

use self::collector::Collector;
use self::reporter::Reporter;
use crate::abandonment::Abandonment;
use crate::layout::Layout;
use crate::sighting::{Owner, Sighting};
use crate::{Config, ImagesConfig};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the task's image is no longer on this node")]
    NotPinned,
    #[error("{name:?} is not the name of an image: {cause}")]
    Name { name: String, cause: BadReference },
    #[error("cannot get the image {name}: {cause}")]
    Pull { name: String, cause: Box<PullError> },
    #[error(transparent)]
    System(#[from] linux::Error),
}

impl Error {
    pub fn may_pass(&self) -> bool {
        match self {
            Self::NotPinned | Self::System(_) => true,
            Self::Name { .. } => false,
            Self::Pull { cause, .. } => cause.may_pass(),
        }
    }
}

pub(crate) struct Images {
    puller: Arc<Puller>,
    layout: Layout,
    abandonment: Abandonment,
    collector: Collector,
    events: UnboundedSender<Event>,
}

impl Images {
    /// `events` is told how each pull is going.
    pub fn new(config: &Config, layout: &Layout, events: UnboundedSender<Event>) -> Self {
        let config = &config.images;
        let puller = Arc::new(Puller::new(&layout.images(), registries(config)));
        let delay = config.collects.then_some(config.collect_delay);
        Self {
            collector: Collector::start(puller.clone(), delay),
            puller,
            layout: layout.clone(),
            abandonment: Abandonment::default(),
            events,
        }
    }

    pub fn reconfigure(&self, config: &ImagesConfig) {
        self.puller.set_registries(registries(config));
    }

    /// Gets the image if need be, and pins it. The references in `wanted` are resolved.
    pub fn acquire(
        &self,
        alloc: AllocId,
        task: &TaskName,
        wanted: &ImageRequest,
        default_timeout: Duration,
        asked_at: Instant,
    ) -> Result<(), Error> {
        let (id, name) = (fixture(alloc, task.clone()), &wanted.name);
        let reference = name.parse().map_err(|cause| Error::Name { name: name.clone(), cause })?;
        let load = wanted.load.as_deref().filter(|path| !path.is_empty());
        let open = || archive::open(&self.layout.alloc(alloc), task, load.unwrap_or_default());
        let reporter = Reporter::new(&id, &self.events);
        let outcome = self.puller.acquire(Request {
            pin: &pin_name(alloc, task),
            reference: &reference,
            archive: load.and(Some(&open)),
            force: wanted.force_pull,
            login: wanted.login.as_ref(),
            may_be_anonymous: wanted.auth_soft_fail,
            timeout: wanted.pull_timeout.unwrap_or(default_timeout),
            cancel: &self.abandonment.watch(&id, asked_at),
            report: &|progress| reporter.report(progress),
        });
        // A pull leaves an older image unused if it succeeds, and some layers if it fails.
        match &outcome {
            Err(PullError::DiskFull { .. }) => self.collector.make_room(),
            _ if reporter.has_reported() => self.collector.remind(),
            _ => {}
        }
        outcome.map_err(|cause| Error::Pull { name: name.clone(), cause: cause.into() })
    }

    /// Ends the acquisition that has been asked for, whether or not it has begun. It never blocks.
    pub fn abandon(&self, id: &FixtureId) {
        self.abandonment.abandon(id);
    }

    pub fn release(&self, alloc: AllocId, task: &TaskName) -> Result<(), Error> {
        self.puller.store.unpin(&pin_name(alloc, task))?;
        self.abandonment.forget(&fixture(alloc, task.clone()));
        self.collector.remind();
        Ok(())
    }

    /// The image that the task's last acquisition settled on. It reads only the disk.
    pub fn pinned(&self, alloc: AllocId, task: &TaskName) -> Result<oci::Image, Error> {
        self.puller.store.pinned(&pin_name(alloc, task))?.ok_or(Error::NotPinned)
    }

    pub fn pins(&self) -> Result<BTreeSet<FixtureId>, Error> {
        Ok(self.puller.store.pins()?.iter().filter_map(|pin| owner_of(pin)).collect())
    }

    pub fn survey(&self) -> linux::Result<Vec<Sighting>> {
        let store = &self.puller.store;
        let sightings = store.pins()?.into_iter().map(|pin| Sighting {
            owner: owner_of(&pin).map_or(Owner::Nobody, Owner::Fixture),
            kind: HoldingKind::Image,
            name: store.pin_path(&pin).map_or(pin, |path| path.display().to_string()),
        });
        Ok(sightings.collect())
    }
}

fn fixture(alloc: AllocId, task: TaskName) -> FixtureId {
    FixtureId { alloc, fixture: Fixture::Image(task) }
}

fn pin_name(alloc: AllocId, task: &TaskName) -> String {
    format!("{alloc}.{task}")
}

fn owner_of(pin: &str) -> Option<FixtureId> {
    let (alloc, task) = pin.split_once('.')?;
    let (alloc, task) = (alloc.parse().ok()?, TaskName::from(task));
    (pin_name(alloc, &task) == pin).then(|| fixture(alloc, task))
}

fn registries(config: &ImagesConfig) -> Registries {
    let mut registries = config.registries.clone();
    registries.proxies = Proxies::from_variables(|name| env::var(name).ok());
    registries.logins.default_file = default_docker_config();
    registries
}

fn default_docker_config() -> Option<PathBuf> {
    let named = env::var_os("DOCKER_CONFIG").filter(|it| !it.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(".docker")))?.join("config.json"))
}
