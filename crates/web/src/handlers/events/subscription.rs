//! Which events a client has asked for.

use std::iter::once;

use model::NamespaceName;
use model::acl::Permissions;

use super::topic::{About, Topic};
use crate::access;
use crate::error::{Error, Result};
use crate::request::Request;

const ANY: &str = "*";
/// Each event is held against every filter.
const MAX_FILTERS: usize = 256;

pub struct Subscription {
    /// `None` stands for all of them.
    namespace: Option<NamespaceName>,
    filters: Vec<Filter>,
    pub with_payloads: bool,
}

/// One `topic` parameter.
struct Filter {
    topic: String,
    key: String,
}

impl Subscription {
    pub fn of(request: &Request) -> Result<Self> {
        let filters = request.query.all("topic").map(Filter::parse);
        let mut filters = filters.collect::<Result<Vec<_>>>()?;
        if filters.len() > MAX_FILTERS {
            return Err(Error::parameter("topic", format!("at most {MAX_FILTERS} can be given")));
        }
        if filters.is_empty() {
            filters.push(Filter::parse(ANY)?);
        }
        let with_payloads = request.query.flag_or("payloads", true)?;
        Ok(Self { namespace: request.namespaces(), filters, with_payloads })
    }

    /// As in Nomad, a topic that does not exist is no error, and has no events.
    pub fn judge(&self, may: &Permissions) -> Result<()> {
        access::require(self.filters.iter().all(|filter| match Topic::named(&filter.topic) {
            Some(topic) => topic.is_open_to(may, self.namespace.as_ref()),
            None => may.is_management(),
        }))
    }

    pub fn shows(&self, about: &About, may: &Permissions) -> bool {
        let namespace = about.namespace.as_ref();
        namespace.zip(self.namespace.as_ref()).is_none_or(|(its, asked)| its == asked)
            && self.filters.iter().any(|filter| filter.matches(about))
            && about.topic.is_open_to(may, namespace)
    }
}

impl Filter {
    fn parse(text: &str) -> Result<Self> {
        let (topic, key) = text.split_once(':').unwrap_or((text, ANY));
        if key.contains(':') {
            return Err(Error::parameter("topic", format!("{text:?} is not TOPIC or TOPIC:KEY")));
        }
        Ok(Self { topic: topic.to_owned(), key: key.to_owned() })
    }

    fn matches(&self, about: &About) -> bool {
        let mut keys = once(&about.key).chain(&about.filter_keys);
        (self.topic == ANY || self.topic == about.topic.name())
            && (self.key == ANY || keys.any(|key| *key == self.key))
    }
}
