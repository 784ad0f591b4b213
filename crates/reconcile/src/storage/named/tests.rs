//! Named volumes' claims, on a host where every step succeeds.

use std::collections::BTreeMap;
use std::time::Duration;

use model::controller::{Call, Code};
use model::protocol::{Assignment, ClaimOrder, Errand, Permit};
use model::{AccessMode, AttachmentMode, Capability, ClusterId, ErrandId, Grant, PluginRole};
use model::{Uptime, Usage};

use super::*;
use crate::StepKind::{self, LookAtVolume, Publish, Stage, Unpublish, Unstage};
use crate::journal::Journal;
use crate::storage::{Endpoint, Level, Need, Presence, User, VolumeSeen, VolumeWait};
use crate::{Ledger, Step, StepResult};

const NOW: Uptime = Uptime(0);
const ONE: AllocId = AllocId::MIN;
const TWO: AllocId = AllocId::MAX;

#[derive(Default)]
struct Node {
    storage: Storage,
    journal: Journal,
    ledger: Ledger,
    /// What a look finds.
    marks: VolumeSeen,
}

fn handle() -> VolumeHandle {
    VolumeHandle { plugin: "docker.disks".into(), id: "data".into() }
}

fn terms() -> Arc<MountTerms> {
    let (access, attachment) = (AccessMode::SingleNodeMultiWriter, AttachmentMode::FileSystem);
    let (capability, mount_options) = (Capability { access, attachment }, Default::default());
    let usage = Usage { capability, read_only: false, mount_options };
    let (context, publish_context, secrets) = Default::default();
    Arc::new(MountTerms { usage, context, publish_context, secrets, grow_to: 0 })
}

impl Node {
    fn with_plugin(mut self) -> Self {
        let endpoint = Endpoint { plugin: handle().plugin, role: PluginRole::Monolith, task: None };
        self.storage.set_standing_plugins([endpoint.clone()].into());
        self.storage.finished(Step::Probe(endpoint), StepResult::Probed(Arc::default()), NOW);
        self
    }

    fn name(&mut self, alloc: AllocId) {
        let claim = NamedClaim { task: "main".into(), handle: handle(), terms: terms() };
        self.storage.grant_named(alloc, vec![claim]);
    }

    fn hear(&mut self, claims: Vec<ClaimOrder>, errands: Vec<Errand>) {
        let assignment = Assignment {
            cluster: ClusterId::MAX,
            epoch: Default::default(),
            index: Default::default(),
            sequence: self.storage.has_heard.into(),
            heartbeat_interval: Duration::ZERO,
            jobs: Vec::new(),
            allocs: Vec::new(),
            forgotten: Vec::new(),
            unwanted: Vec::new(),
            claims,
            errands,
        };
        self.storage.obey(&assignment, &mut self.journal);
    }

    /// Returns the steps that come of it.
    fn set(&mut self, alloc: AllocId, need: Need, presence: Presence) -> Vec<StepKind> {
        self.storage.set_user(alloc, |_| User { need, presence });
        let (mut taken, mut steps) = (Vec::new(), Vec::new());
        loop {
            self.storage.plan_volumes(&mut self.journal, NOW, &mut steps);
            if let Some(write) = self.journal.next_write(&BTreeMap::new(), NOW) {
                write.into_iter().for_each(|change| self.ledger.apply(change));
                let (_, debts) = self.journal.written(Ok(()), NOW);
                debts.iter().for_each(|id| self.storage.debt_written(id));
                continue;
            }
            let Some(step) = steps.pop() else { return taken };
            let result = match step.kind() {
                LookAtVolume => StepResult::VolumeSeen(self.marks.clone()),
                _ => StepResult::Done,
            };
            taken.push(step.kind());
            self.storage.finished(step, result, NOW);
        }
    }

    fn waits(&self, alloc: AllocId) -> Vec<VolumeWait> {
        let waits = self.storage.waits_of(alloc, &Grant::default(), true);
        waits.into_iter().map(|(_, wait)| wait).collect()
    }
}

fn found_at(level: Level) -> Node {
    let id = ClaimId { alloc: ONE, label: NamedClaim::label(&"main".into(), &handle()) };
    let marks = VolumeSeen { stage: level, claims: [(id, (level, Tag::named(&handle())))].into() };
    let mut node = Node { marks, ..Node::default() }.with_plugin();
    node.storage.take_inventory(&[handle()].into());
    node
}

#[test]
fn a_claim_is_mounted_and_released_with_no_word_from_the_server_or_to_it() {
    let mut node = Node::default().with_plugin();
    node.name(ONE);
    node.hear(Vec::new(), Vec::new());
    assert_eq!(node.waits(ONE).len(), 1);
    assert_eq!(node.set(ONE, Need::Mount, Presence::Gone), [Stage, Publish]);
    assert_eq!((node.waits(ONE), node.ledger.debts.len()), (vec![], 1));

    assert_eq!(node.set(ONE, Need::Release, Presence::Possible), []);
    assert_eq!(node.set(ONE, Need::Release, Presence::Gone), [Unpublish, Unstage]);
    assert!(node.storage.volumes.is_empty() && node.ledger.debts.is_empty());
    assert!(node.storage.news().claims.is_empty());
}

#[test]
fn a_plugin_that_never_comes_holds_up_its_task_and_is_owed_nothing() {
    let mut node = Node::default();
    node.hear(Vec::new(), Vec::new());
    node.name(ONE);
    assert_eq!(node.set(ONE, Need::Mount, Presence::Gone), []);
    assert!(matches!(node.waits(ONE)[..], [VolumeWait::Plugin { .. }]));
    assert!(node.ledger.debts.is_empty());
    assert_eq!(node.set(ONE, Need::Release, Presence::Gone), []);
    assert!(!node.storage.may_have_claims(ONE, None));
}

#[test]
fn a_claim_from_an_earlier_boot_is_undone_before_it_is_made_again() {
    let mut node = found_at(Level::Falling);
    node.name(ONE);
    let steps = node.set(ONE, Need::Mount, Presence::Gone);
    assert_eq!(steps, [LookAtVolume, Unpublish, Unstage, Stage, Publish]);
}

/// moby #41686.
#[test]
fn a_user_that_only_a_mark_speaks_of_keeps_its_volume_from_being_deleted() {
    let mut node = found_at(Level::Up);
    assert_eq!(node.set(ONE, Need::Keep, Presence::Running), [LookAtVolume]);
    let call = Arc::new(Call::Delete { volume: handle().id, secrets: Default::default() });
    node.hear(Vec::new(), vec![Errand { id: ErrandId::MAX, plugin: handle().plugin, call }]);
    node.storage.run_errands(true, &mut Vec::new());
    let answers = node.storage.news().errands;
    assert!(matches!(&answers[..], [(_, Err(fault))] if fault.code == Code::FailedPrecondition));
}

#[test]
fn a_named_user_and_a_single_writer_of_one_volume_take_turns() {
    let mut node = Node::default().with_plugin();
    node.hear(Vec::new(), Vec::new());
    node.name(ONE);
    node.set(ONE, Need::Mount, Presence::Gone);
    node.set(ONE, Need::Keep, Presence::Running);
    let order = ClaimOrder {
        lease: None,
        id: ClaimId { alloc: TWO, label: "data".into() },
        volume: VolumeKey { namespace: "default".into(), id: "registered".into() },
        handle: handle(),
        sharing: Sharing::SoleWriter,
        permit: Permit::Granted(terms()),
    };
    node.hear(vec![order], Vec::new());
    assert_eq!(node.set(TWO, Need::Mount, Presence::Gone), []);
    assert_eq!(node.set(ONE, Need::Release, Presence::Gone), [Unpublish, Unstage, Stage, Publish]);

    node.set(TWO, Need::Keep, Presence::Running);
    node.name(ONE);
    assert_eq!(node.set(ONE, Need::Mount, Presence::Gone), []);
    assert_eq!(node.waits(ONE), [VolumeWait::Holder(TWO)]);
}
