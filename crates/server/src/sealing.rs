//! Encrypts what may hold secrets on its way to a store, and decrypts it on its way back.

use std::path::Path;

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

/// Whether a release that sealed nothing wrote the store, and its files have yet to be rewritten.
/// Even one that holds no secret now may have held some.
pub(crate) fn needs_sealing(pairs: &Pairs) -> bool {
    let has = |wanted| pairs.iter().any(|(name, _)| name == wanted);
    !pairs.is_empty() && (!has(MARK) || has(UNSCRUBBED))
}

/// Puts `pairs` in place of what the store has, and then rewrites its files. It can be begun again
/// after a crash at any point.
pub(crate) fn seal_store(store: &mut Store, key: &Key, pairs: Pairs) -> Result<(), store::Error> {
    let mut sealed = key.seal_all(pairs);
    sealed.push((UNSCRUBBED.to_owned(), Vec::new()));
    store.replace(sealed)?;
    let scrubbed =
        store.scrub().and_then(|()| store.commit(&[vec![(UNSCRUBBED.to_owned(), None)]]));
    if let Err(error) = scrubbed {
        tracing::warn!(%error, "the store's free pages may hold secrets until its next start");
    }
    Ok(())
}

impl Key {
    /// Makes a key only for a store that has never had one.
    pub(crate) fn of_store(path: &Path, pairs: &Pairs) -> Result<Self, KeyError> {
        match Self::read(path)? {
            Some(key) => Ok(key),
            None if pairs.iter().any(|(_, value)| is_sealed(value)) => {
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
