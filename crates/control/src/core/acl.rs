//! Commands on ACL policies, roles and tokens.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::acl::{Policy, Role, Rules, SecretHash, Token, TokenKind};
use model::{AccessorId, Index, PolicyName, RoleId, Stamps, Timestamp, Workloads};

use super::Core;
use crate::limits::{self, MAX_ACL_LINKS, MAX_ACL_TEXT_BYTES, MAX_POLICY_BYTES};
use crate::stored::{Bootstrap, Key, Record};
use crate::{AclCommand, AclConfig, Expiry, Rejection, RoleLink, RoleTerms, TokenTerms, admit};

impl Core {
    pub(super) fn acl_command(&mut self, command: AclCommand) -> Result<(), Rejection> {
        match command {
            AclCommand::Bootstrap { accessor, secret, reset } => {
                self.bootstrap(accessor, secret, reset)
            }
            AclCommand::PutPolicy { name, description, source, rules, workloads } => {
                self.put_policy(name, description, source, rules, workloads)
            }
            AclCommand::DeletePolicy(name) => {
                // As in Nomad, it is no error if there is none.
                if self.state().acl_policy(&name).is_some() {
                    self.step(1).delete(&Key::Policy(name));
                }
                Ok(())
            }
            AclCommand::CreateRole(terms) => self.put_role(terms, None),
            AclCommand::UpdateRole(terms) => {
                let stamps = self.role(terms.id)?.stamps;
                self.put_role(terms, Some(stamps))
            }
            AclCommand::DeleteRole(id) => {
                self.role(id)?;
                self.step(1).delete(&Key::Role(id));
                Ok(())
            }
            AclCommand::CreateToken { terms, secret } => self.create_token(terms, secret),
            AclCommand::UpdateToken(terms) => self.update_token(terms),
            AclCommand::DeleteToken(accessor) => {
                self.token(accessor)?;
                self.step(1).delete(&Key::Token(accessor));
                Ok(())
            }
        }
    }

    fn bootstrap(
        &mut self,
        accessor: AccessorId,
        secret_hash: SecretHash,
        reset: Option<Index>,
    ) -> Result<(), Rejection> {
        match (self.state().acl_bootstrap(), reset) {
            (Some(index), None) => return Err(Rejection::Bootstrapped { index }),
            (Some(index), Some(given)) if given != index => {
                return Err(Rejection::WrongResetIndex { given, index });
            }
            _ => self.check_token_is_new(accessor, secret_hash)?,
        }
        let mut step = self.step(2);
        step.put(Record::Bootstrap(Bootstrap { index: step.index() }));
        step.put(Record::Token(Arc::new(Token {
            accessor,
            secret_hash,
            name: "Bootstrap Token".into(),
            kind: TokenKind::Management,
            policies: Vec::new(),
            roles: Vec::new(),
            is_global: true,
            expires_at: None,
            stamps: step.created(),
        })));
        Ok(())
    }

    fn put_policy(
        &mut self,
        name: PolicyName,
        description: String,
        source: String,
        rules: Rules,
        workloads: Option<Workloads>,
    ) -> Result<(), Rejection> {
        admit::check_name("ACL policy", &name, "-")?;
        let what = format!("ACL policy {name:?}");
        limits::check(format!("the description of {what}"), description.len(), MAX_ACL_TEXT_BYTES)?;
        limits::check(what, limits::size(&(&source, &rules, &workloads)), MAX_POLICY_BYTES)?;
        let old = self.state().acl_policy(&name).map(|policy| policy.stamps);
        let mut step = self.step(1);
        let (rules, stamps) = (Arc::new(rules), step.stamps(old));
        let policy = Policy { name, description, source, rules, workloads, stamps };
        step.put(Record::Policy(Arc::new(policy)));
        Ok(())
    }

    fn put_role(&mut self, terms: RoleTerms, old: Option<Stamps>) -> Result<(), Rejection> {
        let RoleTerms { id, name, description, policies } = terms;
        admit::check_name("ACL role", &name, "-")?;
        let what = format!("ACL role {name:?}");
        limits::check(format!("the description of {what}"), description.len(), MAX_ACL_TEXT_BYTES)?;
        let state = self.state();
        let policies = distinct(&what, "policies", policies)?;
        if policies.is_empty() {
            return Err(Rejection::invalid(&what, "it needs at least one policy"));
        }
        if let Some(missing) = policies.iter().find(|name| state.acl_policy(name).is_none()) {
            return Err(Rejection::invalid(&what, format!("there is no policy {missing:?}")));
        }
        if state.acl_role_named(&name).is_some_and(|other| other.id != id) {
            return Err(Rejection::invalid(&what, "another role has that name"));
        }
        let mut step = self.step(1);
        let stamps = step.stamps(old);
        step.put(Record::Role(Arc::new(Role { id, name, description, policies, stamps })));
        Ok(())
    }

    fn create_token(&mut self, terms: TokenTerms, secret: SecretHash) -> Result<(), Rejection> {
        self.check_token_is_new(terms.accessor, secret)?;
        let expires_at = terms.expiry.map(|expiry| deadline(expiry, self.now.wall));
        let AclConfig { min_token_ttl: min, max_token_ttl: max, .. } = self.config.acl;
        match expires_at.map(|at| at.since(self.now.wall)) {
            Some(ttl) if ttl < min || ttl.is_zero() => {
                let reason = format!("it must last at least token_min_expiration_ttl, {min:?}");
                Err(Rejection::invalid(TOKEN, reason))
            }
            Some(ttl) if ttl > max => {
                let reason = format!("it may last at most token_max_expiration_ttl, {max:?}");
                Err(Rejection::invalid(TOKEN, reason))
            }
            _ => self.put_token(terms, secret, expires_at, None),
        }
    }

    fn update_token(&mut self, terms: TokenTerms) -> Result<(), Rejection> {
        let Token { secret_hash, is_global, expires_at, stamps, .. } =
            *self.token(terms.accessor)?;
        if terms.is_global != is_global {
            return Err(Rejection::invalid(TOKEN, "whether it is global cannot change"));
        }
        if terms.expiry.is_some_and(|it| Some(deadline(it, stamps.created_at)) != expires_at) {
            return Err(Rejection::invalid(TOKEN, "its expiry cannot change"));
        }
        self.put_token(terms, secret_hash, expires_at, Some(stamps))
    }

    fn put_token(
        &mut self,
        terms: TokenTerms,
        secret_hash: SecretHash,
        expires_at: Option<Timestamp>,
        old: Option<Stamps>,
    ) -> Result<(), Rejection> {
        let TokenTerms { accessor, name, kind, policies, roles, is_global, .. } = terms;
        limits::check("the name of the ACL token", name.len(), MAX_ACL_TEXT_BYTES)?;
        match (kind, policies.is_empty() && roles.is_empty()) {
            (TokenKind::Client, true) => {
                return Err(Rejection::invalid(TOKEN, "a client token needs a policy or a role"));
            }
            (TokenKind::Management, false) => {
                return Err(Rejection::invalid(
                    TOKEN,
                    "a management token cannot have policies or roles",
                ));
            }
            _ => {}
        }
        let policies = distinct(TOKEN, "policies", policies)?;
        policies.iter().try_for_each(|name| admit::check_name("ACL policy", name, "-"))?;
        check_count(TOKEN, "roles", roles.len())?;
        let roles = roles.iter().map(|link| self.linked_role(link)).collect::<Result<_, _>>()?;
        let roles = distinct(TOKEN, "roles", roles)?;
        let mut step = self.step(1);
        step.put(Record::Token(Arc::new(Token {
            accessor,
            secret_hash,
            name,
            kind,
            policies,
            roles,
            is_global,
            expires_at,
            stamps: step.stamps(old),
        })));
        Ok(())
    }

    fn check_token_is_new(
        &self,
        accessor: AccessorId,
        secret: SecretHash,
    ) -> Result<(), Rejection> {
        let state = self.state();
        match state.acl_token(accessor).or_else(|| state.acl_token_with(secret)) {
            Some(_) => Err(Rejection::invalid(TOKEN, "another token has that accessor or secret")),
            None => Ok(()),
        }
    }

    fn linked_role(&self, link: &RoleLink) -> Result<RoleId, Rejection> {
        let (role, name) = match link {
            RoleLink::Id(id) => (self.state().acl_role(*id), id.to_string()),
            RoleLink::Name(name) => (self.state().acl_role_named(name), name.clone()),
        };
        role.map(|role| role.id)
            .ok_or_else(|| Rejection::invalid(TOKEN, format!("there is no role {name:?}")))
    }

    fn role(&self, id: RoleId) -> Result<&Role, Rejection> {
        let role = self.state().acl_role(id).map(Arc::as_ref);
        role.ok_or(Rejection::RoleNotFound { role: id })
    }

    /// As in Nomad, changing a token that does not exist is a bad request. The error leaves out the
    /// accessor, in case it is a secret that was given by mistake.
    fn token(&self, accessor: AccessorId) -> Result<&Token, Rejection> {
        let token = self.state().acl_token(accessor).map(Arc::as_ref);
        token.ok_or_else(|| Rejection::invalid(TOKEN, "not found"))
    }
}

const TOKEN: &str = "ACL token";

fn deadline(expiry: Expiry, created_at: Timestamp) -> Timestamp {
    match expiry {
        Expiry::At(at) => at,
        Expiry::After(ttl) => created_at + ttl,
    }
}

fn check_count(place: &str, what: &str, count: usize) -> Result<(), Rejection> {
    if count > MAX_ACL_LINKS {
        return Err(Rejection::invalid(
            place,
            format!("it has {count} {what}, and the limit is {MAX_ACL_LINKS}"),
        ));
    }
    Ok(())
}

/// Keeps the first of each.
fn distinct<T: Ord + Clone>(
    place: &str,
    what: &str,
    mut links: Vec<T>,
) -> Result<Vec<T>, Rejection> {
    check_count(place, what, links.len())?;
    let mut seen = BTreeSet::new();
    links.retain(|link| seen.insert(link.clone()));
    Ok(links)
}
