//! An agent's metrics, as JSON.

use std::collections::BTreeMap;

use serde_json::Value;

wire_types! {
    MetricsSummary {
        /// In Go's layout, such as `2026-01-31 09:00:00 +0000 UTC`.
        "Timestamp" timestamp: String,
        "Gauges" gauges: Vec<MetricsGauge>,
        "Counters" counters: Vec<MetricsCounter>,
        /// Always empty.
        "Points" points: Vec<Value>,
        /// Always empty.
        "Samples" samples: Vec<Value>,
    }

    MetricsGauge {
        "Name" name: String,
        "Value" value: f64,
        "Labels" labels: BTreeMap<String, String>,
    }

    MetricsCounter {
        "Name" name: String,
        /// The running total. In Nomad it is that of the last interval.
        "Sum" sum: f64,
        "Labels" labels: BTreeMap<String, String>,
    }
}

impl MetricsSummary {
    /// With no series yet.
    pub fn at(time: model::Timestamp) -> Self {
        let time = jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default();
        Self { timestamp: time.strftime("%F %T +0000 UTC").to_string(), ..Self::default() }
    }
}
