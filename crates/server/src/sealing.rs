//! Encrypts what may hold secrets on its way to a store, and decrypts it on its way back.

use std::path::Path;

use store::{Batch, Pairs, Writer};

use crate::key::{Key, KeyError, is_sealed};

/// A sealed nothing, so that even a store without secrets knows its key.
const MARK: &str = "seal";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unopened {
    #[error(transparent)]
    Key(KeyError),
    #[error("the seal on key {0:?} is broken")]
    Broken(String),
}

/// A store that takes values in the clear.
pub(crate) struct Sealed<W> {
    store: W,
    key: Key,
    has_marked: bool,
}

impl<W> Sealed<W> {
    pub(crate) fn new(store: W, key: Key) -> Self {
        Self { store, key, has_marked: false }
    }
}

impl<W: Writer> Writer for Sealed<W> {
    fn commit(&mut self, batches: &[Batch]) -> Result<(), store::Error> {
        let seal = |(name, value): &(String, Option<Vec<u8>>)| {
            (name.clone(), value.clone().map(|value| self.key.seal_if_secret(name, value)))
        };
        let mark = (!self.has_marked).then(|| self.key.mark());
        let mark = mark.map(|(name, value)| vec![(name, Some(value))]);
        let sealed = batches.iter().map(|batch| batch.iter().map(seal).collect());
        self.store.commit(&mark.into_iter().chain(sealed).collect::<Vec<Batch>>())?;
        self.has_marked = true;
        Ok(())
    }

    fn confirm(&mut self) -> Result<(), store::Error> {
        self.store.confirm()
    }

    fn replace(&mut self, pairs: Pairs) -> Result<(), store::Error> {
        self.store.replace(self.key.seal_all(pairs))
    }
}

/// Whether a store was written by a release that sealed nothing.
pub(crate) fn has_secrets_in_clear(pairs: &Pairs) -> bool {
    pairs.iter().any(|(name, value)| control::may_hold_secrets(name) && !is_sealed(value))
}

impl Key {
    /// Makes a key only for a store that has never had one.
    pub(crate) fn of_store(path: &Path, pairs: &Pairs) -> Result<Self, KeyError> {
        match Self::read(path)? {
            Some(key) => Ok(key),
            None if pairs.iter().any(|(name, _)| name == MARK) => {
                Err(KeyError::Lost { path: path.to_owned() })
            }
            None => {
                let key = Self::create(path)?;
                let path = path.display();
                tracing::info!("made the key {path}: back it up, as no snapshot opens without it");
                Ok(key)
            }
        }
    }

    pub(crate) fn seal_all(&self, pairs: Pairs) -> Pairs {
        let seal = |(name, value): (String, _)| {
            let value = self.seal_if_secret(&name, value);
            (name, value)
        };
        [self.mark()].into_iter().chain(pairs.into_iter().map(seal)).collect()
    }

    pub(crate) fn open_all(&self, pairs: Pairs) -> Result<Pairs, Unopened> {
        let batch =
            self.open_batch(pairs.into_iter().map(|(name, it)| (name, Some(it))).collect())?;
        Ok(batch.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    pub(crate) fn open_batch(&self, mut batch: Batch) -> Result<Batch, Unopened> {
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
