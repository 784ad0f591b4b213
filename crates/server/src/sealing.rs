//! Encrypts what may hold secrets on its way to a store, and decrypts it on its way back.

use std::path::Path;

use control::Loader;
use store::{Batch, Pairs, Store, Writer};

use crate::key::{Key, KeyError, is_sealed};

/// A sealed nothing, so that even a store without secrets knows its key.
const MARK: &str = "seal";
/// Present while the store's files may still hold what was sealed, in the clear.
const UNSCRUBBED: &str = "unscrubbed";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unopened {
    #[error(transparent)]
    Key(KeyError),
    #[error("the seal on key {0:?} is broken")]
    Broken(String),
}

/// A store that takes values in the clear.
pub(crate) struct Sealed {
    store: Box<dyn Writer>,
    key: Key,
    has_marked: bool,
}

impl Sealed {
    pub(crate) fn new(store: impl Writer + 'static, key: Key) -> Self {
        Self { store: Box::new(store), key, has_marked: false }
    }

    pub(crate) fn commit(&mut self, mut batches: Vec<Batch>) -> Result<(), store::Error> {
        for (name, value) in batches.iter_mut().flatten() {
            *value = value.take().map(|value| self.key.seal_if_secret(name, value));
        }
        if !self.has_marked {
            let (name, value) = self.key.mark();
            batches.insert(0, vec![(name, Some(value))]);
        }
        self.store.commit(&batches)?;
        self.has_marked = true;
        Ok(())
    }

    pub(crate) fn confirm(&mut self) -> Result<(), store::Error> {
        self.store.confirm()
    }

    pub(crate) fn replace(&mut self, pairs: Pairs) -> Result<(), store::Error> {
        self.store.replace(self.key.seal_all(pairs).collect())
    }
}

/// A store's pairs on their way into a state. Only the few that need the key wait for it.
#[derive(Default)]
pub(crate) struct Intake {
    clear: Loader,
    has_clear: bool,
    sealed: Pairs,
}

impl Intake {
    pub(crate) fn add(&mut self, name: &str, value: &[u8]) {
        if is_sealed(value) || [MARK, UNSCRUBBED].contains(&name) {
            self.sealed.push((name.to_owned(), value.to_vec()));
        } else {
            self.clear.add(name, value);
            self.has_clear = true;
        }
    }

    /// Whether a release that sealed nothing wrote the store, and its files have yet to be rewritten.
    /// Even one that holds no secret now may have held some.
    pub(crate) fn needs_sealing(&self) -> bool {
        let has = |wanted| self.sealed.iter().any(|(name, _)| name == wanted);
        (self.has_clear && !has(MARK)) || has(UNSCRUBBED)
    }

    /// Makes a key only for a store that has never had one.
    pub(crate) fn key_at(&self, path: &Path) -> Result<Key, KeyError> {
        match Key::read(path)? {
            Some(key) => Ok(key),
            None if self.sealed.iter().any(|(_, value)| is_sealed(value)) => {
                Err(KeyError::Lost { path: path.to_owned() })
            }
            None => {
                let key = Key::create(path)?;
                let path = path.display();
                tracing::info!("made the key {path}: back it up, as no snapshot opens without it");
                Ok(key)
            }
        }
    }

    pub(crate) fn open(mut self, key: &Key) -> Result<Loader, Unopened> {
        key.open_all(self.sealed)?.iter().for_each(|(name, value)| self.clear.add(name, value));
        Ok(self.clear)
    }
}

/// Puts `pairs` in place of what the store has, and then rewrites its files. It can be begun again
/// after a crash at any point.
pub(crate) fn seal_store(store: &mut Store, key: &Key, pairs: Pairs) -> Result<(), store::Error> {
    store.replace(key.seal_all(pairs).chain([(UNSCRUBBED.to_owned(), Vec::new())]).collect())?;
    let scrubbed =
        store.scrub().and_then(|()| store.commit(&[vec![(UNSCRUBBED.to_owned(), None)]]));
    if let Err(error) = scrubbed {
        tracing::warn!(%error, "the store's free pages may hold secrets until its next start");
    }
    Ok(())
}

impl Key {
    pub(crate) fn seal_all(
        &self,
        pairs: impl IntoIterator<Item = (String, Vec<u8>)>,
    ) -> impl Iterator<Item = (String, Vec<u8>)> {
        let seal = |(name, value): (String, _)| {
            let value = self.seal_if_secret(&name, value);
            (name, value)
        };
        [self.mark()].into_iter().chain(pairs.into_iter().map(seal))
    }

    pub(crate) fn open_all(&self, pairs: Pairs) -> Result<Pairs, Unopened> {
        let batch =
            self.open_batch(pairs.into_iter().map(|(name, it)| (name, Some(it))).collect())?;
        Ok(batch.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    pub(crate) fn open_batch(&self, mut batch: Batch) -> Result<Batch, Unopened> {
        batch.retain(|(name, _)| name != UNSCRUBBED);
        let mark = batch.extract_if(.., |(name, _)| name == MARK).find_map(|(_, mark)| mark);
        if mark.is_some_and(|mark| self.open(MARK, &mark).is_none()) {
            return Err(Unopened::Key(KeyError::Wrong { path: self.path.to_path_buf() }));
        }
        for (name, value) in &mut batch {
            if let Some(value) = value.as_mut().filter(|value| is_sealed(value)) {
                *value = self.open(name, value).ok_or_else(|| Unopened::Broken(name.clone()))?;
            }
        }
        Ok(batch)
    }

    fn seal_if_secret(&self, name: &str, value: Vec<u8>) -> Vec<u8> {
        if control::may_hold_secrets(name) { self.seal(name, &value) } else { value }
    }

    fn mark(&self) -> (String, Vec<u8>) {
        (MARK.to_owned(), self.seal(MARK, &[]))
    }
}
