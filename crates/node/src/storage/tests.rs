//! The steps on real mounts, with `mkdir` as the plugin.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use linux::mount::{is_mount_point, mounts_under, unmount};
use model::call::HoldingKind;
use model::controller::{Code, Shape};
use model::protocol::MountTerms;
use model::{AccessMode, AttachmentMode, Capability, ClaimId, PluginRole, Usage, VolumeKey};
use reconcile::{Level, Tag, VolumeSeen};
use rustix::mount::MountFlags;
use testkit::{isolated, scratch};
use uuid::Uuid;

use super::*;
use crate::sighting::Owner;

struct Node {
    storage: Storage,
    runtime: tokio::runtime::Runtime,
}

/// A volume with one claim.
struct Used {
    handle: VolumeHandle,
    claim: ClaimId,
    target: PathBuf,
}

impl Node {
    /// Each has a boot of its own.
    fn new() -> Self {
        let config = Config::new(scratch().join("data"));
        fs::create_dir_all(&config.data_dir).unwrap();
        let (layout, id) = (Layout::open(&config.data_dir).unwrap(), Uuid::new_v4());
        let storage = Storage::new(&config, &layout, Disks::new(), id.into(), id.into());
        Self { storage, runtime: tokio::runtime::Runtime::new().unwrap() }
    }

    fn plugin(&self) -> Plugin {
        let (plugin, role) = (PluginId::MKDIR.into(), PluginRole::Monolith);
        let endpoint = Endpoint { plugin, role, task: None };
        Plugin { endpoint, facts: Arc::new(self.storage.mkdir.facts()), mounts_at: None }
    }

    fn create(&self, name: &str, parameters: &[(&str, &str)]) -> Result<PathBuf, Fault> {
        let parameters =
            parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let answer = self.storage.mkdir.call(&Call::Create {
            name: name.to_owned(),
            size: Default::default(),
            shape: Shape { parameters, ..Shape::default() },
            topology: Default::default(),
            content: None,
            secrets: Default::default(),
        })?;
        let Answer::Volume(backing) = answer else { panic!("{answer:?}") };
        Ok(backing.external_id.into())
    }

    fn delete(&self, path: &Path) -> Result<Answer, Fault> {
        let volume = path.display().to_string();
        self.storage.mkdir.call(&Call::Delete { volume, secrets: Default::default() })
    }

    fn act(&self, used: &Used, action: VolumeAction) -> StepResult {
        self.runtime.block_on(self.storage.act(&used.handle, &action))
    }

    fn mount(&self, source: &Path) -> Used {
        let handle = VolumeHandle { plugin: "mkdir".into(), id: source.display().to_string() };
        let claim = ClaimId { alloc: Uuid::new_v4().into(), label: "../a label".into() };
        let used = Used { target: self.storage.layout.claim_target(&claim), handle, claim };
        let [stage, publish] = self.way_up(&used);
        for action in [stage, publish.clone(), publish] {
            assert_eq!(self.act(&used, action), StepResult::Done);
        }
        used
    }

    fn way_up(&self, used: &Used) -> [VolumeAction; 2] {
        let access = AccessMode::SingleNodeWriter;
        let capability = Capability { access, attachment: AttachmentMode::FileSystem };
        let terms = Arc::new(MountTerms {
            usage: Usage { capability, read_only: false, mount_options: Default::default() },
            context: Default::default(),
            publish_context: Default::default(),
            secrets: Default::default(),
            grow_to: 0,
        });
        let stage = VolumeAction::Stage(self.plugin(), terms.clone());
        let (plugin, claim) = (self.plugin(), used.claim.clone());
        let publish = VolumeAction::Publish { plugin, claim, tag: tag(), terms, is_repeat: true };
        [stage, publish]
    }

    fn unpublish(&self, used: &Used) -> StepResult {
        let (plugin, claim, tag) = (self.plugin(), used.claim.clone(), tag());
        let (is_repeat, is_shared) = (false, false);
        self.act(
            used,
            VolumeAction::Unpublish { plugin, claim, tag, terms: None, is_repeat, is_shared },
        )
    }

    fn release(&self, used: &Used) {
        assert_eq!(self.unpublish(used), StepResult::Done);
        assert_eq!(self.act(used, VolumeAction::Unstage(self.plugin(), None)), StepResult::Done);
        assert_eq!(
            self.act(used, VolumeAction::Look),
            StepResult::VolumeSeen(VolumeSeen::default())
        );
    }

    fn level(&self, used: &Used) -> Level {
        match self.act(used, VolumeAction::Look) {
            StepResult::VolumeSeen(seen) => seen.claims[&used.claim].0,
            result => panic!("{result:?}"),
        }
    }

    fn leaks(&self) -> Vec<HoldingKind> {
        let seen = self.storage.survey().unwrap().into_iter();
        seen.filter(|it| it.owner == Owner::Nobody).map(|it| it.kind).collect()
    }
}

fn tag() -> Tag {
    Tag {
        volume: VolumeKey { namespace: "default".into(), id: "db".into() },
        sharing: model::Sharing::Exclusive,
    }
}

fn mount(file_system: &str, place: &Path, options: &str) {
    fs::create_dir_all(place).unwrap();
    let options = CString::new(options).unwrap();
    rustix::mount::mount("test", place, file_system, MountFlags::empty(), &*options).unwrap();
}

/// It is hung until the result is dropped, and then dead.
fn mount_fuse(place: &Path) -> File {
    let device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
    mount("fuse", place, &format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd()));
    device
}

#[test]
fn a_volume_goes_up_and_down_and_leaves_its_own_mounts_and_nothing_else() {
    isolated(|| {
        let node = Node::new();
        let source = node.create("db", &[]).unwrap();
        mount("tmpfs", &source.join("inner"), "");
        let used = node.mount(&source);
        fs::write(used.target.join("inner/rows"), "every row").unwrap();
        assert_eq!((node.level(&used), node.leaks()), (Level::Up, vec![]));
        assert_eq!(node.storage.volumes().unwrap(), [used.handle.clone()].into());
        assert!(matches!(node.storage.vacate(), Err(Error::Left { .. })));

        let user = File::open(&used.target).unwrap();
        assert!(matches!(node.unpublish(&used), StepResult::Failed(why) if why.contains("busy")));
        assert!(is_mount_point(&used.target).unwrap() && node.level(&used) == Level::Falling);
        let early = node.act(&used, VolumeAction::Unstage(node.plugin(), None));
        assert!(matches!(early, StepResult::Failed(_)), "{early:?}");

        drop(user);
        node.release(&used);
        node.storage.vacate().unwrap();
        assert!(!Path::new("/run/tentpeg-mounts").exists());
        assert_eq!(fs::read_to_string(source.join("inner/rows")).unwrap(), "every row");
    });
}

#[test]
fn a_mount_that_is_gone_dead_or_of_another_boot_is_falling_and_a_hung_one_is_not() {
    isolated(|| {
        if !Path::new("/dev/fuse").exists() {
            return testkit::skip("needs /dev/fuse");
        }
        let node = Node::new();
        let used = node.mount(&node.create("db", &[]).unwrap());
        assert_eq!(Node::new().level(&used), Level::Falling);
        unmount(&used.target).unwrap();
        assert_eq!(node.level(&used), Level::Falling);

        let daemon = mount_fuse(&used.target);
        assert_eq!(node.level(&used), Level::Up);
        drop(daemon);
        testkit::wait_until("it is seen to be dead", || node.level(&used) == Level::Falling);
        let _user = rustix::fs::open(&used.target, rustix::fs::OFlags::PATH, 0.into()).unwrap();
        node.release(&used);
    });
}

#[test]
fn a_dead_mount_is_not_marked_up_again() {
    isolated(|| {
        if !Path::new("/dev/fuse").exists() {
            return testkit::skip("needs /dev/fuse");
        }
        let node = Node::new();
        let used = node.mount(&node.create("db", &[]).unwrap());
        for place in [&node.storage.layout.staging(&used.handle), &used.target] {
            drop(mount_fuse(place));
        }
        for action in node.way_up(&used) {
            let is_refused = || matches!(node.act(&used, action.clone()), StepResult::Unfit(_));
            testkit::wait_until("it is seen to be dead", is_refused);
        }
        assert_eq!(node.level(&used), Level::Falling);
    });
}

#[test]
fn any_user_can_pass_through_the_root_whatever_the_umask() {
    isolated(|| {
        rustix::process::umask(0o077.into());
        let storage = Node::new().storage;
        storage.root.prepare().unwrap();
        for directory in storage.layout.mount_root.ancestors().take(2) {
            assert_eq!(directory.metadata().unwrap().mode() & 0o777, 0o711, "{directory:?}");
        }
    });
}

#[test]
fn a_file_system_that_is_shut_down_is_falling() {
    isolated(|| {
        for maker in ["mkfs.ext4", "mkfs.xfs"] {
            let Some(maker) = testkit::program(maker) else { return };
            let (node, image) = (Node::new(), scratch().join("image"));
            let source = node.create("db", &[]).unwrap();
            File::create(&image).unwrap().set_len(320 << 20).unwrap();
            assert!(Command::new(maker).arg("-q").arg(&image).status().unwrap().success());
            let mounted = Command::new("mount").arg("-oloop").args([&image, &source]).status();
            assert!(mounted.unwrap().success());
            let used = node.mount(&source);
            assert_eq!(node.level(&used), Level::Up);

            linux::file_system::shut_down(&source).unwrap();
            assert_eq!(node.level(&used), Level::Falling);
            node.release(&used);
            unmount(&source).unwrap();
            fs::remove_file(image).unwrap();
        }
    });
}

#[test]
fn a_bad_mark_fails_only_its_own_volume_and_a_mount_with_no_mark_is_a_leak() {
    isolated(|| {
        let node = Node::new();
        let [bad, good] = ["bad", "good"].map(|name| node.mount(&node.create(name, &[]).unwrap()));
        let mark = bad.target.with_file_name("mark").read_link().unwrap();
        fs::write(&mark, r#"{"format":2}"#).unwrap();

        for result in [node.act(&bad, VolumeAction::Look), node.unpublish(&bad)] {
            assert!(
                matches!(&result, StepResult::Failed(why) if why.contains("claim.")),
                "{result:?}"
            );
        }
        assert_eq!((node.level(&good), node.storage.volumes().unwrap().len()), (Level::Up, 2));
        assert_eq!(node.leaks(), [HoldingKind::Mark, HoldingKind::Mount]);
        fs::remove_file(mark).unwrap();
        assert_eq!(node.leaks(), [HoldingKind::Mount]);
        node.release(&bad);
        assert_eq!(node.leaks(), []);
    });
}

#[test]
fn an_unstage_waits_out_any_mount_in_the_staging_directory_and_keeps_any_file() {
    isolated(|| {
        let node = Node::new();
        let used = node.mount(&node.create("db", &[]).unwrap());
        assert_eq!(node.unpublish(&used), StepResult::Done);
        let staging = node.storage.layout.staging(&used.handle);
        for place in [staging.clone(), staging.join("deep")] {
            mount("tmpfs", &place, "");
            let refusal = StepResult::Failed(format!("{} is still mounted", place.display()));
            assert_eq!(node.act(&used, VolumeAction::Unstage(node.plugin(), None)), refusal);
            unmount(&place).unwrap();
        }
        fs::write(staging.join("deep/rows"), "every row").unwrap();
        node.release(&used);

        let stray = node.storage.layout.strays().read_dir().unwrap().next().unwrap().unwrap();
        assert!(stray.path().join("deep/rows").exists() && !staging.exists());
        assert_eq!(node.leaks(), [HoldingKind::Directory]);
        assert_eq!(mounts_under(&node.storage.layout.mount_root).unwrap().len(), 1);
    });
}

#[test]
fn mkdir_makes_a_directory_once_and_deletes_only_its_own() {
    isolated(|| {
        let node = Node::new();
        let path = node.create("db", &[("mode", "2750"), ("uid", "7"), ("gid", "8")]).unwrap();
        assert_eq!(path, scratch().join("data-volumes/host_volumes/db"));
        assert_eq!(node.create("db", &[]).unwrap(), path);
        let made = path.metadata().unwrap();
        assert_eq!((made.mode() & 0o7777, made.uid(), made.gid()), (0o2750, 7, 8));
        for (name, parameters) in [
            ("..", ("uid", "0")),
            ("a/b", ("uid", "0")),
            ("a", ("uid", "-1")),
            ("a", ("mode", "8")),
            ("a", ("owner", "0")),
        ] {
            assert_eq!(node.create(name, &[parameters]).unwrap_err().code, Code::Invalid, "{name}");
        }

        mount("tmpfs", &path.join("inner"), "");
        fs::write(path.join("inner/rows"), "every row").unwrap();
        for foreign in [path.join("inner"), path.with_file_name(".."), scratch()] {
            node.delete(&foreign).unwrap();
        }
        assert_eq!(node.delete(&path).unwrap_err().code, Code::FailedPrecondition);
        assert!(path.join("inner/rows").exists());
        unmount(&path.join("inner")).unwrap();
        assert!(node.delete(&path).is_ok() && !path.exists() && node.delete(&path).is_ok());
    });
}

#[test]
fn paths_fit_csi_and_sockets_whatever_the_names() {
    isolated(|| {
        let (layout, long) = (Node::new().storage.layout, "/".repeat(1000));
        let alloc = Uuid::new_v4().into();
        let target = |label: &str| layout.claim_target(&ClaimId { alloc, label: label.into() });
        let handle = VolumeHandle { plugin: long.as_str().into(), id: long.clone() };
        for path in [target(&long), target(&"x".repeat(24)), layout.staging(&handle)] {
            assert!(path.as_os_str().len() <= 128 && path.components().count() == 7, "{path:?}");
        }
        assert!(layout.plugin_socket(alloc, &long.as_str().into()).as_os_str().len() < 108);
    });
}
