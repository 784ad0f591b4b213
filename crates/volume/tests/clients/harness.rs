//! Requests with plain defaults, and a plugin with a client for it.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use model::controller::{Answer, Call, Code, Fault, Shape};
use model::protocol::MountTerms;
use model::{
    AccessMode, AttachmentMode, Backing, Capability, NodeId, PluginFacts, PluginRole, Properties,
    Secrets, SizeRange, Usage,
};
use testkit::scratch;
use testplugin::{Plugin, Running};
use volume::csi;

pub const PASSWORD: &str = "correct \"horse\" battery";

/// The body may block: tasks that it spawns go on.
#[track_caller]
pub fn isolated(body: impl Future<Output = ()>) {
    testkit::isolated(|| tokio::runtime::Runtime::new().unwrap().block_on(body));
}

pub fn node_id() -> NodeId {
    "00000000-0000-4000-8000-000000000001".parse().unwrap()
}

pub fn properties<const N: usize>(pairs: [(&str, &str); N]) -> Properties {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

pub fn secrets() -> Secrets {
    Secrets(properties([("password", PASSWORD)]))
}

pub fn usage(access: AccessMode) -> Usage {
    let capability = Capability { access, attachment: AttachmentMode::FileSystem };
    Usage { capability, read_only: false, mount_options: Default::default() }
}

pub fn shape(parameters: Properties) -> Shape {
    let capabilities = vec![usage(AccessMode::SingleNodeWriter).capability];
    Shape { capabilities, parameters, ..Shape::default() }
}

pub fn create(name: &str, parameters: Properties) -> Call {
    Call::Create {
        name: name.into(),
        size: SizeRange { min: 4096, max: 0 },
        shape: shape(parameters),
        topology: Default::default(),
        content: None,
        secrets: secrets(),
    }
}

pub fn delete(volume: &str) -> Call {
    Call::Delete { volume: volume.into(), secrets: secrets() }
}

pub fn validate(volume: &str, parameters: Properties) -> Call {
    let (context, shape) = (Properties::new(), shape(parameters));
    Call::Validate { volume: volume.into(), context, shape, secrets: secrets() }
}

#[track_caller]
pub fn backing(answer: Result<Answer, Fault>) -> Backing {
    match answer {
        Ok(Answer::Volume(backing)) => backing,
        other => panic!("{other:?} is no volume"),
    }
}

pub fn terms(backing: &Backing, access: AccessMode) -> MountTerms {
    MountTerms {
        usage: usage(access),
        context: backing.context.clone(),
        publish_context: Properties::new(),
        secrets: secrets(),
        grow_to: 0,
    }
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T, Fault>, code: Code, text: &str) {
    let fault = outcome.unwrap_err();
    assert!(fault.code == code && fault.message.contains(text), "{fault:?}");
}

pub fn is_mounted(path: &Path) -> bool {
    testkit::mounts().iter().any(|mount| mount.path == path)
}

/// Has the plugins see a new boot, with none of the test's mounts left.
pub fn reboot() {
    for mount in testkit::mounts().iter().rev() {
        if mount.path.starts_with(scratch()) && mount.path != scratch() {
            linux::mount::detach(&mount.path).unwrap();
        }
    }
    let boot_id = scratch().join("boot_id");
    fs::write(&boot_id, "0badb007-0000-4000-8000-000000000000\n").unwrap();
    rustix::mount::mount_bind(boot_id, "/proc/sys/kernel/random/boot_id").unwrap();
}

/// A process of allocation `alloc`, which has bound `source` in a mount namespace of its own.
pub fn task_holding(source: &Path, alloc: &str) -> Child {
    let place = scratch().join(format!("in-task-{alloc}"));
    fs::create_dir_all(&place).unwrap();
    let script = r#"mount --bind "$0" "$1" && touch "$1.ready" && exec sleep 1000"#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "--propagation=slave", "sh", "-c", script]).args([source, &place]);
    let child = command.env("NOMAD_ALLOC_ID", alloc).spawn().unwrap();
    testkit::wait_until("the task has its mount", || place.with_extension("ready").exists());
    child
}

pub fn end(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// One node's monolith of the strict CSI plugin.
pub struct Csi {
    pub running: Running,
    pub client: csi::Client,
    pub facts: PluginFacts,
}

/// A volume, and all that one node needs in order to mount it.
#[derive(Clone)]
pub struct Held {
    pub id: String,
    pub terms: MountTerms,
    pub staging: PathBuf,
}

impl Csi {
    pub async fn start(plugin: &Plugin, node: &str) -> Self {
        let socket = scratch().join(node).join("csi.sock");
        let running = plugin.start(PluginRole::Monolith, node, &socket);
        let client = csi::Client::new(socket);
        Self { running, facts: client.probe(PluginRole::Monolith).await.unwrap(), client }
    }

    pub async fn call(&self, call: Call) -> Result<Answer, Fault> {
        self.client.call(&call, &self.facts).await
    }

    pub async fn create(&self, name: &str, access: AccessMode) -> Held {
        let backing = backing(self.call(create(name, Properties::new())).await);
        let staging = self.target(&format!("staging-{name}"));
        fs::create_dir_all(&staging).unwrap();
        Held { terms: terms(&backing, access), id: backing.external_id, staging }
    }

    /// Creates, attaches and stages it.
    pub async fn staged(&self, name: &str, access: AccessMode) -> Held {
        let mut held = self.create(name, access).await;
        self.attach(&mut held).await.unwrap();
        self.stage(&held).await.unwrap();
        held
    }

    pub fn target(&self, name: &str) -> PathBuf {
        scratch().join(&self.facts.node_id).join(name)
    }

    pub async fn attach(&self, held: &mut Held) -> Result<(), Fault> {
        let MountTerms { usage, context, secrets, .. } = held.terms.clone();
        let (volume, node) = (held.id.clone(), self.facts.node_id.clone());
        match self.call(Call::Attach { volume, node, usage, context, secrets }).await? {
            Answer::Attached { publish_context } => held.terms.publish_context = publish_context,
            other => panic!("{other:?} is no attachment"),
        }
        Ok(())
    }

    pub async fn detach(&self, held: &Held) -> Result<Answer, Fault> {
        let (volume, node) = (held.id.clone(), self.facts.node_id.clone());
        self.call(Call::Detach { volume, node, secrets: secrets() }).await
    }

    pub async fn stage(&self, held: &Held) -> Result<(), Fault> {
        self.client.stage(&held.id, &held.staging, &held.terms, &self.facts).await
    }

    pub async fn unstage(&self, held: &Held) -> Result<(), Fault> {
        self.client.unstage(&held.id, &held.staging, Some(&held.terms), &self.facts).await
    }

    pub async fn publish(&self, held: &Held, target: &str) -> Result<(), Fault> {
        let target = self.target(target);
        self.client.publish(&held.id, &held.staging, &target, &held.terms, &self.facts).await
    }

    pub async fn unpublish(&self, held: &Held, target: &str) -> Result<(), Fault> {
        self.client.unpublish(&held.id, &self.target(target), Some(&held.terms)).await
    }
}
