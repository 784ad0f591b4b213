//! Access control: policies, roles and tokens, and what they allow.

mod capability;
mod permissions;
mod records;
mod rules;
mod variables;

pub use capability::*;
pub use permissions::*;
pub use records::*;
pub use rules::*;

pub use crate::{AccessorId, PolicyName, RoleId};
