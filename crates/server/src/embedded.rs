//! Opens the store of a cluster's only server, and reads the state from it.

use control::{LoadError, State};
use store::Store;

use crate::key::Key;
use crate::sealing::{self, Intake, Unopened};
use crate::{Config, OpenError};

pub(crate) fn load(config: &Config) -> Result<(Store, Key, State), OpenError> {
    let path = config.store_path();
    let damaged = |reason| OpenError::Damaged { directory: config.directory.clone(), reason };
    let mut intake = Intake::default();
    let opened = Store::open(&path)
        .and_then(|store| store.scan(|name, value| intake.add(name, value)).map(|()| store));
    let mut store = opened.map_err(|error| match error {
        store::Error::Damaged { .. } => damaged(error.to_string()),
        other => OpenError::Store(other),
    })?;
    let (key, needs_sealing) = (intake.key_at(&config.key_path())?, intake.needs_sealing());
    let loader = intake.open(&key).map_err(|error| match error {
        Unopened::Key(error) => error.into(),
        broken => damaged(format!("{} is damaged: {broken}", path.display())),
    })?;
    let state = loader.finish().map_err(|cause| match cause {
        LoadError::Newer { .. } => OpenError::Newer { path, cause },
        other => damaged(format!("{} is damaged: {other}", path.display())),
    })?;
    if let Err(error) = store.rearrange() {
        tracing::warn!(%error, "the store keeps its slower layout until its next start");
    }
    if needs_sealing {
        sealing::seal_store(&mut store, &key, state.pairs()).map_err(OpenError::Store)?;
    }
    Ok((store, key, state))
}
