//! The marks and mounts of one volume with one claim. On the kernel, the plugin is the strict one.

use model::protocol::MountTerms;
use model::{
    AccessMode, AttachmentMode, Capability, Feature, JobSpec, PluginFacts, Usage, VolumeGrant,
    VolumeKey, VolumeMount, VolumeRequest, VolumeSource,
};
use reconcile::Level::{self, *};
use reconcile::{Endpoint, Plugin, Tag, VolumeAction};

use super::*;

/// The task that mounts the volume.
pub const MOUNTER: &str = "mounter";
pub const PLUGIN: &str = "strict";
pub const NAME: &str = "data";

const CAPABILITY: Capability =
    Capability { access: AccessMode::SingleNodeWriter, attachment: AttachmentMode::FileSystem };

pub fn claim(attempt: &AttemptId) -> ClaimId {
    ClaimId { alloc: attempt.alloc, label: NAME.into() }
}

fn key() -> VolumeKey {
    VolumeKey { namespace: "default".into(), id: NAME.into() }
}

fn handle() -> VolumeHandle {
    VolumeHandle { plugin: PLUGIN.into(), id: format!("volume/{NAME}") }
}

pub fn give_volume(spec: &mut JobSpec, grant: &mut Grant) {
    let group = &mut spec.groups[0];
    group.volumes.push(VolumeRequest {
        label: NAME.into(),
        source: VolumeSource::Csi { id: NAME.into(), per_alloc: false },
        read_only: false,
        capability: CAPABILITY,
        mount_options: Default::default(),
    });
    group.tasks[0].volume_mounts.push(VolumeMount {
        volume: NAME.into(),
        destination: NAME.into(),
        read_only: false,
        propagation: Default::default(),
        subpath: None,
    });
    grant.volumes.insert(NAME.into(), VolumeGrant::Claimed(key()));
}

impl Story<'_> {
    /// Whether the step that makes this call is done.
    fn calls(&mut self, method: Method) -> bool {
        let endpoint = Endpoint { plugin: PLUGIN.into(), role: PluginRole::Monolith, task: None };
        let facts = PluginFacts { features: [Feature::Stage].into(), ..PluginFacts::default() };
        let plugin = Plugin { endpoint, facts: Arc::new(facts), mounts_at: None };
        let terms = Arc::new(MountTerms {
            usage: Usage {
                capability: CAPABILITY,
                read_only: false,
                mount_options: Default::default(),
            },
            context: Default::default(),
            publish_context: Default::default(),
            secrets: Default::default(),
            grow_to: 0,
        });
        let (claim, tag) =
            (claim(&self.attempt), Tag { volume: key(), sharing: model::Sharing::Exclusive });
        let (is_repeat, is_shared) = (true, false);
        let action = match method {
            Method::Stage => VolumeAction::Stage(plugin, terms),
            Method::Publish => VolumeAction::Publish { plugin, claim, tag, terms, is_repeat },
            Method::Unpublish => VolumeAction::Unpublish {
                plugin,
                claim,
                tag,
                terms: Some(terms),
                is_repeat,
                is_shared,
            },
            _ => VolumeAction::Unstage(plugin, Some(terms)),
        };
        self.host.perform(&Step::Volume(handle(), action)) == StepResult::Done
    }

    /// The levels of the stage and of the claim. The inventory has it unless both are down.
    #[track_caller]
    fn shows(&mut self, expected: (Level, Level)) {
        let look = self.host.perform(&Step::Volume(handle(), VolumeAction::Look));
        let StepResult::VolumeSeen(seen) = look else { panic!("{look:?}") };
        let claim = seen.claims.get(&claim(&self.attempt)).map_or(Down, |(level, _)| *level);
        assert_eq!((seen.stage, claim), expected);
        let StepResult::Found(found) = self.host.perform(&Step::Inventory) else { panic!() };
        assert_eq!(found.volumes.contains(&handle()), expected != (Down, Down));
    }

    #[track_caller]
    fn mounts(&mut self) {
        assert!(self.calls(Method::Stage) && self.calls(Method::Publish));
        self.shows((Up, Up));
    }

    #[track_caller]
    fn releases(&mut self) {
        assert!(self.calls(Method::Unpublish) && self.calls(Method::Unstage));
        self.shows((Down, Down));
    }
}

#[test]
fn marks_outlast_the_agent_and_its_state_and_a_claim_holds_its_stage() {
    on_both(MOUNTER, |story| {
        story.shows((Down, Down));
        story.mounts();
        story.launches();
        story.comes_to("Running, Populated");
        story.suffers(Mishap::RunDirectoryIsWiped);
        story.suffers(Mishap::AgentRestarts);
        assert!(!story.calls(Method::Unstage));
        story.shows((Up, Up));
        story.comes_to("Unrecorded, Populated");
        story.does(Action::AskToStop(None));
        story.comes_to("Interrupted, Empty");
        story.releases();
    });
}

#[test]
fn a_call_that_fails_leaves_its_mark_in_between_whether_or_not_it_had_its_effect() {
    on_both(MOUNTER, |story| {
        for has_effect in [false, true] {
            for (method, in_between, after) in [
                (Method::Stage, (Rising, Down), (Up, Down)),
                (Method::Publish, (Up, Rising), (Up, Up)),
                (Method::Unpublish, (Up, Falling), (Up, Down)),
                (Method::Unstage, (Falling, Down), (Down, Down)),
            ] {
                story.suffers(Mishap::CallFails { method, has_effect });
                assert!(!story.calls(method));
                story.suffers(Mishap::AgentRestarts);
                story.shows(in_between);
                assert!(story.calls(method));
                story.shows(after);
            }
        }
    });
}

#[test]
fn a_target_that_a_stranger_has_unmounted_is_falling_and_starts_no_task() {
    on_both(MOUNTER, |story| {
        story.mounts();
        story.suffers(Mishap::TargetIsUnmounted);
        story.shows((Up, Falling));
        story.launches();
        story.comes_to("LaunchFailed, Empty");
        story.releases();
    });
}
