//! What needs attention, and the cluster's totals, as far as the token may read them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use api::{Amounts, Attention, AttentionItem, ClusterTotals, SeverityCounts, view};
use axum::response::Response;
use model::acl::Level;
use model::acl::NamespaceCapability::{self, CsiReadVolume, ReadJob};
use model::{NodeId, NodeStatus, Volume};
use server::{About, Concern, Handle, Severity, State};

use super::nodes;
use super::storage::volumes::Type;
use crate::error::{Error, Result};
use crate::request::Request;

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 1000;

pub fn read(server: &Handle, request: &Request) -> Result<Response> {
    let limit = request.query.number("limit")?.unwrap_or(DEFAULT_LIMIT);
    if limit > MAX_LIMIT {
        return Err(Error::parameter("limit", format!("is at most {MAX_LIMIT}")));
    }
    let reader = Reader { state: &server.state(), request };
    let mut concerns = reader.state.concerns(SystemTime::now().into());
    let (job, node) = (request.query.text("job"), request.query.parsed("node_id")?);
    concerns.retain(|it| is_about(&it.about, job, node) && reader.sees(&it.about));
    let count = |severity| concerns.iter().filter(|it| it.severity == severity).count();
    let counts = SeverityCounts {
        critical: count(Severity::Critical),
        warning: count(Severity::Warning),
        notice: count(Severity::Notice),
    };
    let items = concerns.into_iter().take(limit as usize).map(|it| reader.item(it)).collect();
    let totals = if job.is_none() && node.is_none() { reader.totals() } else { Default::default() };
    request.json(&Attention { items, counts, totals })
}

/// A job's deployment is the job's, and a node's pools are the node's.
fn is_about(about: &About, job: Option<&str>, node: Option<NodeId>) -> bool {
    let (own_job, own_node) = match about {
        About::Job(key) | About::Deployment(key, _) => (Some(key.id.as_str()), None),
        About::Node(id) => (None, Some(*id)),
        About::Pool(provider, _) => (None, Some(provider.node)),
        _ => (None, None),
    };
    (job.is_none() || job == own_job) && (node.is_none() || node == own_node)
}

struct Reader<'a> {
    state: &'a State,
    request: &'a Request,
}

impl Reader<'_> {
    /// Unlike a list, it is of every namespace unless the request names one.
    fn may(&self, namespace: &str, capability: NamespaceCapability) -> bool {
        let asked = self.request.query.text("namespace").filter(|name| *name != "*");
        asked.is_none_or(|name| name == namespace) && self.request.may(namespace, capability)
    }

    fn sees_volume(&self, volume: &Volume) -> bool {
        self.may(&volume.spec.key.namespace, Type::of(volume).capability_to_read())
    }

    /// By what the object's own route needs.
    fn sees(&self, about: &About) -> bool {
        let may = &self.request.permissions;
        match about {
            About::Node(_) => may.node(Level::Read),
            About::Job(job) | About::Deployment(job, _) => self.may(&job.namespace, ReadJob),
            About::Volume(key) => self.state.volume(key).is_some_and(|it| self.sees_volume(it)),
            About::Plugin(_) | About::Pool(..) | About::Profile(_) => may.plugin(Level::Read),
            About::Operation(id) => match self.state.operation(*id).and_then(|it| it.namespace()) {
                Some(namespace) => self.may(namespace, CsiReadVolume),
                None => may.plugin(Level::Read),
            },
        }
    }

    fn item(&self, concern: Concern) -> AttentionItem {
        AttentionItem {
            severity: concern.severity.name().into(),
            cause: concern.cause.name().into(),
            why: concern.why,
            count: concern.count,
            alloc_id: view::id(concern.example),
            since: concern.since.and_then(view::time),
            ..self.object(&concern.about)
        }
    }

    fn object(&self, about: &About) -> AttentionItem {
        let named = |kind: &str, id: &dyn ToString, name: &str| AttentionItem {
            kind: kind.into(),
            id: id.to_string(),
            name: name.into(),
            ..AttentionItem::default()
        };
        let of_job = |job: &model::JobKey, item| AttentionItem {
            namespace: job.namespace.to_string(),
            job_id: job.id.to_string(),
            ..item
        };
        match about {
            About::Node(id) => named("node", id, &nodes::name(self.state, *id)),
            About::Job(job) => of_job(job, named("job", &job.id, &job.id)),
            About::Deployment(job, id) => of_job(job, named("deployment", id, &job.id)),
            About::Volume(key) => {
                let volume = self.state.volume(key);
                AttentionItem {
                    namespace: key.namespace.to_string(),
                    volume_type: view::id(volume.map(|it| Type::of(it).name())),
                    ..named("volume", &key.id, volume.map_or("", |it| &it.spec.name))
                }
            }
            About::Plugin(id) => named("plugin", id, id),
            About::Pool(provider, profile) => named("pool", &provider.node, profile),
            About::Profile(name) => named("profile", name, name),
            About::Operation(id) => {
                let operation = self.state.operation(*id);
                AttentionItem {
                    namespace: view::id(operation.and_then(|it| it.namespace())),
                    ..named("operation", id, operation.map_or("", |it| it.kind.name()))
                }
            }
        }
    }

    fn totals(&self) -> ClusterTotals {
        let state = self.state;
        let names = state.namespaces().map(|namespace| &namespace.name);
        let readable: BTreeSet<_> = names.filter(|name| self.may(name, ReadJob)).collect();
        let jobs = readable.iter().flat_map(|name| state.jobs_in(name, ""));
        let allocs =
            state.allocation_counts().filter(|(job, ..)| readable.contains(&job.namespace));
        ClusterTotals {
            jobs: tally(jobs.map(|view| (view.status().name(), 1))),
            allocations: tally(allocs.map(|(_, status, count)| (status.name(), count))),
            volumes: state.volumes(..).filter(|volume| self.sees_volume(volume)).count(),
            pending_releases: state.releases().filter(|it| self.sees_volume(it.volume)).count(),
            ..self.node_totals().unwrap_or_default()
        }
    }

    fn node_totals(&self) -> Option<ClusterTotals> {
        if !self.request.permissions.node(Level::Read) {
            return None;
        }
        let statuses = self.state.nodes(..).flat_map(|node| {
            let standing = match node.drain {
                Some(_) => Some("draining"),
                None => node.is_ineligible.then_some("ineligible"),
            };
            [node.status.name()].into_iter().chain(standing).map(|status| (status, 1))
        });
        let (mut capacity, mut allocated) = (Amounts::default(), Amounts::default());
        for node in self.state.nodes(..).filter(|node| node.status == NodeStatus::Ready) {
            let (has, reserved) = (&node.info.capacity, &node.info.reserved);
            let offered = Amounts {
                cpu: has.cpu_mhz.saturating_sub(reserved.cpu_mhz),
                memory_mb: has.memory_mb.saturating_sub(reserved.memory_mb),
                disk_mb: has.disk_mb.saturating_sub(reserved.disk_mb),
            };
            add(&mut capacity, &offered);
            add(&mut allocated, &nodes::allocated(self.state, node.info.id));
        }
        let (nodes, capacity, allocated) = (Some(tally(statuses)), Some(capacity), Some(allocated));
        Some(ClusterTotals { nodes, capacity, allocated, ..ClusterTotals::default() })
    }
}

fn add(sum: &mut Amounts, more: &Amounts) {
    sum.cpu = sum.cpu.saturating_add(more.cpu);
    sum.memory_mb = sum.memory_mb.saturating_add(more.memory_mb);
    sum.disk_mb = sum.disk_mb.saturating_add(more.disk_mb);
}

fn tally(statuses: impl Iterator<Item = (&'static str, u32)>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    statuses.for_each(|(status, more)| *counts.entry(status).or_default() += more as usize);
    counts.into_iter().map(|(status, count)| (status.to_owned(), count)).collect()
}
