//! What needs attention, and that it goes away once it has healed.

use std::sync::Arc;

use control::Severity::{Critical, Notice, Warning};
use control::*;
use model::chain::{LinkKind, LinkState, STUCK_AFTER};
use model::controller::Code;
use model::*;

use crate::catalog::offer;
use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;
use crate::maintenance::drain;
use crate::plugins::*;
use crate::site::{Site, apply, keeper};

const CRASH: EventKind = EventKind::Exited(Exit { code: 42, signal: None, oom_killed: false });

impl Cluster {
    /// Returns the words of them all.
    #[track_caller]
    pub fn assert_concerns(&self, expected: &[(Severity, Cause, usize)]) -> String {
        let concerns = self.state.concerns(self.now.wall);
        let found: Vec<_> = concerns.iter().map(|it| (it.severity, it.cause, it.count)).collect();
        assert_eq!(found, expected, "{concerns:#?}");
        concerns.into_iter().map(|it| it.why + "\n").collect()
    }

    /// All of `events` have just happened to each one's task.
    fn report_task(&mut self, allocs: &[Arc<Allocation>], state: TaskState, events: &[EventKind]) {
        let at = self.now.wall;
        let restarts = events.iter().filter(|it| matches!(it, EventKind::Restarting { .. }));
        let task = TaskStatus {
            state,
            failed: state == TaskState::Dead,
            restarts: restarts.count() as u32,
            started_at: Some(at),
            events: events.iter().map(|kind| TaskEvent { at, kind: kind.clone() }).collect(),
            ..TaskStatus::default()
        };
        let phase = if task.failed { Phase::Failed } else { Phase::Running };
        let statuses = allocs.iter().map(|alloc| {
            let next = status(self.alloc(alloc.id).status.revision + 1, phase);
            (alloc.id, AllocStatus { tasks: [("work".into(), task.clone())].into(), ..next })
        });
        self.report_from(allocs[0].node, statuses.collect::<Vec<_>>(), None);
    }
}

fn restarting() -> EventKind {
    EventKind::Restarting { delay: seconds(1), reason: String::new() }
}

#[test]
fn a_crash_loop_is_one_concern_until_its_tasks_have_stayed_up() {
    use EventKind::{RestartRequested, Started};
    let mut cluster = Cluster::with([large_node(1)]);
    let allocs = cluster.bring_up(service(200));
    cluster.assert_concerns(&[]);

    cluster.report_task(&allocs[..2], TaskState::Pending, &[Started, CRASH, restarting()]);
    cluster.assert_concerns(&[(Warning, Cause::TaskFailing, 2)]);
    cluster.report_task(&allocs, TaskState::Running, &[Started, CRASH, restarting(), Started]);
    let why = cluster.assert_concerns(&[(Critical, Cause::TaskFailing, 200)]);
    says(why, "1 restart: Exit Code: 42 (and 199 more allocations like it)");
    cluster.wait(seconds(30));
    cluster.assert_concerns(&[]);

    let asked_for = [Started, RestartRequested, CRASH, restarting(), Started];
    cluster.report_task(&allocs, TaskState::Running, &asked_for);
    cluster.assert_concerns(&[]);
}

#[test]
fn a_failure_counts_until_it_is_replaced_or_its_job_is_stopped() {
    let mut cluster = Cluster::with([node(1)]);
    let first = cluster.bring_up(service(1));
    cluster.report_task(&first, TaskState::Dead, &[CRASH]);
    let why = cluster.assert_concerns(&[(Critical, Cause::AllocFailed, 1)]);
    says(why, "(Exit Code: 42), and it will be rescheduled");
    cluster.wait(seconds(6));
    cluster.assert_concerns(&[]);

    cluster.wait(seconds(60));
    says(cluster.assert_concerns(&[(Critical, Cause::AllocWaiting, 1)]), "has not reported");
    cluster.report_task(&cluster.wanted("web"), TaskState::Dead, &[CRASH]);
    says(cluster.assert_concerns(&[(Critical, Cause::AllocFailed, 1)]), "nothing has replaced it");
    cluster.command(stop("web", false));
    cluster.assert_concerns(&[]);
}

#[test]
fn what_is_unplaced_says_what_ran_out() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.bring_up(service(6));
    let why = cluster.assert_concerns(&[(Warning, Cause::JobUnplaced, 2)]);
    says(why, "is exhausted on 1 node");
    cluster.join(node(2));
    cluster.assert_concerns(&[]);
}

#[test]
fn a_kill_is_stuck_only_well_past_its_timeout_even_if_its_job_is_purged() {
    let mut cluster = Cluster::with([node(1)]);
    let allocs = cluster.bring_up(service(1));
    cluster.command(stop("web", true));
    let events = [EventKind::Started, EventKind::Killing { timeout: seconds(20) }];
    cluster.report_task(&allocs, TaskState::Running, &events);
    cluster.wait(seconds(19) + STUCK_AFTER);
    cluster.assert_concerns(&[]);
    cluster.wait(seconds(1));
    cluster.assert_concerns(&[(Critical, Cause::StuckKill, 1)]);
    cluster.report(&allocs[0], Phase::Complete);
    cluster.assert_concerns(&[]);
}

#[test]
fn a_drain_is_stuck_once_it_outlasts_its_deadline() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    let alloc = cluster.bring_up(service(1)).remove(0);
    cluster.command(drain(alloc.node.as_u128(), Some(seconds(10))));
    cluster.thrive(&cluster.only("web"));
    cluster.wait(seconds(69));
    cluster.assert_concerns(&[]);
    cluster.wait(seconds(1));
    says(cluster.assert_concerns(&[(Warning, Cause::DrainStuck, 1)]), "waits for 1 allocation");
    cluster.finish_stops();
    cluster.assert_concerns(&[]);
}

#[test]
fn a_service_counts_while_it_fails_its_checks() {
    let mut cluster = Cluster::with([node(1)]);
    let allocs = cluster.bring_up(service(2));
    offer(&mut cluster, &allocs[0], &[("a", Health::Passing), ("b", Health::Critical)]);
    says(cluster.assert_concerns(&[(Warning, Cause::ServiceUnhealthy, 1)]), r#""b" fails"#);
    offer(&mut cluster, &allocs[1], &[("b", Health::Critical)]);
    cluster.assert_concerns(&[(Critical, Cause::ServiceUnhealthy, 2)]);
    allocs.iter().for_each(|alloc| offer(&mut cluster, alloc, &[("b", Health::Warning)]));
    cluster.assert_concerns(&[]);
}

#[test]
fn an_allocation_on_a_silent_node_counts_if_nothing_replaces_it() {
    let mut cluster = Cluster::with([node(1)]);
    let block =
        Disconnect { lost_after: Some(seconds(600)), replace: false, ..Disconnect::default() };
    let alloc = cluster.bring_up(service(1).group(|group| group.disconnect = block)).remove(0);
    cluster.lose(alloc.node);
    cluster.assert_concerns(&[(Critical, Cause::NodeDown, 1), (Critical, Cause::AllocUnknown, 1)]);
    cluster.command(stop("web", false));
    cluster.assert_concerns(&[(Critical, Cause::NodeDown, 1)]);
}

#[test]
fn unknown_work_counts_until_an_operator_has_decided() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.report_from(node_id(1), [], Some([(AllocId::MAX, Arc::new(stray(1, 1)))].into()));
    says(cluster.assert_concerns(&[(Warning, Cause::UnknownWork, 1)]), "node rejoin");
    cluster.command(Command::RejoinNode { node: node_id(1), fate: Fate::Keep, only: None });
    cluster.assert_concerns(&[]);
}

#[test]
fn a_deployment_counts_when_it_waits_for_an_operator_or_has_failed() {
    let web = |command: &str| {
        let mut spec = rolling(service(1), |policy| policy.canary = 1);
        spec.groups[0].tasks[0].env.insert("COMMAND".into(), command.into());
        spec
    };
    let mut cluster = Cluster::with([node(1)]);
    cluster.deploy(web("old"));
    cluster.run(web("new"));
    cluster.assert_concerns(&[]);
    cluster.step();
    says(cluster.assert_concerns(&[(Notice, Cause::DeploymentPromotion, 1)]), "promote");
    cluster.tell(DeploymentOrder::Pause);
    says(cluster.assert_concerns(&[(Notice, Cause::DeploymentPaused, 1)]), "resume");
    cluster.tell(DeploymentOrder::Resume);

    cluster.run(web("bad"));
    cluster.finish_stops();
    cluster.tell(DeploymentOrder::Fail);
    cluster.assert_concerns(&[(Warning, Cause::DeploymentFailed, 1)]);
    cluster.command(stop("web", false));
    cluster.assert_concerns(&[]);
}

#[test]
fn a_node_that_is_down_comes_before_the_release_that_it_holds_up() {
    let mut cluster = Cluster::with_data(2);
    let alloc = cluster.start(user("db", AccessMode::SingleNodeWriter));
    cluster.report(&alloc, Phase::Running);
    cluster.lose(alloc.node);
    cluster.command(stop("db", false));
    let why = cluster
        .assert_concerns(&[(Critical, Cause::NodeDown, 1), (Warning, Cause::ReleasePending, 1)]);
    says(why, "1 allocation that may still be running and 1 claim");
    let chain = cluster.state.chain(alloc.id);
    let links: Vec<_> = chain.iter().map(|it| (it.kind, it.state, it.is_stuck)).collect();
    let held = LinkState::Held;
    assert_eq!(links, [(LinkKind::Claim, held, true), (LinkKind::Attachment, held, false)]);

    cluster.command(fence(alloc.node.as_u128()));
    cluster.assert_concerns(&[(Notice, Cause::NodeDown, 1)]);
    cluster.refuse(Code::Internal);
    let why = cluster
        .assert_concerns(&[(Warning, Cause::ReleasePending, 1), (Notice, Cause::NodeDown, 1)]);
    says(why, "detach the volume");
    cluster.wait(seconds(60));
    cluster.answer_all();
    assert_eq!(cluster.state.releases().count(), 0);
}

#[test]
fn a_plugin_and_the_operations_that_it_holds_up_are_each_one_concern() {
    let mut cluster = Cluster::of_monoliths(1);
    cluster.serve(1, ailing(monolith(1)));
    cluster.command(create(volume("a")));
    cluster.command(create(volume("b")));
    let why = cluster.assert_concerns(&[
        (Critical, Cause::PluginUnhealthy, 1),
        (Warning, Cause::OperationStuck, 2),
    ]);
    says(why, "no socket");
    cluster.serve(1, monolith(1));
    cluster.wait(seconds(60));
    cluster.answer_all();
    cluster.assert_concerns(&[]);
}

#[test]
fn a_full_pool_is_counted_though_it_is_not_on_offer_and_so_is_a_dead_profile() {
    let mut site = Site::new(1, &["fast", "slow"]);
    site.leave_volumes(keeper("db", 1, "fast", 100));
    site.rest();
    says(site.assert_concerns(&[(Warning, Cause::PoolExhausted, 1)]), "take 100 MiB");
    let pools = site.provider().all_pools().map(|it| (it.used_bytes >> 20, it.free_bytes >> 20));
    assert_eq!(pools.collect::<Vec<_>>(), [(100, 0), (0, 1000)]);

    site.command(apply(&["slow"]));
    site.rest();
    site.assert_concerns(&[(Notice, Cause::ProfileGone, 1)]);
}
