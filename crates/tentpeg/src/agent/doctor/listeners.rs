//! What an agent needs in order to listen: its ports and its certificates.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;

use transport::{Description, Tls};

use super::check::{Check, Verdict};
use super::sudo;
use crate::agent::config::{ControlPlane, Service};
use crate::agent::{Config, listen};
use crate::cli::format::{shell_word, span};

const EXPIRY_NOTICE_SECONDS: i64 = 30 * 86_400;

/// One address to listen on.
struct Port {
    service: &'static str,
    address: SocketAddr,
    /// Those that set its address and its number.
    keys: (String, String),
}

pub(super) fn checks(config: &Config) -> Vec<Check> {
    let (ports, data_dir, own) = (ports(config), config.data_dir.clone(), config.clone());
    let judge = move || {
        let has_agent = data_dir.is_some_and(|path| node::has_agent(&path));
        ports.iter().map(|port| port.judge(has_agent)).collect()
    };
    let has_tls = config.tls.http || config.tls.rpc;
    let tls = has_tls.then(|| Check::new("certificates", move || certificates(&own)));
    [Check::new("ports", judge).of("data_dir")].into_iter().chain(tls).collect()
}

fn ports(config: &Config) -> Vec<Port> {
    let rpc = match &config.control_plane {
        ControlPlane::Local { rpc, .. } => Some(rpc),
        ControlPlane::Remote { .. } => None,
    };
    let mut ports = Vec::new();
    for Service { name, addresses, port, .. } in [&config.http].into_iter().chain(rpc) {
        let key = name.to_lowercase();
        let keys = (format!("bind_addr or addresses.{key}"), format!("ports.{key}"));
        let at =
            |&ip| Port { service: name, address: SocketAddr::new(ip, *port), keys: keys.clone() };
        ports.extend(addresses.iter().map(at));
    }
    for dns in config.node.iter().map(|node| &node.networks.dns).filter(|dns| dns.enabled) {
        let keys = || ("client.dns.address".to_owned(), "client.dns.port".to_owned());
        let at = |address| Port { service: "DNS", address, keys: keys() };
        ports.extend(dns.sockets(None).into_iter().map(at));
    }
    ports
}

impl Port {
    /// A socket that is bound and never listens keeps no agent from its port.
    fn judge(&self, has_agent: bool) -> Verdict {
        let Self { service, address, keys: (address_key, port_key) } = self;
        let Err(error) = listen::reserve(*address) else {
            return Verdict::ok(format!("{address} is free for {service}"));
        };
        let message = format!("cannot listen for {service} on {address}: {error}");
        let fix = match error.kind() {
            ErrorKind::AddrInUse if has_agent => {
                return Verdict::ok(format!("{address} is in use, and the agent is running"));
            }
            ErrorKind::PermissionDenied if !linux::is_root() => {
                return Verdict::skipped(format!("only root can try {address}"));
            }
            ErrorKind::AddrInUse => format!(
                "Stop the program that `{}ss -ltnp 'sport = :{}'` shows, or set {port_key}.",
                sudo(),
                address.port()
            ),
            _ => format!("Set {address_key} to an address that `ip -brief address` shows."),
        };
        Verdict::failure(message, fix)
    }
}

/// Whether a file of the `tls` block is closed to this user, as it would not be to the agent.
pub(super) fn certificates_need_root(config: &Config) -> bool {
    let is_closed =
        |path| std::fs::File::open(path).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
    !linux::is_root()
        && config.tls_files().into_iter().filter_map(|(_, it)| it.as_ref()).any(is_closed)
}

fn certificates(config: &Config) -> Vec<Verdict> {
    let transport::Settings { ca_file, cert_file, region, is_server, .. } = &config.tls;
    let role = if *is_server { "server" } else { "client" };
    let renew = format!(
        "Beside the authority's key, run `tentpeg tls cert create -{role} -region={}`. Put its two \
         files at tls.cert_file and tls.key_file, and send a running agent SIGHUP.",
        shell_word(region)
    );
    let flaw = match Tls::load(&config.tls) {
        Ok(tls) => tls.flaw().map(|flaw| {
            let fix = format!("Check that tls.ca_file is the cluster's authority. If so: {renew}");
            Verdict::failure(format!("tls.cert_file needs replacing, as {flaw}"), fix)
        }),
        Err(_) if certificates_need_root(config) => {
            Some(Verdict::skipped("only root can read them all"))
        }
        Err(error) => {
            let fix =
                format!("Correct the paths in the tls block, or make a new certificate. {renew}");
            Some(Verdict::failure(error, fix))
        }
    };
    let replace = "Make an authority with `tentpeg tls ca create`, add it to every agent's \
        tls.ca_file, and then replace their certificates.";
    let files = [(cert_file, &*renew), (ca_file, replace)].into_iter();
    flaw.into_iter().chain(files.filter_map(|(path, fix)| expiry(path.as_ref()?, fix))).collect()
}

fn expiry(path: &Path, fix: &str) -> Option<Verdict> {
    let left = Description::read(path).ok()?.expires_at - jiff::Timestamp::now().as_second();
    let (path, time) = (path.display(), span(left.unsigned_abs()));
    Some(match left {
        ..=0 => Verdict::failure(format!("{path} expired {time} ago"), fix),
        1..EXPIRY_NOTICE_SECONDS => Verdict::warning(format!("{path} expires in {time}"), fix),
        _ => Verdict::ok(format!("{path} is good for {time}")),
    })
}
