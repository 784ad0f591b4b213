//! The only two ways in which a state changes. Both keep every index in step.

mod allocations;
mod storage;

use std::sync::Arc;

use model::{EvalStatus, Evaluation, Job, JobKey};
use scheduler::{Counts, Sign, Swap};

use super::{JobEntry, Kind, State, Version};
use crate::stored::{Fence, Key, Pin, Record, Standing, Unheard};

impl State {
    pub(crate) fn put(&mut self, record: Record) {
        match record {
            Record::Namespace(namespace) => {
                self.touch(Kind::Namespaces).namespaces.insert(namespace.name.clone(), namespace);
            }
            Record::Pool(pool) => {
                self.touch(Kind::NodePools).pools.insert(pool.name.clone(), pool);
            }
            Record::Scheduler(record) => self.set_scheduler(Some(record)),
            Record::Bootstrap(bootstrap) => self.acl.bootstrap = Some(bootstrap.index),
            Record::Policy(policy) => {
                self.touch(Kind::Acl).acl.policies.insert(policy.name.clone(), policy);
            }
            Record::Role(role) => drop(self.touch(Kind::Acl).acl.roles.insert(role.id, role)),
            Record::Token(token) => self.touch(Kind::Acl).acl.put_token(token),
            Record::Variable(variable) => {
                self.touch(Kind::Variables).variables.insert(variable.key.clone(), variable);
            }
            Record::Node(node) => self.set_node(node.info.id, Some(node)),
            Record::Version(job) => self.put_version(job),
            Record::Submission(index, submission) => {
                if let Some(version) = self.versions.get_mut(&index) {
                    Arc::make_mut(version).submission = Some(submission);
                }
            }
            Record::Standing(standing) => self.set_standing(&standing.key.clone(), Some(standing)),
            Record::Deployment(deployment) => self.put_deployment(deployment),
            Record::Annals(it) => self.edit_job(&it.job.clone(), |entry| entry.annals = Some(it)),
            Record::Evaluation(eval) => {
                if let Some(old) = self.evaluations.insert(eval.id, eval.clone()) {
                    self.count_evaluation(&old, Sign::Minus);
                }
                self.count_evaluation(&eval, Sign::Plus);
            }
            Record::Allocation(new) => {
                let old = self.allocations.insert(new.id, new.clone());
                self.count_allocation(Swap { old: old.as_ref(), new: Some(&new) });
            }
            Record::Fence(Fence { node }) => {
                self.touch(Kind::Nodes).storage.fenced.insert(node);
            }
            Record::Unheard(Unheard { node }) => {
                self.touch(Kind::Nodes).fleet.unheard.insert(node);
            }
            Record::Rejoin(it) => drop(self.touch(Kind::Nodes).rejoins.insert(it.node, it)),
            Record::Volume(volume) => self.set_volume(&volume.spec.key.clone(), Some(volume)),
            Record::Attachment(new) => {
                self.swap_attachment(self.attachment(&new.volume, new.node).cloned(), Some(new));
            }
            Record::Claim(new) => self.swap_claim(self.claim(&new.id).cloned(), Some(new)),
            Record::Pin(Pin { slot, name, volume }) => {
                self.storage.depot.set_pin(slot, name, Some(volume))
            }
            Record::Operation(new) => {
                self.swap_operation(self.operation(new.id).cloned(), Some(new))
            }
            Record::Profiles(set) => {
                let storage = &mut self.touch(Kind::Profiles).touch(Kind::StoragePools).storage;
                (storage.pools.profiles, storage.has_applied_profiles) = (set, true);
            }
            Record::Meaning(profile) => {
                drop(self.storage.meanings.insert(profile.name.clone(), profile))
            }
            Record::Provider(provider) => self.set_provider(&provider.key.clone(), Some(provider)),
        }
    }

    pub(crate) fn delete(&mut self, key: &Key) {
        match key {
            Key::Namespace(name) => drop(self.touch(Kind::Namespaces).namespaces.remove(name)),
            Key::Pool(name) => drop(self.touch(Kind::NodePools).pools.remove(name)),
            Key::Scheduler => self.set_scheduler(None),
            Key::Bootstrap => self.acl.bootstrap = None,
            Key::Policy(name) => drop(self.touch(Kind::Acl).acl.policies.remove(name)),
            Key::Role(id) => drop(self.touch(Kind::Acl).acl.roles.remove(id)),
            Key::Token(accessor) => self.touch(Kind::Acl).acl.delete_token(*accessor),
            Key::Variable(key) => drop(self.touch(Kind::Variables).variables.remove(key)),
            Key::Node(id) => self.set_node(*id, None),
            Key::Version(index) => {
                if let Some(version) = self.versions.remove(index) {
                    self.edit_job(&version.job.spec.key, |entry| entry.versions.remove(index));
                }
            }
            Key::Submission(index) => {
                if let Some(version) = self.versions.get_mut(index) {
                    Arc::make_mut(version).submission = None;
                }
            }
            Key::Standing(job) => self.set_standing(job, None),
            Key::Deployment(id) => self.delete_deployment(*id),
            Key::Annals(job) => self.edit_job(job, |entry| entry.annals = None),
            Key::Evaluation(id) => {
                if let Some(old) = self.evaluations.remove(id) {
                    self.count_evaluation(&old, Sign::Minus);
                }
            }
            Key::Allocation(id) => {
                let old = self.allocations.remove(id);
                self.count_allocation(Swap { old: old.as_ref(), new: None });
            }
            Key::Fence(node) => {
                self.touch(Kind::Nodes).storage.fenced.remove(node);
            }
            Key::Unheard(node) => {
                self.touch(Kind::Nodes).touch(Kind::Volumes).fleet.unheard.remove(node);
            }
            Key::Rejoin(node) => drop(self.touch(Kind::Nodes).rejoins.remove(node)),
            Key::Volume(key) => self.set_volume(key, None),
            Key::Attachment(volume, node) => {
                self.swap_attachment(self.attachment(volume, *node).cloned(), None)
            }
            Key::Claim(id) => self.swap_claim(self.claim(id).cloned(), None),
            Key::Pin(slot, name) => self.storage.depot.set_pin(slot.clone(), name.clone(), None),
            Key::Operation(id) => self.swap_operation(self.operation(*id).cloned(), None),
            Key::Provider(key) => self.set_provider(key, None),
            Key::Profiles | Key::Meaning(_) => debug_assert!(false, "profiles are kept for ever"),
        }
    }

    pub(super) fn touch(&mut self, kind: Kind) -> &mut Self {
        self.changed.kinds[kind as usize] = self.index;
        self
    }

    pub(super) fn edit_job<T>(&mut self, key: &JobKey, edit: impl FnOnce(&mut JobEntry) -> T) {
        let entry = self.touch(Kind::Jobs).jobs.entry(key.clone()).or_default();
        edit(Arc::make_mut(entry));
        if entry.is_empty() {
            self.jobs.remove(key);
            self.changed.jobs.remove(key);
        } else {
            self.changed.jobs.insert(key.clone(), self.index);
        }
    }

    fn put_version(&mut self, job: Arc<Job>) {
        self.edit_job(&job.spec.key, |entry| entry.versions.insert(job.index));
        let (statuses, seated) = (Counts::default(), Counts::default());
        let version = Version { job, submission: None, statuses, seated };
        self.versions.insert(version.job.index, Arc::new(version));
    }

    fn set_standing(&mut self, key: &JobKey, standing: Option<Standing>) {
        self.edit_job(key, |entry| entry.standing = standing);
        let everywhere = |job: &Job| job.runs_tasks() && job.spec.kind.runs_on_every_node();
        let is_everywhere = self.job(key).is_some_and(|view| everywhere(view.job));
        Sign::plus_if(is_everywhere).apply(&mut self.jobs_on_every_node, key.clone());
    }

    fn count_evaluation(&mut self, eval: &Evaluation, sign: Sign) {
        self.touch(Kind::Evaluations).edit_job(&eval.job, |entry| {
            if sign == Sign::Minus {
                entry.evaluations.remove(&eval.id);
                entry.open.remove(&eval.id);
                entry.blocked.take_if(|blocked| *blocked == eval.id);
                return;
            }
            entry.evaluations.insert(eval.id);
            if !eval.status.has_ended() {
                entry.open.insert(eval.id);
            }
            if eval.status == EvalStatus::Blocked {
                entry.blocked = Some(eval.id);
            }
        });
    }
}
