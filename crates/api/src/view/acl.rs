//! ACL policies, roles and tokens.

use model::acl::{Policy, Role, Token, TokenKind};

use super::{id, time};
use crate::{AclPolicy, AclPolicyLink, AclRole, AclRoleLink, AclToken, JobAcl, duration};

pub fn acl_policy(policy: &Policy) -> AclPolicy {
    AclPolicy { rules: Some(policy.source.clone()), ..acl_policy_stub(policy) }
}

pub fn acl_policy_stub(policy: &Policy) -> AclPolicy {
    AclPolicy {
        name: policy.name.to_string(),
        description: policy.description.clone(),
        job_acl: policy.workloads.as_ref().map(|it| JobAcl {
            namespace: it.namespace.to_string(),
            job_id: id(it.job.as_ref()),
            group: id(it.group.as_ref()),
            task: id(it.task.as_ref()),
        }),
        create_index: policy.stamps.create_index.0,
        modify_index: policy.stamps.modify_index.0,
        ..AclPolicy::default()
    }
}

pub fn acl_role(role: &Role) -> AclRole {
    AclRole {
        id: role.id.to_string(),
        name: role.name.clone(),
        description: role.description.clone(),
        policies: role.policies.iter().map(|it| AclPolicyLink { name: it.to_string() }).collect(),
        create_index: role.stamps.create_index.0,
        modify_index: role.stamps.modify_index.0,
    }
}

/// With no secret. `roles` are those of its roles that still exist.
pub fn acl_token<'a>(token: &Token, roles: impl Iterator<Item = &'a Role>) -> AclToken {
    let link = |role: &Role| AclRoleLink { id: role.id.to_string(), name: role.name.clone() };
    let ttl = token.expires_at.map(|at| duration::format(at.since(token.stamps.created_at)));
    AclToken {
        accessor_id: token.accessor.to_string(),
        secret_id: None,
        name: token.name.clone(),
        r#type: token.kind.name().into(),
        policies: unless_empty(token.policies.iter().map(ToString::to_string).collect()),
        roles: unless_empty(roles.map(link).collect()),
        global: token.is_global,
        create_time: time(token.stamps.created_at),
        expiration_time: token.expires_at.and_then(time),
        expiration_ttl: ttl.unwrap_or_default().into(),
        create_index: token.stamps.create_index.0,
        modify_index: token.stamps.modify_index.0,
    }
}

/// What a request with no token is told of its token.
pub fn anonymous_acl_token() -> AclToken {
    AclToken {
        accessor_id: Policy::ANONYMOUS.into(),
        secret_id: Some(String::new()),
        name: "Anonymous Token".into(),
        r#type: TokenKind::Client.name().into(),
        policies: Some(vec![Policy::ANONYMOUS.into()]),
        ..AclToken::default()
    }
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
