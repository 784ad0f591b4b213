//! Why allocations could not be placed, cause by cause.

use std::collections::BTreeMap;

use api::AllocMetric;

use super::format::counted;

/// A heading for each group, and under it a line for each cause.
pub fn failures(groups: &BTreeMap<String, AllocMetric>) -> String {
    let mut lines = Vec::new();
    for (group, metric) in groups {
        let count = counted(u64::from(metric.coalesced_failures) + 1, "allocation");
        lines.push(format!("Task Group {group:?} (failed to place {count}):"));
        lines.extend(causes(metric).iter().map(|cause| format!("  * {cause}")));
    }
    lines.join("\n")
}

fn causes(metric: &AllocMetric) -> Vec<String> {
    let mut causes = Vec::new();
    if metric.nodes_evaluated == 0 {
        causes.push("No nodes were eligible for evaluation".to_owned());
    }
    for (datacenter, _) in metric.nodes_available.iter().filter(|(_, count)| **count == 0) {
        causes.push(format!("No nodes are available in datacenter {datacenter:?}"));
    }
    for (constraint, count) in &metric.constraint_filtered {
        let (constraint, nodes) = (quoted(constraint), counted(count, "node"));
        causes.push(format!("Constraint {constraint}: {nodes} excluded by filter"));
    }
    if metric.nodes_exhausted > 0 {
        causes.push(format!("Resources exhausted on {}", counted(metric.nodes_exhausted, "node")));
    }
    for (dimension, count) in &metric.dimension_exhausted {
        let (dimension, nodes) = (quoted(dimension), counted(count, "node"));
        causes.push(format!("Dimension {dimension} exhausted on {nodes}"));
    }
    causes
}

/// A cause may quote names itself, and those read badly if they are escaped.
fn quoted(cause: &str) -> String {
    let parts = cause.split('"').map(|part| format!("{part:?}"));
    let parts: Vec<_> = parts.map(|part| part[1..part.len() - 1].to_owned()).collect();
    format!("\"{}\"", parts.join("\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_gets_a_line() {
        let metric = AllocMetric {
            nodes_evaluated: 3,
            nodes_available: [("dc1".into(), 3), ("dc2".into(), 0)].into(),
            constraint_filtered: [("missing drivers".into(), 1)].into(),
            nodes_exhausted: 2,
            dimension_exhausted: [("memory".into(), 2)].into(),
            coalesced_failures: 1,
            ..AllocMetric::default()
        };
        let expected = r#"Task Group "app" (failed to place 2 allocations):
  * No nodes are available in datacenter "dc2"
  * Constraint "missing drivers": 1 node excluded by filter
  * Resources exhausted on 2 nodes
  * Dimension "memory" exhausted on 2 nodes"#;
        assert_eq!(failures(&[("app".into(), metric)].into()), expected);
    }
}
