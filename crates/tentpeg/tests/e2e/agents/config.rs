//! An agent's configuration, from its files to what the running agent does.

use std::net::TcpStream;

use testkit::{isolated, scratch, wait_for_ok};

use crate::harness::*;

#[test]
fn a_mistake_is_located_and_the_agent_makes_nothing() {
    isolated(|| {
        let mut agent = Agent::both().config("client {\n  node_clas = \"a\"\n}").spawn();
        let message = agent.process.wait().exits_with(1).stderr;
        assert!(message.contains("1.hcl:2:3") && message.contains("node_class"), "{message}");
        assert!(!agent.data_dir.exists());
        wait_until_nothing_is_left();
    });
}

#[test]
fn a_directory_of_hcl_and_json_is_read_in_the_order_of_its_names() {
    isolated(|| {
        let data_dir = scratch().join("data");
        let base = format!(
            "\u{feff}data_dir = {data_dir:?}\r\nname = \"early\"\r\n\"server\" {{ enabled = true }}\r\n"
        );
        write_file("conf.d/10-base.hcl", &base);
        let node =
            r#"{ "name": "late", "client": { "enabled": true, "network_interface": "lo" } }"#;
        write_file("conf.d/20-node.json", node);
        write_file("conf.d/README", "not a configuration");
        let _agent = Program::tentpeg().start(&["agent", "-config", "conf.d", "-dc", "east"]);

        wait_for_ok("the node is listed", || {
            let listed = Program::tentpeg().run(&["node", "status"]).stdout;
            if ["late", "east", "ready"].iter().all(|word| listed.contains(word)) {
                Ok(())
            } else {
                Err(listed)
            }
        });
    });
}

#[test]
fn an_agent_listens_beyond_one_loopback_address_only_if_that_is_allowed() {
    isolated(|| {
        let answers_elsewhere = |port: u16| TcpStream::connect(("127.0.0.2", port)).is_ok();
        let everywhere = || Agent::server().config(r#"bind_addr = "0.0.0.0""#);
        let message = everywhere().spawn().process.wait().exits_with(1).stderr;
        assert!(message.contains("allow_insecure"), "{message}");

        let data_dir = format!("-data-dir={}/default", scratch().display());
        let default = Program::tentpeg().start(&["agent", "-server", &data_dir]);
        for port in [4646, 4647] {
            wait_for_ok("it listens on loopback", || TcpStream::connect(("127.0.0.1", port)));
            assert!(!answers_elsewhere(port));
        }
        drop(default);

        let _open = everywhere().port(5646).config("allow_insecure = true").start();
        assert!(answers_elsewhere(5646) && answers_elsewhere(5647));
    });
}
