//! Where logins come from, and how a registry takes them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use oci::LoginSources;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};
use testimage::{Image, Registry};

use crate::harness::{Ask, Node, assert_may_pass, assert_unfit};
use crate::web::{Message, Server};

const REFRESH_TOKEN: &str = "refresh me";

fn small_image() -> Option<Image> {
    Some(Image::empty()?.layer(|root| fs::write(root.join("a"), "").unwrap()))
}

fn basic() -> String {
    BASE64_STANDARD.encode(format!("{}:{}", Registry::USER, Registry::PASSWORD))
}

fn node_with_file(content: &Value) -> Node {
    let file = tempfile::NamedTempFile::new_in(testkit::scratch()).unwrap().keep().unwrap().1;
    fs::write(&file, content.to_string()).unwrap();
    Node::with(|registries| registries.logins.file = Some(file))
}

/// Puts it on `PATH`, in the test's own mount namespace.
fn install_helper(name: &str, script: &str) {
    let directory = Path::new("/usr/local/bin");
    if !testkit::mounts().iter().any(|mount| mount.path == directory) {
        let mut mount = Command::new("mount");
        assert!(mount.args(["-t", "tmpfs", "tmpfs"]).arg(directory).status().unwrap().success());
    }
    let path = directory.join(format!("docker-credential-{name}"));
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_login_comes_from_the_job_the_file_or_a_helper() {
    testkit::isolated(|| {
        let (Some(registry), Some(image)) = (Registry::start(), small_image()) else { return };
        let (host, name) = (&registry.address, registry.push(&image, "app:1"));
        let answer = json!({ "Username": Registry::USER, "Secret": Registry::PASSWORD });
        install_helper("good", &format!(r#"[ "$1 $(cat)" = "get {host}" ] && echo '{answer}'"#));
        install_helper("empty", "echo credentials not found in native keychain; exit 1");
        install_helper("broken", "echo the vault is sealed; exit 3");
        let helped = |name: &str| Node::with(|it| it.logins.helper = Some(name.to_owned()));

        assert_unfit(Node::new().pull(&name), "refused a pull with no login");
        let in_file = json!({ "auths": { format!("https://{host}/v2/"): { "auth": basic() } } });
        let refused = node_with_file(&in_file).ask(&name, Ask::password("hunter2"));
        assert!(!format!("{refused:?}").contains("hunter2"));
        assert_unfit(refused, "refused the job's login");
        node_with_file(&in_file).pull(&name).unwrap();
        node_with_file(&json!({ "credHelpers": { host: "good" } })).pull(&name).unwrap();
        node_with_file(&json!({ "auths": { host: {} }, "credsStore": "good" }))
            .pull(&name)
            .unwrap();
        helped("good").pull(&name).unwrap();

        assert_unfit(helped("empty").pull(&name), "refused a pull with no login");
        assert_may_pass(helped("broken").pull(&name), "the vault is sealed");
        assert_may_pass(helped("absent").pull(&name), "docker-credential-absent cannot be run");

        let spoiled = testkit::scratch().join("spoiled.json");
        fs::write(&spoiled, "{").unwrap();
        let (file, helper) = (Some(spoiled), Some("good".to_owned()));
        let named = LoginSources { file: file.clone(), default_file: None, helper: helper.clone() };
        assert_may_pass(Node::with(|it| it.logins = named).pull(&name), "it is not JSON");
        let default = LoginSources { file: None, default_file: file, helper };
        Node::with(|it| it.logins = default).pull(&name).unwrap();
    });
}

/// Signs tokens as the registry expects them.
struct Authority {
    key: EcdsaKeyPair,
    certificate: rcgen::Certificate,
}

impl Authority {
    fn new() -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        Self {
            certificate: own.self_signed(&key).unwrap(),
            key: EcdsaKeyPair::from_pkcs8(algorithm, &key.serialize_der(), &random).unwrap(),
        }
    }

    fn token(&self, repositories: &[&str], expiry: u64) -> String {
        let access = repositories
            .iter()
            .map(|name| json!({ "type": "repository", "name": name, "actions": ["pull", "push"] }));
        let chain = [BASE64_STANDARD.encode(self.certificate.der())];
        let parts = [
            json!({ "typ": "JWT", "alg": "ES256", "x5c": chain }),
            json!({ "iss": "tests", "aud": "tests", "exp": expiry, "access": Vec::from_iter(access) }),
        ];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }
}

#[test]
fn tokens_are_had_with_a_password_an_identity_token_or_nothing() {
    testkit::isolated(|| {
        let (authority, bundle) = (Arc::new(Authority::new()), testkit::scratch().join("ca.pem"));
        fs::write(&bundle, authority.certificate.pem()).unwrap();
        let signer = authority.clone();
        let tokens = Server::start(move |request| {
            let form = Vec::from_iter(url::form_urlencoded::parse(&request.body).into_owned());
            let refresh = form.iter().find(|(key, _)| key == "refresh_token").map(|(_, it)| &**it);
            let (key, repositories) = match (request.header("authorization"), refresh) {
                (None, None) => ("token", &["public"][..]),
                (Some(it), _) if it.ends_with(&basic()) => ("token", &["public", "private"][..]),
                (_, Some(REFRESH_TOKEN)) => ("access_token", &["private"][..]),
                _ => return Message::answer(401, &[], b""),
            };
            let grant = json!({ key: signer.token(repositories, u32::MAX.into()) });
            Message::answer(200, &[], grant.to_string().as_bytes())
        });
        let registry = Registry::start_with(5000, |config| {
            config["http"].as_object_mut().unwrap().remove("tls");
            config["auth"] = json!({ "token": {
                "realm": format!("http://{}/token", tokens.address),
                "service": "tests", "issuer": "tests", "rootcertbundle": bundle,
            } });
        });
        let (Some(registry), Some(image)) = (registry, small_image()) else { return };
        let [public, private] = ["public:1", "private:1"].map(|name| registry.push(&image, name));
        let granted = || tokens.requests("tentpeg/").len();

        Node::new().pull(&public).unwrap();
        let scoped = "/token?scope=repository%3Apublic%3Apull&service=tests";
        assert_eq!((granted(), tokens.requests("tentpeg/")[0].subject()), (1, scoped));
        assert_unfit(Node::new().pull(&private), "refused a pull with no login");
        Node::new().ask(&private, Ask::password(Registry::PASSWORD)).unwrap();
        let identity =
            json!({ "auths": { &registry.address: { "identitytoken": REFRESH_TOKEN } } });
        node_with_file(&identity).pull(&private).unwrap();

        assert_unfit(Node::new().ask(&public, Ask::password("wrong")), "refused the job's login");
        let soft = Ask { may_be_anonymous: true, ..Ask::default() };
        Node::new().ask(&public, Ask { password: Some("wrong"), ..soft.clone() }).unwrap();
        Node::with(|it| it.logins.helper = Some("absent".into())).ask(&public, soft).unwrap();

        // The first token has expired by the time that a blob is asked for.
        let has_expired = AtomicBool::new(false);
        let slow = Server::start(move |request| {
            let mut request = request.clone();
            if request.subject().contains("/blobs/") && !has_expired.swap(true, Ordering::Relaxed) {
                let token = request.header("authorization").unwrap().to_owned();
                let expired = format!("Bearer {}", authority.token(&["public"], 1));
                request.head = request.head.replace(&token, &expired);
            }
            request.send("127.0.0.1:5000")
        });
        let before = granted();
        Node::new().pull(&format!("{}/public:1", slow.address)).unwrap();
        assert_eq!(granted(), before + 2);
    });
}
