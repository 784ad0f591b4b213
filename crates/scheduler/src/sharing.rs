//! Which uses of one volume can go on at the same time.

use model::{AccessMode, Capability, NodeId, Usage, VolumeKind};

/// All that decides whether two claims conflict. However many claims a volume has, it has few uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    capability: Capability,
    writes: bool,
    /// `None` in a mode that spans nodes.
    node: Option<NodeId>,
}

impl Use {
    pub fn new(capability: Capability, read_only: bool, node: NodeId) -> Self {
        let writes = !read_only && !capability.access.is_read_only();
        Self { capability, writes, node: (!capability.access.spans_nodes()).then_some(node) }
    }

    pub fn of(usage: &Usage, node: NodeId) -> Self {
        Self::new(usage.capability, usage.read_only, node)
    }

    pub fn conflicts_with(self, other: Self, kind: &VolumeKind) -> bool {
        let both_write_under = |mode| {
            self.writes
                && other.writes
                && [self, other].iter().any(|it| it.capability.access == mode)
        };
        match kind {
            // A directory can be bound any number of times, in any mix of modes.
            VolumeKind::Host { .. } => both_write_under(AccessMode::SingleNodeSingleWriter),
            VolumeKind::Csi => {
                self.capability != other.capability
                    || self.capability.access.is_exclusive()
                    || self.node != other.node
                    || both_write_under(AccessMode::MultiNodeSingleWriter)
            }
        }
    }
}
