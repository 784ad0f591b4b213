//! Variables and their locks.

use std::collections::BTreeMap;

use serde_json::Value;

wire_types! {
    Variable {
        "Namespace" namespace: String,
        "Path" path: String,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
        /// A list leaves them out.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        "Items" items: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        "Lock" lock: Option<VariableLock>,
    }

    VariableLock {
        "ID" id: String,
        /// Text such as `15s`, or nanoseconds.
        "TTL" ttl: Value,
        "LockDelay" delay: Value,
    }
}
