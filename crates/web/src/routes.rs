//! Every route, in one table.

use axum::response::Response;
use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use server::{Reply, State};

use self::Verb::{Delete, Get, Put};
use crate::blocking::Changed;
use crate::error::{Error, Result};
use crate::handlers::{
    Order, absent, agent, allocations, client, evaluations, external, files, jobs, nodes,
    operations, plugins, pools, profiles, provision, search, submit, tenancy, volumes, why,
};
use crate::request::Request;
use crate::{exec, handlers, query};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verb {
    Get,
    /// Or `POST`: Nomad's CLI sends the one, and python-nomad the other.
    Put,
    Delete,
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// Needs neither a server nor a node.
    Agent(fn(&Request) -> Result<Response>),
    /// The same, but runs a program of the client's, and so waits its turn.
    Evaluator(fn(&Request) -> Result<Response>),
    /// Calls a node, wherever it is.
    Node(fn(Request) -> BoxFuture<'static, Result<Response>>),
    /// Forwarded by an agent that has no server.
    Server(OnServer),
}

#[derive(Clone, Copy)]
pub enum OnServer {
    /// A blocking query.
    Read(Changed, Show),
    /// Changes nothing, and does not wait.
    Compute(Compute),
    Write(Decide, Acknowledge),
    /// Waits for a storage plugin.
    Storage(fn(server::Handle, Request) -> BoxFuture<'static, Result<Response>>),
}

type Show = fn(&State, &Request) -> Result<Response>;
type Compute = fn(&server::Handle, &Request) -> Result<Response>;
type Decide = fn(&Request) -> Result<Order>;
type Acknowledge = fn(&Reply, &Request) -> Result<Response>;

const fn read(changed: Changed, show: Show) -> Handler {
    Handler::Server(OnServer::Read(changed, show))
}

const fn compute(compute: Compute) -> Handler {
    Handler::Server(OnServer::Compute(compute))
}

const fn write(decide: Decide, acknowledge: Acknowledge) -> Handler {
    Handler::Server(OnServer::Write(decide, acknowledge))
}

macro_rules! node {
    ($handler:path) => {
        Handler::Node(|request| Box::pin($handler(request)))
    };
}

macro_rules! storage {
    ($handler:path) => {
        Handler::Server(OnServer::Storage(|server, request| Box::pin($handler(server, request))))
    };
}

const UNSUPPORTED: Handler = Handler::Agent(absent::unsupported);
const NONE_EXIST: Handler = read(absent::never_changed, absent::empty_list);

/// Paths are under `/v1/`. A `*` is one segment, and a `**` is a job's id, which may hold slashes.
/// The first path that fits decides, so `job/**` comes after the paths that it would swallow.
#[rustfmt::skip]
static ROUTES: &[(Verb, &str, Handler)] = &[
    (Get,    "jobs",                        read(jobs::any_changed, jobs::list)),
    (Put,    "jobs",                        write(submit::register, submit::acknowledge)),
    (Put,    "jobs/parse",                  Handler::Evaluator(submit::parse)),
    (Put,    "validate/job",                Handler::Agent(submit::validate)),
    (Get,    "job/**/versions",             read(jobs::changed, jobs::versions)),
    (Get,    "job/**/submission",           read(jobs::changed, jobs::submission)),
    (Get,    "job/**/summary",              read(jobs::changed, jobs::summary)),
    (Get,    "job/**/allocations",          read(jobs::changed, allocations::of_job)),
    (Get,    "job/**/evaluations",          read(jobs::changed, evaluations::of_job)),
    (Get,    "job/**/why",                  compute(why::job)),
    (Put,    "job/**/plan",                 compute(submit::plan)),
    (Put,    "job/**/evaluate",             write(submit::evaluate, submit::acknowledge)),
    (Get,    "job/**/deployment",           read(absent::never_changed, absent::null)),
    (Get,    "job/**/deployments",          NONE_EXIST),
    (Get,    "job/**/services",             NONE_EXIST),
    (Get,    "job/**/actions",              NONE_EXIST),
    (Put,    "job/**/dispatch",             UNSUPPORTED),
    (Put,    "job/**/periodic/force",       UNSUPPORTED),
    (Put,    "job/**/revert",               UNSUPPORTED),
    (Put,    "job/**/stable",               UNSUPPORTED),
    (Get,    "job/**/scale",                UNSUPPORTED),
    (Put,    "job/**/scale",                UNSUPPORTED),
    (Put,    "job/**/tag",                  UNSUPPORTED),
    (Delete, "job/**/tag",                  UNSUPPORTED),
    (Get,    "job/**",                      read(jobs::changed, jobs::read)),
    (Put,    "job/**",                      write(submit::register, submit::acknowledge)),
    (Delete, "job/**",                      write(submit::stop, submit::acknowledge)),

    (Get,    "allocations",                 read(allocations::any_changed, allocations::list)),
    (Get,    "allocation/*",                read(allocations::changed, allocations::read)),
    (Get,    "allocation/*/why",            compute(why::allocation)),
    (Put,    "allocation/*/stop",           write(allocations::stop, allocations::acknowledge)),
    (Get,    "allocation/*/services",       read(allocations::changed, allocations::services)),
    (Get,    "allocation/*/checks",         read(allocations::changed, allocations::checks)),
    (Get,    "client/allocation/*/checks",  read(allocations::changed, allocations::checks)),

    (Get,    "evaluations",                 read(evaluations::any_changed, evaluations::list)),
    (Get,    "evaluations/count",           read(evaluations::any_changed, evaluations::count)),
    (Get,    "evaluation/*",                read(evaluations::changed, evaluations::read)),
    (Get,    "evaluation/*/allocations",    read(evaluations::job_changed, allocations::of_evaluation)),

    (Get,    "node/pools",                  read(tenancy::pools_changed, tenancy::pools)),
    (Put,    "node/pools",                  write(tenancy::put_pool, handlers::done)),
    (Get,    "node/pool/*",                 read(tenancy::pool_changed, tenancy::pool)),
    (Put,    "node/pool/*",                 write(tenancy::put_pool, handlers::done)),
    (Delete, "node/pool/*",                 write(tenancy::delete_pool, handlers::done)),
    (Get,    "node/pool/*/nodes",           read(nodes::any_changed, nodes::of_pool)),
    (Get,    "node/pool/*/jobs",            read(jobs::any_changed, jobs::of_pool)),
    (Get,    "nodes",                       read(nodes::any_changed, nodes::list)),
    (Get,    "node/*",                      read(nodes::changed, nodes::read)),
    (Get,    "node/*/allocations",          read(nodes::allocations_changed, allocations::of_node)),
    (Get,    "node/*/why",                  compute(why::node)),
    (Put,    "node/*/purge",                write(nodes::purge, nodes::acknowledge)),
    (Put,    "node/*/fence",                write(nodes::fence, nodes::acknowledge)),

    (Get,    "namespaces",                  read(tenancy::namespaces_changed, tenancy::namespaces)),
    (Put,    "namespace",                   write(tenancy::put_namespace, handlers::done)),
    (Get,    "namespace/*",                 read(tenancy::namespace_changed, tenancy::namespace)),
    (Put,    "namespace/*",                 write(tenancy::put_namespace, handlers::done)),
    (Delete, "namespace/*",                 write(tenancy::delete_namespace, handlers::done)),

    (Get,    "volumes",                     read(volumes::changed, volumes::list)),
    (Get,    "volumes/external",            storage!(external::volumes)),
    (Get,    "volumes/snapshot",            storage!(external::snapshots)),
    (Put,    "volumes/snapshot",            storage!(provision::create_snapshots)),
    (Delete, "volumes/snapshot",            storage!(provision::delete_snapshot)),
    (Get,    "volumes/claims",              UNSUPPORTED),
    (Delete, "volumes/claim/*",             UNSUPPORTED),
    (Get,    "volume/csi/*",                read(volumes::changed, volumes::read_csi)),
    (Put,    "volume/csi/*",                storage!(provision::register_csi)),
    (Delete, "volume/csi/*",                storage!(provision::deregister)),
    (Put,    "volume/csi/*/create",         storage!(provision::create_csi)),
    (Delete, "volume/csi/*/delete",         storage!(provision::delete_csi)),
    (Delete, "volume/csi/*/detach",         storage!(provision::detach)),
    (Get,    "volume/csi/*/why",            compute(why::csi_volume)),
    (Put,    "volume/host/create",          storage!(provision::create_host)),
    (Put,    "volume/host/register",        storage!(provision::register_host)),
    (Get,    "volume/host/*",               read(volumes::changed, volumes::read_host)),
    (Delete, "volume/host/*",               storage!(provision::delete_host)),
    (Delete, "volume/host/*/delete",        storage!(provision::delete_host)),
    (Get,    "volume/host/*/why",           compute(why::host_volume)),
    (Get,    "plugins",                     read(plugins::any_changed, plugins::list)),
    (Get,    "plugin/csi/*",                read(plugins::changed, plugins::read)),
    (Get,    "storage/operations",          read(operations::any_changed, operations::list)),
    (Get,    "storage/profiles",            read(profiles::changed, profiles::read)),
    (Put,    "storage/profiles",            write(profiles::apply, profiles::acknowledge)),
    (Get,    "storage/providers",           read(pools::changed, pools::providers)),
    (Get,    "storage/pools",               read(pools::changed, pools::list)),
    (Put,    "storage/pools/reserve",       storage!(pools::reserve)),
    (Put,    "storage/pools/unreserve",     storage!(pools::unreserve)),
    (Get,    "storage/pools/volumes",       read(pools::changed, pools::preexisting)),
    (Put,    "storage/pools/import",        storage!(pools::import)),

    (Get,    "deployments",                 NONE_EXIST),
    (Get,    "services",                    NONE_EXIST),

    (Put,    "search",                      compute(search::by_prefix)),
    (Get,    "regions",                     Handler::Agent(agent::regions)),
    (Get,    "status/leader",               compute(agent::leader)),
    (Get,    "status/peers",                compute(agent::peers)),
    (Get,    "agent/members",               compute(agent::members)),
    (Get,    "agent/self",                  Handler::Agent(agent::describe)),
    (Get,    "agent/servers",               Handler::Agent(agent::servers)),
    (Get,    "agent/health",                Handler::Agent(agent::health)),
    (Put,    "system/gc",                   write(agent::collect_garbage, handlers::done)),
    (Put,    "system/reconcile/summaries",  compute(agent::reconcile_summaries)),

    (Get,    "client/stats",                node!(client::host_stats)),
    (Get,    "client/why",                  node!(why::on_node)),
    (Get,    "client/audit",                node!(why::audit)),
    (Get,    "client/gc",                   node!(client::collect_all)),
    (Put,    "client/gc",                   node!(client::collect_all)),
    (Get,    "client/allocation/*/gc",      node!(client::collect)),
    (Put,    "client/allocation/*/gc",      node!(client::collect)),
    (Get,    "client/allocation/*/stats",   node!(client::stats)),
    (Put,    "client/allocation/*/signal",  node!(client::signal)),
    (Put,    "client/allocation/*/restart", node!(client::restart)),
    (Get,    "client/allocation/*/exec",    node!(exec::exec)),
    (Get,    "client/fs/ls/*",              node!(files::list)),
    (Get,    "client/fs/stat/*",            node!(files::stat)),
    (Get,    "client/fs/cat/*",             node!(files::cat)),
    (Get,    "client/fs/readat/*",          node!(files::read_at)),
    (Get,    "client/fs/stream/*",          node!(files::stream)),
    (Get,    "client/fs/logs/*",            node!(files::logs)),
];

/// The handler, and the id or name in the path.
pub fn find(method: &Method, path: &str) -> Result<(Handler, String)> {
    let (pattern, subject) = locate(path)?;
    let verb = match *method {
        Method::GET => Some(Get),
        Method::PUT | Method::POST => Some(Put),
        Method::DELETE => Some(Delete),
        _ => None,
    };
    let route = ROUTES.iter().find(|route| Some(route.0) == verb && route.1 == pattern);
    let invalid = || Error::new(StatusCode::METHOD_NOT_ALLOWED, "Invalid method");
    Ok((route.ok_or_else(invalid)?.2, subject))
}

/// The path is matched before it is decoded, so an escaped slash is always part of a name.
fn locate(path: &str) -> Result<(&'static str, String)> {
    let fitting = path.strip_prefix("/v1/").and_then(|path| {
        ROUTES.iter().find_map(|(_, pattern, _)| Some((*pattern, subject(pattern, path)?)))
    });
    let unknown = || Error::new(StatusCode::NOT_FOUND, format!("no such route: {path}"));
    let (pattern, subject) = fitting.ok_or_else(unknown)?;
    Ok((pattern, query::decode(subject).ok_or_else(|| Error::invalid("the path is not UTF-8"))?))
}

fn subject<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    let Some((before, after)) = pattern.split_once('*') else {
        return (pattern == path).then_some("");
    };
    let subject = path.strip_prefix(before)?.strip_suffix(after.trim_start_matches('*'))?;
    let fits = !subject.is_empty() && (after.starts_with('*') || !subject.contains('/'));
    fits.then_some(subject)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_route_is_reached_by_any_escaped_name(name in "(?s).+(/plan|/summary)?") {
            let escaped = utf8_percent_encode(&name, NON_ALPHANUMERIC).to_string();
            for (_, pattern, _) in ROUTES {
                let path = format!("/v1/{}", pattern.replace("**", "*").replace('*', &escaped));
                let subject = if pattern.contains('*') { name.clone() } else { String::new() };
                prop_assert_eq!(locate(&path), Ok((*pattern, subject)));
            }
        }
    }

    #[test]
    fn a_jobs_id_may_hold_bare_slashes_or_be_a_routes_word() {
        assert_eq!(locate("/v1/job/a/b/summary"), Ok(("job/**/summary", "a/b".to_owned())));
        assert_eq!(locate("/v1/job/a/b"), Ok(("job/**", "a/b".to_owned())));
        assert_eq!(locate("/v1/job/plan"), Ok(("job/**", "plan".to_owned())));
    }

    #[test]
    fn a_wrong_method_is_told_from_a_wrong_path() {
        let status = |method, path| find(&method, path).err().map(|error| error.status.as_u16());
        assert_eq!(status(Method::POST, "/v1/job/web/plan"), None);
        assert_eq!(status(Method::DELETE, "/v1/job/web/plan"), Some(405));
        assert_eq!(status(Method::GET, "/v1/allocation/a/b"), Some(404));
        assert_eq!(status(Method::GET, "/jobs"), Some(404));
    }
}
