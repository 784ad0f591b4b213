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
        #[if_empty(Absent)]
        "Items" items: BTreeMap<String, String>,
        #[if_empty(Absent)]
        "Lock" lock: Option<VariableLock>,
    }

    VariableLock {
        "ID" id: String,
        /// Text such as `15s`, or nanoseconds.
        "TTL" ttl: Value,
        "LockDelay" delay: Value,
    }
}
