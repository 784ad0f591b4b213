//! Services' names, as real resolvers find them: busybox's and glibc's.

use serde_json::json;
use testimage::{Image, Registry};
use testkit::{marker, wait_until};

use super::exec::lines_of;
use super::networks::story;
use crate::harness::host::Mounted;
use crate::harness::*;

/// Stands for the site's own DNS server, on an address that tasks on the bridge can reach.
const SITE: &str = "192.0.2.53";

/// Says that every name is at 192.0.2.80, and has no other record.
fn serve_site() {
    Program::new("ip").run(&["address", "add", SITE, "dev", "lo"]).succeeds();
    let (socket, mut buffer) = (std::net::UdpSocket::bind((SITE, 53)).unwrap(), [0; 512]);
    std::thread::spawn(move || {
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut reply = buffer[..length].to_vec();
            reply[2..4].copy_from_slice(&[0x81, 0x80]);
            if reply.ends_with(&[0, 1, 0, 1]) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 192, 0, 2, 80]);
            }
            let _ = socket.send_to(&reply, client);
        }
    });
}

fn with_service(name: &str, address: &str) -> Job {
    Job::service(name, Task::sleeper(&marker())).with_group(json!({
        "Networks": [{ "ReservedPorts": [{ "Label": "http", "Value": 8000 + name.len() }] }],
        "Services": [{ "Name": name, "PortLabel": "http", "Address": address, "Tags": ["v1"] }],
    }))
}

fn nslookup(kind: &str, name: &str) -> String {
    Program::new("busybox").run(&["nslookup", &format!("-type={kind}"), name, "127.0.0.1"]).stdout
}

#[test]
fn tasks_resolve_services_and_other_names_and_known_names_outlast_the_server() {
    story(|_| {
        let Some(_) = testkit::program("runc").and(testkit::program("getent")) else { return };
        let Some((image, registry)) = Image::busybox().zip(Registry::start()) else { return };
        let image = registry.push(&image, "app:1");
        serve_site();
        let of_host = write_file("resolv.conf", &format!("nameserver {SITE}\noptions rotate\n"));
        let _of_host = Mounted::bind(&of_host, "/etc/resolv.conf".as_ref());
        let mut server = Agent::server().start();
        let node = Agent::client_of(&server).registry(&registry);
        let mut node = node.config("client { dns { enabled = true, port = 53 } }").start();
        server.submit(&with_service("web", "192.0.2.1"));
        server.submit(&with_service("cache", "192.0.2.2"));
        let finds = |name: &str, address: &str| nslookup("a", name).contains(address);
        wait_until("both have names", || {
            finds("web.service.consul", "192.0.2.1") && finds("CACHE.service.nomad", "192.0.2.2")
        });
        let records = nslookup("srv", "_web._v1.service.consul");
        assert!(records.contains("1 1 8003 c0000201.addr.consul"), "{records}");

        // The listener has no recursor, so glibc gets the other name from the host's server.
        let by_glibc = "cat /etc/resolv.conf
            for name in web.service.consul c0000201.addr.consul other.test; do
                getent hosts $name | cut -d' ' -f1
            done";
        let by_busybox =
            "head -n 1 /etc/resolv.conf; nslookup -type=a web.service.nomad | grep -o 192.0.2.1";
        let on_host = json!({ "Config": { "network_mode": "host" } });
        let found = ["192.0.2.1", "192.0.2.1", "192.0.2.80"];
        let listed = |own| [&[own, "nameserver 192.0.2.53"][..], &found].concat();
        let chosen = json!({ "DNS": { "Servers": ["127.0.0.1", SITE], "Options": ["ndots:1"] } });
        let mut as_chosen = listed("nameserver 127.0.0.1");
        as_chosen.insert(2, "options ndots:1");
        for (task, network, expected) in [
            (Task::shell(by_glibc), json!({ "Mode": "bridge" }), listed("nameserver 172.26.64.1")),
            (Task::shell(by_glibc), chosen, as_chosen),
            (Task::docker(&image, by_busybox), json!({}), vec!["nameserver 172.26.64.1", found[0]]),
            (
                Task::docker(&image, by_busybox).with(on_host),
                json!({}),
                vec!["nameserver 127.0.0.1", found[0]],
            ),
        ] {
            let job = Job::batch(&marker(), task).with_group(json!({ "Networks": [network] }));
            assert_eq!(lines_of(&server, job), expected);
        }

        server.stop_job("cache");
        wait_until("a stopped service has no name", || {
            nslookup("a", "cache.service.nomad").contains("NXDOMAIN")
        });
        node.kill();
        node.restart();
        wait_until("a new agent answers", || finds("web.service.consul", "192.0.2.1"));
        server.kill();
        assert!(finds("v1.web.service.consul", "192.0.2.1"));
        server.restart();
    });
}
