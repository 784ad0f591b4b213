//! Turns a job's services into what one allocation offers: references resolved, and addresses chosen.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use model::{
    AddressMode, AllocId, Check, CheckKind, CheckState, CheckTls, Fixture, Health, HttpCheck,
    Labels, ListedService, NetworkMode, Service, Task,
};

use crate::Work;

/// What only the host can say, as one task sees it or as its group does.
pub trait Resolver {
    fn interpolate(&self, text: &str) -> Result<String, String>;
    /// Those of one of the allocation's networks.
    fn addresses(&self, network: &Fixture) -> Result<Vec<IpAddr>, String>;
    fn node_address(&self) -> IpAddr;
}

/// One for each of [`model::Group::all_services`].
pub type Offers = Vec<Result<Offer, OfferError>>;

#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    /// As it is before any check has run.
    pub registration: ListedService,
    pub aims: Vec<Arc<Aim>>,
}

/// A check with its references resolved, and where it is made.
#[derive(Debug, PartialEq)]
pub struct Aim {
    pub id: String,
    pub check: Check,
    /// An address or a name. Empty for a script.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OfferError {
    #[error("{0}")]
    Reference(String),
    #[error("its name is not 1 to 63 letters, digits and inner hyphens, once it is interpolated")]
    Name,
    #[error("the group has no port labelled {0:?}")]
    NoPort(String),
    #[error("address_mode {:?} finds no such address in a network namespace", .0.name())]
    NoAddress(AddressMode),
    #[error("cannot learn its address: {0}")]
    Network(String),
    #[error("cannot read what its task's templates set: {0}")]
    Variables(String),
    #[error("another service has the same name and port")]
    Duplicate,
    #[error("with those before it, it has over {} KiB of text", Service::MAX_LISTED_BYTES >> 10)]
    TooLarge,
}

impl OfferError {
    /// Whether it is the node's trouble, and says nothing of the service.
    pub(super) const fn may_pass(&self) -> bool {
        matches!(self, Self::Network(_) | Self::Variables(_))
    }
}

/// `resolver_of` is given the task that each service belongs to, or `None` for one of the group.
pub fn offers<'a, R: Resolver>(
    alloc: AllocId,
    work: &'a Work,
    resolver_of: impl Fn(Option<&'a Task>) -> Result<R, OfferError>,
) -> Offers {
    let (mut offers, mut bytes) = (Offers::new(), 0);
    for (owner, service) in work.group().into_iter().flat_map(|group| group.all_services()) {
        let offer = resolver_of(owner).and_then(|resolver| {
            let resolving = Resolving { alloc, work, owner, resolver };
            let service = resolving.service(service)?;
            bytes += service.listed_bytes();
            let offer = resolving.offer(service)?;
            if offers.iter().flatten().any(|it| it.registration.id == offer.registration.id) {
                return Err(OfferError::Duplicate);
            }
            if bytes > Service::MAX_LISTED_BYTES { Err(OfferError::TooLarge) } else { Ok(offer) }
        });
        offers.push(offer);
    }
    offers
}

struct Resolving<'a, R> {
    alloc: AllocId,
    work: &'a Work,
    owner: Option<&'a Task>,
    resolver: R,
}

impl<R: Resolver> Resolving<'_, R> {
    fn offer(&self, service: Service) -> Result<Offer, OfferError> {
        if !Service::is_valid_name(&service.name) {
            return Err(OfferError::Name);
        }
        // Nomad's form, which people's scripts take apart.
        let group = || format!("group-{}", self.work.slot.group);
        let owner = self.owner.map_or_else(group, |task| task.name.to_string());
        let id = format!("_nomad-task-{}-{owner}-{}-{}", self.alloc, service.name, service.port);
        let aims = (0..service.checks.len()).map(|place| self.aim(&id, &service, place));
        let aims: Vec<_> = aims.collect::<Result<_, _>>()?;
        let state = |aim: &Arc<Aim>| CheckState {
            id: aim.id.clone(),
            name: aim.check.name.clone(),
            health: aim.check.initial,
        };
        let (address, port) =
            self.endpoint(service.address_mode, &service.address, &service.port)?;
        let registration = ListedService {
            id,
            name: service.name,
            task: self.owner.map(|task| task.name.clone()),
            address,
            port,
            labels: service.labels,
            canary_labels: service.canary_labels,
            tagged_addresses: service.tagged_addresses,
            weights: service.weights,
            health: Health::Pending,
            checks: aims.iter().map(state).collect(),
        };
        Ok(Offer { registration, aims })
    }

    fn aim(&self, id: &str, service: &Service, place: usize) -> Result<Arc<Aim>, OfferError> {
        let mut check = service.checks[place].clone();
        let namesakes = service.checks[..place].iter().filter(|it| it.name == check.name).count();
        let owner = self.owner.map(|task| &task.name);
        check.task = check.task.or_else(|| owner.or(service.task.as_ref()).cloned());
        let label = if check.port.is_empty() { &service.port } else { &check.port };
        let (host, port) = match check.kind {
            CheckKind::Script { .. } => (String::new(), 0),
            _ => self.endpoint(check.address_mode, &service.address, label)?,
        };
        let id = CheckState::id_of(id, &check.name, namesakes);
        Ok(Arc::new(Aim { id, check, host, port }))
    }

    /// `custom` counts only if no mode is given.
    fn endpoint(
        &self,
        mode: Option<AddressMode>,
        custom: &str,
        label: &str,
    ) -> Result<(String, u16), OfferError> {
        let granted = self.work.grant.ports.iter().find(|port| port.label == label);
        let (address, port) = match mode.unwrap_or(AddressMode::Host) {
            AddressMode::Host => (
                granted.map_or(self.resolver.node_address(), |port| port.address),
                granted.map(|port| port.number),
            ),
            inner => {
                let container = self.owner.and_then(|task| task.driver.container());
                let mapped = container.and_then(|it| it.network.port_map.get(label)).copied();
                let port = mapped.or(granted.map(|port| port.to.unwrap_or(port.number)));
                (self.inner_address(inner)?, port)
            }
        };
        let port = port.or_else(|| label.parse().ok()).or(label.is_empty().then_some(0));
        let is_custom = mode.is_none() && !custom.is_empty();
        let address = if is_custom { custom.to_owned() } else { address.to_string() };
        Ok((address, port.ok_or_else(|| OfferError::NoPort(label.to_owned()))?))
    }

    fn inner_address(&self, mode: AddressMode) -> Result<IpAddr, OfferError> {
        let network = self.work.group().and_then(|group| match (mode, self.owner) {
            (AddressMode::Driver, Some(task)) => Some(Fixture::network_of(group, task)?.0),
            _ => (group.network.mode != NetworkMode::Host).then_some(Fixture::GroupNetwork),
        });
        let network = network.ok_or(OfferError::NoAddress(mode))?;
        let all = self.resolver.addresses(&network).map_err(OfferError::Network)?;
        let wants_ipv6 = mode == AddressMode::AllocIpv6;
        let preferred = all.iter().find(|address| address.is_ipv6() == wants_ipv6);
        preferred
            .or(all.first().filter(|_| !wants_ipv6))
            .copied()
            .ok_or(OfferError::NoAddress(mode))
    }

    fn service(&self, service: &Service) -> Result<Service, OfferError> {
        Ok(Service {
            name: self.text(&service.name)?,
            port: self.text(&service.port)?,
            address: self.text(&service.address)?,
            labels: self.labels(&service.labels)?,
            canary_labels: self.labels(&service.canary_labels)?,
            tagged_addresses: self.map(&service.tagged_addresses)?,
            checks: service.checks.iter().map(|it| self.check(it)).collect::<Result<_, _>>()?,
            ..service.clone()
        })
    }

    fn check(&self, check: &Check) -> Result<Check, OfferError> {
        let kind = match &check.kind {
            CheckKind::Tcp => CheckKind::Tcp,
            CheckKind::Http(http) => CheckKind::Http(self.http(http)?),
            CheckKind::Grpc { service, tls } => {
                CheckKind::Grpc { service: self.text(service)?, tls: self.tls(tls.as_ref())? }
            }
            CheckKind::Script { command, args } => {
                CheckKind::Script { command: self.text(command)?, args: self.list(args)? }
            }
        };
        let (name, port) = (self.text(&check.name)?, self.text(&check.port)?);
        Ok(Check { name, port, kind, ..check.clone() })
    }

    fn http(&self, http: &HttpCheck) -> Result<HttpCheck, OfferError> {
        let headers =
            http.headers.iter().map(|(name, all)| Ok((self.text(name)?, self.list(all)?)));
        Ok(HttpCheck {
            path: self.text(&http.path)?,
            method: self.text(&http.method)?,
            headers: headers.collect::<Result<_, OfferError>>()?,
            body: self.text(&http.body)?,
            tls: self.tls(http.tls.as_ref())?,
        })
    }

    fn tls(&self, tls: Option<&CheckTls>) -> Result<Option<CheckTls>, OfferError> {
        tls.map(|tls| Ok(CheckTls { server_name: self.text(&tls.server_name)?, ..*tls }))
            .transpose()
    }

    fn labels(&self, labels: &Labels) -> Result<Labels, OfferError> {
        Ok(Labels { tags: self.list(&labels.tags)?, meta: self.map(&labels.meta)? })
    }

    fn map(&self, map: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>, OfferError> {
        map.iter().map(|(key, value)| Ok((self.text(key)?, self.text(value)?))).collect()
    }

    fn list(&self, texts: &[String]) -> Result<Vec<String>, OfferError> {
        texts.iter().map(|text| self.text(text)).collect()
    }

    fn text(&self, text: &str) -> Result<String, OfferError> {
        self.resolver.interpolate(text).map_err(OfferError::Reference)
    }
}
