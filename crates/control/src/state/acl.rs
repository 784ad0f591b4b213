//! ACL policies, roles and tokens, and the way from a secret to what it allows.

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::OrdMap;
use model::acl::{Access, Permissions, Policy, Role, SecretHash, Token, TokenError, TokenKind};
use model::{AccessorId, Index, PolicyName, RoleId, Timestamp};

use super::State;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Acl {
    pub bootstrap: Option<Index>,
    pub policies: OrdMap<PolicyName, Arc<Policy>>,
    pub roles: OrdMap<RoleId, Arc<Role>>,
    pub tokens: OrdMap<AccessorId, Arc<Token>>,
    accessors: OrdMap<SecretHash, AccessorId>,
}

impl Acl {
    pub fn put_token(&mut self, token: Arc<Token>) {
        self.delete_token(token.accessor);
        self.accessors.insert(token.secret_hash, token.accessor);
        self.tokens.insert(token.accessor, token);
    }

    pub fn delete_token(&mut self, accessor: AccessorId) {
        if let Some(old) = self.tokens.remove(&accessor) {
            self.accessors.remove(&old.secret_hash);
        }
    }
}

impl State {
    /// What the bearer of a secret may do. With none, that is what the anonymous policy allows.
    pub fn access(&self, secret: Option<SecretHash>, now: Timestamp) -> Result<Access, TokenError> {
        let Some(secret) = secret else {
            let permissions = merged(self.acl_policy(Policy::ANONYMOUS).into_iter());
            return Ok(Access { accessor: None, expires_at: None, permissions });
        };
        let token = self.acl_token_with(secret).ok_or(TokenError::NotFound)?;
        if token.has_expired(now) {
            return Err(TokenError::Expired);
        }
        let permissions = match token.kind {
            TokenKind::Management => Permissions::Management,
            TokenKind::Client => merged(self.acl_policies_of(token)),
        };
        Ok(Access { accessor: Some(token.accessor), expires_at: token.expires_at, permissions })
    }

    /// The commit in which ACLs were last bootstrapped.
    pub fn acl_bootstrap(&self) -> Option<Index> {
        self.acl.bootstrap
    }

    pub fn acl_policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.acl.policies.get(name)
    }

    pub fn acl_policies(&self) -> impl DoubleEndedIterator<Item = &Arc<Policy>> {
        self.acl.policies.values()
    }

    /// Those that exist, of the token's own and its roles', by name and each once.
    pub fn acl_policies_of<'a>(
        &'a self,
        token: &'a Token,
    ) -> impl Iterator<Item = &'a Arc<Policy>> {
        let roles = token.roles.iter().filter_map(|id| self.acl_role(*id));
        let names: BTreeSet<_> =
            token.policies.iter().chain(roles.flat_map(|role| &role.policies)).collect();
        names.into_iter().filter_map(|name| self.acl_policy(name))
    }

    pub fn acl_role(&self, id: RoleId) -> Option<&Arc<Role>> {
        self.acl.roles.get(&id)
    }

    pub fn acl_role_named(&self, name: &str) -> Option<&Arc<Role>> {
        self.acl_roles().find(|role| role.name == name)
    }

    pub fn acl_roles(&self) -> impl DoubleEndedIterator<Item = &Arc<Role>> {
        self.acl.roles.values()
    }

    pub fn acl_token(&self, accessor: AccessorId) -> Option<&Arc<Token>> {
        self.acl.tokens.get(&accessor)
    }

    /// It may have expired.
    pub fn acl_token_with(&self, secret: SecretHash) -> Option<&Arc<Token>> {
        self.acl_token(*self.acl.accessors.get(&secret)?)
    }

    pub fn acl_tokens(
        &self,
        accessors: impl RangeBounds<AccessorId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Token>> {
        self.acl.tokens.range(accessors).map(|(_, token)| token)
    }
}

fn merged<'a>(mut policies: impl Iterator<Item = &'a Arc<Policy>>) -> Permissions {
    // A lone policy's rules are shared, not copied.
    let mut rules = policies.next().map(|policy| policy.rules.clone()).unwrap_or_default();
    policies.for_each(|policy| Arc::make_mut(&mut rules).merge(&policy.rules));
    Permissions::Client(rules)
}
