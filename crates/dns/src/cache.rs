//! The catalog as standing inquiries keep it. Nothing expires: with no server, the last word stands.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::inquiry::{Finding, Inquiry};
use model::{NamespaceName, ServiceInstance};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

/// Past it, the service that was asked for longest ago is no longer followed.
const MAX_SERVICES: usize = 1024;
/// Queries that wait for a first finding. The rest fail at once, and known names stay quick.
const MAX_WAITING: usize = 128;
/// Less than a resolver waits for its answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// `None` until a server first answers.
pub type Findings = watch::Receiver<Option<Finding>>;

/// Makes an inquiry, which stands until all its receivers are dropped.
pub type Follow = Box<dyn Fn(Inquiry) -> Findings + Send + Sync>;

/// No server has said.
pub struct Unknown;

pub struct Cache {
    follow: Follow,
    /// The services of each namespace that is shown. Only a name in them is followed, so that
    /// made-up names cost the servers nothing and push out no real one.
    lists: Vec<(NamespaceName, Findings)>,
    services: Mutex<Followed>,
    waiting: Semaphore,
}

#[derive(Default)]
struct Followed {
    uses: u64,
    /// Each with the number of its last use.
    findings: BTreeMap<Inquiry, (u64, Findings)>,
}

impl Cache {
    pub fn new(namespaces: &[NamespaceName], follow: Follow) -> Self {
        let list = |name: &NamespaceName| {
            (name.clone(), follow(Inquiry::Services { namespace: name.clone() }))
        };
        let (lists, waiting) = (namespaces.iter().map(list).collect(), Semaphore::new(MAX_WAITING));
        Self { follow, lists, services: Mutex::default(), waiting }
    }

    /// The instances of each service that has this name in any case: none, if there is no such one.
    pub async fn instances(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Vec<Arc<[ServiceInstance]>>, Unknown> {
        let is_meant = |shown: &str| namespace.is_none_or(|it| it.eq_ignore_ascii_case(shown));
        let Some((namespace, list)) = self.lists.iter().find(|(shown, _)| is_meant(shown)) else {
            return Ok(Vec::new());
        };
        let Finding::Services(list) = self.latest(list.clone()).await? else { return Err(Unknown) };
        let mut found = Vec::new();
        for service in list.iter().filter(|service| service.name.eq_ignore_ascii_case(name)) {
            let (namespace, name) = (namespace.clone(), service.name.clone());
            match self.latest(self.followed(Inquiry::Service { namespace, name })).await? {
                Finding::Service(instances) => found.push(instances),
                _ => return Err(Unknown),
            }
        }
        Ok(found)
    }

    fn followed(&self, inquiry: Inquiry) -> Findings {
        let mut services = self.services.lock().unwrap_or_else(PoisonError::into_inner);
        let Followed { uses, findings } = &mut *services;
        if findings.len() >= MAX_SERVICES && !findings.contains_key(&inquiry) {
            let oldest = findings.values().map(|(used, _)| *used).min();
            findings.retain(|_, (used, _)| Some(*used) != oldest);
        }
        *uses += 1;
        let entry = findings.entry(inquiry).or_insert_with_key(|it| (0, (self.follow)(it.clone())));
        entry.0 = *uses;
        entry.1.clone()
    }

    async fn latest(&self, mut findings: Findings) -> Result<Finding, Unknown> {
        if findings.borrow().is_none()
            && let Ok(_turn) = self.waiting.try_acquire()
        {
            let _ = timeout(PATIENCE, findings.wait_for(Option::is_some)).await;
        }
        findings.borrow().clone().ok_or(Unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_service_that_was_asked_for_longest_ago_gives_way() {
        let senders = Arc::new(Mutex::new(Vec::new()));
        let kept = senders.clone();
        let follow = move |_| {
            let (sender, findings) = watch::channel(None);
            kept.lock().unwrap().push(sender);
            findings
        };
        let cache = Cache::new(&[], Box::new(follow));
        for number in (0..MAX_SERVICES).chain([0, MAX_SERVICES]) {
            cache.followed(Inquiry::Service { namespace: "a".into(), name: number.to_string() });
        }
        let senders = senders.lock().unwrap();
        let withdrawn = (0..senders.len()).filter(|number| senders[*number].is_closed());
        assert_eq!((senders.len(), Vec::from_iter(withdrawn)), (MAX_SERVICES + 1, vec![1]));
    }
}
