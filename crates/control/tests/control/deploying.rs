//! What the stories of deployments share.

use std::sync::Arc;

use control::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

/// Gives the group an update policy: Nomad's default, as edited.
pub fn rolling(spec: JobSpec, edit: impl FnOnce(&mut UpdatePolicy)) -> JobSpec {
    let mut policy = UpdatePolicy::default();
    edit(&mut policy);
    spec.group(|group| group.update = Some(policy))
}

/// All of these are about the job `web`.
impl Cluster {
    pub fn deployment(&self) -> Arc<Deployment> {
        self.state.job_deployments(&key("web")).next().unwrap().clone()
    }

    pub fn order(&self, order: DeploymentOrder) -> Command {
        Command::Deployment { id: self.deployment().id, order }
    }

    pub fn tell(&mut self, order: DeploymentOrder) {
        self.command(self.order(order));
    }

    /// The version of each wanted allocation, canaries first.
    pub fn versions(&self) -> Vec<u64> {
        self.wanted("web")
            .iter()
            .map(|it| self.state.version(it.job_index).unwrap().version)
            .collect()
    }

    /// Those that wait for a verdict which their nodes can give.
    pub fn on_probation(&self) -> Vec<Arc<Allocation>> {
        let is_open = |it: &Arc<Allocation>| it.probation.is_some() && it.verdict().is_none();
        let can_answer = |it: &Arc<Allocation>| self.sessions.contains_key(&it.node);
        self.wanted("web").into_iter().filter(is_open).filter(can_answer).collect()
    }

    pub fn judge(&mut self, alloc: &Allocation, is_healthy: bool) {
        let alloc = self.alloc(alloc.id).clone();
        let probation = alloc.probation.unwrap().id;
        let verdict = Verdict { probation, is_healthy, at: self.now.wall, reason: "so".into() };
        let running = status(alloc.status.revision + 1, Phase::Running);
        let judged = AllocStatus { verdict: Some(verdict), ..running };
        self.report_from(alloc.node, [(alloc.id, judged)], None);
    }

    /// Nodes end what was told to stop, and find the rest healthy. Returns whether they had work.
    pub fn step(&mut self) -> bool {
        let state = self.state.clone();
        let stopping = state.allocations(..).filter(|it| it.stop.is_some() && it.holds_resources());
        let stopping: Vec<_> = stopping.filter(|it| self.sessions.contains_key(&it.node)).collect();
        let open = self.on_probation();
        stopping.iter().for_each(|alloc| self.report(alloc, Phase::Complete));
        open.iter().for_each(|alloc| self.judge(alloc, true));
        crate::invariants::check(&self.state);
        !(stopping.is_empty() && open.is_empty())
    }

    pub fn deploy(&mut self, spec: JobSpec) {
        self.run(spec);
        while self.step() {}
    }

    #[track_caller]
    pub fn assert_deployment(&self, description: &str) {
        assert_eq!(self.deployment().description(), description);
    }

    #[track_caller]
    pub fn assert_success(&self) {
        self.assert_deployment("Deployment completed successfully");
        assert!(self.state.is_stable(self.job("web").job.index));
    }

    pub fn why(&self, alloc: &Allocation) -> String {
        self.state.deployment_wait(self.alloc(alloc.id)).unwrap_or_default()
    }

    pub fn planned(&self, spec: JobSpec) -> GroupPlan {
        plan(&self.state, &Config::default(), spec.into(), self.now).unwrap().groups["main"]
    }
}
