//! What it takes to dispatch, scale and revert a job.

use serde_json::json;
use testkit::isolated;

use super::acl::{ACLS, Bearer, DENIED, Site, assert_denied, job};
use crate::harness::*;

#[test]
fn each_capability_allows_only_its_own_command() {
    isolated(|| {
        let site = Site::start(ACLS);
        let token = |name: &str| {
            site.token(name, &format!(r#"namespace "default" {{ capabilities = ["{name}"] }}"#))
        };
        let [dispatcher, scaler, submitter, lister] =
            ["dispatch-job", "scale-job", "submit-job", "list-jobs"].map(token);
        let parent = Job::batch("sum", Task::shell("true")).with(json!({ "ParameterizedJob": {} }));
        site.root().put("jobs", json!({ "Job": parent.0 }));

        site.server.cli(&["job", "dispatch", "-detach", "-token", &dispatcher, "sum"]).succeeds();
        assert_denied(
            Bearer(&site.server, &submitter).try_put("job/sum/dispatch", json!({})),
            DENIED,
        );
        site.root().put("job/sum/dispatch", json!({ "Payload": "aGk=" }));
        let by_payload = "jobs?filter=Payload is not nil";
        assert_eq!(site.root().get(by_payload).as_array().unwrap().len(), 1);
        assert_eq!(Bearer(&site.server, &lister).get(by_payload), json!([]));

        let scale = json!({ "Count": 2, "Target": { "Group": "group" } });
        assert_denied(
            Bearer(&site.server, &dispatcher).try_put("job/sum/scale", scale.clone()),
            DENIED,
        );
        Bearer(&site.server, &scaler).put("job/sum/scale", scale);

        // A revert cannot bring back what its sender could not submit.
        let mounting = job("old", "default").mounting(&Volume::host("certs"), "certs");
        site.root().put("jobs", json!({ "Job": mounting.0 }));
        site.root().put("jobs", json!({ "Job": job("old", "default").0 }));
        let revert = Bearer(&site.server, &submitter).try_put("job/old/revert", json!({}));
        assert_denied(revert, "mount-readwrite");
    });
}
