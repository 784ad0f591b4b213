//! Every route, with its description, in one table that is split by topic.

#[macro_use]
mod row;

mod acl;
mod allocations;
mod cluster;
pub mod content;
mod jobs;
mod nodes;
pub mod parameters;
mod storage;

use http::{Method, StatusCode};

pub use self::row::{Handler, OnServer, Route, Topic, Verb};
use crate::access::Need;
use crate::error::{Error, Result};
use crate::query;

/// The first path that fits decides, so `job/**` comes after the paths that it would swallow.
pub static TOPICS: &[&Topic] = &[
    &jobs::JOBS,
    &jobs::DEPLOYMENTS,
    &jobs::EVALUATIONS,
    &allocations::ALLOCATIONS,
    &allocations::FILES,
    &allocations::SERVICES,
    &nodes::POOLS,
    &nodes::NODES,
    &storage::VOLUMES,
    &storage::POOLS,
    &acl::ACL,
    &cluster::NAMESPACES,
    &cluster::VARIABLES,
    &cluster::CLUSTER,
    &cluster::AGENT,
];

/// The handler, what it needs of a token, and the id or name in the path.
pub fn find(method: &Method, path: &str) -> Result<(Handler, Need, String)> {
    let (pattern, subject) = locate(path)?;
    let verb = match *method {
        Method::GET => Some(Verb::Get),
        Method::PUT | Method::POST => Some(Verb::Put),
        Method::DELETE => Some(Verb::Delete),
        _ => None,
    };
    let route = table().find(|route| Some(route.verb) == verb && route.pattern == pattern);
    let invalid = || Error::new(StatusCode::METHOD_NOT_ALLOWED, "Invalid method");
    let &Route { need, handler, .. } = route.ok_or_else(invalid)?;
    Ok((handler, need, subject))
}

/// The method and the pattern of every route.
pub fn all() -> impl Iterator<Item = (Method, &'static str)> {
    table().map(|route| (route.verb.method(), route.pattern))
}

fn table() -> impl Iterator<Item = &'static Route> {
    TOPICS.iter().flat_map(|topic| topic.routes)
}

/// The path is matched before it is decoded, so an escaped slash is always part of a name.
fn locate(path: &str) -> Result<(&'static str, String)> {
    let well_known = || path.strip_prefix('/').filter(|rest| rest.starts_with(".well-known/"));
    let fitting = path.strip_prefix("/v1/").or_else(well_known).and_then(|path| {
        table().find_map(|route| Some((route.pattern, subject(route.pattern, path)?)))
    });
    let unknown = || Error::new(StatusCode::NOT_FOUND, format!("no such route: {path}"));
    let (pattern, subject) = fitting.ok_or_else(unknown)?;
    Ok((pattern, query::decode(subject).ok_or_else(|| Error::invalid("the path is not UTF-8"))?))
}

fn subject<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    let Some((before, after)) = pattern.split_once('*') else {
        return (pattern == path).then_some("");
    };
    let subject = path.strip_prefix(before)?.strip_suffix(after.trim_start_matches('*'))?;
    let fits = !subject.is_empty() && (after.starts_with('*') || !subject.contains('/'));
    fits.then_some(subject)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_route_is_reached_by_any_escaped_name(name in "(?s).+(/plan|/summary)?") {
            let escaped = utf8_percent_encode(&name, NON_ALPHANUMERIC).to_string();
            for (_, pattern) in all() {
                let path = format!("/v1/{}", pattern.replace("**", "*").replace('*', &escaped));
                let subject = if pattern.contains('*') { name.clone() } else { String::new() };
                prop_assert_eq!(locate(&path), Ok((pattern, subject)));
            }
        }
    }

    #[test]
    fn a_jobs_id_may_hold_bare_slashes_or_be_a_routes_word() {
        assert_eq!(locate("/v1/job/a/b/summary"), Ok(("job/**/summary", "a/b".to_owned())));
        assert_eq!(locate("/v1/job/a/b"), Ok(("job/**", "a/b".to_owned())));
        assert_eq!(locate("/v1/job/plan"), Ok(("job/**", "plan".to_owned())));
    }

    #[test]
    fn a_wrong_method_is_told_from_a_wrong_path() {
        let status = |method, path| find(&method, path).err().map(|error| error.status.as_u16());
        assert_eq!(status(Method::POST, "/v1/job/web/plan"), None);
        assert_eq!(status(Method::DELETE, "/v1/job/web/plan"), Some(405));
        assert_eq!(status(Method::GET, "/v1/allocation/a/b"), Some(404));
        assert_eq!(status(Method::GET, "/jobs"), Some(404));
    }
}
