//! The lines of the event stream.

use serde_json::Value;

wire_types! {
    /// What one sync changed. A heartbeat is an empty object, and reads as one with no events.
    EventBatch {
        "Index" index: u64,
        "Events" events: Vec<StreamEvent>,
    }

    StreamEvent {
        "Topic" topic: String,
        "Type" r#type: String,
        "Key" key: String,
        "Namespace" namespace: String,
        "FilterKeys" filter_keys: Vec<String>,
        "Index" index: u64,
        "Payload" payload: Value,
    }
}
