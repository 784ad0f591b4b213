//! A group's constraints and preferences, compiled, and which nodes they rule out.

use std::borrow::Cow;
use std::sync::Arc;

use model::{
    Grant, Group, GroupName, Index, Job, JobSpec, NodeId, NodeInfo, Operator, Placement, PluginId,
    PoolName, Spread, wildcard_match,
};

use crate::census::Census;
use crate::condition::{Matcher, sharing_limit};
use crate::needs::Needs;
use crate::{Host, Scheduler, Snapshot, describe};

/// For this many groups. Each may hold compiled patterns, and a count for every node.
const RULES_KEPT: usize = 64;

/// Whether a change on one node can make another one suit the job.
pub fn has_distinct_property(spec: &JobSpec) -> bool {
    let mut placements = spec.groups.iter().flat_map(|group| placements(spec, group));
    placements.any(|(placement, _)| {
        placement.constraints.iter().any(|rule| rule.operator == Operator::DistinctProperty)
    })
}

fn placements<'a>(
    spec: &'a JobSpec,
    group: &'a Group,
) -> impl Iterator<Item = (&'a Placement, Scope)> {
    let tasks = group.tasks.iter().map(|task| (&task.placement, Scope::Group));
    [(&spec.placement, Scope::Job), (&group.placement, Scope::Group)].into_iter().chain(tasks)
}

/// Whose allocations a rule counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Job,
    Group,
}

pub(crate) struct Rules {
    version: Index,
    group: GroupName,
    pool: PoolName,
    datacenters: Vec<String>,
    needs: Needs,
    /// Those whose node service the group runs, if it runs on every node.
    plugins: Vec<PluginId>,
    /// Each with its text.
    constraints: Vec<(Matcher, String)>,
    distinct_hosts: Option<Scope>,
    distinct_properties: Vec<DistinctProperty>,
    pub affinities: Vec<(Matcher, i8)>,
    pub spreads: Vec<(Spread, Census)>,
    /// Most instances get equal grants, which can then be one in memory.
    pub last_grant: Option<Arc<Grant>>,
}

struct DistinctProperty {
    text: String,
    limit: u32,
    census: Census,
}

impl Scheduler {
    /// With each census up to date.
    pub(crate) fn rules(&mut self, snapshot: &Snapshot, job: &Job, group: &Group) -> &mut Rules {
        let is_it = |rules: &Rules| rules.version == job.index && rules.group == group.name;
        match self.recent.iter().position(is_it) {
            Some(at) => self.recent[..=at].rotate_right(1),
            None => {
                self.recent.truncate(RULES_KEPT - 1);
                self.recent.insert(0, Rules::compile(job, group));
            }
        }
        let rules = &mut self.recent[0];
        let distinct = rules.distinct_properties.iter_mut().map(|rule| &mut rule.census);
        for census in distinct.chain(rules.spreads.iter_mut().map(|(_, census)| census)) {
            self.recounted += census.update(snapshot);
        }
        rules
    }
}

impl Rules {
    fn compile(job: &Job, group: &Group) -> Self {
        let spec = &job.spec;
        let mut rules = Self {
            version: job.index,
            group: group.name.clone(),
            pool: spec.node_pool.clone(),
            datacenters: spec.datacenters.clone(),
            needs: Needs::of(group),
            plugins: (group.tasks.iter().filter_map(|task| task.plugin.as_ref()))
                .filter(|plugin| plugin.role.serves_node() && spec.kind.runs_on_every_node())
                .map(|plugin| plugin.id.clone())
                .collect(),
            constraints: Vec::new(),
            distinct_hosts: None,
            distinct_properties: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            last_grant: None,
        };
        let census = |property: &str, scope| {
            Census::new(property, (scope == Scope::Group).then_some(&group.name))
        };
        for (placement, scope) in placements(spec, group) {
            for rule in &placement.constraints {
                let text = describe(rule);
                match (rule.operator, sharing_limit(rule)) {
                    // The job's rules come first, and its scope is the wider.
                    (Operator::DistinctHosts, Ok(Some(_))) => {
                        rules.distinct_hosts.get_or_insert(scope);
                    }
                    (Operator::DistinctProperty, Ok(Some(limit))) => {
                        let census = census(&rule.left, scope);
                        rules.distinct_properties.push(DistinctProperty { text, limit, census });
                    }
                    _ => rules.constraints.push((Matcher::new(rule), text)),
                }
            }
            for affinity in &placement.affinities {
                rules.affinities.push((Matcher::new(&affinity.condition), affinity.weight));
            }
            for spread in &placement.spreads {
                rules.spreads.push((spread.clone(), census(&spread.attribute, Scope::Group)));
            }
        }
        rules
    }

    pub fn covers_pool(&self, pool: &PoolName) -> bool {
        self.pool == *pool || self.pool.as_str() == PoolName::ALL
    }

    pub fn covers_datacenter(&self, datacenter: &str) -> bool {
        self.datacenters.iter().any(|pattern| wildcard_match(pattern, datacenter))
    }

    pub fn is_candidate(&self, host: &Host) -> bool {
        let node = &host.node.info;
        host.is_ready() && self.covers_pool(&node.pool) && self.covers_datacenter(&node.datacenter)
    }

    /// The rules that depend on the node alone. An error is the text of the one that it breaks.
    pub fn filter(&self, snapshot: &Snapshot, host: &Host) -> Result<(), Cow<'_, str>> {
        let node = &host.node.info;
        self.meets_constraints(node)?;
        // Without its plugin a node could never release a volume, nor its drain complete.
        let is_needed = |plugin| snapshot.depot.attachment_count(plugin, node.id) > 0;
        if host.node.is_ineligible && !self.plugins.iter().any(is_needed) {
            let is_draining = host.node.drain.is_some();
            return Err(if is_draining { "node is draining" } else { "node is ineligible" }.into());
        }
        self.needs.check(node).map_err(Cow::Owned)
    }

    /// The rules that depend on the job's other allocations. The one on `leaving` does not count.
    pub fn keeps_apart(
        &self,
        snapshot: &Snapshot,
        node: &NodeInfo,
        leaving: Option<&NodeInfo>,
    ) -> Result<(), &str> {
        let neighbours = |scope| match scope {
            Scope::Job => {
                snapshot.roster.wanted_on(node.id).saturating_sub(own_share(node.id, leaving))
            }
            Scope::Group => self.siblings(snapshot, node.id, leaving),
        };
        if self.distinct_hosts.is_some_and(|scope| neighbours(scope) > 0) {
            return Err(Operator::DistinctHosts.spelling());
        }
        let broken = |rule: &&DistinctProperty| {
            rule.census.at(node, leaving).is_none_or(|(_, count)| count >= rule.limit)
        };
        self.distinct_properties.iter().find(broken).map_or(Ok(()), |rule| Err(&rule.text))
    }

    /// The group's wanted allocations on `node`, apart from one on `leaving`.
    pub fn siblings(&self, snapshot: &Snapshot, node: NodeId, leaving: Option<&NodeInfo>) -> u32 {
        let all = snapshot.roster.wanted.get(&(node, self.group.clone()));
        all.saturating_sub(own_share(node, leaving))
    }

    /// Whether an allocation may stay where it is. A driver or a network that is away is no
    /// reason to leave.
    pub fn still_suits(&self, snapshot: &Snapshot, host: &Host) -> bool {
        host.is_ready() && self.are_understood_by(host) && self.fit(snapshot, host).is_ok()
    }

    /// The rules that a node's configuration can break under an allocation that it has.
    pub fn fit(&self, snapshot: &Snapshot, host: &Host) -> Result<(), &str> {
        let node = &host.node.info;
        if !self.covers_pool(&node.pool) {
            return Err("node_pool");
        } else if !self.covers_datacenter(&node.datacenter) {
            return Err("datacenters");
        }
        self.meets_constraints(node)?;
        self.keeps_apart(snapshot, node, Some(node))
    }

    pub fn are_understood_by(&self, host: &Host) -> bool {
        self.needs.is_understood_by(&host.node.info)
    }

    fn meets_constraints(&self, node: &NodeInfo) -> Result<(), &str> {
        let broken = self.constraints.iter().find(|(matcher, _)| !matcher.matches(node));
        broken.map_or(Ok(()), |(_, text)| Err(text))
    }
}

/// What the allocation on `leaving` adds to the count of `node`.
fn own_share(node: NodeId, leaving: Option<&NodeInfo>) -> u32 {
    leaving.is_some_and(|leaving| leaving.id == node).into()
}
