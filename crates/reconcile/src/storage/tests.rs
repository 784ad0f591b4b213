//! The planning of one volume, in states that the simulator's workloads do not reach.

use std::sync::Arc;
use std::time::Duration;

use model::controller::Fault;
use model::protocol::{MountTerms, Permit};
use model::{AccessMode, AttachmentMode, Capability, PluginFacts, Sharing, Usage, VolumeKey};

use super::*;
use crate::StepKind;

fn plugin() -> Plugin {
    let endpoint = Endpoint { plugin: "p".into(), role: PluginRole::Monolith, task: None };
    Plugin {
        endpoint,
        facts: Arc::new(PluginFacts { node_id: "here".into(), ..Default::default() }),
        mounts_at: None,
    }
}

fn id(number: u128) -> ClaimId {
    ClaimId { alloc: AllocId::from_u128(number), label: "data".into() }
}

fn claim(access: AccessMode, read_only: bool, is_host_volume: bool) -> Claim {
    let capability = Capability { access, attachment: AttachmentMode::FileSystem };
    let usage = Usage { capability, read_only, mount_options: Default::default() };
    let volume = VolumeKey { namespace: "default".into(), id: "v".into() };
    let tag = Tag { volume, sharing: Sharing::of(&usage, is_host_volume) };
    let (context, publish_context, secrets) = Default::default();
    let terms = MountTerms { usage, context, publish_context, secrets, grow_to: 0 };
    let user = User { need: Need::Mount, presence: Presence::Gone };
    Claim { permit: Some(Permit::Granted(Arc::new(terms))), user, ..Claim::new(tag) }
}

fn running(claim: Claim) -> Claim {
    Claim {
        level: Level::Up,
        user: User { need: Need::Keep, presence: Presence::Running },
        ..claim
    }
}

fn staged(claims: impl IntoIterator<Item = Claim>) -> Volume {
    let claims = (0..).map(id).zip(claims).collect();
    Volume { stage: Level::Up, is_checked: true, claims, ..Volume::default() }
}

fn next(volume: &mut Volume) -> Option<VolumeAction> {
    let (journal, now) = (&Journal::default(), Uptime::default());
    volume.plan(&Around { plugin: Ok(plugin()), journal, has_errand: false, now }).action
}

#[test]
fn a_sole_writer_waits_for_any_writer_among_the_readers() {
    use AccessMode::*;
    for (access, is_host_volume, has_one_writer) in [
        (MultiNodeSingleWriter, false, true),
        (SingleNodeSingleWriter, true, true),
        (SingleNodeWriter, true, false),
        (MultiNodeMultiWriter, false, false),
    ] {
        for is_reader in [false, true] {
            let claim = |read_only| claim(access, read_only, is_host_volume);
            let holders = [true, true, false].map(|read_only| running(claim(read_only)));
            let mut volume = staged(holders.into_iter().chain([claim(is_reader)]));
            assert_eq!(next(&mut volume).is_none(), has_one_writer && !is_reader, "{access:?}");
        }
    }
}

#[test]
fn a_dead_stage_is_taken_down_and_rests_before_its_next_try() {
    let mut volume = staged([claim(AccessMode::SingleNodeWriter, false, false)]);
    volume.stage = Level::Rising;
    for (step, result) in
        [(StepKind::Stage, StepResult::Unfit("dead".into())), (StepKind::Unstage, StepResult::Done)]
    {
        let action = next(&mut volume).unwrap();
        assert_eq!(action.kind(), step);
        volume.finished(&action, result, Uptime::default());
    }
    assert_eq!(next(&mut volume), None);
    let wait = VolumeWait::Retry { step: StepKind::Stage, error: "dead".into() };
    assert_eq!(volume.claims[&id(0)].wait, Some(wait));
}

#[test]
fn a_step_replans_only_the_allocation_that_it_was_for() {
    let shared = || claim(AccessMode::SingleNodeMultiWriter, false, false);
    let mut volume = staged([running(shared()), shared(), shared()]);
    let (publish, handle) = (next(&mut volume).unwrap(), first_of(&"p".into()));
    let mut storage = Storage { volumes: [(handle.clone(), volume)].into(), ..Storage::default() };
    storage.finished(Step::Volume(handle, publish), StepResult::Done, Uptime::default());
    assert_eq!(storage.touched, [id(1).alloc].into());
}

#[test]
fn a_plugin_that_is_away_keeps_its_name_for_the_node_and_is_seldom_probed() {
    let (Plugin { endpoint, facts, .. }, now) = (plugin(), Uptime::default());
    let mut plugins = Plugins::default();
    plugins.set_standing([endpoint.clone()].into());
    let may_be_here = |plugins: &Plugins| {
        ["here", "there"].map(|name| plugins.may_call_this_node(&endpoint.plugin, name))
    };
    assert_eq!(may_be_here(&plugins), [true, true]);
    plugins.probed(&endpoint, StepResult::Probed(facts), now);
    for (code, seconds) in [(Code::NotSent, 30), (Code::Unavailable, 2)] {
        for _ in 0..20 {
            plugins.probed(&endpoint, StepResult::Faulted(Fault::new(code, "no")), now);
        }
        assert_eq!(plugins.wake_at(), Some(now + Duration::from_secs(seconds)));
    }
    assert_eq!(may_be_here(&plugins), [true, false]);
}
