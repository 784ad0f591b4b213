//! etcd's TLS and its users.

use std::fs;

use store::Writer;
use store::etcd::{Config, Login, Seat};
use testkit::{Etcd, EtcdMember, scratch};

use crate::server::{Server, config, put};

/// Makes a certificate that is its own authority, and returns its path and its key's.
fn certificate(name: &str) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
    [("pem", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(ending, text)| {
        let path = scratch().join(name).with_extension(ending);
        fs::write(&path, text).expect("the file is written");
        path.display().to_string()
    })
}

fn login(password: &str) -> Option<Login> {
    Some(Login { user: "peg".into(), password: password.into() })
}

#[test]
fn a_server_gets_in_by_certificate_and_password_and_renews_its_token() {
    testkit::isolated(|| {
        let ([cert, key], [our_cert, our_key]) = (certificate("etcd"), certificate("ours"));
        let client_url = "https://127.0.0.1:2379".to_owned();
        let Some(etcd) = Etcd::start_with(
            vec![EtcdMember { client_url, ..EtcdMember::on_loopback(0) }],
            &[
                "--cert-file",
                &cert,
                "--key-file",
                &key,
                "--trusted-ca-file",
                &our_cert,
                "--client-cert-auth",
                "--bcrypt-cost=4",
            ],
            &["--cacert", &cert, "--cert", &our_cert, "--key", &our_key, "--user=root:root"],
        ) else {
            return;
        };
        let good = Config {
            ca_file: Some(cert.into()),
            cert_file: Some(our_cert.clone().into()),
            key_file: Some(our_key.into()),
            login: login("sesame"),
            ..config(etcd.endpoints())
        };
        let mut leader = Server::start(&good, "leader");
        let mut term = leader.lead();
        let mut follower = Server::seated(&good, "follower");
        let run = |command: &str| etcd.ctl(&command.split(' ').collect::<Vec<_>>());
        for command in [
            "user add root:root",
            "user grant-role root root",
            "user add peg:sesame",
            "role add peg",
            "role grant-permission peg --prefix readwrite tentpeg/",
            "user grant-role peg peg",
            "auth enable",
        ] {
            run(command);
        }
        term.commit(&[put("k", "1")]).unwrap();
        // This makes etcd forget every token.
        run("auth disable");
        run("auth enable");
        term.commit(&[put("k", "2")]).unwrap();
        follower.sees("k", "2");

        let refused = [
            (Config { login: login("hunter2"), ..good.clone() }, "authentication failed"),
            (Config { login: None, ..good.clone() }, "denies access"),
            (Config { prefix: "elsewhere".into(), ..good.clone() }, "permission denied"),
            (Config { ca_file: Some(our_cert.into()), ..good.clone() }, "invalid peer certificate"),
            (Config { cert_file: None, key_file: None, ..good.clone() }, "unavailable"),
        ];
        let refused =
            refused.map(|(config, expected)| (Server::start(&config, expected), expected));
        for (mut server, expected) in refused {
            let message = server.complaint().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
        let missing = Config { key_file: Some(scratch().join("missing.key")), ..good };
        let error = Seat::open(&missing, &scratch(), Vec::new()).unwrap_err();
        assert!(error.to_string().contains("missing.key"), "{error}");
    });
}
