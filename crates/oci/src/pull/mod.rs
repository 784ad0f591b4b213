//! From the name of an image to a pin on it.

mod flights;
mod layers;
mod progress;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use model::RegistryLogin;
pub use tokio_util::sync::CancellationToken;

use self::flights::{Flights, Seat};
use self::layers::Supply;
pub use self::progress::Progress;
use crate::archive::Archive;
use crate::credentials::Login;
use crate::error::{PullError, Result};
use crate::manifest::Description;
use crate::patience::Patience;
use crate::platform::Machine;
use crate::registry::{Repository, Retries, Visitor};
use crate::store::{Held, Record};
use crate::{Digest, Mirror, Reference, Registries, Store, lock};

/// How long a registry has to resolve a name when there is something else to try: the next
/// registry after a mirror, or the image that is pinned.
const BRIEF_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// A file name.
    pub pin: &'a str,
    pub reference: &'a Reference,
    /// Opens an archive to take the image from, in place of a registry.
    pub archive: Option<&'a (dyn Fn() -> Result<File> + Sync)>,
    /// Asks again even for an image that is here, as is always done for `latest`.
    pub force: bool,
    pub login: Option<&'a RegistryLogin>,
    /// A login that cannot be had, or is refused, is done without.
    pub may_be_anonymous: bool,
    pub timeout: Duration,
    pub cancel: &'a CancellationToken,
    /// It is not called for an image that is here and need not be asked for.
    pub report: &'a (dyn Fn(Progress) + Sync),
}

/// Pulls are one and the same only if they would be answered alike.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Terms {
    reference: Reference,
    /// For each mirror, and then the registry.
    logins: Vec<Option<Login>>,
    may_be_anonymous: bool,
    has_pin: bool,
}

pub struct Puller {
    pub store: Store,
    registries: Mutex<Arc<Registries>>,
    machine: Machine,
    image_flights: Flights<Terms, Result<Record>>,
    layer_flights: Flights<(String, Digest), ()>,
}

impl Puller {
    pub fn new(directory: &Path, registries: Registries) -> Self {
        Self {
            store: Store::new(directory),
            registries: Mutex::new(Arc::new(registries)),
            machine: Machine::this(),
            image_flights: Flights::new(),
            layer_flights: Flights::new(),
        }
    }

    /// For the pulls that begin from now on.
    pub fn set_registries(&self, registries: Registries) {
        *lock(&self.registries) = Arc::new(registries);
    }

    /// Gets the image if need be, and pins it durably. It blocks, so call it outside async code.
    pub fn acquire(&self, request: Request) -> Result<()> {
        // An archive can claim any name, so what it holds is never found by other tasks.
        let origin = if request.archive.is_some() { "archive:" } else { "" };
        let name = format!("{origin}{}", request.reference);
        // A record that cannot be read is replaced.
        let pinned = self.store.hold_pinned(request.pin).ok().flatten();
        let pinned = pinned.filter(|pinned| pinned.record.name == name);
        let must_ask = request.force || request.reference.is_latest();
        if !must_ask && pinned.is_some() {
            return Ok(());
        }
        if !must_ask && let Ok(Some(image)) = self.store.hold_named(&name) {
            return Ok(self.store.pin(request.pin, &image)?);
        }
        let patience = Patience::new(request.cancel, request.timeout)?;
        let registries = lock(&self.registries).clone();
        let pull = Pull {
            puller: self,
            registries: &registries,
            request,
            name,
            patience,
            has_pin: pinned.is_some(),
        };
        let image = request.archive.map_or_else(|| pull.share(must_ask), |open| pull.load(open()?));
        let outcome = image.and_then(|image| match &pinned {
            Some(pinned) if pinned.record == image.record => Ok(()),
            _ => Ok(self.store.pin(request.pin, &image)?),
        });
        match outcome {
            Err(error) if pinned.is_some() && !matches!(error, PullError::Cancelled) => {
                (request.report)(Progress::KeepingPin(&error));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// One request that the disk alone could not serve.
struct Pull<'a> {
    puller: &'a Puller,
    registries: &'a Registries,
    request: Request<'a>,
    /// What its record is called.
    name: String,
    patience: Patience,
    has_pin: bool,
}

impl<'a> Pull<'a> {
    /// Downloads the image, or takes the outcome of the same download that is under way.
    fn share(&self, must_ask: bool) -> Result<Held<'a>> {
        let Puller { store, image_flights, .. } = self.puller;
        let terms = Terms {
            reference: self.request.reference.clone(),
            logins: self.sources().map(|mirror| self.job_login(mirror)).collect(),
            may_be_anonymous: self.request.may_be_anonymous,
            has_pin: self.has_pin,
        };
        loop {
            match image_flights.join(&terms) {
                Seat::Leader(leader) => {
                    // Another leader may have finished since the first look.
                    if !must_ask && let Ok(Some(image)) = store.hold_named(&self.name) {
                        return Ok(image);
                    }
                    let outcome = self.download();
                    match &outcome {
                        Ok(image) => leader.share(Ok(image.record.clone())),
                        Err(error) if self.patience.check().is_ok() => {
                            leader.share(Err(error.clone()));
                        }
                        // Its own time ran out, or it was cancelled. A follower takes over.
                        Err(_) => {}
                    }
                    return outcome;
                }
                Seat::Follower(follower) => {
                    (self.request.report)(Progress::Following);
                    if let Some(outcome) = follower.wait(&self.patience)?
                        && let Some(image) = store.hold(outcome?)?
                    {
                        return Ok(image);
                    }
                }
            }
        }
    }

    fn download(&self) -> Result<Held<'a>> {
        (self.request.report)(Progress::Downloading);
        for mirror in self.mirrors() {
            match self.download_from(Some(mirror)) {
                Err(error @ (PullError::DiskFull { .. } | PullError::System(_))) => {
                    return Err(error);
                }
                Err(error) => {
                    self.patience.check()?;
                    tracing::info!(image = self.name, mirror = mirror.host, %error, "a mirror failed");
                }
                image => return image,
            }
        }
        self.download_from(None)
    }

    fn download_from(&self, mirror: Option<&Mirror>) -> Result<Held<'a>> {
        let Puller { store, machine, .. } = self.puller;
        let Request { reference, may_be_anonymous, .. } = self.request;
        let visitor = Visitor { login: self.job_login(mirror), may_be_anonymous };
        let repository = Repository::open(self.registries, reference, mirror, visitor)?;
        let (retries, patience) = match mirror.is_some() || self.has_pin {
            true => (Retries::NONE, self.patience.part_within(BRIEF_PATIENCE)),
            false => (Retries::default(), self.patience.part()),
        };
        if let Ok(Some(known)) = store.hold_named(&self.name)
            && let Some(digest) = repository.peek(reference, &patience)?
            && known.record.manifest == Some(digest)
        {
            return Ok(known);
        }
        let (digest, manifest) = repository.resolve(reference, machine, retries, &patience)?;
        let config = repository.config(&manifest.config, &self.patience)?;
        let description = Description::parse(&config, manifest.layers.len(), machine)?;
        let mut image = self.stack(description, Supply::Registry(&repository, &manifest.layers))?;
        image.record.manifest = Some(digest);
        store.name(&image)?;
        Ok(image)
    }

    fn load(&self, file: File) -> Result<Held<'a>> {
        (self.request.report)(Progress::Loading);
        let (Puller { store, machine, .. }, wanted) = (self.puller, self.request.reference);
        let scratch = store.draft()?;
        let archive = Archive::open(file, &scratch.path, &|| self.patience.check().is_ok());
        self.patience.check()?;
        let archive = archive?;
        let is_wanted =
            |name: &str| name == wanted.version() || name.parse().as_ref() == Ok(wanted);
        let saved = archive.image(is_wanted, machine.architecture())?;
        let description = Description::parse(&saved.config, saved.layers.len(), machine)?;
        self.stack(description, Supply::Archive(&archive, &saved.layers))
    }

    fn mirrors(&self) -> &'a [Mirror] {
        let settings = self.registries.hosts.get(self.request.reference.registry());
        settings.map_or(&[], |settings| &settings.mirrors)
    }

    /// `None` is the registry itself.
    fn sources(&self) -> impl Iterator<Item = Option<&'a Mirror>> + use<'a> {
        self.mirrors().iter().map(Some).chain([None])
    }

    fn job_login(&self, mirror: Option<&Mirror>) -> Option<Login> {
        let registry = self.request.reference.registry();
        let hosts = self.mirrors().iter().map(|mirror| mirror.host.as_str());
        let others = Vec::from_iter(hosts.filter(|host| *host != registry));
        Login::of_job(self.request.login?, mirror.map_or(registry, |it| &it.host), &others)
    }
}
