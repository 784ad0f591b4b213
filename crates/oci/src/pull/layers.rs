//! Getting an image's layers into the store, a few at a time.
//!
//! Most layers are the same on any parents, and are stored under their diff id. One that takes the
//! modes of directories from the layers below is stored under a key that names those too.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;

use tokio::sync::watch;

use super::flights::Seat;
use super::{Progress, Pull};
use crate::Digest;
use crate::archive::{Archive, Member};
use crate::error::{PullError, Result, compare};
use crate::layer::{self, Unpacked};
use crate::manifest::{Description, Descriptor};
use crate::patience::Patience;
use crate::registry::Repository;
use crate::store::{Held, Record};

/// Docker's number. Each takes a thread, a connection and a decompressor's window.
const AT_ONCE: usize = 3;

#[derive(Clone, Copy)]
pub(super) enum Supply<'a> {
    Registry(&'a Repository<'a>, &'a [Descriptor]),
    Archive(&'a Archive, &'a [Member]),
}

impl Supply<'_> {
    fn size(&self, index: usize) -> u64 {
        match self {
            Self::Registry(_, layers) => layers[index].size,
            Self::Archive(_, layers) => layers[index].size,
        }
    }
}

struct Stacking<'a> {
    pull: &'a Pull<'a>,
    supply: Supply<'a>,
    /// Cancelled by the first failure.
    patience: Patience,
    diff_ids: &'a [Digest],
    /// The key of each layer if it depends on those below.
    stacked_keys: Vec<Digest>,
    /// The key that each layer turned out to have.
    placed: watch::Sender<Vec<Option<Digest>>>,
    next: AtomicUsize,
    bytes: AtomicU64,
    total_bytes: u64,
    failure: OnceLock<PullError>,
}

impl<'a> Pull<'a> {
    /// `supply` must list as many layers as `description`.
    pub(super) fn stack(&self, description: Description, supply: Supply) -> Result<Held<'a>> {
        let Description { id, diff_ids, config } = description;
        let count = diff_ids.len();
        let stacking = Stacking {
            pull: self,
            supply,
            patience: self.patience.part(),
            diff_ids: &diff_ids,
            stacked_keys: stacked_keys(&diff_ids),
            placed: watch::Sender::new(vec![None; count]),
            next: AtomicUsize::new(0),
            bytes: AtomicU64::new(0),
            total_bytes: (0..count).map(|it| supply.size(it)).fold(0, u64::saturating_add),
            failure: OnceLock::new(),
        };
        let store = &self.puller.store;
        let _lease = store.lease_layers(diff_ids.iter().chain(&stacking.stacked_keys));
        let layers = topmost(stacking.run()?);
        let held =
            store.hold(Record { name: self.name.clone(), manifest: None, id, layers, config })?;
        held.ok_or_else(|| PullError::System("its layers were removed as they came".into()))
    }
}

impl Stacking<'_> {
    fn run(&self) -> Result<Vec<Digest>> {
        thread::scope(|scope| {
            for _ in 1..AT_ONCE.min(self.diff_ids.len()) {
                // If no thread can be had, this one does it all.
                let _ =
                    thread::Builder::new().name("pull".into()).spawn_scoped(scope, || self.work());
            }
            self.work();
        });
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => Ok(self.placed.borrow().iter().flatten().cloned().collect()),
        }
    }

    /// Layers are taken lowest first, so one that waits for those below waits for work under way.
    fn work(&self) {
        let turns = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed));
        for index in turns.take_while(|index| *index < self.diff_ids.len()) {
            match self.place(index) {
                Ok(key) => self.placed.send_modify(|placed| placed[index] = Some(key)),
                Err(error) => {
                    self.failure.get_or_init(|| error);
                    return self.patience.cancel();
                }
            }
        }
    }

    /// Pulls wait for each other only at the same registry, so one that hangs holds up no other.
    /// They share no failure, since each has its own login.
    fn place(&self, index: usize) -> Result<Digest> {
        let host = match self.supply {
            Supply::Registry(repository, _) => repository.host(),
            Supply::Archive(..) => "",
        };
        // With the layers below in the key, no two pulls can each wait for the other.
        let flight = (host.to_owned(), self.stacked_keys[index].clone());
        loop {
            let seat = self.pull.puller.layer_flights.join(&flight);
            for key in [&self.diff_ids[index], &self.stacked_keys[index]] {
                if self.pull.puller.store.has_layer(key)? {
                    self.bytes.fetch_add(self.supply.size(index), Relaxed);
                    return Ok(key.clone());
                }
            }
            match seat {
                Seat::Leader(_leader) => return self.add(index),
                Seat::Follower(follower) => follower.wait(&self.patience)?,
            };
        }
    }

    fn add(&self, index: usize) -> Result<Digest> {
        let (store, diff_id) = (&self.pull.puller.store, &self.diff_ids[index]);
        let draft = store.draft()?;
        let unpacked = self.unpack(index, &draft.path)?;
        compare("the content of a layer", diff_id, &unpacked.diff_id)?;
        let mut key = diff_id;
        if !unpacked.stands_alone() {
            let below = Vec::from_iter(self.keys_below(index)?.iter().map(|it| store.layer(it)));
            unpacked.rest_on(&draft.path, &below).map_err(|it| PullError::of_layer(diff_id, it))?;
            key = &self.stacked_keys[index];
        }
        store.add_layer(draft, key)?;
        Ok(key.clone())
    }

    fn unpack(&self, index: usize, directory: &Path) -> Result<Unpacked> {
        let of_layer = |error| PullError::of_layer(&self.diff_ids[index], error);
        match self.supply {
            Supply::Archive(archive, members) => {
                let unpacked =
                    layer::unpack(Watched(archive.read(members[index]), self), directory);
                self.patience.check().and(unpacked.map_err(of_layer))
            }
            Supply::Registry(repository, layers) => {
                let mut blob = repository.blob(&layers[index], &self.patience);
                match layer::unpack(Watched(&mut blob, self), directory).map_err(of_layer) {
                    Err(error) if error.is_of_this_node() => {
                        self.patience.check()?;
                        Err(blob.failure().unwrap_or(error))
                    }
                    // If it would not unpack, a wrong digest is the better explanation.
                    unpacked => blob.finish("a layer").and(unpacked),
                }
            }
        }
    }

    fn keys_below(&self, index: usize) -> Result<Vec<Digest>> {
        let mut placed = self.placed.subscribe();
        let are_placed = |placed: &Vec<Option<Digest>>| placed[..index].iter().all(Option::is_some);
        self.patience.wait(async { drop(placed.wait_for(are_placed).await) })?;
        Ok(topmost(placed.borrow()[..index].iter().flatten().cloned().collect()))
    }
}

/// A layer's source, which reports its progress and stops when the pull does.
struct Watched<'a, R>(R, &'a Stacking<'a>);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(source, stacking) = self;
        stacking.patience.check().map_err(io::Error::other)?;
        let count = source.read(buffer)?;
        let bytes = stacking.bytes.fetch_add(count as u64, Relaxed).saturating_add(count as u64);
        let layers = stacking.placed.borrow().iter().flatten().count();
        (stacking.pull.request.report)(Progress::Layers {
            layers: (layers, stacking.diff_ids.len()),
            bytes: (bytes, stacking.total_bytes),
        });
        Ok(count)
    }
}

/// Like OCI's chain ids, but even the lowest differs from its diff id. No layer has one for a diff
/// id, since what is hashed is too short to be a tar.
fn stacked_keys(diff_ids: &[Digest]) -> Vec<Digest> {
    let keys = diff_ids.iter().scan(Digest::of(b""), |below, diff_id| {
        *below = Digest::of(format!("{below} {diff_id}").as_bytes());
        Some(below.clone())
    });
    keys.collect()
}

/// Overlayfs takes no directory twice. The upper copy of a layer hides all that the lower one did.
fn topmost(keys: Vec<Digest>) -> Vec<Digest> {
    let mut seen = HashSet::new();
    let mut kept = Vec::from_iter(keys.into_iter().rev().filter(|key| seen.insert(key.clone())));
    kept.reverse();
    kept
}
