//! Registering, updating, stopping and planning jobs, and where they may live.

use control::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

#[test]
fn a_job_is_pending_until_it_is_placed_and_its_summary_follows_its_allocations() {
    let mut cluster = Cluster::with([node(1)]);
    let eval = cluster.core.command(register(service(2)), cluster.now).unwrap().eval.unwrap();
    cluster.flush();
    assert_eq!(
        (cluster.job("web").status(), cluster.summary("web").queued),
        (JobStatus::Pending, 2)
    );

    cluster.settle();
    assert_eq!(cluster.state.evaluation(eval).unwrap().status, EvalStatus::Complete);
    let allocs = cluster.wanted("web");
    assert!(allocs.iter().all(|alloc| alloc.eval == eval));
    cluster.report(&allocs[0], Phase::Running);
    assert_eq!(cluster.job("web").status(), JobStatus::Running);
    assert_eq!(
        cluster.summary("web"),
        GroupSummary { starting: 1, running: 1, ..Default::default() }
    );
}

#[test]
fn only_a_change_makes_a_version_and_six_are_kept_with_any_in_use() {
    let mut cluster = Cluster::with([large_node(1)]);
    cluster.run(service(1));
    cluster.run(service(1));
    assert_eq!(cluster.job("web").versions().count(), 1);

    cluster.run(service(1).release(1));
    for priority in 1..=8 {
        cluster.run(JobSpec { priority, ..service(1).release(1) });
    }
    let kept: Vec<_> = cluster.job("web").versions().map(|job| job.version).collect();
    assert_eq!(kept, [9, 8, 7, 6, 5, 4, 0]);
}

#[test]
fn a_bad_registration_is_refused_by_name() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    let elsewhere = JobKey { namespace: "nowhere".into(), id: "web".into() };
    let huge = service(1).task(|task| task.user = Some("x".repeat(1 << 20)));
    for (spec, words) in [
        (JobSpec { key: elsewhere, ..service(1) }, "nonexistent namespace \"nowhere\""),
        (JobSpec { node_pool: "gpu".into(), ..service(1) }, "nonexistent node pool \"gpu\""),
        (job("web", JobKind::Batch, 1), "from \"service\" to \"batch\""),
        (service(50_001), "job_max_count is 50000"),
        (huge, "job \"web\" is too large"),
        (service(1).constrain("${meta.a}", "regexp", "("), "constraint `${meta.a} regexp (`"),
        (service(1).constrain("${meta.a}", "regexp", "((a{99}){99}){99}"), "size limit"),
        (service(1).constrain("${meta.a}", "semver", "~> 1.0"), "not a semver requirement"),
        (service(1).constrain("${meta.a}", "distinct_property", "0"), "count of 1 or more"),
    ] {
        let planned = plan(&cluster.state, &Config::default(), spec.clone().into(), cluster.now);
        let rejection = cluster.refusal(register(spec));
        assert!(rejection.to_string().contains(words), "{rejection}");
        assert_eq!(rejection.kind(), RejectionKind::Invalid);
        assert_eq!(planned, Err(rejection));
    }
}

#[test]
fn an_enforced_index_must_be_the_current_one() {
    let mut cluster = Cluster::with([]);
    let enforcing =
        |index| register(Registration { enforce_index: Some(index), ..service(1).into() });
    assert!(cluster.refusal(enforcing(Index(7))).to_string().ends_with("does not exist"));
    let index = cluster.command(enforcing(Index(0))).job_index.unwrap();
    assert!(cluster.refusal(enforcing(Index(0))).to_string().ends_with("already exists"));
    assert_eq!(cluster.refusal(enforcing(index.next())).kind(), RejectionKind::Conflict);
    cluster.command(enforcing(index));
}

#[test]
fn a_job_registered_as_stopped_is_kept_and_does_not_run() {
    let mut cluster = Cluster::with([node(1)]);
    let stopped = || register(Registration { stopped: true, ..service(1).into() });
    cluster.command(stopped());
    cluster.command(stopped());
    assert_eq!(cluster.job("web").status(), JobStatus::Dead);
    assert_eq!(cluster.job("web").versions().count(), 1);
    assert!(cluster.wanted("web").is_empty());

    cluster.run(service(1));
    let running = cluster.only("web");
    cluster.command(stopped());
    assert_eq!(cluster.stop_reason(&running), Some(StopReason::JobStopped));
}

#[test]
fn a_jobs_text_outlasts_a_stop_and_a_start_but_not_a_change() {
    let mut cluster = Cluster::with([]);
    let has_text =
        |cluster: &Cluster| cluster.state.submission(cluster.job("web").job.index).is_some();
    let submission = Some(Submission::default());
    cluster.command(register(Registration { submission, ..service(1).into() }));
    cluster.command(stop("web", false));
    cluster.run(service(1));
    assert!(has_text(&cluster));
    cluster.run(service(2));
    assert!(!has_text(&cluster));
}

#[test]
fn counts_can_be_preserved() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(3));
    cluster
        .command(register(Registration { preserve_counts: true, ..service(1).release(1).into() }));
    assert_eq!(cluster.wanted("web").len(), 3);
}

#[test]
fn a_change_that_tasks_do_not_see_is_made_in_place() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(2));
    let old = cluster.wanted("web");
    let spec = service(1).task(|task| task.kill_timeout = seconds(60));
    cluster.run(spec.constrain("${attr.kernel.name}", "=", "linux"));

    let (kept, index) = (cluster.only("web"), cluster.job("web").job.index);
    assert_eq!((kept.id, kept.job_index), (old[0].id, index));
    assert!(kept.order_index > old[0].order_index);
    assert_eq!(cluster.stop_reason(&old[1]), Some(StopReason::NotNeeded));
    assert!(cluster.take_assignment(kept.node).jobs.iter().any(|job| job.index == index));
}

#[test]
fn a_new_constraint_moves_only_the_allocations_that_break_it() {
    let mut cluster = Cluster::with([node_in_rack(1, "r1"), node_in_rack(2, "r2")]);
    cluster.run(service(2));
    let old = cluster.wanted("web");
    cluster.run(service(2).constrain("${meta.rack}", "=", "r2"));
    assert_eq!(cluster.homes("web"), [2, 2]);
    for alloc in &old {
        let reason = (alloc.node == node_id(1)).then_some(StopReason::NodeUnsuitable);
        assert_eq!(cluster.stop_reason(alloc), reason);
    }
}

#[test]
fn successors_take_their_predecessors_room_on_a_full_node_and_nobody_else_does() {
    let mut cluster = Cluster::with([node(1)]);
    let pinned = |count| service(count).task(|task| task.resources.cpu = CpuRequest::Cores(1));
    cluster.run(pinned(4));
    let old = cluster.wanted("web");
    assert!(cluster.run(pinned(4).release(1)).failures.is_empty());
    for (old, new) in old.iter().zip(cluster.wanted("web")) {
        assert_eq!((new.previous, cluster.alloc(old.id).next), (Some(old.id), Some(new.id)));
        assert_eq!(new.grant, old.grant);
        assert_eq!(cluster.stop_reason(old), Some(StopReason::JobUpdated));
    }

    cluster.command(stop("web", false));
    cluster.run(job("other", JobKind::Service, 1));
    assert!(cluster.wanted("other").is_empty());
}

#[test]
fn an_update_that_does_not_fit_leaves_the_old_version_running() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1).port(Some(80)));
    let old = cluster.only("web");
    assert!(cluster.run(service(1).memory(2000)).blocked.is_some());
    assert_eq!(cluster.only("web").id, old.id);

    assert!(cluster.run(service(1).port(Some(80)).memory(1000)).blocked.is_none());
    assert_eq!(cluster.only("web").previous, Some(old.id));
}

#[test]
fn a_stop_makes_a_stopped_version_and_survives_a_quick_restart_of_the_job() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let old = cluster.only("web");
    let (job, eval_priority) = (key("web"), None);
    let stop = Command::StopJob { job, purge: false, skip_shutdown_delay: true, eval_priority };
    cluster.core.command(stop, cluster.now).unwrap();
    cluster.flush();
    let view = cluster.job("web");
    assert_eq!((view.job.version, view.job.stopped, view.status()), (1, true, JobStatus::Dead));

    cluster.restart();
    cluster.run(service(1));
    let expected = Stop { reason: StopReason::JobStopped, skip_shutdown_delay: true };
    assert_eq!(cluster.alloc(old.id).stop, Some(expected));
    assert_ne!(cluster.only("web").id, old.id);
}

#[test]
fn a_purged_job_keeps_its_allocations_until_they_end_and_its_id_starts_afresh() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    cluster.run(service(2));
    let old = cluster.wanted("web");
    cluster.command(stop("web", true));
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.job(&key("web")).is_none());
    assert_eq!(cluster.stop_reason(&old[0]), Some(StopReason::JobStopped));
    assert!(cluster.state.version(old[0].job_index).is_some());

    cluster.run(job("web", JobKind::System, 1));
    assert_eq!(cluster.job("web").versions().map(|job| job.version).collect::<Vec<_>>(), [0]);
    assert_eq!(cluster.summary("web"), GroupSummary { starting: 1, ..Default::default() });
    assert_eq!(cluster.only("web").previous, None);
}

#[test]
fn a_stopped_allocation_is_replaced() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let old = cluster.only("web");
    let eval = cluster.command(stop_alloc(&old)).eval.unwrap();
    assert_eq!(cluster.stop_reason(&old), Some(StopReason::Operator));
    assert_eq!((cluster.only("web").previous, cluster.only("web").eval), (Some(old.id), eval));
}

#[test]
fn a_completed_instance_runs_again_only_if_its_tasks_change_or_its_job_starts_anew() {
    for kind in [JobKind::Batch, JobKind::Sysbatch] {
        let mut cluster = Cluster::with([node(1)]);
        let spec = job("sum", kind, 1);
        cluster.run(spec.clone());
        let first = cluster.only("sum");
        cluster.report(&first, Phase::Complete);
        assert_eq!(cluster.job("sum").status(), JobStatus::Dead);

        cluster.run(spec.clone());
        cluster.run(job("sum", kind, 0));
        cluster.run(JobSpec { priority: 60, ..spec.clone() });
        cluster.command(evaluate("sum", true));
        cluster.command(stop_alloc(&first));
        cluster.restart_and_rejoin();
        assert!(cluster.wanted("sum").is_empty());

        cluster.run(spec.clone().release(1));
        cluster.report(&cluster.only("sum"), Phase::Complete);
        cluster.command(stop("sum", false));
        cluster.run(spec.release(1));
        cluster.only("sum");
    }
}

#[test]
fn a_plan_counts_what_would_happen() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(3));
    let dry_run =
        |spec: JobSpec| plan(&cluster.state, &Config::default(), spec.into(), cluster.now).unwrap();
    let none = GroupPlan::default();
    assert_eq!(dry_run(service(3)).groups["main"], GroupPlan { ignore: 3, ..none });
    assert_eq!(dry_run(service(1)).groups["main"], GroupPlan { in_place: 1, stop: 2, ..none });

    let larger = dry_run(service(6).release(1));
    assert_eq!(larger.groups["main"], GroupPlan { destructive: 3, place: 3, ..none });
    assert!(larger.failures["main"].metrics.exhausted.contains_key("memory"));
    assert_eq!((larger.job.version, larger.job_index), (1, cluster.job("web").job.index));
}

#[test]
fn a_namespace_is_deleted_only_once_its_jobs_are_dead() {
    let mut cluster = Cluster::with([]);
    let put = |name: &str| Command::PutNamespace {
        name: name.into(),
        description: String::new(),
        meta: Meta::new(),
    };
    let delete = |name: &str| Command::DeleteNamespace { name: name.into() };
    assert_eq!(cluster.refusal(put("a/b")).kind(), RejectionKind::Invalid);
    assert_eq!(cluster.refusal(delete("default")).kind(), RejectionKind::Invalid);
    assert_eq!(cluster.refusal(delete("team")).kind(), RejectionKind::NotFound);

    cluster.command(put("team"));
    let job = JobKey { namespace: "team".into(), id: "web".into() };
    cluster.run(JobSpec { key: job.clone(), ..service(1) });
    cluster.run(service(1));
    assert_eq!(cluster.state.jobs_in("team", "w").count(), 1);
    assert_eq!(cluster.refusal(delete("team")).kind(), RejectionKind::Conflict);
    let (purge, skip_shutdown_delay, eval_priority) = (false, false, None);
    cluster.command(Command::StopJob { job, purge, skip_shutdown_delay, eval_priority });
    cluster.command(delete("team"));
    assert_eq!((cluster.state.namespaces().count(), cluster.state.jobs(..).count()), (1, 1));
}

#[test]
fn a_node_makes_its_pool_which_stays_while_it_is_in_use() {
    let mut cluster = Cluster::with([NodeInfo { pool: "gpu".into(), ..node(1) }]);
    let delete = |name: &str| Command::DeleteNodePool { name: name.into() };
    assert_eq!(cluster.refusal(delete("all")).kind(), RejectionKind::Invalid);
    assert!(cluster.refusal(delete("gpu")).to_string().contains("in use by node"));
    cluster.run(JobSpec { node_pool: "gpu".into(), ..service(1) });
    cluster.join(node(1));
    assert!(cluster.refusal(delete("gpu")).to_string().contains("in use by job"));
    cluster.command(stop("web", false));
    cluster.command(delete("gpu"));
    assert!(cluster.state.node_pool("gpu").is_none());
}
