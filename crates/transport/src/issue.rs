//! Makes an authority, and the certificates that it signs. Keys are ECDSA on P-256, as Nomad's are.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{CrlSign, DigitalSignature, KeyCertSign};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, GeneralSubtree, IsCa, Issuer,
    KeyIdMethod, KeyPair, NameConstraints, PublicKeyData, SanType, SignatureAlgorithm, SigningKey,
};
use tokio_rustls::rustls::SignatureScheme;
use tokio_rustls::rustls::pki_types::{DnsName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::Signer;

use crate::{Description, Error, Role, pem, provider};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A certificate is valid from this long before it is made, for machines whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

static ALGORITHMS: [(SignatureScheme, &SignatureAlgorithm); 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
    (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
];

/// Both are PEM.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

/// A part of an authority's name, by its arc under 2.5.4.
#[derive(Debug, Clone, Copy)]
pub enum NamePart {
    CommonName = 3,
    Country = 6,
    Locality = 7,
    Province = 8,
    StreetAddress = 9,
    Organization = 10,
    OrganizationalUnit = 11,
    PostalCode = 17,
}

#[derive(Debug)]
pub struct Authority {
    pub name: Vec<(NamePart, String)>,
    pub days: u16,
    /// If there are any, what it signs is valid only within them.
    pub permitted_domains: Vec<String>,
}

impl Authority {
    pub fn create(&self) -> Result<Issued, Error> {
        let mut params = lasting(self.days);
        for (part, text) in &self.name {
            params.distinguished_name.push(DnType::from_oid(&[2, 5, 4, *part as u64]), text);
        }
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![DigitalSignature, KeyCertSign, CrlSign];
        let permitted = self.permitted_domains.iter().map(|domain| checked(domain));
        let permitted_subtrees = permitted
            .map(|domain| domain.map(GeneralSubtree::DnsName))
            .collect::<Result<_, _>>()?;
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() })
                .filter(|constraints| !constraints.permitted_subtrees.is_empty());
        let key = KeyPair::generate()?;
        Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }
}

/// Who a certificate is for. It also names `localhost` and, for an agent, 127.0.0.1.
#[derive(Debug)]
pub struct Holder {
    pub role: Role,
    pub region: String,
    pub domain: String,
    pub days: u16,
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<IpAddr>,
}

impl Holder {
    pub fn certify(&self, ca_file: &Path, ca_key_file: &Path) -> Result<Issued, Error> {
        let issuer = issuer(ca_file, ca_key_file)?;
        let mut params = self.params()?;
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?;

        // This finds a name outside the authority's constraints now, and not at a handshake.
        let roots = pem::authorities(ca_file)?.into();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build();
        let verifier = verifier.map_err(|error| Error::file(ca_file, error))?;
        verifier.verify_client_cert(certificate.der(), &[], UnixTime::now()).map_err(|error| {
            Error::file(ca_file, format!("it cannot vouch for this certificate: {error}"))
        })?;
        Ok(Issued { certificate: certificate.pem(), key: key.serialize_pem() })
    }

    fn params(&self) -> Result<CertificateParams, Error> {
        let mut params = lasting(self.days);
        let name = self.role.dns_name(&self.region, &self.domain);
        params.distinguished_name.push(DnType::CommonName, &name);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![DigitalSignature];
        params.extended_key_usages = vec![ClientAuth];
        let mut addresses = self.ip_addresses.clone();
        if self.role != Role::Cli {
            params.extended_key_usages.push(ServerAuth);
            addresses.insert(0, Ipv4Addr::LOCALHOST.into());
        }
        params.subject_alt_names.push(SanType::DnsName(checked(&name)?.try_into()?));
        for name in ["localhost"].into_iter().chain(self.dns_names.iter().map(String::as_str)) {
            checked(name.strip_prefix("*.").unwrap_or(name))?;
            params.subject_alt_names.push(SanType::DnsName(name.try_into()?));
        }
        params.subject_alt_names.extend(addresses.into_iter().map(SanType::IpAddress));
        Ok(params)
    }
}

fn lasting(days: u16) -> CertificateParams {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let now = rcgen::date_time_ymd(1970, 1, 1) + since_1970;
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + DAY * days.into());
    params.distinguished_name = DistinguishedName::new();
    params
}

fn checked(name: &str) -> Result<String, Error> {
    let valid = DnsName::try_from(name).map(|_| name.to_owned());
    valid.map_err(|_| Error::Name { name: name.to_owned() })
}

fn issuer(ca_file: &Path, key_file: &Path) -> Result<Issuer<'static, AuthorityKey>, Error> {
    let authority = Description::read(ca_file)?;
    if !authority.is_authority {
        return Err(Error::file(ca_file, "it is not an authority's certificate"));
    }
    let key = pem::certified_key(ca_file, key_file)?.key;
    let usable = |&(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm));
    let (signer, algorithm) = ALGORITHMS
        .iter()
        .find_map(usable)
        .ok_or_else(|| Error::file(key_file, "its kind of key cannot sign certificates"))?;
    let mut params = CertificateParams::default();
    params.distinguished_name = authority.subject;
    if let Some(identifier) = authority.key_identifier {
        params.key_identifier_method = KeyIdMethod::PreSpecified(identifier);
    }
    Ok(Issuer::new(params, AuthorityKey { signer, algorithm, public: authority.public_key }))
}

/// Signs through rustls, since rcgen cannot read the SEC1 keys that Nomad writes.
struct AuthorityKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl PublicKeyData for AuthorityKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for AuthorityKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
