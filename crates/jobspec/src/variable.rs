//! Reads a variable's specification, in HCL1. It holds secrets, so an error never quotes a line.

use api::Variable;

use crate::source::Quoting;
use crate::{Diagnostics, Source, hcl1};

/// It takes all that `var get -out=hcl` prints.
pub fn parse_variable(source: &Source) -> Result<Variable, Diagnostics> {
    let document = hcl1::parse_with(source, Quoting::Forbidden)?;
    let mut body = document.body();
    let variable = Variable {
        namespace: body.string("namespace")?.unwrap_or_default(),
        path: body.string("path")?.unwrap_or_default(),
        create_index: body.integer("create_index")?.unwrap_or_default(),
        modify_index: body.integer("modify_index")?.unwrap_or_default(),
        create_time: body.integer("create_time")?.unwrap_or_default(),
        modify_time: body.integer("modify_time")?.unwrap_or_default(),
        items: body.map("items")?,
        lock: None,
    };
    body.finish()?;
    Ok(variable)
}
