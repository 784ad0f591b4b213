//! Cuts a list into pages.
//!
//! A page's token is the position of its first entry, not a count, so entries that come and go
//! between two requests make the reader neither miss nor repeat any other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Display;
use std::str::FromStr;

use model::{Index, JobKey, ProviderKey, VariableKey, VolumeKey};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::error::{Error, Result};
use crate::query::{self, Query};

/// Besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const ESCAPED_IN_PART: &AsciiSet = &ESCAPED.add(b':');

/// Where an entry stands in its list.
pub trait Position: Ord + Sized {
    fn token(&self) -> String;
    fn from_token(token: &str) -> Option<Self>;
}

/// Any text, as a position that can travel in a header.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// By name, or by id.
impl Position for String {
    fn token(&self) -> String {
        self.clone()
    }

    fn from_token(token: &str) -> Option<Self> {
        Some(token.to_owned())
    }
}

/// A namespace's name holds no dot. A job's id is escaped, as a token travels in a header.
impl Position for JobKey {
    fn token(&self) -> String {
        format!("{}.{}", self.namespace, utf8_percent_encode(&self.id, ESCAPED))
    }

    fn from_token(token: &str) -> Option<Self> {
        let (namespace, id) = token.split_once('.')?;
        Some(Self { namespace: namespace.into(), id: query::decode(id)?.into() })
    }
}

/// As a job's.
impl Position for VolumeKey {
    fn token(&self) -> String {
        JobKey { namespace: self.namespace.clone(), id: self.id.as_str().into() }.token()
    }

    fn from_token(token: &str) -> Option<Self> {
        let JobKey { namespace, id } = JobKey::from_token(token)?;
        Some(Self { namespace, id: id.as_str().into() })
    }
}

/// As a job's.
impl Position for VariableKey {
    fn token(&self) -> String {
        JobKey { namespace: self.namespace.clone(), id: self.path.as_str().into() }.token()
    }

    fn from_token(token: &str) -> Option<Self> {
        let JobKey { namespace, id } = JobKey::from_token(token)?;
        Some(Self { namespace, path: id.to_string() })
    }
}

/// Something of a provider's, by name.
impl Position for (ProviderKey, String) {
    fn token(&self) -> String {
        let [plugin, name] =
            [self.0.plugin.as_str(), &self.1].map(|it| utf8_percent_encode(it, ESCAPED_IN_PART));
        format!("{}:{plugin}:{name}", self.0.node)
    }

    fn from_token(token: &str) -> Option<Self> {
        let (node, rest) = token.split_once(':')?;
        let (plugin, name) = rest.split_once(':')?;
        let key = ProviderKey { node: node.parse().ok()?, plugin: query::decode(plugin)?.into() };
        Some((key, query::decode(name)?))
    }
}

/// Oldest first.
impl<Id: Ord + Display + FromStr> Position for (Index, Id) {
    fn token(&self) -> String {
        format!("{}.{}", self.0, self.1)
    }

    fn from_token(token: &str) -> Option<Self> {
        let (index, id) = token.split_once('.')?;
        Some((Index(index.parse().ok()?), id.parse().ok()?))
    }
}

#[derive(Debug)]
pub struct Page<T> {
    pub entries: Vec<T>,
    pub next_token: Option<String>,
}

/// `show` returns `None` for an item that is filtered out. It is not called for items of other
/// pages, except to find the first of the next.
pub fn page<P: Position, T, Shown>(
    query: &Query,
    items: impl Iterator<Item = (P, T)>,
    mut show: impl FnMut(T) -> Result<Option<Shown>>,
) -> Result<Page<Shown>> {
    let size = query.number("per_page")?.filter(|size| *size > 0).unwrap_or(u64::MAX);
    let (positions, mut items): (_, Vec<_>) = items.map(|(at, item)| (at, Some(item))).unzip();
    let (mut waiting, mut entries) = (ranked(query, positions)?, Vec::new());
    while let Some((rank, index)) = waiting.pop() {
        let Some(entry) = items[index].take().map(&mut show).transpose()?.flatten() else {
            continue;
        };
        if entries.len() as u64 == size {
            let (Rank::Forward(Reverse(position)) | Rank::Backward(position)) = rank;
            return Ok(Page { entries, next_token: Some(position.token()) });
        }
        entries.push(entry);
    }
    Ok(Page { entries, next_token: None })
}

/// The greatest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank<P> {
    Forward(Reverse<P>),
    Backward(P),
}

/// The positions from the page's first on, each with its index. A heap sorts only as many as are
/// taken from it.
fn ranked<P: Position>(query: &Query, positions: Vec<P>) -> Result<BinaryHeap<(Rank<P>, usize)>> {
    let reverse = query.flag("reverse")?;
    let rank = |at| if reverse { Rank::Backward(at) } else { Rank::Forward(Reverse(at)) };
    let first = query.text("next_token").map(|token| {
        let problem = || format!("{token:?} is not a token of this list");
        P::from_token(token).ok_or_else(|| Error::parameter("next_token", problem()))
    });
    let first = first.transpose()?.map(rank);
    let all = positions.into_iter().map(rank).zip(0..);
    Ok(all.filter(|(rank, _)| first.as_ref().is_none_or(|first| rank <= first)).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn even_numbers(query: &str, numbers: &BTreeSet<u8>) -> Result<Page<u8>> {
        let items = numbers.iter().rev().map(|number| ((Index((*number).into()), 0), *number));
        page(&Query::parse(query)?, items, |number| Ok((number % 2 == 0).then_some(number)))
    }

    proptest! {
        #[test]
        fn pages_add_up_to_the_list_while_read_entries_vanish(
            mut numbers: BTreeSet<u8>,
            size in 1..9_usize,
            reverse: bool,
        ) {
            let mut expected: Vec<u8> = numbers.iter().copied().filter(|n| n % 2 == 0).collect();
            if reverse {
                expected.reverse();
            }
            let (mut seen, mut token) = (Vec::new(), Some(String::new()));
            while let Some(next) = token {
                let query = format!("per_page={size}&reverse={reverse}&next_token={next}");
                let page = even_numbers(&query, &numbers).unwrap();
                prop_assert!(page.entries.len() <= size);
                prop_assert!(page.next_token.is_none() || page.entries.len() == size);
                prop_assert!(next.is_empty() || !page.entries.is_empty());
                page.entries.first().map(|first| numbers.remove(first));
                seen.extend(page.entries);
                token = page.next_token;
            }
            prop_assert_eq!(seen, expected);
        }

        #[test]
        fn a_jobs_token_fits_a_header_and_reads_back(namespace in "[a-z-]+", id in "(?s).+") {
            let key = JobKey { namespace: namespace.into(), id: id.into() };
            prop_assert!(key.token().bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert_eq!(JobKey::from_token(&key.token()), Some(key));
        }
    }

    #[test]
    fn a_token_whose_entry_has_gone_leads_to_the_next() {
        let page = even_numbers("next_token=4.0", &BTreeSet::from([2, 6])).unwrap();
        assert_eq!(page.entries, [6]);
    }

    #[test]
    fn a_foreign_token_is_refused() {
        let error = even_numbers("next_token=default.web", &BTreeSet::new()).unwrap_err();
        assert!(error.message.contains("next_token"), "{error}");
    }
}
