//! Each change that the UI makes, first cancelled and then confirmed.

use testkit::{isolated, wait_for};

use super::browser::{Browser, ENTER, ESCAPE, TAB};
use crate::harness::*;

const JOB: &str = r#"variable "release" {}
job "web" {
  group "g" {
    update {
      canary = 1
      min_healthy_time = "10ms"
    }
    task "t" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args = ["86400", var.release]
      }
    }
  }
}"#;

impl Browser {
    /// Opens the dialog twice. The first time it cancels, and nothing may have been sent.
    #[track_caller]
    fn cancels_then_confirms(&self, opener: &str, consequence: &str, verb: &str) -> &Self {
        self.audit();
        self.click(opener).shows(&[consequence]).click("Cancel").waits_until("!$('dialog')");
        assert_only_read(&self.audit());
        self.click(opener).shows(&[consequence]).click(verb).waits_until("!$('dialog')")
    }

    #[track_caller]
    fn tabs_to(&self, label: &str) -> &Self {
        let is_there = |_| self.press(TAB).evaluate("document.activeElement.textContent") == label;
        assert!((0..40).any(is_there), "Tab does not reach {label:?}");
        let outline = self.evaluate("getComputedStyle(document.activeElement).outlineStyle");
        assert_eq!(outline, "solid", "the focus on {label:?} does not show");
        self
    }
}

#[track_caller]
fn assert_only_read(requests: &[String]) {
    assert!(requests.iter().all(|request| request.starts_with("GET ")), "{requests:#?}");
}

#[test]
fn a_job_is_planned_run_promoted_reverted_and_stopped_and_its_node_drained() {
    isolated(|| {
        let agent = Agent::both().start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        let deployment = || agent.get("job/web/deployment");
        let succeeds = || {
            wait_for("it is deployed", || (deployment()["Status"] == "successful").then_some(()))
        };
        let plan = |release: &str| {
            browser.fill("[name=variables]", &format!("release = \"{release}\"")).click("Plan")
        };

        browser.open("/ui/jobs").click("Run a job").fill("[name=source]", JOB).click("Plan");
        browser.shows(&["The job cannot be planned", "release"]);
        plan("1").shows(&["A new job web in default"]);
        browser.cancels_then_confirms("Run", "1 allocation created", "Run job");
        browser.shows(&["web.g[0]", "1 running"]);
        succeeds();

        browser.click("Edit");
        plan("2").shows(&["1 → 2", "1 allocation started as a canary"]);
        browser.fill("[name=variables]", "release = 3").shows(&["No plan yet"]);
        plan("2").click("Run").click("Run job").shows(&["1 canary, not promoted", "1 healthy"]);
        browser.cancels_then_confirms("Promote", "older allocations are then stopped", "Promote");
        succeeds();

        browser.click("Versions").shows(&["1 → 2"]);
        browser.cancels_then_confirms("Revert to this", "becomes version 2", "Revert");
        assert_eq!(agent.get("job/web")["TaskGroups"][0]["Tasks"][0]["Config"]["args"][1], "1");

        // A plan is not run over a change that was made after it.
        browser.click("Edit");
        plan("4").click("Run").shows(&["Run web in default?"]);
        agent.submit(&Job::service("web", Task::sleeper(&testkit::marker())));
        browser
            .click("Run job")
            .waits_until("$('dialog [role=alert]').textContent")
            .click("Cancel");
        assert_eq!(agent.get("job/web")["Version"], 3);
        browser.stops_showing("since you opened it");
        plan("5").shows(&["has changed since you opened it", "began as version 2"]);

        browser.click("Jobs").click("web").shows(&["web.group[0]"]);
        browser.cancels_then_confirms("Stop", "Volumes keep their data", "Stop job");
        assert_eq!(agent.get("job/web")["Stop"], true);

        agent.submit(&Job::service("other", Task::sleeper(&testkit::marker())));
        let alloc = agent.wait_for_alloc("other", "running");
        browser.open(&format!("/ui/allocations/{alloc}"));
        browser.cancels_then_confirms("Stop", "places a replacement", "Stop allocation");
        assert_eq!(agent.get(&format!("allocation/{alloc}"))["DesiredStatus"], "stop");

        let node = format!("node/{}", agent.node_id());
        browser.click("agent-4646").cancels_then_confirms(
            "Drain",
            "takes no new work",
            "Drain node",
        );
        assert_eq!(agent.get(&node)["SchedulingEligibility"], "ineligible");
        browser.cancels_then_confirms("Make eligible", "takes new work again", "Make eligible");
        assert_eq!(agent.get(&node)["SchedulingEligibility"], "eligible");
        browser.audit();
    });
}

#[test]
fn the_keyboard_alone_stops_a_job_and_changes_the_theme() {
    isolated(|| {
        let agent = Agent::both().start();
        let Some(browser) = Browser::start(&agent.address()) else { return };
        agent.submit(&Job::service("web", Task::sleeper(&testkit::marker())));
        let has_focus = |label: &str| format!("document.activeElement.textContent === '{label}'");

        browser.open("/ui/").shows(&["Overview"]).tabs_to("Jobs").press(ENTER).shows(&["web"]);
        browser.waits_until("document.activeElement.id === 'main'").tabs_to("web").press(ENTER);
        browser.shows(&["Groups"]).tabs_to("Stop").press(ENTER).waits_until(&has_focus("Cancel"));
        browser.press(ESCAPE).waits_until(&has_focus("Stop"));
        assert_only_read(&browser.audit());
        browser.press(ENTER).tabs_to("Stop job").press(ENTER).shows(&["Stopped web."]);
        assert_eq!(agent.get("job/web")["Stop"], true);

        let ground = "getComputedStyle(document.body).backgroundColor";
        let light = browser.evaluate(ground);
        browser.reload().shows(&["Groups"]).tabs_to("Dark theme").press(ENTER);
        browser.shows(&["Light theme"]).reload().shows(&["Light theme"]);
        assert_ne!(browser.evaluate(ground), light);
        browser.audit();
    });
}
