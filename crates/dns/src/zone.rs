//! The records of a name, from what the catalog holds.

use std::net::IpAddr;

use model::{Health, ServiceInstance};

use crate::Config;
use crate::name::{self, Selection};
use crate::wire::{self, Code, Data, Name, Record, Reply};

/// One question's view of `consul.` or `nomad.`.
pub struct Zone<'a> {
    pub domain: &'static str,
    pub config: &'a Config,
    /// The type of record that is asked for.
    pub kind: u16,
}

impl Zone<'_> {
    pub fn no_such_name(&self) -> Reply {
        Reply { code: Code::NoSuchName, ..self.reply(Vec::new()) }
    }

    pub fn apex(&self) -> Reply {
        let records = self.authority().map(|record| Record { owner: Name::asked(), ..record });
        self.reply(records.into_iter().collect())
    }

    pub fn address(&self, address: IpAddr) -> Reply {
        self.reply(vec![Record { owner: Name::asked(), data: Data::Address(address) }])
    }

    /// In an order that `seed` decides, since many clients take the first.
    pub fn service<'a>(
        &self,
        selection: &Selection,
        instances: impl Iterator<Item = &'a ServiceInstance>,
        seed: u64,
    ) -> Reply {
        let chosen = instances.filter(|instance| self.is_chosen(instance, selection));
        let mut found: Vec<_> = chosen.filter_map(|instance| self.records(instance)).collect();
        found.sort();
        found.dedup();
        fastrand::Rng::with_seed(seed).shuffle(&mut found);
        let (answers, targets): (_, Vec<_>) = found.into_iter().unzip();
        let mut seen = std::collections::BTreeSet::new();
        let additionals = targets.into_iter().flatten().filter(|it| seen.insert(it.clone()));
        Reply { additionals: additionals.collect(), ..self.reply(answers) }
    }

    fn is_chosen(&self, instance: &ServiceInstance, selection: &Selection) -> bool {
        let has_tag =
            |wanted: &String| instance.tags.iter().any(|it| it.eq_ignore_ascii_case(wanted));
        let is_in = |wanted: &String| instance.datacenter.eq_ignore_ascii_case(wanted);
        instance.health.is_serving()
            && (instance.health == Health::Passing || !self.config.only_passing)
            && selection.tag.as_ref().is_none_or(has_tag)
            && selection.datacenter.as_ref().is_none_or(is_in)
    }

    /// Its answer, and for SRV the record of its target. An address that is a host's name can only
    /// be a target.
    fn records(&self, instance: &ServiceInstance) -> Option<(Record, Option<Record>)> {
        let address = instance.address.parse().ok();
        if self.kind != wire::SRV {
            return Some((Record { owner: Name::asked(), data: Data::Address(address?) }, None));
        }
        let spelled = address.map(|address| name::of_address(address, self.domain));
        let target = Name::new(spelled.as_ref().unwrap_or(&instance.address))?;
        let of_target = address.map(|it| Record { owner: target.clone(), data: Data::Address(it) });
        let data = Data::Service { weight: instance.weight(), port: instance.port, target };
        Some((Record { owner: Name::asked(), data }, of_target))
    }

    /// With those of the name's `records` that were asked for.
    pub fn reply(&self, mut records: Vec<Record>) -> Reply {
        records.retain(|record| self.kind == wire::ANY || record.kind() == self.kind);
        Reply {
            is_authoritative: true,
            ttl: self.config.ttl.as_secs().try_into().unwrap_or(u32::MAX),
            authorities: self.authority().filter(|_| records.is_empty()).into_iter().collect(),
            answers: records,
            ..Reply::default()
        }
    }

    fn authority(&self) -> Option<Record> {
        let server = Name::new(&format!("ns.{}", self.domain))?;
        Some(Record { owner: Name::new(self.domain)?, data: Data::Authority { server } })
    }
}
