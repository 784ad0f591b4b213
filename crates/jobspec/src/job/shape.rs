//! Checks of what a block may hold, and the errors for what it may not.

use crate::hcl2::ast::{Block, Body, Expression};
use crate::{Diagnostic, Diagnostics, Location};

/// Refuses every attribute and block of `body` that is not listed.
pub fn check(body: &Body, attributes: &[&str], blocks: &[&str]) -> Result<(), Diagnostics> {
    let known = || attributes.iter().chain(blocks).copied();
    let stray_attributes = body.attributes.iter().filter(|each| !attributes.contains(&&*each.name));
    let stray_blocks = body.blocks.iter().filter(|each| !blocks.contains(&&*each.name));
    Diagnostics::check(
        (stray_attributes.map(|each| stray_attribute(&each.name, &each.location, known())))
            .chain(stray_blocks.map(|each| stray_block(&each.name, &each.location, known()))),
    )
}

/// The error for an attribute that has no place. If `known` has its name, that is as a block.
pub fn stray_attribute<'a>(
    name: &str,
    location: &Location,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Diagnostic {
    if known.clone().any(|known| known == name) {
        let error = location.error(format!("{name} is a block, not an attribute"));
        return error.with_help(format!("did you mean {name} {{ ... }}, with no equals sign?"));
    }
    location.error(format!("unknown attribute {name:?}")).suggesting(name, known)
}

/// The error for a block that has no place. If `known` has its name, that is as an attribute.
pub fn stray_block<'a>(
    name: &str,
    location: &Location,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Diagnostic {
    if known.clone().any(|known| known == name) {
        let error = location.error(format!("{name} is an attribute, not a block"));
        return error.with_help(format!("did you mean {name} = ...?"));
    }
    location.error(format!("unknown block {name:?}")).suggesting(name, known)
}

/// Refuses labels unless there is exactly one and it is `wanted`, or none and it is not.
pub fn labels(
    name: &str,
    labels: &[String],
    wanted: bool,
    location: &Location,
) -> Result<(), Diagnostic> {
    match wanted {
        _ if labels.len() == usize::from(wanted) => Ok(()),
        true => Err(location.error(format!("{name} takes one label, as in {name} \"NAME\" {{"))),
        false => Err(location.error(format!("{name} takes no label"))),
    }
}

/// Refuses labels and inner blocks, in a block that only names values.
pub fn flat(block: &Block) -> Result<(), Diagnostic> {
    labels(&block.name, &block.labels, false, &block.location)?;
    no_blocks(&block.body)
}

pub fn no_blocks(body: &Body) -> Result<(), Diagnostic> {
    let stray =
        |inner: &Block| stray_block(&inner.name, &inner.location, [&*inner.name].into_iter());
    body.blocks.first().map(stray).map_or(Ok(()), Err)
}

pub fn required<'a>(
    body: &'a Body,
    name: &str,
    location: &Location,
) -> Result<&'a Expression, Diagnostic> {
    body.attribute(name)
        .ok_or_else(|| location.error(format!("this block needs the attribute {name}")))
}
