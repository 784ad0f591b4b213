//! Periodic and parameterized jobs on real agents, from our command line and from Nomad's.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::json;
use testkit::{isolated, wait_for_ok};

use crate::harness::*;

fn children(agent: &Agent, parent: &str) -> Vec<String> {
    column(&agent.get(&format!("jobs?prefix={parent}/")), "ID")
}

#[test]
fn each_launch_runs_once_through_kills_of_the_agent() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let task = Task::shell(&diary::note("$NOMAD_JOB_PARENT_ID $NOMAD_JOB_ID"));
        let every_second = json!({ "Periodic": { "Specs": ["* * * * * * *"] } });
        agent.submit(&Job::batch("tick", task).with(every_second));
        for count in 1..=2 {
            diary::wait_for_lines(count);
            agent.kill();
            agent.restart();
        }
        diary::wait_for_lines(children(&agent, "tick").len() + 1);
        agent.stop_job("tick");

        let launched = children(&agent, "tick");
        wait_for_ok("every child has ended", || {
            let counts = agent.get("job/tick/summary")["Children"].take();
            if counts["Dead"] == launched.len() { Ok(()) } else { Err(counts.to_string()) }
        });
        let expected = BTreeSet::from_iter(launched.iter().map(|id| format!("tick {id}")));
        let lines = diary::lines();
        assert_eq!((lines.len(), BTreeSet::from_iter(lines)), (launched.len(), expected));
    });
}

#[test]
fn a_periodic_job_is_planned_run_forced_and_shown() {
    isolated(|| {
        let agent = Agent::both().start();
        let block =
            json!({ "Spec": "0 0 1 1 * 2099", "SpecType": "cron", "ProhibitOverlap": true });
        for (id, cli) in agent.command_lines() {
            let job = Job::batch(id, Task::command("sleep", &["86400"]));
            write_file("job.json", &job.with(json!({ "Periodic": block })).0.to_string());
            cli.exits_saying(1, "job plan -json job.json", &["periodic launch would be at 2099-"]);
            cli.says("job run -json job.json", &["Approximate next launch time: 2099-"]);
            cli.says(&format!("job periodic force {id}"), &["created", r#"status "complete""#]);
            let child = children(&agent, id).remove(0);
            let page = ["Next Periodic Launch = 2099-", "Pending Running Dead 0 1 0", &child];
            cli.says(&format!("job status {id}"), &page);
            cli.says("job status", &[&format!("{id} batch/periodic 50 running")]);
            agent.wait_for_why(id, &["next launch is at 2099-", &format!("{child:?} ends")]);
            cli.says(&format!("job stop -purge {id}"), &[]);
        }
    });
}

#[test]
fn a_dispatched_job_gets_its_payload_and_meta_once() {
    isolated(|| {
        let agent = Agent::both().start();
        let note = diary::note("$NOMAD_META_who [$1] $(cat $NOMAD_TASK_DIR/in/put)");
        let task = Task::command("/bin/sh", &["-c", &note, "sh", "${NOMAD_META_how}"])
            .with(json!({ "DispatchPayload": { "File": "in/put" } }));
        let block =
            json!({ "Payload": "required", "MetaRequired": ["who"], "MetaOptional": ["how"] });
        write_file("payload", "hello");
        for (id, cli) in agent.command_lines() {
            agent.submit(&Job::batch(id, task.clone()).with(json!({ "ParameterizedJob": block })));
            cli.exits_saying(1, &format!("job dispatch {id} payload"), &["requires", "who"]);
            let options = "-meta who=me -idempotency-token t -id-prefix-template x -priority 70";
            let line = format!("job dispatch {options} {id} payload");
            cli.says(&line, &[&format!("Dispatched Job ID = {id}/dispatch-x-")]);
            assert_eq!(diary::take(1), ["me [] hello"]);
            let child = children(&agent, id).remove(0);
            cli.says(&line, &[&child]);
            assert_eq!(children(&agent, id).len(), 1);
            cli.says(&format!("job status {id}"), &["Required Metadata = who", &child]);
            cli.says(&format!("job status {child}"), &["Priority = 70"]);
        }

        agent.submit(&Job::batch("raw", task).with(json!({ "ParameterizedJob": {} })));
        let post = |body: String| {
            let request = agent.request(Method::POST, "job/raw/dispatch/payload").body(body);
            request.send().unwrap().status()
        };
        assert_eq!(post("x".repeat(16_385)), 400);
        assert_eq!(post("{not json".into()), 200);
        assert!(diary::take(1)[0].ends_with("{not json"));
    });
}
