//! What is said of an allocation's services: to a probation, and to people.

use model::call::CheckReport;
use model::{AllocId, Health, OnUpdate};

use super::listing::{Entry, Gate};
use super::{Aim, Offer};
use crate::alloc::Alloc;
use crate::{Reconciler, Refusal};

impl Alloc {
    /// Why its services do not satisfy a probation. A check's output is left out, since it is the
    /// task's own text.
    pub(crate) fn service_trouble(&self) -> Option<String> {
        let group = self.known.as_ref()?.work.group()?;
        group.all_services().next()?;
        let Some(description) = self.current_description() else {
            let doubt = self.services.doubt.as_ref().map(|(_, why)| why.clone());
            return doubt.or_else(|| Some("its services are not registered yet".into()));
        };
        // The service of a task that has done its work, or has yet to, is not missed.
        let mut entries = self.entries(description).filter(|entry| entry.gate == Gate::Open);
        entries.find_map(|entry| self.trouble_of(&entry))
    }

    fn trouble_of(&self, entry: &Entry) -> Option<String> {
        let offer = match entry.offer {
            Ok(offer) => offer,
            Err(error) => return Some(entry.refusal(error)),
        };
        let mut watches = offer.aims.iter().filter_map(|aim| self.services.checks.get(&aim.id));
        let watch = watches.find(|watch| !watch.satisfies_probation())?;
        let is_unproven = watch.aim.check.on_update.accepts(watch.health);
        let health = if is_unproven { Health::Pending } else { watch.health };
        let (check, service) = (&watch.aim.check.name, &offer.registration.name);
        Some(format!("check {check:?} of service {service:?} is {health}"))
    }

    fn check_report(&self, group: &str, offer: &Offer, aim: &Aim) -> CheckReport {
        let watch = self.services.checks.get(&aim.id);
        let latest = watch.and_then(|watch| watch.latest.as_ref());
        CheckReport {
            id: aim.id.clone(),
            name: aim.check.name.clone(),
            group: group.to_owned(),
            task: offer.registration.task.clone(),
            service: offer.registration.name.clone(),
            is_readiness: aim.check.on_update == OnUpdate::Ignore,
            health: watch.map_or(Health::Pending, |watch| watch.health),
            at: latest.map(|(at, _)| *at),
            output: latest.map(|(_, reading)| reading.output.clone()).unwrap_or_default(),
            status_code: latest.and_then(|(_, reading)| reading.status_code),
        }
    }
}

impl Reconciler {
    /// The latest result of each check. An allocation that is ending has none.
    pub fn checks(&self, id: AllocId) -> Result<Vec<CheckReport>, Refusal> {
        let alloc = self.allocs.get(&id).ok_or(Refusal::NoSuchAlloc)?;
        let Some(description) = &alloc.services.description else { return Ok(Vec::new()) };
        let (group, mut reports) = (description.work.slot.to_string(), Vec::new());
        for offer in description.offers.iter().flatten() {
            reports.extend(offer.aims.iter().map(|aim| alloc.check_report(&group, offer, aim)));
        }
        Ok(reports)
    }

    /// What keeps an allocation from being healthy or from getting traffic, in words for people.
    pub fn health_notes(&self, id: AllocId) -> Vec<String> {
        let Some(alloc) = self.allocs.get(&id) else { return Vec::new() };
        let mut notes = Vec::from_iter(alloc.probation_note());
        let listed = alloc.record().into_iter().flat_map(|record| &record.status.services);
        for service in listed.filter(|service| !service.health.is_serving()) {
            let worst = service.checks.iter().max_by_key(|check| check.health);
            let why = worst.map_or("its tasks are not all running".into(), |check| {
                format!("check {:?} is {}", check.name, check.health)
            });
            notes.push(format!("service {:?} gets no traffic: {why}", service.name));
        }
        let entries = alloc.current_description().into_iter().flat_map(|it| alloc.entries(it));
        let open = entries.filter(|entry| entry.gate == Gate::Open);
        notes.extend(open.filter_map(|entry| Some(entry.refusal(entry.offer.as_ref().err()?))));
        notes.extend(alloc.services.doubt.iter().map(|(_, why)| why.clone()));
        notes
    }
}
