//! The built-in network: who can reach whom, and what it shares with others.

use std::collections::BTreeSet;
use std::net::UdpSocket;
use std::path::Path;

use cni::{BridgeConfig, PortMapping};
use testkit::PATIENCE;

use crate::site::{Agent, ask, holdings, inside, port, request, serve, shell, story};

/// Another machine, at 10.7.0.2, which has no route to the bridge. The host is 10.7.0.1.
fn neighbour() -> &'static Path {
    shell(
        "ip netns add neighbour
         ip link add wire type veth peer name wire netns neighbour
         ip address add 10.7.0.1/24 dev wire; ip link set wire up
         ip -n neighbour address add 10.7.0.2/24 dev wire; ip -n neighbour link set wire up",
    );
    Path::new("/run/netns/neighbour")
}

#[test]
fn mapped_ports_are_reached_from_everywhere_and_leave_nothing() {
    story(|| {
        let (agent, neighbour) = (Agent::new("agent"), neighbour());
        // As on a host that has, or once had, Docker.
        shell("iptables -P FORWARD DROP");
        let on_loopback = PortMapping { address: Some([127, 0, 0, 1].into()), ..port(8081) };
        let (web, other) =
            (agent.join("web", &[port(8080), on_loopback]), agent.join("other", &[]));
        assert_eq!(web.outcome.interface.as_deref(), Some("eth0"));
        serve(&web.namespace);
        serve(neighbour);

        assert_eq!(ask("127.0.0.1:8080"), "172.26.64.1");
        assert_eq!(ask("127.0.0.1:8081"), "172.26.64.1");
        assert!(std::net::TcpStream::connect("10.7.0.1:8081").is_err());
        assert_eq!(ask("10.7.0.1:8080"), "10.7.0.1");
        assert_eq!(inside(neighbour, || ask("10.7.0.1:8080")), "10.7.0.2");
        assert_eq!(inside(&other.namespace, || ask("10.7.0.1:8080")), "172.26.64.1");
        assert_eq!(inside(&other.namespace, || ask("172.26.64.2:80")), "172.26.64.3");
        assert_eq!(inside(&web.namespace, || ask("127.0.0.1:80")), "127.0.0.1");
        assert_eq!(inside(&web.namespace, || ask("10.7.0.2:80")), "10.7.0.1");

        let socket = inside(&web.namespace, || UdpSocket::bind("0.0.0.0:80").unwrap());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let sender = inside(neighbour, || UdpSocket::bind("0.0.0.0:0").unwrap());
        sender.send_to(b"ping", "10.7.0.1:8080").unwrap();
        assert_eq!(socket.recv(&mut [0; 8]).unwrap(), 4);

        for name in ["web", "other", "web"] {
            agent.attachments.detach(name).unwrap();
        }
        assert_eq!(holdings(), [""; 0]);
        agent.attachments.vacate().unwrap();
        agent.bridge.vacate().unwrap();
        let left = shell("iptables-save; ip link; find /run/agent -mindepth 1");
        assert!(!left.contains("agent") && !left.contains("nomad"), "{left}");
    });
}

#[test]
fn what_listens_on_the_hosts_loopback_is_out_of_a_tasks_reach() {
    story(|| {
        let web = Agent::new("agent").join("web", &[port(8080)]);
        let host = UdpSocket::bind("0.0.0.0:7000").unwrap();
        host.set_read_timeout(Some(PATIENCE)).unwrap();
        inside(&web.namespace, || {
            shell(
                "ip link set lo down; ip address flush dev lo
                 echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet",
            );
            // On one CPU, the two arrive in order.
            let mut here = rustix::thread::CpuSet::new();
            here.set(rustix::thread::sched_getcpu());
            rustix::thread::sched_setaffinity(None, &here).unwrap();
            let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
            socket.send_to(b"to loopback", "127.0.0.1:7000").unwrap();
            socket.send_to(b"to the gateway", "172.26.64.1:7000").unwrap();
        });
        assert_eq!(host.recv(&mut [0; 32]).unwrap(), "to the gateway".len());
    });
}

#[test]
fn agents_share_the_bridge_and_take_nothing_of_each_others() {
    story(|| {
        let agents = [Agent::new("first"), Agent::new("second")];
        let joined = std::thread::scope(|scope| {
            let joins = [0, 1, 2, 3, 4, 5].map(|number| {
                let agent = &agents[usize::from(number % 2)];
                scope.spawn(move || agent.join(&format!("n{number}"), &[port(8080 + number)]))
            });
            joins.map(|join| join.join().unwrap())
        });
        assert_eq!(BTreeSet::from_iter(joined.iter().map(|it| it.outcome.addresses[0])).len(), 6);
        assert_eq!(shell("iptables-save | grep -c -e first -e second"), "6\n");

        for name in ["n0", "n2", "n4"] {
            agents[0].attachments.detach(name).unwrap();
        }
        agents[0].bridge.vacate().unwrap();
        serve(&joined[1].namespace);
        assert_eq!(ask("127.0.0.1:8081"), "172.26.64.1");
        assert_eq!(shell("iptables-save | grep -c -e first -e second"), "3\n");

        // Nor does one with another subnet renumber it.
        let subnet = "10.8.0.0/24".parse().unwrap();
        let third = Agent::with("third", BridgeConfig { subnet, ..Default::default() }, PATIENCE);
        let before = holdings();
        let error = third.bridge.attach("n6", request("n6", &[])).unwrap_err();
        assert!(error.to_string().contains("already has an IP address"), "{error}");
        assert_eq!(holdings(), before);
        assert_eq!(ask("127.0.0.1:8081"), "172.26.64.1");
    });
}

#[test]
fn only_a_bridge_that_tentpeg_made_takes_a_new_subnet() {
    story(|| {
        let agent = Agent::new("agent");
        agent.join("old", &[]);
        agent.attachments.detach("old").unwrap();
        let config = BridgeConfig { subnet: "10.8.0.0/24".parse().unwrap(), ..Default::default() };
        let new = Agent::with("other", config, PATIENCE).join("new", &[]);
        assert_eq!(new.outcome.addresses[0].to_string(), "10.8.0.2");

        shell("ip link add operators type bridge; ip address add 10.9.0.1/24 dev operators");
        let config = BridgeConfig { name: "operators".into(), ..Default::default() };
        let third = Agent::with("third", config, PATIENCE);
        let error = third.bridge.attach("web", request("web", &[])).unwrap_err().to_string();
        assert!(error.contains("already has an IP address"), "{error}");
        assert!(shell("ip address show operators").contains("10.9.0.1/24"));
    });
}

#[test]
fn a_changed_configuration_leaves_nothing_of_the_old_one() {
    story(|| {
        shell("ip link add operators type bridge");
        Agent::new("agent").join("old", &[port(8080)]);
        let (subnet, subnet_ipv6) = ("10.8.0.0/24".parse().unwrap(), "fd00:8::/112".parse().ok());
        let config = BridgeConfig { name: "operators".into(), subnet, subnet_ipv6, hairpin: true };
        let agent = Agent::with("agent", config, PATIENCE);
        agent.attachments.detach("old").unwrap();

        let new = agent.join("new", &[port(8080)]);
        let host = shell("iptables-save; ip address");
        assert!(!host.contains("172.26.") && !host.contains("nomad:"), "{host}");
        serve(&new.namespace);
        assert_eq!(inside(&new.namespace, || ask("10.8.0.1:8080")), "10.8.0.1");
        let is_settled = || shell("ip address show operators tentative").is_empty();
        testkit::wait_until("the kernel has found no duplicate of the gateway", is_settled);
        assert_eq!(ask("[fd00:8::1]:8080"), "fd00:8::1");

        // A reload of the firewall is made good by the next namespace.
        shell("iptables -t nat -F POSTROUTING");
        agent.join("next", &[]);
        assert_eq!(shell("iptables-save | grep -c agent"), "3\n");

        ["new", "next"].iter().for_each(|name| agent.attachments.detach(name).unwrap());
        agent.bridge.vacate().unwrap();
        assert_eq!(holdings(), [""; 0]);
        assert!(!shell("ip link show operators; iptables-save; ip6tables-save").contains("agent"));
    });
}
