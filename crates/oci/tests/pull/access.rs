//! Reaching a registry: TLS, plain HTTP, mirrors and proxies.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;

use oci::{Proxies, RegistrySettings};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::json;
use testimage::{Image, Registry};

use crate::harness::{Ask, Node, Open, assert_may_pass, assert_unfit, layer, read};
use crate::web::{Message, Server};

fn strict() -> RegistrySettings {
    RegistrySettings { insecure: Some(false), ..RegistrySettings::default() }
}

/// Writes `authority.pem`, and `client.cert` with `client.key`, in the scratch directory.
fn make_client_certificate() {
    let write = |name, pem: String| fs::write(testkit::scratch().join(name), pem).unwrap();
    let [authority_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority of clients");
    write("authority.pem", authority.self_signed(&authority_key).unwrap().pem());
    let issuer = Issuer::new(authority, authority_key);
    write("client.cert", CertificateParams::default().signed_by(&key, &issuer).unwrap().pem());
    write("client.key", key.serialize_pem());
}

#[test]
fn tls_is_verified_both_ways_with_the_files_of_either_place() {
    testkit::isolated(|| {
        let (Some(first), Some(image)) = (Registry::start(), Image::empty()) else { return };
        first.push(&image.layer(|root| fs::write(root.join("a"), "").unwrap()), "app:1");
        make_client_certificate();
        let file = |name| testkit::scratch().join(name);
        let mutual = Registry::start_with(5001, |config| {
            config["storage"]["filesystem"]["rootdirectory"] = json!(first.storage());
            config["http"]["tls"]["clientcas"] = json!([file("authority.pem")]);
        });
        let mutual = mutual.unwrap();
        let pull = |registry: &Registry, settings| {
            let node = Node::with_settings(&registry.address, settings);
            node.ask(&format!("{}/app:1", registry.address), Ask::password(Registry::PASSWORD))
        };
        let trusting = |file| RegistrySettings { ca_file: Some(file), ..Default::default() };

        assert_unfit(pull(&first, strict()), "unknown authority");
        assert_unfit(pull(&first, trusting(file("authority.pem"))), "unknown authority");
        assert_unfit(pull(&first, trusting(file("absent.pem"))), "absent.pem is not usable");
        pull(&first, trusting(first.ca_file())).unwrap();

        let brief = Ask { timeout: Some(testkit::PATIENCE), ..Ask::password(Registry::PASSWORD) };
        Node::new().ask(&format!("{}/app:1", mutual.address), brief).unwrap_err();
        let client_files = Some((file("client.cert"), file("client.key")));
        pull(&mutual, RegistrySettings { client_files, ..trusting(mutual.ca_file()) }).unwrap();

        let directory = file("certs.d").join(&mutual.address);
        fs::create_dir_all(&directory).unwrap();
        fs::copy(mutual.ca_file(), directory.join("ca.crt")).unwrap();
        for name in ["client.cert", "client.key"] {
            fs::copy(file(name), directory.join(name)).unwrap();
        }
        pull(&mutual, strict()).unwrap();
    });
}

/// `openssl req -x509`, as Docker's manual has it, marks the certificate as an authority's.
#[test]
fn a_registry_may_show_the_very_certificate_that_is_trusted() {
    testkit::isolated(|| {
        let (Some(first), Some(image)) = (Registry::start(), Image::empty()) else { return };
        first.push(&image.layer(|root| fs::write(root.join("a"), "").unwrap()), "app:1");
        let start = |port: u16, host: &str, years: [i32; 2]| {
            let file = |ending| testkit::scratch().join(format!("{port}.{ending}"));
            let key = KeyPair::generate().unwrap();
            let mut own = CertificateParams::new([host.to_owned()]).unwrap();
            own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            [own.not_before, own.not_after] = years.map(|year| rcgen::date_time_ymd(year, 1, 1));
            fs::write(file("crt"), own.self_signed(&key).unwrap().pem()).unwrap();
            fs::write(file("key"), key.serialize_pem()).unwrap();
            let registry = Registry::start_with(port, |config| {
                config["storage"]["filesystem"]["rootdirectory"] = json!(first.storage());
                config["http"]["tls"] = json!({ "certificate": file("crt"), "key": file("key") });
            });
            (registry.unwrap(), file("crt"))
        };
        let pull = |registry: &Registry, file: &Path| {
            let settings = RegistrySettings { ca_file: Some(file.into()), ..Default::default() };
            let node = Node::with_settings(&registry.address, settings);
            node.ask(&format!("{}/app:1", registry.address), Ask::password(Registry::PASSWORD))
        };

        let (sound, sound_file) = start(5001, "127.0.0.1", [2000, 4000]);
        pull(&sound, &sound_file).unwrap();
        assert_unfit(pull(&sound, &first.ca_file()), "cannot set up TLS");
        let (misnamed, file) = start(5002, "other.test", [2000, 4000]);
        assert_unfit(pull(&misnamed, &file), "not valid for name");
        let (expired, file) = start(5003, "127.0.0.1", [2000, 2001]);
        assert_unfit(pull(&expired, &file), "expired");
        // As it seems to a node whose clock has yet to be set.
        let (early, file) = start(5004, "127.0.0.1", [3999, 4000]);
        assert_may_pass(pull(&early, &file), "not valid yet");
    });
}

#[test]
fn mirrors_come_first_and_get_no_login_of_the_job() {
    testkit::isolated(|| {
        let (Some(origin), Some(mirror)) = (Open::start(5000), Open::start(5001)) else { return };
        origin.push("both", &[&layer(&[("from", "origin")])]);
        origin.push("own", &[&layer(&[("from", "origin")])]);
        mirror.push("both", &[&layer(&[("from", "mirror")])]);
        let nosy = Server::start(|_| Message::answer(401, &["WWW-Authenticate: Basic"], b""));
        let mirrors = ["127.0.0.1:1", &format!("{}/cache", nosy.address), "http://127.0.0.1:5001/"];
        let mirrors = mirrors.map(|mirror| mirror.parse().unwrap()).to_vec();
        let node = Node::with_settings(
            &origin.0.address,
            RegistrySettings { mirrors, ..RegistrySettings::default() },
        );

        let from = |tag| read(&node.ask(&origin.name(tag), Ask::password("mine")).unwrap(), "from");
        assert_eq!([from("both"), from("own")], ["mirror", "origin"]);
        assert_unfit(node.pull(&origin.name("none")), "127.0.0.1:5000 does not have app:none");
        assert_eq!(nosy.requests("/v2/cache/app/manifests/").len(), 3);
        assert!(nosy.requests("").iter().all(|it| it.header("authorization").is_none()));

        let secure = Node::with_settings(&origin.0.address, strict());
        assert_unfit(secure.pull(&origin.name("own")), "does not speak TLS");
    });
}

#[test]
fn a_proxy_carries_https_and_only_the_operator_allows_http() {
    testkit::isolated(|| {
        let (Some(secure), Some(plain)) = (Registry::start(), Open::start(5001)) else { return };
        let Some(image) = Image::empty() else { return };
        secure.push(&image.layer(|root| fs::write(root.join("a"), "").unwrap()), "app:1");
        plain.push("1", &[&layer(&[("a", "")])]);
        // Only the proxy knows these hosts, and it takes each to loopback.
        let proxy = Server::with_stream(|request, client| {
            if request.header("proxy-authorization") != Some("Basic YTpiQA==") {
                return Message::answer(407, &[], b"").write(client);
            }
            let Some(port) = request.subject().strip_prefix("registry.test:") else {
                return request.send("127.0.0.1:5001").write(client);
            };
            let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || io::copy(&mut from, &mut to));
            let _ = io::copy(&mut server, client);
        });
        let pull = |login: &str, host: &str, insecure| {
            let node = Node::with(|registries| {
                let url = format!("http://{login}{}", proxy.address);
                let variable = |name: &str| name.starts_with("HTTP").then(|| url.clone());
                registries.proxies = Proxies::from_variables(variable);
                registries.hosts.insert(host.into(), RegistrySettings { insecure, ..strict() });
            });
            node.ask(&format!("{host}/app:1"), Ask::password(Registry::PASSWORD))
        };

        pull("a:b%40@", "registry.test:5000", Some(true)).unwrap();
        assert_unfit(pull("a:b%40@", "registry.test:5000", None), "cannot set up TLS");
        assert_unfit(pull("a:b%40@", "registry.test:5001", None), "does not speak TLS");
        pull("a:b%40@", "registry.test:5001", Some(true)).unwrap();
        assert_may_pass(pull("", "registry.test:5000", None), "it answered 407");
    });
}
