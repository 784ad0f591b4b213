//! Services, their checks and probations, through the whole planner.
#![allow(clippy::unwrap_used, reason = "clippy does not count a test's helpers as tests")]

mod bench;

use model::Health::{Critical, Passing, Pending, Warning};
use model::call::RestartScope;
use model::*;
use proptest::prelude::*;
use reconcile::{OfferError, Wait, Work, offers};

use crate::bench::*;

const POLICY: HealthPolicy = HealthPolicy {
    check: HealthCheck::Checks,
    min_healthy_time: seconds(3),
    healthy_deadline: seconds(10),
};

fn check() -> Check {
    Check { name: "up".into(), interval: seconds(1), timeout: seconds(1), ..Check::default() }
}

fn service(checks: Vec<Check>) -> Service {
    Service { name: "web-${X}".into(), port: "http".into(), checks, ..Service::default() }
}

fn offering(service: Service, is_of_task: bool) -> Group {
    let mut group = group();
    if is_of_task { &mut group.tasks[0].services } else { &mut group.services }.push(service);
    group
}

fn checked(check: Check) -> Group {
    offering(service(vec![check]), false)
}

fn restart(bench: &mut Bench) -> bool {
    let is_taken = bench.core.restart(ALLOC, &RestartScope::RunningTasks, bench.now).is_ok();
    bench.settle();
    is_taken
}

fn verdict(bench: &Bench) -> Option<(bool, u64)> {
    bench.status().verdict.as_ref().map(|it| (it.is_healthy, it.at.since(Timestamp(0)).as_secs()))
}

#[test]
fn only_a_change_of_health_reaches_the_server() {
    let mut bench = Bench::start(&checked(check()), Some(Critical), None);
    assert_eq!((&*bench.status().services[0].name, bench.health()), ("web-x", Some(Critical)));
    bench.finding = Some(Passing);
    let heard = bench.heard.len();
    bench.wait(seconds(20));
    assert_eq!((bench.health(), bench.heard.len() - heard, bench.runs), (Some(Passing), 1, 21));
}

#[test]
fn a_hung_check_is_not_run_again_and_holds_up_no_restart() {
    let mut bench = Bench::start(&checked(check()), None, None);
    bench.wait(seconds(5));
    assert_eq!((bench.health(), bench.runs), (Some(Pending), 1));
    restart(&mut bench);
    assert_eq!((bench.status().tasks["t"].attempt, bench.runs), (2, 2));
}

#[test]
fn an_agents_restart_changes_no_health_even_if_its_ledger_is_lost() {
    let thresholds = Thresholds { success_before_passing: 3, ..Thresholds::default() };
    for (is_of_task, keeps_ledger) in [(true, true), (true, false), (false, true), (false, false)] {
        let group = offering(service(vec![Check { thresholds, ..check() }]), is_of_task);
        let mut bench = Bench::start(&group, Some(Passing), None);
        bench.wait(seconds(2));
        let (before, heard) = (bench.status().services.clone(), bench.heard.len());
        assert_eq!(bench.health(), Some(Passing));
        bench.restart_agent(seconds(5), keeps_ledger);
        bench.wait(seconds(5));
        assert!(bench.heard[heard..].iter().all(|(_, status)| status.services == before));
    }
}

#[test]
fn the_shutdown_delay_of_a_restart_begins_once_the_server_has_withdrawn_the_service() {
    let mut group = checked(check());
    (group.shutdown_delay, group.tasks[0].shutdown_delay) = (seconds(1), seconds(2));
    let mut bench = Bench::start(&group, Some(Passing), None);
    bench.is_server_deaf = true;
    restart(&mut bench);
    assert_eq!(bench.core.waits(ALLOC), [("t".into(), Wait::Withdrawal)]);
    bench.is_server_deaf = false;
    bench.wait(seconds(6));
    let is_out = |(_, it): &&(_, std::sync::Arc<AllocStatus>)| it.services[0].health == Pending;
    let withdrawn_at = bench.heard.iter().filter(|(at, _)| at.0 > 0).find(is_out).unwrap().0;
    assert_eq!(
        (&bench.kills[..], bench.health()),
        (&[withdrawn_at + seconds(3)][..], Some(Passing))
    );
}

#[test]
fn a_stop_waits_only_so_long_for_a_server_that_is_away() {
    let mut bench = Bench::start(&offering(service(Vec::new()), true), None, None);
    bench.is_server_deaf = true;
    restart(&mut bench);
    bench.wait(seconds(8));
    assert_eq!(bench.kills, [Uptime(0) + seconds(5)]);
}

#[test]
fn a_siblings_failure_withdraws_a_service_before_its_task_is_stopped() {
    let mut group = offering(service(Vec::new()), true);
    group.tasks.push(Task { name: "u".into(), services: Vec::new(), ..group.tasks[0].clone() });
    group.tasks[1].restart.attempts = 0;
    let mut bench = Bench::start(&group, None, Some(POLICY));
    bench.is_server_deaf = true;
    bench.crash("u");
    assert_eq!((bench.health(), bench.kills.len()), (Some(Passing), 0));
    bench.is_server_deaf = false;
    bench.wait(seconds(2));
    assert_eq!((bench.health(), bench.kills.len(), bench.status().phase), (None, 1, Phase::Failed));
    assert_eq!(bench.status().verdict.as_ref().unwrap().reason, "task \"u\" failed");
}

#[test]
fn checks_keep_a_groups_service_in_while_another_task_is_down() {
    for (checks, health) in [(vec![check()], Passing), (Vec::new(), Pending)] {
        let mut group = offering(service(checks), false);
        group.tasks.push(Task { name: "u".into(), ..group.tasks[0].clone() });
        let mut bench = Bench::start(&group, Some(Passing), None);
        bench.crash("u");
        assert_eq!(bench.health(), Some(health));
    }
}

#[test]
fn check_restart_counts_against_the_restart_policy() {
    let restart = Some(CheckRestart { limit: 2, grace: seconds(3), ignore_warnings: false });
    let mut bench = Bench::start(&checked(Check { restart, ..check() }), Some(Critical), None);
    bench.wait(seconds(20));
    assert_eq!((bench.kills.len(), bench.kills[0]), (2, Uptime(0) + seconds(4)));
    assert!(bench.kills[1] >= bench.kills[0] + seconds(5), "the delay and the grace come again");
    assert_eq!((bench.status().phase, bench.status().tasks["t"].restarts), (Phase::Failed, 1));
}

#[test]
fn a_probation_goes_by_on_update_and_takes_no_initial_status_for_evidence() {
    let lenient = Thresholds { failures_before_critical: 100, ..Thresholds::default() };
    let asking = |on_update| Check { on_update, ..check() };
    for (check, finding, expected) in [
        (check(), Passing, (true, 3)),
        (check(), Warning, (false, 10)),
        (asking(OnUpdate::IgnoreWarnings), Warning, (true, 3)),
        (asking(OnUpdate::Ignore), Critical, (true, 3)),
        (Check { initial: Passing, thresholds: lenient, ..check() }, Critical, (false, 10)),
    ] {
        let mut bench = Bench::start(&checked(check), Some(finding), Some(POLICY));
        bench.wait(seconds(12));
        assert_eq!(verdict(&bench), Some(expected));
    }
    let by_tasks = HealthPolicy { check: HealthCheck::TaskStates, ..POLICY };
    let mut bench = Bench::start(&checked(check()), Some(Critical), Some(by_tasks));
    bench.wait(seconds(3));
    assert_eq!(verdict(&bench), Some((true, 3)));
}

#[test]
fn an_agents_absence_neither_passes_a_probation_nor_fails_it() {
    let mut bench = Bench::start(&checked(check()), Some(Passing), Some(POLICY));
    bench.wait(seconds(2));
    bench.restart_agent(seconds(60), true);
    bench.wait(seconds(5));
    assert_eq!(verdict(&bench), Some((true, 65)));

    bench.finding = Some(Critical);
    bench.restart_agent(seconds(1), false);
    bench.wait(seconds(12));
    assert_eq!(verdict(&bench), Some((true, 65)), "there is one answer");
}

#[test]
fn an_update_in_place_is_judged_anew_and_interrupts_nothing() {
    let mut group = checked(check());
    let mut bench = Bench::start(&group, Some(Passing), Some(POLICY));
    bench.wait(seconds(4));
    let heard = bench.heard.len();
    group.services[0].labels.tags = vec!["new".into()];
    group.services[0].checks[0].interval = seconds(2);
    bench.update_in_place(&group);
    bench.wait(seconds(3));
    assert!(bench.heard[heard..].iter().all(|(_, it)| it.services[0].health == Passing));
    assert_eq!(bench.status().services[0].labels.tags, ["new"]);
    assert_eq!((verdict(&bench), bench.kills.len()), (Some((true, 7)), 0));
}

#[test]
fn a_service_that_cannot_be_registered_is_told_of_once_and_fails_its_probation() {
    let group = offering(Service { name: "${Y}".into(), ..Service::default() }, true);
    let mut bench = Bench::start(&group, None, Some(POLICY));
    bench.wait(seconds(10));
    let status = bench.status();
    let refusals =
        status.tasks["t"].events.iter().filter(|it| it.kind.title() == "Service Failure");
    assert_eq!((refusals.count(), bench.health()), (1, None));
    assert!(status.verdict.as_ref().unwrap().reason.contains("is not registered: its name"));
}

#[test]
fn a_host_that_cannot_describe_a_service_neither_drops_it_nor_lists_a_new_attempt_as_the_last() {
    let mut bench = Bench::start(&offering(service(Vec::new()), true), None, None);
    bench.refusal = Some(OfferError::Variables("an I/O error".into()));
    bench.restart_agent(seconds(1), true);
    bench.wait(seconds(5));
    assert_eq!(bench.health(), Some(Passing));

    bench.refusal = None;
    bench.wait(seconds(2));
    bench.crash("t");
    bench.refusal = Some(OfferError::Variables("an I/O error".into()));
    bench.wait(seconds(3));
    assert_eq!((bench.status().tasks["t"].attempt, bench.health()), (2, None));
    bench.refusal = None;
    bench.wait(seconds(2));
    assert_eq!(bench.health(), Some(Passing));
}

#[test]
fn each_address_mode_finds_its_address_and_a_check_inherits_none() {
    let endpoints = |address_mode, address: &str, port: &str| {
        let (address, port) = (address.to_owned(), port.to_owned());
        let mut group =
            offering(Service { address_mode, address, port, ..service(vec![check()]) }, false);
        group.network.mode = NetworkMode::Bridge;
        let work = Work { slot: slot(), job: job(&group, Index(1)), grant: grant() };
        offers(ALLOC, &work, |_| Ok(Plain)).remove(0).map(|offer| {
            let (listed, aim) = (&offer.registration, &offer.aims[0]);
            format!("{}:{} {}:{}", listed.address, listed.port, aim.host, aim.port)
        })
    };
    for (mode, address, port, expected) in [
        (None, "", "http", "10.0.0.1:20000 10.0.0.1:20000"),
        (None, "${X}.test", "http", "x.test:20000 x.test:20000"),
        (None, "", "81", "127.0.0.1:81 127.0.0.1:81"),
        (Some(AddressMode::Alloc), "", "http", "172.16.0.2:80 10.0.0.1:20000"),
        (Some(AddressMode::AllocIpv6), "", "http", "fd00::2:80 10.0.0.1:20000"),
    ] {
        assert_eq!(endpoints(mode, address, port).unwrap(), expected);
    }
    assert_eq!(endpoints(None, "", "x"), Err(OfferError::NoPort("x".into())));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_task_is_stopped_while_it_gets_traffic_and_no_verdict_changes(
        is_of_task: bool,
        happenings in prop::collection::vec((0u8..6, 0u64..3), 1..20),
    ) {
        let policy = Some(CheckRestart { limit: 2, grace: seconds(1), ignore_warnings: false });
        let mut group = offering(service(vec![Check { restart: policy, ..check() }]), is_of_task);
        (group.tasks[0].restart.attempts, group.tasks[0].shutdown_delay) = (100, seconds(1));
        let mut bench = Bench::start(&group, Some(Passing), Some(POLICY));
        for (what, pause) in happenings {
            match what {
                0 => drop(restart(&mut bench)),
                1 if bench.status().phase == Phase::Running => bench.crash("t"),
                2 => bench.restart_agent(seconds(pause), true),
                3 => bench.finding = Some(Critical),
                _ => bench.finding = Some(Passing),
            }
            bench.wait(seconds(pause));
        }
        bench.finding = Some(Passing);
        bench.wait(seconds(12));
        prop_assert_eq!(bench.health(), Some(Passing));

        let is_serving = |it: &AllocStatus| it.services.iter().any(|it| it.health.is_serving());
        for &kill in &bench.kills {
            let heard_by_then = bench.heard.iter().rfind(|(at, _)| *at + seconds(1) <= kill);
            prop_assert!(!is_serving(&heard_by_then.unwrap().1), "killed at {kill:?}");
        }
        for (_, status) in &bench.heard {
            prop_assert!(!is_serving(status) || status.tasks["t"].state == TaskState::Running);
            prop_assert!(status.verdict.is_none() || status.verdict == bench.status().verdict);
        }
        prop_assert!(bench.status().verdict.is_some());
    }
}
