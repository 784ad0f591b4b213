//! Namespaces, variables, and the cluster and the agent themselves.

use super::row::*;
use crate::handlers::{
    self, agent, attention, events, namespaces, scheduler, search, snapshots, variables,
};
use crate::{metrics, openapi};

const EVENTS: Handler = Handler::Server(OnServer::Stream(events::stream));
const SEARCH: Need = Any(&[
    Namespace(ListJobs),
    Namespace(ReadJob),
    super::storage::LIST_VOLUMES,
    Node(Read),
    Plugin(List),
    SomePool(Pools::Read),
]);

routes! {
    NAMESPACES: "Namespaces", "The tenants of a cluster.";

    /// List namespaces.
    list_namespaces: Get "namespaces" [PREFIX] -> Page<api::Namespace>
        = Token => read(namespaces::any_changed, namespaces::list);

    /// Create or update the namespace that the body names.
    put_namespace: Put "namespace" (api::Namespace) -> Empty
        = Management => write(namespaces::put, handlers::done);

    /// Read a namespace.
    /// The token needs some capability in it.
    read_namespace: Get "namespace/*" -> api::Namespace
        = Token => read(namespaces::changed, namespaces::read);

    /// Create or update a namespace.
    update_namespace: Put "namespace/*" (api::Namespace) -> Empty
        = Management => write(namespaces::put, handlers::done);

    /// Delete a namespace.
    delete_namespace: Delete "namespace/*" -> Empty
        = Management => write(namespaces::delete, handlers::done);
}

routes! {
    VARIABLES: "Variables", "Encrypted values for tasks, and locks.";

    /// List variables, without their items.
    list_variables: Get "vars" [NAMESPACE, PREFIX] -> Page<api::Variable>
        = Token => read(variables::any_changed, variables::list);

    /// Read a variable.
    read_variable: Get "var/**" -> api::Variable
        = Variable(Paths::Read) => read(variables::changed, variables::read);

    /// Write a variable, or work its lock.
    /// The token needs `write` on the path. A conflict is a 409, with the variable as its body.
    put_variable: Put "var/**" (api::Variable)
        [NAMESPACE, CAS, LOCK_ACQUIRE, LOCK_RENEW, LOCK_RELEASE] -> api::Variable
        = Token => server!(variables::put);

    /// Delete a variable.
    /// A conflict is a 409, with the variable as its body.
    delete_variable: Delete "var/**" [CAS] -> Gone
        = Variable(Paths::Destroy) => server!(variables::delete);
}

routes! {
    CLUSTER: "Cluster", "The servers, and what concerns all of the cluster.";

    /// List what needs attention, the worst first, with the cluster's totals.
    /// It has only what the token may read.
    read_attention: Get "attention" [OF_NAMESPACE, ABOUT_JOB, ABOUT_NODE, MOST_ITEMS]
        -> api::Attention
        = Token => compute(attention::read);

    /// Follow events as they are committed.
    stream_events: Get "event/stream" [NAMESPACE, TOPIC, FIRST_INDEX, PAYLOADS]
        -> Lines<api::EventBatch>
        = Token => EVENTS;

    /// Find ids by a prefix.
    search: Put "search" (api::SearchRequest) -> api::SearchResponse
        = SEARCH => compute(search::by_prefix);

    /// List regions, of which there is one.
    list_regions: Get "regions" -> Vec<String>
        = Nothing => Handler::Agent(agent::regions);

    /// Read the leader's address, which is empty during an election.
    read_leader: Get "status/leader" -> String
        = Nothing => compute(agent::leader);

    /// List the servers' addresses.
    list_peers: Get "status/peers" -> Vec<String>
        = Nothing => compute(agent::peers);

    /// Save a snapshot of the servers' state.
    save_snapshot: Get "operator/snapshot" -> Binary
        = Management => server!(snapshots::save);

    /// Restore a snapshot.
    restore_snapshot: Put "operator/snapshot" (Binary) -> Empty
        = Management => server!(snapshots::restore);

    /// Read the scheduler's settings.
    read_scheduler_configuration: Get "operator/scheduler/configuration"
        -> api::SchedulerConfigurationResponse
        = Operator(Read) => read(scheduler::changed, scheduler::read);

    /// Change the scheduler's settings.
    configure_scheduler: Put "operator/scheduler/configuration" (api::SchedulerConfiguration) [CAS]
        -> api::SchedulerSetConfigurationResponse
        = Operator(Write) => server!(scheduler::configure);

    /// Remove ended jobs, evaluations and allocations now.
    collect_garbage: Put "system/gc" -> Empty
        = Management => write(agent::collect_garbage, handlers::done);

    /// Recount jobs' summaries.
    /// It has nothing to do, as summaries cannot drift.
    reconcile_summaries: Put "system/reconcile/summaries" -> Empty
        = Management => compute(agent::reconcile_summaries);
}

routes! {
    AGENT: "Agent", "The agent that is asked.";

    /// List the servers.
    list_members: Get "agent/members" -> api::ServerMembers
        = Node(Read) => compute(agent::members);

    /// Read the agent's settings and state.
    read_agent: Get "agent/self" -> api::AgentSelf
        = Agent(Read) => Handler::Agent(agent::describe);

    /// List the servers that the agent was told of.
    list_known_servers: Get "agent/servers" -> Vec<String>
        = Agent(Read) => Handler::Agent(agent::servers);

    /// Say whether the agent is healthy.
    /// If it is not, the same body comes with the status 500.
    read_health: Get "agent/health" -> api::AgentHealthResponse
        = Nothing => Handler::Agent(agent::health);

    /// Read the agent's metrics.
    /// It needs no token. One that is given must be valid, and adds the series of what it may read.
    read_metrics: Get "metrics" [METRICS_FORMAT] -> JsonOrText<api::MetricsSummary>
        = OwnJudgement => Handler::Host(|request| Box::pin(metrics::scrape(request)));

    /// Read this description.
    read_openapi: Get "openapi.json" -> serde_json::Value
        = Nothing => Handler::Agent(openapi::serve);
}
