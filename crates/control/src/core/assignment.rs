//! What an assignment says of each allocation and claim.

use std::sync::Arc;

use model::protocol::{Assigned, ClaimOrder, MountTerms, Permit};
use model::{Allocation, AttachmentStage, Claim, Dialect, Job, MountOptions, Sharing};

use crate::State;
use crate::state::AWAITS_REATTACHMENT;

/// Without its mount options, which can hold passwords: a node writes its jobs down.
pub(super) fn job_for_nodes(job: &Arc<Job>) -> Arc<Job> {
    let (mut job, none) = (job.clone(), MountOptions::default());
    if job.spec.groups.iter().flat_map(|group| &group.volumes).any(|it| it.mount_options != none) {
        let groups = Arc::make_mut(&mut job).spec.groups.iter_mut();
        groups.flat_map(|group| &mut group.volumes).for_each(|it| it.mount_options = none.clone());
    }
    job
}

pub(super) fn assigned(state: &State, alloc: &Allocation) -> Assigned {
    let dialect = || state.node(alloc.node).map_or(Dialect::LATEST, |node| node.info.dialect());
    Assigned {
        id: alloc.id,
        slot: alloc.slot.clone(),
        create_index: alloc.stamps.create_index,
        job_index: alloc.job_index,
        grant: alloc.grant.clone(),
        stop: alloc.stop.map(|stop| stop.in_dialect(dialect())),
        probation: alloc.probation,
        turn: alloc.turn,
        status: alloc.status.clone(),
        needed_by: state.needed_by(alloc),
        may_have_twin: state.may_have_twin(alloc),
    }
}

pub(super) fn claim_order(state: &State, claim: &Claim) -> Option<ClaimOrder> {
    let volume = state.volume(&claim.volume)?;
    let backing = volume.backing.as_ref()?;
    let stage = &state.attachment(&claim.volume, claim.node)?.stage;
    let permit = match (state.doubt_of(claim), stage) {
        (Some(doubt), _) if claim.is_granted => Permit::Suspended(doubt),
        (Some(doubt), _) => Permit::Withheld(Some(doubt)),
        (None, AttachmentStage::Attaching) if claim.is_granted => {
            Permit::Suspended(AWAITS_REATTACHMENT.into())
        }
        (None, AttachmentStage::Attached { publish_context }) if claim.is_granted => {
            Permit::Granted(Arc::new(MountTerms {
                usage: volume.spec.complete(&claim.usage),
                context: backing.context.clone(),
                publish_context: publish_context.clone(),
                secrets: volume.spec.secrets.clone(),
                grow_to: if volume.grows_on_nodes { backing.bytes } else { 0 },
            }))
        }
        _ => Permit::Withheld(state.withheld_for(claim)),
    };
    Some(ClaimOrder {
        id: claim.id.clone(),
        volume: claim.volume.clone(),
        handle: volume.handle()?,
        sharing: Sharing::of(&claim.usage, volume.host().is_some()),
        permit,
        lease: state.claim_lease(claim),
    })
}
