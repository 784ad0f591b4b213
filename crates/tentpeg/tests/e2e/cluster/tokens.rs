//! ACL policies, roles and tokens, through our command line, Nomad's and the API.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{isolated, wait_for, wait_for_ok};

use crate::harness::*;

const CONFIG: &str = r#"
log_level = "trace"
acl {
  enabled                  = true
  token_min_expiration_ttl = "1ms"
}"#;
const READER: &str = r#"namespace "default" { policy = "read" }"#;
const CHOSEN_SECRET: &str = "2b778dd9-f5f1-6f29-b4b4-9a5fa948757a";
const DENIED: &str = "Permission denied";

fn server() -> Agent {
    write_file("reader.hcl", READER);
    let agent = Agent::server().config(CONFIG).spawn();
    wait_until_it_leads(&agent);
    agent
}

fn wait_until_it_leads(agent: &Agent) {
    wait_for_ok("the server answers", || agent.try_get("acl/policies"));
}

/// A command line that holds one secret. An empty one is no token.
struct Bearer(Program);

impl Bearer {
    fn of(agent: &Agent, secret: &str) -> Self {
        Self(agent.client(&Program::tentpeg()).env("NOMAD_TOKEN", secret))
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.0.run(&Vec::from_iter(line.split(' '))).succeeds()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} -json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, cause: &str) -> String {
        let error = self.0.run(&Vec::from_iter(line.split(' '))).exits_with(1).stderr;
        assert!(error.contains(cause), "`{line}` does not say {cause:?}: {error}");
        error
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap()
}

fn assert_kept_nowhere(agent: &Agent, secret: &str) {
    assert!(!agent.process.output().contains(secret));
    let entries = fs::read_dir(agent.data_dir.join("server")).unwrap();
    for path in entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let bytes = fs::read(&path).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(secret), "{path:?}");
    }
}

#[test]
fn bootstrap_works_once_and_again_after_a_reset() {
    isolated(|| {
        let mut agent = server();
        let nobody = Bearer::of(&agent, "");
        write_file("weak", "hunter2");
        assert!(!nobody.fails("acl bootstrap weak", "must be a UUID").contains("hunter2"));
        write_file("empty", "\n");
        nobody.fails("acl bootstrap empty", "is empty");
        write_file("secret", &format!("{CHOSEN_SECRET}\n"));
        let first = nobody.json("acl bootstrap secret");
        assert_eq!([text(&first, "SecretID"), text(&first, "Type")], [CHOSEN_SECRET, "management"]);
        assert_kept_nowhere(&agent, CHOSEN_SECRET);

        agent.kill();
        agent.respawn();
        wait_until_it_leads(&agent);
        assert_eq!(nobody.json(&format!("acl token self -token {CHOSEN_SECRET}")), first);
        let index = &first["CreateIndex"];
        nobody.fails("acl bootstrap", &format!("already done (reset index: {index})"));

        let reset = agent.data_dir.join("server/acl-bootstrap-reset");
        fs::write(&reset, "999\n").unwrap();
        nobody.fails("acl bootstrap", "Invalid bootstrap reset index (specified 999,");
        Bearer::of(&agent, CHOSEN_SECRET).run("operator snapshot save before.snap");
        fs::write(reset, format!("{index}\n")).unwrap();
        let second = nobody.json("acl bootstrap");
        let root = Bearer::of(&agent, text(&second, "SecretID"));
        root.run(&format!("acl token delete {}", text(&first, "AccessorID")));
        Bearer::of(&agent, CHOSEN_SECRET).fails("acl token self", DENIED);

        // This brings back the index that the file named.
        root.run("operator snapshot restore before.snap");
        nobody.fails("acl bootstrap", &format!("already done (reset index: {index})"));
    });
}

#[test]
fn a_token_has_what_its_policies_and_roles_allow_until_it_expires() {
    isolated(|| {
        let agent = server();
        let nobody = Bearer::of(&agent, "");
        let first = nobody.json("acl bootstrap");
        let root = Bearer::of(&agent, text(&first, "SecretID"));
        write_file("typo.hcl", "node {\n  policy = \"reed\"\n}");
        root.fails("acl policy apply typo typo.hcl", "typo.hcl:2:12");
        write_file("nodes.json", r#"{"node": {"policy": "read"}}"#);
        root.run("acl policy apply -description Reads reader reader.hcl");
        root.run("acl policy apply nodes nodes.json");
        assert!(root.run("acl policy info reader").contains(READER));
        let role = root.json("acl role create -name ops -policy nodes");

        let made = root.json("acl token create -name ci -policy reader -ttl 8h");
        let (accessor, secret) = (text(&made, "AccessorID"), text(&made, "SecretID"));
        let client = Bearer::of(&agent, secret);
        client.run("job status");
        client.fails("node status", DENIED);
        assert_eq!(column(&client.json("acl policy list"), "Name"), ["reader"]);
        client.fails("acl policy info nodes", DENIED);
        client.fails("acl role info -by-name ops", DENIED);

        let updated = root.json(&format!("acl token update -role-name ops {accessor}"));
        assert_eq!(
            (&updated["ExpirationTime"], text(&updated, "SecretID")),
            (&made["ExpirationTime"], "")
        );
        client.run("node status");
        assert_eq!(column(&client.json("acl policy self"), "Name"), ["nodes", "reader"]);
        assert_eq!(column(&client.json("acl role list"), "Name"), ["ops"]);
        assert!(client.run(&format!("acl token info {accessor}")).contains(secret));
        assert!(root.run(&format!("acl token info {accessor}")).contains("<not kept>"));
        for line in [
            "acl token list",
            "acl token create -type management",
            &format!("acl token update -type management {accessor}"),
            &format!("acl token info {}", text(&first, "AccessorID")),
            &format!("acl token delete {accessor}"),
            "acl policy apply reader nodes.json",
            "acl policy delete reader",
            "acl role create -name mine -policy reader",
            &format!("acl role update -policy reader {}", text(&role, "ID")),
            &format!("acl role delete {}", text(&role, "ID")),
        ] {
            client.fails(line, DENIED);
            nobody.fails(line, DENIED);
        }
        root.run(&format!("acl role delete {}", text(&role, "ID")));
        client.fails("node status", DENIED);
        nobody.fails("job status", DENIED);
        root.run("acl policy apply anonymous reader.hcl");
        nobody.run("job status");

        root.fails("acl token create -policy reader -ttl 25h", "token_max_expiration_ttl");
        let brief = root.json("acl token create -name brief -type management -ttl 100ms");
        let late = Bearer::of(&agent, text(&brief, "SecretID"));
        wait_for("the token expires", || {
            (!late.0.run(&["job", "status"]).status.success()).then_some(())
        });
        late.fails("acl token list", "ACL token expired");
        assert_eq!(
            column(&root.json("acl token list"), "Name"),
            ["Bootstrap Token", "ci", "brief"]
        );
        root.run("system gc");
        assert_eq!(column(&root.json("acl token list"), "Name"), ["Bootstrap Token", "ci"]);
        assert_kept_nowhere(&agent, secret);
    });
}

#[test]
fn the_routes_refuse_what_they_cannot_honour() {
    isolated(|| {
        let agent = server();
        agent.put("acl/bootstrap", &json!({"BootstrapSecret": CHOSEN_SECRET}));
        let client = |more: Value| {
            let mut token = json!({"Type": "client", "Policies": ["a"]});
            token.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            token
        };
        let both = json!({"ExpirationTTL": "1h", "ExpirationTime": "2100-01-01T00:00:00Z"});
        for (path, body, status, expected) in [
            ("bootstrap", json!({}), 400, "already done"),
            ("policy/a", json!({"Rules": "nod {}"}), 400, "Rules:1:1: unknown key"),
            ("policy/a", json!({"Name": "b"}), 400, "is not the path's"),
            ("policy/a", json!({"JobACL": {"JobID": "web"}}), 400, "JobACL"),
            ("token", client(json!({"ExpirationTTL": 3_600_000_000_000_u64})), 200, "1h0m0s"),
            ("token", client(json!({"ExpirationTTL": "-1h"})), 400, "ExpirationTTL"),
            ("token", client(both), 400, "not both"),
            ("token", client(json!({"Type": "root"})), 400, "Type"),
            ("token", client(json!({"SecretID": "hunter2"})), 400, "SecretID"),
            ("token/onetime", json!({}), 501, "does not support"),
            ("auth-method", json!({}), 501, "does not support"),
        ] {
            let request = agent.request(Method::POST, &format!("acl/{path}"));
            let response = request.bearer_auth(CHOSEN_SECRET).json(&body).send().unwrap();
            let (found, answer) = (response.status(), response.text().unwrap());
            assert!(
                found == status && answer.contains(expected),
                "{path} {body}: {found} {answer}"
            );
        }

        let open = Agent::server().port(5646).start();
        Bearer::of(&open, "").fails("acl bootstrap", "ACL support disabled");
    });
}

#[test]
fn nomads_command_line_manages_policies_roles_and_tokens() {
    isolated(|| {
        let Some(program) = Program::nomad() else { return };
        let agent = server();
        let bearing = |secret| CommandLine(agent.client(&program).env("NOMAD_TOKEN", secret));
        write_file("secret", CHOSEN_SECRET);
        bearing("").says("acl bootstrap secret", &[CHOSEN_SECRET, "Type = management"]);
        bearing("").exits_saying(1, "acl bootstrap", &["400 (ACL bootstrap already done"]);

        let (nomad, ours) = (bearing(CHOSEN_SECRET), Bearer::of(&agent, CHOSEN_SECRET));
        nomad.says("acl policy apply -description Reads reader reader.hcl", &["Successfully"]);
        nomad.says("acl policy list", &["reader Reads"]);
        nomad.says("acl policy info reader", &[READER]);
        nomad.says("acl role create -name dev -policy reader", &["Policies = reader"]);
        let role = ours.json("acl role info -by-name dev");
        nomad.says(&format!("acl role update -name ops {}", text(&role, "ID")), &["Name = ops"]);
        nomad.says("acl role info -by-name ops", &[text(&role, "ID")]);

        let token = Bearer(nomad.0.clone()).json("acl token create -role-name ops -ttl 8h");
        let (accessor, secret) = (text(&token, "AccessorID"), text(&token, "SecretID"));
        nomad.says(&format!("acl token update -name ci {accessor}"), &["Name = ci", "ops"]);
        nomad.says("acl token list", &[&format!("ci client false {accessor} false")]);
        bearing(secret).says("acl token self", &[accessor, secret]);
        bearing(secret).says("job status", &["No running jobs"]);
        bearing(secret).exits_saying(1, "acl token list", &["403 (Permission denied)"]);

        nomad.says(&format!("acl token delete {accessor}"), &["deleted"]);
        nomad.says(&format!("acl role delete {}", text(&role, "ID")), &["deleted"]);
        nomad.says("acl policy delete reader", &["deleted"]);
        bearing(secret).exits_saying(1, "job status", &["403"]);
    });
}
