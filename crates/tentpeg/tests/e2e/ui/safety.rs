//! Tokens, and text that tries to be markup.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, wait_for_ok};

use super::browser::{Browser, ENTER};
use crate::harness::*;

const ROOT: &str = "5f0c6f0e-7d53-4c1a-9b57-0d6f3a2e8c11";
const MARKUP: &str = "<img/src=/planted/onerror=document.title='run'>";

#[test]
fn names_logs_and_files_stay_text() {
    isolated(|| {
        let agent = Agent::both().start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        let id = format!("{MARKUP}/..?a=b&c#d%41@e`\"");
        let line = format!("</div><script>document.title='run'</script>{MARKUP}");
        let script = r#"printf '\033[31m%s\n' "$0"; echo "$0" > 'local/<b>&?#'; exec sleep 86400"#;
        agent.submit(&Job::service(&id, Task::command("/bin/sh", &["-c", script, &line])));
        let is_inert = || {
            let planted = browser.evaluate("$$('main :is(img, script, b)').length");
            assert_eq!(
                (planted, browser.evaluate("document.title === 'run'")),
                (json!(0), json!(false))
            );
        };

        browser.open("/ui/jobs").fill("[type=search]", "/..?A=b&c#d%41@e`\"");
        browser
            .waits_until("location.search")
            .reload()
            .click(&id)
            .reload()
            .shows(&[&id, "1 running"]);
        is_inert();
        browser.click(&format!("{id}.group[0]")).click("Logs").shows(&[&format!("\n{line}")]);
        is_inert();
        browser.click("Files").click("main").click("local").click("<b>&?#").shows(&[&line]);
        is_inert();
        browser.click(&id).shows(&["Groups"]).click("Stop").click("Stop job");
        browser.shows(&[&format!("Stopped {id}.")]);
        assert_eq!(agent.get("jobs")[0]["Stop"], true);
        assert!(browser.audit().iter().all(|request| !request.starts_with("GET /planted")));

        // Nor would the browser let a mistake of ours make markup.
        let mistake =
            "(() => { try { document.body.innerHTML = '' } catch (it) { return it.name } })()";
        assert_eq!(browser.evaluate(mistake), "TypeError");
    });
}

#[test]
fn a_token_sees_and_does_only_what_it_may() {
    isolated(|| {
        let agent = Agent::both().config("acl { enabled = true }").spawn();
        wait_for_ok("the server answers", || agent.try_get("status/leader"));
        let Some(browser) = Browser::start(&agent.address()) else { return };
        agent.put("acl/bootstrap", &json!({ "BootstrapSecret": ROOT }));
        let put = |path: &str, body: Value| {
            let response = agent.request(Method::PUT, path).bearer_auth(ROOT).json(&body).send();
            response.unwrap().error_for_status().unwrap().text().unwrap()
        };
        let submit = |id: &str, namespace: &str| {
            let job = Job::service(id, Task::sleeper(&testkit::marker()));
            put("jobs", json!({ "Job": job.with(json!({ "Namespace": namespace })).0 }));
        };
        put("namespace/qa", json!({}));
        submit("payroll", "default");
        submit("smoke", "qa");
        let rules = r#"namespace "qa" { capabilities = ["list-jobs", "read-job"] }"#;
        put("acl/policy/qa", json!({ "Name": "qa", "Rules": rules }));
        let token =
            put("acl/token", json!({ "Name": "tester", "Type": "client", "Policies": ["qa"] }));
        let token: Value = serde_json::from_str(&token).unwrap();
        let reader = token["SecretID"].as_str().unwrap();
        let sign_in = |secret: &str| browser.fill("[name=secret]", secret).press(ENTER);

        browser.open("/ui/").shows(&["This is not the whole cluster"]);
        browser.stops_showing("Nothing needs attention").click("Storage");
        browser.shows(&["may read operations", "may read releases"]).click("Jobs");
        browser.waits_until("$('.tools a')?.textContent === 'Sign in'");
        browser.shows(&["Sign in with a token that may read jobs"]).click("Sign in");
        sign_in("00000000-0000-4000-8000-000000000000").shows(&["does not know this token"]);
        sign_in(reader).shows(&["smoke", "tester"]).stops_showing("payroll");

        browser.reload().click("smoke").click("Stop").click("Stop job");
        browser.shows(&["Your token may not do this"]).click("Cancel");
        browser.click("smoke.group[0]").shows(&["Cgroup"]).click("Logs");
        browser.shows(&["Your token may not read logs"]).click("Storage");
        browser.shows(&["may not read pools", "No volumes"]).click("Nodes");
        browser.shows(&["Your token may not read nodes"]).click("Use another token");

        sign_in(ROOT).shows(&["agent-4646"]).click("Jobs").shows(&["payroll", "smoke"]);
        browser.click("qa").stops_showing("payroll").shows(&["smoke"]);
        browser.open("/ui/sign-in").click("Sign out").click("Jobs").shows(&["Permission denied"]);
        assert_eq!(browser.evaluate("sessionStorage.length + localStorage.length"), 0);
        let requests = browser.audit();
        assert!(requests.iter().any(|request| request.starts_with("GET /v1/jobs")));
        assert!(requests.iter().all(|it| !it.contains(ROOT) && !it.contains(reader)));
    });
}
