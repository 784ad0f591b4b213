//! The two ways to divide a cluster: namespaces for jobs, and pools for nodes.

use serde::{Deserialize, Serialize};

use crate::{Meta, NamespaceName, PoolName, Stamps};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    pub name: NamespaceName,
    pub description: String,
    pub meta: Meta,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePool {
    pub name: PoolName,
    pub description: String,
    pub meta: Meta,
    pub stamps: Stamps,
}
