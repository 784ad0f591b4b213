//! `tentpeg tls`: makes the files that Nomad's command of that name makes, under the same names.

use std::fs;
use std::net::IpAddr;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, value_parser};
use transport::issue::{Authority, Holder, Issued, NamePart};
use transport::{Description, Role};

use super::format::{self, Fields};
use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with a cluster's certificate authority
    #[command(subcommand)]
    Ca(CaCommand),
    /// Work with the certificates of agents and command lines
    #[command(subcommand)]
    Cert(CertCommand),
}

#[derive(clap::Subcommand)]
pub enum CaCommand {
    /// Write a new authority's certificate and key in this directory
    Create(Box<CreateCa>),
    /// Show an authority's certificate
    Info(Info),
}

#[derive(clap::Subcommand)]
pub enum CertCommand {
    /// Write a new certificate and its key in this directory
    Create(CreateCert),
    /// Show a certificate
    Info(Info),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Ca(CaCommand::Create(args)) => args.run(),
            Self::Cert(CertCommand::Create(args)) => args.run(),
            Self::Ca(CaCommand::Info(args)) | Self::Cert(CertCommand::Info(args)) => args.run(),
        }
    }
}

#[derive(clap::Args)]
pub struct CreateCa {
    /// How long it is valid
    #[arg(long, default_value_t = 1825, value_parser = value_parser!(u16).range(1..))]
    days: u16,
    /// Let it vouch only for -domain, localhost and each -additional-domain
    #[arg(long)]
    name_constraint: bool,
    /// It starts the files' names. Agents' certificates are always under "nomad"
    #[arg(long, default_value = Role::DOMAIN, value_parser = domain)]
    domain: String,
    /// Another domain for -name-constraint to allow. It may be repeated
    #[arg(long, value_name = "DOMAIN", requires = "name_constraint")]
    additional_domain: Vec<String>,
    /// The authority's name
    #[arg(long, value_name = "TEXT", default_value = "Tentpeg Agent CA")]
    common_name: String,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    country: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    province: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    locality: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    street_address: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    postal_code: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    organization: Option<String>,
    /// A part of its full name
    #[arg(long, value_name = "TEXT")]
    organizational_unit: Option<String>,
}

impl CreateCa {
    fn run(self) -> Outcome {
        ensure!(!self.common_name.is_empty(), "-common-name cannot be empty");
        let name = [
            (NamePart::Country, self.country),
            (NamePart::Province, self.province),
            (NamePart::Locality, self.locality),
            (NamePart::StreetAddress, self.street_address),
            (NamePart::PostalCode, self.postal_code),
            (NamePart::Organization, self.organization),
            (NamePart::OrganizationalUnit, self.organizational_unit),
            (NamePart::CommonName, Some(self.common_name)),
        ];
        let name = name.into_iter().filter_map(|(part, text)| Some((part, text?))).collect();
        let mut permitted_domains = self.additional_domain;
        if self.name_constraint {
            permitted_domains.splice(..0, [self.domain.clone(), "localhost".to_owned()]);
        }
        let issued = Authority { name, days: self.days, permitted_domains }.create()?;
        save(&issued, &format!("{}-agent-ca", self.domain))
    }
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("role").required(true).args(["server", "client", "cli"])))]
pub struct CreateCert {
    /// For a server. Whoever has its key can command every node
    #[arg(long)]
    server: bool,
    /// For nodes, which may share it
    #[arg(long)]
    client: bool,
    /// For a command line
    #[arg(long)]
    cli: bool,
    /// The agents' region
    #[arg(long, default_value = "global", value_parser = domain)]
    region: String,
    /// The end of its name. Agents accept only "nomad" of each other
    #[arg(long, default_value = Role::DOMAIN, value_parser = domain)]
    domain: String,
    /// How long it is valid
    #[arg(long, default_value_t = 365, value_parser = value_parser!(u16).range(1..))]
    days: u16,
    /// The authority's certificate [default: DOMAIN-agent-ca.pem]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The authority's key [default: DOMAIN-agent-ca-key.pem]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Another name by which the API is reached. It may be repeated
    #[arg(long, value_name = "NAME")]
    additional_dnsname: Vec<String>,
    /// Another address at which the API is reached. It may be repeated
    #[arg(long, value_name = "ADDRESS")]
    additional_ipaddress: Vec<IpAddr>,
}

impl CreateCert {
    fn run(self) -> Outcome {
        let Self { region, domain, days, .. } = self;
        let role = match (self.server, self.client, self.cli) {
            (true, ..) => Role::Server,
            (_, true, _) => Role::Client,
            (.., true) => Role::Cli,
            _ => bail!("choose -server, -client or -cli"),
        };
        let ca = self.ca.unwrap_or_else(|| format!("{domain}-agent-ca.pem").into());
        let key = self.key.unwrap_or_else(|| format!("{domain}-agent-ca-key.pem").into());
        let stem = format!("{region}-{}-{domain}", role.name());
        let (dns_names, ip_addresses) = (self.additional_dnsname, self.additional_ipaddress);
        let holder = Holder { role, region, domain, days, dns_names, ip_addresses };
        save(&holder.certify(&ca, &key)?, &stem)
    }
}

#[derive(clap::Args)]
pub struct Info {
    /// A certificate in PEM
    file: PathBuf,
}

impl Info {
    fn run(self) -> Outcome {
        let found = Description::read(&self.file)?;
        let addresses = Vec::from_iter(found.ip_addresses.iter().map(IpAddr::to_string));
        let fields = Fields::default()
            .and("Serial Number", &found.serial)
            .and("Issuer CN", &found.issuer)
            .and("Common Name", &found.common_name)
            .and("Expiry Date", format::time(jiff::Timestamp::from_second(found.expires_at).ok()))
            .and_if_any("DNS Names", &found.dns_names.join(", "))
            .and_if_any("IP Addresses", &addresses.join(", "))
            .and_if_any("Permitted DNS Domains", &found.permitted_domains.join(", "));
        output::done(fields.render())
    }
}

/// It becomes part of a file's name.
fn domain(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    (is_plain && !text.is_empty()).then(|| text.to_owned()).ok_or("expected a DNS name")
}

/// Writes both files or neither, and replaces none.
fn save(issued: &Issued, stem: &str) -> Outcome {
    let (certificate, key) = (format!("{stem}.pem"), format!("{stem}-key.pem"));
    output::write_new_file_with_mode(key.as_ref(), &issued.key, 0o600)?;
    output::write_new_file_with_mode(certificate.as_ref(), &issued.certificate, 0o644)
        .inspect_err(|_| drop(fs::remove_file(&key)))?;
    output::done(format!("==> Certificate saved to {certificate}\n==> Key saved to {key}"))
}
