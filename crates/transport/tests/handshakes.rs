//! Real listeners and clients, over loopback.

#![cfg(test)]

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use transport::client::{self, Connector};
use transport::issue::{Authority, Holder, Issued, NamePart};
use transport::{
    Connection, Description, Error, Limits, Listener, PerClient, Protocol, Role, Settings, Tls,
};

/// An authority, and the files that it has signed.
struct Ca(TempDir);

impl Ca {
    fn new() -> Self {
        let ca = Self(tempfile::tempdir().unwrap());
        let name = vec![(NamePart::CommonName, "test".into())];
        let permitted_domains = vec!["nomad".into(), "localhost".into()];
        ca.save("ca", Authority { name, days: 1, permitted_domains }.create().unwrap());
        ca
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, issued: Issued) {
        fs::write(self.file(name), issued.certificate).unwrap();
        fs::write(self.file(&format!("{name}.key")), issued.key).unwrap();
    }

    fn certify(&self, role: Role, region: &str, dns_names: Vec<String>) -> Result<Issued, Error> {
        let (region, domain) = (region.into(), Role::DOMAIN.into());
        let holder = Holder { role, region, domain, days: 1, dns_names, ip_addresses: Vec::new() };
        holder.certify(&self.file("ca"), &self.file("ca.key"))
    }

    fn settings(&self, role: Role, region: &str) -> Settings {
        let name = role.dns_name(region, "pem");
        self.save(&name, self.certify(role, region, Vec::new()).unwrap());
        Settings {
            http: true,
            rpc: true,
            ca_file: Some(self.file("ca")),
            cert_file: Some(self.file(&name)),
            key_file: Some(self.file(&format!("{name}.key"))),
            region: region.into(),
            is_server: role == Role::Server,
            ..Settings::default()
        }
    }

    fn agent(&self, role: Role) -> Tls {
        Tls::load(&self.settings(role, "global")).unwrap()
    }

    fn client(&self, holder: Option<Settings>, server_name: &str) -> client::Settings {
        let Settings { cert_file, key_file, .. } = holder.unwrap_or_default();
        client::Settings {
            ca_cert: Some(self.file("ca")),
            client_cert: cert_file,
            client_key: key_file,
            server_name: Some(server_name.into()),
            ..client::Settings::default()
        }
    }
}

async fn echo_server(tls: &Tls, protocol: Protocol, limits: Limits) -> String {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mut listener = Listener::new(socket, tls.clone(), limits);
    tokio::spawn(async move {
        loop {
            let (mut reader, mut writer) = tokio::io::split(listener.accept(protocol).await);
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
        }
    });
    address
}

fn patient() -> Limits {
    Limits { handshake_timeout: None, ..Limits::default() }
}

async fn echoes(connection: &mut Connection) -> bool {
    connection.write_all(b"x").await.is_ok() && connection.read_u8().await.is_ok_and(|x| x == b'x')
}

async fn reaches(tls: &Tls, address: &str) -> bool {
    let Ok(mut connection) = tls.dial(address).await else { return false };
    echoes(&mut connection).await
}

/// Sends more than the sockets hold, so that both halves have to work at once.
async fn client_reaches(settings: &client::Settings, address: &str) -> bool {
    let (connector, address) = (Connector::new(settings).unwrap(), address.to_owned());
    let exchange = move || {
        let socket = std::net::TcpStream::connect(address)?;
        let (mut reader, mut writer) = connector.secure("127.0.0.1", socket)?;
        let mut echo = vec![0; 8 << 20];
        std::thread::spawn(move || writer.write_all(&vec![7; 8 << 20]));
        reader.read_exact(&mut echo).map(|()| echo.last() == Some(&7))
    };
    tokio::task::spawn_blocking(exchange).await.unwrap().unwrap_or(false)
}

async fn until_closed(mut socket: TcpStream) -> String {
    let mut said = Vec::new();
    let _ = socket.read_to_end(&mut said).await;
    String::from_utf8(said).unwrap()
}

#[tokio::test]
async fn only_agents_of_the_region_reach_the_rpc_port_and_only_servers_can_offer_one() {
    let (ca, other) = (Ca::new(), Ca::new());
    let (server, node) = (ca.agent(Role::Server), ca.agent(Role::Client));
    let address = echo_server(&server, Protocol::Rpc, patient()).await;
    let _silent = TcpStream::connect(&address).await.unwrap();
    assert!(reaches(&node, &address).await && reaches(&server, &address).await);
    assert!(!reaches(&Tls::default(), &address).await);

    let strangers = [
        None,
        Some(ca.settings(Role::Cli, "global")),
        Some(ca.settings(Role::Client, "elsewhere")),
        Some(other.settings(Role::Client, "global")),
    ];
    for stranger in strangers {
        assert!(!client_reaches(&ca.client(stranger, "localhost"), &address).await);
    }

    let impostor = echo_server(&node, Protocol::Rpc, patient()).await;
    let refusal = node.dial(&impostor).await.err().unwrap().to_string();
    assert!(refusal.contains("server.global.nomad"), "{refusal}");
    let posing = Settings { is_server: true, ..ca.settings(Role::Client, "global") };
    let refusal = Tls::load(&posing).unwrap_err().to_string();
    assert!(refusal.ends_with("needs a certificate for server.global.nomad"), "{refusal}");
}

#[tokio::test]
async fn https_checks_the_name_and_asks_for_a_certificate_if_told_to() {
    let (ca, other) = (Ca::new(), Ca::new());
    let settings = ca.settings(Role::Server, "global");
    let tls = Tls::load(&settings).unwrap();
    let address = echo_server(&tls, Protocol::Http, patient()).await;
    assert!(client_reaches(&ca.client(None, "server.global.nomad"), &address).await);
    assert!(!client_reaches(&ca.client(None, "client.global.nomad"), &address).await);
    let doubter = other.client(None, "localhost");
    assert!(!client_reaches(&doubter, &address).await);
    assert!(client_reaches(&client::Settings { skip_verify: true, ..doubter }, &address).await);

    let mut plain = TcpStream::connect(&address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(until_closed(plain).await.ends_with("use https://"));

    tls.reload(&Settings { verify_https_client: true, ..settings }).unwrap();
    assert!(!client_reaches(&ca.client(None, "localhost"), &address).await);
    let cli = ca.client(Some(ca.settings(Role::Cli, "global")), "localhost");
    assert!(client_reaches(&cli, &address).await);
}

#[tokio::test]
async fn a_reload_is_whole_or_nothing_and_cuts_off_those_no_longer_trusted() {
    let (old, new) = (Ca::new(), Ca::new());
    let (server, node) = (old.agent(Role::Server), old.agent(Role::Client));
    let address = echo_server(&server, Protocol::Rpc, patient()).await;
    let mut connection = node.dial(&address).await.unwrap();

    let (renewed, moved) =
        (old.settings(Role::Server, "global"), new.settings(Role::Server, "global"));
    for (bad, reason) in [
        (Settings { key_file: moved.key_file.clone(), ..renewed.clone() }, "is not the key of"),
        (Settings { ca_file: moved.ca_file.clone(), ..renewed.clone() }, "would refuse it"),
        (Settings { cert_file: Some("/dev/zero".into()), ..renewed.clone() }, "limit of 1 MiB"),
        (Settings { cert_file: moved.key_file.clone(), ..renewed.clone() }, "no certificate"),
        (Settings { rpc: false, ..renewed.clone() }, "restart the agent"),
    ] {
        let refusal = server.reload(&bad).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
        assert!(reaches(&node, &address).await);
    }
    server.reload(&renewed).unwrap();
    assert!(echoes(&mut connection).await);

    server.reload(&moved).unwrap();
    assert!(connection.read_u8().await.is_err());
    assert!(!reaches(&node, &address).await);
    assert!(reaches(&new.agent(Role::Client), &address).await);
}

#[test]
fn a_bundle_of_authorities_needs_only_one_that_is_usable() {
    let ca = Ca::new();
    let usable = fs::read_to_string(ca.file("ca")).unwrap();
    let unusable = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (bundle, is_taken) in [(format!("{unusable}{usable}"), true), (unusable.to_owned(), false)]
    {
        fs::write(ca.file("ca"), bundle).unwrap();
        assert_eq!(client::Connector::new(&ca.client(None, "localhost")).is_ok(), is_taken);
    }
}

#[tokio::test]
async fn a_connection_too_many_and_a_silent_one_are_closed() {
    let limits = Limits { per_client: PerClient::AtMost(1), ..patient() };
    let address = echo_server(&Tls::default(), Protocol::Http, limits).await;
    let mut first = Tls::default().dial(&address).await.unwrap();
    assert!(echoes(&mut first).await);
    let refusal = until_closed(TcpStream::connect(&address).await.unwrap()).await;
    assert!(refusal.starts_with("HTTP/1.1 429"), "{refusal}");

    let limits = Limits { handshake_timeout: Some(Duration::from_millis(50)), ..patient() };
    let address = echo_server(&Ca::new().agent(Role::Server), Protocol::Rpc, limits).await;
    assert_eq!(until_closed(TcpStream::connect(&address).await.unwrap()).await, "");
}

#[test]
fn certificates_say_what_was_asked_and_keep_within_the_authoritys_constraints() {
    let ca = Ca::new();
    let authority = Description::read(&ca.file("ca")).unwrap();
    assert!(authority.is_authority);
    assert_eq!(authority.permitted_domains, ["nomad", "localhost"]);

    ca.save("one", ca.certify(Role::Client, "eu", vec!["a.nomad".into()]).unwrap());
    let one = Description::read(&ca.file("one")).unwrap();
    assert_eq!(
        (&*one.issuer, &*one.common_name, one.is_authority),
        ("test", "client.eu.nomad", false)
    );
    assert_eq!(one.dns_names, ["client.eu.nomad", "localhost", "a.nomad"]);
    assert_eq!(one.ip_addresses, [std::net::Ipv4Addr::LOCALHOST]);

    assert!(ca.certify(Role::Client, "eu", vec!["a.example".into()]).is_err());
    assert!(ca.certify(Role::Client, "../eu", Vec::new()).is_err());
}
