//! A test's hold on a plugin.

use std::path::Path;

use model::{Feature, PluginRole};
use testkit::{scratch, wait_for_ok};

use crate::state::{Store, digest};
use crate::{Call, Fault, Injected, Method, Outcome, Running, Settings, Volume, csi};

/// One storage system, with however many instances. Volumes go by the names that they were created
/// with. If the test fails, the journal is shown.
pub struct Plugin {
    store: Store,
}

impl Plugin {
    /// `directory` is taken from the test's scratch directory unless it is absolute. What is there
    /// already is kept.
    pub fn csi(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let directory =
            if directory.is_absolute() { directory.into() } else { scratch().join(directory) };
        Self { store: Store(directory) }
    }

    /// Its scope is global, or local [`Self::with`] `Feature::Topology`. It refuses the option
    /// `invalid`.
    pub fn docker(directory: impl AsRef<Path>) -> Self {
        let plugin = Self::csi(directory);
        plugin.store.change(|state| state.is_docker = true);
        plugin
    }

    #[must_use]
    pub fn with(self, feature: Feature) -> Self {
        self.configure(|settings| _ = settings.features.insert(feature));
        self
    }

    #[must_use]
    pub fn without(self, feature: Feature) -> Self {
        self.configure(|settings| _ = settings.features.remove(&feature));
        self
    }

    /// Each call that can carry secrets is denied without this one.
    #[must_use]
    pub fn needing_secret(self, key: &str, value: &str) -> Self {
        self.store.change(|state| state.secrets.insert(key.into(), digest(value)));
        self
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.store.change(|state| change(&mut state.settings));
    }

    /// The program and arguments of an instance that serves `CSI_ENDPOINT`, for a `raw_exec` task.
    /// `node` is the plugin's id for the node, and can be `${node.unique.name}` there.
    pub fn command(&self, role: PluginRole, node: &str) -> Vec<String> {
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let (program, directory) = (text(&std::env::current_exe().unwrap()), text(&self.store.0));
        let protocol = if self.store.read().is_docker { "docker" } else { "csi" };
        // To the test runner, all after the dashes are the names of tests.
        let runner = [&program, "--exact", "--ignored", "--nocapture", "--quiet", "--"];
        let ours = ["testplugin", protocol, &directory, role.name(), node];
        runner.into_iter().chain(ours).map(str::to_owned).collect()
    }

    /// Returns once it listens.
    #[track_caller]
    pub fn start(&self, role: PluginRole, node: &str, socket: &Path) -> Running {
        Running::start(self.command(role, node), socket)
    }

    pub fn inject(&self, fault: Fault) -> Injected {
        Injected::new(&self.store, fault)
    }

    /// Tells the plugin that a node is off, so that a fenced node's volumes may be detached. It
    /// notices a reboot by itself.
    pub fn power_off(&self, node: &str) {
        self.store.change(|state| state.lose_mounts_of(node));
    }

    /// Makes a volume behind Tentpeg's back, and returns the id to register it by.
    pub fn add_volume(&self, name: &str) -> String {
        let volume = Volume { directory: self.store.new_directory(None), ..Volume::default() };
        self.store.change(|state| {
            state.volumes.insert(name.into(), volume);
            if state.is_docker { name.into() } else { csi::volume_id(name) }
        })
    }

    pub fn volume_names(&self) -> Vec<String> {
        self.store.read().volumes.into_keys().collect()
    }

    pub fn snapshot_names(&self) -> Vec<String> {
        self.store.read().snapshots.into_keys().collect()
    }

    #[track_caller]
    pub fn volume(&self, name: &str) -> Volume {
        let volume = self.store.read().volumes.remove(name);
        volume.unwrap_or_else(|| panic!("the plugin has no volume {name:?}"))
    }

    /// Until it is published, staged and attached nowhere.
    #[track_caller]
    pub fn wait_until_released(&self, name: &str) {
        wait_for_ok(&format!("{name} is released"), || {
            self.assert_no_violations();
            let volume = self.volume(name);
            if volume.is_released() { Ok(()) } else { Err(format!("{volume:#?}")) }
        });
    }

    /// Every call, probes included.
    pub fn calls(&self) -> Vec<Call> {
        self.store.calls()
    }

    /// The calls that changed a volume, or were repeats of such calls, and succeeded.
    pub fn history(&self, volume: &str) -> Vec<Method> {
        let calls = self.calls().into_iter().filter(|call| call.volume == volume);
        let done = calls.filter(|call| call.outcome == Some(Outcome::Done));
        done.map(|call| call.method).filter(|method| !method.is_read_only()).collect()
    }

    /// Until `times` calls of `method` on `volume` have succeeded.
    #[track_caller]
    pub fn wait_for(&self, method: Method, volume: &str, times: usize) {
        wait_for_ok(&format!("{method:?} of {volume} succeeds {times} times"), || {
            self.assert_no_violations();
            let is_meant = |call: &&Call| call.method == method && call.volume == volume;
            let outcomes: Vec<_> =
                self.calls().iter().filter(is_meant).map(|it| it.outcome).collect();
            let done = outcomes.iter().filter(|it| **it == Some(Outcome::Done)).count();
            if done >= times { Ok(()) } else { Err(format!("{outcomes:?}")) }
        });
    }

    /// Returns the violations, and forgets them.
    pub fn take_violations(&self) -> Vec<String> {
        self.store.change(|state| std::mem::take(&mut state.violations))
    }

    #[track_caller]
    pub fn assert_no_violations(&self) {
        let violations = self.store.read().violations;
        assert!(violations.is_empty(), "the plugin was wronged:\n{}", violations.join("\n"));
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- calls to {} ----", self.store.0.display());
            for Call { method, volume, node, place, outcome } in self.calls() {
                eprintln!("{node}: {method:?} {volume} {place} -> {outcome:?}");
            }
            self.store.read().violations.iter().for_each(|it| eprintln!("violation: {it}"));
        }
    }
}
