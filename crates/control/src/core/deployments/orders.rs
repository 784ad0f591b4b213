//! What an operator can tell a deployment.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    AllocId, Allocation, Deployment, DeploymentId, DeploymentStatus, GroupName, Membership, Ruling,
    Setback, Trigger,
};
use scheduler::Tally;

use crate::core::Core;
use crate::{DeploymentOrder, Rejection, Reply};

impl Core {
    pub(in crate::core) fn order_deployment(
        &mut self,
        id: DeploymentId,
        order: DeploymentOrder,
    ) -> Result<Reply, Rejection> {
        let old = self.state().deployment(id).cloned();
        let old = old.ok_or(Rejection::DeploymentNotFound { deployment: id })?;
        if self.state().active_deployment(&old.job).is_none_or(|active| active.id != id) {
            return Err(conflict(&old, "has ended, and takes no more orders".into()));
        }
        let mut new = Deployment::clone(&old);
        match order {
            DeploymentOrder::Promote(groups) => self.promote_groups(&mut new, groups.as_ref())?,
            DeploymentOrder::Pause => new.status = DeploymentStatus::Paused,
            DeploymentOrder::Resume if old.status == DeploymentStatus::Running => {}
            DeploymentOrder::Resume => {
                new.status = DeploymentStatus::Running;
                new.groups.values_mut().for_each(|rollout| self.renew_deadline(rollout));
            }
            DeploymentOrder::Fail => self.fail_deployment(&mut new, Setback::Operator),
            DeploymentOrder::SetHealth(rulings) => {
                self.set_health(&old, &rulings)?;
                if rulings.values().any(|is_healthy| !is_healthy) {
                    self.fail_deployment(&mut new, Setback::Unhealthy);
                }
            }
        }
        if new.status != old.status || new.groups != old.groups {
            self.agenda.review_job(self.journal.state(), &old.job);
        }
        self.put_deployment(new);
        let eval = self.request_evaluation(&old.job, Trigger::DeploymentWatcher, None);
        self.carry_out_revert(&old.job);
        let reverted_to = self.state().deployment(id).and_then(|it| it.reverts_to());
        Ok(Reply { eval: Some(eval), reverted_to, ..Reply::default() })
    }

    fn promote_groups(
        &self,
        deployment: &mut Deployment,
        only: Option<&BTreeSet<GroupName>>,
    ) -> Result<(), Rejection> {
        let mut named = only.into_iter().flatten();
        if let Some(name) = named.find(|name| !deployment.groups.contains_key(*name)) {
            return Err(conflict(deployment, format!("has no group {name:?}")));
        }
        let is_chosen = |name: &GroupName| only.is_none_or(|only| only.contains(name));
        let chosen = deployment.groups.iter().filter(|(name, _)| is_chosen(name));
        if chosen.clone().all(|(_, rollout)| rollout.canaries == 0) {
            return Err(conflict(deployment, "has no canaries to promote".into()));
        }
        for (name, rollout) in chosen.filter(|(_, rollout)| rollout.awaits_promotion()) {
            let healthy = self.tally(deployment, name, Tally::HealthyCanary);
            if healthy < rollout.canaries {
                let share = format!("{healthy}/{} healthy canaries", rollout.canaries);
                return Err(conflict(
                    deployment,
                    format!("cannot be promoted: group {name:?} has {share}"),
                ));
            }
        }
        let chosen = deployment.groups.iter_mut().filter(|(name, _)| is_chosen(name));
        chosen.for_each(|(_, rollout)| self.promote_group(rollout));
        Ok(())
    }

    fn fail_deployment(&self, deployment: &mut Deployment, cause: Setback) {
        let before = deployment.clone();
        let reverts = before.groups.values().any(|rollout| rollout.policy.auto_revert);
        deployment.status = self.failed_status(&before, cause, reverts);
        for (name, rollout) in &mut deployment.groups {
            self.recount(&before, name, rollout);
        }
    }

    fn set_health(
        &mut self,
        deployment: &Deployment,
        rulings: &BTreeMap<AllocId, bool>,
    ) -> Result<(), Rejection> {
        let mut ruled = Vec::new();
        for (&id, &is_healthy) in rulings {
            let alloc = self.state().allocation(id);
            let alloc = alloc.ok_or(Rejection::AllocationNotFound { alloc: id })?;
            let member = alloc.deployment.filter(|member| member.id == deployment.id);
            let member =
                member.ok_or_else(|| conflict(deployment, format!("has no allocation {id}")))?;
            let ruling = Some(Ruling { is_healthy, at: self.now.wall });
            let deployment = Some(Membership { ruling, ..member });
            ruled.push(Allocation { deployment, ..Allocation::clone(alloc) });
        }
        for alloc in ruled {
            self.step(1).put_allocation(alloc);
        }
        Ok(())
    }
}

fn conflict(deployment: &Deployment, reason: String) -> Rejection {
    Rejection::Conflict { what: format!("deployment {}", deployment.id.short()), reason }
}
