//! The storage behind a story's volumes, and what it shows when asked behind Tentpeg's back.

use std::fs;
use std::path::{Path, PathBuf};

use model::PluginRole;
use testkit::{scratch, wait_until};
use testplugin::{Method, Plugin, Running};

use crate::harness::{Agent, Program, Volume, volume};

const CSI_SOCKET: &str = "/run/strict/csi.sock";
const DOCKER_SOCKET: &str = "/run/docker/plugins/strict.sock";

/// The volumes of `local` are XFS, which grows while mounted on any host. It allows none smaller.
pub const FIRST_BYTES: u64 = 300 << 20;
pub const GROWN_BYTES: u64 = 400 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Local,
    Csi,
    Docker,
}

pub struct Backend {
    pub kind: Kind,
    strict: Option<(Plugin, Running)>,
}

impl Backend {
    pub fn start(kind: Kind) -> Self {
        let start = |plugin: Plugin, socket: &str| {
            let running = plugin.start(PluginRole::Monolith, "node", Path::new(socket));
            (plugin, running)
        };
        let strict = match kind {
            Kind::Local => None,
            Kind::Csi => Some(start(Plugin::csi("strict"), CSI_SOCKET)),
            Kind::Docker => Some(start(Plugin::docker("strict"), DOCKER_SOCKET)),
        };
        Self { kind, strict }
    }

    pub fn node_config(&self) -> String {
        let block = format!(r#"csi_plugin "strict" {{ endpoint = "unix://{CSI_SOCKET}" }}"#);
        format!("client {{\n{}\n}}", if self.kind == Kind::Csi { &block } else { "" })
    }

    pub fn plugin_id(&self) -> &'static str {
        match self.kind {
            Kind::Local => "local",
            Kind::Csi => "strict",
            Kind::Docker => "docker.strict",
        }
    }

    #[track_caller]
    pub fn strict(&self) -> &Plugin {
        &self.strict.as_ref().expect("the backend is a strict plugin").0
    }

    pub fn assert_no_violations(&self) {
        self.strict.iter().for_each(|(plugin, _)| plugin.assert_no_violations());
    }

    /// Docker's protocol has no sizes.
    pub fn can_grow(&self) -> bool {
        self.kind != Kind::Docker
    }

    pub fn volume(&self, id: &str, bytes: u64) -> Volume {
        let (volume, size) =
            (Volume::of_plugin(self.plugin_id(), id), format!(r#"capacity_min = "{bytes}B""#));
        match self.kind {
            Kind::Local => volume.with(&size).with(r#"mount_options { fs_type = "xfs" }"#),
            Kind::Csi => volume.with(&size),
            Kind::Docker => volume,
        }
    }

    /// Whether the one volume that is mounted has been grown on the node.
    pub fn has_grown(&self, id: &str) -> bool {
        if let Some((plugin, _)) = &self.strict {
            return plugin.volume(id).grown_to == GROWN_BYTES;
        }
        let size = |path| rustix::fs::statvfs(path).map_or(0, |it| it.f_blocks * it.f_frsize);
        volume::mounts().pop().is_some_and(|path| size(path) > FIRST_BYTES)
    }

    /// Reads a file of the one volume, which nothing may hold any more.
    #[track_caller]
    pub fn read_released(&self, node: &Agent, id: &str, file: &str) -> String {
        let Some((plugin, _)) = &self.strict else { return read_from_image(node, file) };
        let volume = plugin.volume(id);
        assert!(volume.is_released(), "{volume:#?}");
        if self.kind == Kind::Docker {
            let history = plugin.history(id);
            let count = |method| history.iter().filter(|it| **it == method).count();
            assert_eq!(count(Method::Publish), count(Method::Unpublish), "{history:?}");
        }
        fs::read_to_string(volume.directory.join(file)).unwrap()
    }

    /// Every volume that it has, whole or not.
    pub fn contents(&self, node: &Agent) -> Vec<PathBuf> {
        let names = self.strict.iter().flat_map(|(plugin, _)| plugin.volume_names());
        names.map(PathBuf::from).chain(files_of_local(node)).collect()
    }
}

fn files_of_local(node: &Agent) -> Vec<PathBuf> {
    super::stage::entries(&node.default_disk().join("volumes"))
}

/// With no replay of the log, this finds only what a clean unmount has left.
#[track_caller]
fn read_from_image(node: &Agent, file: &str) -> String {
    let mut images = files_of_local(node);
    images.retain(|path| path.extension().is_some_and(|it| it == "img"));
    let [image] = &images[..] else { panic!("there is not one image, but {images:?}") };
    let place = scratch().join("inspection");
    fs::create_dir_all(&place).unwrap();
    let (image, target) = (image.to_str().unwrap(), place.to_str().unwrap());
    Program::new("mount").run(&["-t", "xfs", "-o", "loop,ro,norecovery", image, target]).succeeds();
    let text = fs::read_to_string(place.join(file));
    Program::new("umount").run(&[target]).succeeds();
    wait_until("the inspection's loop device is gone", || volume::loop_files().is_empty());
    text.unwrap()
}
