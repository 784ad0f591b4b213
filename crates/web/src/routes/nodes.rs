//! Nodes and their pools.

use super::row::*;
use crate::handlers::{self, allocations, client, jobs, maintenance, node_pools, nodes, why};

const POOL_NODES: Need = All(&[Pool(Pools::Read), Node(Read)]);
const POOL_JOBS: Need = All(&[Pool(Pools::Read), Namespace(ReadJob)]);
const NODE_WHY: Need = Any(&[Node(Read), Somewhere(ReadJob)]);
/// It names what every namespace has on a host, as the agent's log does.
const AUDIT: Need = All(&[Node(Read), Agent(Read)]);

routes! {
    POOLS: "Node pools", "Named sets of nodes.";

    /// List node pools.
    list_node_pools: Get "node/pools" [PREFIX] -> Page<api::NodePool>
        = Token => read(node_pools::any_changed, node_pools::list);

    /// Create or update the node pool that the body names.
    put_node_pool: Put "node/pools" (api::NodePool) -> Empty
        = Pool(Pools::Write) => write(node_pools::put, handlers::done);

    /// Read a node pool.
    read_node_pool: Get "node/pool/*" -> api::NodePool
        = Pool(Pools::Read) => read(node_pools::changed, node_pools::read);

    /// Create or update a node pool.
    update_node_pool: Put "node/pool/*" (api::NodePool) -> Empty
        = Pool(Pools::Write) => write(node_pools::put, handlers::done);

    /// Delete a node pool.
    delete_node_pool: Delete "node/pool/*" -> Empty
        = Pool(Pools::Delete) => write(node_pools::delete, handlers::done);

    /// List a pool's nodes.
    list_pool_nodes: Get "node/pool/*/nodes" [PREFIX, RESOURCES, OS, ALLOCATED]
        -> Page<api::NodeListStub>
        = POOL_NODES => read(nodes::any_changed, nodes::of_pool);

    /// List a pool's jobs.
    list_pool_jobs: Get "node/pool/*/jobs" [PREFIX, META] -> Page<api::JobListStub>
        = POOL_JOBS => read(jobs::any_changed, jobs::of_pool);
}

routes! {
    NODES: "Nodes", "The machines that run tasks.";

    /// List nodes.
    list_nodes: Get "nodes" [PREFIX, RESOURCES, OS, ALLOCATED] -> Page<api::NodeListStub>
        = Node(Read) => read(nodes::any_changed, nodes::list);

    /// Read a node.
    read_node: Get "node/*" -> api::Node
        = Node(Read) => read(nodes::changed, nodes::read);

    /// List a node's allocations.
    list_node_allocations: Get "node/*/allocations" -> Page<api::Allocation>
        = Node(Read) => read(nodes::allocations_changed, allocations::of_node);

    /// Say what the server knows a node to wait for.
    explain_node: Get "node/*/why" [WITH_ALLOCATIONS] -> api::Why
        = Node(Read) => compute(why::node);

    /// Begin or cancel a drain.
    drain_node: Put "node/*/drain" (api::NodeDrainRequest) -> api::NodeUpdateResponse
        = Node(Write) => server!(maintenance::drain);

    /// Allow or forbid new work on a node.
    set_node_eligibility: Put "node/*/eligibility" (api::NodeEligibilityRequest)
        -> api::NodeUpdateResponse
        = Node(Write) => write(maintenance::eligibility, nodes::acknowledge);

    /// Forget a node that is down.
    purge_node: Put "node/*/purge" -> api::NodeUpdateResponse
        = Node(Write) => write(nodes::purge, nodes::acknowledge);

    /// Vouch that a node is off, which frees its volumes.
    fence_node: Put "node/*/fence" -> api::NodeUpdateResponse
        = Node(Write) => write(nodes::fence, nodes::acknowledge);

    /// Accept a foreign node, and keep or stop work that the server does not know.
    rejoin_node: Put "node/*/rejoin" (api::NodeRejoinRequest) -> api::NodeUpdateResponse
        = Node(Write) => write(nodes::rejoin, nodes::acknowledge);

    /// Read a host's use of CPU, memory and disk.
    read_host_stats: Get "client/stats" -> api::HostStats
        = Node(Read) => node!(client::host_stats);

    /// Ask a node what each of its allocations waits for.
    explain_on_node: Get "client/why" -> api::Why
        = NODE_WHY => node!(why::on_node);

    /// Say what a node's last start adopted, released and still waits for.
    read_node_start: Get "client/start" -> api::NodeStart
        = Node(Read) => node!(why::start);

    /// List what Tentpeg holds on a host.
    audit_node: Get "client/audit" -> Vec<api::Holding>
        = AUDIT => node!(why::audit);

    /// Remove the directories of a node's ended allocations.
    collect_node_by_get: Get "client/gc" -> api::Acknowledgement
        = Node(Write) => node!(client::collect_all);

    /// Remove the directories of a node's ended allocations.
    collect_node: Put "client/gc" -> api::Acknowledgement
        = Node(Write) => node!(client::collect_all);
}
