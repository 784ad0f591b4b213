//! The plugins on the node: which there are, whether they answer, and which serves each id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::controller::Code;
use model::{
    AllocId, Index, NodePlugin, PluginFacts, PluginId, PluginInstance, PluginRole, TaskName, Uptime,
};

use super::{Endpoint, Plugin, VolumeWait};
use crate::{Step, StepResult};

/// As in Nomad. It is the only polling that storage does, and it is per plugin, not per volume.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);
/// A plugin that has just been started is usually listening within a few of these.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A task that is a plugin, as its allocation's planner sees it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Provider {
    pub endpoint: Endpoint,
    /// The attempt that runs, if one does.
    pub attempt: Option<u32>,
    /// Of several healthy instances, the newest serves.
    pub placed_at: Index,
    /// `None` if the attempt may have answered an earlier agent.
    pub health_timeout: Option<Duration>,
    /// See [`Plugin::mounts_at`].
    pub mounts_at: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Plugins {
    instances: BTreeMap<Endpoint, Instance>,
    /// Plugins that have come or gone since their volumes were last planned.
    pub changed: BTreeSet<PluginId>,
}

#[derive(Debug, Default)]
struct Instance {
    provider: Option<Provider>,
    facts: Option<Arc<PluginFacts>>,
    health: Health,
    is_being_probed: bool,
    /// The answer to the probe under way may be that of an earlier process.
    is_probe_stale: bool,
    probe_at: Uptime,
    pause: Duration,
    /// When its task is restarted, unless it has answered by then.
    overdue_at: Option<Uptime>,
}

#[derive(Debug, Clone, Default, PartialEq)]
enum Health {
    #[default]
    Unprobed,
    Healthy,
    Unhealthy(String),
}

impl Instance {
    fn runs(&self) -> bool {
        self.provider.as_ref().is_none_or(|provider| provider.attempt.is_some())
    }

    fn probe_at_once(&mut self) {
        (self.probe_at, self.pause) = (Uptime::default(), Duration::ZERO);
        self.is_probe_stale = self.is_being_probed;
    }

    fn next_probe(&self) -> Option<Uptime> {
        (self.runs() && !self.is_being_probed).then_some(self.probe_at)
    }

    fn trouble(&self) -> Option<String> {
        match &self.health {
            _ if !self.runs() => Some("its task is not running".to_owned()),
            Health::Unprobed => Some("it has not answered a probe yet".to_owned()),
            Health::Healthy => None,
            Health::Unhealthy(error) => Some(error.clone()),
        }
    }
}

impl Plugins {
    pub fn set_standing(&mut self, endpoints: BTreeSet<Endpoint>) {
        self.remove_if(|endpoint| endpoint.task.is_none() && !endpoints.contains(endpoint));
        for endpoint in endpoints {
            self.changed.insert(endpoint.plugin.clone());
            self.instances.entry(endpoint).or_default().probe_at_once();
        }
    }

    pub fn set_providers(&mut self, alloc: AllocId, providers: Vec<Provider>, now: Uptime) {
        self.remove_if(|endpoint| {
            endpoint.task.as_ref().is_some_and(|(owner, _)| *owner == alloc)
                && providers.iter().all(|provider| provider.endpoint != *endpoint)
        });
        for provider in providers {
            let instance = self.instances.entry(provider.endpoint.clone()).or_default();
            if instance.provider.as_ref().is_none_or(|old| old.attempt != provider.attempt) {
                instance.health = Health::Unprobed;
                instance.overdue_at =
                    provider.attempt.and(provider.health_timeout).map(|timeout| now + timeout);
                instance.probe_at_once();
                self.changed.insert(provider.endpoint.plugin.clone());
            }
            instance.provider = Some(provider);
        }
    }

    fn remove_if(&mut self, is_gone: impl Fn(&Endpoint) -> bool) {
        let gone = self.instances.extract_if(.., |endpoint, _| is_gone(endpoint));
        self.changed.extend(gone.map(|(endpoint, _)| endpoint.plugin));
    }

    /// A call has found nobody there.
    pub fn doubt(&mut self, endpoint: &Endpoint) {
        let instance = self.instances.get_mut(endpoint);
        if let Some(instance) = instance.filter(|instance| instance.health == Health::Healthy) {
            instance.probe_at_once();
        }
    }

    pub fn probe(&mut self, now: Uptime, steps: &mut Vec<Step>) {
        for (endpoint, instance) in &mut self.instances {
            if instance.next_probe().is_some_and(|due| due <= now) {
                instance.is_being_probed = true;
                steps.push(Step::Probe(endpoint.clone()));
            }
        }
    }

    pub fn probed(&mut self, endpoint: &Endpoint, result: StepResult, now: Uptime) {
        let Some(instance) = self.instances.get_mut(endpoint) else { return };
        instance.is_being_probed = false;
        if std::mem::take(&mut instance.is_probe_stale) {
            return;
        }
        let before = (instance.health.clone(), instance.facts.clone());
        // A plugin that is not a job is announced when its socket is made anew.
        let is_away = matches!(&result, StepResult::Faulted(fault) if fault.code == Code::NotSent);
        let longest =
            if is_away && endpoint.task.is_none() { PROBE_INTERVAL } else { LONGEST_PAUSE };
        instance.health = match result {
            StepResult::Probed(facts) => {
                (instance.facts, instance.overdue_at) = (Some(facts), None);
                Health::Healthy
            }
            StepResult::Faulted(fault) => Health::Unhealthy(fault.message),
            StepResult::Failed(error) | StepResult::Unfit(error) => Health::Unhealthy(error),
            _ => return,
        };
        if instance.health == Health::Healthy {
            (instance.probe_at, instance.pause) = (now + PROBE_INTERVAL, Duration::ZERO);
        } else {
            instance.pause = (instance.pause * 2).clamp(FIRST_PAUSE, longest);
            instance.probe_at = now + instance.pause;
        }
        if before != (instance.health.clone(), instance.facts.clone()) {
            self.changed.insert(endpoint.plugin.clone());
        }
    }

    /// The tasks that have run for their whole `health_timeout` with no answer, and why. One that has
    /// ever answered is left to run: killing a plugin can take its mounts with it.
    pub fn take_overdue(&mut self, now: Uptime) -> Vec<(AllocId, TaskName, String)> {
        let overdue = self.instances.iter_mut().filter_map(|(endpoint, instance)| {
            instance.overdue_at.take_if(|due| *due <= now)?;
            let (alloc, task) = endpoint.task.clone()?;
            Some((alloc, task, instance.trouble()?))
        });
        overdue.collect()
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.instances.values().flat_map(|it| [it.next_probe(), it.overdue_at]).flatten().min()
    }

    fn best(&self, id: &PluginId, fits: fn(PluginRole) -> bool) -> Option<(&Endpoint, &Instance)> {
        let instances = self.instances.iter().filter(|(it, _)| it.plugin == *id && fits(it.role));
        instances.max_by_key(|(_, instance)| {
            let placed_at = instance.provider.as_ref().map(|provider| provider.placed_at);
            (instance.trouble().is_none(), instance.runs(), placed_at)
        })
    }

    /// The healthy instance that serves `id` in a role that `fits`.
    pub fn serving(
        &self,
        id: &PluginId,
        fits: fn(PluginRole) -> bool,
    ) -> Result<Plugin, VolumeWait> {
        let wait = |trouble| VolumeWait::Plugin { id: id.clone(), trouble };
        let (endpoint, instance) =
            self.best(id, fits).ok_or_else(|| wait("it is not on this node".to_owned()))?;
        match (instance.trouble(), &instance.facts) {
            (None, Some(facts)) => Ok(Plugin {
                endpoint: endpoint.clone(),
                facts: facts.clone(),
                mounts_at: instance.provider.as_ref().and_then(|it| it.mounts_at.clone()),
            }),
            (Some(trouble), _) if !instance.runs() || instance.health != Health::Unprobed => {
                Err(wait(trouble))
            }
            _ => Err(VolumeWait::Probe),
        }
    }

    /// Whether `name` may be the plugin's id for this node, going by its last answers, however old.
    pub fn may_call_this_node(&self, id: &PluginId, name: &str) -> bool {
        let here =
            self.instances.iter().filter(|(it, _)| it.plugin == *id && it.role.serves_node());
        let mut known = here.filter_map(|(_, instance)| instance.facts.as_ref()).peekable();
        known.peek().is_none() || known.any(|facts| facts.node_id == name)
    }

    /// The allocations that can do what `endpoint` does, its own among them.
    pub fn peers(&self, endpoint: &Endpoint) -> impl Iterator<Item = AllocId> {
        let is_peer = |other: &&Endpoint| {
            other.plugin == endpoint.plugin
                && other.role.serves_node() == endpoint.role.serves_node()
        };
        self.instances.keys().filter(is_peer).filter_map(|peer| Some(peer.task.as_ref()?.0))
    }

    pub fn describe(&self) -> BTreeMap<PluginId, NodePlugin> {
        let describe = |(endpoint, instance): (&Endpoint, &Instance)| PluginInstance {
            role: endpoint.role,
            alloc: endpoint.task.as_ref().map(|(alloc, _)| *alloc),
            trouble: instance.trouble(),
            facts: instance.facts.clone(),
        };
        let plugins = self.instances.keys().map(|Endpoint { plugin: id, .. }| {
            let node = self.best(id, PluginRole::serves_node).map(describe);
            let controller = self.best(id, PluginRole::serves_controller).map(describe);
            (id.clone(), NodePlugin { node, controller })
        });
        plugins.collect()
    }
}
