//! The mount root: what plugins have mounted there, and the executor's marks beside it.

use std::collections::{BTreeMap, BTreeSet};

use model::controller::{Code, Fault};
use model::{ClaimId, PluginId, Usage, VolumeHandle};
use reconcile::{Level, VolumeAction, VolumeSeen};

/// It outlasts the agent, `data_dir` and the run directory, and goes with a reboot.
#[derive(Debug, Default)]
pub struct Mounts {
    pub marks: BTreeMap<VolumeHandle, VolumeSeen>,
    pub stages: BTreeMap<VolumeHandle, Mount>,
    pub targets: BTreeMap<ClaimId, Mount>,
    /// Volumes that their guards have shut down since they were last staged.
    pub shut_down: BTreeSet<VolumeHandle>,
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub handle: VolumeHandle,
    pub usage: Usage,
    /// A stranger has unmounted it, which its plugin does not know.
    pub has_vanished: bool,
}

impl Mount {
    pub fn new(handle: &VolumeHandle, usage: &Usage) -> Self {
        Self { handle: handle.clone(), usage: usage.clone(), has_vanished: false }
    }
}

/// A Docker plugin mounts where it likes, and the executor binds that at the target.
fn is_bound_by_executor(handle: &VolumeHandle) -> bool {
    handle.plugin.starts_with(PluginId::DOCKER_PREFIX)
}

impl Mounts {
    pub fn all(&self) -> impl Iterator<Item = &Mount> {
        self.stages.values().chain(self.targets.values())
    }

    pub fn targets_of(&self, handle: &VolumeHandle) -> impl Iterator<Item = (&ClaimId, &Mount)> {
        self.targets.iter().filter(move |(_, mount)| mount.handle == *handle)
    }

    pub fn mounted_at(&self, claim: &ClaimId) -> Option<&Mount> {
        self.targets.get(claim).filter(|mount| !mount.has_vanished)
    }

    pub fn is_marked(&self, handle: &VolumeHandle, claim: &ClaimId) -> bool {
        self.marks.get(handle).is_some_and(|marks| marks.claims.contains_key(claim))
    }

    pub(super) fn look(&self, handle: &VolumeHandle) -> VolumeSeen {
        let mut seen = self.marks.get(handle).cloned().unwrap_or_default();
        let has_vanished = self.stages.get(handle).is_some_and(|it| it.has_vanished);
        if seen.stage == Level::Up && (has_vanished || self.shut_down.contains(handle)) {
            seen.stage = Level::Falling;
        }
        for (claim, (level, _)) in &mut seen.claims {
            if *level == Level::Up && self.mounted_at(claim).is_none() {
                *level = Level::Falling;
            }
        }
        seen
    }

    /// What the executor does before it calls the plugin.
    pub fn before_call(
        &mut self,
        handle: &VolumeHandle,
        action: &VolumeAction,
    ) -> Result<(), String> {
        match action {
            VolumeAction::Look | VolumeAction::Grow { .. } => {}
            VolumeAction::Stage(..) => self.marks_of(handle).stage = Level::Rising,
            VolumeAction::Publish { claim, tag, .. } => {
                self.marks_of(handle).claims.insert(claim.clone(), (Level::Rising, tag.clone()));
            }
            VolumeAction::Unpublish { claim, tag, .. } => {
                self.marks_of(handle).claims.insert(claim.clone(), (Level::Falling, tag.clone()));
                if is_bound_by_executor(handle) {
                    self.targets.remove(claim);
                }
            }
            VolumeAction::Unstage(..) => match self.marks_of(handle) {
                marks if marks.claims.is_empty() => marks.stage = Level::Falling,
                _ => return Err("a claim's mark is still there".to_owned()),
            },
        }
        Ok(())
    }

    /// What a CSI plugin does on the host.
    pub fn serve(&mut self, handle: &VolumeHandle, action: &VolumeAction) -> Result<(), Fault> {
        match action {
            VolumeAction::Stage(_, terms) => {
                self.shut_down.remove(handle);
                self.stages.insert(handle.clone(), Mount::new(handle, &terms.usage));
            }
            VolumeAction::Publish { claim, terms, .. } if self.mounted_at(claim).is_none() => {
                if self.stages.get(handle).is_none_or(|stage| stage.has_vanished) {
                    return Err(Fault::new(Code::FailedPrecondition, "it is not staged"));
                }
                self.targets.insert(claim.clone(), Mount::new(handle, &terms.usage));
            }
            VolumeAction::Look | VolumeAction::Publish { .. } | VolumeAction::Grow { .. } => {}
            VolumeAction::Unpublish { claim, .. } => drop(self.targets.remove(claim)),
            VolumeAction::Unstage(..) => drop(self.stages.remove(handle)),
        }
        Ok(())
    }

    /// What the executor does once the plugin has answered that all is well.
    pub fn after_call(
        &mut self,
        handle: &VolumeHandle,
        action: &VolumeAction,
    ) -> Result<(), String> {
        // A new stage is a new mount, even for a Docker plugin, which is not called for one.
        if matches!(action, VolumeAction::Stage(..)) {
            self.shut_down.remove(handle);
        }
        match action {
            VolumeAction::Look | VolumeAction::Grow { .. } => {}
            VolumeAction::Stage(..) => self.marks_of(handle).stage = Level::Up,
            VolumeAction::Publish { claim, tag, terms, .. } => {
                if is_bound_by_executor(handle) {
                    self.targets.insert(claim.clone(), Mount::new(handle, &terms.usage));
                }
                self.mounted_at(claim).ok_or("nothing is mounted at the target")?;
                self.marks_of(handle).claims.insert(claim.clone(), (Level::Up, tag.clone()));
            }
            VolumeAction::Unpublish { claim, .. } => {
                self.marks_of(handle).claims.remove(claim);
            }
            VolumeAction::Unstage(..) => self.marks_of(handle).stage = Level::Down,
        }
        self.marks.retain(|_, marks| *marks != VolumeSeen::default());
        Ok(())
    }

    fn marks_of(&mut self, handle: &VolumeHandle) -> &mut VolumeSeen {
        self.marks.entry(handle.clone()).or_default()
    }
}
