//! The leader's right to write, and the fenced transactions that use it.

use std::fmt;
use std::future::Future;
use std::sync::{Arc, mpsc};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::client::{Client, Failure, Patience};
use super::error::{Error, Result};
use super::header::{Header, Tally};
use super::layout::Layout;
use super::lease::Place;
use super::mirror::Mirror;
use super::wire::{Compare, Entry, Operation, Range, Txn};
use crate::{Batch, Pairs, Writer, batch};

/// One unbroken stretch of leadership. It ends when this is dropped, when the lease is lost, and
/// with any failure but [`TooLarge`](crate::Error::TooLarge).
pub struct Term {
    client: Arc<Client>,
    runtime: Handle,
    layout: Layout,
    place: Place,
    over: CancellationToken,
    header: Header,
    header_revision: i64,
    tally: Tally,
}

impl Term {
    pub(super) fn new(
        client: Arc<Client>,
        layout: Layout,
        place: Place,
        Mirror { outline, tally }: &Mirror,
        over: CancellationToken,
    ) -> Self {
        let (header, header_revision) = (outline.header.clone(), outline.header_revision);
        let (runtime, tally) = (Handle::current(), tally.clone());
        Self { client, runtime, layout, place, over, header, header_revision, tally }
    }

    /// Whether the term is known to have ended. Only [`Writer::confirm`] proves that it has not.
    pub fn is_over(&self) -> bool {
        self.over.is_cancelled()
    }

    fn or_resign(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(), crate::Error> {
        let outcome = if self.is_over() { Err(Error::Deposed) } else { work(self) };
        Ok(outcome.inspect_err(|_| self.over.cancel())?)
    }

    /// Runs on the seat's thread. `None` if the seat is dropped meanwhile.
    fn wait_for<T, F>(&self, ask: impl FnOnce(Arc<Client>) -> F) -> Option<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let (sender, answer) = mpsc::channel();
        let asking = ask(Arc::clone(&self.client));
        self.runtime.spawn(async move { drop(sender.send(asking.await)) });
        answer.recv().ok()
    }

    /// Linearizable. Gives up when the term ends.
    fn read(&self, key: Vec<u8>) -> Result<Option<Entry>> {
        let over = self.over.clone();
        let found = self.wait_for(|client| async move {
            over.run_until_cancelled(client.call(Range::one(key))).await
        });
        Ok(found.flatten().ok_or(Error::Deposed)??.entries.pop())
    }

    fn next_header(&self, bytes: usize) -> Header {
        // etcd's history also gains the header itself, and each key's prefix.
        const OVERHEAD: usize = 512;
        self.header.next(self.place.revision, bytes + OVERHEAD)
    }

    fn puts(&self, space: u8, merged: &batch::Merged) -> Vec<Operation> {
        let operations = merged.changes.iter().map(|(key, value)| match value {
            Some(value) => Operation::put(self.layout.datum(space, key), value.to_vec()),
            None => Operation::delete(self.layout.datum(space, key)),
        });
        operations.collect()
    }

    /// Commits `header` with the operations. The fence lets at most one copy of the request
    /// through, so it is sent again until there is an answer, and the header tells the rest.
    fn transact(&mut self, header: Header, mut then: Vec<Operation>) -> Result<()> {
        let key = self.layout.header();
        then.push(Operation::put(key.clone(), header.encode()));
        let conditions = vec![
            Compare::created_at(self.place.key.clone(), self.place.revision),
            Compare::modified_at(key.clone(), self.header_revision),
        ];
        let otherwise = vec![Operation::read(Range::one(key.clone()))];
        let txn = Txn { conditions, then, otherwise };
        let outcome =
            self.wait_for(|client| async move { client.call_with(Patience::USUAL, txn).await });
        self.header_revision = match outcome.ok_or_else(|| Error::Deposed.uncertain())? {
            Ok(outcome) if outcome.succeeded => outcome.stamp.revision,
            Ok(outcome) => self.find(&header, outcome.entries().next())?.ok_or(Error::Deposed)?,
            Err(Failure { error, in_doubt }) => {
                // The transaction that goes over the quota is applied, and yet reported as failed.
                let found = match error {
                    Error::NoSpace => {
                        self.find(&header, self.read(key).map_err(Error::uncertain)?)?
                    }
                    _ => None,
                };
                found.ok_or(if in_doubt { error.uncertain() } else { error })?
            }
        };
        self.header = header;
        Ok(())
    }

    /// Looks in the stored header for the commit of `ours`. Gives that header's revision if so.
    fn find(&self, ours: &Header, stored: Option<Entry>) -> Result<Option<i64>> {
        let Some(stored) = stored else { return Ok(None) };
        let header = Header::decode(&stored.value, &self.layout).map_err(Error::uncertain)?;
        let included = header.includes(self.place.revision, ours.commits);
        Ok(included.ok_or_else(|| Error::Deposed.uncertain())?.then_some(stored.modified))
    }

    fn commit_merged(&mut self, merged: &batch::Merged) -> Result<()> {
        for (key, value) in &merged.changes {
            self.tally.set(key, *value);
        }
        let header = self.next_header(merged.bytes).describing(self.header.space, &self.tally);
        self.transact(header, self.puts(self.header.space, merged))
    }

    /// Fills the space that is not in use, which nobody reads until the header names it.
    fn stage(&mut self, space: u8, batches: &[Batch]) -> Result<()> {
        self.transact(self.next_header(0), vec![Operation::delete_all(self.layout.space(space))])?;
        for merged in batch::merge(batches) {
            self.transact(self.next_header(merged.bytes), self.puts(space, &merged))?;
        }
        Ok(())
    }
}

impl Writer for Term {
    fn commit(&mut self, batches: &[Batch]) -> Result<(), crate::Error> {
        batches.iter().try_for_each(batch::check_size)?;
        self.or_resign(|term| {
            batch::merge(batches).iter().enumerate().try_for_each(|(done, merged)| {
                let outcome = term.commit_merged(merged);
                outcome.map_err(|error| if done == 0 { error } else { error.uncertain() })
            })
        })
    }

    fn confirm(&mut self) -> Result<(), crate::Error> {
        // No seat can come before the first, so it leads for as long as it exists.
        self.or_resign(|term| match term.read(term.place.key.clone())? {
            Some(seat) if seat.created == term.place.revision => Ok(()),
            _ => Err(Error::Deposed),
        })
    }

    fn replace(&mut self, pairs: Pairs) -> Result<(), crate::Error> {
        let batches = batch::singly(pairs)?;
        let mut tally = Tally::default();
        for (key, value) in batches.iter().flatten() {
            tally.set(key, value.as_deref());
        }
        self.or_resign(|term| {
            let (old, new) = (term.header.space, term.header.space ^ 1);
            term.stage(new, &batches).map_err(|error| match error {
                Error::Uncertain(cause) => *cause,
                error => error,
            })?;
            term.tally = tally;
            let header = term.next_header(0).describing(new, &term.tally);
            term.transact(header, vec![Operation::delete_all(term.layout.space(old))])
        })
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.over.cancel();
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Term").field(&self.place.revision).finish()
    }
}
