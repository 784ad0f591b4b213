//! The record that a server keeps on its seat in etcd, and what it makes of the others'.

use serde::{Deserialize, Serialize};
use store::etcd;

use crate::Member;

/// A new field needs no new format, since a reader skips those that it does not know.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<M> {
    format: u32,
    #[serde(flatten)]
    member: M,
}

/// Why requests cannot be sent on to the server that is first in line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error(
        "the leader's record in etcd has format {0}, from a newer Tentpeg; this one reads format \
         {FORMAT}"
    )]
    Newer(u32),
    #[error("the leader's record in etcd is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(
        "server {:?} leads, and advertises this server's address, {}; give each its own in \
         `advertise {{ rpc }}`",
        .0.name,
        .0.address
    )]
    SameAddress(Box<Member>),
}

pub(crate) fn encode(member: &Member) -> Vec<u8> {
    serde_json::to_vec(&Record { format: FORMAT, member }).expect("text is always JSON")
}

fn decode(record: &[u8]) -> Result<Member, Unusable> {
    match serde_json::from_slice::<Record<()>>(record)?.format {
        ..=FORMAT => Ok(serde_json::from_slice::<Record<Member>>(record)?.member),
        found => Err(Unusable::Newer(found)),
    }
}

/// The address of the first in line, unless that is `me`.
pub(crate) fn other_leader(
    seats: &[etcd::Member],
    me: &Member,
) -> Result<Option<String>, Unusable> {
    let Some(first) = seats.first().filter(|first| !first.is_me) else { return Ok(None) };
    match decode(&first.record)? {
        first if first.address != me.address => Ok(Some(first.address)),
        // An earlier run of this very server stays in line until its lease runs out.
        first if first.name == me.name => Ok(None),
        first => Err(Unusable::SameAddress(Box::new(first))),
    }
}

/// By name, and each as its latest run describes it.
pub(crate) fn members(seats: &[etcd::Member]) -> Vec<Member> {
    let mut members: Vec<_> = seats.iter().rev().flat_map(|seat| decode(&seat.record)).collect();
    members.sort_by(|one, other| (&one.name, &one.address).cmp(&(&other.name, &other.address)));
    members.dedup_by(|older, newer| older.address == newer.address);
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let sample = r#"{"format":1,"name":"a","region":"global","datacenter":"dc1","address":"10.0.0.1:4647","version":"0.1.0"}"#;
        let member = decode(sample.as_bytes()).unwrap();
        assert_eq!(member.address, "10.0.0.1:4647");
        assert_eq!(encode(&member), sample.as_bytes());
        let extended = sample.replace('}', r#","zone":"b"}"#);
        assert_eq!(decode(extended.as_bytes()).unwrap(), member);
        assert!(matches!(decode(br#"{"format":2,"name":[]}"#), Err(Unusable::Newer(2))));
    }
}
