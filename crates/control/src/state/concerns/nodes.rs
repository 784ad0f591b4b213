//! Nodes that are down, that run what the server does not know, or whose drains do not end.

use std::time::Duration;

use model::{Drain, Node, NodeStatus, Timestamp, counted};

use super::{About, Cause, Concern, Severity, State};

/// How long the stops at a drain's deadline get.
const DEADLINE_PATIENCE: Duration = Duration::from_secs(60);
/// How long a drain with no deadline may take. It is the default deadline.
const DRAIN_PATIENCE: Duration = Duration::from_secs(3600);

impl State {
    pub(super) fn node_concerns(&self, now: Timestamp) -> Vec<Concern> {
        let of = |node| [self.down(node), self.unsettled_work(node), self.stuck_drain(node, now)];
        self.nodes(..).flat_map(|node| of(node)).flatten().collect()
    }

    fn down(&self, node: &Node) -> Option<Concern> {
        let id = node.info.id;
        if node.status != NodeStatus::Down || self.foreign(id).is_some() {
            return None;
        }
        let allocs = self.node_allocations(id).filter(|alloc| !Self::has_left(alloc)).count();
        let claims = self.node_claims(id).count();
        let (severity, why) = match (allocs, claims) {
            (0, 0) => {
                (Severity::Notice, "it is down, and nothing waits for it to return".to_owned())
            }
            _ => {
                let (allocs, claims) = (counted(allocs, "allocation"), counted(claims, "claim"));
                let fence = format!("`tentpeg node fence {}`", id.short());
                let why = format!(
                    "it is down, with {allocs} that may still be running and {claims} on volumes; \
                     if it is powered off, say so with {fence}"
                );
                (Severity::Critical, why)
            }
        };
        let concern = Concern::new(severity, Cause::NodeDown, About::Node(id), why);
        Some(Concern { since: Some(node.status_changed_at), ..concern })
    }

    fn unsettled_work(&self, node: &Node) -> Option<Concern> {
        let id = node.info.id;
        let (foreign, work) = (self.foreign(id), self.unknown_work(id));
        let why = model::rejoin_advice(id, foreign, &work)?;
        let cause = if foreign.is_some() { Cause::NodeForeign } else { Cause::UnknownWork };
        let count = work.values().filter(|fate| fate.is_none()).count().max(1);
        Some(Concern { count, ..Concern::new(Severity::Warning, cause, About::Node(id), why) })
    }

    fn stuck_drain(&self, node: &Node, now: Timestamp) -> Option<Concern> {
        let drain = node.drain.as_ref().filter(|_| node.status == NodeStatus::Ready)?;
        let id = node.info.id;
        let left = || {
            self.node_allocations(id).filter(|it| !Self::has_left(it) && !self.outstays(drain, it))
        };
        let is_pinned = || left().any(|it| it.is_wanted() && self.immovable_volume(it).is_some());
        let trouble = drain_trouble(drain, now, is_pinned)?;
        let rest = match left().count() {
            0 => self.unreleased(node, |_| false)?,
            count => format!("it waits for {}", counted(count, "allocation")),
        };
        let why = format!("its drain {trouble}: {rest} (`tentpeg why {}`)", id.short());
        let concern = Concern::new(Severity::Warning, Cause::DrainStuck, About::Node(id), why);
        Some(Concern { since: Some(drain.started_at), ..concern })
    }
}

fn drain_trouble(
    drain: &Drain,
    now: Timestamp,
    is_pinned: impl Fn() -> bool,
) -> Option<&'static str> {
    match drain.force_at {
        Some(at) => (now.since(at) >= DEADLINE_PATIENCE).then_some("is past its deadline"),
        None if is_pinned() => {
            Some("has no deadline, and some of its work has data that cannot move")
        }
        None => (now.since(drain.started_at) >= DRAIN_PATIENCE)
            .then_some("has no deadline, and has taken over an hour"),
    }
}
