//! The fields of an X.509 certificate (RFC 5280), to show and to sign with. Nothing is trusted on
//! the word of this module: rustls verifies.

use std::net::IpAddr;
use std::path::Path;

use rcgen::{DistinguishedName, DnType, DnValue};
use yasna::models::{GeneralizedTime, TaggedDerValue as Value, UTCTime};
use yasna::tags::{TAG_IA5STRING, TAG_PRINTABLESTRING, TAG_SEQUENCE, TAG_UTCTIME};
use yasna::{PCBit, Tag};

use crate::{Error, pem};

/// The last arcs of the extensions under 2.5.29.
const KEY_IDENTIFIER: u8 = 14;
const ALTERNATIVE_NAMES: u8 = 17;
const BASIC_CONSTRAINTS: u8 = 19;
const NAME_CONSTRAINTS: u8 = 30;
/// The tags of the kinds of alternative name.
const DNS_NAME: u64 = 2;
const IP_ADDRESS: u64 = 7;

#[derive(Debug)]
pub struct Description {
    /// In hexadecimal.
    pub serial: String,
    pub issuer: String,
    pub common_name: String,
    /// Seconds since 1970.
    pub expires_at: i64,
    pub is_authority: bool,
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<IpAddr>,
    pub permitted_domains: Vec<String>,
    pub(crate) subject: DistinguishedName,
    pub(crate) public_key: Vec<u8>,
    pub(crate) key_identifier: Option<Vec<u8>>,
}

impl Description {
    /// Of the file's first certificate.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let first = pem::certificates(path)?.first().and_then(|der| Self::parse(der));
        first.ok_or_else(|| Error::file(path, "its certificate is malformed"))
    }

    pub(crate) fn parse(der: &[u8]) -> Option<Self> {
        let fields = parts(parts(&value(der)?)?.first()?)?;
        let unversioned = fields.iter().position(|field| field.tag() != Tag::context(0))?;
        let [serial, _, issuer, validity, subject, key, rest @ ..] = &fields[unversioned..] else {
            return None;
        };
        let extensions = match rest.iter().find(|field| field.tag() == Tag::context(3)) {
            Some(wrapped) => parts(parts(wrapped)?.first()?)?,
            None => Vec::new(),
        };
        let listed =
            |arc| extension(&extensions, arc).and_then(|it| parts(&it)).unwrap_or_default();
        let (names, subject) = (listed(ALTERNATIVE_NAMES), distinguished_name(subject)?);
        let constraints = listed(NAME_CONSTRAINTS);
        let permitted = tagged(&constraints, 0).filter_map(parts).flatten();
        let permitted: Vec<_> = permitted.filter_map(|subtree| parts(&subtree)).flatten().collect();
        Some(Self {
            serial: serial.value().iter().map(|byte| format!("{byte:02x}")).collect(),
            issuer: common_name(&distinguished_name(issuer)?),
            common_name: common_name(&subject),
            expires_at: unix_time(parts(validity)?.get(1)?)?,
            is_authority: listed(BASIC_CONSTRAINTS).first().is_some_and(|it| it.value() == [0xff]),
            dns_names: tagged(&names, DNS_NAME).map(text).collect(),
            ip_addresses: tagged(&names, IP_ADDRESS).filter_map(ip_address).collect(),
            permitted_domains: tagged(&permitted, DNS_NAME).map(text).collect(),
            subject,
            // After the count of unused bits.
            public_key: parts(key)?.get(1)?.value().get(1..)?.to_vec(),
            key_identifier: extension(&extensions, KEY_IDENTIFIER).map(|it| it.value().to_vec()),
        })
    }
}

fn value(der: &[u8]) -> Option<Value> {
    yasna::parse_der(der, |reader| reader.read_tagged_der()).ok()
}

fn encode(value: &Value) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_tagged_der(value))
}

/// What a sequence, a set or an explicit tag holds.
fn parts(whole: &Value) -> Option<Vec<Value>> {
    let bytes = whole.value().to_vec();
    let sequence = encode(&Value::from_tag_pc_and_bytes(TAG_SEQUENCE, PCBit::Constructed, bytes));
    yasna::parse_der(&sequence, |all| all.collect_sequence_of(|one| one.read_tagged_der())).ok()
}

fn tagged(values: &[Value], number: u64) -> impl Iterator<Item = &Value> {
    values.iter().filter(move |value| value.tag() == Tag::context(number))
}

fn extension(extensions: &[Value], arc: u8) -> Option<Value> {
    let is_wanted =
        |parts: &Vec<Value>| parts.first().is_some_and(|id| id.value() == [85, 29, arc]);
    value(extensions.iter().filter_map(parts).find(is_wanted)?.last()?.value())
}

/// Each string keeps its type, since a chain is linked by the names' bytes.
fn distinguished_name(name: &Value) -> Option<DistinguishedName> {
    let mut whole = DistinguishedName::new();
    for attribute in parts(name)?.iter().filter_map(parts).flatten() {
        let [kind, content] = &parts(&attribute)?[..] else { return None };
        let kind = yasna::parse_der(&encode(kind), |reader| reader.read_oid()).ok()?;
        let content = match content.tag() {
            TAG_PRINTABLESTRING => text(content).try_into().map(DnValue::PrintableString).ok(),
            TAG_IA5STRING => text(content).try_into().map(DnValue::Ia5String).ok(),
            _ => None,
        }
        .unwrap_or_else(|| text(content).into());
        whole.push(DnType::from_oid(kind.components()), content);
    }
    Some(whole)
}

fn common_name(name: &DistinguishedName) -> String {
    match name.get(&DnType::CommonName) {
        Some(DnValue::PrintableString(text)) => text.to_string(),
        Some(DnValue::Ia5String(text)) => text.to_string(),
        Some(DnValue::Utf8String(text)) => text.clone(),
        _ => String::new(),
    }
}

fn unix_time(time: &Value) -> Option<i64> {
    Some(match time.tag() {
        TAG_UTCTIME => UTCTime::parse(time.value())?.datetime().unix_timestamp(),
        _ => GeneralizedTime::parse(time.value())?.datetime().unix_timestamp(),
    })
}

fn ip_address(value: &Value) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(value.value()).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(value.value()).map(IpAddr::from)).ok()
}

fn text(value: &Value) -> String {
    String::from_utf8_lossy(value.value()).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_damaged_certificate_causes_no_panic(place: prop::sample::Index, byte: u8) {
            let made = rcgen::generate_simple_self_signed(["a".into(), "::1".into()]).unwrap();
            let mut der = made.cert.der().to_vec();
            prop_assert_eq!(Description::parse(&der).unwrap().dns_names, ["a"]);
            *place.get_mut(&mut der) = byte;
            Description::parse(&der);
        }
    }
}
