//! DNS messages (RFC 1035 and 6891): as much as it takes to read a query and to answer it.

use std::net::IpAddr;

pub const HEADER_BYTES: usize = 12;
/// Resolvers send a few hundred bytes at most.
pub const MAX_QUERY_BYTES: usize = 1232;
const PLAIN_UDP_BYTES: usize = 512;
/// What crosses any network unfragmented.
const EDNS_UDP_BYTES: u16 = 1232;
const MAX_NAME_BYTES: usize = 255;
const MAX_LABEL_BYTES: usize = 63;

pub const A: u16 = 1;
pub const SOA: u16 = 6;
pub const AAAA: u16 = 28;
pub const SRV: u16 = 33;
const OPT: u16 = 41;
/// Whole and incremental.
pub const TRANSFERS: [u16; 2] = [252, 251];
pub const ANY: u16 = 255;
pub const INTERNET: u16 = 1;

const IS_REPLY: u16 = 0x8000;
const OPCODE: u16 = 0x7800;
const IS_AUTHORITATIVE: u16 = 0x0400;
const IS_TRUNCATED: u16 = 0x0200;
const WANTS_RECURSION: u16 = 0x0100;
const OFFERS_RECURSION: u16 = 0x0080;
const RCODE: u16 = 0x000f;
/// A pointer to the question's name.
const ASKED_NAME: [u8; 2] = [0xc0, HEADER_BYTES as u8];
const OPT_BYTES: usize = 11;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Code {
    #[default]
    NoError = 0,
    FormatError = 1,
    ServerFailure = 2,
    NoSuchName = 3,
    NotImplemented = 4,
    Refused = 5,
    BadVersion = 16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

#[derive(Debug, Default)]
pub struct Query<'a> {
    id: u16,
    flags: u16,
    /// As it came, since a resolver may check the case of its letters.
    question: &'a [u8],
    /// In lower case.
    pub labels: Vec<String>,
    pub kind: u16,
    pub class: u16,
    /// The size that it takes over UDP, if it speaks EDNS.
    udp_bytes: Option<u16>,
    /// Why it cannot be answered.
    pub flaw: Option<Code>,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.bytes(2)?.try_into().ok()?))
    }

    /// A query has nothing that a pointer could point to, so one is refused.
    fn name(&mut self) -> Option<Vec<String>> {
        let (mut labels, before) = (Vec::new(), self.0.len());
        loop {
            match usize::from(self.bytes(1)?[0]) {
                _ if before - self.0.len() > MAX_NAME_BYTES => return None,
                0 => return Some(labels),
                length @ ..=MAX_LABEL_BYTES => {
                    labels.push(String::from_utf8_lossy(self.bytes(length)?).to_ascii_lowercase());
                }
                _ => return None,
            }
        }
    }
}

impl<'a> Query<'a> {
    /// `None` for what must get no reply: a scrap, or itself a reply.
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(message);
        let (id, flags) = (reader.number()?, reader.number()?);
        let counts = [reader.number()?, reader.number()?, reader.number()?, reader.number()?];
        let mut query = Self { id, flags, ..Self::default() };
        if flags & OPCODE != 0 {
            query.flaw = Some(Code::NotImplemented);
        } else if message.len() > MAX_QUERY_BYTES || query.read_body(reader, counts).is_none() {
            query.flaw = Some(Code::FormatError);
        }
        (flags & IS_REPLY == 0).then_some(query)
    }

    fn read_body(&mut self, mut reader: Reader<'a>, counts: [u16; 4]) -> Option<()> {
        let ([1, 0, 0, additional], body) = (counts, reader.0) else { return None };
        (self.labels, self.kind, self.class) = (reader.name()?, reader.number()?, reader.number()?);
        self.question = &body[..body.len() - reader.0.len()];
        for _ in 0..additional {
            let (_, kind, class) = (reader.name()?, reader.number()?, reader.number()?);
            let (ttl, length) = (reader.bytes(4)?, reader.number()?);
            reader.bytes(length.into())?;
            if kind == OPT {
                self.udp_bytes.replace(class).is_none().then_some(())?;
                self.flaw = (ttl[1] != 0).then_some(Code::BadVersion);
            }
        }
        Some(())
    }

    pub const fn wants_recursion(&self) -> bool {
        self.flags & WANTS_RECURSION != 0
    }

    pub fn room(&self, transport: Transport) -> usize {
        match (transport, self.udp_bytes) {
            (Transport::Tcp, _) => u16::MAX.into(),
            (Transport::Udp, Some(bytes)) => PLAIN_UDP_BYTES.max(bytes.min(EDNS_UDP_BYTES).into()),
            (Transport::Udp, None) => PLAIN_UDP_BYTES,
        }
    }

    /// Whether `message` is a reply to this question, sent on under `id`.
    pub fn is_answered_by(&self, message: &[u8], id: [u8; 2]) -> bool {
        let question = message.get(HEADER_BYTES..HEADER_BYTES + self.question.len());
        question.is_some_and(|question| question.eq_ignore_ascii_case(self.question))
            && message[..2] == id
            && flags_of(message) & IS_REPLY != 0
    }
}

fn flags_of(message: &[u8]) -> u16 {
    message.get(2..).and_then(|rest| Reader(rest).number()).unwrap_or(0)
}

/// Whether a reply says that its server could not, or would not, answer.
pub fn is_failure(message: &[u8]) -> bool {
    let failures = [Code::ServerFailure, Code::NotImplemented, Code::Refused];
    failures.iter().any(|code| flags_of(message) & RCODE == *code as u16)
}

/// A name as it is sent.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(Vec<u8>);

impl Name {
    pub fn asked() -> Self {
        Self(ASKED_NAME.into())
    }

    pub fn new(text: &str) -> Option<Self> {
        let mut bytes = Vec::new();
        for label in text.strip_suffix('.').unwrap_or(text).split('.') {
            (1..=MAX_LABEL_BYTES).contains(&label.len()).then_some(())?;
            bytes.push(label.len() as u8);
            bytes.extend(label.bytes());
        }
        bytes.push(0);
        (bytes.len() <= MAX_NAME_BYTES).then_some(Self(bytes))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub owner: Name,
    pub data: Data,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    Address(IpAddr),
    Service {
        weight: u16,
        port: u16,
        target: Name,
    },
    /// It says for how long an absence may be remembered.
    Authority {
        server: Name,
    },
}

impl Record {
    pub const fn kind(&self) -> u16 {
        match self.data {
            Data::Address(IpAddr::V4(_)) => A,
            Data::Address(IpAddr::V6(_)) => AAAA,
            Data::Service { .. } => SRV,
            Data::Authority { .. } => SOA,
        }
    }

    fn encode(&self, ttl: u32) -> Vec<u8> {
        let data = match &self.data {
            Data::Address(IpAddr::V4(address)) => address.octets().to_vec(),
            Data::Address(IpAddr::V6(address)) => address.octets().to_vec(),
            Data::Service { weight, port, target } => {
                [&numbers(&[1, *weight, *port])[..], &target.0].concat()
            }
            Data::Authority { server } => {
                // Serial, refresh, retry and expiry are for secondaries, of which there are none.
                let times = [1, 3600, 600, 86400, ttl].map(u32::to_be_bytes);
                [&server.0, &server.0, times.as_flattened()].concat()
            }
        };
        let (kind, length) = (numbers(&[self.kind(), INTERNET]), numbers(&[data.len() as u16]));
        [&self.owner.0[..], &kind, &ttl.to_be_bytes(), &length, &data].concat()
    }
}

fn numbers(numbers: &[u16]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

#[derive(Debug, Default)]
pub struct Reply {
    pub code: Code,
    pub is_authoritative: bool,
    pub is_truncated: bool,
    pub ttl: u32,
    pub answers: Vec<Record>,
    pub authorities: Vec<Record>,
    pub additionals: Vec<Record>,
}

impl From<Code> for Reply {
    fn from(code: Code) -> Self {
        Self { code, ..Self::default() }
    }
}

impl Reply {
    /// Whole records are left out past the query's room. Only a lost answer makes it truncated, and
    /// only over UDP, where the resolver can ask again over TCP.
    pub fn encode(&self, query: &Query, transport: Transport, offers_recursion: bool) -> Vec<u8> {
        let room = query.room(transport) - HEADER_BYTES - query.udp_bytes.map_or(0, |_| OPT_BYTES);
        let (mut body, mut is_full) = (query.question.to_vec(), false);
        let mut counts = [&self.answers, &self.authorities, &self.additionals].map(|section| {
            let fitting =
                section.iter().map(|record| record.encode(self.ttl)).take_while(|bytes| {
                    is_full |= body.len() + bytes.len() > room;
                    (!is_full).then(|| body.extend(bytes)).is_some()
                });
            fitting.count() as u16
        });
        let is_cut = usize::from(counts[0]) < self.answers.len() && transport == Transport::Udp;
        let code = self.code as u16;
        if query.udp_bytes.is_some() {
            counts[2] += 1;
            body.push(0);
            body.extend(numbers(&[OPT, EDNS_UDP_BYTES, (code >> 4) << 8, 0, 0]));
        }
        let flags = [
            (IS_AUTHORITATIVE, self.is_authoritative),
            (IS_TRUNCATED, self.is_truncated || is_cut),
            (OFFERS_RECURSION, offers_recursion),
        ];
        let flags: u16 = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
        let flags = flags | IS_REPLY | query.flags & (OPCODE | WANTS_RECURSION) | code & RCODE;
        let questions = u16::from(!query.question.is_empty());
        [numbers(&[query.id, flags, questions]), numbers(&counts), body].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const QUERY: &[u8] = b"\0\x07\x01\0\0\x01\0\0\0\0\0\x01\x03WeB\x06consul\0\0\x01\0\x01\
        \0\0\x29\x10\0\0\0\x80\0\0\0";

    fn flaw(change: impl FnOnce(&mut Vec<u8>)) -> Option<Option<Code>> {
        let mut message = QUERY.to_vec();
        change(&mut message);
        Query::parse(&message).map(|query| query.flaw)
    }

    #[test]
    fn each_flaw_of_a_query_has_its_code() {
        assert_eq!(flaw(|_| ()), Some(None));
        assert_eq!(flaw(|it| it.truncate(11)), None);
        assert_eq!(flaw(|it| it[2] |= 0x80), None);
        assert_eq!(flaw(|it| it[2] |= 0x28), Some(Some(Code::NotImplemented)));
        assert_eq!(flaw(|it| it[5] = 2), Some(Some(Code::FormatError)));
        assert_eq!(flaw(|it| it[12] = 0xc0), Some(Some(Code::FormatError)));
        assert_eq!(flaw(|it| it.resize(2000, 0)), Some(Some(Code::FormatError)));
        assert_eq!(flaw(|it| it[34] = 1), Some(Some(Code::BadVersion)));
    }

    #[test]
    fn a_bad_version_is_told_in_the_high_bits_of_the_code() {
        let query = Query::parse(QUERY).unwrap();
        let reply = Reply::from(Code::BadVersion).encode(&query, Transport::Udp, false);
        assert_eq!(reply[3] & 0xf, 0);
        assert!(reply.ends_with(b"\0\0\x29\x04\xd0\x01\0\0\0\0\0"));
    }

    proptest! {
        #[test]
        fn whatever_is_asked_the_reply_fits_and_another_parser_reads_it(
            changes in vec((0..QUERY.len(), any::<u8>()), 0..3),
            cut in 0..QUERY.len() * 4,
            records in 0..120_u8,
        ) {
            let mut message = QUERY.to_vec();
            changes.into_iter().for_each(|(at, byte)| message[at] = byte);
            message.truncate(cut);
            let Some(query) = Query::parse(&message) else { return Ok(()) };
            let record = |n| Record { owner: Name::asked(), data: Data::Address([10, 0, 0, n].into()) };
            let answers = (0..records).map(record).collect();
            let reply = query.flaw.map_or(Reply { answers, ..Reply::default() }, Reply::from);
            let bytes = reply.encode(&query, Transport::Udp, false);
            prop_assert!(bytes.len() <= query.room(Transport::Udp));
            if query.flaw.is_some() {
                prop_assert!(bytes.len() <= message.len());
            } else if (query.kind, query.class) == (A, INTERNET) {
                let packet = simple_dns::Packet::parse(&bytes).unwrap();
                let is_truncated = packet.has_flags(simple_dns::PacketFlag::TRUNCATION);
                prop_assert_eq!(is_truncated, packet.answers.len() < records.into());
            }
        }
    }
}
