//! Which of an allocation's services are listed, and how well each is.

use model::{Health, ListedService, Role, Service, Task, TaskState};

use super::{Description, Offer, OfferError};
use crate::alloc::lifecycle::Siblings;
use crate::alloc::{Alloc, Known};

/// How far its tasks let a service into the catalog.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Gate {
    Shut,
    /// Listed as pending, so that its peers can find it and no traffic does.
    Ajar,
    /// Its checks decide.
    Open,
}

pub(super) struct Entry<'a> {
    pub service: &'a Service,
    pub behind: Vec<&'a Task>,
    pub gate: Gate,
    pub offer: &'a Result<Offer, OfferError>,
}

impl Entry<'_> {
    pub fn refusal(&self, error: &OfferError) -> String {
        format!("service {:?} is not registered: {error}", self.service.name)
    }
}

impl Alloc {
    pub(super) fn entries<'a>(
        &'a self,
        description: &'a Description,
    ) -> impl Iterator<Item = Entry<'a>> {
        description.work.group().into_iter().flat_map(move |group| {
            group.all_services().zip(&description.offers).map(move |((owner, service), offer)| {
                let behind = group.tasks_behind(owner, service);
                let gate = match owner {
                    Some(task) if !self.is_described_in(description, task) => Gate::Shut,
                    _ => self.gate(owner.is_some(), &behind, !service.checks.is_empty()),
                };
                Entry { service, behind, gate, offer }
            })
        })
    }

    /// Each attempt can have an address and variables of its own.
    fn is_described_in(&self, description: &Description, task: &Task) -> bool {
        let mut attempts = description.work.tasks().iter().zip(&description.basis.1);
        attempts
            .any(|(it, number)| it.name == task.name && *number == self.running_attempt(&it.name))
    }

    /// Where several tasks may be behind a service, its checks can tell whether it misses one.
    fn gate(&self, is_of_task: bool, behind: &[&Task], has_checks: bool) -> Gate {
        let Some(Known { record, work }) = &self.known else { return Gate::Shut };
        let has_main = behind.iter().any(|task| task.role == Role::Main);
        let is_done = |task: &Task| {
            record.status.tasks.get(&task.name).is_some_and(|it| it.state == TaskState::Dead)
        };
        let vital =
            behind.iter().filter(|task| (task.role == Role::Main || !has_main) && !is_done(task));
        let running: Vec<_> =
            vital.map(|task| self.running_attempt(&task.name).is_some()).collect();
        let is_up = running.contains(&true) && (has_checks || !running.contains(&false));
        let has_begun =
            !record.open.is_empty() || Siblings { tasks: work.tasks(), record }.any_has_started();
        if is_up && !behind.iter().any(|task| self.is_stopping(&task.name)) {
            Gate::Open
        } else if has_begun && !is_of_task {
            Gate::Ajar
        } else {
            Gate::Shut
        }
    }

    pub(super) fn listing(&self) -> Vec<ListedService> {
        let Some(description) = &self.services.description else { return self.inherited_listing() };
        let listed = self.entries(description).filter_map(|entry| {
            let mut listed = entry.offer.as_ref().ok()?.registration.clone();
            for check in &mut listed.checks {
                check.health =
                    self.services.checks.get(&check.id).map_or(check.health, |it| it.health);
            }
            listed.health =
                listed.checks.iter().map(|it| it.health).max().unwrap_or(Health::Passing);
            through(entry.gate, listed)
        });
        listed.collect()
    }

    /// What an earlier agent listed stands until the host has described it, unless its tasks go.
    fn inherited_listing(&self) -> Vec<ListedService> {
        let Some(Known { record, work }) = &self.known else { return Vec::new() };
        let listed = record.status.services.iter().filter_map(|listed| {
            let behind = work.tasks().iter().filter(|task| {
                listed.task.as_ref().map_or(task.is_lasting(), |owner| *owner == task.name)
            });
            let behind: Vec<_> = behind.collect();
            let gate = self.gate(listed.task.is_some(), &behind, !listed.checks.is_empty());
            through(gate, listed.clone())
        });
        listed.collect()
    }
}

fn through(gate: Gate, mut listed: ListedService) -> Option<ListedService> {
    if gate == Gate::Ajar {
        listed.health = Health::Pending;
        listed.checks.iter_mut().for_each(|check| check.health = Health::Pending);
    }
    (gate != Gate::Shut).then_some(listed)
}
