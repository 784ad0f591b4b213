//! What the specification asks of a runtime: the choice of a version, and the well-known errors.

use std::fs;

use cni::{Chain, Request};
use serde_json::{Value, json};
use testkit::scratch;

use crate::site::{Agent, plugin, request, story};

fn on(mut network: Value) -> Request {
    network["name"] = json!("lab");
    Request { chain: Chain::parse(network.to_string().as_bytes()).unwrap(), ..request("web", &[]) }
}

/// A plugin that keeps each input, and gives this answer to VERSION.
fn speaking(name: &str, versions: &[&str]) {
    let answer = json!({"supportedVersions": versions});
    plugin(
        name,
        &format!("cat > $CNI_COMMAND.json; [ $CNI_COMMAND != VERSION ] || echo '{answer}'"),
    );
}

fn version_in(verb: &str) -> Value {
    let input = fs::read(scratch().join(format!("{verb}.json"))).unwrap();
    serde_json::from_slice::<Value>(&input).unwrap()["cniVersion"].take()
}

#[test]
fn the_version_is_the_highest_that_the_file_and_every_plugin_support() {
    story(|| {
        let agent = Agent::new("agent");
        speaking("new", &["0.4.0", "1.0.0", "1.1.0", "9.0.0"]);
        speaking("old", &["0.3.1", "0.4.0", "1.0.0"]);
        speaking("mute", &[]);
        for (stated, plugins, expected) in [
            (json!("0.4.0"), json!([{"type": "new"}]), "1.1.0"),
            (json!(null), json!([{"type": "new"}, {"type": "old"}]), "1.0.0"),
            (json!("1.1.0"), json!([{"type": "new", "ipam": {"type": "old"}}]), "1.0.0"),
            (json!("0.3.1"), json!([{"type": "new"}, {"type": "mute"}]), "0.3.1"),
        ] {
            let versions = ["0.4.0", "1.1.0", "9.0.0", "1.0.0"];
            let network =
                json!({"cniVersion": stated, "cniVersions": versions, "plugins": plugins});
            agent.attachments.attach("web", on(network)).unwrap();
            agent.attachments.detach("web").unwrap();
            assert_eq!(["ADD", "DEL"].map(version_in), [expected; 2], "{plugins}");
        }

        fs::remove_file(scratch().join("VERSION.json")).unwrap();
        agent.attachments.attach("web", on(json!({"cniVersion": "1.0.0", "type": "new"}))).unwrap();
        assert!(!scratch().join("VERSION.json").exists(), "one version leaves nothing to ask");

        let ipam = json!({"type": "host-local", "subnet": "10.9.0.0/24", "dataDir": scratch()});
        let real = json!({
            "cniVersion": "1.1.0", "cniVersions": ["0.4.0", "1.0.0"], "type": "ptp", "ipam": ipam,
        });
        agent.attachments.attach("web", on(real)).unwrap();
        agent.attachments.detach("web").unwrap();
    });
}

#[test]
fn a_plugin_that_does_not_know_the_container_holds_up_no_del() {
    story(|| {
        let agent = Agent::new("agent");
        speaking("first", &[]);
        plugin(
            "forgets",
            r#"[ $CNI_COMMAND = ADD ] || { echo '{"code": 3, "msg": "who?"}'; exit 1; }"#,
        );
        let plugins = json!([{"type": "first"}, {"type": "forgets"}]);
        agent
            .attachments
            .attach("web", on(json!({"cniVersion": "1.0.0", "plugins": plugins})))
            .unwrap();
        agent.attachments.detach("web").unwrap();
        assert_eq!(version_in("DEL"), "1.0.0");
    });
}

#[test]
fn a_plugin_that_says_to_try_later_is_never_given_up_on() {
    story(|| {
        let agent = Agent::new("agent");
        plugin("busy", r#"echo '{"code": 11, "msg": "my daemon is away"}'; exit 1"#);
        let network = json!({"cniVersion": "1.0.0", "type": "busy"});
        agent.attachments.attach("web", on(network)).unwrap_err();
        for _ in 0..6 {
            let error = agent.attachments.detach("web").unwrap_err().to_string();
            assert!(error.ends_with("failed to DEL: my daemon is away"), "{error}");
        }
        speaking("busy", &[]);
        agent.attachments.detach("web").unwrap();
        assert_eq!(version_in("DEL"), "1.0.0");
    });
}
