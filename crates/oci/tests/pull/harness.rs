//! A node's store, and images that are made byte by byte.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use model::RegistryLogin;
use oci::{
    CancellationToken, Digest, Image, Progress, PullError, Puller, Registries, RegistrySettings,
    Request,
};
use serde_json::{Value, json};
use testimage::Registry;

use crate::web::Message;

pub struct Node {
    pub puller: Puller,
    pub directory: PathBuf,
    pub events: Mutex<Vec<String>>,
}

/// What a task asks for, beside a name.
#[derive(Clone, Default)]
pub struct Ask {
    pub pin: Option<&'static str>,
    pub force: bool,
    pub password: Option<&'static str>,
    pub may_be_anonymous: bool,
    pub timeout: Option<Duration>,
    pub archive: Option<PathBuf>,
    pub cancel: CancellationToken,
}

impl Ask {
    pub fn pin(pin: &'static str) -> Self {
        Self { pin: Some(pin), ..Self::default() }
    }

    pub fn password(password: &'static str) -> Self {
        Self { password: Some(password), ..Self::default() }
    }
}

impl Node {
    pub fn new() -> Self {
        Self::with(|_| ())
    }

    pub fn with(edit: impl FnOnce(&mut Registries)) -> Self {
        Self::at(&tempfile::tempdir_in(testkit::scratch()).unwrap().keep(), edit)
    }

    pub fn with_settings(host: &str, settings: RegistrySettings) -> Self {
        Self::with(|registries| drop(registries.hosts.insert(host.to_owned(), settings)))
    }

    pub fn at(directory: &Path, edit: impl FnOnce(&mut Registries)) -> Self {
        let certificates = testkit::scratch().join("certs.d");
        let mut registries = Registries { certificates, ..Registries::default() };
        edit(&mut registries);
        let puller = Puller::new(directory, registries);
        Self { puller, directory: directory.to_owned(), events: Mutex::default() }
    }

    pub fn pull(&self, name: &str) -> Result<Image, PullError> {
        self.ask(name, Ask::default())
    }

    pub fn ask(&self, name: &str, ask: Ask) -> Result<Image, PullError> {
        let own_pin = Digest::of(name.as_bytes());
        let pin = ask.pin.unwrap_or(own_pin.hex());
        let login = ask.password.map(|password| RegistryLogin {
            username: Registry::USER.into(),
            password: password.into(),
            server_address: String::new(),
        });
        let open = || Ok(fs::File::open(ask.archive.as_ref().unwrap()).unwrap());
        self.puller.acquire(Request {
            pin,
            reference: &name.parse().unwrap(),
            archive: ask.archive.as_ref().and(Some(&open)),
            force: ask.force,
            login: login.as_ref(),
            may_be_anonymous: ask.may_be_anonymous,
            timeout: ask.timeout.unwrap_or(testkit::PATIENCE),
            cancel: &ask.cancel,
            report: &|progress: Progress| self.events.lock().unwrap().push(progress.to_string()),
        })?;
        Ok(self.puller.store.pinned(pin).unwrap().unwrap())
    }

    /// How many of its events hold `text`.
    pub fn told(&self, text: &str) -> usize {
        self.events.lock().unwrap().iter().filter(|event| event.contains(text)).count()
    }

    /// How many entries one of the store's directories has.
    pub fn count(&self, directory: &str) -> usize {
        fs::read_dir(self.directory.join("v1").join(directory)).map_or(0, Iterator::count)
    }
}

#[track_caller]
pub fn assert_unfit(outcome: Result<Image, PullError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(words) && !error.may_pass(), "{error}");
}

#[track_caller]
pub fn assert_may_pass(outcome: Result<Image, PullError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(words) && error.may_pass(), "{error}");
}

/// What the topmost layer that has it holds at `path`.
pub fn read(image: &Image, path: &str) -> String {
    image.layers.iter().rev().find_map(|layer| fs::read_to_string(layer.join(path)).ok()).unwrap()
}

/// An uncompressed layer. A path that ends in a slash is a directory of mode 0750.
pub fn layer(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, text) in entries {
        let mut header = tar::Header::new_gnu();
        if path.ends_with('/') {
            header.set_entry_type(tar::EntryType::Directory);
        }
        header.set_size(text.len() as u64);
        header.set_mode(0o750);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        builder.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// A real registry with neither TLS nor logins, so that a test can write to it and stand before it.
pub struct Open(pub Registry);

impl Open {
    pub fn start(port: u16) -> Option<Self> {
        let registry = Registry::start_with(port, |config| {
            config.as_object_mut().unwrap().remove("auth");
            config["http"].as_object_mut().unwrap().remove("tls");
        });
        registry.map(Self)
    }

    pub fn name(&self, tag: &str) -> String {
        format!("{}/app:{tag}", self.0.address)
    }

    /// Pushes `app:TAG`, and gives the descriptor of its manifest.
    pub fn push(&self, tag: &str, layers: &[&[u8]]) -> Value {
        self.push_edited(tag, layers, |_| ())
    }

    /// `edit` may change the image's configuration.
    pub fn push_edited(&self, tag: &str, layers: &[&[u8]], edit: impl FnOnce(&mut Value)) -> Value {
        let diff_ids = Vec::from_iter(layers.iter().map(|layer| Digest::of(layer)));
        let mut config = json!({ "os": "linux", "rootfs": { "diff_ids": diff_ids } });
        edit(&mut config);
        let layers = layers.iter().map(|layer| self.blob("layer.v1.tar", layer));
        let config = self.blob("config.v1+json", config.to_string().as_bytes());
        let manifest = json!({ "config": config, "layers": Vec::from_iter(layers) });
        self.document(tag, "manifest.v1+json", manifest)
    }

    pub fn push_index(&self, tag: &str, entries: &[Value]) -> Value {
        self.document(tag, "index.v1+json", json!({ "manifests": entries }))
    }

    /// Where it keeps a blob.
    pub fn file(&self, digest: &Digest) -> PathBuf {
        let hex = digest.hex();
        self.0.storage().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    fn document(&self, tag: &str, kind: &str, mut fields: Value) -> Value {
        fields["schemaVersion"] = 2.into();
        let json = fields.to_string();
        self.write("PUT", &format!("/v2/app/manifests/{tag}"), kind, json.as_bytes());
        descriptor(kind, json.as_bytes())
    }

    fn blob(&self, kind: &str, content: &[u8]) -> Value {
        let begun = self.write("POST", "/v2/app/blobs/uploads/", kind, b"");
        let upload = begun.header("location").unwrap();
        self.write("PUT", &format!("{upload}&digest={}", Digest::of(content)), kind, content);
        descriptor(kind, content)
    }

    fn write(&self, method: &str, target: &str, kind: &str, body: &[u8]) -> Message {
        let host = format!("Host: {}", self.0.address);
        let kind = format!("Content-Type: application/vnd.oci.image.{kind}");
        let request = Message::new(&format!("{method} {target} HTTP/1.1"), &[&host, &kind], body);
        let answer = request.send(&self.0.address);
        assert!(answer.subject().starts_with('2'), "{}", String::from_utf8_lossy(&answer.body));
        answer
    }
}

fn descriptor(kind: &str, content: &[u8]) -> Value {
    let kind = format!("application/vnd.oci.image.{kind}");
    json!({ "mediaType": kind, "digest": Digest::of(content), "size": content.len() })
}
