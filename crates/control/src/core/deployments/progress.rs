//! After a pass: how far the deployment has come, and whether that ends it.

use std::collections::BTreeSet;
use std::time::Duration;

use model::{Deployment, DeploymentStatus, GroupName, JobKey, Revert, Rollout, Setback, Timestamp};
use scheduler::Tally;

use crate::core::Core;

/// Where no progress deadline is set, a node has this long after `healthy_deadline` to answer.
const VERDICT_GRACE: Duration = Duration::from_mins(1);

impl Core {
    /// `unfinished` are the groups with a seat that waits for its turn or for room.
    pub(in crate::core) fn tend_deployment(
        &mut self,
        key: &JobKey,
        unfinished: &BTreeSet<GroupName>,
    ) {
        let Some(old) = self.state().current_deployment(key).cloned() else { return };
        if old.status.is_active() {
            let mut new = Deployment::clone(&old);
            for (name, rollout) in &mut new.groups {
                self.measure_rollout(&old, name, rollout, unfinished.contains(name));
            }
            if new.status == DeploymentStatus::Running {
                self.advance_deployment(&mut new);
            }
            if new != *old {
                self.record_progress(&old, new);
            }
        }
        self.carry_out_revert(key);
    }

    pub(super) fn tally(&self, deployment: &Deployment, group: &GroupName, tally: Tally) -> u32 {
        let roster = self.state().roster(&deployment.job);
        roster.map_or(0, |roster| roster.tallies.get(deployment.id, group, tally))
    }

    pub(super) fn recount(&self, deployment: &Deployment, name: &GroupName, rollout: &mut Rollout) {
        let count = |tally| self.tally(deployment, name, tally);
        (rollout.placed, rollout.healthy) = (count(Tally::Placed), count(Tally::Healthy));
        rollout.unhealthy = count(Tally::Unhealthy);
        // Nodes that join meanwhile add to a system job's work.
        rollout.desired = rollout.desired.max(rollout.healthy.saturating_sub(rollout.canaries));
    }

    fn measure_rollout(
        &self,
        old: &Deployment,
        name: &GroupName,
        rollout: &mut Rollout,
        waits: bool,
    ) {
        let count = |tally| self.tally(old, name, tally);
        let (was_healthy, was_settled) = (rollout.healthy, rollout.is_settled);
        self.recount(old, name, rollout);
        let job = self.state().version(old.job_index);
        let on_every_node = job.is_some_and(|job| job.spec.kind.runs_on_every_node());
        if on_every_node && rollout.awaits_promotion() && !waits {
            // The nodes that were to have the other canaries have gone.
            rollout.canaries = rollout.canaries.min(count(Tally::Canary).max(1));
        }
        let has_work = match rollout.awaits_promotion() {
            true => count(Tally::HealthyCanary) < rollout.canaries,
            false => waits,
        };
        rollout.is_settled = !has_work && count(Tally::Unsettled) == 0;
        let has_begun = rollout.progress_by.is_none() && rollout.placed > 0;
        if has_begun || rollout.healthy > was_healthy || (was_settled && !rollout.is_settled) {
            self.renew_deadline(rollout);
        }
    }

    pub(super) fn renew_deadline(&self, rollout: &mut Rollout) {
        let policy = rollout.policy;
        let span = policy.progress_deadline.unwrap_or(policy.healthy_deadline + VERDICT_GRACE);
        rollout.progress_by = (rollout.placed > 0).then_some(self.now.wall + span);
    }

    /// When the group fails, unless it makes progress.
    fn progress_due(&self, deployment: &Deployment, name: &GroupName) -> Option<Timestamp> {
        let rollout = deployment.groups.get(name).filter(|rollout| !rollout.is_settled)?;
        let awaits_verdict =
            rollout.policy.check.is_some() && self.tally(deployment, name, Tally::Unsettled) > 0;
        let applies = rollout.policy.progress_deadline.is_some() || awaits_verdict;
        rollout.progress_by.filter(|_| applies).map(|due| due.max(self.deadlines_from.wall))
    }

    fn setback(&self, deployment: &Deployment, name: &GroupName) -> Option<Setback> {
        let rollout = deployment.groups.get(name)?;
        let is_late = self.progress_due(deployment, name).is_some_and(|due| due <= self.now.wall);
        match rollout.policy.progress_deadline {
            Some(_) => is_late.then_some(Setback::ProgressDeadline),
            None => (is_late || rollout.unhealthy > 0).then_some(Setback::Unhealthy),
        }
    }

    fn advance_deployment(&mut self, deployment: &mut Deployment) {
        let groups = || deployment.groups.iter();
        let setbacks = groups().filter_map(|(name, rollout)| {
            Some((rollout.policy.auto_revert, self.setback(deployment, name)?))
        });
        let has_canaries = |(name, rollout): (&GroupName, &Rollout)| {
            rollout.is_promoted
                || self.tally(deployment, name, Tally::HealthyCanary) >= rollout.canaries
        };
        // With every instance held or on a down node, nothing has shown that the version works.
        let is_shown =
            groups().any(|(_, it)| it.healthy > 0) || groups().all(|(_, it)| it.desired == 0);

        if let Some((reverts, cause)) = setbacks.max_by_key(|(reverts, _)| *reverts) {
            deployment.status = self.failed_status(deployment, cause, reverts);
        } else if !deployment.awaits_promotion() {
            if is_shown && groups().all(|(_, rollout)| rollout.is_settled) {
                deployment.status = DeploymentStatus::Successful;
            }
        } else if deployment.promotes_itself() && groups().all(has_canaries) {
            deployment.groups.values_mut().for_each(|rollout| self.promote_group(rollout));
        }
        let deadlines =
            deployment.groups.keys().filter_map(|name| self.progress_due(deployment, name));
        if let Some(due) = deadlines.min().filter(|_| deployment.status.is_active()) {
            self.agenda.set_timer(due, &deployment.job);
        }
    }

    pub(super) fn promote_group(&self, rollout: &mut Rollout) {
        if rollout.awaits_promotion() {
            (rollout.is_promoted, rollout.is_settled) = (true, false);
            self.renew_deadline(rollout);
        }
    }

    fn record_progress(&mut self, old: &Deployment, new: Deployment) {
        let has_failed = matches!(new.status, DeploymentStatus::Failed { .. });
        let is_promoted = old.awaits_promotion() && !new.awaits_promotion();
        let is_proven = new.status == DeploymentStatus::Successful
            && new.groups.values().any(|rollout| rollout.healthy > 0);
        self.put_deployment(new);
        if is_proven {
            self.set_stable(old.job_index, true);
        } else if has_failed || is_promoted {
            self.agenda.review_job(self.journal.state(), &old.job);
        }
    }

    pub(super) fn failed_status(
        &self,
        deployment: &Deployment,
        cause: Setback,
        reverts: bool,
    ) -> DeploymentStatus {
        let current = self.state().version(deployment.job_index);
        let revert = reverts.then(|| match self.state().last_stable(&deployment.job) {
            None => Revert::NothingStable,
            Some(stable) if current.is_some_and(|job| job.spec == stable.spec) => {
                Revert::SameAs(stable.version)
            }
            Some(stable) => Revert::To(stable.version),
        });
        DeploymentStatus::Failed { cause, revert }
    }

    /// The failure is committed first. While its version is current, the revert is still to do.
    pub(super) fn carry_out_revert(&mut self, key: &JobKey) {
        let Some(failed) = self.state().current_deployment(key).cloned() else { return };
        let DeploymentStatus::Failed { cause, revert: Some(Revert::To(version)) } = failed.status
        else {
            return;
        };
        let outcome =
            match self.state().last_stable(key).filter(|job| job.version == version).cloned() {
                Some(stable) => self.restore_version(&stable).map_err(|why| why.to_string()),
                None => Err("it is no longer the last stable one".to_owned()),
            };
        if let Err(reason) = outcome {
            let revert = Some(Revert::Refused { version, reason });
            let status = DeploymentStatus::Failed { cause, revert };
            self.put_deployment(Deployment { status, ..Deployment::clone(&failed) });
        }
    }
}
