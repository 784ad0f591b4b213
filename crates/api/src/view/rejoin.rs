//! What `node rejoin` has to settle on a node.

use std::collections::BTreeMap;

use model::{AllocId, Fate, Foreign, NodeId};

/// A node's allocations that the server does not know, each with any order about it.
type UnknownWork = BTreeMap<AllocId, Option<Fate>>;

pub fn unknown_allocs(work: &UnknownWork) -> BTreeMap<String, String> {
    let standing = |fate: &Option<Fate>| match fate {
        None => "undecided",
        Some(Fate::Keep) => "kept",
        Some(Fate::Stop) => "stopping",
    };
    work.iter().map(|(id, fate)| (id.to_string(), standing(fate).to_owned())).collect()
}

/// What waits for an operator, and how it is settled.
pub fn rejoin_advice(
    node: NodeId,
    foreign: Option<&Foreign>,
    work: &UnknownWork,
) -> Option<String> {
    let rejoin = format!("`tentpeg node rejoin -keep|-stop {}`", node.short());
    match foreign {
        Some(Foreign { cluster, is_invited: true, .. }) => {
            Some(format!("it has been accepted, and has yet to leave cluster {cluster}"))
        }
        Some(Foreign { cluster, .. }) => Some(format!(
            "it belongs to cluster {cluster}: restore a snapshot of that, or move it with {rejoin}"
        )),
        None => (work.values().any(Option::is_none)).then(|| {
            format!("it has unknown allocations, which run on: settle them with {rejoin}")
        }),
    }
}

pub fn why_unknown(work: &UnknownWork) -> impl Iterator<Item = String> {
    work.iter().map(|(alloc, fate)| {
        let order = match fate {
            None => "",
            Some(Fate::Keep) => ", and an operator has kept",
            Some(Fate::Stop) => ", and an operator has ordered to stop",
        };
        format!("it runs allocation {}, which the server never heard of{order}", alloc.short())
    })
}
