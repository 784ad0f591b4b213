//! Tells the difference between two states as Nomad's events.
//!
//! An event's type says what became of its object. What is merely collected makes no event.

use std::sync::Arc;

use api::{StreamEvent, view};
use model::{
    AllocId, Allocation, Deployment, DeploymentId, EvalId, JobKey, NodeId, PluginId,
    ServiceInstance, VolumeKey,
};
use serde::Serialize;
use serde_json::{Value, json};
use server::{JobView, State, Subject, Transition};

use super::topic::{About, Topic};
use crate::handlers::storage::{plugins, volumes};
use crate::handlers::{acl, deployments, jobs, nodes};

/// A payload is made only for an event that `is_shown`, and only `with_payloads`.
pub fn events(
    transition: &Transition,
    is_shown: &dyn Fn(&About) -> bool,
    with_payloads: bool,
) -> Vec<StreamEvent> {
    let Transition { before, after } = transition;
    let mut teller = Teller { before, after, is_shown, with_payloads, events: Vec::new() };
    before.differences(after).for_each(|subject| teller.subject(subject));
    teller.events
}

struct Teller<'a> {
    before: &'a State,
    after: &'a State,
    is_shown: &'a dyn Fn(&About) -> bool,
    with_payloads: bool,
    events: Vec<StreamEvent>,
}

impl<'a> Teller<'a> {
    fn subject(&mut self, subject: Subject) {
        match subject {
            Subject::Policy(name) => self.kept_or_deleted(
                About::global(Topic::AclPolicy, &name),
                ["ACLPolicyUpserted", "ACLPolicyDeleted"],
                |state| Some(view::acl_policy(state.acl_policy(&name)?)),
            ),
            Subject::Role(id) => self.kept_or_deleted(
                About::global(Topic::AclRole, id),
                ["ACLRoleUpserted", "ACLRoleDeleted"],
                |state| Some(view::acl_role(state.acl_role(id)?)),
            ),
            Subject::Token(accessor) => self.kept_or_deleted(
                About::global(Topic::AclToken, accessor),
                ["ACLTokenUpserted", "ACLTokenDeleted"],
                |state| Some(acl::tokens::describe(state, state.acl_token(accessor)?)),
            ),
            Subject::NodePool(name) => self.kept_or_deleted(
                About::global(Topic::NodePool, &name),
                ["NodePoolUpserted", "NodePoolDeleted"],
                |state| Some(view::node_pool(state.node_pool(&name)?)),
            ),
            Subject::Node(id) => self.node(id),
            Subject::Plugin(id) => self.plugin(&id),
            Subject::Volume(key) => self.volume(&key),
            Subject::Job(key) => self.job(&key),
            Subject::Deployment(id) => self.deployment(id),
            Subject::Allocation(id) => {
                self.allocation(id);
                self.services(id);
            }
            Subject::Evaluation(id) => self.evaluation(id),
        }
    }

    fn node(&mut self, id: NodeId) {
        let (state, node, kind) = match (self.before.node(id), self.after.node(id)) {
            (Some(old), Some(new)) if old == new => return,
            (Some(old), None) => (self.before, old, "NodeDeregistration"),
            (Some(old), Some(new))
                if (&old.drain, &old.last_drain) != (&new.drain, &new.last_drain) =>
            {
                (self.after, new, "NodeDrain")
            }
            (Some(old), Some(new)) if old.is_ineligible != new.is_ineligible => {
                (self.after, new, "NodeEligibility")
            }
            (Some(old), Some(new)) if (&old.info, old.status) == (&new.info, new.status) => {
                (self.after, new, "NodeStreamEvent")
            }
            (_, Some(new)) => (self.after, new, "NodeRegistration"),
            (None, None) => return,
        };
        self.tell(About::global(Topic::Node, id), kind, || nodes::whole(state, node))
    }

    fn plugin(&mut self, id: &PluginId) {
        self.kept_or_deleted(
            About::global(Topic::CsiPlugin, id),
            ["CSIPluginUpserted", "CSIPluginDeleted"],
            |state| state.plugin(id).map(|_| plugins::summary(state, id)),
        )
    }

    fn volume(&mut self, key: &VolumeKey) {
        let Some(volume) = self.after.volume(key).or(self.before.volume(key)) else { return };
        let about = |topic| {
            About::within(&key.namespace, topic, &key.id)
                .or(&volume.spec.name)
                .or(&volume.spec.plugin)
        };
        match volumes::Type::of(volume) {
            volumes::Type::Csi => self.kept_or_deleted(
                about(Topic::CsiVolume),
                ["CSIVolumeRegistered", "CSIVolumeDeregistered"],
                |state| Some(volumes::csi(state, state.volume(key)?)),
            ),
            volumes::Type::Host => self.kept_or_deleted(
                about(Topic::HostVolume),
                ["HostVolumeRegistered", "HostVolumeDeleted"],
                |state| Some(volumes::host(state, state.volume(key)?)),
            ),
        }
    }

    fn job(&mut self, key: &JobKey) {
        let about = About::within(&key.namespace, Topic::Job, &key.id);
        let (before, after) = (self.before, self.after);
        let gist = |state: &State, it: JobView| (it.status(), state.is_stable(it.job.index));
        let (new, kind) = match (before.job(key), after.job(key)) {
            (None, None) => return,
            (Some(old), None) => {
                let payload = || json!({ "Job": jobs::whole(before, old), "Deleted": true });
                return self.tell_whole(about, "JobDeregistered", payload);
            }
            (Some(old), Some(new)) if old.job.index == new.job.index => {
                if gist(before, old) == gist(after, new) {
                    return;
                }
                (new, "PlanResult")
            }
            (_, Some(new)) if new.job.stopped => (new, "JobDeregistered"),
            (_, Some(new)) => (new, "JobRegistered"),
        };
        self.tell(about, kind, || jobs::whole(after, new))
    }

    fn deployment(&mut self, id: DeploymentId) {
        let after = self.after;
        let Some(new) = after.deployment(id) else { return };
        let judged = |it: &Deployment| -> Vec<_> {
            it.groups.values().map(|group| (group.healthy, group.unhealthy)).collect()
        };
        let promoted = |it: &Deployment| it.groups.values().filter(|it| it.is_promoted).count();
        let kind = match self.before.deployment(id) {
            Some(old) if old.status != new.status => "DeploymentStatusUpdate",
            Some(old) if promoted(old) != promoted(new) => "DeploymentPromotion",
            Some(old) if judged(old) != judged(new) => "DeploymentAllocHealth",
            _ => "PlanResult",
        };
        let about = About::of_job(Topic::Deployment, id, &new.job);
        self.tell(about, kind, || deployments::show(after, new))
    }

    fn allocation(&mut self, id: AllocId) {
        let Some(new) = self.after.allocation(id) else { return };
        let Some(job) = self.after.version(new.job_index) else { return };
        let kind = match self.before.allocation(id) {
            Some(old) if old.stop != new.stop => "AllocationUpdateDesiredStatus",
            Some(old) if old.job_index == new.job_index => "AllocationUpdated",
            _ => "PlanResult",
        };
        let deployment = view::id(new.deployment.map(|it| it.id));
        let about = About::of_job(Topic::Allocation, id, &new.slot.job).or(deployment);
        self.tell_whole(about, kind, || {
            let mut payload = json!({ "Allocation": view::bare_allocation(new, job) });
            payload["Allocation"].as_object_mut().map(|fields| fields.remove("Job"));
            payload
        })
    }

    /// As `/v1/service/NAME` lists them: only while they may get traffic.
    fn services(&mut self, id: AllocId) {
        let [old, new] = [self.before, self.after].map(|state| {
            let listed = |alloc: &Arc<Allocation>| state.allocation_services(alloc);
            let mut instances = state.allocation(id).map(listed).unwrap_or_default();
            instances.retain(|instance| instance.health.is_serving());
            instances
        });
        let is_news = |it: &&ServiceInstance| {
            let is_same = |old: &ServiceInstance| {
                ServiceInstance { modify_index: it.modify_index, ..old.clone() } == **it
            };
            !old.iter().any(is_same)
        };
        let gone = old.iter().filter(|it| new.iter().all(|new| new.id != it.id));
        let gone = gone.map(|it| (it, "ServiceDeregistration"));
        for (it, kind) in
            gone.chain(new.iter().filter(is_news).map(|it| (it, "ServiceRegistration")))
        {
            let about = About::of_job(Topic::Service, &it.id, &it.job).or(&it.name);
            self.tell(about, kind, || view::service_registration(it));
        }
    }

    fn evaluation(&mut self, id: EvalId) {
        let Some(eval) = self.after.evaluation(id) else { return };
        let deployment = view::id(eval.deployment);
        let about = About::of_job(Topic::Evaluation, id, &eval.job).or(deployment);
        self.tell(about, "EvaluationUpdated", || view::evaluation(eval))
    }

    /// What was deleted is shown as it last stood.
    fn kept_or_deleted<T: Serialize>(
        &mut self,
        about: About,
        [kept, deleted]: [&str; 2],
        show: impl Fn(&'a State) -> Option<T>,
    ) {
        if !(self.is_shown)(&about) {
            return;
        }
        let last = || Some((show(self.before)?, deleted));
        if let Some((shown, kind)) = show(self.after).map(|shown| (shown, kept)).or_else(last) {
            self.tell(about, kind, || shown);
        }
    }

    fn tell<T: Serialize>(&mut self, about: About, kind: &str, show: impl FnOnce() -> T) {
        let key = about.topic.payload_key();
        self.tell_whole(about, kind, || json!({ key: show() }))
    }

    fn tell_whole(&mut self, about: About, kind: &str, payload: impl FnOnce() -> Value) {
        if (self.is_shown)(&about) {
            self.events.push(StreamEvent {
                topic: about.topic.name().to_owned(),
                r#type: kind.to_owned(),
                key: about.key,
                namespace: about.namespace.map(|name| name.to_string()).unwrap_or_default(),
                filter_keys: about.filter_keys,
                index: self.after.index().0,
                payload: if self.with_payloads { payload() } else { Value::Null },
            });
        }
    }
}
