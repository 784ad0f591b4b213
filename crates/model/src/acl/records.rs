//! Policies, roles and tokens, as they are stored.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{AccessorId, PolicyName, RoleId, Rules};
use crate::{Stamps, Timestamp, Workloads};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub name: PolicyName,
    pub description: String,
    /// The rules as they were written.
    pub source: String,
    pub rules: Arc<Rules>,
    /// The tasks that have it without any token naming it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
    pub stamps: Stamps,
}

impl Policy {
    /// The name of the policy for requests with no token.
    pub const ANONYMOUS: &str = "anonymous";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    pub id: RoleId,
    pub name: String,
    pub description: String,
    pub policies: Vec<PolicyName>,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub accessor: AccessorId,
    pub secret_hash: SecretHash,
    pub name: String,
    pub kind: TokenKind,
    /// Those that do not exist allow nothing, until they do.
    pub policies: Vec<PolicyName>,
    pub roles: Vec<RoleId>,
    /// Only kept and shown, as a cluster is one region.
    pub is_global: bool,
    pub expires_at: Option<Timestamp>,
    pub stamps: Stamps,
}

impl Token {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    Client,
    Management,
}

impl TokenKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Management => "management",
        }
    }
}

/// The SHA-256 of a token's secret. A secret is a random UUID, so it needs no salt or slow hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SecretHash([u8; 32]);

impl SecretHash {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

impl fmt::Debug for SecretHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretHash")
    }
}

impl From<SecretHash> for String {
    fn from(hash: SecretHash) -> Self {
        STANDARD.encode(hash.0)
    }
}

impl TryFrom<String> for SecretHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("a secret's hash must be 32 bytes in base64")
    }
}
