//! How the tasks of a group start, restart and stop. It needs no program but busybox.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, wait_until};

use crate::harness::diary::{self, note};
use crate::harness::script::{IDLE, at_gate, open_gate};
use crate::harness::*;

/// Durations, as the API has them.
const MILLISECOND: u64 = 1_000_000;
const HOUR: u64 = 3600 * SECOND;

/// Notes when it is up, told to stop, and gone. It lingers, so that whatever fails to wait for it
/// gets into the diary first.
fn daemon(name: &str) -> Task {
    let [up, told, gone] = ["up", "told", "gone"].map(|what| note(&format!("{name} {what}")));
    let script = format!("trap '{told}; sleep 0.2; {gone}; exit 0' INT; {up}; {IDLE}");
    Task::shell(&script).named(name).with(json!({ "KillTimeout": 30 * SECOND }))
}

/// Lingers, notes that it is done, and ends.
fn chore(name: &str) -> Task {
    Task::shell(&format!("sleep 0.2; {}", note(&format!("{name} done")))).named(name)
}

fn hook(hook: &str) -> Value {
    json!({ "Lifecycle": { "Hook": hook } })
}

fn sidecar(hook: &str) -> Value {
    json!({ "Lifecycle": { "Hook": hook, "Sidecar": true } })
}

fn restart_policy(attempts: u32, mode: &str, interval: u64) -> Value {
    let delay = 100 * MILLISECOND;
    json!({ "RestartPolicy": { "Attempts": attempts, "Mode": mode, "Interval": interval, "Delay": delay } })
}

/// Waits until the node, too, has seen the tasks start, and returns their allocation.
#[track_caller]
fn wait_for_tasks(agent: &Agent, job: &str, tasks: &[&str]) -> String {
    let alloc = agent.wait_for_alloc(job, "running");
    for task in tasks {
        agent.wait_for_event(&alloc, task, "Started");
    }
    alloc
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn hooks_run_before_beside_and_after_the_main_task() {
    isolated(|| {
        let agent = Agent::both().start();
        let main = Task::shell(&format!("{}; {}", note("main up"), at_gate("main")));
        let job = Job::batch("hooks", main)
            .task(chore("init").with(hook("prestart")))
            .task(Task::sleeper(&marker()).named("proxy").with(sidecar("prestart")))
            .task(Task::shell("true").named("announce").with(hook("poststart")))
            .task(Task::sleeper(&marker()).named("shipper").with(sidecar("poststart")))
            .task(chore("tidy").with(hook("poststop")));
        agent.submit(&job);
        let alloc = agent.wait_for_alloc("hooks", "running");
        agent.wait_for_event(&alloc, "announce", "Terminated");
        agent.wait_for_event(&alloc, "shipper", "Started");
        assert_eq!(diary::take(2), ["init done", "main up"]);

        open_gate("main");
        agent.wait_for_alloc("hooks", "complete");
        assert_eq!(diary::lines(), ["tidy done"]);
        let time = |task, kind| agent.events(&alloc, task).time(kind);
        assert!(time("proxy", "Started") <= time("main", "Started"));
        for task in ["announce", "shipper"] {
            assert!(time("main", "Started") <= time(task, "Started"), "{task}");
        }
        for task in ["proxy", "shipper"] {
            assert!(time("main", "Terminated") <= time(task, "Main Tasks Dead"), "{task}");
            assert!(time(task, "Terminated") <= time("tidy", "Started"), "{task}");
        }
        let ran_once = ["Received", "Task Setup", "Started", "Terminated"];
        assert_eq!(agent.events(&alloc, "main").types(), ran_once);
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_stop_takes_the_leader_first_and_sidecars_last_and_then_runs_poststop() {
    isolated(|| {
        let agent = Agent::both().start();
        let job = Job::service("ordered", daemon("proxy").with(sidecar("prestart")))
            .task(chore("tidy").with(hook("poststop")))
            .task(daemon("follower"))
            .task(daemon("leader").with(json!({ "Leader": true })));
        agent.submit(&job);
        let alloc = wait_for_tasks(&agent, "ordered", &["proxy", "follower", "leader"]);
        diary::take(3);

        agent.stop_job("ordered");
        agent.wait_for_alloc("ordered", "complete");
        assert_eq!(
            diary::lines().join(", "),
            "leader told, leader gone, follower told, follower gone, proxy told, proxy gone, tidy done"
        );
        let stopped = ["Received", "Task Setup", "Started", "Killing", "Terminated", "Killed"];
        assert_eq!(agent.events(&alloc, "leader").types(), stopped);
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_leader_that_ends_takes_its_followers_with_it() {
    isolated(|| {
        let agent = Agent::both().start();
        let leader = Task::shell(&at_gate("leader")).with(json!({ "Leader": true }));
        agent.submit(&Job::batch("led", leader).task(daemon("follower")));
        diary::take(1);

        open_gate("leader");
        let alloc = agent.wait_for_alloc("led", "complete");
        assert_eq!(diary::lines(), ["follower told", "follower gone"]);
        assert!(agent.events(&alloc, "follower").has("Leader Task Dead"));
    });
}

#[test]
fn a_failed_task_stops_its_siblings_and_poststop_still_runs() {
    isolated(|| {
        let agent = Agent::both().start();
        let job = Job::service("doomed", Task::shell(&format!("{}; exit 3", at_gate("fail"))));
        agent.submit(
            &job.task(daemon("other")).task(chore("tidy").with(hook("poststop"))).no_retries(),
        );
        diary::take(1);

        open_gate("fail");
        let alloc = agent.wait_for_alloc("doomed", "failed");
        assert_eq!(diary::lines(), ["other told", "other gone", "tidy done"]);
        let other = agent.events(&alloc, "other");
        assert_eq!(other.last("Sibling Task Failed")["FailedSibling"], "main");
        let states = &agent.get(&format!("allocation/{alloc}"))["TaskStates"];
        assert_eq!(
            ["main", "other", "tidy"].map(|task| &states[task]["Failed"]),
            [true, false, false]
        );
    });
}

#[test]
fn a_failed_prestart_task_keeps_the_main_task_from_starting() {
    isolated(|| {
        let agent = Agent::both().start();
        let init = Task::shell("exit 1").named("init").with(hook("prestart"));
        agent.submit(&Job::service("unready", daemon("main")).task(init).no_retries());
        let alloc = agent.wait_for_alloc("unready", "failed");
        assert_eq!(agent.events(&alloc, "main").types(), ["Received", "Sibling Task Failed"]);
        assert_eq!(diary::lines(), [""; 0]);
    });
}

#[test]
fn in_fail_mode_a_task_is_restarted_until_its_attempts_are_spent() {
    isolated(|| {
        let agent = Agent::both().start();
        // A service is not meant to end, so even success counts against it.
        let task =
            Task::shell(&format!("echo run >> local/runs; {}", note("$(grep -c . local/runs)")));
        let job = Job::service("flaky", task).no_retries();
        agent.submit(&job.with_group(restart_policy(2, "fail", HOUR)));
        let alloc = agent.wait_for_alloc("flaky", "failed");

        assert_eq!(diary::lines(), ["1", "2", "3"], "each run finds the files of the last");
        let task = agent.wait_for_task(&alloc, "main", |task| task["Failed"] == true);
        assert_eq!(task["Restarts"], 2);
        let events = Events::of(&task);
        assert!(events.types().ends_with(&[
            "Restarting",
            "Started",
            "Terminated",
            "Not Restarting"
        ]));
        assert!(events.time("Started") - events.time("Restarting") >= Duration::from_millis(100));
        assert!(events.message("Not Restarting").contains("Exceeded allowed attempts 2"));
    });
}

#[test]
fn in_delay_mode_a_task_waits_out_its_interval_and_can_be_stopped_meanwhile() {
    isolated(|| {
        let agent = Agent::both().start();
        let patient = Job::service("patient", Task::shell("exit 1"));
        agent.submit(&patient.with_group(restart_policy(1, "delay", HOUR)));
        let third_time = Task::shell("echo run >> local/runs; [ $(grep -c . local/runs) = 3 ]");
        let lucky = Job::batch("lucky", third_time);
        agent.submit(&lucky.with_group(restart_policy(1, "delay", 5 * SECOND)));

        let alloc = agent.get("job/patient/allocations")[0]["ID"].as_str().unwrap().to_owned();
        let task = agent.wait_for_task(&alloc, "main", |task| task["Restarts"] == 2);
        assert_eq!((&task["State"], &task["Failed"]), (&json!("pending"), &json!(false)));
        assert!(Events::of(&task).last("Restarting")["StartDelay"].as_u64() > Some(HOUR / 2));
        agent.stop_job("patient");
        agent.wait_for_alloc("patient", "complete");

        let alloc = agent.wait_for_alloc("lucky", "complete");
        agent.wait_for_task(&alloc, "main", |task| task["Restarts"] == 2);
    });
}

#[test]
fn a_command_that_does_not_exist_fails_at_once_and_by_name() {
    isolated(|| {
        let agent = Agent::both().start();
        let job = Job::batch("typo", Task::command("/bin/no-such-program", &[])).no_retries();
        agent.submit(&job.with_group(restart_policy(5, "delay", HOUR)));
        let events = agent.events(&agent.wait_for_alloc("typo", "failed"), "main");
        assert_eq!(events.types(), ["Received", "Task Setup", "Driver Failure", "Not Restarting"]);
        let message = events.message("Driver Failure");
        assert!(message.contains("/bin/no-such-program"), "{message}");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_task_that_ignores_its_kill_signal_is_killed_after_its_timeout() {
    isolated(|| {
        let agent = Agent::both().config(r#"client { max_kill_timeout = "2s" }"#).start();
        let stubborn = |name: &str, timeout: u64| {
            let script = format!("trap '{}' USR1; {}; {IDLE}", note(name), note("up"));
            let terms = json!({ "KillSignal": "SIGUSR1", "KillTimeout": timeout });
            Task::shell(&script).named(name).with(terms)
        };
        agent.submit(
            &Job::service("deaf", stubborn("brief", SECOND)).task(stubborn("capped", HOUR)),
        );
        diary::take(2);

        agent.stop_job("deaf");
        let alloc = agent.wait_for_alloc("deaf", "complete");
        assert_eq!(sorted(diary::lines()), ["brief", "capped"]);
        for (task, seconds) in [("brief", 1), ("capped", 2)] {
            let events = agent.events(&alloc, task);
            assert_eq!(events.last("Killing")["KillTimeout"], seconds * SECOND);
            assert!(
                events.time("Terminated") - events.time("Killing") >= Duration::from_secs(seconds)
            );
            assert_eq!(events.last("Terminated")["Signal"], 9);
        }
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_stop_waits_for_the_groups_shutdown_delay_and_then_the_tasks() {
    isolated(|| {
        const WAITING: &str = "Waiting for shutdown delay";
        let agent = Agent::both().start();
        let delay = json!({ "ShutdownDelay": SECOND });
        let job =
            Job::service("draining", daemon("plain")).task(daemon("slow").with(delay.clone()));
        agent.submit(&job.with_group(delay));
        let alloc = wait_for_tasks(&agent, "draining", &["plain", "slow"]);
        diary::take(2);

        agent.stop_job("draining");
        agent.wait_for_alloc("draining", "complete");
        for (task, seconds) in [("plain", 1.0), ("slow", 2.0)] {
            let events = agent.events(&alloc, task);
            let waited = events.time("Killing") - events.time(WAITING);
            // The delay runs on another clock than the events', which is not read at the same instant.
            assert!(waited.as_secs_f64() > seconds - 0.1, "{task} waited {waited:?}");
        }
    });
}

#[test]
fn a_shutdown_delay_can_be_skipped_even_once_it_has_begun() {
    isolated(|| {
        let agent = Agent::both().start();
        let delay = json!({ "ShutdownDelay": HOUR });
        let job = Job::service("draining", daemon("main").with(delay.clone())).with_group(delay);
        agent.submit(&job);
        diary::take(1);
        let stop =
            |alloc: &str, query| agent.put(&format!("allocation/{alloc}/stop{query}"), &json!({}));
        let wait_for_delay = |alloc| {
            agent.wait_for_event(alloc, "main", "Waiting for shutdown delay");
            assert_eq!(diary::lines(), [""; 0]);
        };
        let wait_for_successor = |ended| {
            assert_eq!(diary::take(3), ["main told", "main gone", "main up"]);
            agent.wait_for_allocs("draining", "complete", ended);
            agent.wait_for_alloc("draining", "running")
        };
        stop(&agent.wait_for_alloc("draining", "running"), "?no_shutdown_delay=true");

        let second = wait_for_successor(1);
        stop(&second, "");
        wait_for_delay(&second);
        stop(&second, "?no_shutdown_delay=true");

        let third = wait_for_successor(2);
        agent.stop_job("draining");
        wait_for_delay(&third);
        agent.delete("job/draining?no_shutdown_delay=true");
        agent.wait_for_allocs("draining", "complete", 3);
    });
}

#[test]
fn an_operator_restarts_one_task_the_running_ones_or_all_at_no_cost_in_attempts() {
    isolated(|| {
        let agent = Agent::both().start();
        let job = Job::service("app", daemon("a")).task(daemon("b"));
        agent.submit(&job.task(chore("init").with(hook("prestart"))).no_retries());
        let alloc = agent.wait_for_alloc("app", "running");
        let restart = |body| agent.put(&format!("client/allocation/{alloc}/restart"), &body);
        let settled = |restarts: [u32; 2]| {
            for (task, restarts) in ["a", "b"].into_iter().zip(restarts) {
                agent.wait_for_task(&alloc, task, |it| {
                    it["State"] == "running" && it["Restarts"] == restarts
                });
            }
        };
        diary::take(3);
        settled([0, 0]);

        restart(json!({ "TaskName": "a" }));
        assert_eq!(diary::take(3), ["a told", "a gone", "a up"]);
        settled([1, 0]);
        let events = agent.events(&alloc, "a");
        assert_eq!(
            events.types()[3..],
            ["Restart Signaled", "Terminated", "Restarting", "Started"]
        );

        restart(json!({}));
        assert_eq!(
            sorted(diary::take(6)),
            ["a gone", "a told", "a up", "b gone", "b told", "b up"]
        );
        settled([2, 1]);

        restart(json!({ "AllTasks": true }));
        let lines = diary::take(7);
        assert_eq!(lines[4], "init done", "{lines:?}");
        assert_eq!(sorted(lines[5..].to_vec()), ["a up", "b up"]);
        settled([3, 2]);
    });
}

#[test]
fn a_signal_reaches_one_task_or_all_of_them() {
    isolated(|| {
        let agent = Agent::both().start();
        let listener = |name: &str| {
            let [hup, usr1] = ["HUP", "USR1"].map(|signal| note(&format!("{name} {signal}")));
            let script = format!("trap '{hup}' HUP; trap '{usr1}' USR1; {}; {IDLE}", note("up"));
            Task::shell(&script).named(name)
        };
        agent.submit(&Job::service("app", listener("a")).task(listener("b")).no_retries());
        let alloc = wait_for_tasks(&agent, "app", &["a", "b"]);
        let signal = |body| agent.put(&format!("client/allocation/{alloc}/signal"), &body);
        diary::take(2);

        signal(json!({ "Task": "a", "Signal": "SIGHUP" }));
        assert_eq!(diary::take(1), ["a HUP"]);
        assert!(
            agent.wait_for_event(&alloc, "a", "Signaling").message("Signaling").contains("SIGHUP")
        );
        signal(json!({ "Signal": "SIGUSR1" }));
        assert_eq!(sorted(diary::take(2)), ["a USR1", "b USR1"]);

        signal(json!({ "Task": "b", "Signal": "SIGKILL" }));
        agent.wait_for_alloc("app", "failed");
        assert_eq!(agent.events(&alloc, "b").message("Terminated"), "Exit Code: 137, Signal: 9");
    });
}

#[test]
fn a_double_forked_daemon_dies_with_its_task_whether_that_ends_or_is_stopped() {
    isolated(|| {
        let agent = Agent::both().start();
        let [of_batch, of_service] = [marker(), marker()];
        let forking = |marker: &str, then: &str| {
            Task::shell(&format!("(trap '' INT TERM HUP; setsid sleep 86400 {marker} &); {then}"))
        };
        agent.submit(&Job::batch("ends", forking(&of_batch, &at_gate("end"))));
        agent.submit(&Job::service("stopped", forking(&of_service, "exec sleep 86400")));
        wait_until("both daemons run", || {
            [&of_batch, &of_service].iter().all(|it| pids_with(it).len() == 1)
        });

        open_gate("end");
        agent.wait_for_alloc("ends", "complete");
        assert_eq!((pids_with(&of_batch).len(), pids_with(&of_service).len()), (0, 1));

        agent.stop_job("stopped");
        agent.wait_for_alloc("stopped", "complete");
        assert_eq!(pids_with(&of_service), [0; 0]);
        wait_until_no_task_is_left();
    });
}
