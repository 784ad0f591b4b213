//! Blocks as they stand once `dynamic` is expanded.

use std::rc::Rc;

use super::shape;
use crate::hcl2::ast::{Block, Body, Expression};
use crate::hcl2::{Evaluator, Value};
use crate::{Diagnostics, Location};

/// One block, written out or generated.
pub struct Instance<'a> {
    pub name: &'a str,
    pub labels: Vec<String>,
    pub location: &'a Location,
    pub body: &'a Body,
}

impl<'a> From<&'a Block> for Instance<'a> {
    fn from(block: &'a Block) -> Self {
        Self {
            name: &block.name,
            labels: block.labels.clone(),
            location: &block.location,
            body: &block.body,
        }
    }
}

/// The name of the blocks that `block` stands for.
pub fn name_of(block: &Block) -> &str {
    block.labels.first().filter(|_| block.name == "dynamic").unwrap_or(&block.name)
}

/// Calls `visit` with each block that `block` stands for, while its iterator is in scope.
pub fn expand(
    block: &Block,
    evaluator: &mut Evaluator,
    visit: &mut dyn FnMut(&mut Evaluator, Instance) -> Result<(), Diagnostics>,
) -> Result<(), Diagnostics> {
    let location = &block.location;
    evaluator.charge(location.text().len(), location)?;
    if block.name != "dynamic" {
        return visit(evaluator, block.into());
    }
    shape::labels(&block.name, &block.labels, true, location)?;
    shape::check(&block.body, &["for_each", "iterator", "labels"], &["content"])?;
    let [content] = block.body.blocks.as_slice() else {
        return Err(location.error("a dynamic block needs exactly one content block").into());
    };
    shape::labels(&content.name, &content.labels, false, &content.location)?;
    let name = name_of(block);
    let iterator: Rc<str> =
        block.body.attribute("iterator").map_or(Ok(name), iterator_name)?.into();
    let for_each = shape::required(&block.body, "for_each", location)?;
    let collection = evaluator.evaluate(for_each)?;
    for (key, value) in collection.pairs().map_err(for_each.location.blame())? {
        let element = Value::object([("key".into(), key), ("value".into(), value)].into());
        evaluator.bind(Rc::clone(&iterator), element);
        let outcome = labels(block, evaluator).and_then(|labels| {
            visit(evaluator, Instance { name, labels, location, body: &content.body })
        });
        evaluator.unbind();
        outcome?;
    }
    Ok(())
}

fn iterator_name(expression: &Expression) -> Result<&str, Diagnostics> {
    let error =
        || expression.location.error("the iterator must be one name, without quotes").into();
    expression.keyword().ok_or_else(error)
}

fn labels(block: &Block, evaluator: &mut Evaluator) -> Result<Vec<String>, Diagnostics> {
    let Some(labels) = block.body.attribute("labels") else { return Ok(Vec::new()) };
    let label = |label: &Value| Ok(label.to_text()?.to_string());
    Ok(evaluator.read(labels, |list| list.elements()?.iter().map(label).collect())?)
}
