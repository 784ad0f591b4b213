//! What a server knows of the keys at one revision: read in pages, then moved on by a watch.

use std::collections::BTreeMap;

use super::client::{Client, Patience};
use super::error::Result;
use super::header::{Header, Tally};
use super::layout::Layout;
use super::wire::{Change, Entry, Range};
use crate::{Batch, Pairs};

const PAGE_KEYS: i64 = 500;

/// The header and the seats, at one revision.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub revision: i64,
    pub header: Header,
    /// Zero while there is no header.
    pub header_revision: i64,
    /// Each record, by the revision at which its seat was taken.
    pub seats: BTreeMap<i64, Vec<u8>>,
    /// The watch names a deleted seat only by its key.
    seat_keys: BTreeMap<Vec<u8>, i64>,
}

impl Outline {
    /// Linearizable. It is no transaction, since a full etcd may refuse even one that only reads.
    pub async fn read(client: &Client, layout: &Layout) -> Result<Self> {
        let header = client.call(Range::one(layout.header())).await?;
        let revision = header.stamp.revision;
        let seats = client.call(Range { revision, ..Range::all(layout.seats()) }).await?;
        let mut outline = Self { revision, ..Self::default() };
        for entry in header.entries.into_iter().chain(seats.entries) {
            outline.note(layout, Change { deleted: false, entry })?;
        }
        Ok(outline)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.header_revision == other.header_revision && self.seat_keys == other.seat_keys
    }

    fn note(&mut self, layout: &Layout, Change { deleted, entry }: Change) -> Result<()> {
        if entry.key == layout.header() {
            (self.header, self.header_revision) = match deleted {
                true => (Header::default(), 0),
                false => (Header::decode(&entry.value, layout)?, entry.modified),
            };
        } else if layout.seats().contains(&entry.key) {
            if let Some(taken) = self.seat_keys.remove(&entry.key) {
                self.seats.remove(&taken);
            }
            if !deleted {
                self.seats.insert(entry.created, entry.value);
                self.seat_keys.insert(entry.key, entry.created);
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct Mirror {
    pub outline: Outline,
    pub tally: Tally,
}

impl Mirror {
    /// Reads everything at one revision, and refuses it unless it is what the header describes.
    /// `take` gets each page as it comes, and so before that is known.
    pub async fn load(client: &Client, layout: &Layout, take: impl Fn(Pairs)) -> Result<Self> {
        let outline = Outline::read(client, layout).await?;
        let has_header = outline.header_revision != 0;
        let keys = if has_header { layout.space(outline.header.space) } else { layout.spaces() };
        let start = keys.start.len();
        let mut page = Range { limit: PAGE_KEYS, revision: outline.revision, ..Range::all(keys) };
        let mut tally = Tally::default();
        loop {
            let found = client.call_with(Patience::BULK, page.clone()).await;
            let found = found.map_err(|failure| failure.error)?;
            let Some(last) = found.entries.last() else { break };
            if !has_header {
                return Err(layout.damaged("the header is missing"));
            }
            page.key = [&last.key[..], &[0]].concat();
            let mut pairs = Pairs::with_capacity(found.entries.len());
            for Entry { key, value, .. } in found.entries {
                let key = String::from_utf8_lossy(key.get(start..).unwrap_or_default());
                tally.set(&key, Some(&value));
                pairs.push((key.into_owned(), value));
            }
            take(pairs);
            if !found.more {
                break;
            }
        }
        match (tally.digest(), outline.header.digest) {
            (found, expected) if found == expected => Ok(Self { outline, tally }),
            (found, expected) if found.keys == expected.keys => {
                Err(layout.damaged("something other than Tentpeg has changed them"))
            }
            (found, expected) => {
                Err(layout.damaged(format!("there are {}, not {}", found.keys, expected.keys)))
            }
        }
    }

    /// Takes in all the changes of the next revision, and returns those to the contents.
    /// `None` spoils the mirror: the contents were replaced, or not changed by a commit.
    pub fn advance(&mut self, layout: &Layout, changes: Vec<Change>) -> Option<Batch> {
        let Header { space, commits, .. } = self.outline.header;
        let data = layout.space(space).start;
        let mut batch = Batch::new();
        for change in changes {
            self.outline.revision = change.entry.modified;
            if let Some(key) = change.entry.key.strip_prefix(&data[..]) {
                let key = String::from_utf8_lossy(key).into_owned();
                let value = (!change.deleted).then_some(change.entry.value);
                self.tally.set(&key, value.as_deref());
                batch.push((key, value));
            } else {
                self.outline.note(layout, change).ok()?;
            }
        }
        let header = &self.outline.header;
        let follows = header.space == space && header.commits >= commits;
        (follows && header.digest == self.tally.digest()).then_some(batch)
    }
}
