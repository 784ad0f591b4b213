//! The catalog, with Nomad's field names and with Consul's.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::inquiry::{Finding, Inquiry};
use model::{Health, ServiceInstance};

use super::split_off;
use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::field;
use crate::value::{Entries, Role, Value};

pub const FUNCTIONS: &[Function] = &[
    function("nomadService", 1..=3, nomad_service),
    function("nomadServices", 0..=1, services),
    function("service", 1..=2, consul_service),
    function("services", 0..=1, services),
    function("byTag", 1..=1, by_tag),
    function("byMeta", 2..=2, by_meta),
];

/// `TAG.NAME?ns=NAMESPACE@DATACENTER~NEAR`, of which only the name is needed.
struct Query<'a> {
    tag: Option<&'a str>,
    name: &'a str,
    namespace: Option<&'a str>,
    datacenter: Option<&'a str>,
}

impl<'a> Query<'a> {
    fn parse(text: &'a str) -> Fallible<Self> {
        // No round trip is measured, so there is nothing to order by nearness.
        let (text, datacenter) = split_off(split_off(text, '~').0, '@');
        let (text, parameter) = split_off(text, '?');
        let namespace = parameter.map(|it| it.strip_prefix("ns=").filter(|it| !it.contains('&')));
        let namespace = namespace.map(|it| it.ok_or("only ns= can follow \"?\"")).transpose()?;
        let (tag, name) = text.rsplit_once('.').map_or((None, text), |(tag, it)| (Some(tag), it));
        Ok(Self { tag, name, namespace, datacenter })
    }

    fn ask(&self, call: &mut Call) -> Fallible<Arc<[ServiceInstance]>> {
        let namespace = call.namespace(self.namespace)?.into();
        let inquiry = Inquiry::Service { namespace, name: self.name.to_owned() };
        let finding = if self.name.is_empty() { None } else { call.ask(&inquiry)? };
        let Some(Finding::Service(instances)) = finding else { return Ok([].into()) };
        call.renderer.budget.step(instances.len()).map(|()| instances)
    }

    fn has_tag(&self, instance: &ServiceInstance) -> bool {
        self.tag.is_none_or(|wanted| instance.tags.iter().any(|tag| tag == wanted))
    }
}

/// `NAME`, or `COUNT KEY NAME`. It lists instances whatever their health, as Nomad does.
fn nomad_service(call: &mut Call) -> Fallible<Value> {
    let text = match call.arguments.len() {
        2 => return Err("it takes a name, or a count, a key and a name".into()),
        count => call.text(count - 1)?,
    };
    let query = Query::parse(&text)?;
    let found = query.ask(call)?;
    let mut instances: Vec<_> = found.iter().filter(|it| query.has_tag(it)).cloned().collect();
    if call.arguments.len() == 3 {
        let key = call.text(1)?;
        call.renderer.budget.step(instances.len() * (10 + key.len() / 16))?;
        instances = ServiceInstance::choose(instances, call.count(0)?, &key);
    }
    instances.sort_by(|a, b| (a.node, &a.id).cmp(&(b.node, &b.id)));
    Ok(Value::list(instances.iter().map(nomad_record)))
}

/// `QUERY`, `QUERY|FILTER`, or `QUERY FILTER`.
fn consul_service(call: &mut Call) -> Fallible<Value> {
    let (text, second) = (call.text(0)?, call.optional_text(1)?);
    let (query, filter) = split_off(&text, '|');
    let filter = filter.or(Some(&*second)).filter(|it| !it.is_empty()).unwrap_or("passing");
    let statuses: Vec<_> = filter.split(',').map(str::trim).take(8).collect();
    let known = ["any", "passing", "warning", "critical", "maintenance"];
    if !statuses.iter().all(|status| known.contains(status)) {
        return Err(format!("a filter must be one of {}", known.join(", ")).into());
    }
    let query = Query::parse(query)?;
    let found = query.ask(call)?;
    let mut instances: Vec<_> = found.iter().filter(|it| query.has_tag(it)).collect();
    instances.retain(|it| statuses.contains(&"any") || statuses.contains(&status(it.health)));
    instances.retain(|it| query.datacenter.is_none_or(|wanted| it.datacenter == wanted));
    instances.sort_by_key(|instance| (&instance.node_name, &instance.id));
    Ok(Value::list(instances.into_iter().map(consul_record)))
}

/// In Consul a check is critical until it has run.
fn status(health: Health) -> &'static str {
    if health == Health::Pending { Health::Critical } else { health }.name()
}

fn tags(tags: &[String]) -> Value {
    let mut sorted: Vec<_> = tags.iter().collect();
    sorted.sort();
    Value::list(sorted)
}

fn nomad_record(instance: &ServiceInstance) -> Value {
    let fields = vec![
        ("ID", instance.id.as_str().into()),
        ("Name", instance.name.as_str().into()),
        ("Node", instance.node.to_string().into()),
        ("Address", instance.address.as_str().into()),
        ("Port", instance.port.into()),
        ("Datacenter", instance.datacenter.as_str().into()),
        ("Tags", tags(&instance.tags)),
        ("JobID", instance.job.id.as_str().into()),
        ("AllocID", instance.alloc.to_string().into()),
    ];
    Value::record(Role::Plain, fields)
}

fn consul_record(instance: &ServiceInstance) -> Value {
    let weights = instance.weights;
    let weights = vec![("Passing", weights.passing.into()), ("Warning", weights.warning.into())];
    let tagged = instance.tagged_addresses.iter().map(|(name, address)| {
        let fields = vec![("Address", address.into()), ("Port", instance.port.into())];
        (name.as_str().into(), Value::record(Role::Plain, fields))
    });
    let fields = vec![
        ("Node", instance.node_name.as_str().into()),
        ("NodeID", instance.node.to_string().into()),
        ("NodeAddress", instance.address.as_str().into()),
        ("ServiceMeta", Value::text_map(&instance.meta)),
        ("Address", instance.address.as_str().into()),
        ("ServiceTaggedAddresses", tagged.collect::<Entries>().into()),
        ("ID", instance.id.as_str().into()),
        ("Name", instance.name.as_str().into()),
        ("Tags", tags(&instance.tags)),
        ("Status", status(instance.health).into()),
        ("Port", instance.port.into()),
        ("Weights", Value::record(Role::Plain, weights)),
    ];
    Value::record(Role::Plain, fields)
}

fn services(call: &mut Call) -> Fallible<Value> {
    let text = call.optional_text(0)?;
    let namespace = call.namespace(Query::parse(&text)?.namespace)?.into();
    let Some(Finding::Services(found)) = call.ask(&Inquiry::Services { namespace })? else {
        return Ok(Value::Nil);
    };
    Ok(Value::list(found.iter().map(|service| {
        let fields = vec![("Name", service.name.as_str().into()), ("Tags", tags(&service.tags))];
        Value::record(Role::Plain, fields)
    })))
}

/// A map of lists, each of the values that came with its key.
pub fn grouped(members: impl IntoIterator<Item = (String, Value)>) -> Value {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    members.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    let lists = groups.into_iter().map(|(key, values)| (key.into(), Value::list(values)));
    lists.collect::<Entries>().into()
}

fn by_tag(call: &mut Call) -> Fallible<Value> {
    let mut members = Vec::new();
    for service in call.list(0)? {
        if let Value::List(tags) = field::get(service, "Tags", true)? {
            let names = tags.iter().filter_map(Value::as_text);
            members.extend(names.map(|name| (name.into_owned(), service.clone())));
        }
    }
    Ok(grouped(members))
}

/// The keys are separated by commas, and one that ends in `|int` is padded to sort as a number.
fn by_meta(call: &mut Call) -> Fallible<Value> {
    let (keys, mut members) = (call.text(0)?, Vec::new());
    for service in call.list(1)? {
        let (meta, mut parts) = (field::get(service, "ServiceMeta", true)?, Vec::new());
        for key in keys.split(',') {
            let name = key.strip_suffix("|int").unwrap_or(key);
            let value = call.shown(&field::get(&meta, name, false)?)?;
            call.renderer.budget.allocate(value.len() + key.len() + size_of::<String>())?;
            parts.push(match &*value {
                "" if name == key => format!("_no_{name}_"),
                _ if name == key => value,
                "" => "00000".to_owned(),
                _ => format!("{:05}", value.parse::<i64>().map_err(|_| "a value is no integer")?),
            });
        }
        members.push((parts.join("_"), service.clone()));
    }
    Ok(grouped(members))
}
