//! Every route, in one table.

use axum::response::Response;
use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use model::acl::Level::{List, Read, Write};
use model::acl::NamespaceCapability::*;
use model::acl::PoolCapability as Pools;
use model::acl::VariableCapability as Paths;
use server::{Reply, State};

use self::Verb::{Delete, Get, Put};
use crate::access::Need::{self, *};
use crate::blocking::Changed;
use crate::error::{Error, Result};
use crate::handlers::{
    Order, absent, acl, agent, allocations, client, deployments, evaluations, events, external,
    files, jobs, launches, maintenance, nodes, operations, plugins, pools, profiles, provision,
    scaling, search, services, snapshots, submit, tenancy, variables, versions, volumes, why,
};
use crate::request::Request;
use crate::{access, exec, handlers, query};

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
    /// Gives its own commands, and may wait for a storage plugin.
    Storage(fn(server::Handle, Request) -> BoxFuture<'static, Result<Response>>),
    /// Changes nothing, and goes on answering.
    Stream(fn(server::Handle, Request) -> Result<Response>),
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

const EVENTS: Handler = Handler::Server(OnServer::Stream(events::stream));
const UNSUPPORTED: Handler = Handler::Agent(absent::unsupported);
const NONE_EXIST: Handler = read(absent::never_changed, absent::empty_list);

const PARSE: Need = Any(&[Namespace(ParseJob), Namespace(SubmitJob)]);
const FORCE: Need = Any(&[Namespace(DispatchJob), Namespace(SubmitJob)]);
const SCALE: Need = Any(&[Namespace(ScaleJob), Namespace(SubmitJob)]);
const READ_SCALE: Need = Any(&[Namespace(ReadJobScaling), Namespace(ReadJob)]);
const POOL_NODES: Need = All(&[Pool(Pools::Read), Node(Read)]);
const POOL_JOBS: Need = All(&[Pool(Pools::Read), Namespace(ReadJob)]);
const LIST_VOLUMES: Need = Any(&[Namespace(CsiListVolume), Namespace(HostVolumeRead)]);
const SEARCH: Need = Any(&[
    Namespace(ListJobs),
    Namespace(ReadJob),
    LIST_VOLUMES,
    Node(Read),
    Plugin(List),
    SomePool(Pools::Read),
]);
const NODE_WHY: Need = Any(&[Node(Read), Somewhere(ReadJob)]);
/// It names what every namespace has on a host, as the agent's log does.
const AUDIT: Need = All(&[Node(Read), Agent(Read)]);

/// Paths are under `/v1/`. A `*` is one segment, and a `**` is a job's id, which may hold slashes.
/// The first path that fits decides, so `job/**` comes after the paths that it would swallow.
#[rustfmt::skip]
static ROUTES: &[(Verb, &str, Need, Handler)] = &[
    (Get,    "jobs",                        Namespace(ListJobs),           read(jobs::any_changed, jobs::list)),
    (Put,    "jobs",                        Somewhere(SubmitJob),          write(submit::register, submit::acknowledge)),
    (Put,    "jobs/parse",                  PARSE,                         Handler::Evaluator(submit::parse)),
    (Put,    "validate/job",                Somewhere(ReadJob),            Handler::Agent(submit::validate)),
    (Get,    "job/**/versions",             Namespace(ReadJob),            read(jobs::changed, versions::list)),
    (Get,    "job/**/submission",           Namespace(ReadJob),            read(jobs::changed, jobs::submission)),
    (Get,    "job/**/summary",              Namespace(ReadJob),            read(jobs::summary_changed, jobs::summary)),
    (Get,    "job/**/allocations",          Namespace(ReadJob),            read(jobs::changed, allocations::of_job)),
    (Get,    "job/**/evaluations",          Namespace(ReadJob),            read(jobs::changed, evaluations::of_job)),
    (Get,    "job/**/why",                  Namespace(ReadJob),            compute(why::job)),
    (Put,    "job/**/plan",                 Somewhere(SubmitJob),          compute(submit::plan)),
    (Put,    "job/**/evaluate",             Namespace(SubmitJob),          write(submit::evaluate, submit::acknowledge)),
    (Get,    "job/**/deployment",           Namespace(ReadJob),            read(deployments::any_changed, deployments::latest_of_job)),
    (Get,    "job/**/deployments",          Namespace(ReadJob),            read(deployments::any_changed, deployments::of_job)),
    (Get,    "job/**/services",             Namespace(ReadJob),            read(jobs::changed, services::of_job)),
    (Get,    "job/**/actions",              Namespace(ReadJob),            NONE_EXIST),
    (Put,    "job/**/dispatch",             Namespace(DispatchJob),        write(launches::dispatch, launches::acknowledge)),
    (Put,    "job/**/dispatch/payload",     Namespace(DispatchJob),        write(launches::dispatch_payload, launches::acknowledge)),
    (Put,    "job/**/periodic/force",       FORCE,                         write(launches::force, launches::acknowledge)),
    (Put,    "job/**/revert",               Namespace(SubmitJob),          storage!(versions::revert)),
    (Put,    "job/**/stable",               Namespace(SubmitJob),          write(versions::set_stable, submit::acknowledge)),
    (Get,    "job/**/scale",                READ_SCALE,                    read(jobs::changed, scaling::status)),
    (Put,    "job/**/scale",                SCALE,                         write(scaling::scale, submit::acknowledge)),
    (Put,    "job/**/tag",                  Namespace(SubmitJob),          storage!(versions::tag)),
    (Delete, "job/**/tag",                  Namespace(SubmitJob),          write(versions::untag, submit::acknowledge)),
    (Get,    "job/**",                      Namespace(ReadJob),            read(jobs::changed, jobs::read)),
    (Put,    "job/**",                      Somewhere(SubmitJob),          write(submit::register, submit::acknowledge)),
    (Delete, "job/**",                      Namespace(SubmitJob),          write(submit::stop, submit::acknowledge)),
    (Get,    "scaling/policies",            Namespace(ListScalingPolicies), read(jobs::any_changed, scaling::policies)),
    (Get,    "scaling/policy/*",            Namespace(ReadScalingPolicy),  read(jobs::any_changed, scaling::policy)),

    (Get,    "allocations",                 Namespace(ReadJob),            read(allocations::any_changed, allocations::list)),
    (Get,    "allocation/*",                Allocation(ReadJob),           read(allocations::changed, allocations::read)),
    (Get,    "allocation/*/why",            Allocation(ReadJob),           compute(why::allocation)),
    (Put,    "allocation/*/hold",           Allocation(AllocLifecycle),    write(maintenance::hold, allocations::acknowledge)),
    (Put,    "allocation/*/release",        Allocation(AllocLifecycle),    write(maintenance::release, allocations::acknowledge)),
    (Put,    "allocation/*/stop",           Allocation(AllocLifecycle),    write(allocations::stop, allocations::acknowledge)),
    (Get,    "allocation/*/services",       Allocation(ReadJob),           read(allocations::changed, services::of_allocation)),
    (Get,    "allocation/*/checks",         Allocation(ReadJob),           node!(services::checks)),
    (Get,    "client/allocation/*/checks",  Allocation(ReadJob),           node!(services::checks)),

    (Get,    "deployments",                 Namespace(ReadJob),            read(deployments::any_changed, deployments::list)),
    (Get,    "deployment/*",                Deployment(ReadJob),           read(deployments::changed, deployments::read)),
    (Get,    "deployment/allocations/*",    Deployment(ReadJob),           read(deployments::job_changed, deployments::members)),
    (Put,    "deployment/fail/*",           Deployment(SubmitJob),         write(deployments::fail, deployments::acknowledge)),
    (Put,    "deployment/pause/*",          Deployment(SubmitJob),         write(deployments::pause, deployments::acknowledge)),
    (Put,    "deployment/promote/*",        Deployment(SubmitJob),         write(deployments::promote, deployments::acknowledge)),
    (Put,    "deployment/allocation-health/*", Deployment(SubmitJob),         write(deployments::set_health, deployments::acknowledge)),
    (Put,    "deployment/unblock/*",        Deployment(SubmitJob),         write(deployments::unblock, deployments::acknowledge)),

    (Get,    "evaluations",                 Namespace(ReadJob),            read(evaluations::any_changed, evaluations::list)),
    (Get,    "evaluations/count",           Namespace(ReadJob),            read(evaluations::any_changed, evaluations::count)),
    (Get,    "evaluation/*",                Evaluation(ReadJob),           read(evaluations::changed, evaluations::read)),
    (Get,    "evaluation/*/allocations",    Evaluation(ReadJob),           read(evaluations::job_changed, allocations::of_evaluation)),

    (Get,    "node/pools",                  Token,                         read(tenancy::pools_changed, tenancy::pools)),
    (Put,    "node/pools",                  Pool(Pools::Write),            write(tenancy::put_pool, handlers::done)),
    (Get,    "node/pool/*",                 Pool(Pools::Read),             read(tenancy::pool_changed, tenancy::pool)),
    (Put,    "node/pool/*",                 Pool(Pools::Write),            write(tenancy::put_pool, handlers::done)),
    (Delete, "node/pool/*",                 Pool(Pools::Delete),           write(tenancy::delete_pool, handlers::done)),
    (Get,    "node/pool/*/nodes",           POOL_NODES,                    read(nodes::any_changed, nodes::of_pool)),
    (Get,    "node/pool/*/jobs",            POOL_JOBS,                     read(jobs::any_changed, jobs::of_pool)),
    (Get,    "nodes",                       Node(Read),                    read(nodes::any_changed, nodes::list)),
    (Get,    "node/*",                      Node(Read),                    read(nodes::changed, nodes::read)),
    (Get,    "node/*/allocations",          Node(Read),                    read(nodes::allocations_changed, allocations::of_node)),
    (Get,    "node/*/why",                  Node(Read),                    compute(why::node)),
    (Put,    "node/*/drain",                Node(Write),                   storage!(maintenance::drain)),
    (Put,    "node/*/eligibility",          Node(Write),                   write(maintenance::eligibility, nodes::acknowledge)),
    (Put,    "node/*/purge",                Node(Write),                   write(nodes::purge, nodes::acknowledge)),
    (Put,    "node/*/fence",                Node(Write),                   write(nodes::fence, nodes::acknowledge)),
    (Put,    "node/*/rejoin",               Node(Write),                   write(nodes::rejoin, nodes::acknowledge)),

    (Get,    "namespaces",                  Token,                         read(tenancy::namespaces_changed, tenancy::namespaces)),
    (Put,    "namespace",                   Management,                    write(tenancy::put_namespace, handlers::done)),
    (Get,    "namespace/*",                 Token,                         read(tenancy::namespace_changed, tenancy::namespace)),
    (Put,    "namespace/*",                 Management,                    write(tenancy::put_namespace, handlers::done)),
    (Delete, "namespace/*",                 Management,                    write(tenancy::delete_namespace, handlers::done)),

    (Get,    "vars",                        Token,                         read(variables::any_changed, variables::list)),
    (Get,    "var/**",                      Variable(Paths::Read),         read(variables::changed, variables::read)),
    (Put,    "var/**",                      Token,                         storage!(variables::put)),
    (Delete, "var/**",                      Variable(Paths::Destroy),      storage!(variables::delete)),
    (Get,    ".well-known/jwks.json",       Nothing,                       compute(|server, request| request.json(&server.public_keys()))),

    (Get,    "volumes",                     LIST_VOLUMES,                  read(volumes::changed, volumes::list)),
    (Get,    "volumes/external",            Namespace(CsiListVolume),      storage!(external::volumes)),
    (Get,    "volumes/snapshot",            Namespace(CsiListVolume),      storage!(external::snapshots)),
    (Put,    "volumes/snapshot",            Namespace(CsiWriteVolume),     storage!(provision::create_snapshots)),
    (Delete, "volumes/snapshot",            Namespace(CsiWriteVolume),     storage!(provision::delete_snapshot)),
    (Get,    "volumes/claims",              Namespace(HostVolumeRead),     UNSUPPORTED),
    (Delete, "volumes/claim/*",             Namespace(HostVolumeWrite),    UNSUPPORTED),
    (Get,    "volume/csi/*",                Namespace(CsiReadVolume),      read(volumes::changed, volumes::read_csi)),
    (Put,    "volume/csi/*",                Somewhere(CsiWriteVolume),     storage!(provision::register_csi)),
    (Delete, "volume/csi/*",                Namespace(CsiWriteVolume),     storage!(provision::deregister)),
    (Put,    "volume/csi/*/create",         Somewhere(CsiWriteVolume),     storage!(provision::create_csi)),
    (Delete, "volume/csi/*/delete",         Namespace(CsiWriteVolume),     storage!(provision::delete_csi)),
    (Delete, "volume/csi/*/detach",         Namespace(CsiWriteVolume),     storage!(provision::detach)),
    (Get,    "volume/csi/*/why",            Namespace(CsiReadVolume),      compute(why::csi_volume)),
    (Put,    "volume/host/create",          Somewhere(HostVolumeCreate),   storage!(provision::create_host)),
    (Put,    "volume/host/register",        Somewhere(HostVolumeRegister), storage!(provision::register_host)),
    (Get,    "volume/host/*",               Namespace(HostVolumeRead),     read(volumes::changed, volumes::read_host)),
    (Delete, "volume/host/*",               Namespace(HostVolumeDelete),   storage!(provision::delete_host)),
    (Delete, "volume/host/*/delete",        Namespace(HostVolumeDelete),   storage!(provision::delete_host)),
    (Get,    "volume/host/*/why",           Namespace(HostVolumeRead),     compute(why::host_volume)),
    (Get,    "plugins",                     Plugin(List),                  read(plugins::any_changed, plugins::list)),
    (Get,    "plugin/csi/*",                Plugin(Read),                  read(plugins::changed, plugins::read)),
    (Get,    "storage/operations",          Namespace(CsiReadVolume),      read(operations::any_changed, operations::list)),
    (Get,    "storage/profiles",            Plugin(Read),                  read(profiles::changed, profiles::read)),
    (Put,    "storage/profiles",            Operator(Write),               write(profiles::apply, profiles::acknowledge)),
    (Get,    "storage/providers",           Plugin(Read),                  read(pools::changed, pools::providers)),
    (Get,    "storage/pools",               Plugin(Read),                  read(pools::changed, pools::list)),
    (Put,    "storage/pools/reserve",       Operator(Write),               storage!(pools::reserve)),
    (Put,    "storage/pools/unreserve",     Operator(Write),               storage!(pools::unreserve)),
    (Get,    "storage/pools/volumes",       Operator(Read),                read(pools::changed, pools::preexisting)),
    (Put,    "storage/pools/import",        Operator(Write),               storage!(pools::import)),

    (Put,    "acl/bootstrap",               OwnJudgement,                  storage!(acl::tokens::bootstrap)),
    (Get,    "acl/policies",                OwnJudgement,                  read(acl::policies::changed, acl::policies::list)),
    (Get,    "acl/policy/self",             OwnJudgement,                  read(acl::policies::changed, acl::policies::own)),
    (Get,    "acl/policy/*",                OwnJudgement,                  read(acl::changed, acl::policies::read)),
    (Put,    "acl/policy/*",                Management,                    storage!(acl::policies::put)),
    (Delete, "acl/policy/*",                Management,                    storage!(acl::policies::delete)),
    (Get,    "acl/roles",                   OwnJudgement,                  read(acl::changed, acl::roles::list)),
    (Put,    "acl/role",                    Management,                    storage!(acl::roles::create)),
    (Get,    "acl/role/name/*",             OwnJudgement,                  read(acl::changed, acl::roles::read_by_name)),
    (Get,    "acl/role/*",                  OwnJudgement,                  read(acl::changed, acl::roles::read)),
    (Put,    "acl/role/*",                  Management,                    storage!(acl::roles::update)),
    (Delete, "acl/role/*",                  Management,                    storage!(acl::roles::delete)),
    (Get,    "acl/tokens",                  Management,                    read(acl::changed, acl::tokens::list)),
    (Put,    "acl/token",                   Management,                    storage!(acl::tokens::create)),
    (Get,    "acl/token/self",              OwnJudgement,                  read(acl::changed, acl::tokens::own)),
    (Put,    "acl/token/onetime",           Management,                    UNSUPPORTED),
    (Put,    "acl/token/onetime/exchange",  Management,                    UNSUPPORTED),
    (Get,    "acl/token/*",                 OwnJudgement,                  read(acl::changed, acl::tokens::read)),
    (Put,    "acl/token/*",                 Management,                    storage!(acl::tokens::update)),
    (Delete, "acl/token/*",                 Management,                    storage!(acl::tokens::delete)),
    (Get,    "acl/auth-methods",            Management,                    UNSUPPORTED),
    (Put,    "acl/auth-method",             Management,                    UNSUPPORTED),
    (Get,    "acl/binding-rules",           Management,                    UNSUPPORTED),
    (Put,    "acl/binding-rule",            Management,                    UNSUPPORTED),
    (Put,    "acl/login",                   Management,                    UNSUPPORTED),

    (Get,    "services",                    Services,                      read(services::any_changed, services::list)),
    (Get,    "service/**",                  Services,                      read(services::changed, services::read)),
    (Delete, "service/**",                  Namespace(SubmitJob),          write(services::delete, handlers::done)),

    (Get,    "event/stream",                Token,                         EVENTS),
    (Put,    "search",                      SEARCH,                        compute(search::by_prefix)),
    (Get,    "regions",                     Nothing,                       Handler::Agent(agent::regions)),
    (Get,    "status/leader",               Nothing,                       compute(agent::leader)),
    (Get,    "status/peers",                Nothing,                       compute(agent::peers)),
    (Get,    "agent/members",               Node(Read),                    compute(agent::members)),
    (Get,    "agent/access",                OwnJudgement,                  compute(access::standing)),
    (Get,    "agent/token",                 OwnJudgement,                  compute(access::task_api::vouch)),
    (Get,    "agent/self",                  Agent(Read),                   Handler::Agent(agent::describe)),
    (Get,    "agent/servers",               Agent(Read),                   Handler::Agent(agent::servers)),
    (Get,    "agent/health",                Nothing,                       Handler::Agent(agent::health)),
    (Get,    "operator/snapshot",           Management,                    storage!(snapshots::save)),
    (Put,    "operator/snapshot",           Management,                    storage!(snapshots::restore)),
    (Get,    "operator/scheduler/configuration", Operator(Read),           read(maintenance::scheduler_changed, maintenance::scheduler)),
    (Put,    "operator/scheduler/configuration", Operator(Write),          storage!(maintenance::configure_scheduler)),
    (Put,    "system/gc",                   Management,                    write(agent::collect_garbage, handlers::done)),
    (Put,    "system/reconcile/summaries",  Management,                    compute(agent::reconcile_summaries)),

    (Get,    "client/stats",                Node(Read),                    node!(client::host_stats)),
    (Get,    "client/why",                  NODE_WHY,                      node!(why::on_node)),
    (Get,    "client/audit",                AUDIT,                         node!(why::audit)),
    (Get,    "client/gc",                   Node(Write),                   node!(client::collect_all)),
    (Put,    "client/gc",                   Node(Write),                   node!(client::collect_all)),
    (Get,    "client/allocation/*/gc",      Allocation(SubmitJob),         node!(client::collect)),
    (Put,    "client/allocation/*/gc",      Allocation(SubmitJob),         node!(client::collect)),
    (Get,    "client/allocation/*/stats",   Allocation(ReadJob),           node!(client::stats)),
    (Put,    "client/allocation/*/signal",  Allocation(AllocLifecycle),    node!(client::signal)),
    (Put,    "client/allocation/*/restart", Allocation(AllocLifecycle),    node!(client::restart)),
    (Get,    "client/allocation/*/exec",    Exec,                          node!(exec::exec)),
    (Get,    "client/fs/ls/*",              Allocation(ReadFs),            node!(files::list)),
    (Get,    "client/fs/stat/*",            Allocation(ReadFs),            node!(files::stat)),
    (Get,    "client/fs/cat/*",             Allocation(ReadFs),            node!(files::cat)),
    (Get,    "client/fs/readat/*",          Allocation(ReadFs),            node!(files::read_at)),
    (Get,    "client/fs/stream/*",          Allocation(ReadFs),            node!(files::stream)),
    (Get,    "client/fs/logs/*",            Allocation(ReadLogs),          node!(files::logs)),
];

/// The handler, what it needs of a token, and the id or name in the path.
pub fn find(method: &Method, path: &str) -> Result<(Handler, Need, String)> {
    let (pattern, subject) = locate(path)?;
    let verb = match *method {
        Method::GET => Some(Get),
        Method::PUT | Method::POST => Some(Put),
        Method::DELETE => Some(Delete),
        _ => None,
    };
    let route = ROUTES.iter().find(|route| Some(route.0) == verb && route.1 == pattern);
    let invalid = || Error::new(StatusCode::METHOD_NOT_ALLOWED, "Invalid method");
    let &(_, _, need, handler) = route.ok_or_else(invalid)?;
    Ok((handler, need, subject))
}

/// The method and the pattern of every route.
pub fn all() -> impl Iterator<Item = (Method, &'static str)> {
    ROUTES.iter().map(|&(verb, pattern, ..)| match verb {
        Get => (Method::GET, pattern),
        Put => (Method::PUT, pattern),
        Delete => (Method::DELETE, pattern),
    })
}

/// The path is matched before it is decoded, so an escaped slash is always part of a name.
fn locate(path: &str) -> Result<(&'static str, String)> {
    let well_known = || path.strip_prefix('/').filter(|rest| rest.starts_with(".well-known/"));
    let fitting = path.strip_prefix("/v1/").or_else(well_known).and_then(|path| {
        ROUTES.iter().find_map(|(_, pattern, ..)| Some((*pattern, subject(pattern, path)?)))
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
            for (_, pattern, ..) in ROUTES {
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
