//! ACL policies, roles and tokens.

use std::time::Duration;

use control::{AclCommand, Command, Expiry, Rejection, RoleLink, RoleTerms, State, TokenTerms};
use model::acl::NamespaceCapability::{self, Deny, ReadJob, ReadLogs, SubmitJob};
use model::acl::{Level, Permissions, PoolCapability, Rules, SecretHash, TokenError, TokenKind};
use model::{AccessorId, Index, NodeSecret, RoleId, Timestamp};

use crate::cluster::Cluster;

const HOUR: Duration = Duration::from_hours(1);

fn acl(command: AclCommand) -> Command {
    Command::Acl(Box::new(command))
}

/// Token number `n` has the secret `secret-n`.
fn secret(number: u128) -> SecretHash {
    SecretHash::of(&format!("secret-{number}"))
}

fn bootstrap(number: u128, reset: Option<Index>) -> Command {
    acl(AclCommand::Bootstrap {
        accessor: AccessorId::from_u128(number),
        secret: secret(number),
        reset,
    })
}

fn policy(name: &str, capability: NamespaceCapability) -> Command {
    let mut rules = Rules::default();
    rules.namespaces.grant("default", [capability]);
    let (description, source) = Default::default();
    acl(AclCommand::PutPolicy { name: name.into(), description, source, rules, workloads: None })
}

fn role(number: u128, name: &str, policy: &str) -> RoleTerms {
    let id = RoleId::from_u128(number);
    RoleTerms { id, name: name.into(), description: String::new(), policies: vec![policy.into()] }
}

fn client(number: u128, policies: &[&str]) -> TokenTerms {
    TokenTerms {
        accessor: AccessorId::from_u128(number),
        name: String::new(),
        kind: TokenKind::Client,
        policies: policies.iter().map(|name| (*name).into()).collect(),
        roles: Vec::new(),
        is_global: false,
        expiry: None,
    }
}

fn create(terms: TokenTerms) -> Command {
    acl(AclCommand::CreateToken { secret: secret(terms.accessor.as_u128()), terms })
}

fn permissions(cluster: &Cluster, number: u128) -> Result<Permissions, TokenError> {
    Ok(cluster.state.access(Some(secret(number)), cluster.now.wall)?.permissions)
}

fn may(cluster: &Cluster, number: u128, capability: NamespaceCapability) -> bool {
    permissions(cluster, number).unwrap().in_namespace("default", capability)
}

#[test]
fn a_second_bootstrap_needs_the_index_of_the_first_even_if_its_token_is_gone() {
    let mut cluster = Cluster::with([]);
    let index = cluster.command(bootstrap(1, None)).index;
    assert_eq!(permissions(&cluster, 1), Ok(Permissions::Management));
    cluster.command(acl(AclCommand::DeleteToken(AccessorId::from_u128(1))));
    cluster.restart();
    assert_eq!(permissions(&cluster, 1), Err(TokenError::NotFound));
    assert_eq!(cluster.refusal(bootstrap(2, None)), Rejection::Bootstrapped { index });

    let next = cluster.command(bootstrap(2, Some(index))).index;
    let stale = Rejection::WrongResetIndex { given: index, index: next };
    assert_eq!(cluster.refusal(bootstrap(3, Some(index))), stale);
    assert!(cluster.refusal(bootstrap(2, Some(next))).to_string().contains("another token"));
}

#[test]
fn a_token_follows_its_policies_and_roles_as_they_change() {
    let mut cluster = Cluster::with([]);
    cluster.command(policy("submit", SubmitJob));
    cluster.command(acl(AclCommand::CreateRole(role(9, "dev", "submit"))));
    let roles = vec![RoleLink::Name("dev".into())];
    cluster.command(create(TokenTerms { roles, ..client(1, &["read"]) }));
    assert!(may(&cluster, 1, SubmitJob) && !may(&cluster, 1, ReadJob));
    cluster.command(policy("read", ReadJob));
    assert!(may(&cluster, 1, SubmitJob) && may(&cluster, 1, ReadJob));

    cluster.command(policy("banned", Deny));
    cluster.command(acl(AclCommand::UpdateRole(role(9, "dev", "banned"))));
    assert!(!may(&cluster, 1, ReadJob));
    assert_eq!(State::load(&cluster.store).unwrap(), cluster.state);
    cluster.command(acl(AclCommand::DeleteRole(RoleId::from_u128(9))));
    assert!(may(&cluster, 1, ReadJob) && !may(&cluster, 1, SubmitJob));
    cluster.command(acl(AclCommand::UpdateToken(client(1, &["submit"]))));
    assert!(!may(&cluster, 1, ReadJob) && may(&cluster, 1, SubmitJob));
    cluster.command(acl(AclCommand::DeletePolicy("submit".into())));
    assert!(!may(&cluster, 1, SubmitJob));
}

#[test]
fn the_anonymous_policy_is_only_for_requests_with_no_token() {
    let mut cluster = Cluster::with([]);
    let anonymous = |state: &State| state.access(None, Timestamp(0)).unwrap().permissions;
    assert_eq!(anonymous(&cluster.state), Permissions::default());
    cluster.command(policy("anonymous", ReadJob));
    cluster.command(create(client(1, &["other"])));
    assert!(anonymous(&cluster.state).in_namespace("default", ReadJob));
    assert!(!may(&cluster, 1, ReadJob));
    assert_eq!(permissions(&cluster, 2), Err(TokenError::NotFound));
}

#[test]
fn a_token_expires_on_time_and_is_collected_later() {
    let mut cluster = Cluster::with([]);
    cluster.command(create(TokenTerms { expiry: Some(Expiry::After(HOUR)), ..client(1, &["a"]) }));
    cluster.command(create(client(2, &["a"])));
    cluster.command(acl(AclCommand::UpdateToken(client(1, &["b"]))));
    cluster.wait(HOUR - Duration::from_nanos(1));
    cluster.command(Command::CollectGarbage);
    assert!(permissions(&cluster, 1).is_ok());
    cluster.wait(Duration::from_nanos(1));
    assert_eq!(permissions(&cluster, 1), Err(TokenError::Expired));
    cluster.wait(HOUR / 2);
    assert_eq!(permissions(&cluster, 1), Err(TokenError::Expired));
    cluster.wait(HOUR / 2);
    assert_eq!(permissions(&cluster, 1), Err(TokenError::NotFound));
    assert!(permissions(&cluster, 2).is_ok());
}

#[test]
fn what_makes_no_sense_is_refused() {
    let mut cluster = Cluster::with([]);
    cluster.command(policy("a", ReadJob));
    cluster.command(acl(AclCommand::CreateRole(role(9, "dev", "a"))));
    cluster.command(create(client(1, &["a"])));
    let lasting = |number, expiry| TokenTerms { expiry: Some(expiry), ..client(number, &["a"]) };
    let update = |terms| acl(AclCommand::UpdateToken(terms));
    let unknown_role = vec![RoleLink::Name("ops".into())];
    for (command, expected) in [
        (policy("a/b", ReadJob), "letters, digits"),
        (acl(AclCommand::CreateRole(role(8, "dev", "a"))), "another role"),
        (acl(AclCommand::CreateRole(role(8, "ops", "b"))), "no policy \"b\""),
        (acl(AclCommand::UpdateRole(role(8, "ops", "a"))), "not found"),
        (create(client(2, &[])), "needs a policy or a role"),
        (create(client(2, &["a"; 257])), "the limit is 256"),
        (create(TokenTerms { roles: unknown_role, ..client(2, &[]) }), "no role \"ops\""),
        (create(TokenTerms { kind: TokenKind::Management, ..client(2, &["a"]) }), "cannot have"),
        (create(lasting(2, Expiry::After(HOUR / 61))), "token_min_expiration_ttl"),
        (create(lasting(2, Expiry::At(Timestamp(0)))), "token_min_expiration_ttl"),
        (create(lasting(2, Expiry::After(HOUR * 25))), "token_max_expiration_ttl"),
        (update(lasting(1, Expiry::After(HOUR))), "expiry cannot change"),
        (update(TokenTerms { is_global: true, ..client(1, &["a"]) }), "global cannot change"),
        (update(client(2, &["a"])), "not found"),
    ] {
        let refusal = cluster.refusal(command).to_string();
        assert!(refusal.contains(expected), "{expected:?} is not in {refusal:?}");
    }
}

#[test]
fn the_stored_form_is_read() {
    let pairs = include_str!("store-v3-acl.txt").lines().map(|line| line.split_once(' ').unwrap());
    let state = State::load(pairs).unwrap();
    assert_eq!(state.acl_bootstrap(), Some(Index(2)));
    let node_secret = NodeSecret("00000000-0000-0000-0000-000000000007".parse().unwrap());
    assert_eq!(state.nodes(..).next().unwrap().secret_hash, Some(node_secret.hash()));
    let may = state.access(Some(secret(1)), Timestamp(4)).unwrap().permissions;
    assert!(may.in_namespace("qa-1", ReadLogs) && may.node(Level::Read));
    assert!(may.in_node_pool("gpu", PoolCapability::Read) && !may.plugin(Level::List));
    assert_eq!(state.access(Some(secret(1)), Timestamp(5)), Err(TokenError::Expired));
}
