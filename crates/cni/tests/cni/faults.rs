//! Nothing leaks when a plugin fails or hangs, or when a namespace or its mark is lost.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use cni::{BridgeConfig, Chain, Error, Request};
use serde_json::json;
use testkit::{scratch, wait_until};

use crate::site::{Agent, ask, holdings, plugin, port, request, serve, shell, story};

fn custom(name: &str, plugins: serde_json::Value) -> Request {
    let text = json!({"cniVersion": "1.0.0", "name": "lab", "plugins": plugins}).to_string();
    Request {
        chain: Chain::parse(text.as_bytes()).unwrap(),
        outlasts_boot: true,
        ..request(name, &[])
    }
}

#[track_caller]
fn assert_nothing_is_left(agent: &Agent) {
    assert_eq!(holdings(), [""; 0]);
    assert_eq!(agent.attachments.traces().unwrap(), [].into());
}

#[test]
fn an_add_that_fails_after_its_effect_is_undone() {
    story(|| {
        let agent = Agent::new("agent");
        for name in ["bridge", "firewall", "portmap"] {
            let failing = plugin(
                name,
                r#"$REAL > /dev/null || exit; [ $CNI_COMMAND = DEL ] && exit
                   printf %s '{"code": 100, "msg": "no luck", "details": "none\nat all"}'; exit 1"#,
            );
            let error = agent.bridge.attach("web", request("web", &[port(8080)])).unwrap_err();
            let expected =
                format!("plugin {name:?} of network \"nomad\" failed to ADD: no luck: none at all");
            assert!(error.to_string().ends_with(&expected), "{error}");
            assert_nothing_is_left(&agent);
            fs::remove_file(failing).unwrap();
        }
    });
}

#[test]
fn a_del_goes_on_from_where_it_failed_for_as_long_as_it_takes() {
    story(|| {
        let agent = Agent::new("agent");
        agent.join("web", &[]);
        plugin("firewall", "echo $CNI_COMMAND >> firewall.log; exec $REAL");
        let failing = plugin("bridge", "echo out of order >&2; exit 3");
        for _ in 0..6 {
            let error = agent.attachments.detach("web").unwrap_err().to_string();
            assert!(error.ends_with("failed to DEL: out of order (exit status: 3)"), "{error}");
        }
        assert_eq!(agent.attachments.attached("web").unwrap(), None);
        fs::remove_file(failing).unwrap();
        agent.attachments.detach("web").unwrap();
        assert_nothing_is_left(&agent);
        assert_eq!(fs::read_to_string(scratch().join("firewall.log")).unwrap(), "DEL\n");
    });
}

#[test]
fn a_configuration_that_no_plugin_can_use_wedges_nothing() {
    story(|| {
        let agent = Agent::new("agent");
        let absent = custom("web", json!([{"type": "ptp", "ipam": {"type": "absent"}}]));
        let error = agent.attachments.attach("web", absent).unwrap_err().to_string();
        assert!(error.contains("\"absent\" is not in") && error.contains("install the"), "{error}");
        assert_nothing_is_left(&agent);

        let typo = custom("web", json!([{"type": "ptp", "mtu": "big"}]));
        let error = agent.attachments.attach("web", typo).unwrap_err().to_string();
        assert!(error.contains("mtu"), "{error}");
        assert_eq!([(); 3].map(|()| agent.attachments.detach("web").is_ok()), [false, false, true]);
        assert_nothing_is_left(&agent);
    });
}

#[test]
fn a_plugin_that_hangs_is_killed_with_its_children() {
    story(|| {
        let marker = testkit::marker();
        plugin("hangs", &format!("[ $CNI_COMMAND = DEL ] || sleep 1000 {marker}"));
        let hasty = Agent::with("agent", BridgeConfig::default(), Duration::from_millis(300));
        let hung = hasty.attachments.attach("web", custom("web", json!([{"type": "hangs"}])));
        assert!(matches!(hung, Err(Error::TimedOut { .. })), "{hung:?}");
        wait_until("its child is dead", || testkit::pids_with(&marker).is_empty());
        assert_nothing_is_left(&hasty);
    });
}

#[test]
fn a_plugin_that_floods_is_killed_under_a_cap() {
    story(|| {
        testkit::Cap { memory_mib: 64, cpu_seconds: 20 }.run(|| {
            plugin("floods", "[ $CNI_COMMAND = DEL ] || yes");
            let agent = Agent::new("agent");
            let flooded =
                agent.attachments.attach("web", custom("web", json!([{"type": "floods"}])));
            assert!(matches!(flooded, Err(Error::Flooded { .. })), "{flooded:?}");
            assert_nothing_is_left(&agent);
        });
    });
}

#[test]
fn a_plugin_of_a_dead_agent_is_killed_once_its_time_is_up() {
    story(|| {
        let agent = Agent::new("agent");
        agent.attachments.attach("web", request("web", &[])).unwrap();
        let input = File::open(agent.root.join("networks/web/input")).unwrap();
        input.lock().unwrap();
        input.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let mut orphan =
            Command::new("sleep").arg("1000").stdin(input).process_group(0).spawn().unwrap();
        agent.attachments.detach("web").unwrap();
        assert!(!orphan.wait().unwrap().success());
        assert_nothing_is_left(&agent);
    });
}

#[test]
fn a_namespace_that_vanished_leaves_no_rule_to_misroute_its_port() {
    story(|| {
        let agent = Agent::new("agent");
        for loss in ["umount web/namespace", "umount web/namespace; rm -r web", "echo > web/mark"] {
            agent.join("web", &[port(8080)]);
            shell(&format!("cd /run/agent/networks; {loss}"));
            assert!(!agent.attachments.revive("web", || Ok(vec![std::process::id()])).unwrap());
            agent.bridge.salvage("web", "web").unwrap();
            agent.attachments.detach("web").unwrap();
            // The kernel takes a moment over the veth of a namespace that has gone.
            wait_until("nothing is held", || holdings().is_empty());
        }
        assert_nothing_is_left(&agent);
        serve(&agent.join("next", &[port(8080)]).namespace);
        assert_eq!(ask("127.0.0.1:8080"), "172.26.64.1");
    });
}

#[test]
fn a_lease_on_disk_is_given_back_after_a_reboot() {
    story(|| {
        let (agent, leases) = (Agent::new("agent"), scratch().join("leases"));
        let ipam = json!({"type": "host-local", "subnet": "10.9.0.0/24", "dataDir": leases});
        plugin("firewall", "cat > $CNI_COMMAND.json; $REAL < $CNI_COMMAND.json");
        let plugins =
            json!([{"type": "ptp", "ipam": ipam}, {"type": "firewall", "backend": "iptables"}]);
        agent.attachments.attach("web", custom("web", plugins)).unwrap();
        assert!(leases.join("lab/10.9.0.2").exists());

        shell("umount /run/agent/networks/web/namespace; rm -r /run/agent; iptables -F");
        assert_eq!(agent.attachments.traces().unwrap().len(), 1);
        agent.attachments.detach("web").unwrap();
        assert!(!leases.join("lab/10.9.0.2").exists());
        assert_eq!(agent.attachments.traces().unwrap(), [].into());
        // The address may be another's by now.
        assert!(!fs::read_to_string(scratch().join("DEL.json")).unwrap().contains("10.9.0.2"));
    });
}
