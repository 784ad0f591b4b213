//! Runs the examples that no other story does.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;
use testkit::{isolated, scratch, wait_for_ok};

use crate::harness::*;

fn tentpeg(line: &str) -> String {
    Program::tentpeg().run(&Vec::from_iter(line.split(' '))).succeeds()
}

#[track_caller]
fn wait_until_both_instances_say(greeting: &str) {
    let get = |url: &str| HTTP.get(url).send().and_then(|it| it.text()).unwrap_or_default();
    wait_for_ok(&format!("both instances say {greeting}"), || {
        let listed = get("http://127.0.0.1:4646/v1/service/web");
        let instances: Vec<Value> = serde_json::from_str(&listed).unwrap_or_default();
        let page =
            |it: &Value| get(&format!("http://{}:{}", it["Address"].as_str().unwrap(), it["Port"]));
        let mut pages = Vec::from_iter(instances.iter().map(page));
        pages.sort();
        let wanted = [0, 1].map(|index| format!("{greeting} from instance {index}.\n"));
        if pages == wanted { Ok(()) } else { Err(format!("{pages:?}")) }
    });
}

#[test]
fn the_web_servers_follow_their_variable_and_the_report_runs_when_forced() {
    isolated(|| {
        let Some(_) = testkit::program("python3") else { return };
        tentpeg("job init -template web");
        tentpeg("job init -template report");
        let mut dev = Program::tentpeg().start(&["dev", "web.nomad.hcl", "report.nomad.hcl"]);
        dev.wait_for_output(r#"Submitted job "report""#);
        tentpeg("job periodic force report");
        dev.wait_for_output("| This is the report for ");

        wait_until_both_instances_say("Hello");
        tentpeg("var put nomad/jobs/web greeting=Howdy");
        wait_until_both_instances_say("Howdy");
        dev.signal(Signal::INT).wait().succeeds();
    });
}

#[test]
fn job_init_writes_each_example_that_needs_no_other_file() {
    isolated(|| {
        let listed = tentpeg("job init -list-templates");
        for entry in in_checkout("examples").read_dir().unwrap().map(Result::unwrap) {
            let file = entry.file_name().into_string().unwrap();
            let Some(name) = file.strip_suffix(".nomad.hcl") else { continue };
            if !entry.path().with_file_name(format!("{name}.volume.hcl")).exists() {
                assert!(listed.lines().any(|line| line.starts_with(name)), "{name}: {listed}");
                tentpeg(&format!("job init -template {name}"));
                assert_eq!(fs::read(scratch().join(&file)).ok(), fs::read(entry.path()).ok());
            }
        }
        let refused = Program::tentpeg().run(&["init", "-template", "../counter"]).exits_with(1);
        assert!(refused.stderr.contains(listed.trim()), "{}", refused.stderr);
    });
}
