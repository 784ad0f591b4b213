//! A `docker-registry` on loopback, with TLS from a private CA.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use crate::{Image, new_directory};

/// [`Registry::USER`] and [`Registry::PASSWORD`], at bcrypt's least cost.
const HTPASSWD: &str = "puller:$2y$04$QpJ7eQzreITOGP0tSUPyfex4GWKSqhrbXFVx5Ls2Vlg69tdxMxUDW";

/// It is killed when dropped.
pub struct Registry {
    /// `127.0.0.1:PORT`
    pub address: String,
    program: PathBuf,
    directory: PathBuf,
    process: Option<Child>,
}

impl Registry {
    pub const USER: &str = "puller";
    pub const PASSWORD: &str = "open-sesame";

    /// On port 5000, behind basic auth. Without the program, the test is reported as skipped.
    pub fn start() -> Option<Self> {
        Self::start_with(5000, |_| ())
    }

    /// `edit` may change its configuration, such as by removing `auth`.
    pub fn start_with(port: u16, edit: impl FnOnce(&mut Value)) -> Option<Self> {
        let mut registry = Self {
            address: format!("127.0.0.1:{port}"),
            program: testkit::program("docker-registry")?,
            directory: new_directory("registry"),
            process: None,
        };
        registry.make_certificates();
        let path = |name| registry.directory.join(name);
        fs::write(path("htpasswd"), HTPASSWD).unwrap();
        let tls = json!({ "certificate": path("server.pem"), "key": path("server.key") });
        let mut config = json!({
            "version": 0.1,
            "storage": { "filesystem": { "rootdirectory": registry.storage() } },
            "http": { "addr": registry.address, "tls": tls },
            "auth": { "htpasswd": { "realm": "tests", "path": path("htpasswd") } },
        });
        edit(&mut config);
        fs::write(path("config.yml"), config.to_string()).unwrap();
        registry.resume();
        Some(registry)
    }

    /// Takes `REPOSITORY:TAG`, and returns the name to pull it by.
    pub fn push(&self, image: &Image, name: &str) -> String {
        self.push_with(image, name, &[])
    }

    /// Takes flags of `skopeo copy`, such as `--dest-compress-format=zstd`.
    pub fn push_with(&self, image: &Image, name: &str, flags: &[&str]) -> String {
        let name = format!("{}/{name}", self.address);
        let login = format!("--dest-creds={}:{}", Self::USER, Self::PASSWORD);
        let flags = [&[login.as_str(), "--dest-tls-verify=false"], flags].concat();
        image.copy_to(&format!("docker://{name}"), &flags);
        name
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// Starts it again, with all that it held.
    pub fn resume(&mut self) {
        let log = File::options().create(true).append(true).open(self.log_file()).unwrap();
        let mut command = Command::new(&self.program);
        command.env_clear().arg("serve").arg(self.directory.join("config.yml"));
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        self.process = Some(process);
        testkit::wait_for_ok("the registry listens", || {
            TcpStream::connect(&self.address).map_err(|_| self.log())
        });
    }

    /// Has a line for each request.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log_file()).unwrap()
    }

    /// The certificate that a client must trust, in PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.directory.join("ca.pem")
    }

    /// Where it keeps its blobs.
    pub fn storage(&self) -> PathBuf {
        self.directory.join("storage")
    }

    fn log_file(&self) -> PathBuf {
        self.directory.join("log")
    }

    fn make_certificates(&self) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let [authority_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        fs::write(self.ca_file(), authority.self_signed(&authority_key).unwrap().pem()).unwrap();
        let server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]);
        let server = server.unwrap().signed_by(&key, &Issuer::new(authority, authority_key));
        fs::write(self.directory.join("server.pem"), server.unwrap().pem()).unwrap();
        fs::write(self.directory.join("server.key"), key.serialize_pem()).unwrap();
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}
