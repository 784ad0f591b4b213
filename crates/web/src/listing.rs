//! What all lists share: prefixes, filters and pages.

use std::ops::RangeInclusive;
use std::str::FromStr;

use axum::response::Response;
use http::HeaderValue;
use model::NodeId;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::paging::{self, Position};
use crate::request::Request;

/// Answers with one page of `items`, each shown by `entry`. As in Nomad, a filter sees the `whole`
/// object, which has more fields.
pub fn respond<P: Position, T: Copy, Whole: Serialize, Entry: Serialize>(
    request: &Request,
    items: impl Iterator<Item = (P, T)>,
    whole: impl Fn(T) -> Whole,
    entry: impl Fn(T) -> Entry,
) -> Result<Response> {
    let filter = Filter::of(request)?;
    let show = |item| Ok(filter.passes(|| whole(item))?.then(|| entry(item)));
    let page = paging::page(&request.query, items, show)?;
    with_token(request.json(&page.entries)?, page.next_token)
}

fn with_token(mut response: Response, next_token: Option<String>) -> Result<Response> {
    if let Some(token) = next_token {
        let token = HeaderValue::try_from(token).map_err(Error::internal)?;
        response.headers_mut().insert("x-nomad-nexttoken", token);
    }
    Ok(response)
}

pub struct Filter(Option<api::filter::Filter>);

impl Filter {
    pub fn of(request: &Request) -> Result<Self> {
        request.query.parsed("filter").map(Self)
    }

    /// Without a filter, the object is not even built.
    pub fn passes<T: Serialize>(&self, object: impl FnOnce() -> T) -> Result<bool> {
        let Some(filter) = &self.0 else { return Ok(true) };
        let object = serde_json::to_value(object()).map_err(Error::internal)?;
        filter.matches(&object).map_err(|problem| Error::parameter("filter", problem))
    }
}

/// The nodes that a list's `node_id` parameter, an id or a prefix of one, narrows it to.
pub struct OnNode(Option<RangeInclusive<NodeId>>);

impl OnNode {
    pub fn of(request: &Request) -> Option<Self> {
        request.query.text("node_id").map(ids_with).map(Self)
    }

    pub fn holds(&self, node: NodeId) -> bool {
        self.0.as_ref().is_some_and(|ids| ids.contains(&node))
    }

    /// The id, if it was given in full. An index then has all that is on that node.
    pub fn whole(&self) -> Option<NodeId> {
        self.0.as_ref().filter(|ids| ids.start() == ids.end()).map(|ids| *ids.start())
    }
}

/// The ids whose text starts with `prefix`, unless there can be none.
pub fn ids_with<Id: FromStr>(prefix: &str) -> Option<RangeInclusive<Id>> {
    let fill = |rest: &str| format!("{prefix}{}", rest.get(prefix.len()..)?).parse().ok();
    let first = fill("00000000-0000-0000-0000-000000000000")?;
    Some(first..=fill("ffffffff-ffff-ffff-ffff-ffffffffffff")?)
}

#[cfg(test)]
mod tests {
    use model::AllocId;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_range_holds_just_the_ids_with_the_prefix(bits: u128, bit in 0..128, length in 0..=36_usize) {
            let (id, other) = (AllocId::from_u128(bits), AllocId::from_u128(bits ^ (1_u128 << bit)));
            let prefix = &id.to_string()[..length];
            let range = ids_with::<AllocId>(prefix).unwrap();
            prop_assert!(range.contains(&id));
            prop_assert_eq!(range.contains(&other), other.to_string().starts_with(prefix));
        }
    }

    #[test]
    fn other_text_is_the_prefix_of_no_id() {
        for prefix in ["web", "é", "123456789", "1234-", &format!("{}0", AllocId::MIN)] {
            assert_eq!(ids_with::<AllocId>(prefix), None, "{prefix}");
        }
    }
}
