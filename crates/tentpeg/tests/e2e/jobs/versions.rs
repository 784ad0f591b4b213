//! Scaling, reverting, tagging, starting and restarting, from our command line and from Nomad's.

use serde_json::json;
use testkit::isolated;

use crate::harness::*;

fn service(id: &str, script: &str) -> Job {
    let job = Job::service(id, Task::shell(&format!("{script}; exec sleep 86400")));
    job.with_group(json!({ "Update": { "MaxParallel": 0 } }))
}

#[test]
fn a_job_is_scaled_tagged_reverted_stopped_and_started() {
    isolated(|| {
        let agent = Agent::both().start();
        for (id, cli) in agent.command_lines() {
            let says = |line: &str, phrases: &[&str]| cli.says(&line.replace("JOB", id), phrases);
            let scaling =
                json!({ "Scaling": { "Min": 1, "Max": 3, "Policy": { "cooldown": "1m" } } });
            agent.submit(&service(id, "true").with_group(scaling));
            says("job tag apply -name gold -description safe JOB", &["gold"]);
            cli.exits_saying(1, &format!("job scale {id} 4"), &["from 1 to 3"]);
            says("job scale -detach JOB group 2", &["Evaluation ID"]);
            agent.wait_for_allocs(id, "running", 2);
            let status = agent.get(&format!("job/{id}/scale"))["TaskGroups"]["group"].take();
            assert_eq!([&status["Desired"], &status["Placed"], &status["Running"]], [2; 3]);
            says("job scaling-events JOB", &["group 2 1"]);

            let policy = agent.get(&format!("scaling/policies?job={id}"))[0]["ID"].take();
            let short = &policy.as_str().unwrap()[..8];
            says("scaling policy list -job JOB", &[short, "horizontal"]);
            says(&format!("scaling policy info {short}"), &["Max = 3", "cooldown"]);

            agent.put(&format!("job/{id}/stable"), &json!({ "JobVersion": 0, "Stable": true }));
            let history = ["Stable = true", "Tag Name = gold", r#"Count: "1" => "2""#];
            says("job history -p -diff-tag gold JOB", &history);
            says("job revert -detach JOB gold", &[]);
            agent.wait_for_allocs(id, "running", 1);
            says("job tag unset -name gold JOB", &["gold"]);
            cli.exits_saying(1, &format!("job revert {id} 9"), &["version 9 not found"]);

            agent.stop_job(id);
            agent.wait_for_allocs(id, "running", 0);
            says("job start -detach JOB", &[]);
            agent.wait_for_allocs(id, "running", 1);
            assert_eq!(agent.get(&format!("job/{id}"))["Version"], 4);
        }
    });
}

#[test]
fn as_in_nomad_a_job_for_another_region_is_valid_and_cannot_be_run() {
    isolated(|| {
        let server = Agent::server().start();
        write_file(
            "far.json",
            &service("far", "true").with(json!({ "Region": "far" })).0.to_string(),
        );
        let valid = server.cli(&["job", "validate", "-json", "far.json"]).exits_with(0);
        assert!(valid.stderr.contains("cannot be run here"), "{}", valid.stderr);
        let refused = server.cli(&["job", "run", "-json", "far.json"]).exits_with(1);
        assert!(refused.stderr.contains("region"), "{}", refused.stderr);
    });
}

#[test]
fn a_restart_goes_batch_by_batch_in_place_or_by_replacement() {
    isolated(|| {
        let agent = Agent::both().start();
        agent.submit(&service("web", &diary::note("$NOMAD_ALLOC_INDEX")).count(3));
        let first = agent.wait_for_allocs("web", "running", 3);
        diary::take(3);
        let restarts = |id: &String| {
            agent.get(&format!("allocation/{id}"))["TaskStates"]["main"]["Restarts"].take()
        };

        let declining = agent.client(&Program::tentpeg()).stdin("n\n");
        let line = ["job", "restart", "-batch-size=50%", "-batch-wait=ask", "web"];
        assert!(declining.run(&line).exits_with(1).stderr.contains("after batch 1 of 2"));
        assert_eq!(Vec::from_iter(first.iter().map(restarts)), [1, 1, 0]);
        let unknown = agent.cli(&["job", "restart", "-task", "nobody", "web"]).exits_with(1);
        assert!(unknown.stderr.contains("nobody"));
        diary::take(2);

        for (round, (_, cli)) in (1..).zip(agent.command_lines()) {
            cli.says("job restart -on-error fail -batch-size 3 -task main web", &["successfully"]);
            // Nomad's command does not wait for the server to hear of it.
            for (alloc, earlier) in first.iter().zip([1, 1, 0]) {
                agent.wait_for_task(alloc, "main", |task| {
                    task["State"] == "running" && task["Restarts"] == earlier + round
                });
            }
            diary::take(3);
        }
        agent.cli(&["job", "restart", "-reschedule", "-no-shutdown-delay", "web"]).succeeds();
        let listed = agent.get("job/web/allocations");
        let running =
            listed.as_array().unwrap().iter().filter(|it| it["ClientStatus"] == "running");
        assert_eq!(running.filter(|it| !first.iter().any(|old| it["ID"] == **old)).count(), 3);
    });
}

#[test]
fn a_restart_that_fails_spares_the_later_batches() {
    isolated(|| {
        let agent = Agent::both().start();
        let program = testkit::scratch().join("nap");
        std::os::unix::fs::symlink("/bin/sleep", &program).unwrap();
        let job = Job::service("web", Task::command(program.to_str().unwrap(), &["86400"]));
        agent.submit(
            &job.no_retries().count(2).with_group(json!({ "Update": { "MaxParallel": 0 } })),
        );
        let allocs = agent.wait_for_allocs("web", "running", 2);
        std::fs::remove_file(program).unwrap();

        let outcome = agent.cli(&["job", "restart", "-on-error=fail", "web"]).exits_with(1);
        assert!(outcome.stdout.contains(r#"became "failed""#), "{}", outcome.stdout);
        assert_eq!(agent.wait_for_allocs("web", "running", 1), allocs[1..]);
    });
}
