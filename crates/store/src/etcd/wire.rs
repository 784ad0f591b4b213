//! The part of etcd's gRPC interface that the store uses. Fields that it never reads are left out.

use std::ops::Range as Span;

use prost::{Message, Oneof};

/// A request, with the method that takes it.
pub(super) trait Call: Message + Clone + 'static {
    const PATH: &'static str;
    type Answer: Message + Default + 'static;
}

macro_rules! calls {
    ($($request:ty => $answer:ty, $path:literal;)*) => {$(
        impl Call for $request {
            const PATH: &'static str = concat!("/etcdserverpb.", $path);
            type Answer = $answer;
        }
    )*};
}

calls! {
    Range => Found, "KV/Range";
    Txn => Outcome, "KV/Txn";
    Compact => (), "KV/Compact";
    Watch => Watched, "Watch/Watch";
    Grant => Granted, "Lease/LeaseGrant";
    Renew => Granted, "Lease/LeaseKeepAlive";
    Revoke => (), "Lease/LeaseRevoke";
    Authenticate => Token, "Auth/Authenticate";
}

#[derive(Clone, Message)]
pub(super) struct Stamp {
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub(super) struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub created: i64,
    #[prost(int64, tag = "3")]
    pub modified: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
}

/// One key if `end` is empty. A zero limit is none, and a zero revision is the latest.
#[derive(Clone, Message)]
pub(super) struct Range {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
}

impl Range {
    pub fn one(key: Vec<u8>) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn all(keys: Span<Vec<u8>>) -> Self {
        Self { key: keys.start, end: keys.end, ..Self::default() }
    }
}

#[derive(Clone, Message)]
pub(super) struct Found {
    #[prost(message, required, tag = "1")]
    pub stamp: Stamp,
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, Message)]
pub(super) struct Put {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub(super) struct Delete {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
}

#[derive(Clone, Message)]
pub(super) struct Operation {
    #[prost(oneof = "Action", tags = "1, 2, 3")]
    action: Option<Action>,
}

#[derive(Clone, Oneof)]
enum Action {
    #[prost(message, tag = "1")]
    Read(Range),
    #[prost(message, tag = "2")]
    Put(Put),
    #[prost(message, tag = "3")]
    Delete(Delete),
}

impl Operation {
    pub fn read(range: Range) -> Self {
        Self { action: Some(Action::Read(range)) }
    }

    pub fn put(key: Vec<u8>, value: Vec<u8>) -> Self {
        Self::put_under(0, key, value)
    }

    pub fn put_under(lease: i64, key: Vec<u8>, value: Vec<u8>) -> Self {
        Self { action: Some(Action::Put(Put { key, value, lease })) }
    }

    pub fn delete(key: Vec<u8>) -> Self {
        Self::delete_all(key..Vec::new())
    }

    pub fn delete_all(keys: Span<Vec<u8>>) -> Self {
        Self { action: Some(Action::Delete(Delete { key: keys.start, end: keys.end })) }
    }
}

/// A test for equality. Both revisions of a missing key are zero.
#[derive(Clone, Message)]
pub(super) struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes = "vec", tag = "3")]
    key: Vec<u8>,
    #[prost(int64, optional, tag = "5")]
    created: Option<i64>,
    #[prost(int64, optional, tag = "6")]
    modified: Option<i64>,
}

impl Compare {
    pub fn created_at(key: Vec<u8>, revision: i64) -> Self {
        Self { target: 1, key, created: Some(revision), modified: None }
    }

    pub fn modified_at(key: Vec<u8>, revision: i64) -> Self {
        Self { target: 2, key, created: None, modified: Some(revision) }
    }
}

#[derive(Clone, Message)]
pub(super) struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub then: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub otherwise: Vec<Operation>,
}

#[derive(Clone, Message)]
pub(super) struct Outcome {
    #[prost(message, required, tag = "1")]
    pub stamp: Stamp,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    replies: Vec<Reply>,
}

impl Outcome {
    /// What all of the transaction's reads found.
    pub fn entries(self) -> impl Iterator<Item = Entry> {
        self.replies.into_iter().filter_map(|reply| reply.found).flat_map(|found| found.entries)
    }
}

#[derive(Clone, Message)]
struct Reply {
    #[prost(message, optional, tag = "1")]
    found: Option<Found>,
}

#[derive(Clone, Message)]
pub(super) struct Compact {
    #[prost(int64, tag = "1")]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub(super) struct Watch {
    #[prost(message, required, tag = "1")]
    pub create: CreateWatch,
}

#[derive(Clone, Message)]
pub(super) struct CreateWatch {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub from: i64,
}

/// The changes of one revision always come in one message.
#[derive(Clone, Message)]
pub(super) struct Watched {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(int64, tag = "5")]
    pub compacted: i64,
    #[prost(message, repeated, tag = "11")]
    pub changes: Vec<Change>,
}

#[derive(Clone, Message)]
pub(super) struct Change {
    /// An enumeration of two: put, and delete.
    #[prost(bool, tag = "1")]
    pub deleted: bool,
    #[prost(message, required, tag = "2")]
    pub entry: Entry,
}

#[derive(Clone, Message)]
pub(super) struct Grant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub(super) struct Renew {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub(super) struct Revoke {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub(super) struct Granted {
    #[prost(int64, tag = "2")]
    pub lease: i64,
    /// Not positive if the lease has run out.
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub(super) struct Authenticate {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, Message)]
pub(super) struct Token {
    #[prost(string, tag = "2")]
    pub token: String,
}
