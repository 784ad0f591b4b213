//! Gives an allocation's services what only the host knows: its tasks' environments, and its addresses.

use std::net::IpAddr;

use model::{AllocId, Driver, Fixture, FixtureId, Task};
use reconcile::{OfferError, Offers, Resolver, Work};

use super::Host;
use crate::environment::Environment;
use crate::networks::Attached;

struct Viewpoint<'a> {
    host: &'a Host,
    alloc: AllocId,
    environment: &'a Environment<'a>,
}

impl Host {
    pub fn describe_services(&self, alloc: AllocId, work: &Work) -> Offers {
        let Some(group) = work.group() else { return Offers::new() };
        let stand_in = group.tasks.first().map(stand_in_for_group);
        let with_services = group.tasks.iter().filter(|task| !task.services.is_empty());
        let tasks = stand_in.into_iter().chain(with_services.map(without_tokens));
        let settings = tasks.map(|task| {
            let network = Fixture::network_of(group, &task).map(|(network, _)| network);
            // One that is not up yet is asked for again when its task has started.
            let network = network.and_then(|it| self.attached(alloc, &it).ok());
            (self.places(alloc, &task), task, network)
        });
        let settings: Vec<_> = settings.collect();
        let environments = settings.iter().map(|(places, task, network)| {
            let environment = self.environment(alloc, work, task, places, network.as_ref());
            let environment = environment.map_err(|it| OfferError::Reference(it.to_string()));
            (task.name.as_str(), environment.and_then(|it| self.with_rendered(alloc, task, it)))
        });
        let environments: Vec<_> = environments.collect();
        reconcile::offers(alloc, work, |owner| {
            let name = owner.map_or("", |task| task.name.as_str());
            let found = environments.iter().find(|(task, _)| *task == name);
            let (_, environment) =
                found.ok_or_else(|| OfferError::Reference("the group has no task".into()))?;
            let environment = environment.as_ref().map_err(Clone::clone)?;
            Ok(Viewpoint { host: self, alloc, environment })
        })
    }

    fn with_rendered<'a>(
        &self,
        alloc: AllocId,
        task: &Task,
        mut environment: Environment<'a>,
    ) -> Result<Environment<'a>, OfferError> {
        let rendered = self.rendered_variables(alloc, task, &environment);
        environment.add_rendered(rendered.map_err(|it| OfferError::Variables(it.to_string()))?);
        Ok(environment)
    }

    fn attached(&self, alloc: AllocId, network: &Fixture) -> Result<Attached, String> {
        let id = FixtureId { alloc, fixture: network.clone() };
        self.networks.attached(&id).map_err(|error| error.to_string())
    }
}

/// A token is not to reach the catalog. Nor does an agent that has just started have one.
fn without_tokens(task: &Task) -> Task {
    Task { identities: Vec::new(), ..task.clone() }
}

/// A nameless task with nothing of its own. As a container, it inherits none of the agent's variables.
fn stand_in_for_group(task: &Task) -> Task {
    Task {
        name: "".into(),
        driver: Driver::Docker(Box::default()),
        env: Default::default(),
        meta: Default::default(),
        plugin: None,
        templates: Vec::new(),
        identities: Vec::new(),
        ..task.clone()
    }
}

impl Resolver for Viewpoint<'_> {
    fn interpolate(&self, text: &str) -> Result<String, String> {
        self.environment.plain_value("one of its fields", text).map_err(|error| error.to_string())
    }

    fn addresses(&self, network: &Fixture) -> Result<Vec<IpAddr>, String> {
        Ok(self.host.attached(self.alloc, network)?.addresses)
    }

    fn node_address(&self) -> IpAddr {
        self.host.info.capacity.address
    }
}
