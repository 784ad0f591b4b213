//! Local values, which may refer to each other in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::shape;
use crate::Diagnostic;
use crate::hcl2::Evaluator;
use crate::hcl2::ast::{Attribute, Block};

/// Evaluates each local. One that needs another is put aside until that is done, and then
/// evaluated afresh, so that a long chain takes no stack. Of two with one name, the later wins.
pub fn define<'a>(
    blocks: impl Iterator<Item = &'a Block>,
    evaluator: &mut Evaluator,
) -> Result<(), Diagnostic> {
    let mut in_order = Vec::new();
    for block in blocks {
        shape::flat(block)?;
        in_order.extend(&block.body.attributes);
    }
    let by_name: BTreeMap<&str, &Attribute> =
        in_order.iter().map(|local| (&*local.name, *local)).collect();
    evaluator.pending_locals = by_name.keys().copied().map(Rc::from).collect();
    let mut started = BTreeSet::new();
    for first in in_order {
        let mut waiting =
            Vec::from_iter(started.insert(&*first.name).then(|| by_name[&*first.name]));
        while let Some(&local) = waiting.last() {
            match (evaluator.evaluate(&local.value), evaluator.needed_local.take()) {
                (Ok(value), _) => {
                    evaluator.pending_locals.remove(&*local.name);
                    evaluator.locals.insert(local.name.as_str().into(), value);
                    waiting.pop();
                }
                (Err(error), None) => return Err(error),
                (Err(error), Some(name)) => {
                    let needed = by_name[&*name];
                    if !started.insert(&needed.name) {
                        return Err(Diagnostic { message: cycle(&waiting, &name), ..error });
                    }
                    waiting.push(needed);
                }
            }
        }
    }
    Ok(())
}

fn cycle(waiting: &[&Attribute], name: &str) -> String {
    let members = waiting.iter().map(|local| &*local.name).skip_while(|member| *member != name);
    let members: Vec<_> = members.chain([name]).map(|member| format!("local.{member}")).collect();
    format!("locals refer to each other in a cycle: {}", members.join(" -> "))
}
