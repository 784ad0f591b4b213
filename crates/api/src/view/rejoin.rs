//! What `node rejoin` has to settle on a node.

use std::collections::BTreeMap;

use model::{Fate, UnknownWork};

pub fn unknown_allocs(work: &UnknownWork) -> BTreeMap<String, String> {
    let standing = |fate: &Option<Fate>| match fate {
        None => "undecided",
        Some(Fate::Keep) => "kept",
        Some(Fate::Stop) => "stopping",
    };
    work.iter().map(|(id, fate)| (id.to_string(), standing(fate).to_owned())).collect()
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
