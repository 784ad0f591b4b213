//! The service catalog, and the results of checks.

use std::collections::BTreeMap;

use crate::job::ServiceWeights;

wire_types! {
    /// The services of one namespace.
    ServiceList {
        "Namespace" namespace: String,
        "Services" services: Vec<ServiceStub>,
    }

    ServiceStub {
        "ServiceName" service_name: String,
        /// Those of all of its instances.
        "Tags" tags: Vec<String>,
    }

    /// One instance of a service.
    ServiceRegistration {
        "ID" id: String,
        "ServiceName" service_name: String,
        "Namespace" namespace: String,
        "NodeID" node_id: String,
        "Datacenter" datacenter: String,
        "JobID" job_id: String,
        "AllocID" alloc_id: String,
        "Tags" tags: Vec<String>,
        "Address" address: String,
        "Port" port: u16,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        /// This and the rest are Tentpeg's own.
        "Health" health: String,
        "Meta" meta: BTreeMap<String, String>,
        "TaggedAddresses" tagged_addresses: BTreeMap<String, String>,
        "Weights" weights: ServiceWeights,
    }

    CheckResult {
        "ID" id: String,
        "Check" check: String,
        "Group" group: String,
        #[if_empty(Absent)]
        "Task" task: String,
        "Service" service: String,
        /// `healthiness` or `readiness`.
        "Mode" mode: String,
        /// `success`, `failure` or `pending`, as in Nomad, or else `warning`.
        "Status" status: String,
        #[if_empty(Absent)]
        "StatusCode" status_code: Option<u16>,
        "Output" output: String,
        /// In seconds, and 0 until it has run.
        "Timestamp" timestamp: i64,
    }
}

/// By id.
pub type CheckResults = BTreeMap<String, CheckResult>;
