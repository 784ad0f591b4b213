//! The listener on real sockets, judged by another implementation's parser.

#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};

use dns::{Config, Listener};
use model::inquiry::{Finding, Inquiry, ServiceSummary};
use model::{AllocId, Health, JobKey, NodeId, ServiceInstance, Weights};
use simple_dns::rdata::{OPT, RData};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, ResourceRecord, TYPE};
use testkit::{Cap, PATIENCE, isolated, wait_until};
use tokio::runtime::Builder;
use tokio::sync::watch;

const ADDRESS: &str = "127.0.0.1:8600";

/// Stands where the servers would: a test says each finding.
#[derive(Clone, Default)]
struct Catalog(Arc<Mutex<BTreeMap<Inquiry, watch::Sender<Option<Finding>>>>>);

impl Catalog {
    fn sender(&self, inquiry: Inquiry) -> watch::Sender<Option<Finding>> {
        self.0.lock().unwrap().entry(inquiry).or_default().clone()
    }

    /// Makes `name` the namespace's only service.
    fn set(&self, namespace: &str, name: &str, instances: Vec<ServiceInstance>) {
        let summary = ServiceSummary { name: name.into(), tags: Vec::new() };
        let service = Inquiry::Service { namespace: namespace.into(), name: name.into() };
        self.sender(service).send_replace(Some(Finding::Service(instances.into())));
        let list = self.sender(Inquiry::Services { namespace: namespace.into() });
        list.send_replace(Some(Finding::Services([summary].into())));
    }
}

fn serving(config: Config, story: impl FnOnce(&Catalog)) {
    let serve = || {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let catalog = Catalog::default();
        let (_inside, followed) = (runtime.enter(), catalog.clone());
        let follow = Box::new(move |inquiry| followed.sender(inquiry).subscribe());
        let _listener = Listener::start(Config { enabled: true, ..config }, None, follow).unwrap();
        story(&catalog);
    };
    isolated(|| Cap { memory_mib: 64, cpu_seconds: 20 }.run(serve));
}

fn instance(address: &str, port: u16, health: Health, tag: &str, dc: &str) -> ServiceInstance {
    ServiceInstance {
        id: format!("{address}-{port}"),
        name: "Web".into(),
        job: JobKey { namespace: "default".into(), id: "web".into() },
        alloc: AllocId::MAX,
        node: NodeId::MAX,
        node_name: "node".into(),
        datacenter: dc.into(),
        address: address.into(),
        port,
        tags: vec![tag.into()],
        meta: BTreeMap::new(),
        tagged_addresses: BTreeMap::new(),
        weights: Weights { passing: 5, warning: 1 },
        health,
        create_index: Default::default(),
        modify_index: Default::default(),
    }
}

fn query(name: &str, kind: TYPE, udp_packet_size: Option<u16>) -> Vec<u8> {
    let mut packet = Packet::new_query(7);
    packet.set_flags(PacketFlag::RECURSION_DESIRED);
    let name = Name::new_unchecked(name);
    packet.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
    let opt = |udp_packet_size| OPT { opt_codes: Vec::new(), udp_packet_size, version: 0 };
    *packet.opt_mut() = udp_packet_size.map(opt);
    packet.build_bytes_vec().unwrap()
}

fn udp_socket(address: &str) -> UdpSocket {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn over_udp(message: &[u8]) -> Vec<u8> {
    let (socket, mut reply) = (udp_socket("127.0.0.1:0"), vec![0; 65_535]);
    socket.send_to(message, ADDRESS).unwrap();
    let length = socket.recv(&mut reply).unwrap();
    reply[..length].to_vec()
}

/// `None` if it hangs up.
fn over_tcp(stream: &mut TcpStream, message: &[u8]) -> Option<Vec<u8>> {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&[&(message.len() as u16).to_be_bytes()[..], message].concat()).ok()?;
    let mut length = [0; 2];
    stream.read_exact(&mut length).ok()?;
    let mut reply = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut reply).ok().map(|()| reply)
}

fn shown(record: &ResourceRecord) -> String {
    match &record.rdata {
        RData::A(it) => Ipv4Addr::from(it.address).to_string(),
        RData::AAAA(it) => Ipv6Addr::from(it.address).to_string(),
        RData::SRV(it) => format!("{}:{}*{}", it.target, it.port, it.weight),
        other => format!("{:?}", other.type_code()),
    }
}

/// The code, and then each section's records in order.
fn ask(name: &str, kind: TYPE) -> String {
    let reply = over_udp(&query(name, kind, None));
    let packet = Packet::parse(&reply).unwrap();
    assert_eq!((packet.id(), packet.questions[0].qname.to_string()), (7, name.to_owned()));
    let sections = [&packet.answers, &packet.name_servers, &packet.additional_records];
    let records = sections.into_iter().flat_map(|it| BTreeSet::from_iter(it.iter().map(shown)));
    Vec::from_iter([format!("{:?}", packet.rcode())].into_iter().chain(records)).join(" ")
}

#[test]
fn each_form_of_name_has_its_answer() {
    let namespaces = vec!["default".into(), "Ops".into()];
    serving(Config { namespaces, ..Config::default() }, |catalog| {
        let instances = vec![
            instance("10.0.0.1", 80, Health::Passing, "V1.2", "dc1"),
            instance("10.0.0.1", 81, Health::Passing, "spare", "dc1"),
            instance("10.0.0.2", 80, Health::Warning, "new", "dc2"),
            instance("10.0.0.3", 80, Health::Critical, "sick", "dc1"),
            instance("10.0.0.4", 80, Health::Pending, "sick", "dc1"),
            instance("fd00::1", 80, Health::Passing, "six", "dc1"),
            instance("db.test", 80, Health::Passing, "named", "dc1"),
        ];
        catalog.set("Ops", "Web", instances[2..3].to_vec());
        catalog.set("hidden", "Web", instances.clone());
        catalog.set("default", "Web", instances);
        for (name, kind, expected) in [
            ("web.service.consul", TYPE::A, "NoError 10.0.0.1 10.0.0.2"),
            ("wEB.Service.NOMAD", TYPE::AAAA, "NoError fd00::1"),
            ("v1.2.web.service.consul", TYPE::A, "NoError 10.0.0.1"),
            ("web.service.dc2.consul", TYPE::A, "NoError 10.0.0.2"),
            ("web.service.dc1.dc.consul", TYPE::A, "NoError 10.0.0.1"),
            ("web.service.ops.ns.consul", TYPE::A, "NoError 10.0.0.2"),
            ("web.service.ops.ns.dc1.dc.consul", TYPE::A, "NoError SOA"),
            ("_web._new.service.nomad", TYPE::SRV, "NoError 0a000002.addr.nomad:80*1 10.0.0.2"),
            (
                "_web._tcp.service.dc2.consul",
                TYPE::SRV,
                "NoError 0a000002.addr.consul:80*1 10.0.0.2",
            ),
            ("_web._named.consul", TYPE::SRV, "NoError db.test:80*5"),
            ("0a000002.addr.nomad", TYPE::A, "NoError 10.0.0.2"),
            ("fd000000000000000000000000000001.addr.dc1.consul", TYPE::AAAA, "NoError fd00::1"),
            ("consul", TYPE::SOA, "NoError SOA"),
            ("0a000002.addr.consul", TYPE::AAAA, "NoError SOA"),
            ("sick.web.service.consul", TYPE::A, "NoError SOA"),
            ("web.service.consul", TYPE::TXT, "NoError SOA"),
            ("service.consul", TYPE::A, "NoError SOA"),
            ("_tcp.service.consul", TYPE::A, "NoError SOA"),
            ("db.service.consul", TYPE::A, "NameError SOA"),
            ("web.service.hidden.ns.consul", TYPE::A, "NameError SOA"),
            ("a.node.consul", TYPE::A, "NameError SOA"),
            ("other.test", TYPE::A, "Refused"),
        ] {
            assert_eq!(ask(name, kind), expected, "{name}");
        }
        let made_up = Inquiry::Service { namespace: "default".into(), name: "db".into() };
        assert!(!catalog.0.lock().unwrap().contains_key(&made_up));

        catalog.set("default", "Web", vec![instance("10.0.0.9", 80, Health::Passing, "", "dc1")]);
        assert_eq!(ask("web.service.consul", TYPE::A), "NoError 10.0.0.9");
    });
}

#[test]
fn what_no_server_has_said_is_a_failure_and_not_an_absence() {
    serving(Config::default(), |_| assert_eq!(ask("web.service.consul", TYPE::A), "ServerFailure"));
}

#[test]
fn a_long_answer_is_shuffled_cut_to_the_clients_room_and_whole_over_tcp() {
    serving(Config::default(), |catalog| {
        let one = |number| instance(&format!("10.0.0.{number}"), 80, Health::Passing, "", "dc1");
        catalog.set("default", "Web", (1..=200).map(one).collect());
        let name = "web.service.consul";
        for (size, room) in [(None, 512), (Some(100), 512), (Some(900), 900), (Some(9000), 1232)] {
            let reply = over_udp(&query(name, TYPE::A, size));
            let packet = Packet::parse(&reply).unwrap();
            assert!((room - 16..=room).contains(&reply.len()), "{size:?}: {}", reply.len());
            assert!(packet.has_flags(PacketFlag::TRUNCATION | PacketFlag::AUTHORITATIVE_ANSWER));
            assert_eq!(packet.opt().is_some(), size.is_some());
        }
        let mut stream = TcpStream::connect(ADDRESS).unwrap();
        let replies =
            [(); 2].map(|()| over_tcp(&mut stream, &query(name, TYPE::SRV, None)).unwrap());
        assert_ne!(replies[0], replies[1]);
        let packet = Packet::parse(&replies[0]).unwrap();
        assert_eq!((packet.answers.len(), packet.additional_records.len()), (200, 200));
        assert!(!packet.has_flags(PacketFlag::TRUNCATION));
    });
}

#[test]
fn a_client_gets_only_so_many_connections_and_so_long_a_query() {
    serving(Config::default(), |_| {
        let (connect, apex) =
            (|| TcpStream::connect(ADDRESS).unwrap(), query("consul", TYPE::A, None));
        let mut held = Vec::from_iter((0..32).map(|_| connect()));
        assert!(held.iter_mut().all(|stream| over_tcp(stream, &apex).is_some()));
        assert_eq!(over_tcp(&mut connect(), &apex), None);
        assert_eq!(over_tcp(&mut held[0], &[0; 2000]), None);
        wait_until("there is room again", || over_tcp(&mut connect(), &apex).is_some());
    });
}

/// A machine that stalls lets a wait run out, so this and the next test may try again.
#[test]
fn only_so_many_queries_wait_for_a_server() {
    serving(Config::default(), |catalog| {
        let asked = query("web.service.consul", TYPE::A, None);
        wait_until("one fails at once, and 128 are answered when a server speaks", || {
            catalog.sender(Inquiry::Services { namespace: "default".into() }).send_replace(None);
            let (client, mut reply) = (udp_socket("127.0.0.1:0"), [0; 512]);
            for _ in 0..129 {
                client.send_to(&asked, ADDRESS).unwrap();
            }
            let mut next_code = || {
                let length = client.recv(&mut reply).unwrap();
                Packet::parse(&reply[..length]).unwrap().rcode()
            };
            assert_eq!(next_code(), RCODE::ServerFailure);
            let instances = vec![instance("10.0.0.1", 80, Health::Passing, "", "dc1")];
            catalog.set("default", "Web", instances);
            (0..128).all(|_| next_code() == RCODE::NoError)
        });
    });
}

#[test]
fn only_so_many_queries_wait_for_a_recursor() {
    let address = "127.0.0.1:5301";
    serving(Config { recursors: vec![address.parse().unwrap()], ..Config::default() }, |_| {
        let asked = query("other.test", TYPE::A, None);
        wait_until("256 are passed on, and one more is not", || {
            let (client, silent) = (udp_socket("127.0.0.1:0"), udp_socket(address));
            for _ in 0..256 {
                client.send_to(&asked, ADDRESS).unwrap();
                silent.recv(&mut [0; 512]).unwrap();
            }
            assert_eq!(ask("other.test", TYPE::A), "ServerFailure");
            silent.set_nonblocking(true).unwrap();
            silent.recv(&mut [0; 512]).is_err()
        });
    });
}

#[test]
fn other_names_go_to_the_first_recursor_that_resolves_them() {
    // Nothing listens at the first, and the second refuses.
    let recursors = [5301, 5302, 5303].map(|port| (Ipv4Addr::LOCALHOST, port).into());
    serving(Config { recursors: recursors.into(), ..Config::default() }, |_| {
        for (address, code) in [(recursors[1], 5), (recursors[2], 3)] {
            let (socket, mut message) = (UdpSocket::bind(address).unwrap(), [0; 512]);
            std::thread::spawn(move || {
                let (length, client) = socket.recv_from(&mut message).unwrap();
                message[2] |= 0x80;
                // A reply under another id comes first, and says that all is well.
                message[0] ^= 1;
                socket.send_to(&message[..length], client).unwrap();
                message[0] ^= 1;
                message[3] |= code;
                socket.send_to(&message[..length], client).unwrap();
            });
        }
        assert_eq!(ask("other.test", TYPE::A), "NameError");
        assert_eq!(ask("other.test", TYPE::A), "ServerFailure");
    });
}

#[test]
fn a_query_that_came_over_tcp_goes_on_over_tcp() {
    let recursor = (Ipv4Addr::LOCALHOST, 5301).into();
    serving(Config { recursors: vec![recursor], ..Config::default() }, |_| {
        let (listener, mut asked) =
            (TcpListener::bind(recursor).unwrap(), query("a.test", TYPE::A, None));
        let mut framed = vec![0; 2 + asked.len()];
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            stream.read_exact(&mut framed).unwrap();
            framed[4] |= 0x80;
            stream.write_all(&framed).unwrap();
        });
        let reply = over_tcp(&mut TcpStream::connect(ADDRESS).unwrap(), &asked);
        asked[2] |= 0x80;
        assert_eq!(reply, Some(asked));
    });
}
