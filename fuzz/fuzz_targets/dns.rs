//! DNS queries, from their bytes to those of the reply. There is no recursor, and so no socket.

#![cfg_attr(fuzzing, no_main)]

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use dns::{Config, Resolver, Transport};
use fuzz::cluster;
use fuzz::seeds::{self, Seeds};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

fuzz::target!(seeds, check);

const MAX_UDP_BYTES: usize = 1232;
/// The types A, AAAA, SRV and ANY.
const KINDS: [u8; 4] = [1, 28, 33, 255];
const EDNS: &[u8] = b"\0\0\x29\x10\0\0\0\0\0\0\0";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().expect("a runtime starts"));

static RESOLVER: LazyLock<Resolver> = LazyLock::new(|| {
    let follow = |inquiry| watch::channel(Some(cluster::finding(&inquiry))).1;
    Resolver::new(Config::default(), None, Box::new(follow))
});

fn seeds() -> Seeds {
    let query = |(number, name): (usize, Vec<u8>)| {
        let has_edns = number.is_multiple_of(3);
        let mut query = vec![0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, has_edns.into()];
        for label in name.split(|byte| *byte == b'.') {
            query.push(label.len() as u8);
            query.extend(label);
        }
        query.extend([0, 0, KINDS[number % KINDS.len()], 0, 1]);
        query.extend(if has_edns { EDNS } else { &[] });
        query
    };
    seeds::literals("crates/dns/tests", ".consul").into_iter().enumerate().map(query).collect()
}

/// A reply has its query's id, fits a datagram, is itself never answered, and suits another parser.
fn check(input: &[u8]) {
    let answer = |message: &[u8], by| {
        RUNTIME.block_on(RESOLVER.answer(message, Ipv4Addr::LOCALHOST.into(), by))
    };
    for transport in [Transport::Udp, Transport::Tcp] {
        let Some(reply) = answer(input, transport) else { return };
        assert_eq!(reply[..2], input[..2]);
        assert!(transport == Transport::Tcp || reply.len() <= MAX_UDP_BYTES);
        assert_eq!(answer(&reply, transport), None);
        let answers = u16::from_be_bytes([reply[6], reply[7]]);
        // The other parser refuses a question of a type that it does not know.
        if answers > 0 {
            let packet = simple_dns::Packet::parse(&reply).expect("the reply is well formed");
            assert_eq!(packet.answers.len(), usize::from(answers));
        }
    }
}
