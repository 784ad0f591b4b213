//! The commands on ACL policies, roles and tokens.
//!
//! New ids and secrets come with the command. The core's own generator is seeded, and what it has
//! made gives away what it will make.

use std::time::Duration;

use model::acl::{Rules, SecretHash, TokenKind};
use model::{AccessorId, Index, PolicyName, RoleId, Timestamp, Workloads};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AclCommand {
    /// Makes a management token: once, and again if `reset` is the index of the last bootstrap.
    Bootstrap {
        accessor: AccessorId,
        secret: SecretHash,
        reset: Option<Index>,
    },
    PutPolicy {
        name: PolicyName,
        description: String,
        source: String,
        rules: Rules,
        workloads: Option<Workloads>,
    },
    DeletePolicy(PolicyName),
    CreateRole(RoleTerms),
    UpdateRole(RoleTerms),
    DeleteRole(RoleId),
    CreateToken {
        terms: TokenTerms,
        secret: SecretHash,
    },
    /// An expiry of `None` leaves it as it is.
    UpdateToken(TokenTerms),
    DeleteToken(AccessorId),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RoleTerms {
    pub id: RoleId,
    pub name: String,
    pub description: String,
    pub policies: Vec<PolicyName>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenTerms {
    pub accessor: AccessorId,
    pub name: String,
    pub kind: TokenKind,
    pub policies: Vec<PolicyName>,
    pub roles: Vec<RoleLink>,
    pub is_global: bool,
    pub expiry: Option<Expiry>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RoleLink {
    Id(RoleId),
    Name(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    At(Timestamp),
    /// From the token's creation.
    After(Duration),
}
