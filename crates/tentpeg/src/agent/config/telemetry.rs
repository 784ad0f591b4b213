//! The `telemetry` block. Nothing in it keeps an agent from starting.

use jobspec::Diagnostic;
use jobspec::hcl1::Body;
use web::Telemetry;

use super::reading::{MALFORMED, Unhonoured, leniently, set};

const PULL_ONLY: &str = "Tentpeg works its metrics out when /v1/metrics is asked, and sends none";

#[derive(Debug, Default)]
pub(super) struct TelemetrySettings {
    chosen: Telemetry,
    disables_hostname: bool,
    uses_node_name: bool,
}

impl TelemetrySettings {
    pub fn read(&mut self, top: &mut Body, unhonoured: &mut Unhonoured) {
        let Some(mut body) = leniently(top, "telemetry", Body::block, unhonoured) else { return };
        let mut switch = |key| leniently(&mut body, key, Body::bool, unhonoured);
        let chosen = &mut self.chosen;
        set(&mut self.disables_hostname, switch("disable_hostname"));
        set(&mut self.uses_node_name, switch("use_node_name"));
        set(&mut chosen.publishes_host_usage, switch("publish_node_metrics"));
        set(&mut chosen.publishes_task_usage, switch("publish_allocation_metrics"));
        set(&mut chosen.publishes_by_default, switch("filter_default"));
        let omits_dispatched = switch("disable_dispatched_job_summary_metrics");
        set(&mut chosen.summarizes_dispatched_jobs, omits_dispatched.map(|omits| !omits));
        if switch("prometheus_metrics") == Some(false) {
            unhonoured.ignore_path(body.path_of("prometheus_metrics"), "that format is always on");
        }
        set(&mut chosen.prefixes, leniently(&mut body, "prefix_filter", prefixes, unhonoured));
        unhonoured.ignore_rest(&body, PULL_ONLY);
    }

    pub fn finish(&self, agent_name: &str) -> Telemetry {
        let host = match self {
            Self { uses_node_name: true, .. } => Some(agent_name.to_owned()),
            Self { disables_hostname: true, .. } => None,
            _ => Some(linux::host_name()),
        };
        Telemetry { host, ..self.chosen.clone() }
    }
}

fn prefixes(body: &mut Body, key: &str) -> Result<Option<Vec<(String, bool)>>, Diagnostic> {
    let rules = body.list(key)?;
    let parse = |rule: &String| match rule.split_at_checked(1) {
        Some((sign @ ("+" | "-"), prefix)) => Ok((prefix.to_owned(), sign == "+")),
        _ => Err(body.error(key, MALFORMED)),
    };
    rules.map(|rules| rules.iter().map(parse).collect()).transpose()
}

#[cfg(test)]
mod tests {
    use crate::agent::config::tests::{BOTH, load};

    #[test]
    fn what_has_a_meaning_is_honoured_and_the_rest_is_named() {
        let text = r#"name = "n1"
        telemetry {
          prometheus_metrics         = true
          publish_allocation_metrics = true
          publish_node_metrics       = "sometimes"
          use_node_name              = true
          prefix_filter              = ["-nomad.client", "+nomad.client.host"]
          circonus_api_token         = "hunter2"
        }"#;
        let config = load(&[BOTH, text], &[]).unwrap();
        let expected = web::Telemetry {
            host: Some("n1".to_owned()),
            publishes_task_usage: true,
            prefixes: vec![("nomad.client".into(), false), ("nomad.client.host".into(), true)],
            ..Default::default()
        };
        assert_eq!(config.telemetry, expected);
        let [secret, malformed] = &config.ignored[..] else { panic!("{:?}", config.ignored) };
        assert!(secret.contains("telemetry.circonus_api_token") && !secret.contains("hunter2"));
        assert!(malformed.contains("telemetry.publish_node_metrics"));
    }

    #[test]
    fn no_value_is_refused() {
        for text in ["telemetry = 1", r#"telemetry { prefix_filter = ["", "x"] }"#] {
            assert_eq!(load(&[BOTH, text], &[]).unwrap().ignored.len(), 1, "{text}");
        }
    }
}
