//! Access control.

use super::row::*;
use crate::access;
use crate::handlers::acl;

routes! {
    ACL: "Access control", "Tokens, policies and roles.";

    /// Make the first management token.
    /// It needs no token, and works once.
    bootstrap_acls: Put "acl/bootstrap" (api::AclBootstrapRequest) -> api::AclToken
        = OwnJudgement => server!(acl::tokens::bootstrap);

    /// List policies.
    /// A management token sees all, and any other its own.
    list_policies: Get "acl/policies" [PREFIX] -> Page<api::AclPolicy>
        = OwnJudgement => read(acl::policies::changed, acl::policies::list);

    /// List the policies of the request's token.
    list_own_policies: Get "acl/policy/self" [PREFIX] -> Page<api::AclPolicy>
        = OwnJudgement => read(acl::policies::changed, acl::policies::own);

    /// Read a policy.
    /// A management token may read any, and any other its own.
    read_policy: Get "acl/policy/*" -> api::AclPolicy
        = OwnJudgement => read(acl::changed, acl::policies::read);

    /// Create or update a policy.
    put_policy: Put "acl/policy/*" (api::AclPolicy) -> Empty
        = Management => server!(acl::policies::put);

    /// Delete a policy.
    delete_policy: Delete "acl/policy/*" -> Empty
        = Management => server!(acl::policies::delete);

    /// List roles.
    /// A management token sees all, and any other its own.
    list_roles: Get "acl/roles" [PREFIX] -> Page<api::AclRole>
        = OwnJudgement => read(acl::changed, acl::roles::list);

    /// Create a role.
    create_role: Put "acl/role" (api::AclRole) -> api::AclRole
        = Management => server!(acl::roles::create);

    /// Read a role by its name.
    /// A management token may read any, and any other its own.
    read_role_by_name: Get "acl/role/name/*" -> api::AclRole
        = OwnJudgement => read(acl::changed, acl::roles::read_by_name);

    /// Read a role.
    /// A management token may read any, and any other its own.
    read_role: Get "acl/role/*" -> api::AclRole
        = OwnJudgement => read(acl::changed, acl::roles::read);

    /// Update a role.
    update_role: Put "acl/role/*" (api::AclRole) -> api::AclRole
        = Management => server!(acl::roles::update);

    /// Delete a role.
    delete_role: Delete "acl/role/*" -> Empty
        = Management => server!(acl::roles::delete);

    /// List tokens.
    list_tokens: Get "acl/tokens" [PREFIX, GLOBAL] -> Page<api::AclToken>
        = Management => read(acl::changed, acl::tokens::list);

    /// Create a token.
    create_token: Put "acl/token" (api::AclToken) -> api::AclToken
        = Management => server!(acl::tokens::create);

    /// Read the request's token.
    read_own_token: Get "acl/token/self" -> api::AclToken
        = OwnJudgement => read(acl::changed, acl::tokens::own);

    /// Create a one-time token.
    create_one_time_token: Put "acl/token/onetime" -> Refused
        = Management => UNSUPPORTED;

    /// Exchange a one-time token.
    exchange_one_time_token: Put "acl/token/onetime/exchange" -> Refused
        = Management => UNSUPPORTED;

    /// Read a token.
    /// A management token may read any, and any other itself.
    read_token: Get "acl/token/*" -> api::AclToken
        = OwnJudgement => read(acl::changed, acl::tokens::read);

    /// Update a token.
    update_token: Put "acl/token/*" (api::AclToken) -> api::AclToken
        = Management => server!(acl::tokens::update);

    /// Revoke a token.
    delete_token: Delete "acl/token/*" -> Empty
        = Management => server!(acl::tokens::delete);

    /// List auth methods.
    list_auth_methods: Get "acl/auth-methods" -> Refused
        = Management => UNSUPPORTED;

    /// Create an auth method.
    create_auth_method: Put "acl/auth-method" -> Refused
        = Management => UNSUPPORTED;

    /// List binding rules.
    list_binding_rules: Get "acl/binding-rules" -> Refused
        = Management => UNSUPPORTED;

    /// Create a binding rule.
    create_binding_rule: Put "acl/binding-rule" -> Refused
        = Management => UNSUPPORTED;

    /// Log in through an auth method.
    log_in: Put "acl/login" -> Refused
        = Management => UNSUPPORTED;

    /// Read the keys that verify tasks' tokens.
    read_public_keys: Get ".well-known/jwks.json" -> api::PublicKeys
        = Nothing => compute(|server, request| request.json(&server.public_keys()));

    /// Say what the request's token may do.
    /// Agents ask this of each other, and the answer may change between releases.
    read_access: Get "agent/access" [ALLOC] -> serde_json::Value
        = OwnJudgement => compute(access::standing);

    /// Say whether the request's token is valid.
    /// Agents ask this of each other, and the answer may change between releases.
    check_token: Get "agent/token" -> Empty
        = OwnJudgement => compute(access::task_api::vouch);
}
